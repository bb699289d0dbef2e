"""Reading a topic up to the end that it has now."""

import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from operator import itemgetter
from typing import Any, cast

import numpy as np
from confluent_kafka import KafkaError, Message, TopicPartition

from taxoroute.kafka import clients
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, Moment
from taxoroute.kafka.fetches import FetchSizer
from taxoroute.ledger import Origins
from taxoroute.messages import Decoder, Headers, Records
from taxoroute.messages.records import FIRST_SENT
from taxoroute.policy import Policy

# A crashed producer's open transaction hides what follows it until it times out: 60 s by default.
_PATIENCE_SECONDS = 75
_BATCH_BYTES = 4 << 20
_FIRST_BATCH_RECORDS = 16
_SAMPLE_SECONDS = 0.1


def read_topic(
    cluster: Cluster,
    name: str,
    *,
    since: Moment = "earliest",
    last: int | None = None,
    offsets: Mapping[int, int] | None = None,
    before: Mapping[int, int] | None = None,
    uncommitted: bool = False,
    policy: Policy | None = None,
    batch_size: int = 2000,
    progress: Callable[[float], None] | None = None,
) -> Generator[list[Message], None, None]:
    """Yield batches of committed records, in order within each partition, without joining a group.

    Reading begins at `since`, but at most `last` offsets before the end of each partition.
    With `offsets`, only those partitions are read, each from its offset, and `before` ends them
    early. With `uncommitted`, open and aborted transactions are read too. The `policy` for the
    records helps to size fetches. `progress` is told the share of the offsets that has been read.
    """
    topic = cluster.topic(name)
    if obstacle := topic.obstacle("Read"):
        raise BrokerError(obstacle)
    firsts, ends = cluster.offsets(topic, since), cluster.offsets(topic, "latest")
    ends |= {number: min(ends[number], end) for number, end in (before or {}).items()}
    starts = {
        number: max(offset, firsts[number], 0 if last is None else ends[number] - last)
        for number, offset in (firsts if offsets is None else offsets).items()
        if number in ends
    }
    unread = {number: ends[number] for number, start in starts.items() if start < ends[number]}
    if not unread:
        return
    settings, total = cluster.settings, sum(end - starts[number] for number, end in unread.items())
    isolation = {"isolation.level": "read_uncommitted"} if uncommitted else {}
    sizer = FetchSizer(cluster, _SAMPLE_SECONDS)
    is_own = name in (settings.config_topic, settings.ledger_topic)  # Not users' records.
    deadline = time.monotonic() + _PATIENCE_SECONDS
    count = min(batch_size, _FIRST_BATCH_RECORDS)
    while unread:
        fetches = {} if is_own else sizer.properties(policy)
        with closing(clients.reader(settings, {**isolation, **fetches})) as consumer:
            consumer.assign([TopicPartition(name, number, starts[number]) for number in unread])
            while unread and (is_own or fetches == sizer.properties(policy)):
                if messages := consumer.consume(count, 0.05):
                    # Kafka's client counts only records, so these sizes stand in for the next.
                    fitting = len(messages) * _BATCH_BYTES // (sum(map(len, messages)) + 1)
                    count = max(1, min(batch_size, fitting))
                if batch := before_ends(messages, unread):
                    lasts = dict(zip(map(Message.partition, batch), batch, strict=True))
                    starts |= {n: offset + 1 for n, offset in map(position, lasts.values())}
                    yield batch
                    if progress:
                        progress(1 - sum(end - starts[n] for n, end in unread.items()) / total)
                    deadline = time.monotonic() + _PATIENCE_SECONDS
                elif time.monotonic() > deadline:
                    raise BrokerError(
                        f"cannot read {name} to its end: a broker is down, or a transaction stays "
                        "open"
                    )


def read_one(cluster: Cluster, name: str, partition: int, offset: int) -> Message | None:
    """The record at this position, unless it has expired."""
    with closing(read_topic(cluster, name, offsets={partition: offset})) as batches:
        first = next(batches, [])[:1]
    return next((each for each in first if position(each) == (partition, offset)), None)


def before_ends(messages: list[Message], unread: dict[int, int]) -> list[Message]:
    """Keep the records before their partition's end, and drop from `unread` each end reached.

    Transaction markers and compaction leave offsets without records, so an end also counts as
    reached when the reader reports the partition's end at or past it.
    """
    kept = []
    for message in messages:
        number, offset = position(message)
        error = message.error()
        if error and error.code() != KafkaError._PARTITION_EOF:
            raise BrokerError(f"cannot read {message.topic() or 'a topic'}: {error.str()}")
        if number in unread:
            if not error and offset < unread[number]:
                kept.append(message)
            if offset + (not error) >= unread[number]:
                del unread[number]
    return kept


def position(message: Message) -> tuple[int, int]:
    """A consumed record's partition and offset."""
    return cast("tuple[int, int]", (message.partition(), message.offset()))


def as_records(messages: Sequence[Message], decoder: Decoder) -> Records:
    values, keys = list(map(Message.value, messages)), list(map(Message.key, messages))
    return Records(values, keys, _headers(messages), decoder)


def origins_of(messages: Sequence[Message]) -> Origins:
    columns = (
        map(itemgetter(1), map(Message.timestamp, messages)),
        map(Message.partition, messages),
        map(Message.offset, messages),
    )
    return Origins(*(np.fromiter(column, np.int64, len(messages)) for column in columns))


def as_sent(origins: Origins, headers: list[Headers | None]) -> Origins:
    """A replayed record is ordered by when it was first sent, so it overrules nothing newer."""
    if not any(headers):
        return origins
    firsts = map(first_timestamp, headers, origins.timestamps.tolist())
    return origins._replace(timestamps=np.fromiter(firsts, np.int64, len(headers)))


def first_timestamp(headers: Headers | None, timestamp: int) -> int:
    for name, text in headers or ():
        if name == FIRST_SENT and text and text.isdigit() and len(text) <= 18:
            return int(text)
    return timestamp


def headers_of(message: Message) -> Headers:
    return _headers([message])[0] or []


def _headers(messages: Sequence[Message]) -> list[Headers | None]:
    found: list[Any] = []
    remaining = map(Message.headers, messages)
    while len(found) < len(messages):
        try:
            found.extend(remaining)
        except (UnicodeDecodeError, SystemError):
            # A name that is not UTF-8 leaves the client with a half-built list, unsafe to touch.
            messages[len(found)].set_headers([])
            found.append(None)
    return found
