"""Follows the orders and their dead letters. The ledger does not say which message was moved."""

import sqlite3
import time
from collections.abc import Mapping
from contextlib import suppress

import msgspec
from confluent_kafka import Message

from taxoroute.console.index import Index
from taxoroute.console.indexer import Indexer
from taxoroute.console.review.kept_messages import COPY_MS
from taxoroute.console.review.openness import reconsider
from taxoroute.console.review.tables import Arrival, MessageRow, put_messages
from taxoroute.console.review.tickets import delivery_of, digest_of
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.follower import position
from taxoroute.kafka.reading import first_timestamp, headers_of
from taxoroute.kafka.ticket_topics import ledger_retention
from taxoroute.messages.reassignments import RoutedRecord, read_order
from taxoroute.messages.rejects import BadMessageError
from taxoroute.messages.routed import OVERRIDES
from taxoroute.router.dead_letters import Rejection, senders_headers
from taxoroute.settings import Settings

_DESCRIBE = """
INSERT INTO orders (partition, offset, sent_at, id, digest, delivery, from_triage, name, author)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
SET (id, digest, delivery, from_triage, name, author) = (excluded.id, excluded.digest,
    excluded.delivery, excluded.from_triage, excluded.name, excluded.author)
"""
_REFUSE = """
INSERT INTO orders (partition, offset, sent_at, refused_at, cause) VALUES (?, ?, ?, ?, ?)
ON CONFLICT DO UPDATE SET (refused_at, cause) = (excluded.refused_at, excluded.cause)
"""
_PLACE = "SELECT id, digest FROM orders WHERE (partition, offset, sent_at) = (?, ?, ?) AND id != ''"


class OrderSink:
    """An order and its dead letter share a row, whichever of them is read first."""

    def __init__(self, index: Index, settings: Settings) -> None:
        self.index, self._settings = index, settings

    def indexer(self, cluster: Cluster) -> Indexer:
        topics = [self._settings.reassignments_topic, self._settings.dead_letters_topic]
        return Indexer(cluster, topics, [self])

    def take(self, database: sqlite3.Connection, topic: str, messages: list[Message]) -> None:
        orders, about = self._settings.reassignments_topic, set[tuple[str, str]]()
        for message in messages:
            headers, at = headers_of(message), message.timestamp()[1]
            if topic == orders:
                place = *position(message), first_timestamp(headers, at)
            else:
                cause = Rejection.read(headers)
                if cause is None or cause.topic != orders or cause.superseded:
                    continue
                place = cause.partition, cause.offset, cause.timestamp
                if not all(abs(each) < 2**63 for each in place):
                    continue
                database.execute(_REFUSE, (*place, at, cause.detail or cause.reason))
            with suppress(BadMessageError):  # It is no order, or its letter was truncated.
                ticket, to, by, _ = read_order(message.value(), headers)
                name = to[-1] if isinstance(to, tuple) else to
                names = ticket.id, digest_of(ticket), delivery_of(ticket)
                database.execute(_DESCRIBE, (*place, *names, len(ticket.path) == 1, name, by))
                # Under an override's `topic`, triage does not have even an undecided ticket.
                if topic != orders and (len(ticket.path) > 1 or OVERRIDES in ticket.fields):
                    _put_in_triage(database, ticket, message)
            about.update(database.execute(_PLACE, place))
        reconsider(database, "triage", [id_ for id_, _ in about], [digest for _, digest in about])

    def expire(self, database: sqlite3.Connection, topic: str, firsts: Mapping[int, int]) -> None:
        """A refusal stays for as long as its message does."""
        if topic == self._settings.reassignments_topic:
            database.executemany(
                "DELETE FROM orders WHERE partition = ? AND offset < ? AND cause IS NULL",
                firsts.items(),
            )
        else:
            database.execute(
                "DELETE FROM orders WHERE refused_at < ? AND NOT EXISTS (SELECT 1 FROM messages m"
                " WHERE m.queue IN ('triage', 'audit') AND m.digest = orders.digest)",
                [time.time() * 1000 - ledger_retention(self._settings)],
            )

    def forget(self, database: sqlite3.Connection, topic: str) -> None:
        if topic == self._settings.reassignments_topic:
            database.execute("DELETE FROM orders WHERE cause IS NULL")


def _put_in_triage(database: sqlite3.Connection, ticket: RoutedRecord, letter: Message) -> None:
    """Nobody else would hear that a message did not leave its department."""
    refused_at = letter.timestamp()[1]
    if refused_at > time.time() * 1000 - COPY_MS:  # What settled an older one may be forgotten.
        # Any record of it that triage really has must count as the newer.
        arrival = Arrival.of(ticket, 0, -1, -1)._replace(first=refused_at)
        record = letter.key(), ticket.value, senders_headers(ticket.headers)
        row = MessageRow(digest_of(ticket), arrival, msgspec.msgpack.encode(record))
        put_messages(database, "triage", [row], in_topic=False)
