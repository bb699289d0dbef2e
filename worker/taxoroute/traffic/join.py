"""Join recorded outputs with their labels, by the scorer's own rule and in bounded memory.

Each batch is set aside as columns. `Pairing` then finds the label of each usual id, and leaves the
others to the rule in `UnusualIds`. The outputs that count are read back with their scores.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import compress, repeat
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from taxoroute.hierarchy import UNKNOWN, Scores
from taxoroute.hierarchy.arrays import Bools, Floats, Ints
from taxoroute.ledger.join import OverridePositions, positions_of
from taxoroute.messages import Group, Label, Rank, read_labels, read_outputs
from taxoroute.policy import Policy
from taxoroute.policy.override_decisions import choose_with_overrides
from taxoroute.traffic.intake import Dropped, Intake
from taxoroute.traffic.numbering import Numbering
from taxoroute.traffic.pairing import NO_LABEL, UNUSUAL, Pairing
from taxoroute.traffic.sources import RecordedBatch, Traffic
from taxoroute.traffic.spool import ColumnSpool, Row
from taxoroute.traffic.unusual_ids import LabelKind, Settled, Treatment, UnusualIds

Sampled = Callable[[list[str]], Bools]
"""Says which of these ids are in a sample."""

_MOST_SPELLINGS = 100_000  # Of the labels of usual ids. They come from messages.
_ID, _ROW = attrgetter("id"), attrgetter("row")
_KIND = attrgetter("name", "complaint", "rank", "source")
_PLAIN = Treatment(), Treatment(is_shadow=True)


class JoinedGroup(NamedTuple):
    """Outputs of one model and one width, row by row with their labels."""

    model: str
    ids: list[str]
    scores: Scores
    """Probabilities before calibration."""
    labels: list[str | None]
    """As written in the label, or None for an output that has none."""
    timestamps: Ints
    """In a file, the lines."""
    ranks: list[Rank | None]
    """Of the labels."""
    treatments: list[Treatment]
    matches: Bools | None
    """As in `Outputs`."""


class _Labels(NamedTuple):
    ids: list[str]
    times: Ints
    """A row for each: its arrival, turn, timestamp, partition and offset."""
    topic: str
    kinds: list[LabelKind]
    numbers: Ints
    """Of each one's kind."""


class _Outputs(NamedTuple):
    ids: list[str]
    times: Ints
    topic: str
    model: str
    values: Floats
    nodes: Ints
    matches: Bools | None

    @property
    def scores(self) -> Scores:
        return Scores(self.values, self.nodes)

    def only(self, kept: Bools) -> "_Outputs":
        if kept.all():
            return self
        ids = list(compress(self.ids, kept.tolist()))
        matches = None if self.matches is None else self.matches[kept]
        return _Outputs(
            ids, self.times[kept], self.topic, self.model, *self.scores.take(kept), matches
        )


def _everything(ids: list[str]) -> Bools:
    return np.ones(len(ids), np.bool_)


class Join:
    """Add outputs and labels in any order, then read `counted` once. `Join.of` does the adding."""

    def __init__(self, policy: Policy, traffic: Traffic) -> None:
        self.policy = policy
        self.outputs = Intake(traffic.outputs.name)
        self.labels = Intake(traffic.labels.name if traffic.labels else "")
        self.unusual = UnusualIds(policy, self.outputs, self.labels)
        """These three are complete once `counted` has been read."""
        self._lifetimes = traffic.lifetimes
        self._pairing, self._batches = Pairing(), ColumnSpool()
        self._has_outputs: list[bool] = []
        self._turn = 0
        self._usual_labels = Numbering[tuple[str | None, Rank | None]]()
        self._usual_labels.numbers([(None, None)])  # It is `NO_LABEL`.

    @classmethod
    @contextmanager
    def of(cls, policy: Policy, traffic: Traffic) -> Iterator[Self]:
        with cls(policy, traffic) as join:
            for batch in traffic.labels.batches(policy) if traffic.labels else ():
                join.add_labels(batch)
            for batch in traffic.outputs.batches(policy):
                join.add_outputs(batch)
            yield join

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for spool in (self._pairing, self._batches, self.unusual):
            spool.close()

    def add_labels(
        self, batch: RecordedBatch, pick: Callable[[list[Label]], list[Label]] | None = None
    ) -> None:
        """`pick` gives those to add, and accounts for the others."""
        labels, rejects = read_labels(self.policy, batch.records)
        for reject in rejects:
            batch.on_reject(reject)
        self.labels.count_unused_labels(batch.records, labels, rejects)
        if labels := pick(labels) if pick else labels:
            ids, kinds = list(map(_ID, labels)), Numbering[LabelKind]()
            times = self._times(batch, np.fromiter(map(_ROW, labels), np.intp))
            numbers = kinds.numbers(map(_KIND, labels))
            usual = np.array([self._usual_number(*kind) for kind in kinds])
            self._set_aside(_Labels(ids, times, batch.topic, list(kinds), numbers), usual[numbers])

    def add_outputs(
        self, batch: RecordedBatch, pick: Callable[[Group, list[str]], Bools] | None = None
    ) -> None:
        """`pick` says which rows to add, and accounts for the others."""
        outputs = read_outputs(self.policy, batch.records, with_bodies=False)
        for reject in outputs.rejects:
            batch.on_reject(reject)
        self.outputs.count_unused(outputs)
        times = self._times(batch, outputs.rows)
        for group in outputs.groups:
            positions, model, scores = group
            if (unknown := scores.nodes == UNKNOWN).any():
                self.outputs.unplaced_mass += float(scores.values.sum(where=unknown))
            ids = list(map(outputs.ids.__getitem__, positions.tolist()))
            matches = None if outputs.matches is None else outputs.matches[positions]
            own = _Outputs(ids, times[positions], batch.topic, model, *scores, matches)
            if (own := own.only(pick(group, ids)) if pick else own).ids:
                self._set_aside(own, NO_LABEL)

    def counted(self, sampled: Sampled = _everything) -> Iterator[JoinedGroup]:
        """Every output that counts, with the label that counts for it."""
        self._pairing.pair(self._lifetimes)
        for number, (found, _) in enumerate(self._pairing.found()):
            if not self._has_outputs[number]:
                self._sort_labels(_Labels(*self._batches[number]), found, sampled)
            elif (found == UNUSUAL).any():
                self._hand_over(number, found == UNUSUAL, sampled)
        settled = self.unusual.counted(self._lifetimes)
        due, rows = next(settled, (None, {}))
        for number, (found, _) in enumerate(self._pairing.found()):
            if self._has_outputs[number]:
                outputs = _Outputs(*self._batches[number])
                yield from self._joined(outputs, found, rows if number == due else {}, sampled)
            if number == due:
                due, rows = next(settled, (None, {}))

    def _times(self, batch: RecordedBatch, rows: Ints) -> Ints:
        """A turn orders the records that arrived at the same time."""
        turns, self._turn = self._turn + np.arange(len(rows)), self._turn + len(rows)
        return np.column_stack([batch.arrivals[rows], turns, *(e[rows] for e in batch.origins)])

    def _usual_number(self, name: str | None, complaint: bool, rank: Rank, _: str) -> int:
        """The usual label feeds the figures, and names a class that the policy knows."""
        if name is None or complaint or rank == Rank.TRIAGE:
            return UNUSUAL
        if (number := self._usual_labels.get((name, rank))) is not None:
            return number
        if self.policy.judge.truth(name) is None or len(self._usual_labels) > _MOST_SPELLINGS:
            return UNUSUAL
        return self._usual_labels[name, rank]

    def _set_aside(self, batch: _Labels | _Outputs, labels: Ints | int) -> None:
        self._pairing.add(batch.ids, batch.times[:, 0], labels)
        self._batches.add(batch)
        self._has_outputs.append(isinstance(batch, _Outputs))

    def _sort_labels(self, labels: _Labels, found: Ints, sampled: Sampled) -> None:
        """Account for those of usual ids, and hand the others over."""
        kept = sampled(labels.ids)
        lone, unusual = kept & (found == NO_LABEL), kept & (found == UNUSUAL)
        self.labels.used += _count(kept & (found > NO_LABEL))
        self.labels.dropped[Dropped.UNSAMPLED] += _count(~kept)
        self.labels.dropped[Dropped.UNMATCHED] += _count(lone)
        self.labels.note_unmatched(compress(labels.ids, lone.tolist()))
        kinds = map(labels.kinds.__getitem__, labels.numbers[unusual].tolist())
        self.unusual.add_labels(_records(labels, unusual), kinds)

    def _hand_over(self, number: int, is_unusual: Bools, sampled: Sampled) -> None:
        outputs = _Outputs(*self._batches[number])
        if (kept := is_unusual & sampled(outputs.ids)).any():
            rows, own = np.flatnonzero(kept).tolist(), outputs.only(kept)
            decided = self._decide(own)
            self.unusual.add_outputs(_records(outputs, kept), own.model, number, rows, *decided)

    def _joined(
        self, outputs: _Outputs, found: Ints, settled: dict[int, Settled], sampled: Sampled
    ) -> Iterator[JoinedGroup]:
        """The outputs of usual ids, with those of the others that were `settled` to count."""
        kept = sampled(outputs.ids)
        self.outputs.dropped[Dropped.UNSAMPLED] += _count(~kept)
        kept &= found != UNUSUAL
        self.outputs.used += _count(kept)
        self.outputs.note_unmatched(compress(outputs.ids, (kept & (found == NO_LABEL)).tolist()))
        kept[list(settled)] = True
        if not kept.any():
            return
        own = outputs.only(kept)
        usual = map(self._usual_labels.distinct.__getitem__, found[kept].tolist())
        labels, ranks = map(list, zip(*usual, strict=True))
        treatments = self._treatments(own)
        positions = (kept.cumsum() - 1)[list(settled)].tolist()
        for at, each in zip(positions, settled.values(), strict=True):
            labels[at], ranks[at], treatments[at] = each
        timestamps = own.times[:, 2]
        yield JoinedGroup(
            own.model, own.ids, own.scores, labels, timestamps, ranks, treatments, own.matches
        )

    def _treatments(self, outputs: _Outputs) -> list[Treatment]:
        """Only overrides make them depend on the scores."""
        if outputs.matches is not None:
            return self._decide(outputs)[1]
        shadows = self.policy.judge.shadowed_if_live(outputs.model, outputs.ids)
        return list(map(_PLAIN.__getitem__, shadows.tolist()))

    def _decide(self, outputs: _Outputs) -> tuple[list[int], list[Treatment]]:
        """Gives places too, since an id's outputs count once for each node."""
        policy, model = self.policy, self.policy.model(outputs.model)
        places: list[int] = []
        winners: list[OverridePositions | None] = []
        for first, part in model.in_parts(outputs.scores):
            found = None
            if outputs.matches is None:
                decisions = model.choose(part)
            else:
                fields = outputs.matches[first : first + len(part.rows)]
                matches = policy.override_table.with_probabilities(
                    fields, part, is_stopped=model.is_stopped
                )
                decisions, found = choose_with_overrides(policy, model, part, matches)
            places += decisions.place.tolist()
            winners += positions_of(found, len(part.rows))
        shadows = policy.judge.shadowed_if_live(outputs.model, outputs.ids)
        return places, list(map(Treatment, winners, shadows.tolist()))


def _records(batch: _Labels | _Outputs, kept: Bools) -> Iterator[Row]:
    ids = compress(batch.ids, kept.tolist())
    return zip(ids, *batch.times[kept].T.tolist(), repeat(batch.topic))


def _count(rows: Bools) -> int:
    return int(np.count_nonzero(rows))
