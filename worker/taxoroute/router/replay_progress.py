"""How far the dead letters of each reason have been replayed.

Each reason has a consumer group, `<app id>.replay.<reason>`, whose offsets move in the same
transaction as the letters. Kafka soon forgets such a group, so they are bookmarked too.
"""

import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import cache, cached_property
from typing import Any

from confluent_kafka import Message, TopicPartition

from taxoroute.kafka import clients
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.follower import position
from taxoroute.kafka.outgoing import Outgoing
from taxoroute.kafka.transactions import GroupOffsets
from taxoroute.router.bookmarks import Bookmarker, Bookmarks

MEMORY_DAYS = 7
"""Kafka's default offsets.retention.minutes: after that, an idle group's offsets are forgotten."""


class ReplayProgress:
    """As it was when first asked."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._topic = topic = cluster.topic(cluster.settings.dead_letters_topic)
        self._remembered_since = (time.time() - MEMORY_DAYS * 86_400) * 1000
        self._kept = cache(lambda group: cluster.committed(group, topic))
        self._bookmarked = cache(self._look_up)
        self._outsiders = ExitStack()
        self._group_metadata = cache(self._outsider)

    def has_passed(self, reason: str, letter: Message) -> bool | None:
        """None for a letter so old that Kafka and the ledger may both have forgotten a replay."""
        group, (partition, offset) = self._group(reason), position(letter)
        if (mark := self._kept(group).get(partition)) is not None:
            return offset < mark
        written = letter.timestamp()[1]
        is_old = written < self._remembered_since
        if self._topic.lacks_id and not is_old:
            return False  # Its group was more likely dropped with an earlier topic of this name.
        if (mark := self._bookmarked(group).get(partition)) is not None:
            return offset < mark
        since = self._bookmarks and self._bookmarks.summary.since
        return None if is_old and not (since and since <= written) else False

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
            if self._bookmarker:
                marks.append(self._bookmarker.record(group, ends, {name: self._topic}))
        return marks, offsets

    def close(self) -> None:
        self._outsiders.close()

    @cached_property
    def _bookmarks(self) -> Bookmarks | None:
        ledger = self._cluster.topic(self._cluster.settings.ledger_topic)
        return Bookmarks(self._cluster) if ledger.readable else None

    @cached_property
    def _bookmarker(self) -> Bookmarker | None:
        return Bookmarker.for_command(self._cluster)

    def _look_up(self, group: str) -> dict[int, int]:
        stop = self._bookmarks.stop(group, self._topic) if self._bookmarks else None
        return stop.offsets if stop else {}

    def _group(self, reason: str) -> str:
        return f"{self._cluster.settings.app_id}.replay.{reason}"

    def _outsider(self, group: str) -> Any:
        consumer = clients.reader(self._cluster.settings, {"group.id": group})
        return self._outsiders.enter_context(closing(consumer)).consumer_group_metadata()
