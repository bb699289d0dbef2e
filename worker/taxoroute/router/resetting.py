"""Moving the router's offsets on purpose: to route a topic again, or to pass over a backlog."""

from collections.abc import Iterable
from typing import NamedTuple

from taxoroute.errors import TaxorouteError
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, Moment, Topic
from taxoroute.prose import listed
from taxoroute.router.offsets import as_positions, stopping_points, unread_offsets


class Reset(NamedTuple):
    topic: Topic
    offsets: dict[int, int]
    waiting: int
    """How many offsets will then be routed."""
    again: int | None
    """How many of those were read before, if that is known."""
    passed_over: int


def plan_resets(cluster: Cluster, names: Iterable[str], to: Moment) -> list[Reset]:
    inputs, topics = cluster.settings.router_topics, cluster.topics(names)
    for name, topic in topics.items():
        if name not in inputs:
            raise TaxorouteError(
                f"{name!r} is no input of the router: choose from {listed(inputs)}"
            )
        if obstacle := topic.obstacle("Read"):
            raise BrokerError(obstacle)
    points, resets = stopping_points(cluster, topics.values()), []
    for _, topic in sorted(topics.items()):
        offsets, point = cluster.offsets(topic, to), points.get(topic)
        before = point.offsets if point else {}
        furthest = {number: max(at, before.get(number, 0)) for number, at in offsets.items()}
        waiting, unread, unread_before = (
            unread_offsets(cluster, topic, each) for each in (offsets, furthest, before)
        )
        again = waiting - unread if point else None
        resets.append(Reset(topic, offsets, waiting, again, unread_before - unread))
    return resets


def apply_resets(cluster: Cluster, resets: Iterable[Reset]) -> None:
    positions = as_positions({each.topic: each.offsets for each in resets})
    try:
        cluster.commit(cluster.settings.router_group, positions)
    except BrokerError as error:
        raise BrokerError(
            f"{error}. Kafka lets them be set only while no router runs: stop them all, and wait "
            "up to 45 s for any that was killed"
        ) from None
