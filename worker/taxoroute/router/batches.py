"""What the router takes from its inputs at once, as columns, and how much that is.

A batch is small enough to stay in the processor's cache. A commit is mostly waiting, so under a
backlog one transaction holds many batches, and a trickle is gathered for a few hundredths of a
second.
"""

import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Self

import numpy as np
from confluent_kafka import Message, TopicPartition

from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.kafka.follower import PartitionKey
from taxoroute.kafka.reading import as_records, origins_of
from taxoroute.messages import Decoder, Origins, Records

_BATCH_RECORDS, _BATCH_BYTES = 8000, 4 << 20
_UNSENT_RECORDS, _UNSENT_BYTES = 64_000, 32 << 20  # What a transaction may hold in memory.
_TRANSACTION_RECORDS, _TRANSACTION_SECONDS = 1_000_000, 0.25
# A commit takes about five round trips, which a transaction across a network makes up for.
_TRANSACTION_ROUND_TRIPS, _LONGEST_TRANSACTION_SECONDS = 75, 3
_BATCH_WAIT_SECONDS = 0.002
_PACE_SECONDS = 0.025  # A transaction costs as much as hundreds of outputs, however few it holds.
_BACKLOG_WAIT_SECONDS = 0.02  # The client pauses before it refills a queue that was full.
_IDLE_WAIT_SECONDS = 0.15


@dataclass(frozen=True)
class TopicRecords:
    """A batch's records from one topic, in order within each partition."""

    topic: str
    records: Records
    origins: Origins
    topic_id: str = ""

    @classmethod
    def of(cls, topic: str, messages: Sequence[Message], decoder: Decoder, id_: str = "") -> Self:
        return cls(topic, as_records(messages, decoder), origins_of(messages), id_)

    def __len__(self) -> int:
        return len(self.records.values)

    def ranges(self) -> dict[PartitionKey, range]:
        """The offsets that these records cover."""
        partitions, ranges = self.origins.partitions, {}
        for partition in np.bincount(partitions).nonzero()[0].tolist():
            offsets = self.origins.offsets[partitions == partition]
            ranges[self.topic, partition] = range(offsets[0], offsets[-1] + 1)
        return ranges


@dataclass(frozen=True)
class InputBatch:
    outputs: Sequence[TopicRecords]
    labels: Sequence[TopicRecords]
    ranges: Mapping[PartitionKey, range] = field(
        default_factory=dict
    )  # The offsets that it uses up.
    group_metadata: Any = None  # The consumer's when it took the batch.
    reassignments: Sequence[TopicRecords] = ()

    @classmethod
    def of(cls, messages: list[Message], cluster: Cluster, topics: Mapping[str, Topic]) -> Self:
        settings, decoder = cluster.settings, cluster.decoder
        by_topic: dict[Any, list[Message]] = defaultdict(list)
        for topic, run in groupby(messages, Message.topic):  # They come in long runs.
            by_topic[topic] += run
        parts = [
            TopicRecords.of(name, own, decoder, topics[name].id) for name, own in by_topic.items()
        ]
        return cls(
            outputs=[part for part in parts if part.topic in settings.outputs_topics],
            labels=[part for part in parts if part.topic in settings.labels_topics],
            reassignments=[part for part in parts if part.topic == settings.reassignments_topic],
            ranges={key: offsets for part in parts for key, offsets in part.ranges().items()},
        )

    @property
    def size(self) -> int:
        """In records."""
        return sum(map(len, (*self.outputs, *self.labels, *self.reassignments)))


def extended(
    ranges: Mapping[PartitionKey, range], later: Mapping[PartitionKey, range]
) -> dict[PartitionKey, range]:
    """The offsets from the start of `ranges` to the end of `later`."""
    grown = {key: range(ranges.get(key, new).start, new.stop) for key, new in later.items()}
    return {**ranges, **grown}


def next_offsets(ranges: Mapping[PartitionKey, range]) -> list[TopicPartition]:
    """What to commit once these offsets are routed."""
    return [TopicPartition(*key, offsets.stop) for key, offsets in ranges.items()]


class BatchSizer:
    """How many records go into a batch, and how many batches into a transaction."""

    def __init__(self, *, may_be_binary: bool = False) -> None:
        # As JSON, Avro and Protobuf take several times the room.
        self._batch_bytes = _BATCH_BYTES // 2 if may_be_binary else _BATCH_BYTES
        self._fitting = 0  # Records in a full batch; 0 while the inputs are idle.
        self._ceiling = _TRANSACTION_RECORDS
        self._backlog = False
        self._records = self._bytes = self._sent = 0
        self._ends = self._last_taken = self._round_trip = 0.0

    @property
    def idle(self) -> bool:
        return not self._fitting

    @property
    def wants_more(self) -> bool:
        """Whether input is waiting, and the transaction has time for it."""
        return self._backlog and self._records < self._ceiling and time.monotonic() < self._ends

    @property
    def is_full(self) -> bool:
        """Whether the transaction must send some of what it holds before it takes more."""
        unsent = self._records - self._sent
        too_many = unsent + self._fitting > _UNSENT_RECORDS
        return too_many or unsent * self._bytes >= _UNSENT_BYTES * self._records > 0

    def begin_transaction(self, round_trip: float = 0) -> None:
        across = min(_TRANSACTION_ROUND_TRIPS * round_trip, _LONGEST_TRANSACTION_SECONDS)
        self._ends = time.monotonic() + max(_TRANSACTION_SECONDS, across)
        self._records, self._bytes, self._sent, self._round_trip = 0, 0, 0, round_trip

    def sent(self, share: float) -> None:
        """The brokers have this share of what the transaction has written."""
        self._sent = int(share * self._records)

    def request(self) -> tuple[int, float]:
        """How many records to ask for, and how long to wait for them."""
        if self.idle:
            return 1, _IDLE_WAIT_SECONDS
        paced = max(_BATCH_WAIT_SECONDS, self._last_taken + _PACE_SECONDS - time.monotonic())
        wait = _BACKLOG_WAIT_SECONDS + 2 * self._round_trip if self._backlog else paced
        return min(self._fitting, self._ceiling - self._records), wait

    def woke(self, first: Sized) -> None:
        """A record has ended the lull. Those that came with it belong in its batch."""
        self._fitting = self._fit(1, len(first))

    def took(self, messages: Sequence[Sized]) -> None:
        count, size = len(messages), sum(map(len, messages))
        if self._backlog and not count:  # More likely a slow fetch than a lull.
            self._backlog = False
            return
        self._backlog = count >= self._fitting > 0
        self._last_taken = time.monotonic() if count else self._last_taken
        self._records += count
        self._bytes += size
        self._fitting = self._fit(count, size)

    def committed(self) -> None:
        self._ceiling = min(_TRANSACTION_RECORDS, 2 * self._ceiling)

    def failed(self) -> None:
        """Take half as much next, in case it was too much for one transaction."""
        self._ceiling = max(1, self._records // 2)

    def _fit(self, count: int, size: int) -> int:
        """Kafka's client counts only records, so the sizes of the last stand in for the next."""
        return min(_BATCH_RECORDS, math.ceil(count * self._batch_bytes / (size + 1)))
