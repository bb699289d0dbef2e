"""Drawing a fair sample of one model's labelled outputs from recorded traffic, for tuning."""

import hashlib
import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from taxoroute.errors import TaxorouteError
from taxoroute.evaluation import OUT_OF_SCOPE, Truth
from taxoroute.hierarchy import Scores
from taxoroute.hierarchy.arrays import Bools, Floats, Ints
from taxoroute.messages import Group
from taxoroute.policy import Policy
from taxoroute.traffic.intake import Dropped, Intake
from taxoroute.traffic.join import Join
from taxoroute.traffic.sources import Traffic
from taxoroute.tuning.fairness import Fairness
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


def draw_sample(policy: Policy, model: str, traffic: Traffic) -> Drawn:
    """The sample may be empty. Raises `TaxorouteError` if only other models have outputs."""
    with Join(policy, traffic) as join:
        drawing = _Drawing(join, model)
        for batch in traffic.labels.batches(policy) if traffic.labels else ():
            join.add_labels(batch, drawing.labelled.offer)
        for batch in traffic.outputs.batches(policy):
            join.add_outputs(batch, drawing.pick)
        return drawing.finish()


class _Row(NamedTuple):
    id: str
    timestamp: int
    values: Floats
    nodes: Ints
    truth: Truth | None


class _Drawing:
    def __init__(self, join: Join, model: str) -> None:
        self.labelled = _Reservoir(MOST_LABELS)
        self._kept = _Reservoir(MOST_OUTPUTS * _USUAL_WIDTH)
        self._join, self._policy, self._model = join, join.policy, model
        self._models: set[str] = set()
        self._fairness = Fairness()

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
            if id_ in self.labelled:
                picked[row] = self._kept.offer(id_, size)
                dropped[Dropped.UNSAMPLED] += not picked[row]
            elif self.labelled.past(id_):
                dropped[Dropped.UNSAMPLED] += 1
            else:
                dropped[Dropped.UNLABELLED] += 1
                intake.unmatched_id = intake.unmatched_id or id_
        return picked

    def finish(self) -> Drawn:
        if self._models and self._model not in self._models:
            raise TaxorouteError(self._why_not_the_model())
        # In order of id, so that the sample does not depend on the order of arrival.
        rows = sorted(self._rows(), key=lambda row: row[:2])
        sample, timestamps = _as_sample([row for row in rows if row.truth is not None])
        unplaced, unplaced_timestamps = _as_sample([row for row in rows if row.truth is None])
        labelled = [group.values for group in (*sample.groups, *unplaced.groups)]
        bias = self._fairness.bias(labelled) if labelled else None
        intakes = self._join.outputs, self._join.labels
        return Drawn(sample, timestamps, unplaced, unplaced_timestamps, *intakes, bias)

    def _rows(self) -> Iterator[_Row]:
        intake = self._join.outputs
        for _, ids, (values, nodes), labels, timestamps, _ in self._join.counted(
            self._has_room_for
        ):
            for at, (id_, label) in enumerate(zip(ids, labels, strict=True)):
                truth = None if label is None else self._policy.judge.truth(label)
                if truth is None:
                    intake.used -= 1
                    intake.dropped[Dropped.UNLABELLED if label is None else Dropped.UNKNOWN] += 1
                if label is not None:
                    # Copies, since a view would keep its whole batch alive.
                    own = nodes if nodes.ndim == 1 else nodes[at].copy()
                    yield _Row(id_, int(timestamps[at]), values[at].copy(), own, truth)

    def _has_room_for(self, id_: str) -> bool:
        return not (self.labelled.past(id_) or self._kept.past(id_))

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
    return Sample(list(map(_stack, by_width.values())), truths), timestamps


def _stack(rows: list[_Row]) -> Scores:
    nodes = np.array([row.nodes for row in rows])
    alike = (nodes == nodes[0]).all()
    return Scores(np.array([row.values for row in rows]), nodes[0].copy() if alike else nodes)
