"""The decisions that an export is about, from the ledger's order into that of their outputs."""

from collections.abc import Iterable, Iterator
from itertools import chain, compress, groupby, islice
from operator import attrgetter, itemgetter

import msgspec

from taxoroute.figures.windows import Lookback
from taxoroute.ledger.join import JoinState, NodeOf
from taxoroute.traffic.ledger_join import LedgerJoin
from taxoroute.traffic.progress import Progress
from taxoroute.traffic.spool import SortedRows
from taxoroute.traffic.usual_ids import UsualIds

_HELD = 50_000
_SPAN_OFFSETS = 2048


class Wanted(msgspec.Struct, array_like=True, gc=False):
    """A decision that counts: where its output stood, and what people said of its id."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    id: str
    model: str
    policy: str
    label: str | None
    label_source: str
    complaint: str | None
    is_alone: bool = False
    """Whether its id is known to have no other."""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Wanted]).decode


class WantedInOrder:
    """They come back by topic, partition and offset. Neighbours are set aside together."""

    def __init__(self) -> None:
        self.count = 0
        self._spans = SortedRows(width=4, keys=3)

    def add(self, wanted: Iterator[Wanted]) -> None:
        while held := list(islice(wanted, _HELD)):
            spans: dict[tuple[str, int, int], list[Wanted]] = {}
            for each in held:
                span = each.topic, each.partition, each.offset // _SPAN_OFFSETS
                spans.setdefault(span, []).append(each)
            self._spans.add((*span, _encode(own)) for span, own in spans.items())
            self.count += len(held)

    def __iter__(self) -> Iterator[Wanted]:
        spans = (rows for _, rows in groupby(self._spans, itemgetter(0, 1, 2)))
        return chain.from_iterable(map(_in_order, spans))

    def close(self) -> None:
        self._spans.close()


def _in_order(rows: Iterable[tuple[bytes, ...]]) -> list[Wanted]:
    wanted = chain.from_iterable(_decode(row[-1]) for row in rows)
    return sorted(wanted, key=attrgetter("offset", "timestamp"))


def wanted_in(
    join: LedgerJoin, node_of: NodeOf, window: Lookback, until: float, progress: Progress
) -> Iterator[Wanted]:
    usual = (_of_usual(each, window, until) for each in join.usual(progress))
    others = (_of_state(*each, window, until) for each in join.others(node_of, progress))
    return chain.from_iterable(chain(usual, others))


def _of_usual(usual: UsualIds, window: Lookback, until: float) -> Iterator[Wanted]:
    counts = usual.are_alive(window) & (usual.at > window.start) & (usual.at <= until)
    numbers = usual.labels.tolist()
    labels = {number: usual.label_of(number) for number in set(numbers)}
    said = {n: (each.name, each.source) if each else (None, "") for n, each in labels.items()}
    source = (usual.rows[name].tolist() for name in ("partition", "offset", "timestamp"))
    makers = map(usual.maker_of, usual.makers.tolist())
    columns = zip(makers, *source, usual.ids, map(said.__getitem__, numbers), strict=True)
    return (
        Wanted(topic, partition, offset, timestamp, id_, model, policy, name, by, None, True)
        for (policy, topic, model), partition, offset, timestamp, id_, (name, by) in compress(
            columns, counts.tolist()
        )
    )


def _of_state(id_: str, state: JoinState, window: Lookback, until: float) -> Iterator[Wanted]:
    alive = state.alive_at(window.clock, window.lifetimes)
    label, complaint = (each.name if each else None for each in (alive.label, alive.complaint))
    made_by = alive.label.source if alive.label else ""
    for each in alive.decisions:
        if window.start < each.at <= until:
            source = each.topic, each.partition, each.offset, each.timestamp
            yield Wanted(*source, id_, each.model, each.policy, label, made_by, complaint)
