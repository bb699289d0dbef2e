"""Moving the router's offsets on purpose: to route a topic again, or to pass over a backlog."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from taxoroute.errors import TaxorouteError
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, Moment, Topic
from taxoroute.kafka.transactions import Transactions
from taxoroute.prose import listed
from taxoroute.router.bookmarks import Bookmarker
from taxoroute.router.offsets import (
    as_positions,
    asking_for_reset,
    stopping_points,
    unknown_stops,
    unread_offsets,
)


class Reset(NamedTuple):
    topic: Topic
    offsets: dict[int, int]
    waiting: int
    """How many offsets will then be routed."""
    again: int | None
    """How many of those were read before, if that is known."""
    passed_over: int


def plan_resets(cluster: Cluster, names: Sequence[str], to: Moment) -> list[Reset]:
    inputs = cluster.topics(cluster.settings.router_topics)
    for name in names:
        if name not in inputs:
            choice = listed(cluster.settings.router_topics)
            raise TaxorouteError(f"{name!r} is no input of the router: choose from {choice}")
        if obstacle := inputs[name].obstacle("Read"):
            raise BrokerError(obstacle)
    points, resets = stopping_points(cluster, (t for t in inputs.values() if t.readable)), []
    # Once the group has any offsets, a topic without them passes for new.
    if not set(names).issuperset(unknown := unknown_stops(cluster, points)):
        raise TaxorouteError(asking_for_reset(cluster, unknown))
    for topic in map(inputs.__getitem__, dict.fromkeys(names)):
        offsets, point = cluster.offsets(topic, to), points.get(topic)
        before = point.offsets if point else {}
        furthest = {number: max(at, before.get(number, 0)) for number, at in offsets.items()}
        waiting, unread, unread_before = (
            unread_offsets(cluster, topic, each) for each in (offsets, furthest, before)
        )
        again = waiting - unread if point else None
        resets.append(Reset(topic, offsets, waiting, again, unread_before - unread))
    return resets


def apply_resets(cluster: Cluster, resets: list[Reset]) -> None:
    positions = as_positions({each.topic: each.offsets for each in resets})
    group, bookmarker = cluster.settings.router_group, Bookmarker.for_command(cluster)
    with closing(Transactions(cluster.settings, name="")) as transactions:
        transactions.open()  # So that a missing right shows before anything has changed.
        try:
            cluster.commit(group, positions)
        except BrokerError as error:
            raise BrokerError(
                f"{error}. Kafka lets them be set only while no router runs: stop them all, and "
                "wait up to 45 s for any that was killed"
            ) from None
        try:
            if bookmarker:
                topics = {each.topic.name: each.topic for each in resets}
                transactions.write([bookmarker.record(group, positions, topics)])
                transactions.commit([])
        except BrokerError as error:
            raise BrokerError(
                f"the offsets have been moved, but not bookmarked: run this again ({error})"
            ) from None
