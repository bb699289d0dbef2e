"""The report of `evaluate`. It is summed as the outputs pass, so none of them is held."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import compress, repeat
from typing import Any, NamedTuple, TypeVar

import numpy as np

from taxoroute.evaluation import Truth, judge, tally_pairs
from taxoroute.evaluation.curve import THRESHOLDS, flat_places, swept_places
from taxoroute.evaluation.departments import confusions, department_figures
from taxoroute.evaluation.examples import NewestIds
from taxoroute.evaluation.levels import LevelScores, LevelTotals, score_levels
from taxoroute.evaluation.outcomes import WRONG
from taxoroute.figures.counts import UNKNOWN, CountTree, outcome_key
from taxoroute.figures.key_cache import LONGEST_NAME
from taxoroute.figures.series import OverrideSeries, is_by_rule, is_model
from taxoroute.figures.sources import source_rows
from taxoroute.figures.verdict import judge_budgets
from taxoroute.hierarchy import ROOT, Tree
from taxoroute.hierarchy.arrays import Floats, Ints
from taxoroute.hierarchy.rules import as_confidence
from taxoroute.messages import Rank
from taxoroute.policy import Policy
from taxoroute.traffic.intake import Dropped
from taxoroute.traffic.join import Join, JoinedGroup
from taxoroute.traffic.numbering import Numbering
from taxoroute.traffic.unusual_ids import Treatment

_SCORES_AT_ONCE = 1_000_000

_T = TypeVar("_T")
_Pair = tuple[int, Truth | None]
_Pairs = Counter[_Pair]


def evaluate(join: Join, *, curve: bool = False, caveat: str | None = None) -> dict[str, Any]:
    """Every figure, and how much had to be left out. `curve` adds the threshold sweeps.

    With a `caveat`, no verdict holds. Under a `share`, the figures at the top leave out the shadow
    answers, which those of each model include.
    """
    policy, overrides = join.policy, OverrideSeries.of(join.policy.judge)
    empty = partial(_Totals, policy.tree, ("curve", "flat_curve") if curve else ())
    total, by_model = empty(), defaultdict[str, _Totals](empty)
    by_override = {each.series: empty() for each in policy.overrides}
    by_series: defaultdict[str, _BudgetCounts] = defaultdict(_BudgetCounts)
    by_to, by_to_in_all = Counter[str](), 0
    for judged in _judge(policy, join.counted(), curve=curve):
        model, (winners, is_shadow, marks) = policy.model(judged.model).series, judged.treatment
        own = by_model[judged.model]
        is_in_total = not (is_shadow and policy.judge.canary)
        if is_by_rule(winners):
            by_to[judged.model] += len(judged.truths)
            by_to_in_all += len(judged.truths) if is_in_total else 0
        # As in the scorer, undeclared models count as one.
        for series in overrides.counting(model, winners, is_shadow):
            by_series[series].add(judged, dict(marks).get(series))
            if series in by_override:
                by_override[series].add(judged, is_swept=judged.set_by in (None, series))
            elif series == model:
                own.add(judged, is_swept=not judged.set_by)
                if is_in_total:
                    total.add(judged, is_swept=not judged.set_by)
    summed = {series: each.summed(policy) for series, each in by_series.items()}
    counts = {series: each for series, (each, _) in summed.items()}
    names = {series: each for series, (_, each) in summed.items() if is_model(series)}

    def verdict(models: list[str] | None = None) -> dict[str, Any]:
        found = judge_budgets(policy, counts, names, models)
        return {"verdict": found.with_caveat(caveat).to_data()}

    report = {"policy": policy.id, **total.report(), **verdict()}
    if len(by_model) > 1 or policy.judge.canary:
        report["by_model"] = {
            model: by_model[model].report() | verdict([policy.model(model).series])
            for model in sorted(by_model)
        }
    if policy.overrides:
        report["by_override"] = {e.name: by_override[e.series].report() for e in policy.overrides}
        report["decided_by_overrides"] = by_to_in_all
        for model, figures in report.get("by_model", {}).items():
            figures["decided_by_overrides"] = by_to[model]
    return report | {
        "labels": {
            "matched": join.labels.used,
            "unmatched": join.labels.dropped[Dropped.UNMATCHED],
            "unknown": join.labels.dropped[Dropped.UNKNOWN],
            "complaints": join.unusual.complaints,
        },
        "sources": source_rows(join.unusual.sources.items()),
        "rows": {"outputs": join.outputs.to_data(), "labels": join.labels.to_data()},
        "rejected": sum(each.dropped[Dropped.REJECTED] for each in (join.outputs, join.labels)),
    }


class _Judged(NamedTuple):
    """Outputs of one model and treatment. The columns have an entry for each."""

    model: str
    treatment: Treatment
    set_by: str | None
    """The series of the override that gave their node or their thresholds."""
    truths: list[Truth | None]
    pairs: list[_Pair]
    places: Ints
    chances: Floats
    """Of being right."""
    levels: LevelScores
    sweeps: dict[str, Ints]
    """Empty where `to` decides, which no threshold changes."""
    mistakes: list[tuple[_Pair, int, str]]
    """Only for the wrong ones: with its timestamp and its id."""
    labels: list[str | None]
    ranks: list[Rank | None]


def _judge(policy: Policy, groups: Iterable[JoinedGroup], *, curve: bool) -> Iterator[_Judged]:
    truth_of = cache(lambda label: None if label is None else policy.judge.truth(label))
    is_wrong = cache(lambda pair: bool(pair[1]) and judge(policy.tree, *pair).outcome in WRONG)
    for group in groups:
        for treatment, rows in _alike(policy, group):
            by_node, by_limits, _ = map(policy.override_at, treatment.overrides or (0, 0, 0))
            model = policy.limited(policy.model(group.model), by_limits)
            labels, ranks = _at(group.labels, rows), _at(group.ranks, rows)
            truths = list(map(truth_of, labels))
            probabilities = policy.model(group.model).probabilities(group.scores.take(rows))
            sweeps, set_by = {}, None
            if by_node:
                places, set_by = np.full(len(rows), by_node.to), by_node.series
                confidences = as_confidence(probabilities.at(places))
            else:
                places, confidences, *_ = model.choose(probabilities)
                set_by = (
                    by_limits.series if by_limits and by_limits.thresholds is not None else None
                )
                if curve:
                    sweeps["curve"] = swept_places(probabilities, policy.spec.rule, model.max_depth)
                    sweeps["flat_curve"] = flat_places(probabilities)
            pairs = list(zip(places.tolist(), truths, strict=True))
            wrong = list(map(is_wrong, pairs))
            examples = group.timestamps[rows[wrong]].tolist(), _at(group.ids, rows[wrong])
            mistakes = list(zip(compress(pairs, wrong), *examples, strict=True))
            chances = policy.judge.chance_right(group.model, confidences)
            scored = chances, score_levels(probabilities, truths), sweeps, mistakes
            yield _Judged(
                group.model, treatment, set_by, truths, pairs, places, *scored, labels, ranks
            )


def _alike(policy: Policy, group: JoinedGroup) -> Iterator[tuple[Treatment, Ints]]:
    """The rows of each treatment, in parts that are small enough to decide at once."""
    treatments = Numbering[Treatment]()
    numbers = treatments.numbers(group.treatments)
    # A combiner fills a row as wide as the tree, however few nodes an output lists.
    is_wide = policy.model(group.model).scale.every_node
    step = 1 + _SCORES_AT_ONCE // (policy.tree.size if is_wide else group.scores.values.shape[1])
    for treatment, number in treatments.items():
        rows = np.flatnonzero(numbers == number)
        for start in range(0, len(rows), step):
            yield treatment, rows[start : start + step]


def _at(column: list[_T], rows: Ints) -> list[_T]:
    return column if len(rows) == len(column) else list(map(column.__getitem__, rows.tolist()))


class _BudgetCounts:
    """What the verdict needs of one series."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[int, str | None, Rank | None, str | None]] = Counter()
        """By place, label, rank and mark."""

    def add(self, judged: _Judged, mark: str | None) -> None:
        self._counts.update(zip(judged.places.tolist(), judged.labels, judged.ranks, repeat(mark)))

    def summed(self, policy: Policy) -> tuple[CountTree, Counter[str]]:
        """With the labels of routed outputs that the taxonomy lacks."""
        tree, unknown_names = policy.tree, Counter[str]()
        totals = Counter[tuple[int, Any]]()
        for (place, label, rank, mark), count in self._counts.items():
            totals[place, int(tree.depth[place])] += count
            if label is None or not rank or place == ROOT:
                continue
            if (truth := policy.judge.truth(label)) is None:
                unknown_names[label[:LONGEST_NAME]] += count
            outcome = UNKNOWN if truth is None else judge(tree, place, truth).outcome
            for each in filter(None, (outcome, mark)):
                totals[place, outcome_key(each, rank)] += count
        counts = [(tuple(tree.path(place)[1:]), key, n) for (place, key), n in totals.items()]
        return CountTree(counts), unknown_names


class _Totals:
    def __init__(self, tree: Tree, sweeps: Iterable[str]) -> None:
        self._tree = tree
        self._pairs: _Pairs = Counter()
        self._examples: defaultdict[_Pair, NewestIds] = defaultdict(NewestIds)
        self._expected_wrong = 0.0
        self._levels = [LevelTotals() for _ in range(tree.height)]
        self._sweeps = {name: [_Pairs() for _ in THRESHOLDS] for name in sweeps}

    def add(self, judged: _Judged, *, is_swept: bool) -> None:
        """The curves move only these totals' own thresholds. Other decisions stay as they are."""
        self._pairs.update(judged.pairs)
        for pair, timestamp, id_ in judged.mistakes:
            self._examples[pair].add(timestamp, id_)
        self._expected_wrong += float((1 - judged.chances[judged.places != ROOT]).sum())
        for totals, level in zip(self._levels, judged.levels.T, strict=True):
            totals.add(level)
        for name, points in self._sweeps.items():
            if is_swept and judged.sweeps:
                for pairs, places in zip(points, judged.sweeps[name].T.tolist(), strict=True):
                    pairs.update(zip(places, judged.truths, strict=True))
            else:
                for pairs in points:
                    pairs.update(judged.pairs)

    def report(self) -> dict[str, Any]:
        tree, pairs = self._tree, self._pairs
        by_depth: Counter[int] = Counter()
        for (place, _), count in pairs.items():
            by_depth[int(tree.depth[place])] += count
        routed = by_depth.total() - by_depth[0]
        by_level = {depth: totals.figures() for depth, totals in enumerate(self._levels, 1)}
        return {
            **tally_pairs(tree, pairs).report(),
            "count_by_depth": dict(sorted(by_depth.items())),
            "expected_error": self._expected_wrong / routed if routed else None,
            **by_level[tree.height],
            "by_level": by_level,
            "reliability": [one._asdict() for one in self._levels[-1].reliability.bins()],
            "by_department": department_figures(tree, pairs),
            "confusions": confusions(tree, pairs, self._examples),
            **{name: self._curve(swept) for name, swept in self._sweeps.items()},
        }

    def _curve(self, swept: list[_Pairs]) -> list[dict[str, Any]]:
        return [
            {"threshold": threshold, **tally_pairs(self._tree, pairs).report()}
            for threshold, pairs in zip(THRESHOLDS, swept, strict=True)
        ]
