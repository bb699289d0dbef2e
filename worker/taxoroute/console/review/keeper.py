"""Keeps triage's messages on a compacted topic, so that no retention ends or reopens one.

A message has one key. Its record holds a copy while it is open, and for a week after it is settled.
Then it holds only the settlement, until triage has dropped the message, and is then deleted.

No lock is needed. Every console follows the topic, and writes again whatever differs from what it
knows. So a console that lags may be wrong for a moment, but never has the last word.
"""

import hashlib
import sqlite3
import time
from collections.abc import Mapping, Sequence
from threading import Event
from typing import Any

import msgspec
from confluent_kafka import KafkaError, KafkaException, Message, Producer

from taxoroute.console.index import Index, rows_about
from taxoroute.console.indexer import Indexer
from taxoroute.console.journal import UNREADABLE
from taxoroute.console.problems import as_clause
from taxoroute.console.review.openness import orders_about, reconsider
from taxoroute.console.review.tables import Arrival, MessageRow, packed, put_messages, unpacked
from taxoroute.console.review.tickets import SeenOrder, Settlement
from taxoroute.errors import TaxorouteError
from taxoroute.figures.windows import DAY
from taxoroute.kafka import clients
from taxoroute.kafka.clients import BrokerError, explain
from taxoroute.kafka.cluster import Cluster, Topic, TopicSpec
from taxoroute.kafka.outgoing import Outgoing, stored_size, too_large
from taxoroute.kafka.ticket_topics import SIZE, TicketNeeds
from taxoroute.kafka.topic_creation import create_as_allowed
from taxoroute.kafka.topics import size_limit
from taxoroute.ledger.records import Int64
from taxoroute.logs import BoundedLog

COPY_MS = 7 * DAY
"""For how long a settled message can be undone, or fail to be delivered, once triage lacks it."""
_LONGEST_ABSENCE_MS = COPY_MS - DAY
"""A console that was away for less finds every settlement of that time on the topic."""
_DOUBT = """
UPDATE messages SET kept = NULL
WHERE queue = 'triage' AND has_copy AND kept IS NOT NULL AND NOT unsent AND arrived < ?
RETURNING digest
"""
_BATCH, _BATCH_BYTES = 200, 8 << 20
_PRODUCER = {"message.timeout.ms": 5000, "batch.size": 100_000}
_PAUSE_SECONDS, _RECHECK_SECONDS = 0.5, 5


class KeptMessage(msgspec.Struct, frozen=True):
    """A record of the topic, as MessagePack. This is a stored format (docs/formats.md)."""

    id: str
    first: Int64
    arrived: Int64
    partition: Int64
    offset: Int64
    department: str
    model: str
    delivery: str | None
    returned: bool
    copies: Int64
    shared: bool
    refused: list[SeenOrder]
    settled: Settlement | None
    upto: Int64
    record: bytes | None


_decode = msgspec.msgpack.Decoder(KeptMessage).decode


class KeptSink:
    """The reading side."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self._log = BoundedLog()

    def take(self, database: sqlite3.Connection, topic: str, messages: list[Message]) -> None:
        keys = ((each.key() or b"").decode(errors="replace") for each in messages)
        values = dict(zip(keys, (each.value() for each in messages), strict=True))
        query = "SELECT digest, kept FROM messages WHERE queue = 'triage' AND digest IN ({})"
        stored = dict(rows_about(database, query, list(values)))
        # Most are this console's own, which it stored as it wrote them.
        news = {key: v for key, v in values.items() if not v or _fingerprint(v) != stored.get(key)}
        self.store(database, news)

    def store(self, database: sqlite3.Connection, values: Mapping[str, bytes | None]) -> None:
        ids = []
        for digest, value in values.items():
            if value is None:
                _delete(database, digest)
                continue
            try:
                kept = _decode(value)
            except UNREADABLE:
                self._log.error("a record is not the console's own, and is passed over", key=digest)
                continue
            _merge(database, digest, kept, _fingerprint(value))
            ids.append(kept.id)
        reconsider(database, "triage", ids, list(values))

    def drop_stale_copies(self, database: sqlite3.Connection, topic: Topic, now: int) -> None:
        """While a console was away, a message may have been settled and left no trace anywhere.

        So the copies that the topic had are dropped, and it is read again for those that it has.
        """
        [(as_of,)] = database.execute("SELECT at FROM kept_as_of")
        if as_of is None or now - as_of < _LONGEST_ABSENCE_MS:
            return
        query = "DELETE FROM offsets WHERE topic = ? AND topic_id = ?"
        if database.execute(query, (topic.name, topic.id)).rowcount:  # Else it was replaced.
            stale = database.execute(_DOUBT, [as_of]).fetchall()
            database.executemany("DELETE FROM records WHERE queue = 'triage' AND digest = ?", stale)
            reconsider(database, "triage", [], [digest for (digest,) in stale])

    def expire(self, database: sqlite3.Connection, topic: str, firsts: Mapping[int, int]) -> None:
        """Compaction takes nothing that is still wanted."""

    def forget(self, database: sqlite3.Connection, topic: str) -> None:
        database.execute("UPDATE messages SET kept = NULL, due = 0 WHERE queue = 'triage'")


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
            found = {each: _to_keep(database, each) for each in digests}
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
            kept, due = _to_keep(database, digest), None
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
            elif value is None or _fingerprint(value) != stored:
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


def _to_keep(database: sqlite3.Connection, digest: str) -> KeptMessage | None:
    """None for a message of which there is nothing to keep."""
    row = database.execute(
        "SELECT id, first, arrived, partition, offset, department, model, delivery, returned,"
        " max(copies, kept_copies), shared, settled, upto, record"
        " FROM messages LEFT JOIN records USING (queue, digest)"
        " WHERE queue = 'triage' AND digest = ?",
        [digest],
    ).fetchone()
    if row is None or (row[-3] is None and row[-1] is None):
        return None
    *columns, copies, shared, settled, upto, record = row
    arrival = Arrival(*columns)
    return KeptMessage(
        **arrival._replace(returned=bool(arrival.returned))._asdict(),
        copies=copies,
        shared=bool(shared),
        refused=[each for each in orders_about(database, [digest])[digest] if each.cause],
        settled=unpacked(settled),
        upto=upto,
        record=record,
    )


def _merge(database: sqlite3.Connection, digest: str, kept: KeptMessage, stored: bytes) -> None:
    arrival = Arrival(*(getattr(kept, name) for name in Arrival._fields))
    put_messages(database, "triage", [MessageRow(digest, arrival, kept.record)], in_topic=False)
    database.execute(
        "UPDATE messages SET kept_copies = max(kept_copies, ?), shared = max(shared, ?), kept = ?,"
        " has_copy = ?, kept_settled = ?, kept_upto = ? WHERE queue = 'triage' AND digest = ?",
        (
            *(kept.copies, kept.shared, stored, kept.record is not None),
            *(packed(kept.settled), kept.upto, digest),
        ),
    )
    database.executemany(
        f"REPLACE INTO orders (id, digest, {', '.join(SeenOrder._fields)})"
        f" VALUES (?, ?{', ?' * len(SeenOrder._fields)})",
        [(kept.id, digest, *each) for each in kept.refused],
    )


def _delete(database: sqlite3.Connection, digest: str) -> None:
    """One that has come again since stays, and is written anew."""
    where = "WHERE queue = 'triage' AND digest = ?"
    database.execute(f"DELETE FROM messages {where} AND NOT (open OR in_topic)", [digest])
    database.execute(f"UPDATE messages SET kept = NULL {where}", [digest])


def _now() -> int:
    return time.time_ns() // 1_000_000


def _fingerprint(value: bytes) -> bytes:
    return hashlib.blake2b(value, digest_size=12).digest()


def _size(digest: str, value: bytes) -> int:
    return stored_size(value, digest.encode(), None)
