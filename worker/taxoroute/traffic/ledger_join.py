"""What the scorer makes of every id that the ledger has named lately, in bounded memory.

The rule (`ledger/join.py`) takes one id's events in their order of arrival. So the events are dealt
into buckets by id and set aside, and each bucket is then joined in memory.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from zlib import crc32

import msgspec

from taxoroute.kafka.cluster import Cluster
from taxoroute.ledger import (
    DecisionRecord,
    LabelEntry,
)
from taxoroute.ledger.join import (
    EMPTY,
    Decision,
    JoinState,
    LabelArrival,
    Lifetimes,
    NodeOf,
    OverridePositions,
    overrides_in,
)
from taxoroute.ledger.reader import Extent, LedgerReader, Logged
from taxoroute.traffic.progress import Progress, unwatched
from taxoroute.traffic.spool import SortedRows

_BUCKETS = 512
_HELD = 50_000
_PER_ROW = 256
_MARKS = 1 << 24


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


class LedgerJoin:
    """Add the recent records, then the earlier ones, and read `states` once.

    An earlier record matters only for an id that a recent one names: as the decision that a late
    label meets, or as a newer label that a replayed one must not overrule.
    """

    def __init__(self, lifetimes: Lifetimes) -> None:
        self._lifetimes = lifetimes
        self._sources: dict[tuple[str, str, int | None], int] = {}
        self._is_recent = bytearray(_MARKS)
        """By hash. An id that only shares one is joined too, and is too old to count."""
        self._spool = SortedRows(width=3, keys=2)

    def add(self, records: Iterable[Logged], *, recent: bool) -> None:
        """Each partition's records come in order."""
        buckets: defaultdict[int, list[_Decided | _Labelled]] = defaultdict(list)
        sources, is_recent, held = self._sources, self._is_recent, 0

        def keep(id_: str, event: _Decided | _Labelled) -> bool:
            mark = crc32(id_.encode()) % _MARKS
            if kept := recent or bool(is_recent[mark]):
                is_recent[mark] = True
                buckets[mark % _BUCKETS].append(event)
            return kept

        # A quiet router writes a record for each ticket, so little may be set up for a record.
        for _, _, at, record in records:
            topic_hash = 0 if isinstance(record, DecisionRecord) else record.topic_hash
            source = sources.setdefault((record.policy, record.topic, topic_hash), len(sources))
            if isinstance(record, DecisionRecord):
                winners = overrides_in(record)
                for number, row in enumerate(record.rows.tolist()):
                    id_ = record.ids[number]
                    model = record.models[number] if record.models else record.model
                    held += keep(id_, _Decided(source, at, id_, model, row, winners[number]))
            else:
                for sent in record.labels:
                    held += keep(sent.id, _Labelled(source, at, sent))
            if held >= _HELD:
                self._set_aside(buckets, recent=recent)
                held = 0
        self._set_aside(buckets, recent=recent)

    def states(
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
        sources, lifetimes = list(self._sources), self._lifetimes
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
            progress("joining labels with decisions", (bucket + 1) / _BUCKETS)

    def close(self) -> None:
        self._spool.close()

    def _set_aside(self, buckets: dict[int, list[_Decided | _Labelled]], *, recent: bool) -> None:
        self._spool.add(
            (bucket, recent, _encode(events[start : start + _PER_ROW]))
            for bucket, events in buckets.items()
            for start in range(0, len(events), _PER_ROW)
        )
        buckets.clear()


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
