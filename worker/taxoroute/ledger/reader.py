"""The one reader of the ledger topic.

A record of a later release raises `NewerLedgerError`, since no figure would be right without it.
A damaged one is passed over by every reader alike.
"""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing
from itertools import chain
from typing import NamedTuple

from confluent_kafka import Message

from taxoroute.kafka.cluster import Cluster, Moment
from taxoroute.kafka.follower import position
from taxoroute.kafka.reading import read_topic
from taxoroute.ledger.records import LedgerError, LedgerRecord, unpack
from taxoroute.messages import id_hashes


class Logged(NamedTuple):
    partition: int
    offset: int
    at: int
    """Its ledger time."""
    record: LedgerRecord


class Extent(NamedTuple):
    """How much of the past the ledger holds."""

    begins: int | None
    """The time of its oldest record, or None if it has none."""
    cut: bool
    """Whether Kafka has deleted records. `begins` is then that of the partition cut the most."""
    damaged: int
    """Records that are none of the ledger's."""


def unpack_all(
    messages: Iterable[Message], on_damage: Callable[[int, int, LedgerError], None] | None = None
) -> Iterator[Logged]:
    """`on_damage` is told the partition and the offset of each record that is passed over."""
    for message in messages:
        try:
            record = unpack(message.value())
        except LedgerError as error:
            if on_damage:
                on_damage(*position(message), error)
        else:
            yield Logged(*position(message), message.timestamp()[1], record)


class LedgerReader:
    """Reads what the ledger holds now, and keeps count of what it meets."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._topic = cluster.topic(cluster.settings.ledger_topic)
        self._oldest: dict[int, int] = {}
        self._damaged = 0

    def offsets_at(self, moment: int) -> dict[int, int]:
        return self._cluster.offsets(self._topic, max(moment, 1)) if self._topic.readable else {}

    def read(
        self,
        *,
        since: Moment = "earliest",
        offsets: Mapping[int, int] | None = None,
        before: Mapping[int, int] | None = None,
        last: int | None = None,
        containing: bytes = b"",
        progress: Callable[[float], None] | None = None,
    ) -> Iterator[Logged]:
        """As `read_topic`. A search for the bytes of `containing` spares unpacking the rest."""
        for batch in read_topic(
            self._cluster,
            self._topic.name,
            since=since,
            offsets=offsets,
            before=before,
            last=last,
            progress=progress,
        ):
            firsts = dict(zip(map(Message.partition, batch[::-1]), batch[::-1], strict=True))
            for message in firsts.values():
                number, at = position(message)[0], message.timestamp()[1]
                self._oldest[number] = min(at, self._oldest.get(number, at))
            wanted = (each for each in batch if containing in (each.value() or b""))
            yield from unpack_all(wanted, self._note_damage)

    def about(
        self, ids: Collection[str], *, containing: bytes, since: Moment = "earliest"
    ) -> Iterator[Logged]:
        """As `read`, in the partitions of these ids alone."""
        count = self.hashed_by()
        homes = {each % count for each in id_hashes(list(ids)).tolist()} if count else set()
        return self.read(since=since, offsets=dict.fromkeys(homes, 0), containing=containing)

    def hashed_by(self) -> int | None:
        """The partition count that the records were written for. The topic's may have grown."""
        # Uncommitted too: a crashed worker's open transaction must not hold up this one.
        with closing(read_topic(self._cluster, self._topic.name, uncommitted=True)) as batches:
            first = next(unpack_all(chain.from_iterable(batches)), None)
        return first.record.partitions if first else None

    def extent(self) -> Extent:
        """Once the start of each partition has been read."""
        oldest, firsts = self._oldest, self._cluster.offsets(self._topic, "earliest")
        cut = [number for number, offset in firsts.items() if offset]
        if not (cut and oldest):
            return Extent(min(oldest.values(), default=None), bool(cut), self._damaged)
        # Nothing says how new the last record of an emptied partition was.
        unknown = round(time.time() * 1000)
        return Extent(max(oldest.get(number, unknown) for number in cut), True, self._damaged)

    def _note_damage(self, *_: object) -> None:
        self._damaged += 1
