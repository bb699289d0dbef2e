"""Counts the dead letters by minute and reason. It keeps nothing that they say."""

import sqlite3
import time
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from confluent_kafka import Message

from taxoroute.console.index import Index
from taxoroute.console.indexer import Indexer
from taxoroute.console.overview.requests import REQUESTS
from taxoroute.figures.windows import MINUTE
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.reading import headers_of
from taxoroute.messages import Reason
from taxoroute.router.dead_letters import Rejection

TABLES = """
CREATE TABLE letters (
    minute INTEGER, is_ticket INTEGER, reason TEXT, count INTEGER,
    PRIMARY KEY (minute, is_ticket, reason)
) WITHOUT ROWID;
"""
_REASONS = frozenset(Reason)


class LetterCounts(NamedTuple):
    """Both by reason."""

    tickets: Counter[str]
    others: Counter[str]
    """Labels and moves."""


class Letters(Indexer):
    def __init__(self, cluster: Cluster, index: Index, horizon: int) -> None:
        self.index, self.topic = index, cluster.settings.dead_letters_topic
        super().__init__(cluster, [self.topic], [self])
        self._others = {*cluster.settings.labels_topics, cluster.settings.reassignments_topic}
        self._horizon = horizon

    def since(self, start: int) -> LetterCounts:
        found = LetterCounts(Counter(), Counter())
        query = "SELECT is_ticket, reason, sum(count) FROM letters WHERE minute > ? GROUP BY 1, 2"
        for is_ticket, reason, count in self.index.rows(query, start // MINUTE):
            (found.tickets if is_ticket else found.others)[reason] = count
        return found

    def after_batch(self) -> None:
        REQUESTS.give_way()

    def take(self, database: sqlite3.Connection, topic: str, messages: list[Message]) -> None:
        letters = [
            (message.timestamp()[1], cause.topic not in self._others, cause.reason)
            for message in messages
            if (cause := Rejection.read(headers_of(message)))
        ]
        counts = Counter(
            (-(-at // MINUTE), is_ticket, reason if reason in _REASONS else "other")
            for at, is_ticket, reason in letters
        )
        database.executemany(
            "INSERT INTO letters VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET count = count + excluded.count",
            [(*key, count) for key, count in counts.items()],
        )
        oldest = (time.time() * 1000 - self._horizon) // MINUTE
        database.execute("DELETE FROM letters WHERE minute < ?", [oldest])

    def expire(self, database: sqlite3.Connection, topic: str, firsts: Mapping[int, int]) -> None:
        """A letter that Kafka has deleted was set aside all the same, so it counts on."""

    def forget(self, database: sqlite3.Connection, topic: str) -> None:
        database.execute("DELETE FROM letters")
