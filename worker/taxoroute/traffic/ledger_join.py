"""What the scorer makes of every id that the ledger has named lately, in bounded memory.

`Pairing` finds the usual ids, which stay in columns. For the others, the rule (`ledger/join.py`)
takes one id's events in their order of arrival. So those events are dealt into buckets by id and
set aside, and each bucket is then joined in memory.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from zlib import crc32

import msgspec
import numpy as np

from taxoroute.hierarchy.arrays import Bools
from taxoroute.kafka.cluster import Cluster
from taxoroute.ledger import DecisionRecord, LabelEntry, LedgerRecord
from taxoroute.ledger.join import (
    EMPTY,
    Decision,
    JoinState,
    LabelArrival,
    Lifetimes,
    NodeOf,
    OverridePositions,
    overrides_in,
    part_of,
)
from taxoroute.ledger.reader import Extent, LedgerReader, Logged
from taxoroute.traffic.numbering import Numbering
from taxoroute.traffic.pairing import NO_LABEL, UNUSUAL, Pairing
from taxoroute.traffic.progress import Progress, unwatched
from taxoroute.traffic.spool import ColumnSpool, SortedRows
from taxoroute.traffic.usual_ids import LabelNumbers, UsualIds

_BUCKETS = 512
_HELD = 50_000
_PER_ROW = 256
_MARKS = 1 << 24

_Batch = list[tuple[int, LedgerRecord]]
"""Records, each after its ledger time."""


class _Decided(msgspec.Struct, array_like=True, tag=0, gc=False):
    source: int
    """The number of its policy and topic, which are long and few."""
    at: int
    id: str
    model: str
    row: tuple[int, int, int, int, float]
    """A `DECISION_ROW`."""
    overrides: OverridePositions | None


class _Labelled(msgspec.Struct, array_like=True, tag=1, gc=False):
    source: int
    at: int
    sent: LabelEntry


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[_Decided | _Labelled]).decode
_decode_batch = msgspec.msgpack.Decoder(_Batch).decode


class LedgerJoin:
    """Add the recent records, then the earlier ones. Read `usual` to its end, and then `others`.

    An earlier record matters only for an id that a recent one names: as the decision that a late
    label meets, or as a newer label that a replayed one must not overrule.
    """

    def __init__(self, lifetimes: Lifetimes) -> None:
        self._lifetimes = lifetimes
        self._sources, self._labels = Numbering[tuple[str, str, int | None]](), LabelNumbers()
        self._is_recent = bytearray(_MARKS)
        """By hash. An id that only shares one is joined too, and is too old to count."""
        self._pairing, self._batches, self._batch_count = Pairing(), ColumnSpool(), 0
        self._spool = SortedRows(width=3, keys=2)

    def add(self, records: Iterable[Logged], *, recent: bool) -> None:
        """Each partition's records come in order."""
        batch: _Batch = []
        ids: list[str] = []
        # A quiet router writes a record for each ticket, so little may be set up for a record.
        for _, _, at, whole in records:
            if record := whole if recent else self._of_recent_ids(whole):
                if isinstance(record, DecisionRecord) and record.own_scores:
                    record = msgspec.structs.replace(record, own_scores=None)  # Large, and unused.
                batch.append((at, record))
                ids += _ids_in(record)
            if len(ids) >= _HELD:
                self._add_batch(batch, ids, recent=recent)
                batch, ids = [], []
        if ids:
            self._add_batch(batch, ids, recent=recent)

    def usual(self, progress: Progress = unwatched) -> Iterator[UsualIds]:
        """Some of them may have expired since."""
        self._pairing.pair(self._lifetimes)
        for number, (labels, met_at) in enumerate(self._pairing.found()):
            packed, at, is_decision, recent = self._batches[number]
            batch = _decode_batch(packed)
            is_usual = (labels > NO_LABEL) | (is_decision & (labels == NO_LABEL))
            if not is_usual.all():
                self._set_aside(batch, ~is_usual, recent=recent)
            if (kept := is_usual[is_decision]).any():
                records = [each for _, each in batch if isinstance(each, DecisionRecord)]
                times = at[is_decision], met_at[is_decision]
                yield UsualIds(records, kept, times, labels[is_decision], self._labels.label)
            progress("joining labels with decisions", (number + 1) / self._batch_count)

    def others(
        self,
        node_of: NodeOf,
        progress: Progress = unwatched,
        on_displaced: Callable[[str, Decision], None] | None = None,
        on_moved: Callable[[str], None] | None = None,
    ) -> Iterator[tuple[str, JoinState]]:
        """Each id's state after its last event. Some of it may have expired since.

        Before that, `on_displaced` is told of the id's decisions that newer ones have displaced,
        and `on_moved` that a person has delivered it.
        """
        sources, lifetimes = self._sources.distinct, self._lifetimes
        for bucket, rows in self._spool.grouped():
            states: dict[str, JoinState] = {}
            for *_, packed in rows:
                for each in _decode(packed):
                    policy, topic, topic_hash = sources[each.source]
                    if isinstance(each, _Labelled):
                        label = LabelArrival.of(each.sent, policy, each.at, topic, topic_hash)
                        id_ = each.sent.id
                        states[id_] = states.get(id_, EMPTY).after(label, lifetimes, node_of)
                        if on_moved and each.sent.move:
                            on_moved(id_)
                        continue
                    decision = Decision(
                        each.model, policy, each.at, *each.row, 0, topic, False, each.overrides
                    )
                    if not (known := states.get(each.id)):
                        states[each.id] = JoinState((decision,))
                        continue
                    if on_displaced and (displaced := known.displaced_by(decision, node_of)):
                        on_displaced(each.id, displaced)
                    states[each.id] = known.after(decision, lifetimes, node_of)
            yield from states.items()
            progress("joining the ids that repeat", (bucket + 1) / _BUCKETS)

    def close(self) -> None:
        for each in (self._pairing, self._batches, self._spool):
            each.close()

    def _of_recent_ids(self, record: LedgerRecord) -> LedgerRecord | None:
        is_recent = self._is_recent
        rows = [row for row, id_ in enumerate(_ids_in(record)) if is_recent[hash(id_) % _MARKS]]
        if not rows:
            return None
        if isinstance(record, DecisionRecord):
            return record if len(rows) == len(record.ids) else part_of(record, rows)
        return msgspec.structs.replace(record, labels=[record.labels[row] for row in rows])

    def _add_batch(self, batch: _Batch, ids: list[str], *, recent: bool) -> None:
        hashes = np.fromiter(map(hash, ids), np.int64, len(ids))
        np.frombuffer(self._is_recent, np.bool_)[hashes % _MARKS] = True
        labels = [
            # The rows of undeclared models have one each, which the columns have no room for.
            [UNUSUAL if each.models else NO_LABEL] * len(each.ids)
            if isinstance(each, DecisionRecord)
            else self._labels.of(each)
            for _, each in batch
        ]
        sizes = list(map(len, labels))
        at = np.repeat([at for at, _ in batch], sizes)
        is_decision = np.repeat([isinstance(each, DecisionRecord) for _, each in batch], sizes)
        self._pairing.add(ids, at, np.fromiter(chain.from_iterable(labels), np.intp, len(ids)))
        self._batches.add((_encode(batch), at, is_decision, recent))
        self._batch_count += 1

    def _set_aside(self, batch: _Batch, wanted: Bools, *, recent: bool) -> None:
        buckets: defaultdict[int, list[_Decided | _Labelled]] = defaultdict(list)
        flags, end = wanted.tolist(), 0
        for at, record in batch:
            ids = _ids_in(record)
            if not any(own := flags[end : (end := end + len(ids))]):
                continue
            for id_, event, is_wanted in zip(ids, self._events(record, at), own, strict=True):
                if is_wanted:
                    buckets[crc32(id_.encode()) % _BUCKETS].append(event)
        self._spool.add(
            (bucket, recent, _encode(events[start : start + _PER_ROW]))
            for bucket, events in buckets.items()
            for start in range(0, len(events), _PER_ROW)
        )

    def _events(self, record: LedgerRecord, at: int) -> Iterator[_Decided | _Labelled]:
        if isinstance(record, DecisionRecord):
            decided = partial(_Decided, self._sources[record.policy, record.topic, 0], at)
            models = record.models or [record.model] * len(record.ids)
            return map(decided, record.ids, models, record.rows.tolist(), overrides_in(record))
        source = self._sources[record.policy, record.topic, record.topic_hash]
        return map(partial(_Labelled, source, at), record.labels)


def _ids_in(record: LedgerRecord) -> list[str]:
    return record.ids if isinstance(record, DecisionRecord) else [e.id for e in record.labels]


def read_ledger(
    cluster: Cluster, since: int, join: LedgerJoin, progress: Progress = unwatched
) -> Extent:
    """Give `join` all that concerns the ids which the ledger has named since this time."""
    reader = LedgerReader(cluster)
    split = reader.offsets_at(since)
    told = partial(progress, "reading the ledger")
    join.add(reader.read(offsets=split, progress=told), recent=True)
    told = partial(progress, "reading the ledger's earlier records")
    join.add(reader.read(before=split, progress=told), recent=False)
    return reader.extent()
