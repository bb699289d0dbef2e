"""Drawing a fair sample of one model's labelled outputs from recorded traffic, for tuning."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import compress, groupby, repeat
from typing import NamedTuple

import numpy as np

from taxoroute.errors import TaxorouteError
from taxoroute.evaluation import OUT_OF_SCOPE, Outcome, Truth
from taxoroute.evaluation.outcomes import WRONG
from taxoroute.hierarchy import ROOT, Scores
from taxoroute.hierarchy.arrays import Bools, Floats, Ints
from taxoroute.messages import Group, Label, Rank
from taxoroute.policy import Policy
from taxoroute.traffic.intake import Dropped, Intake
from taxoroute.traffic.join import Join
from taxoroute.traffic.reservoir import Lots, Reservoir, lots_of
from taxoroute.traffic.sources import Traffic
from taxoroute.tuning.fairness import Fairness
from taxoroute.tuning.holding.controller import LEAST_LABELS
from taxoroute.tuning.label_ranks import RANKS, UntrustedSources, best_rank
from taxoroute.tuning.sample import Sample

MOST_LABELS = 500_000
MOST_OUTPUTS = 50_000
# Wider outputs than this count as several, so that memory is bounded whatever the model.
_USUAL_WIDTH = 160
_MOST_MODELS_NAMED = 5


@dataclass(frozen=True)
class Drawn:
    sample: Sample
    timestamps: Ints
    """Of the sample's rows. In a file, their lines."""
    unplaced: Sample
    """The outputs whose labels the taxonomy lacks, as if those meant "none of these"."""
    unplaced_timestamps: Ints
    outputs: Intake
    labels: Intake
    bias: str | None
    """Why the labels are no fair sample, if that shows."""
    tickets: Counter[Rank]
    """How many have a label of each rank."""
    rank: Rank
    """The worst that the sample may hold. It is always a fair one."""
    untrusted: UntrustedSources


def draw_sample(policy: Policy, model: str, traffic: Traffic, enough: int = LEAST_LABELS) -> Drawn:
    """One output of each ticket with a fair label, or with a blind one if `enough` have that.

    The sample may be empty. Raises `TaxorouteError` if only other models have outputs.
    """
    with Join(policy, traffic) as join:
        drawing = _Drawing(join, model)
        for batch in traffic.labels.batches(policy) if traffic.labels else ():
            join.add_labels(batch, drawing.pick_labels)
        for batch in traffic.outputs.batches(policy):
            join.add_outputs(batch, drawing.pick_outputs)
        return drawing.finish(enough)


class _Row(NamedTuple):
    id: str
    timestamp: int
    values: Floats
    nodes: Ints
    truth: Truth | None
    label: str
    rank: Rank
    matches: Bools | None


class _Drawing:
    def __init__(self, join: Join, model: str) -> None:
        # Each rank has its own room, lest many poor labels crowd out a few good ones.
        self._labelled = {rank: Reservoir(MOST_LABELS) for rank in RANKS}
        self._kept = {rank: Reservoir(MOST_OUTPUTS * _USUAL_WIDTH) for rank in RANKS}
        self._untrusted = UntrustedSources()
        self._join, self._policy, self._model = join, join.policy, model
        self._models: set[str] = set()
        self._fairness = Fairness()

    def pick_labels(self, labels: list[Label]) -> list[Label]:
        """Those that may judge the sample, so no complaint."""
        labels = [label for label in labels if label.feeds_figures]
        lots, ranks = lots_of([e.id for e in labels]), np.fromiter([e.rank for e in labels], int)
        for rank, reservoir in self._labelled.items():
            reservoir.offer(lots[ranks == rank])
        for label in compress(labels, (ranks == Rank.SAW_ROUTE).tolist()):
            self._untrusted.add(label.rank, label.source)
        picked = list(compress(labels, self._ranks_of(lots).tolist()))
        self._join.labels.dropped[Dropped.UNSAMPLED] += len(labels) - len(picked)
        return picked

    def pick_outputs(self, group: Group, ids: list[str]) -> Bools:
        """The rows that may end up in the sample. Only their scores are set aside."""
        intake, policy = self._join.outputs, self._policy
        dropped = intake.dropped
        if group.model == self._model or len(self._models) < _MOST_MODELS_NAMED:
            self._models.add(group.model)
        if group.model != self._model:
            dropped[Dropped.OTHER_MODEL] += len(ids)
            return np.zeros(len(ids), np.bool_)
        self._fairness.add_outputs(group.scores.values)
        # A combiner fills a row as wide as the tree.
        filled = policy.tree.size if policy.spec.input.combiner else 0
        size = max(_USUAL_WIDTH, filled, group.scores.values.shape[1])
        ranks = self._ranks_of(lots := lots_of(ids))
        for rank, reservoir in self._kept.items():
            reservoir.offer(lots[ranks == rank], size)
        has_room = self._have_room(lots, ranks)
        unlabelled = list(compress(ids, (has_room & (ranks == 0)).tolist()))
        dropped[Dropped.UNSAMPLED] += int(np.count_nonzero(~has_room))
        dropped[Dropped.UNLABELLED] += len(unlabelled)
        intake.note_unmatched(unlabelled)
        return has_room & (ranks > 0)

    def finish(self, enough: int) -> Drawn:
        if self._models and self._model not in self._models:
            raise TaxorouteError(self._why_not_the_model())
        # In order of id, so that the sample does not depend on the order of arrival.
        rows = sorted(self._rows(), key=lambda row: row[:2])
        tickets = Counter(rank for _, rank in {(row.id, row.rank) for row in rows})
        rank = min(best_rank(tickets, enough), Rank.TRUSTED)
        self._pass_over([row for row in rows if row.rank > rank])
        rows = [row for row in rows if row.rank <= rank]
        labelled = (np.array([row.values for row in alike]) for alike in _by_width(rows))
        bias = self._fairness.bias(labelled) if rows else None
        rows = [self._one_of(list(own)) for _, own in groupby(rows, key=lambda row: row.id)]
        sample, timestamps = _as_sample([row for row in rows if row.truth is not None])
        unplaced, unplaced_timestamps = _as_sample([row for row in rows if row.truth is None])
        self._drop(Dropped.UNKNOWN, len(unplaced))
        outputs, labels = self._join.outputs, self._join.labels
        return Drawn(
            sample,
            timestamps,
            unplaced,
            unplaced_timestamps,
            outputs,
            labels,
            bias,
            tickets,
            rank,
            self._untrusted,
        )

    def _rows(self) -> Iterator[_Row]:
        truth_of = cache(self._policy.judge.truth)
        for group in self._join.counted(self._are_sampled):
            # The rows are views, of matrices that hold only what counts.
            values, nodes = group.scores
            rows = zip(
                group.ids,
                group.timestamps.tolist(),
                values,
                repeat(nodes) if nodes.ndim == 1 else nodes,
                group.labels,
                group.ranks,
                repeat(None) if group.matches is None else group.matches,
                strict=False,
            )
            for *output, label, rank, matches in rows:
                if label is None or rank is None:
                    self._drop(Dropped.UNLABELLED, 1)
                else:
                    yield _Row._make((*output, truth_of(label), label, rank, matches))

    def _one_of(self, ticket: list[_Row]) -> _Row:
        """One label is one piece of evidence, however many outputs it judges.

        The output that fared worst stands for the ticket, so that a follow-up hides no misroute.
        """
        self._drop(Dropped.SAME_TICKET, len(ticket) - 1)
        return max(ticket, key=self._harm) if ticket[1:] else ticket[0]

    def _harm(self, row: _Row) -> tuple[bool, bool, bool]:
        """Whether it is routed, is wrong, and is in the wrong department."""
        decision = self._policy.model(self._model).decide(_stack([row]))
        if (place := int(decision.place[0])) == ROOT:
            return False, False, False
        verdict = self._policy.judge.verdict(place, row.label)
        outcome = verdict.outcome if verdict else Outcome.WRONG_DEPARTMENT
        return True, outcome in WRONG, outcome == Outcome.WRONG_DEPARTMENT

    def _pass_over(self, rows: list[_Row]) -> None:
        self._drop(Dropped.WORSE_RANK, len(rows))
        labels = self._join.labels
        for row in {row.id: row for row in rows}.values():
            labels.dropped[Dropped.WORSE_RANK] += 1
            if row.truth is None:
                labels.dropped[Dropped.UNKNOWN] -= 1
                labels.unknown_names[row.label] -= 1
            else:
                labels.used -= 1
        labels.unknown_names = +labels.unknown_names

    def _drop(self, reason: Dropped, outputs: int) -> None:
        self._join.outputs.used -= outputs
        self._join.outputs.dropped[reason] += outputs

    def _ranks_of(self, lots: Lots) -> Ints:
        """Of each one's best label. 0 if it has none, or if a better one may have found no room."""
        ranks = np.zeros(len(lots), np.intp)
        for rank, reservoir in reversed(self._labelled.items()):
            ranks[reservoir.past(lots)] = 0
            ranks[reservoir.holds(lots)] = rank
        return ranks

    def _have_room(self, lots: Lots, ranks: Ints) -> Bools:
        is_past = np.zeros(len(lots), np.bool_)
        for rank in RANKS:
            is_past |= (ranks == 0) & self._labelled[rank].past(lots)
            is_past |= (ranks == rank) & self._kept[rank].past(lots)
        return ~is_past

    def _are_sampled(self, ids: list[str]) -> Bools:
        lots = lots_of(ids)
        return self._have_room(lots, self._ranks_of(lots))

    def _why_not_the_model(self) -> str:
        if self._policy.spec.input.model is None:
            return (
                f"no output can be from {self._model!r}. "
                "Say where the model's name is, in `input.model`"
            )
        return (
            f"no output is from the model {self._model!r}; they are from "
            f"{', '.join(map(repr, sorted(self._models)))}. Choose one with --model"
        )


def _by_width(rows: list[_Row]) -> list[list[_Row]]:
    by_width: defaultdict[int, list[_Row]] = defaultdict(list)
    for row in rows:
        by_width[len(row.values)].append(row)
    return list(by_width.values())


def _as_sample(rows: list[_Row]) -> tuple[Sample, Ints]:
    """With its rows' timestamps."""
    by_width = _by_width(rows)
    rows = [row for alike in by_width for row in alike]
    truths = [OUT_OF_SCOPE if row.truth is None else row.truth for row in rows]
    timestamps = np.array([row.timestamp for row in rows], np.int64)
    has_matches = rows and rows[0].matches is not None
    matches = np.array([row.matches for row in rows]) if has_matches else None
    return Sample(list(map(_stack, by_width)), truths, matches), timestamps


def _stack(rows: list[_Row]) -> Scores:
    nodes = np.array([row.nodes for row in rows])
    alike = (nodes == nodes[0]).all()
    return Scores(np.array([row.values for row in rows]), nodes[0].copy() if alike else nodes)
