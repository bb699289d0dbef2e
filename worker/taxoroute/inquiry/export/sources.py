"""From decisions on the ledger back to the records that they were made for."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

from confluent_kafka import Message

from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.follower import position
from taxoroute.kafka.reading import first_timestamp, headers_of, read_topic

_BATCH_RECORDS, _BATCH_BYTES = 1000, 4 << 20


class Wanted(NamedTuple):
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


class SourceRecord(NamedTuple):
    record: Message | None
    """None if it has expired."""
    decisions: list[Wanted]
    """Under `input.each`, one record has several."""


def source_records(cluster: Cluster, wanted: Iterable[Wanted]) -> Iterator[list[SourceRecord]]:
    """In batches. `wanted` must be sorted, so that each partition is read once."""
    batch, size = [], 0
    for (topic, partition), own in groupby(wanted, attrgetter("topic", "partition")):
        for source in _in_partition(cluster, topic, partition, own):
            batch.append(source)
            size += 0 if source.record is None else len(source.record)
            if len(batch) >= _BATCH_RECORDS or size >= _BATCH_BYTES:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _in_partition(
    cluster: Cluster, name: str, partition: int, wanted: Iterator[Wanted]
) -> Iterator[SourceRecord]:
    first, topic = next(wanted), cluster.topic(name)
    with closing(read_topic(cluster, name, offsets={partition: first.offset})) as batches:
        records = chain.from_iterable(batches if topic.exists or topic.hidden else ())
        record = next(records, None)
        places = groupby(chain([first], wanted), attrgetter("offset", "timestamp"))
        for (offset, timestamp), decisions in places:
            while record is not None and position(record)[1] < offset:
                record = next(records, None)
            is_there = record is not None and _identity(record) == (offset, timestamp)
            yield SourceRecord(record if is_there else None, list(decisions))


def _identity(record: Message) -> tuple[int, int]:
    """A topic that was created again has other records at the same offsets."""
    return position(record)[1], first_timestamp(headers_of(record), record.timestamp()[1])
