"""Keeps triage's messages on a compacted topic, so that no retention ends or reopens one.

A message has one key. Its record holds a copy while it is open, and for a week after it is settled.
Then it holds only the settlement, until triage has dropped the message, and is then deleted.

No lock is needed. Every console follows the topic, and writes again whatever differs from what it
knows. So a console that lags may be wrong for a moment, but never has the last word.
"""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from threading import Event
from typing import Any

import msgspec
from confluent_kafka import KafkaError, KafkaException, Producer

from taxoroute.console.index import Index
from taxoroute.console.indexer import Indexer
from taxoroute.console.problems import as_clause
from taxoroute.console.review.kept_messages import COPY_MS, KeptSink, fingerprint, to_keep
from taxoroute.console.review.tickets import Settlement
from taxoroute.errors import TaxorouteError
from taxoroute.figures.windows import DAY
from taxoroute.kafka import clients
from taxoroute.kafka.clients import BrokerError, explain
from taxoroute.kafka.cluster import Cluster, TopicSpec
from taxoroute.kafka.outgoing import Outgoing, stored_size, too_large
from taxoroute.kafka.ticket_topics import SIZE, TicketNeeds
from taxoroute.kafka.topic_creation import create_as_allowed
from taxoroute.kafka.topics import size_limit

_BATCH, _BATCH_BYTES = 200, 8 << 20
_PRODUCER = {"message.timeout.ms": 5000, "batch.size": 100_000}
_PAUSE_SECONDS, _RECHECK_SECONDS = 0.5, 5


class Keeper(Indexer):
    """`run` follows the topic, and `keep` writes it. Each has a thread of its own."""

    def __init__(self, cluster: Cluster, index: Index, topic: str) -> None:
        self._sink = KeptSink(index)
        super().__init__(cluster, [topic], [self._sink])
        self.index, self.topic = index, topic
        self.obstacle: str | None = None
        """Why an open message could be lost with the console's folder."""
        self._limit = 0
        """The largest record that the topic takes, or 0 while it cannot be written."""
        self._oversized: dict[str, int] = {}
        self._unfit: str | None = None
        self._producer: Producer | None = None

    def follow(self, stop: Event) -> None:
        self._inspect()
        if not self._unfit:
            topic = self._cluster.topic(self.topic)
            with self.index.transaction() as database:
                self._sink.drop_stale_copies(database, topic, _now())
        super().follow(stop)

    def keep(self, indexers: Sequence[Indexer], stop: Event) -> None:
        inspected = 0.0
        while not stop.wait(_PAUSE_SECONDS):
            if not all(each.loaded for each in indexers):
                continue
            try:
                if time.monotonic() - inspected > _RECHECK_SECONDS:
                    inspected = time.monotonic()
                    self._inspect()
                    self._note_time_if_current()
                self.write_due(indexers, stop, _now())
                self.obstacle = self._unfit or self._too_large()
            except TaxorouteError as error:
                self.obstacle = as_clause(error)
            except sqlite3.Error as error:
                self.obstacle = self.index.remedy(error)

    def settling(self, digests: Sequence[str], settled: Settlement | None) -> list[Outgoing]:
        """For a review's own transaction, since the console may stop straight after it."""
        with self.index.transaction() as database:
            found = {each: to_keep(database, each) for each in digests}
        values = {
            digest: msgspec.msgpack.encode(msgspec.structs.replace(kept, settled=settled))
            for digest, kept in found.items()
            if kept
        }
        fitting = {d: value for d, value in values.items() if _size(d, value) <= self._limit}
        return [self._outgoing(fitting)] if fitting else []

    def write_due(self, indexers: Sequence[Indexer], stop: Event, began: int) -> None:
        """A settlement is kept only once all that could gainsay it has been read."""
        query = "SELECT digest FROM messages INDEXED BY keeping WHERE due < ? AND open >= ? LIMIT ?"
        if not self.index.rows(query, began, 0, 1):
            return
        is_current = all(each.catch_up(1) for each in indexers)
        while not stop.is_set():
            with self.index.transaction() as database:
                due = database.execute(query, (began, not is_current, _BATCH)).fetchall()
                values = self._changes(database, [digest for (digest,) in due], began)
            if not due:
                return
            self._write(values)
            time.sleep(0.005)  # Pages and reviews wait for the index too.

    def _note_time_if_current(self) -> None:
        if not (self.unreadable or self.stale_seconds):
            with self.index.transaction() as database:
                database.execute("UPDATE kept_as_of SET at = ?", [_now()])

    def _changes(
        self, database: sqlite3.Connection, digests: list[str], now: int
    ) -> dict[str, bytes | None]:
        """What differs from the topic. Each stays due until it has been written."""
        values: dict[str, bytes | None] = {}
        where, size = "WHERE queue = 'triage' AND digest = ?", 0
        for digest in digests:
            query = f"SELECT kept, has_copy, in_topic FROM messages {where}"
            stored, has_copy, in_topic = database.execute(query, [digest]).fetchone()
            kept, due = to_keep(database, digest), None
            if kept and kept.settled:
                until = min(kept.settled.at, 2**62) + COPY_MS
                if until > now and (has_copy or not in_topic):
                    due = until
                else:
                    kept = msgspec.structs.replace(kept, record=None) if in_topic else None
            value = msgspec.msgpack.encode(kept) if kept else None
            self._oversized.pop(digest, None)
            if value and self._limit and _size(digest, value) > self._limit:
                self._oversized[digest], due = _size(digest, value), now + 60_000
            elif value is None or fingerprint(value) != stored:
                values[digest], size = value, size + len(value or b"")
                if size > _BATCH_BYTES:
                    break
                continue
            database.execute(f"UPDATE messages SET due = ? {where}", (due, digest))
        return values

    def _write(self, values: Mapping[str, bytes | None]) -> None:
        """Without the topic, the index alone keeps them. All are written once it is there."""
        if values and self._limit:
            self._send(values)
        where, digests = "WHERE queue = 'triage' AND digest = ?", [(each,) for each in values]
        with self.index.transaction() as database:
            query = f"UPDATE messages SET due = NULL, unsent = {int(not self._limit)} {where}"
            database.executemany(query, digests)
            self._sink.store(database, values)

    def _send(self, values: Mapping[str, bytes | None]) -> None:
        """In no transaction, so that a long queue holds up no review."""
        if self._producer is None:
            self._producer = clients.producer(self._cluster.settings, _PRODUCER)
        reports: list[KafkaError | None] = []
        options: dict[str, Any] = {"partition": 0, "on_delivery": lambda e, _: reports.append(e)}
        try:
            for digest, value in values.items():
                record = self.topic, value, digest.encode()
                try:
                    self._producer.produce(*record, **options)
                except BufferError:
                    clients.produce_after_flush(self._producer, *record, **options)
            self._producer.flush()
            if failure := next(filter(None, reports), None):
                raise KafkaException(failure)
        except KafkaException as error:
            self._producer = None
            raise BrokerError(f"cannot write to {self.topic}: {explain(error)}") from None

    def _outgoing(self, values: Mapping[str, bytes | None]) -> Outgoing:
        keys, count = [digest.encode() for digest in values], len(values)
        return Outgoing([self.topic] * count, list(values.values()), keys, None, [0] * count)

    def _too_large(self) -> str | None:
        size = max(self._oversized.values(), default=0)
        return too_large(size, self.topic, self._limit) if size else None

    def _inspect(self) -> None:
        """Create the topic if it is missing, and note whether it can do its job."""
        cluster, name = self._cluster, self.topic
        remedy, refusal = "one partition and cleanup.policy=compact", None
        if not ((topic := cluster.topic(name)).exists or topic.hidden):
            refusal, topic = self._create(), cluster.topic(name)
        if problem := topic.problem("Read") or topic.problem("Write"):
            cause = f"{refusal or as_clause(problem)}. It needs {remedy}"
            self._limit, self._unfit, self.obstacle = 0, cause, cause
            return
        config = cluster.configs([name]).get(name, {})
        if not self._limit:
            with self.index.transaction() as database:
                database.execute(
                    "UPDATE messages SET (kept, due, unsent) = (NULL, 0, 0) WHERE unsent"
                )
        self._limit = size_limit(config, cluster.settings)
        if (policy := config.get("cleanup.policy")) == "compact":
            self._unfit = None
        elif policy:
            self._unfit = f"{name} has cleanup.policy={policy}: set it to compact"
        else:
            self._unfit = f"the settings of {name} cannot be read: grant DescribeConfigs on it"
        self.obstacle = self._unfit or self.obstacle

    def _create(self) -> str | None:
        config = {
            "cleanup.policy": "compact",
            "max.compaction.lag.ms": str(DAY),  # Else a quiet topic would keep old copies.
            SIZE: TicketNeeds.read(self._cluster).config[SIZE],
        }
        try:
            create_as_allowed(self._cluster, [TopicSpec(self.topic, 1, config)], self._concede)
        except TaxorouteError as error:
            return as_clause(error)
        deadline = time.monotonic() + _RECHECK_SECONDS
        while not self._cluster.topic(self.topic).exists and time.monotonic() < deadline:
            time.sleep(0.05)
        return None

    def _concede(self, cause: str) -> None:
        self._log.warning("the topic of open tickets was created with other settings", cause=cause)


def _now() -> int:
    return time.time_ns() // 1_000_000


def _size(digest: str, value: bytes) -> int:
    return stored_size(value, digest.encode(), None)
