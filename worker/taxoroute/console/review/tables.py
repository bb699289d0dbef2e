"""The tables of the queues' index, and how a message's record is put into them."""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec

from taxoroute.bulk_insert import insert_rows
from taxoroute.console.review.tickets import Queue, Settlement, candidates_of, delivery_of
from taxoroute.messages import Headers
from taxoroute.messages.reassignments import RoutedRecord, read_routed
from taxoroute.policy import DEFAULT_MODEL

WORDS = """
CREATE VIRTUAL TABLE words USING fts5(text, glimpse UNINDEXED, tokenize = ascii, columnsize = 0)
"""
"""A message's row has its `number`."""
_READ_AGAIN = "UPDATE messages SET unread = 0 WHERE unread IS NOT 0 AND (queue, digest) ="
TABLES = f"""
CREATE TABLE messages (
    queue TEXT, digest TEXT, id TEXT, first INTEGER, arrived INTEGER, partition INTEGER,
    offset INTEGER, department TEXT, model TEXT, delivery TEXT, returned INTEGER,
    copies INTEGER DEFAULT 0, in_topic INTEGER DEFAULT 0,
    shared INTEGER DEFAULT 0, -- Whether its id is known to have had another message.
    audited INTEGER DEFAULT 0, -- Whether the router marked it for the audit.
    -- Its turn to be read for the search, and what that gave.
    unread INTEGER DEFAULT 0, number INTEGER,
    leaf1 INTEGER, score1 REAL, leaf2 INTEGER, score2 REAL, leaf3 INTEGER, score3 REAL,
    -- What the rules make of it.
    open INTEGER DEFAULT 0, since INTEGER, upto INTEGER, settled BLOB, settled_at INTEGER,
    settled_by TEXT,
    -- What the keeper's topic has of it, and when the keeper is to look at it again.
    kept BLOB, has_copy INTEGER DEFAULT 0, kept_copies INTEGER DEFAULT 0, kept_settled BLOB,
    kept_upto INTEGER DEFAULT 0, unsent INTEGER DEFAULT 0, due INTEGER,
    PRIMARY KEY (queue, digest)
) WITHOUT ROWID;
CREATE INDEX threads ON messages (queue, id, open, department, model, since, audited);
CREATE INDEX lone ON messages (queue, id) WHERE NOT shared;
CREATE INDEX keeping ON messages (due, open) WHERE due IS NOT NULL;
CREATE INDEX reading ON messages (unread, since, offset, number) WHERE unread IS NOT NULL;
CREATE INDEX numbered ON messages (number, open, department, model, since, audited, id)
    WHERE number IS NOT NULL;
CREATE INDEX alike ON messages (
    leaf1, score1, leaf2, score2, leaf3, score3, open, department, model, since, audited, id, number
) WHERE open AND leaf1 IS NOT NULL;
CREATE TABLE records (queue TEXT, digest TEXT, record BLOB, UNIQUE (queue, digest));
{WORDS};
CREATE TABLE departments (name TEXT PRIMARY KEY) WITHOUT ROWID;
-- What decided which fields `words` has.
CREATE TABLE read_under (fields TEXT, policy TEXT);
INSERT INTO read_under VALUES (NULL, NULL);
CREATE TABLE orders (
    partition INTEGER, offset INTEGER, sent_at INTEGER, id TEXT, digest TEXT, delivery TEXT,
    from_triage INTEGER, name TEXT, author TEXT, refused_at INTEGER, cause TEXT,
    PRIMARY KEY (partition, offset, sent_at)
) WITHOUT ROWID;
CREATE INDEX orders_by_message ON orders (digest);
CREATE INDEX orders_by_id ON orders (id);
-- The ids that have open messages. All rows of an id have one rank, and all or none are `blind`,
-- which means that the id awaits its audit.
CREATE TABLE tickets (
    queue TEXT, id TEXT, department TEXT, model TEXT, blind INTEGER, rank INTEGER, arrived INTEGER,
    open INTEGER,
    PRIMARY KEY (queue, id, department, model)
) WITHOUT ROWID;
CREATE INDEX serving ON tickets (queue, rank, id, department, model, blind, arrived);
CREATE INDEX sifting ON tickets (queue, department, model, blind, arrived, rank, open);
CREATE TABLE labels_and_moves (
    queue TEXT, id TEXT, name TEXT, author TEXT, sent_at INTEGER, covers_until INTEGER,
    partition INTEGER, offset INTEGER, labels BLOB, PRIMARY KEY (queue, id)
) WITHOUT ROWID;
CREATE TABLE open_counts (
    queue TEXT, department TEXT, model TEXT, blind INTEGER, count INTEGER,
    PRIMARY KEY (queue, department, model, blind)
) WITHOUT ROWID;
CREATE TABLE losses (queue TEXT, cause TEXT, count INTEGER, at INTEGER, PRIMARY KEY (queue, cause));
-- When the keeper's topic had last been read to its end.
CREATE TABLE kept_as_of (at INTEGER);
INSERT INTO kept_as_of VALUES (NULL);
CREATE TRIGGER added AFTER INSERT ON tickets BEGIN
    INSERT INTO open_counts VALUES (new.queue, new.department, new.model, new.blind, new.open)
        ON CONFLICT DO UPDATE SET count = count + new.open;
END;
CREATE TRIGGER removed AFTER DELETE ON tickets BEGIN
    UPDATE open_counts SET count = count - old.open
        WHERE (queue, department, model, blind) = (old.queue, old.department, old.model, old.blind);
END;
CREATE TRIGGER dropped AFTER DELETE ON messages BEGIN
    DELETE FROM records WHERE (queue, digest) = (old.queue, old.digest);
    DELETE FROM words WHERE rowid = old.number;
END;
CREATE TRIGGER redated AFTER UPDATE OF since ON messages WHEN new.since != old.since BEGIN
    {_READ_AGAIN} (new.queue, new.digest);
END;
CREATE TRIGGER recorded AFTER INSERT ON records BEGIN {_READ_AGAIN} (new.queue, new.digest); END;
CREATE TRIGGER rewritten AFTER UPDATE ON records WHEN new.record != old.record BEGIN
    {_READ_AGAIN} (new.queue, new.digest);
END;
CREATE TRIGGER erased AFTER DELETE ON records BEGIN {_READ_AGAIN} (old.queue, old.digest); END;
"""
LOSS_SECONDS = 7 * 86_400
"""A count of losses is shown until this long has passed without another."""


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

    @classmethod
    def of(cls, routed: RoutedRecord, at: int, partition: int, offset: int) -> Self:
        paths = [routed.path] if len(routed.path) > 1 else [c.path for c in candidates_of(routed)]
        department, model = paths[0][1] if paths else "", routed.get("model")
        model = model if isinstance(model, str) else DEFAULT_MODEL
        delivery, returned = delivery_of(routed), "reassigned" in routed.fields
        return cls(routed.id, at, at, partition, offset, department, model, delivery, returned)


class MessageRow(NamedTuple):
    digest: str
    arrival: Arrival
    record: bytes | None
    """Its key, value and headers, as MessagePack."""
    is_audited: bool = False


_IS_NEWER = "(excluded.arrived, excluded.partition, excluded.offset) > (arrived, partition, offset)"
_OF_THE_NEWEST = ", ".join(
    f"{name} = iif({_IS_NEWER}, excluded.{name}, {name})" for name in Arrival._fields[2:]
)
_PUT_MESSAGES = f"""
INSERT INTO messages (queue, digest, audited, {", ".join(Arrival._fields)}) VALUES {{}}
ON CONFLICT DO UPDATE SET first = min(first, excluded.first), audited = audited OR excluded.audited,
    {_OF_THE_NEWEST}
WHERE excluded.first < first OR excluded.audited > audited OR {_IS_NEWER}
"""
_MESSAGE = f"(?, ?, ?{', ?' * len(Arrival._fields)})"
_COUNT_COPY = "UPDATE messages SET in_topic = 1, copies = copies + ? WHERE (queue, digest) = (?, ?)"
_PUT_RECORD = """
INSERT INTO records VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET record = ?3 WHERE (?4, ?5, ?6) =
    (SELECT arrived, partition, offset FROM messages WHERE (queue, digest) = (?1, ?2))
"""
_decode_record = msgspec.msgpack.Decoder(tuple[bytes | None, bytes | None, Headers]).decode
_decode_settlement = msgspec.msgpack.Decoder(Settlement).decode


def put_messages(
    database: sqlite3.Connection, queue: Queue, rows: Sequence[MessageRow], *, in_topic: bool
) -> None:
    """Of exact copies it keeps the newest. It counts those that are read from the queue's topic."""
    messages = [(queue, digest, is_audited, *arrival) for digest, arrival, _, is_audited in rows]
    records = [
        (queue, digest, record, arrival.arrived, arrival.partition, arrival.offset)
        for digest, arrival, record, _ in rows
        if record is not None
    ]
    insert_rows(database, _PUT_MESSAGES, _MESSAGE, messages)
    if in_topic:
        copies = [(not each.arrival.returned, queue, each.digest) for each in rows]
        database.executemany(_COUNT_COPY, copies)
    database.executemany(_PUT_RECORD, records)


def routed_in(record: bytes) -> tuple[bytes | None, RoutedRecord]:
    """With its key."""
    key, value, headers = _decode_record(record)
    return key, read_routed(value, headers)


def packed(settled: Settlement | None) -> bytes | None:
    return msgspec.msgpack.encode(settled) if settled else None


def unpacked(column: bytes | None) -> Settlement | None:
    return _decode_settlement(column) if column else None
