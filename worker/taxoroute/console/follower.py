"""Follows topics into an index, whose rows and offsets change in one transaction."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from threading import Condition, Event
from typing import ClassVar, Protocol

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from taxoroute.console.index import Index
from taxoroute.errors import TaxorouteError
from taxoroute.kafka import clients
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.kafka.fetches import FetchSizer
from taxoroute.kafka.reading import position
from taxoroute.logs import BoundedLog

_SURVEY_SECONDS = 5
_STALE_SECONDS = 30
_BATCH_BYTES = 1 << 20

_Offsets = dict[tuple[str, int], int]


class Sink(Protocol):
    """Each call is made within a transaction of the index."""

    def take(self, database: sqlite3.Connection, topic: str, messages: list[Message]) -> None:
        """A `TaxorouteError` holds the follower, which says why and offers the records again."""

    def expire(self, database: sqlite3.Connection, topic: str, firsts: Mapping[int, int]) -> None:
        """Drop what came from before each partition's first offset."""

    def forget(self, database: sqlite3.Connection, topic: str) -> None:
        """Drop all that came from a topic, which was deleted."""


class Follower:
    """`run` works in a thread of its own. Other threads read the public attributes."""

    properties: ClassVar[Mapping[str, str]] = {}
    """For its consumer."""

    def __init__(
        self, cluster: Cluster, index: Index, topics: Sequence[str], sink: Sink, batch: int = 500
    ) -> None:
        self.loaded = False
        """Whether the topics have been read to their ends, at least once."""
        self.trouble: str | None = None
        self.unreadable: dict[str, str] = {}
        """Why, by topic. The others are followed all the same."""
        self.retention: dict[str, int | None] = {}
        """In milliseconds, where the cluster tells it. None is for ever."""
        self._cluster, self._index, self._names, self._sink = cluster, index, topics, sink
        self._batch = batch
        self._fetches = FetchSizer(cluster)
        self._positions: _Offsets = {}
        self._firsts: _Offsets = {}
        self._ends: _Offsets = {}
        self._expired_to: dict[str, Mapping[int, int]] = {}
        self._surveyed = self._current_as_of = self._wanted = 0.0
        self._advanced = Condition()
        self._log = BoundedLog()

    @property
    def progress(self) -> float:
        """The share of the topics' records that has been read."""
        firsts, ends, positions = self._firsts, self._ends, self._positions
        total = sum(end - firsts.get(place, 0) for place, end in ends.items())
        left = sum(max(end - positions.get(place, 0), 0) for place, end in ends.items())
        return max(1 - left / total, 0) if total else 0

    @property
    def stale_seconds(self) -> float:
        """How old the index is, if that is enough to tell the reader. Else 0."""
        age = time.monotonic() - self._current_as_of
        return age if self.loaded and age > _STALE_SECONDS else 0

    def catch_up(self, timeout: float) -> bool:
        """Wait until the index has all that the topics hold now."""
        with self._advanced:
            now = self._wanted = time.monotonic()
            return self._advanced.wait_for(lambda: self._current_as_of >= now, timeout)

    def run(self, stop: Event) -> None:
        while not stop.is_set():
            try:
                self.follow(stop)
                continue
            except TaxorouteError as error:
                self.trouble = str(error)
            except sqlite3.Error as error:
                self.trouble = self._index.remedy(error)
            self._log.warning("the console cannot follow a topic", cause=self.trouble)
            stop.wait(1)

    def follow(self, stop: Event) -> None:
        """Until a topic is created, deleted or grown, or fetches of another size are due."""
        topics = self._cluster.topics(self._names)
        self.unreadable = {n: why for n, each in topics.items() if (why := each.obstacle("Read"))}
        readable = [topic for topic in topics.values() if topic.readable]
        self._resume(topics)
        settings, fetches = self._cluster.settings, self._fetches.properties()
        with closing(clients.reader(settings, {**fetches, **self.properties})) as consumer:
            self._survey(readable)
            consumer.assign([TopicPartition(*at, to) for at, to in self._positions.items()])
            count = 1
            while not stop.is_set() and fetches == self._fetches.properties():
                count = self._read(consumer, topics, count)
                reached = all(self._positions[at] >= end for at, end in self._ends.items())
                if reached:
                    self._become_current()
                waited = time.monotonic() - self._surveyed
                # A slow load keeps its ends for a while, or it might never reach them.
                patience = _SURVEY_SECONDS if reached else _STALE_SECONDS
                if waited > patience or self._wanted > self._surveyed:
                    if self._cluster.topics(self._names) != topics:
                        return
                    self._survey(readable)

    def _resume(self, topics: Mapping[str, Topic]) -> None:
        """Go on from the stored offsets, unless they are those of another topic of that name."""
        positions: _Offsets = {}
        for name, topic in topics.items():
            rows = self._index.rows(
                "SELECT partition, topic_id, next FROM offsets WHERE topic = ?", name
            )
            ends = self._cluster.offsets(topic, "latest") if topic.readable else {}
            foreign = any(id_ != topic.id or at > ends.get(n, -1) for n, id_, at in rows)
            if foreign and (topic.readable or not (topic.exists or topic.hidden)):
                with self._index.transaction() as database:
                    database.execute("DELETE FROM offsets WHERE topic = ?", [name])
                    self._sink.forget(database, name)
                rows = []
            stored = {number: offset for number, _, offset in rows}
            firsts = self._cluster.offsets(topic, "earliest") if ends else {}
            positions |= {(name, n): max(stored.get(n, 0), firsts[n]) for n in ends}
        self._positions = positions

    def _survey(self, topics: list[Topic]) -> None:
        began = time.monotonic()
        firsts: _Offsets = {}
        ends: _Offsets = {}
        for topic in topics:
            earliest = self._cluster.offsets(topic, "earliest")
            firsts |= {(topic.name, number): at for number, at in earliest.items()}
            positions = {n: self._positions[topic.name, n] for n in earliest}
            latest = self._cluster.offsets(topic, "latest")
            if any(positions[number] > end for number, end in latest.items()):
                raise BrokerError(f"{topic.name} was created again, and is being read anew")
            ends |= {(topic.name, number): at for number, at in latest.items()}
            if earliest != self._expired_to.get(topic.name):
                with self._index.transaction() as database:
                    self._sink.expire(database, topic.name, earliest)
                self._expired_to[topic.name] = earliest
        configs = self._cluster.configs(topic.name for topic in topics)
        self.retention = {
            name: None if config["retention.ms"] == "-1" else int(config["retention.ms"])
            for name, config in configs.items()
            if "retention.ms" in config
        }
        self._firsts, self._ends, self._surveyed = firsts, ends, began

    def _read(self, consumer: Consumer, topics: Mapping[str, Topic], count: int) -> int:
        """Index up to `count` records, and say how many to ask for next."""
        messages = consumer.consume(count, 0.05)
        self.index_batch(messages, topics)
        sizes = [len(message) for message in messages if not message.error()]
        # Kafka's client counts only records, so these sizes stand in for the next.
        fitting = len(sizes) * _BATCH_BYTES // (sum(sizes) + 1) if sizes else count
        return max(1, min(self._batch, fitting))

    def index_batch(self, batch: list[Message], topics: Mapping[str, Topic]) -> None:
        """In one transaction. It is called many times a second, with an empty batch too."""
        by_topic: defaultdict[str, list[Message]] = defaultdict(list)
        reached: _Offsets = {}
        for message in batch:
            name, (number, offset), error = (
                message.topic() or "",
                position(message),
                message.error(),
            )
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise BrokerError(f"cannot read {name or 'a topic'}: {error.str()}")
            reached[name, number] = offset + (not error)  # Markers have offsets too.
            if not error:
                by_topic[name].append(message)
        if by_topic:
            rows = [(name, n, topics[name].id, offset) for (name, n), offset in reached.items()]
            with self._index.transaction() as database:
                for name, messages in by_topic.items():
                    self._sink.take(database, name, messages)
                database.executemany("REPLACE INTO offsets VALUES (?, ?, ?, ?)", rows)
            self.trouble = None
        self._positions = self._positions | reached

    def _become_current(self) -> None:
        with self._advanced:
            self._current_as_of, self.loaded, self.trouble = self._surveyed, True, None
            self._advanced.notify_all()
