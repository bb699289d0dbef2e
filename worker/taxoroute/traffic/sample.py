"""Drawing a fair sample of one model's labelled outputs from recorded traffic, for tuning."""

import hashlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from taxoroute.errors import TaxorouteError
from taxoroute.evaluation import OUT_OF_SCOPE, Outcome, Truth
from taxoroute.evaluation.outcomes import WRONG
from taxoroute.hierarchy import ROOT, Scores
from taxoroute.hierarchy.arrays import Bools, Floats, Ints
from taxoroute.messages import Group, Rank, read_labels
from taxoroute.policy import Policy
from taxoroute.traffic.intake import Dropped, Intake
from taxoroute.traffic.join import Join
from taxoroute.traffic.sources import RecordedBatch, Traffic
from taxoroute.tuning.fairness import Fairness
from taxoroute.tuning.holding.controller import LEAST_LABELS
from taxoroute.tuning.label_ranks import RANKS, UntrustedSources, best_rank
from taxoroute.tuning.sample import Sample

MOST_LABELS = 500_000
MOST_OUTPUTS = 50_000
# Wider outputs than this count as several, so that memory is bounded whatever the model.
_USUAL_WIDTH = 160
_MOST_MODELS_NAMED = 5
_NO_LIMIT = 2**64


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
            drawing.add_labels(batch)
        for batch in traffic.outputs.batches(policy):
            join.add_outputs(batch, drawing.pick)
        return drawing.finish(enough)


class _Row(NamedTuple):
    id: str
    timestamp: int
    values: Floats
    nodes: Ints
    truth: Truth | None
    label: str
    rank: Rank
    matches: bytes


class _Drawing:
    def __init__(self, join: Join, model: str) -> None:
        # Each rank has its own room, lest many poor labels crowd out a few good ones.
        self._labelled = {rank: _Reservoir(MOST_LABELS) for rank in RANKS}
        self._kept = {rank: _Reservoir(MOST_OUTPUTS * _USUAL_WIDTH) for rank in RANKS}
        self._untrusted = UntrustedSources()
        self._join, self._policy, self._model = join, join.policy, model
        self._models: set[str] = set()
        self._fairness = Fairness()

    def add_labels(self, batch: RecordedBatch) -> None:
        for label in read_labels(self._policy, batch.records)[0]:
            if label.feeds_figures:
                self._labelled[label.rank].offer(label.id)
                self._untrusted.add(label.rank, label.source)
        self._join.add_labels(batch, lambda id_: self._rank_of(id_) is not None)

    def pick(self, group: Group, ids: list[str]) -> Bools:
        """The rows that may end up in the sample. Only their scores are set aside."""
        intake, policy = self._join.outputs, self._policy
        dropped = intake.dropped
        if group.model == self._model or len(self._models) < _MOST_MODELS_NAMED:
            self._models.add(group.model)
        picked = np.zeros(len(ids), np.bool_)
        if group.model != self._model:
            dropped[Dropped.OTHER_MODEL] += len(ids)
            return picked
        self._fairness.add_outputs(group.scores.values)
        # A combiner fills a row as wide as the tree.
        filled = policy.tree.size if policy.spec.input.combiner else 0
        size = max(_USUAL_WIDTH, filled, group.scores.values.shape[1])
        for row, id_ in enumerate(ids):
            if rank := self._rank_of(id_):
                picked[row] = self._kept[rank].offer(id_, size)
                dropped[Dropped.UNSAMPLED] += not picked[row]
            elif not self._has_room_for(id_):
                dropped[Dropped.UNSAMPLED] += 1
            else:
                dropped[Dropped.UNLABELLED] += 1
                intake.unmatched_id = intake.unmatched_id or id_
        return picked

    def finish(self, enough: int) -> Drawn:
        if self._models and self._model not in self._models:
            raise TaxorouteError(self._why_not_the_model())
        # In order of id, so that the sample does not depend on the order of arrival.
        rows = sorted(self._rows(), key=lambda row: row[:2])
        tickets = Counter(rank for _, rank in {(row.id, row.rank) for row in rows})
        rank = min(best_rank(tickets, enough), Rank.TRUSTED)
        self._pass_over([row for row in rows if row.rank > rank])
        rows = [row for row in rows if row.rank <= rank]
        labelled = _as_sample(rows)[0].groups
        bias = self._fairness.bias(group.values for group in labelled) if labelled else None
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
        for _, ids, (values, nodes), labels, timestamps, ranks, treatments in self._join.counted(
            self._has_room_for
        ):
            for at, (id_, label, rank) in enumerate(zip(ids, labels, ranks, strict=True)):
                if label is None or rank is None:
                    self._drop(Dropped.UNLABELLED, 1)
                    continue
                # Copies, since a view would keep its whole batch alive.
                own = nodes if nodes.ndim == 1 else nodes[at].copy()
                truth = self._policy.judge.truth(label)
                output = id_, int(timestamps[at]), values[at].copy(), own
                yield _Row(*output, truth, label, rank, treatments[at].matches)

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

    def _rank_of(self, id_: str) -> Rank | None:
        """Of its best label. None if it has none, or if a better one may have found no room."""
        for rank, ids in self._labelled.items():
            if id_ in ids:
                return rank
            if ids.past(id_):
                break
        return None

    def _has_room_for(self, id_: str) -> bool:
        if rank := self._rank_of(id_):
            return not self._kept[rank].past(id_)
        return not any(ids.past(id_) for ids in self._labelled.values())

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


class _Reservoir:
    """The ids whose hashes are lowest, as many as fit in `capacity`.

    Which ids stay does not depend on their order. So two reservoirs keep the same ids as far as
    the smaller one reaches.
    """

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._sizes: dict[str, int] = {}
        self._highest_first: list[tuple[int, str]] = []
        self._limit = _NO_LIMIT

    def __contains__(self, id_: str) -> bool:
        return id_ in self._sizes

    def past(self, id_: str) -> bool:
        """Whether there is no room for this id."""
        return self._limit != _NO_LIMIT and _hash(id_) >= self._limit

    def offer(self, id_: str, size: int = 1) -> bool:
        """Say whether the id is held. One that is may still be pushed out by a later one."""
        if id_ not in self._sizes:
            if (hashed := _hash(id_)) >= self._limit:
                return False
            heapq.heappush(self._highest_first, (-hashed, id_))
        self._room -= max(0, size - self._sizes.get(id_, 0))
        self._sizes[id_] = max(size, self._sizes.get(id_, 0))
        while self._room < 0:
            negated, dropped = heapq.heappop(self._highest_first)
            self._room += self._sizes.pop(dropped)
            self._limit = -negated
        return id_ in self._sizes


def _hash(id_: str) -> int:
    # Not the CRC that picks the audit sample, whose ids would all be alike to it.
    return int.from_bytes(hashlib.blake2b(id_.encode(), digest_size=8).digest())


def _as_sample(rows: list[_Row]) -> tuple[Sample, Ints]:
    """With its rows' timestamps."""
    by_width: defaultdict[int, list[_Row]] = defaultdict(list)
    for row in rows:
        by_width[len(row.values)].append(row)
    rows = [row for alike in by_width.values() for row in alike]
    truths = [OUT_OF_SCOPE if row.truth is None else row.truth for row in rows]
    timestamps = np.array([row.timestamp for row in rows], np.int64)
    matches = None
    if rows and rows[0].matches:
        matches = np.array([np.frombuffer(row.matches, np.bool_) for row in rows])
    return Sample(list(map(_stack, by_width.values())), truths, matches), timestamps


def _stack(rows: list[_Row]) -> Scores:
    nodes = np.array([row.nodes for row in rows])
    alike = (nodes == nodes[0]).all()
    return Scores(np.array([row.values for row in rows]), nodes[0].copy() if alike else nodes)
