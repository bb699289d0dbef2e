"""What people did in the console: the newest entry on each subject, kept on a topic of its own."""

import sqlite3
from collections.abc import Callable, Mapping
from threading import Event
from typing import Annotated

import msgspec
from confluent_kafka import Message

from taxoroute.console.index import Index
from taxoroute.console.indexer import Indexer
from taxoroute.console.problems import as_clause
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, TopicSpec
from taxoroute.kafka.ticket_topics import (
    BY_TIME_ALONE,
    RETENTION,
    ledger_retention,
    longest_retention,
)
from taxoroute.kafka.topic_creation import create_as_allowed
from taxoroute.logs import BoundedLog, log

TABLES = """
CREATE TABLE journal (subject TEXT PRIMARY KEY, at INTEGER, author TEXT, body BLOB, offset INTEGER);
"""
UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)
"""What decoding can raise. A raw field is checked for none of it until it is decoded itself."""


class JournalEntry(msgspec.Struct, frozen=True):
    """A record of the topic, as JSON. This is a stored format (docs/formats.md)."""

    subject: str
    at: Annotated[int, msgspec.Meta(ge=0, le=2**62)]
    """In milliseconds, and above that of the subject's last entry, whatever the clocks say."""
    author: str
    body: msgspec.Raw


_decode = msgspec.json.Decoder(JournalEntry).decode


class Journal(Indexer):
    """The reading side. `JournalWriter` adds to it."""

    def __init__(self, cluster: Cluster, index: Index, topic: str) -> None:
        super().__init__(cluster, [topic], [self])
        self.index, self.topic = index, topic
        self.on_change: Callable[[sqlite3.Connection, list[str]], None] = lambda *_: None
        """Is told the subjects, within the transaction."""
        self.on_entries: Callable[[sqlite3.Connection, list[JournalEntry]], None] = lambda *_: None
        """Is given every entry likewise, also one that a newer has replaced."""
        self._unreadable_log = BoundedLog()

    def get(self, subject: str) -> JournalEntry | None:
        rows = self.index.rows("SELECT at, author, body FROM journal WHERE subject = ?", subject)
        return next(
            (JournalEntry(subject, at, by, msgspec.Raw(body)) for at, by, body in rows), None
        )

    def note(self, entries: list[JournalEntry]) -> None:
        """Index entries that were just committed, without waiting to read them back."""
        with self.index.transaction() as database:
            self._store(database, [(entry, None) for entry in entries])

    def follow(self, stop: Event) -> None:
        if obstacle := self._created():
            raise BrokerError(obstacle)
        super().follow(stop)

    def take(self, database: sqlite3.Connection, topic: str, messages: list[Message]) -> None:
        entries = []
        for message in messages:
            try:
                entries.append((_decode(message.value() or b""), message.offset()))
            except UNREADABLE:
                self._unreadable_log.error(
                    "a record is not the console's own, and is passed over",
                    topic=topic,
                    offset=message.offset(),
                )
        self._store(database, entries)

    def expire(self, database: sqlite3.Connection, topic: str, firsts: Mapping[int, int]) -> None:
        self._drop(database, "offset < ?", firsts[0])

    def forget(self, database: sqlite3.Connection, topic: str) -> None:
        self._drop(database, "true")

    def _store(
        self, database: sqlite3.Connection, entries: list[tuple[JournalEntry, int | None]]
    ) -> None:
        database.executemany(
            "INSERT INTO journal VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET at = excluded.at,"
            " author = excluded.author, body = excluded.body, offset = excluded.offset"
            " WHERE excluded.at > at OR (excluded.at = at AND excluded.offset IS NOT NULL)",
            [(e.subject, e.at, e.author, bytes(e.body), offset) for e, offset in entries],
        )
        self.on_entries(database, [entry for entry, _ in entries])
        self.on_change(database, [entry.subject for entry, _ in entries])

    def _drop(self, database: sqlite3.Connection, condition: str, *values: int) -> None:
        gone = database.execute(f"DELETE FROM journal WHERE {condition} RETURNING subject", values)
        self.on_change(database, [subject for (subject,) in gone.fetchall()])

    def _created(self) -> str | None:
        """Create the topic if it is missing, and say why it cannot be used if it cannot."""
        topic = self._cluster.topic(self.topic)
        if topic.exists or topic.hidden:
            problem = topic.problem("Read")
            return as_clause(problem) if problem else None
        # A ticket that outlived its review would be open again.
        settings = self._cluster.settings
        queues = self._cluster.configs([settings.triage_topic, settings.audit_topic])
        life = longest_retention(queues.values(), ledger_retention(settings))
        config = {**BY_TIME_ALONE, RETENTION: str(life)}
        try:
            create_as_allowed(self._cluster, [TopicSpec(self.topic, 1, config)], _log_concession)
        except BrokerError as error:
            return f"{as_clause(error)}. Or have it made with one partition and retention.ms={life}"
        return None


def _log_concession(cause: str) -> None:
    log.warning("the console's topic was created with other settings", cause=cause)
