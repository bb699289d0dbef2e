"""The report of `evaluate`. It is summed as the outputs pass, so none of them is held."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from taxoroute.evaluation import Truth, judge, tally_pairs
from taxoroute.evaluation.curve import THRESHOLDS, flat_places, swept_places
from taxoroute.evaluation.departments import confusions, department_figures
from taxoroute.evaluation.examples import NewestIds
from taxoroute.evaluation.levels import LevelScores, LevelTotals, score_levels
from taxoroute.evaluation.outcomes import WRONG
from taxoroute.figures.budgets import judge_budgets
from taxoroute.figures.counts import UNKNOWN, CountTree, NodeCount, outcome_key
from taxoroute.figures.key_cache import LONGEST_NAME
from taxoroute.figures.sources import source_rows
from taxoroute.hierarchy import ROOT, Tree, decide
from taxoroute.hierarchy.arrays import Floats, Ints
from taxoroute.messages import Rank
from taxoroute.policy import Policy
from taxoroute.traffic.intake import Dropped
from taxoroute.traffic.join import Join, JoinedGroup

_SCORES_AT_ONCE = 1_000_000

_Pair = tuple[int, Truth | None]
_Pairs = Counter[_Pair]


def evaluate(join: Join, *, curve: bool = False, caveat: str | None = None) -> dict[str, Any]:
    """Every figure, and how much had to be left out. `curve` adds the threshold sweeps.

    With a `caveat`, no verdict holds.
    """
    policy = join.policy
    sweeps = ("curve", "flat_curve") if curve else ()
    total = _Totals(policy.tree, sweeps)
    by_model: defaultdict[str, _Totals] = defaultdict(lambda: _Totals(policy.tree, sweeps))
    for model, judged in _judge(policy, join.counted(), curve=curve):
        total.add(judged)
        by_model[model].add(judged)
    by_series: defaultdict[str, list[NodeCount]] = defaultdict(list)
    names: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for model, totals in by_model.items():  # As in the scorer, undeclared models count as one.
        by_series[policy.model(model).series] += totals.node_counts()
        names[policy.model(model).series] += totals.unknown_names
    counts = {series: CountTree(each) for series, each in by_series.items()}

    def verdict(models: list[str] | None = None) -> dict[str, Any]:
        found = judge_budgets(policy, counts, names, models)
        return {"verdict": found.with_caveat(caveat).to_data()}

    report = {"policy": policy.id, **total.report(), **verdict()}
    if len(by_model) > 1:
        report["by_model"] = {
            model: by_model[model].report() | verdict([policy.model(model).series])
            for model in sorted(by_model)
        }
    return report | {
        "labels": {
            "matched": join.labels.used,
            "unmatched": join.labels.dropped[Dropped.UNMATCHED],
            "unknown": join.labels.dropped[Dropped.UNKNOWN],
            "complaints": join.complaints,
        },
        "sources": source_rows(join.sources.items()),
        "rows": {"outputs": join.outputs.to_data(), "labels": join.labels.to_data()},
        "rejected": sum(each.dropped[Dropped.REJECTED] for each in (join.outputs, join.labels)),
    }


class _Judged(NamedTuple):
    """Columns with an entry for each output."""

    truths: list[Truth | None]
    places: Ints
    chances: Floats
    """Of being right."""
    levels: LevelScores
    sweeps: dict[str, Ints]
    mistakes: list[tuple[_Pair, int, str]]
    """Only for the wrong ones: with its timestamp and its id."""
    labels: list[str | None]
    ranks: list[Rank | None]
    marks: list[str | None]


def _judge(
    policy: Policy, groups: Iterable[JoinedGroup], *, curve: bool
) -> Iterator[tuple[str, _Judged]]:
    truth_of = cache(lambda label: None if label is None else policy.judge.truth(label))
    is_wrong = cache(
        lambda place, truth: truth and judge(policy.tree, place, truth).outcome in WRONG
    )
    for group in groups:
        model, rule = policy.model(group.model), policy.spec.rule
        # A combiner fills a row as wide as the tree, however few nodes an output lists.
        width = policy.tree.size if model.scale.every_node else group.scores.values.shape[1]
        step = 1 + _SCORES_AT_ONCE // width
        for start in range(0, len(group.ids), step):
            labels, ranks = group.labels[start : start + step], group.ranks[start : start + step]
            truths, marks = list(map(truth_of, labels)), group.marks[start : start + step]
            probabilities = model.probabilities(group.scores.take(start + np.arange(len(truths))))
            decisions = decide(probabilities, model.thresholds, rule, model.max_depth)
            chances = policy.judge.chance_right(group.model, decisions.confidence)
            sweeps = {}
            if curve:
                sweeps["curve"] = swept_places(probabilities, rule, model.max_depth)
                sweeps["flat_curve"] = flat_places(probabilities)
            levels = score_levels(probabilities, truths)
            mistakes = [
                (pair, int(group.timestamps[row]), group.ids[row])
                for row, pair in enumerate(
                    zip(decisions.place.tolist(), truths, strict=True), start
                )
                if is_wrong(*pair)
            ]
            yield (
                group.model,
                _Judged(
                    truths, decisions.place, chances, levels, sweeps, mistakes, labels, ranks, marks
                ),
            )


class _Totals:
    def __init__(self, tree: Tree, sweeps: Iterable[str]) -> None:
        self._tree = tree
        self._pairs: _Pairs = Counter()
        self._examples: defaultdict[_Pair, NewestIds] = defaultdict(NewestIds)
        self._ranked: Counter[tuple[int, Truth | None, Rank]] = Counter()
        self._followed: Counter[tuple[int, str, Rank]] = Counter()
        self.unknown_names: Counter[str] = Counter()
        self._expected_wrong = 0.0
        self._levels = [LevelTotals() for _ in range(tree.height)]
        self._sweeps = {name: [_Pairs() for _ in THRESHOLDS] for name in sweeps}

    def add(self, judged: _Judged) -> None:
        self._pairs.update(zip(judged.places.tolist(), judged.truths, strict=True))
        rows = zip(judged.places.tolist(), judged.truths, judged.labels, judged.ranks, strict=True)
        for (place, truth, label, rank), mark in zip(rows, judged.marks, strict=True):
            if label is not None and rank and place != ROOT:
                self._ranked[place, truth, rank] += 1
                if mark:
                    self._followed[place, mark, rank] += 1
                if truth is None:
                    self.unknown_names[label[:LONGEST_NAME]] += 1
        for pair, timestamp, id_ in judged.mistakes:
            self._examples[pair].add(timestamp, id_)
        self._expected_wrong += float((1 - judged.chances[judged.places != ROOT]).sum())
        for totals, level in zip(self._levels, judged.levels.T, strict=True):
            totals.add(level)
        for name, swept in judged.sweeps.items():
            for pairs, places in zip(self._sweeps[name], swept.T.tolist(), strict=True):
                pairs.update(zip(places, judged.truths, strict=True))

    def node_counts(self) -> Iterator[NodeCount]:
        for (place, _), count in self._pairs.items():
            path = tuple(self._tree.path(place)[1:])
            yield path, len(path), count
        for (place, truth, rank), count in self._ranked.items():
            outcome = UNKNOWN if truth is None else judge(self._tree, place, truth).outcome
            yield tuple(self._tree.path(place)[1:]), outcome_key(outcome, rank), count
        for (place, mark, rank), count in self._followed.items():
            yield tuple(self._tree.path(place)[1:]), outcome_key(mark, rank), count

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
