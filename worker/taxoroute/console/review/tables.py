"""Keeps the triage and audit topics in the index, with whether each ticket is open."""

import hashlib
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta

import msgspec
from confluent_kafka import Message

from taxoroute.console.index import Index, rows_about
from taxoroute.console.journal import JournalEntry
from taxoroute.console.review.tickets import (
    QUEUES,
    LabelOrMove,
    Queue,
    candidates_of,
    settlement,
    subject,
)
from taxoroute.hierarchy import ROOT
from taxoroute.kafka.follower import position
from taxoroute.kafka.reading import headers_of
from taxoroute.ledger.join import EMPTY, JoinState, LabelArrival, arrival_in
from taxoroute.ledger.reader import unpack_all
from taxoroute.ledger.records import LabelRecord, holds_decisions
from taxoroute.messages import Rank
from taxoroute.messages.reassignments import RoutedRecord, read_routed
from taxoroute.messages.rejects import BadMessageError
from taxoroute.policy import DEFAULT_MODEL
from taxoroute.settings import Settings

TABLES = """
CREATE TABLE tickets (
    queue TEXT, id TEXT, rank INTEGER, arrived INTEGER, partition INTEGER, offset INTEGER,
    department TEXT, model TEXT, open INTEGER, PRIMARY KEY (queue, id)
) WITHOUT ROWID;
CREATE INDEX serving ON tickets (queue, rank, id, department, model, arrived) WHERE open;
CREATE INDEX sifting ON tickets (queue, department, model, arrived, rank) WHERE open;
CREATE TABLE records (queue TEXT, id TEXT, record BLOB, UNIQUE (queue, id));
CREATE TABLE labels_and_moves (
    queue TEXT, id TEXT, name TEXT, author TEXT, sent_at INTEGER, covers_until INTEGER,
    partition INTEGER, offset INTEGER, labels BLOB, PRIMARY KEY (queue, id)
) WITHOUT ROWID;
CREATE TABLE open_counts (
    queue TEXT, department TEXT, model TEXT, count INTEGER, PRIMARY KEY (queue, department, model)
) WITHOUT ROWID;
CREATE TABLE losses (queue TEXT, cause TEXT, count INTEGER, at INTEGER, PRIMARY KEY (queue, cause));
CREATE TRIGGER changed AFTER UPDATE ON tickets BEGIN
    UPDATE open_counts SET count = count - old.open
        WHERE (queue, department, model) = (old.queue, old.department, old.model);
    INSERT INTO open_counts VALUES (new.queue, new.department, new.model, new.open)
        ON CONFLICT DO UPDATE SET count = count + new.open;
END;
CREATE TRIGGER removed AFTER DELETE ON tickets BEGIN
    UPDATE open_counts SET count = count - old.open
        WHERE (queue, department, model) = (old.queue, old.department, old.model);
    DELETE FROM records WHERE (queue, id) = (old.queue, old.id);
END;
"""
LOSS_SECONDS = 7 * 86_400
"""A count of losses is shown until this long has passed without another."""
_SETTLEMENT_FACTS = """
SELECT t.id, t.arrived, t.open, j.at, j.author, j.body, m.name, m.author, m.sent_at, m.covers_until
FROM tickets t
LEFT JOIN journal j ON j.subject = t.queue || '/' || t.id
LEFT JOIN labels_and_moves m ON m.queue = t.queue AND m.id = t.id
WHERE t.queue = ? AND t.id IN ({})
"""
_HELD_LABELS = "SELECT id, labels FROM labels_and_moves WHERE queue = 'audit' AND id IN ({})"
_encode, _decode_labels = (
    msgspec.msgpack.Encoder().encode,
    msgspec.msgpack.Decoder(JoinState).decode,
)
_LabelOrMoveRow = tuple[str | None, str | None, int, int, int, int, bytes | None]
"""The columns of `labels_and_moves` that follow the id."""


class TicketSink:
    """An id is one ticket in each queue: its newest record."""

    def __init__(self, index: Index, settings: Settings) -> None:
        self.index = index
        self.queues: dict[str, Queue] = {
            settings.triage_topic: "triage",
            settings.audit_topic: "audit",
        }

    def take(self, database: sqlite3.Connection, topic: str, messages: list[Message]) -> None:
        queue, ids, unreadable = self.queues[topic], [], 0
        for message in messages:
            headers = headers_of(message)
            try:
                routed = read_routed(message.value(), headers)
                row = _row(queue, routed, message)
            except BadMessageError:
                unreadable += 1
                continue
            if database.execute(_KEEP_NEWEST, row).rowcount:
                record = msgspec.msgpack.encode((message.key(), message.value(), headers))
                database.execute(
                    "REPLACE INTO records VALUES (?, ?, ?)", (queue, routed.id, record)
                )
                ids.append(routed.id)
        _count_loss(database, queue, "unreadable", unreadable)
        reconsider(database, queue, ids)

    def expire(self, database: sqlite3.Connection, topic: str, firsts: Mapping[int, int]) -> None:
        for partition, first in firsts.items():
            if first:
                self._drop(database, topic, "partition = ? AND offset < ?", partition, first)

    def forget(self, database: sqlite3.Connection, topic: str) -> None:
        self._drop(database, topic, "true")

    def _drop(self, database: sqlite3.Connection, topic: str, where: str, *values: int) -> None:
        queue = self.queues[topic]
        query = f"DELETE FROM tickets WHERE queue = ? AND {where} RETURNING open"
        were_open = sum(is_open for (is_open,) in database.execute(query, (queue, *values)))
        _count_loss(database, queue, "expired", were_open)
        database.execute("DELETE FROM open_counts WHERE count = 0")


class LabelAndMoveSink:
    """Takes labels and moves from the ledger, so that what another tool settled is settled here."""

    def __init__(self, index: Index, settings: Settings) -> None:
        self.index = index
        self._wait = settings.label_wait // timedelta(milliseconds=1)

    def take(self, database: sqlite3.Connection, topic: str, messages: list[Message]) -> None:
        """Moves count as they were delivered, and labels by the join's rule."""
        moves: dict[str, _LabelOrMoveRow] = {}
        labels: list[tuple[LabelArrival, int, int]] = []
        unpacked = unpack_all(each for each in messages if not holds_decisions(each.value()))
        for partition, offset, at, record in unpacked:
            if not isinstance(record, LabelRecord):
                continue
            for each in record.labels:
                if move := each.move:
                    name = None if move.place == ROOT else each.name
                    moves[each.id] = name, move.by, each.order[0], at, partition, offset, None
                elif not each.complaint and each.rank is not Rank.TRIAGE:
                    labels.append((arrival_in(record, each, at), partition, offset))
        _put_labels_or_moves(database, "triage", moves)
        _put_labels_or_moves(database, "audit", self._joined(database, labels))

    def _joined(
        self, database: sqlite3.Connection, labels: list[tuple[LabelArrival, int, int]]
    ) -> dict[str, _LabelOrMoveRow]:
        """Only a fair label settles an audit: whoever saw the route has audited nothing."""
        held = rows_about(database, _HELD_LABELS, [arrival.sent.id for arrival, _, _ in labels])
        states = {id_: _decode_labels(state) for id_, state in held}
        rows: dict[str, _LabelOrMoveRow] = {}
        for arrival, partition, offset in labels:
            id_ = arrival.sent.id
            state = states[id_] = states.get(id_, EMPTY).with_label(arrival)
            label = state.label or arrival.label
            said = label.name if label.rank.is_fair else None, None, label.order[0]
            rows[id_] = *said, label.at + self._wait, partition, offset, _encode(state)
        return rows

    def expire(self, database: sqlite3.Connection, topic: str, firsts: Mapping[int, int]) -> None:
        """A ticket that outlives what settled it stays settled, until the index is built again."""
        moved = [(partition, first) for partition, first in firsts.items() if first]
        database.executemany(
            "DELETE FROM labels_and_moves WHERE partition = ? AND offset < ?", moved
        )

    def forget(self, database: sqlite3.Connection, topic: str) -> None:
        database.execute("DELETE FROM labels_and_moves")


def on_reviews(database: sqlite3.Connection, subjects: list[str]) -> None:
    """For the journal to call with the subjects that changed."""
    parts = [each.partition("/") for each in subjects]
    for queue in QUEUES:
        reconsider(database, queue, [id_ for kind, _, id_ in parts if kind == queue])


def reconsider(database: sqlite3.Connection, queue: Queue, ids: Sequence[str]) -> None:
    """The topics are read in any order, so each arrival asks the rule again."""
    changed = [
        (not was_open, queue, id_)
        for id_, arrived, was_open, entry, on_ledger in settlement_facts(database, queue, ids)
        if (settlement(queue, arrived, entry, on_ledger) is None) != was_open
    ]
    database.executemany("UPDATE tickets SET open = ? WHERE queue = ? AND id = ?", changed)


def settlement_facts(
    database: sqlite3.Connection, queue: Queue, ids: Sequence[str]
) -> Iterator[tuple[str, int, bool, JournalEntry | None, LabelOrMove | None]]:
    """Each ticket's id, arrival, whether it is held as open, and what may have settled it."""
    for row in rows_about(database, _SETTLEMENT_FACTS, ids, queue):
        id_, arrived, is_open, at, author, body, *columns = row
        entry = (
            None if at is None else JournalEntry(subject(queue, id_), at, author, msgspec.Raw(body))
        )
        on_ledger = None if columns[-1] is None else LabelOrMove(*columns)
        yield id_, arrived, is_open, entry, on_ledger


_KEEP_NEWEST = """
INSERT INTO tickets VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0) ON CONFLICT DO UPDATE
SET (rank, arrived, partition, offset, department, model) = (excluded.rank, excluded.arrived,
    excluded.partition, excluded.offset, excluded.department, excluded.model)
WHERE (excluded.arrived, excluded.partition, excluded.offset) > (arrived, partition, offset)
"""


def _row(queue: Queue, routed: RoutedRecord, message: Message) -> tuple[object, ...]:
    """Triage is served oldest first, and the audit sample in an order that only the id decides."""
    arrived, model = message.timestamp()[1], routed.get("model")
    shuffled = int.from_bytes(hashlib.blake2b(routed.id.encode(), digest_size=7).digest())
    paths = [routed.path] if len(routed.path) > 1 else [c.path for c in candidates_of(routed)]
    department = paths[0][1] if paths else ""
    rank = arrived if queue == "triage" else shuffled
    model = model if isinstance(model, str) else DEFAULT_MODEL
    return queue, routed.id, rank, arrived, *position(message), department, model


def _put_labels_or_moves(
    database: sqlite3.Connection, queue: Queue, by_id: dict[str, _LabelOrMoveRow]
) -> None:
    rows = [(queue, id_, *row) for id_, row in by_id.items()]
    database.executemany(f"REPLACE INTO labels_and_moves VALUES (?{', ?' * 8})", rows)
    reconsider(database, queue, list(by_id))


def _count_loss(database: sqlite3.Connection, queue: Queue, cause: str, count: int) -> None:
    if count:
        database.execute(
            "INSERT INTO losses VALUES (?, ?, ?, strftime('%s')) ON CONFLICT DO UPDATE SET"
            " count = excluded.count + count * (at > excluded.at - ?), at = excluded.at",
            (queue, cause, count, LOSS_SECONDS),
        )
