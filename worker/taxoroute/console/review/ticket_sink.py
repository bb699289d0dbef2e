"""Takes the records of the triage and audit topics into the index."""

import hashlib
import sqlite3
from collections.abc import Mapping

import msgspec
from confluent_kafka import Message

from taxoroute.console.index import Index
from taxoroute.console.review.openness import list_tickets, reconsider
from taxoroute.console.review.tables import LOSS_SECONDS, Arrival, MessageRow, put_messages
from taxoroute.console.review.tickets import Queue, digest_of
from taxoroute.kafka.follower import position
from taxoroute.kafka.reading import headers_of
from taxoroute.messages.reassignments import read_routed
from taxoroute.messages.rejects import BadMessageError
from taxoroute.settings import Settings

_PARTITIONS = 1 << 20
"""No topic has as many."""


class TicketSink:
    """Any topic but the settings' two is one that an override names for triage."""

    def __init__(self, index: Index, settings: Settings) -> None:
        self.index = index
        self._own: dict[str, Queue] = {
            settings.triage_topic: "triage",
            settings.audit_topic: "audit",
        }

    def take(self, database: sqlite3.Connection, topic: str, messages: list[Message]) -> None:
        queue, base = self._place(topic)
        read = list(filter(None, (_read(each, base) for each in messages)))
        # A desk may have its decided tickets on the same topic.
        rows = [row for row, is_decided in read if topic in self._own or not is_decided]
        put_messages(database, queue, rows, in_topic=True)
        _count_loss(database, queue, "unreadable", len(messages) - len(read))
        # In triage, a message that was its id's only one may be so no longer.
        ids = [each.arrival.id for each in rows] if queue == "triage" else []
        reconsider(database, queue, ids, [each.digest for each in rows])

    def expire(self, database: sqlite3.Connection, topic: str, firsts: Mapping[int, int]) -> None:
        queue, base = self._place(topic)
        for partition, first in firsts.items():
            if first:
                _drop(database, queue, "partition = ? AND offset < ?", base + partition, first)

    def forget(self, database: sqlite3.Connection, topic: str) -> None:
        queue, base = self._place(topic)
        _drop(database, queue, "partition BETWEEN ? AND ?", base, base + _PARTITIONS - 1)

    def _place(self, topic: str) -> tuple[Queue, int]:
        """Its queue, and the number that its first partition has among those of that queue.

        The keeper stores these numbers, so every console must give the same.
        """
        if topic in self._own:
            return self._own[topic], 0
        digest = hashlib.blake2b(topic.encode(), digest_size=5).digest()
        return "triage", (int.from_bytes(digest) + 1) * _PARTITIONS


def _drop(database: sqlite3.Connection, queue: Queue, where: str, *values: int) -> None:
    """In triage it is the keeper that drops a message, and only one that is settled."""
    if queue == "triage":
        query = "UPDATE messages SET in_topic = 0, due = 0 WHERE queue = 'triage' AND in_topic"
        database.execute(f"{query} AND {where}", values)
    else:
        query = f"DELETE FROM messages WHERE queue = 'audit' AND {where} RETURNING id"
        list_tickets(database, "audit", [id_ for (id_,) in database.execute(query, values)])
    database.execute("DELETE FROM open_counts WHERE count = 0")


def _read(message: Message, base: int) -> tuple[MessageRow, bool] | None:
    """Its row, and whether it is for a department. None for a record that no router wrote."""
    value, headers, (partition, offset) = message.value(), headers_of(message), position(message)
    try:
        routed = read_routed(value, headers)
        arrival = Arrival.of(routed, message.timestamp()[1], base + partition, offset)
    except BadMessageError:
        return None
    record = msgspec.msgpack.encode((message.key(), value, headers))
    row = MessageRow(digest_of(routed), arrival, record, "audit" in routed.fields)
    return row, len(routed.path) > 1


def _count_loss(database: sqlite3.Connection, queue: Queue, cause: str, count: int) -> None:
    if count:
        database.execute(
            "INSERT INTO losses VALUES (?, ?, ?, strftime('%s')) ON CONFLICT DO UPDATE SET"
            " count = excluded.count + count * (at > excluded.at - ?), at = excluded.at",
            (queue, cause, count, LOSS_SECONDS),
        )
