"""The one place that opens, commits and gives up on a Kafka transaction."""

import math
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from taxoroute.errors import TaxorouteError
from taxoroute.kafka import clients
from taxoroute.kafka.client_thread import ClientThread
from taxoroute.kafka.clients import BrokerError, explain
from taxoroute.kafka.cluster import TIMEOUT_SECONDS
from taxoroute.kafka.outgoing import Outgoing
from taxoroute.kafka.properties import Properties, cautions, given_properties, number, small_fetches
from taxoroute.settings import Settings

_DEFAULTS: Properties = {
    # How long a crashed worker's open transaction holds up `read_committed` readers.
    "transaction.timeout.ms": 10_000,
    "linger.ms": 20,  # A commit sends at once what is still lingering.
    "retry.backoff.ms": 10,  # The coordinator is often still closing the last transaction.
    # Topics are checked before they are written, so one that is unknown has been deleted.
    "topic.metadata.propagation.max.ms": 3000,
}
# The transaction's size bounds the queue.
_UNBOUNDED: Properties = {
    "queue.buffering.max.messages": 0,
    "queue.buffering.max.kbytes": 2**31 - 1,
}
_NEAR: Properties = {"batch.size": 1_000_000}
# Only five batches are in flight to a broker, so across a network their size sets the pace. To
# copy their records once more would save a little CPU, and take too much memory.
_FAR: Properties = {"batch.size": 4_000_000, "message.copy.max.bytes": 256}
_GRACE_SECONDS = 1  # The client's own error says more than that it gave no answer.
_TOO_LARGE = KafkaError(KafkaError.MSG_SIZE_TOO_LARGE).str()


class GroupOffsets(NamedTuple):
    """The offsets that a consumer has reached, and its group metadata when it did."""

    offsets: list[TopicPartition]
    group_metadata: Any


class Transactions:
    """Writes records and consumers' offsets together, or not at all.

    Every failure is met alike: the producer is dropped, and the next `open` makes another with the
    same id. The broker then settles what the old one left and fences it. That one path covers
    aborts, timeouts, fencing and broker restarts, where an abort by the old producer can hang.
    """

    def __init__(self, settings: Settings, name: str, properties: Properties | None = None) -> None:
        self._settings = settings
        self._id = f"{settings.app_id}.{name or uuid.uuid4().hex}"
        self._properties = {**_DEFAULTS, **_UNBOUNDED, **(properties or {})}
        chosen = {**self._properties, **given_properties(settings)}
        self._timeout = self._least_timeout = number(chosen, "transaction.timeout.ms") / 1000
        self._size_limit, self._far = math.inf, False
        self._queue_can_fill = bool(_UNBOUNDED.keys() & settings.kafka.keys())
        self._producer: Producer | None = None
        self._thread: ClientThread  # The producer's.
        self._begun = False
        self._written = 0  # Records in this transaction.

    def check_properties(self) -> list[str]:
        """Raise if the user's properties cannot work, for this producer or for the consumer whose
        offsets it commits. Otherwise say which of them are not used quite as given.
        """
        if self._settings.kafka:
            self._new_producer()
            fetches = small_fetches(self._settings, brokers=1)
            clients.group_consumer(self._settings, self._settings.router_group, fetches).close()
        return cautions(self._settings, {**self._properties, "transactional.id": self._id})

    def open(self) -> Producer:
        """Have a producer ready. After a failure, this settles the last transaction."""
        if self._producer is None:
            self._producer, self._thread = self._new_producer(), ClientThread()
            try:
                self._producer.init_transactions(TIMEOUT_SECONDS)
            except KafkaException as error:
                self.close()
                if error.args[0].code() == KafkaError.INVALID_TRANSACTION_TIMEOUT:
                    raise TaxorouteError(
                        f"the brokers refuse transaction.timeout.ms={1000 * self._timeout:.0f}: "
                        "the largest that works is their transaction.max.timeout.ms, by default "
                        "900000"
                    ) from None
                cause = explain(error)
                raise BrokerError(f"cannot start transactions as {self._id}: {cause}") from None
        return self._producer

    def fit_batches_to(self, size: int, *, far: bool) -> None:
        """A topic's size limit applies to whole batches of records, not just to each one."""
        if (size, far) != (self._size_limit, self._far):
            before, self._size_limit, self._far = self._batching(), size, far
            if self._batching() != before:
                self.close()

    def allow(self, seconds: float) -> float:
        """Let transactions take this long, unless the user has set their timeout, and give it."""
        timeout = max(seconds, self._least_timeout)
        if timeout != self._timeout and "transaction.timeout.ms" not in self._settings.kafka:
            self._timeout = timeout
            self._properties["transaction.timeout.ms"] = round(1000 * timeout)
            self.close()
        return self._timeout

    def write(self, outgoing: Iterable[Outgoing]) -> None:
        """Add to the transaction. The client's threads send it while the caller goes on.

        There are no delivery callbacks: a commit fails if any of its records did.
        """
        with self._transaction() as producer:
            for records in outgoing:
                self._written += len(records.topics)
                if self._queue_can_fill:
                    _produce_singly(producer, records)
                else:
                    deque(map(producer.produce, *_arguments(records)), maxlen=0)
            producer.poll(0)  # Frees what has been delivered.

    def sent(self, wait: float) -> float:
        """The share of the transaction's records that take no more memory here, after a wait."""
        if self._producer is None or not self._begun:
            return 1
        self._producer.poll(wait)
        return 1 - len(self._producer) / max(self._written, 1)

    def commit(self, consumed: Iterable[GroupOffsets]) -> None:
        """After a `BrokerError` the outcome is unknown: the group's committed offsets tell it."""
        with self._transaction() as producer:
            for offsets in consumed:
                # Once the group's coordinator is gone, it can overstay its timeout by minutes.
                send = partial(producer.send_offsets_to_transaction, *offsets, self._timeout)
                self._thread.call(send, self._timeout + _GRACE_SECONDS)
            producer.commit_transaction(self._timeout)
        self._begun = False

    def close(self) -> None:
        if self._producer is not None:
            self._producer.purge(blocking=False)
            self._thread.close(self._producer)
        self._producer, self._begun = None, False

    def _new_producer(self) -> Producer:
        own = {"transactional.id": self._id, **self._batching()}
        return clients.producer(self._settings, self._properties, forced=own)

    def _batching(self) -> Properties:
        usual = _FAR if self._far else _NEAR
        chosen = {**usual, **self._properties, **given_properties(self._settings)}
        size = max(1, min(self._size_limit, number(chosen, "batch.size")))
        return {**{name: chosen[name] for name in usual}, "batch.size": int(size)}

    @contextmanager
    def _transaction(self) -> Iterator[Producer]:
        producer = self.open()
        try:
            if not self._begun:
                producer.begin_transaction()
                self._begun, self._written = True, 0
            yield producer
        except KafkaException as error:
            self.close()
            cause = explain(error)
            if _TOO_LARGE in cause:  # The code is that of the commit.
                cause += (
                    ". Where a topic's limit cannot be read, grant DescribeConfigs on it, or give "
                    "the limit in TAXOROUTE_KAFKA_MESSAGE_MAX_BYTES"
                )
            raise BrokerError(f"a transaction failed: {cause}") from None


def _columns(records: Outgoing) -> tuple[Sequence[Any], ...]:
    partitions = records.partitions or [-1] * len(records.topics)
    return records.topics, records.values, records.keys, partitions


def _arguments(records: Outgoing) -> tuple[Iterable[Any], ...]:
    """By position, which takes two thirds of the time that a keyword does."""
    if not (records.headers and any(records.headers)):
        return _columns(records)
    no_callback, now = repeat(None), repeat(0)
    return *_columns(records), no_callback, no_callback, now, records.headers


def _produce_singly(producer: Producer, records: Outgoing) -> None:
    every_header: Sequence[Any] = records.headers or [None] * len(records.topics)
    for topic, value, key, partition, headers in zip(*_columns(records), every_header, strict=True):
        try:
            producer.produce(topic, value, key, partition, headers=headers)
        except BufferError:
            clients.produce_after_flush(producer, topic, value, key, partition, headers=headers)
