"""Follows topics into indexes. An index's rows and its offsets change in one transaction."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from threading import Condition, Event
from typing import Protocol

from confluent_kafka import Message

from taxoroute.console.index import Index
from taxoroute.console.problems import as_clause
from taxoroute.errors import TaxorouteError
from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.kafka.fetches import FetchSizer
from taxoroute.kafka.follower import Batching, Follower, PartitionKey, ReplacedError, position
from taxoroute.logs import BoundedLog

STALE_SECONDS = 30
_SURVEY_SECONDS = 5


class Sink(Protocol):
    """Each call is made within a transaction of its index."""

    index: Index

    def take(self, database: sqlite3.Connection, topic: str, messages: list[Message]) -> None:
        """A `TaxorouteError` holds the indexer, which says why and offers the records again."""

    def expire(self, database: sqlite3.Connection, topic: str, firsts: Mapping[int, int]) -> None:
        """Drop what came from before each partition's first offset."""

    def forget(self, database: sqlite3.Connection, topic: str) -> None:
        """Drop all that came from a topic, which was deleted."""


class Indexer:
    """`run` works in a thread of its own. Other threads read the public attributes.

    Each record is read once, however many sinks there are. Each sink has an index of its own.
    """

    def __init__(
        self, cluster: Cluster, topics: Sequence[str], sinks: Sequence[Sink], batch: int = 500
    ) -> None:
        self.current_as_of = 0.0
        """By the monotonic clock: the sinks have all that the topics held then."""
        self.trouble: str | None = None
        self.unreadable: dict[str, str] = {}
        """Why, by topic. The others are followed all the same."""
        self.missing: set[str] = set()
        """Those of them that are known not to exist."""
        self.retention: dict[str, int | None] = {}
        """In milliseconds, where the cluster tells it. None is for ever."""
        self._cluster, self._names, self._sinks = cluster, topics, sinks
        self._batching = Batching(batch, size=1 << 20, idle_seconds=0.05)
        self._fetches = FetchSizer(cluster)
        self._follower = Follower(cluster, self._batching)
        self._expired_to: dict[str, Mapping[int, int]] = {}
        self._surveyed = self._wanted = 0.0
        self._starting_again: Sink | None = None
        self._advanced = Condition()
        self._log = BoundedLog()

    @property
    def loaded(self) -> bool:
        """Whether the topics have been read to their ends, at least once."""
        return self.current_as_of > 0

    @property
    def progress(self) -> float:
        return self._follower.progress

    @property
    def stale_seconds(self) -> float:
        return staleness(self.current_as_of)

    def catch_up(self, timeout: float) -> bool:
        """Wait until the sinks have all that the topics hold now."""
        with self._advanced:
            now = self._wanted = time.monotonic()
            return self._advanced.wait_for(lambda: self.current_as_of >= now, timeout)

    def start_again(self, sink: Sink) -> None:
        """Have one sink forget all, and give it the topics from their start."""
        self._starting_again = sink

    def names_to_follow(self) -> Sequence[str]:
        return self._names

    def run(self, stop: Event) -> None:
        while not stop.is_set():
            try:
                with suppress(ReplacedError):
                    self.follow(stop)
                continue
            except TaxorouteError as error:
                self.trouble = as_clause(error)
            except sqlite3.Error as error:
                self.trouble = self._sinks[0].index.remedy(error)
            self._log.warning("the console cannot follow a topic", cause=self.trouble)
            stop.wait(1)

    def follow(self, stop: Event) -> None:
        """Until a topic is created, deleted or grown, or loses a record that is still unread."""
        if (names := self.names_to_follow()) != self._names:
            self.current_as_of, self._names = 0, names
        topics = self._cluster.topics(names)
        unreadable = {
            n: as_clause(why) for n, each in topics.items() if (why := each.problem("Read"))
        }
        if self.unreadable.keys() - unreadable.keys():
            self.current_as_of = 0  # It was current only with the other topics.
        self.unreadable = unreadable
        self.missing = {name for name, each in topics.items() if not (each.exists or each.hidden)}
        follower = Follower(self._cluster, self._batching, self._fetches.properties, _open_anew)
        with closing(follower):
            began = time.monotonic()
            saved = {name: self._resume(follower, topic) for name, topic in topics.items()}
            self._follower, self._starting_again, self._expired_to = follower, None, {}
            self._note_survey(topics, began)
            while not (stop.is_set() or self._starting_again) and names == self.names_to_follow():
                self._index(follower.poll(), topics, saved)
                if is_at_end := follower.is_at_end:
                    self._become_current()
                # A slow load keeps its ends for a while, or it might never reach them.
                patience, began = _SURVEY_SECONDS if is_at_end else STALE_SECONDS, time.monotonic()
                if began - self._surveyed > patience or self._wanted > self._surveyed:
                    if self.unreadable and self._cluster.topics(names) != topics:
                        return
                    follower.survey()
                    self._note_survey(topics, began)

    def after_batch(self) -> None:
        """Is called outside any transaction."""

    def _index(
        self,
        batch: list[Message],
        topics: Mapping[str, Topic],
        saved: Mapping[str, list[dict[int, int]]],
    ) -> None:
        """`saved` has the offsets at which each sink stood. One that was ahead gets none twice."""
        by_topic: defaultdict[str, list[Message]] = defaultdict(list)
        for message in batch:
            by_topic[message.topic() or ""].append(message)
        for name, messages in by_topic.items():
            reached = self._follower.offsets(name)
            for sink, own in zip(self._sinks, saved[name], strict=True):
                rows = [
                    (name, n, topics[name].id, max(at, own.get(n, 0))) for n, at in reached.items()
                ]
                with sink.index.transaction() as database:
                    sink.take(database, name, _from_offsets(messages, own))
                    database.executemany("REPLACE INTO offsets VALUES (?, ?, ?, ?)", rows)
            self.trouble = None
            self.after_batch()

    def _resume(self, follower: Follower, topic: Topic) -> list[dict[int, int]]:
        """Follow from the sink that is furthest behind, and give the offsets of each."""
        if topic.problem("Read") and (topic.exists or topic.hidden):
            return []
        ends = self._cluster.offsets(topic, "latest") if topic.exists else {}
        saved = [self._saved_offsets(sink, topic, ends) for sink in self._sinks]
        if topic.exists:
            follower.resume(topic, {n: min(each.get(n, 0) for each in saved) for n in ends})
        return saved

    def _saved_offsets(self, sink: Sink, topic: Topic, ends: Mapping[int, int]) -> dict[int, int]:
        """A sink that holds another topic of this name is emptied."""
        query = "SELECT partition, topic_id, next FROM offsets WHERE topic = ?"
        rows = sink.index.rows(query, topic.name)
        is_foreign = any(id_ != topic.id or at > ends.get(n, -1) for n, id_, at in rows)
        if not (is_foreign or sink is self._starting_again):
            return {number: offset for number, _, offset in rows}
        with sink.index.transaction() as database:
            database.execute("DELETE FROM offsets WHERE topic = ?", [topic.name])
            sink.forget(database, topic.name)
        return {}

    def _note_survey(self, topics: Mapping[str, Topic], began: float) -> None:
        readable = [topic for topic in topics.values() if topic.readable]
        for topic in readable:
            firsts = self._cluster.offsets(topic, "earliest")
            for sink in self._sinks if firsts != self._expired_to.get(topic.name) else ():
                with sink.index.transaction() as database:
                    sink.expire(database, topic.name, firsts)
            self._expired_to[topic.name] = firsts
        configs = self._cluster.configs(topic.name for topic in readable)
        self.retention = {
            name: None if config["retention.ms"] == "-1" else int(config["retention.ms"])
            for name, config in configs.items()
            if "retention.ms" in config
        }
        self._surveyed = began

    def _become_current(self) -> None:
        with self._advanced:
            self.current_as_of, self.trouble = self._surveyed, None
            self._advanced.notify_all()


def staleness(current_as_of: float) -> float:
    """How old an index is, in seconds, if that is enough to tell the reader. Else 0."""
    age = time.monotonic() - current_as_of
    return age if current_as_of and age > STALE_SECONDS else 0


def _from_offsets(messages: list[Message], offsets: Mapping[int, int]) -> list[Message]:
    places = map(position, messages)
    return [each for each, (n, at) in zip(messages, places, strict=True) if at >= offsets.get(n, 0)]


def _open_anew(key: PartitionKey) -> None:
    """So that the sinks hear of the gap before they get what follows it."""
    raise ReplacedError(f"{key[0]} has lost records")
