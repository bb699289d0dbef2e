"""Groups' offsets, kept in the ledger too: Kafka forgets a group that is idle for a week.

Each transaction that commits offsets ends with a bookmark, a record in the ledger's first partition
that holds no entries and has those offsets in a header. Now and then one also sums up the bookmarks
before it, so a reader never looks far back. A router's also says how many outputs the transaction
decided and refused. This is a stored format (docs/formats.md).
"""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from threading import Thread
from typing import NamedTuple, Self

import msgspec
from confluent_kafka import Message, TopicPartition

from taxoroute.figures.recent_outputs import OutputCounts, newest_counts
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.kafka.follower import position
from taxoroute.kafka.outgoing import Outgoing
from taxoroute.kafka.reading import headers_of, read_topic
from taxoroute.ledger import LabelRecord
from taxoroute.ledger.records import pack
from taxoroute.messages import Headers
from taxoroute.router.destinations import recorded_partitions

RENEW_SECONDS = 60
"""How often a router sums up, and bookmarks its offsets even if they have not moved."""

HOME = 0
"""The ledger partition that has them."""

_OFFSETS, _OUTPUTS, _SUMMARY = "taxoroute.offsets", "taxoroute.outputs", "taxoroute.summary"
_FIRST_SEARCHED = 500  # Offsets of the ledger.
_MOST_UNMARKED = 20_000  # No transaction writes so many records, so they predate bookmarks.
_STOP_SECONDS = 2
_MARKS_LAST_MS = 6 * 86_400_000  # Kafka keeps them for a week.

_Marked = tuple[str, int, dict[int, int]]  # A topic's id, its partition count, and the offsets.
_decode_offsets = msgspec.json.Decoder(tuple[str, str, dict[str, _Marked]]).decode
_decode_outputs = msgspec.json.Decoder(OutputCounts).decode


class Stop(NamedTuple):
    """Where a group stopped in one topic."""

    topic_id: str
    partitions: int
    """How many it had when it was first bookmarked. 0 if it took an earlier topic's name."""
    offsets: dict[int, int]
    ledger_id: str = ""
    at: int = 0
    """Both are those of its newest bookmark."""

    @property
    def replaced(self) -> bool:
        return not self.partitions

    @property
    def whole(self) -> bool:
        """Whether a partition without an offset is surely unread."""
        return self.offsets.keys() >= set(range(self.partitions))

    def then(self, later: Self, *, by_marks: bool) -> Self:
        """Marks that stand in for ids may be forgotten, and then a new one proves nothing."""
        forgotten = later.ledger_id != self.ledger_id or later.at - self.at > _MARKS_LAST_MS
        if later.topic_id != self.topic_id and not (by_marks and forgotten):
            return later._replace(partitions=0)
        return later._replace(partitions=self.partitions, offsets=self.offsets | later.offsets)


class Summary(msgspec.Struct, array_like=True):
    """What the bookmarks before an offset of the ledger come to."""

    before: int = 0
    since: int | None = None
    """The time of the first."""
    stops: dict[str, dict[str, Stop]] = {}
    """By group and topic."""
    outputs: list[OutputCounts] = []
    """Of the newest transactions that had any, oldest first."""


class _Bookmark(NamedTuple):
    at: int
    group: str
    stops: dict[str, Stop]
    outputs: OutputCounts


def outputs_in(headers: Mapping[str, bytes | None]) -> OutputCounts:
    """None are counted in any record but a router's bookmark."""
    try:
        return _decode_outputs(headers.get(_OUTPUTS) or b"[]")
    except ValueError:
        return OutputCounts()


class Bookmarks:
    """All that the ledger holds now."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.ledger = ledger = cluster.topic(cluster.settings.ledger_topic)
        self.summary = Summary()
        if ledger.exists or ledger.hidden:
            if obstacle := ledger.obstacle("Read"):
                raise BrokerError(obstacle)
            self._read()

    def stop(self, group: str, topic: Topic) -> Stop | None:
        """None if the group has read no topic of this name."""
        if (past := self.summary.stops.get(group, {}).get(topic.name)) is None:
            return None
        now = Stop(topic.id, topic.partitions, {}, self.ledger.id, time.time_ns() // 1_000_000)
        stop = past.then(now, by_marks=topic.lacks_id)
        if topic.lacks_id:  # Its length may be all that shows it to be another.
            ends = self._cluster.offsets(topic, "latest")
            if any(offset > ends.get(number, 0) for number, offset in stop.offsets.items()):
                return stop._replace(partitions=0, offsets={})
        return stop

    def _read(self) -> None:
        end = self._cluster.offsets(self.ledger, "latest")[HOME]
        newer = list(self._back_to_a_summary(end))[::-1]
        self.summary.before = end
        self.summary.outputs = newest_counts([*self.summary.outputs, *(b.outputs for b in newer)])
        for at, group, stops, _ in newer:
            self.summary.since = self.summary.since or at
            known = self.summary.stops.setdefault(group, {})
            for name, stop in stops.items():
                known[name] = known.get(name, stop).then(stop, by_marks=self.ledger.lacks_id)

    def _back_to_a_summary(self, end: int) -> Iterator[_Bookmark]:
        """The bookmarks that the newest summary lacks, newest first. It takes up that summary."""
        ledger, unmarked = self.ledger, 0
        for offset, at, headers in self._backwards(end):
            if offset < self.summary.before or (unmarked := unmarked + 1) > _MOST_UNMARKED:
                return
            with suppress(ValueError):  # It is no bookmark.
                group, ledger_id, topics = _decode_offsets(headers.get(_OFFSETS) or b"")
                if ledger_id != ledger.id and not ledger.lacks_id:
                    return  # The ledger is a copy, and these are another cluster's offsets.
                if _SUMMARY in headers and not self.summary.before:
                    self.summary = msgspec.json.decode(headers[_SUMMARY] or b"", type=Summary)
                unmarked = 0
                stops = {name: Stop(*marked, ledger_id, at) for name, marked in topics.items()}
                yield _Bookmark(at, group, stops, outputs_in(headers))

    def _backwards(self, end: int) -> Iterator[tuple[int, int, dict[str, bytes | None]]]:
        """Each record's offset, time and headers."""
        cluster, ledger, span = self._cluster, self.ledger, _FIRST_SEARCHED
        first = cluster.offsets(ledger, "earliest")[HOME]
        while end > (least := max(first, self.summary.before)):
            start = max(least, end - span)
            batches = read_topic(cluster, ledger.name, offsets={HOME: start}, before={HOME: end})
            yield from reversed(list(map(_without_value, chain.from_iterable(batches))))
            end, span = start, min(4 * span, _MOST_UNMARKED)


def _without_value(record: Message) -> tuple[int, int, dict[str, bytes | None]]:
    return position(record)[1], record.timestamp()[1], dict(headers_of(record))


class Bookmarker(NamedTuple):
    """To a reader that knows nothing of bookmarks, they are records without labels."""

    ledger: Topic
    hashed_by: int
    policy_id: str = ""

    @classmethod
    def for_command(cls, cluster: Cluster) -> Self | None:
        """None where there is no ledger."""
        ledger = cluster.topic(cluster.settings.ledger_topic)
        if not (ledger.exists or ledger.hidden):
            return None
        if obstacle := ledger.obstacle("Read") or ledger.obstacle("Write"):
            raise BrokerError(f"cannot bookmark the offsets: {obstacle}")
        return cls(ledger, recorded_partitions(cluster) or ledger.partitions)

    def record(
        self,
        group: str,
        offsets: Iterable[TopicPartition],
        topics: Mapping[str, Topic],
        summary: Summary | None = None,
        outputs: OutputCounts | None = None,
    ) -> Outgoing:
        marked: dict[str, _Marked] = {}
        for each in offsets:
            topic = topics[each.topic]
            _, _, own = marked.setdefault(topic.name, (topic.id, topic.partitions, {}))
            own[each.partition] = each.offset
        value = pack(LabelRecord(self.policy_id, next(iter(marked)), self.hashed_by, []))
        facts = {_OFFSETS: (group, self.ledger.id, marked), _OUTPUTS: outputs, _SUMMARY: summary}
        headers: Headers = [(n, msgspec.json.encode(fact)) for n, fact in facts.items() if fact]
        return Outgoing([self.ledger.name], [value], [None], [headers], [HOME])


class Summaries:
    """Made in a thread of their own, so that routing never waits for the ledger to be read."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._ready: list[Bookmarks] = []
        self._thread: Thread | None = None
        self._due = 0.0

    def take(self, ledger: Topic) -> Summary | None:
        """One that has been made since the last call, if any."""
        if time.monotonic() > self._due and not (self._thread and self._thread.is_alive()):
            self._due = time.monotonic() + RENEW_SECONDS
            self._thread = Thread(target=self._make, name="summary", daemon=True)
            self._thread.start()
        made = self._ready.pop() if self._ready else None
        return made.summary if made and made.ledger.id == ledger.id else None

    def close(self) -> None:
        if self._thread:
            self._thread.join(_STOP_SECONDS)

    def _make(self) -> None:
        with suppress(BrokerError):  # The next takes in all that this one would have.
            self._ready = [Bookmarks(self._cluster)]
