"""Reading a topic up to the end that it has now."""

import gc
import re
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, suppress
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import Message

from taxoroute.hierarchy.arrays import Ints
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, Moment
from taxoroute.kafka.fetches import FetchSizer
from taxoroute.kafka.follower import Batching, Follower, position
from taxoroute.kafka.properties import Properties
from taxoroute.logs import BoundedLog
from taxoroute.messages import Decoder, Headers, Origins, Records
from taxoroute.messages.encodings import JSON_ONLY
from taxoroute.messages.framing import TopicHeaders
from taxoroute.messages.records import FIRST_REFUSED, FIRST_SENT
from taxoroute.policy import Policy

# A crashed producer's open transaction hides what follows it until it times out: 60 s by default.
_PATIENCE_SECONDS = 75
_SAMPLE_SECONDS = 0.1
_FIRST_PLACE = re.compile(rb"(\d{1,9}),(\d{1,18}),")

_log = BoundedLog()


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
    topic.require("Read")
    firsts, ends = cluster.offsets(topic, since), cluster.offsets(topic, "latest")
    ends |= {number: min(ends[number], end) for number, end in (before or {}).items()}
    starts = {
        number: max(offset, firsts[number], 0 if last is None else ends[number] - last)
        for number, offset in (firsts if offsets is None else offsets).items()
        if number in ends
    }
    sizer = FetchSizer(cluster, _SAMPLE_SECONDS)
    is_ledger = name == cluster.settings.ledger_topic  # It hardly inflates.

    def properties() -> Properties:
        isolation = {"isolation.level": "read_uncommitted"} if uncommitted else {}
        return {**isolation, **({} if is_ledger else sizer.properties(policy))}

    with closing(Follower(cluster, Batching(batch_size), properties)) as follower:
        follower.assign(topic, {n: start for n, start in starts.items() if start < ends[n]}, ends)
        for polled in to_the_end(follower):
            is_past = any(offset > ends[n] for n, offset in follower.offsets(name).items())
            if batch := _before(polled, ends) if is_past else polled:
                yield batch
                if progress:
                    progress(follower.progress)


def _before(messages: list[Message], ends: Mapping[int, int]) -> list[Message]:
    return [each for each in messages if position(each)[1] < ends[position(each)[0]]]


def to_the_end(follower: Follower) -> Generator[list[Message], None, None]:
    """Each batch until the ends of its last survey are reached, with the empty ones."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not follower.is_at_end:
        lag = follower.lag
        yield follower.poll()
        if follower.lag != lag:
            deadline = time.monotonic() + _PATIENCE_SECONDS
        elif time.monotonic() > deadline:
            name = next(name for (name, _), behind in lag.items() if behind)
            raise BrokerError(
                f"cannot read {name} to its end: a broker is down, or a transaction stays open"
            )


def read_one(cluster: Cluster, name: str, partition: int, offset: int) -> Message | None:
    """The record at this position, unless it has expired."""
    with closing(read_topic(cluster, name, offsets={partition: offset})) as batches:
        first = next(batches, [])[:1]
    return next((each for each in first if position(each) == (partition, offset)), None)


def as_records(messages: Sequence[Message], decoder: Decoder) -> Records:
    values, keys = list(map(Message.value, messages)), list(map(Message.key, messages))
    headers = _headers(messages)
    if decoder is not JSON_ONLY:
        topics = [message.topic() or "" for message in messages]
        bare = {topic: TopicHeaders(None, topic) for topic in set(topics)}
        pairs = zip(headers, topics, strict=True)
        headers = [TopicHeaders(own, topic) if own else bare[topic] for own, topic in pairs]
    return Records(values, keys, headers, decoder)


def origins_of(messages: Sequence[Message]) -> Origins:
    places = map(Message.partition, messages), map(Message.offset, messages)
    columns = (np.fromiter(each, np.int64, len(messages)) for each in places)
    return Origins(timestamps_of(messages), *columns)


def timestamps_of(messages: Sequence[Message]) -> Ints:
    times = map(itemgetter(1), map(Message.timestamp, messages))
    return np.fromiter(times, np.int64, len(messages))


def as_sent(origins: Origins, headers: list[Headers | None]) -> Origins:
    """A replayed record is ordered by when it was first sent, so it overrules nothing newer."""
    if not any(headers):
        return origins
    firsts = map(first_timestamp, headers, origins.timestamps.tolist())
    return origins._replace(timestamps=np.fromiter(firsts, np.int64, len(headers)))


def sent_origins(messages: Sequence[Message]) -> Origins:
    return as_sent(origins_of(messages), _headers(messages))


def as_first_sent(origins: Origins, headers: list[Headers | None]) -> Origins:
    """As `as_sent`, and with the first offset too, which orders the labels of a partition.

    Where a replay tells none that fits, the partition is made one of its own, so that times decide.
    """
    if not any(headers):
        return origins
    partitions, offsets = origins.partitions.copy(), origins.offsets.copy()
    for row, own in enumerate(map(dict, (each or () for each in headers))):
        first = _FIRST_PLACE.match(own.get(FIRST_REFUSED) or b"")
        if first and int(first[1]) == partitions[row] and int(first[2]) < offsets[row]:
            offsets[row] = int(first[2])
        elif FIRST_SENT in own:
            partitions[row], offsets[row] = -1, first_timestamp(headers[row], 0)
    return Origins(as_sent(origins, headers).timestamps, partitions, offsets)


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
            found.append(_salvaged_headers(messages[len(found)]))
    return found


def _salvaged_headers(message: Message) -> Headers:
    """Each name that is not UTF-8 becomes U+FFFD, since the client gives none of its bytes.

    The client has kept a list in which such a pair has an empty slot, and to touch that would
    crash. The garbage collector's view of a pair leaves the slot out.
    """
    headers: Headers = []
    with suppress(UnicodeDecodeError, SystemError):  # A client that keeps no list fails again.
        for pair in message.headers() or ():
            parts = gc.get_referents(pair)
            name = next((each for each in parts if isinstance(each, str)), "\ufffd")
            headers.append((name, next((each for each in parts if isinstance(each, bytes)), None)))
    message.set_headers(list(headers))
    _log.warning("a header's name is not UTF-8, and was replaced", topic=message.topic())
    return headers
