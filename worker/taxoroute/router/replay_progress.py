"""How far the dead letters of each reason have been replayed.

Each reason has a consumer group, `<app id>.replay.<reason>`, whose offsets move in the same
transaction as the letters. Kafka soon forgets such a group, so they are bookmarked too.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import cache, cached_property
from typing import Any, NamedTuple

from confluent_kafka import Message, TopicPartition

from taxoroute.kafka import clients
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.kafka.outgoing import Outgoing
from taxoroute.kafka.reading import position
from taxoroute.kafka.transactions import GroupOffsets
from taxoroute.router.bookmarks import Recalled, bookmark, newest_first
from taxoroute.router.destinations import recorded_partitions

MEMORY_DAYS = 7
"""Kafka's default offsets.retention.minutes: after that, an idle group's offsets are forgotten."""


class _Search(NamedTuple):
    by_group: defaultdict[str, Recalled]
    back_to: float
    """The time of the oldest bookmark. Every later replay has left one."""


class ReplayProgress:
    """As it was when first asked. Only a `thorough` one searches the whole ledger if need be."""

    def __init__(self, cluster: Cluster, *, thorough: bool = False) -> None:
        self._cluster, self._thorough = cluster, thorough
        self._topic = topic = cluster.topic(cluster.settings.dead_letters_topic)
        self._remembered_since = (time.time() - MEMORY_DAYS * 86_400) * 1000
        self._kept = cache(lambda group: cluster.committed(group, topic))
        self._searched = cache(self._search)
        self._outsiders = ExitStack()
        self._group_metadata = cache(self._outsider)

    def has_passed(self, reason: str, letter: Message) -> bool | None:
        """None for a letter so old that Kafka and the ledger may both have forgotten a replay."""
        group, (partition, offset) = self._group(reason), position(letter)
        if (mark := self._kept(group).get(partition)) is None:
            written = letter.timestamp()[1]
            is_old = written < self._remembered_since
            search = self._searched(is_old and self._thorough)
            mark = search.by_group[group].offsets.get(partition)
            if mark is None and is_old and written < search.back_to:
                return None
        return offset < (mark or 0)

    def after(
        self, letters: Iterable[tuple[str, Message]]
    ) -> tuple[list[Outgoing], list[GroupOffsets]]:
        """The bookmarks and offsets for replaying these letters, each given after its reason."""
        lasts: dict[str, dict[int, int]] = defaultdict(dict)
        for reason, letter in letters:
            lasts[self._group(reason)].update([position(letter)])
        name, marks, offsets = self._topic.name, [], []
        for group, last in lasts.items():
            ends = [TopicPartition(name, number, offset + 1) for number, offset in last.items()]
            offsets.append(GroupOffsets(ends, self._group_metadata(group)))
            if self._ledger:
                marks.append(bookmark(group, ends, {name: self._topic}, *self._ledger))
        return marks, offsets

    def close(self) -> None:
        self._outsiders.close()

    @cached_property
    def _ledger(self) -> tuple[Topic, int] | None:
        """The topic, and the partition count that its records state."""
        ledger = self._cluster.topic(self._cluster.settings.ledger_topic)
        if not (ledger.exists or ledger.hidden):
            return None
        if obstacle := ledger.obstacle("Read") or ledger.obstacle("Write"):
            raise BrokerError(f"cannot note how far this replay has come: {obstacle}")
        return ledger, recorded_partitions(self._cluster) or ledger.partitions

    def _group(self, reason: str) -> str:
        return f"{self._cluster.settings.app_id}.replay.{reason}"

    def _outsider(self, group: str) -> Any:
        consumer = clients.reader(self._cluster.settings, {"group.id": group})
        return self._outsiders.enter_context(closing(consumer)).consumer_group_metadata()

    def _search(self, every: bool) -> _Search:
        by_group, back_to = defaultdict[str, Recalled](Recalled), math.inf
        ledger = self._cluster.topic(self._cluster.settings.ledger_topic)
        for mark in newest_first(self._cluster, every=every) if ledger.readable else ():
            back_to = mark.at
            if self._topic.name in mark.topics:
                by_group[mark.group].add_earlier(mark, self._topic)
        return _Search(by_group, back_to)
