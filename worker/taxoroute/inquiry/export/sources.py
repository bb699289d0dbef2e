"""From decisions on the ledger back to the records that they were made for."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, groupby
from math import inf
from operator import attrgetter

import msgspec
from confluent_kafka import Message

from taxoroute.inquiry.export.wanted import Wanted
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.reading import read_topic, sent_origins

_BATCH_RECORDS, _BATCH_BYTES = 1000, 4 << 20
_PAST_THE_END = inf, 0, None


class SourceRecord(msgspec.Struct, gc=False):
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
        records = chain.from_iterable(map(_placed, batches if topic.exists or topic.hidden else ()))
        reached, sent, record = next(records, _PAST_THE_END)
        places = groupby(chain([first], wanted), attrgetter("offset", "timestamp"))
        for (offset, timestamp), decisions in places:
            while reached < offset:
                reached, sent, record = next(records, _PAST_THE_END)
            # A topic that was created again has other records at the same offsets.
            is_there = reached == offset and sent == timestamp
            yield SourceRecord(record if is_there else None, list(decisions))


def _placed(messages: list[Message]) -> Iterator[tuple[int, int, Message]]:
    """Each after its offset, and the time at which it was first sent."""
    origins = sent_origins(messages)
    return zip(origins.offsets.tolist(), origins.timestamps.tolist(), messages, strict=True)
