"""How much a topic brings within the label horizon, from its offsets and its newest records."""

import math
import time
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import closing
from datetime import timedelta
from typing import Generic, NamedTuple, TypeVar

from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.follower import position
from taxoroute.kafka.reading import as_records, read_topic
from taxoroute.messages import Records
from taxoroute.policy import Policy

_SAMPLE = 5000
_SHORTEST = timedelta(hours=1)  # A file that was just sent says nothing of a rate.

Kind = TypeVar("Kind")


class Rate(NamedTuple, Generic[Kind]):
    per_horizon: dict[Kind, float]
    period: timedelta
    """What it was measured over."""


def together(rates: Collection[Rate[Kind]]) -> Rate[Kind]:
    """Of several topics."""
    kinds = dict.fromkeys(kind for rate in rates for kind in rate.per_horizon)
    sums = {kind: sum(rate.per_horizon.get(kind, 0) for rate in rates) for kind in kinds}
    return Rate(sums, min(rate.period for rate in rates))


def measure(
    cluster: Cluster,
    name: str,
    count: Callable[[Records], Counter[Kind]],
    policy: Policy | None = None,
) -> Rate[Kind] | None:
    """`count` sorts records into kinds. None if the topic has not flowed for long enough."""
    topic, horizon = cluster.topic(name), cluster.settings.label_horizon
    now = time.time()
    starts = cluster.offsets(topic, max(int((now - horizon.total_seconds()) * 1000), 1))
    ends, period = cluster.offsets(topic, "latest"), horizon
    if starts == cluster.offsets(topic, "earliest"):  # The topic is younger, or keeps less.
        busiest = max(ends, key=lambda number: ends[number] - starts[number])
        with closing(read_topic(cluster, name, offsets={busiest: starts[busiest]})) as batches:
            first = next(batches, None)
        age = now - first[0].timestamp()[1] / 1000 if first else 0
        period = min(timedelta(seconds=age), horizon)
    if period < min(_SHORTEST, horizon / 4):
        return None

    last, counts = math.ceil(_SAMPLE / topic.partitions), Counter[Kind]()
    froms = {number: max(start, ends[number] - last) for number, start in starts.items()}
    for batch in read_topic(cluster, name, offsets=froms, policy=policy):
        counts += count(
            as_records([m for m in batch if position(m)[1] < ends[position(m)[0]]], cluster.decoder)
        )
    # By offsets and not by records, since transaction markers take offsets too.
    whole, sampled = (sum(ends.values()) - sum(each.values()) for each in (starts, froms))
    scale = whole / max(sampled, 1) * (horizon / period)
    return Rate({kind: number * scale for kind, number in counts.items()}, period)
