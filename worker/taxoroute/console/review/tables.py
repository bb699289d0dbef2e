"""Keeps the triage and audit topics in the index, with whether each message is open."""

import hashlib
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

import msgspec
from confluent_kafka import Message

from taxoroute.console.index import Index, rows_about
from taxoroute.console.journal import JournalEntry
from taxoroute.console.review.tickets import (
    QUEUES,
    LabelOrMove,
    MessageFacts,
    Queue,
    SeenOrder,
    Settlement,
    audit_settlement,
    candidates_of,
    delivery_of,
    digest_of,
    triage_settlement,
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
CREATE TABLE messages (
    queue TEXT, digest TEXT, id TEXT, first INTEGER, arrived INTEGER, partition INTEGER,
    offset INTEGER, department TEXT, model TEXT, delivery TEXT, returned INTEGER,
    copies INTEGER DEFAULT 0, in_topic INTEGER DEFAULT 0,
    shared INTEGER DEFAULT 0, -- Whether its id is known to have had another message.
    -- What the rules make of it.
    open INTEGER DEFAULT 0, since INTEGER, upto INTEGER, settled BLOB, settled_at INTEGER,
    settled_by TEXT,
    -- What the keeper's topic has of it, and when the keeper is to look at it again.
    kept BLOB, has_copy INTEGER DEFAULT 0, kept_copies INTEGER DEFAULT 0, kept_settled BLOB,
    kept_upto INTEGER DEFAULT 0, unsent INTEGER DEFAULT 0, due INTEGER,
    PRIMARY KEY (queue, digest)
) WITHOUT ROWID;
CREATE INDEX threads ON messages (queue, id, open, department, model, since);
CREATE INDEX lone ON messages (queue, id) WHERE NOT shared;
CREATE INDEX keeping ON messages (due, open) WHERE due IS NOT NULL;
CREATE TABLE records (queue TEXT, digest TEXT, record BLOB, UNIQUE (queue, digest));
CREATE TABLE orders (
    partition INTEGER, offset INTEGER, sent_at INTEGER, id TEXT, digest TEXT, delivery TEXT,
    from_triage INTEGER, name TEXT, author TEXT, refused_at INTEGER, cause TEXT,
    PRIMARY KEY (partition, offset, sent_at)
) WITHOUT ROWID;
CREATE INDEX orders_by_message ON orders (digest);
CREATE INDEX orders_by_id ON orders (id);
-- The ids that have open messages. All rows of an id have one rank.
CREATE TABLE tickets (
    queue TEXT, id TEXT, department TEXT, model TEXT, rank INTEGER, arrived INTEGER, open INTEGER,
    PRIMARY KEY (queue, id, department, model)
) WITHOUT ROWID;
CREATE INDEX serving ON tickets (queue, rank, id, department, model, arrived);
CREATE INDEX sifting ON tickets (queue, department, model, arrived, rank, open);
CREATE TABLE labels_and_moves (
    queue TEXT, id TEXT, name TEXT, author TEXT, sent_at INTEGER, covers_until INTEGER,
    partition INTEGER, offset INTEGER, labels BLOB, PRIMARY KEY (queue, id)
) WITHOUT ROWID;
CREATE TABLE open_counts (
    queue TEXT, department TEXT, model TEXT, count INTEGER, PRIMARY KEY (queue, department, model)
) WITHOUT ROWID;
CREATE TABLE losses (queue TEXT, cause TEXT, count INTEGER, at INTEGER, PRIMARY KEY (queue, cause));
CREATE TRIGGER added AFTER INSERT ON tickets BEGIN
    INSERT INTO open_counts VALUES (new.queue, new.department, new.model, new.open)
        ON CONFLICT DO UPDATE SET count = count + new.open;
END;
CREATE TRIGGER removed AFTER DELETE ON tickets BEGIN
    UPDATE open_counts SET count = count - old.open
        WHERE (queue, department, model) = (old.queue, old.department, old.model);
END;
CREATE TRIGGER dropped AFTER DELETE ON messages BEGIN
    DELETE FROM records WHERE (queue, digest) = (old.queue, old.digest);
END;
"""
LOSS_SECONDS = 7 * 86_400
"""A count of losses is shown until this long has passed without another."""
_FACTS = """
SELECT m.digest, m.id, m.first, m.arrived, m.delivery, m.returned, m.kept_settled, m.kept_upto,
    EXISTS (SELECT 1 FROM records r WHERE (r.queue, r.digest) = (m.queue, m.digest)),
    CASE WHEN m.shared THEN 1 ELSE EXISTS (
        SELECT 1 FROM messages o INDEXED BY threads
        WHERE (o.queue, o.id) = (m.queue, m.id) AND o.digest != m.digest
    ) OR EXISTS (
        SELECT 1 FROM orders o
        WHERE o.id = m.id AND o.digest != m.digest AND o.delivery != m.delivery
    ) END,
    j.subject, j.at, j.author, j.body, l.name, l.author, l.sent_at, l.covers_until
FROM messages m
LEFT JOIN journal j ON j.subject = coalesce(
    (SELECT subject FROM journal WHERE ?1 = 'triage' AND subject = 'message/' || m.digest),
    ?1 || '/' || m.id
)
LEFT JOIN labels_and_moves l ON l.queue = ?1 AND l.id = m.id
WHERE m.queue = ?2 AND m.digest IN ({})
"""
_ORDERS = f"""
SELECT digest, {", ".join(SeenOrder._fields)} FROM orders WHERE digest IN ({{}})
ORDER BY sent_at, partition, offset
"""
_HELD_LABELS = "SELECT id, labels FROM labels_and_moves WHERE queue = 'audit' AND id IN ({})"
_encode, _decode_labels = (
    msgspec.msgpack.Encoder().encode,
    msgspec.msgpack.Decoder(JoinState).decode,
)
_LabelOrMoveRow = tuple[str | None, str | None, int, int, int, int, bytes | None]
"""The columns of `labels_and_moves` that follow the id."""


class Arrival(NamedTuple):
    """The columns of `messages` that a record gives."""

    id: str
    first: int
    arrived: int
    partition: int
    offset: int
    department: str
    model: str
    delivery: str | None
    returned: bool


class IndexedMessage(NamedTuple):
    digest: str
    id: str
    first: int
    has_record: bool
    shared: bool
    facts: MessageFacts


class TicketSink:
    """Takes the queues' records. Of a message's exact copies, it keeps the newest and a count."""

    def __init__(self, index: Index, settings: Settings) -> None:
        self.index = index
        self.queues: dict[str, Queue] = {
            settings.triage_topic: "triage",
            settings.audit_topic: "audit",
        }

    def take(self, database: sqlite3.Connection, topic: str, messages: list[Message]) -> None:
        queue, ids, digests, unreadable = self.queues[topic], [], [], 0
        for message in messages:
            headers = headers_of(message)
            try:
                routed = read_routed(message.value(), headers)
                arrival = _arrival(routed, message)
            except BadMessageError:
                unreadable += 1
                continue
            digest, record = digest_of(routed), (message.key(), message.value(), headers)
            put_message(database, queue, digest, arrival, msgspec.msgpack.encode(record))
            database.execute(
                "UPDATE messages SET copies = copies + ?, in_topic = 1"
                " WHERE queue = ? AND digest = ?",
                (not arrival.returned, queue, digest),
            )
            ids.append(routed.id)
            digests.append(digest)
        _count_loss(database, queue, "unreadable", unreadable)
        # In triage, a message that was its id's only one may be so no longer.
        reconsider(database, queue, ids if queue == "triage" else [], digests)

    def expire(self, database: sqlite3.Connection, topic: str, firsts: Mapping[int, int]) -> None:
        for partition, first in firsts.items():
            if first:
                self._drop(database, topic, "partition = ? AND offset < ?", partition, first)

    def forget(self, database: sqlite3.Connection, topic: str) -> None:
        self._drop(database, topic, "true")

    def _drop(self, database: sqlite3.Connection, topic: str, where: str, *values: int) -> None:
        """In triage it is the keeper that drops a message, and only one that is settled."""
        if self.queues[topic] == "triage":
            query = "UPDATE messages SET in_topic = 0, due = 0 WHERE queue = 'triage' AND in_topic"
            database.execute(f"{query} AND {where}", values)
        else:
            query = f"DELETE FROM messages WHERE queue = 'audit' AND {where} RETURNING id"
            _list_tickets(database, "audit", [id_ for (id_,) in database.execute(query, values)])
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
        ids = [id_ for kind, _, id_ in parts if kind == queue]
        reconsider(database, queue, [], _digests(database, queue, ids, "threads WHERE"))
    digests = [digest for kind, _, digest in parts if kind == "message"]
    reconsider(database, "triage", [], digests)


def reconsider(
    database: sqlite3.Connection, queue: Queue, ids: Sequence[str], digests: Sequence[str] = ()
) -> None:
    """The topics are read in any order, so each arrival asks the rule again.

    It is asked about `digests`, and about those messages of `ids` that the ledger can settle.
    """
    which = "lone WHERE NOT shared AND" if queue == "triage" else "threads WHERE"
    digests = [*digests, *_digests(database, queue, ids, which)]
    rows, touched = [], set()
    due = time.time_ns() // 1_000_000 if queue == "triage" else None
    for digest, id_, first, has_record, shared, facts in indexed(database, queue, queue, digests):
        if queue == "triage":
            settled = triage_settlement(facts)
        else:
            settled = audit_settlement(facts.arrived, facts.entry, facts.on_ledger)
        has_left = facts.returned or facts.entry or facts.orders or facts.kept
        since = facts.arrived if has_left and not facts.refused else first
        state = has_record and not settled, since, facts.upto, packed(settled)
        by = (settled.at, settled.user) if settled else (None, None)
        rows.append((*state, *by, shared, due, queue, digest))
        touched.add(id_)
    database.executemany(
        "UPDATE messages SET (open, since, upto, settled, settled_at, settled_by, shared, due)"
        # An open message keeps its turn with the keeper, however often a copy of it comes.
        " = (?1, ?2, ?3, ?4, ?5, ?6, ?7, iif(?1 AND due < ?8, due, ?8))"
        " WHERE queue = ?9 AND digest = ?10",
        rows,
    )
    _list_tickets(database, queue, list(touched))


def indexed(
    database: sqlite3.Connection, rule: Queue, queue: Queue, digests: Sequence[str]
) -> Iterator[IndexedMessage]:
    """A queue's messages, with the facts that either queue's rule goes by."""
    digests = list(set(digests))
    orders = orders_about(database, digests if rule == "triage" else [])
    for row in rows_about(database, _FACTS, digests, rule, queue):
        digest, id_, first, arrived, delivery, returned, kept, upto, has_record, shared = row[:10]
        subject, at, author, body, *said = row[10:]
        entry = subject and JournalEntry(subject, at, author, msgspec.Raw(body))
        is_said = said[-1] is not None and not (shared and rule == "triage")
        on_ledger = LabelOrMove(*said) if is_said else None
        facts = MessageFacts(
            arrived, delivery, returned, entry, unpacked(kept), upto, orders[digest], on_ledger
        )
        yield IndexedMessage(digest, id_, first, has_record, shared, facts)


def orders_about(
    database: sqlite3.Connection, digests: Sequence[str]
) -> defaultdict[str, list[SeenOrder]]:
    found = defaultdict(list)
    for digest, *columns in rows_about(database, _ORDERS, digests):
        found[digest].append(SeenOrder(*columns))
    return found


def put_message(
    database: sqlite3.Connection, queue: Queue, digest: str, arrival: Arrival, record: bytes | None
) -> None:
    [newest] = database.execute(_KEEP_NEWEST, (queue, digest, *arrival))
    if record is not None:
        is_newest = newest == (arrival.arrived, arrival.partition, arrival.offset)
        verb = "REPLACE" if is_newest else "INSERT OR IGNORE"
        database.execute(f"{verb} INTO records VALUES (?, ?, ?)", (queue, digest, record))


def rank_of(queue: Queue, id_: str, since: int) -> int:
    """Triage is served oldest first, and the audit sample in an order that only the id decides."""
    if queue == "triage":
        return since
    return int.from_bytes(hashlib.blake2b(id_.encode(), digest_size=7).digest())


def packed(settled: Settlement | None) -> bytes | None:
    return msgspec.msgpack.encode(settled) if settled else None


def unpacked(column: bytes | None) -> Settlement | None:
    return _decode_settlement(column) if column else None


_decode_settlement = msgspec.msgpack.Decoder(Settlement).decode
_OF_THE_NEWEST = ", ".join(
    f"{name} = iif((excluded.arrived, excluded.partition, excluded.offset)"
    f" > (arrived, partition, offset), excluded.{name}, {name})"
    for name in Arrival._fields[2:]
)
_KEEP_NEWEST = f"""
INSERT INTO messages (queue, digest, {", ".join(Arrival._fields)})
VALUES (?, ?{", ?" * len(Arrival._fields)})
ON CONFLICT DO UPDATE SET first = min(first, excluded.first), {_OF_THE_NEWEST}
RETURNING arrived, partition, offset
"""
_OPEN = """
SELECT id, department, model, min(since), count(*) FROM messages INDEXED BY threads
WHERE queue = ? AND open = 1 AND id IN ({}) GROUP BY 1, 2, 3 ORDER BY 4
"""


def _digests(
    database: sqlite3.Connection, queue: Queue, ids: Sequence[str], which: str
) -> list[str]:
    query = f"SELECT digest FROM messages INDEXED BY {which} queue = ? AND id IN ({{}})"
    return [digest for (digest,) in rows_about(database, query, ids, queue)]


def _list_tickets(database: sqlite3.Connection, queue: Queue, ids: Sequence[str]) -> None:
    """Triage counts messages. The audit sample counts ids, since each takes one label."""
    ids, rows, oldest = list(set(ids)), [], dict[str, int]()
    for id_, department, model, since, count in rows_about(database, _OPEN, ids, queue):
        row = queue, id_, department, model, rank_of(queue, id_, oldest.get(id_, since)), since
        if queue == "triage" or id_ not in oldest:
            rows.append((*row, count if queue == "triage" else 1))
        oldest.setdefault(id_, since)
    database.executemany(
        "DELETE FROM tickets WHERE queue = ? AND id = ?", [(queue, id_) for id_ in ids]
    )
    database.executemany("INSERT INTO tickets VALUES (?, ?, ?, ?, ?, ?, ?)", rows)


def _arrival(routed: RoutedRecord, message: Message) -> Arrival:
    at, model = message.timestamp()[1], routed.get("model")
    paths = [routed.path] if len(routed.path) > 1 else [c.path for c in candidates_of(routed)]
    department = paths[0][1] if paths else ""
    model = model if isinstance(model, str) else DEFAULT_MODEL
    delivery, returned = delivery_of(routed), "reassigned" in routed.fields
    return Arrival(routed.id, at, at, *position(message), department, model, delivery, returned)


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
