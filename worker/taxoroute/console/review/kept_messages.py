"""The records of the keeper's topic: how one is made from the index, and taken into it."""

import hashlib
import sqlite3
from collections.abc import Mapping
from operator import attrgetter

import msgspec
from confluent_kafka import Message

from taxoroute.console.index import Index, rows_about
from taxoroute.console.journal import UNREADABLE
from taxoroute.console.review.openness import orders_about, reconsider
from taxoroute.console.review.tables import Arrival, MessageRow, packed, put_messages, unpacked
from taxoroute.console.review.tickets import SeenOrder, Settlement
from taxoroute.figures.windows import DAY
from taxoroute.kafka.cluster import Topic
from taxoroute.ledger.records import Int64
from taxoroute.logs import BoundedLog

COPY_MS = 7 * DAY
"""For how long a settled message can be undone, or fail to be delivered, once triage lacks it."""
_LONGEST_ABSENCE_MS = COPY_MS - DAY
"""A console that was away for less finds every settlement of that time on the topic."""
_ARRIVAL = attrgetter(*Arrival._fields)
_DOUBT = """
UPDATE messages SET kept = NULL
WHERE queue = 'triage' AND has_copy AND kept IS NOT NULL AND NOT unsent AND arrived < ?
RETURNING digest
"""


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
    def __init__(self, index: Index) -> None:
        self.index = index
        self._log = BoundedLog()

    def take(self, database: sqlite3.Connection, topic: str, messages: list[Message]) -> None:
        keys = ((each.key() or b"").decode(errors="replace") for each in messages)
        values = dict(zip(keys, (each.value() for each in messages), strict=True))
        query = "SELECT digest, kept FROM messages WHERE queue = 'triage' AND digest IN ({})"
        stored = dict(rows_about(database, query, list(values)))
        # Most are this console's own, which it stored as it wrote them.
        news = {key: v for key, v in values.items() if not v or fingerprint(v) != stored.get(key)}
        self.store(database, news)

    def store(self, database: sqlite3.Connection, values: Mapping[str, bytes | None]) -> None:
        found = []
        for digest, value in values.items():
            if value is None:
                _delete(database, digest)
                continue
            try:
                kept = _decode(value)
            except UNREADABLE:
                self._log.error("a record is not the console's own, and is passed over", key=digest)
                continue
            found.append((digest, kept, fingerprint(value)))
        _merge(database, found)
        reconsider(database, "triage", [kept.id for _, kept, _ in found], list(values))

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


def to_keep(database: sqlite3.Connection, digest: str) -> KeptMessage | None:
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


def _merge(database: sqlite3.Connection, found: list[tuple[str, KeptMessage, bytes]]) -> None:
    """Each comes with its digest, and its record's fingerprint."""
    rows = [MessageRow(digest, Arrival(*_ARRIVAL(kept)), kept.record) for digest, kept, _ in found]
    put_messages(database, "triage", rows, in_topic=False)
    database.executemany(
        "UPDATE messages SET kept_copies = max(kept_copies, ?), kept = ?, has_copy = ?,"
        " kept_settled = ?, kept_upto = ? WHERE queue = 'triage' AND digest = ?",
        [
            (kept.copies, stored, kept.record is not None, packed(kept.settled), kept.upto, digest)
            for digest, kept, stored in found
        ],
    )
    database.executemany(
        "UPDATE messages SET shared = 1 WHERE queue = 'triage' AND digest = ?",
        [(digest,) for digest, kept, _ in found if kept.shared],
    )
    database.executemany(
        f"REPLACE INTO orders (id, digest, {', '.join(SeenOrder._fields)})"
        f" VALUES (?, ?{', ?' * len(SeenOrder._fields)})",
        [(kept.id, digest, *each) for digest, kept, _ in found for each in kept.refused],
    )


def _delete(database: sqlite3.Connection, digest: str) -> None:
    """One that has come again since stays, and is written anew."""
    where = "WHERE queue = 'triage' AND digest = ?"
    database.execute(f"DELETE FROM messages {where} AND NOT (open OR in_topic)", [digest])
    database.execute(f"UPDATE messages SET kept = NULL {where}", [digest])


def fingerprint(value: bytes) -> bytes:
    return hashlib.blake2b(value, digest_size=12).digest()
