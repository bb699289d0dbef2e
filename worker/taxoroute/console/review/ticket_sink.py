"""Takes the records of the triage and audit topics into the index."""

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


class TicketSink:
    def __init__(self, index: Index, settings: Settings) -> None:
        self.index = index
        self.queues: dict[str, Queue] = {
            settings.triage_topic: "triage",
            settings.audit_topic: "audit",
        }

    def take(self, database: sqlite3.Connection, topic: str, messages: list[Message]) -> None:
        queue, rows = self.queues[topic], list(filter(None, map(_row, messages)))
        put_messages(database, queue, rows, in_topic=True)
        _count_loss(database, queue, "unreadable", len(messages) - len(rows))
        # In triage, a message that was its id's only one may be so no longer.
        ids = [each.arrival.id for each in rows] if queue == "triage" else []
        reconsider(database, queue, ids, [each.digest for each in rows])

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
            list_tickets(database, "audit", [id_ for (id_,) in database.execute(query, values)])
        database.execute("DELETE FROM open_counts WHERE count = 0")


def _row(message: Message) -> MessageRow | None:
    """None for a record that no router wrote."""
    value, headers = message.value(), headers_of(message)
    try:
        routed = read_routed(value, headers)
        arrival = Arrival.of(routed, message.timestamp()[1], *position(message))
    except BadMessageError:
        return None
    record = msgspec.msgpack.encode((message.key(), value, headers))
    return MessageRow(digest_of(routed), arrival, record)


def _count_loss(database: sqlite3.Connection, queue: Queue, cause: str, count: int) -> None:
    if count:
        database.execute(
            "INSERT INTO losses VALUES (?, ?, ?, strftime('%s')) ON CONFLICT DO UPDATE SET"
            " count = excluded.count + count * (at > excluded.at - ?), at = excluded.at",
            (queue, cause, count, LOSS_SECONDS),
        )
