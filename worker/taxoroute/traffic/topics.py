"""The input topics as sources of recorded traffic. Reading them disturbs no worker."""

import heapq
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property, partial
from itertools import chain, compress
from math import inf

from confluent_kafka import Message

from taxoroute.figures.recent_outputs import OUTPUTS_JUDGED, RecentOutputs
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.follower import position
from taxoroute.kafka.reading import (
    as_first_sent,
    as_records,
    as_sent,
    origins_of,
    read_topic,
    timestamps_of,
)
from taxoroute.ledger.join import Lifetimes, Order
from taxoroute.messages import decide_outputs
from taxoroute.policy import Policy
from taxoroute.traffic.progress import Progress, unwatched
from taxoroute.traffic.sources import RecordedBatch, Source, Traffic


def period_traffic(
    cluster: Cluster, since: int, until: float = inf, progress: Progress = unwatched
) -> Traffic:
    """The outputs between two times, and every label that may be theirs."""
    outputs = Period(cluster, cluster.settings.outputs_topics, since, until, progress)
    return _with_labels(cluster, outputs, since, progress)


def newest_traffic(cluster: Cluster, count: int) -> Traffic:
    """The newest outputs, and every label that may be theirs."""
    outputs = Newest(cluster, cluster.settings.outputs_topics, count)
    return (
        Traffic(outputs) if outputs.since is None else _with_labels(cluster, outputs, outputs.since)
    )


def foreseen_outage(cluster: Cluster, policy: Policy) -> str | None:
    """Says so if a policy would turn most of the newest outputs into dead letters."""
    live = dead = 0
    for batch in Newest(cluster, cluster.settings.outputs_topics, OUTPUTS_JUDGED).batches(policy):
        decided = decide_outputs(policy, batch.records)
        shadowed = sum(map(policy.judge.is_shadowed, decided.models, decided.ids))
        live, dead = live + len(decided.ids) - shadowed, dead + len(decided.rejects)
    if not RecentOutputs(live, dead).outage:
        return None
    return f"This policy cannot read {dead:,} of the newest {live + dead:,} outputs."


@dataclass(frozen=True)
class _Topics:
    cluster: Cluster
    topics: Sequence[str]

    @property
    def name(self) -> str:
        return ", ".join(self.topics)

    def _recorded(self, topic: str, batches: Iterable[list[Message]]) -> Iterator[RecordedBatch]:
        """The ledger's times are not on the input topics, so each record's own stands in."""
        for messages in filter(None, batches):
            records, origins = as_records(messages, self.cluster.decoder), origins_of(messages)
            is_labels = topic in self.cluster.settings.labels_topics
            sent = (as_first_sent if is_labels else as_sent)(origins, records.headers)
            arrivals = origins.timestamps.clip(max=time.time_ns() // 1_000_000)
            yield RecordedBatch(records, sent, arrivals, topic=topic)


@dataclass(frozen=True)
class Period(_Topics):
    """The records that are stamped between two times, in milliseconds since the epoch."""

    since: int
    until: float = inf
    progress: Progress = unwatched
    seen: Counter[str] = field(default_factory=Counter, compare=False)
    """How many records the last reading found `within` the period, and how many `later`."""

    def batches(self, policy: Policy) -> Iterator[RecordedBatch]:
        self.seen.clear()
        for topic in self.topics:
            yield from self._recorded(topic, self._messages(topic))

    def _messages(self, topic: str) -> Iterator[list[Message]]:
        told = partial(self.progress, f"reading {topic}")
        for batch in read_topic(self.cluster, topic, since=self.since, progress=told):
            times = timestamps_of(batch)
            is_due = times <= self.until
            within = list(compress(batch, (is_due & (self.since <= times)).tolist()))
            self.seen.update(within=len(within), later=len(batch) - int(is_due.sum()))
            yield within


@dataclass(frozen=True)
class Newest(_Topics):
    """The newest records over all partitions of all topics, as they stood when first asked for."""

    count: int
    uncommitted: bool = False

    @property
    def since(self) -> int | None:
        """The oldest one's timestamp. None if the topics are empty."""
        return min(self._chosen)[0] if self._chosen else None

    def batches(self, policy: Policy) -> Iterator[RecordedBatch]:
        for topic in self.topics:
            yield from self._recorded(topic, self._messages(topic))

    def _messages(self, topic: str) -> Iterator[list[Message]]:
        if not (unread := {order for order in self._chosen if order[-1] == topic}):
            return
        starts = {number: offset for _, number, offset, _ in sorted(unread, key=lambda o: -o[2])}
        batches = read_topic(self.cluster, topic, offsets=starts, uncommitted=self.uncommitted)
        with closing(batches):
            while unread and (batch := next(batches, None)):
                yield [message for message in batch if _order(message, topic) in unread]
                unread.difference_update(_order(message, topic) for message in batch)

    @cached_property
    def _chosen(self) -> list[Order]:
        """Only their positions are held, so memory does not depend on the size of a record."""
        return heapq.nlargest(self.count, chain.from_iterable(map(self._newest_of, self.topics)))

    def _newest_of(self, name: str) -> list[Order]:
        cluster, count, span = self.cluster, self.count, self.count
        topic = cluster.topic(name)
        while True:
            newest: list[Order] = []
            found: Counter[int] = Counter()
            for batch in read_topic(cluster, name, last=span, uncommitted=self.uncommitted):
                found.update(position(message)[0] for message in batch)
                newest += (_order(message, name) for message in batch)
                if len(newest) > 2 * count:
                    newest = heapq.nlargest(count, newest)
            # Transaction markers take up offsets, so a span can hold fewer records than its length.
            firsts, ends = cluster.offsets(topic, "earliest"), cluster.offsets(topic, "latest")
            if all(found[each] >= count or ends[each] - firsts[each] <= span for each in ends):
                return heapq.nlargest(count, newest)
            span *= 3


def _with_labels(
    cluster: Cluster, outputs: Source, since: int, progress: Progress = unwatched
) -> Traffic:
    settings = cluster.settings
    earliest = max(0, since - settings.label_wait // timedelta(milliseconds=1))
    lifetimes = Lifetimes.of(settings.label_horizon, settings.label_wait)
    labels = Period(cluster, settings.labels_topics, earliest, progress=progress)
    return Traffic(outputs, labels, lifetimes)


def _order(message: Message, topic: str) -> Order:
    return message.timestamp()[1], *position(message), topic
