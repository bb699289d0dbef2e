"""The one way to follow a topic outside a consumer group. The router's inputs are not read so."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, cast

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from taxoroute.errors import TaxorouteError
from taxoroute.kafka import clients
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, Moment, Topic
from taxoroute.kafka.properties import Properties

PartitionKey = tuple[str, int]
"""A topic's name and a partition's number."""

_FIRST_BATCH_RECORDS = 16
_LOST_POSITION = (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION)


class ReplacedError(TaxorouteError):
    """A topic is no longer the one that was followed. It takes a new follower."""


class Batching(NamedTuple):
    records: int = 2000
    size: int = 4 << 20
    """In bytes. Kafka's client counts only records, so each batch's sizes stand in for the next."""
    seconds: float = 0.05
    """How long a batch is waited for."""
    idle_seconds: float = 0.25
    """With all read, the wait is longer, but ends with the first record."""


class Follower:
    """Gives each record once, in its partition's order. Other threads may read `lag` and `ends`.

    `properties` gives those of the consumer, which is opened anew whenever they change.
    `on_gap` is told of a partition that has lost the next record, and that is then left alone.
    Without it, such a partition goes on from its first record.
    """

    def __init__(
        self,
        cluster: Cluster,
        batching: Batching,
        properties: Callable[[], Properties] = dict,
        on_gap: Callable[[PartitionKey], None] | None = None,
    ) -> None:
        self.positions: dict[PartitionKey, int] = {}
        """The next offset of each partition. It is replaced, never changed."""
        self.ends: dict[PartitionKey, int] = {}
        """As of the last survey."""
        self._cluster, self._batching = cluster, batching
        self._properties, self._on_gap = properties, on_gap
        self._topics: dict[str, Topic] = {}
        self._starts: dict[PartitionKey, int] = {}
        self._consumer: Consumer | None = None
        self._opened_with: Properties = {}
        self._count, self._is_idle = min(batching.records, _FIRST_BATCH_RECORDS), False

    @property
    def lag(self) -> dict[PartitionKey, int]:
        ends = self.ends
        return {key: max(ends.get(key, 0) - at, 0) for key, at in self.positions.items()}

    @property
    def is_at_end(self) -> bool:
        return not any(self.lag.values())

    @property
    def progress(self) -> float:
        """The share of the offsets up to the ends that has been read."""
        total = sum(max(end - self._starts.get(key, end), 0) for key, end in self.ends.items())
        return max(1 - sum(self.lag.values()) / total, 0) if total else 0

    def offsets(self, name: str) -> dict[int, int]:
        """The positions in one topic, as `resume` takes them."""
        return {number: at for (topic, number), at in self.positions.items() if topic == name}

    def resume(self, topic: Topic, saved: Mapping[int, int], since: Moment = "earliest") -> bool:
        """Follow a whole topic from saved offsets, but from no earlier than `since`.

        Offsets past its end are another topic's. They are then ignored, and this gives False.
        """
        topic.require("Read")
        firsts, ends = (self._cluster.offsets(topic, at) for at in (since, "latest"))
        fits = all(offset <= ends.get(number, -1) for number, offset in saved.items())
        starts = {n: max(first, saved.get(n, 0) if fits else 0) for n, first in firsts.items()}
        self.assign(topic, starts, ends)
        return fits

    def assign(self, topic: Topic, starts: Mapping[int, int], ends: Mapping[int, int]) -> None:
        added = {(topic.name, number): offset for number, offset in starts.items()}
        self._topics[topic.name] = topic
        self._starts = self._starts | added
        self.ends = self.ends | {(topic.name, number): ends[number] for number in starts}
        self.positions = self.positions | added
        if self._consumer is not None:
            self._consumer.incremental_assign(_places(added))

    def unassign(self, key: PartitionKey) -> None:
        if key in self.positions:
            self.positions = {each: at for each, at in self.positions.items() if each != key}
            if self._consumer is not None:
                self._consumer.incremental_unassign([TopicPartition(*key)])

    def survey(self) -> None:
        """Learn where the topics end now. Raises `ReplacedError` if one of them has changed."""
        ends: dict[PartitionKey, int] = {}
        for name, topic in self._cluster.topics(self._topics).items() if self._topics else ():
            if topic != self._topics[name]:
                raise ReplacedError(f"{name} has changed, and is opened anew")
            ends |= {(name, n): end for n, end in self._cluster.offsets(topic, "latest").items()}
        # On a cluster without topic ids, this may be all that shows.
        if shorter := [key for key, offset in self.positions.items() if offset > ends[key]]:
            raise ReplacedError(f"{shorter[0][0]} was created again, and is being read anew")
        self.ends = ends

    def poll(self, *, may_idle: bool = True) -> list[Message]:
        """The next records. After a `BrokerError`, the next call gives those that were due."""
        consumer, batching = self._open(), self._batching
        is_idle = may_idle and self._is_idle
        request = (1, batching.idle_seconds) if is_idle else (self._count, batching.seconds)
        events = consumer.consume(*request)
        self._is_idle = not events and bool(self.positions) and self.is_at_end
        records, lost = events, []
        if any(map(Message.error, events)):
            records, lost = [each for each in events if not each.error()], self._lost(events)
        self._advance(events)
        if records:
            fitting = len(records) * batching.size // (sum(map(len, records)) + 1)
            self._count = max(1, min(batching.records, fitting))
        for key in lost:
            self.unassign(key)
            if self._on_gap:
                self._on_gap(key)
        return records

    def close(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer is not None:
            consumer.close()

    def _open(self) -> Consumer:
        properties = self._properties()
        if self._consumer is None or properties != self._opened_with:
            self.close()
            reset = {"auto.offset.reset": "error" if self._on_gap else "earliest"}
            self._consumer = clients.reader(self._cluster.settings, {**properties, **reset})
            self._consumer.incremental_assign(_places(self.positions))
            self._opened_with = properties
        return self._consumer

    def _lost(self, events: list[Message]) -> list[PartitionKey]:
        """The partitions with a gap. Any other fault is raised."""
        lost = []
        for event in events:
            error = event.error()
            if error and error.code() in _LOST_POSITION and self._on_gap:
                lost.append((event.topic() or "", position(event)[0]))
            elif error and error.code() != KafkaError._PARTITION_EOF:
                name = event.topic() or ", ".join(self._topics)
                self.close()
                raise BrokerError(f"cannot read {name}: {error.str()}")
        return lost

    def _advance(self, events: list[Message]) -> None:
        """Markers and compaction leave offsets without records, so a partition's end counts too."""
        keys = zip(map(Message.topic, events), map(Message.partition, events), strict=True)
        lasts = cast("dict[PartitionKey, Message]", dict(zip(keys, events, strict=True)))
        self.positions = self.positions | {
            key: position(last)[1] + (not last.error())
            for key, last in lasts.items()
            if key in self.positions
        }


def position(message: Message) -> tuple[int, int]:
    """A consumed record's partition and offset."""
    return cast("tuple[int, int]", (message.partition(), message.offset()))


def _places(offsets: Mapping[PartitionKey, int]) -> list[TopicPartition]:
    return [TopicPartition(*key, offset) for key, offset in offsets.items()]
