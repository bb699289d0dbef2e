"""Where a router goes on in a partition whose offset Kafka has forgotten, or no longer has."""

from collections.abc import Callable

from confluent_kafka import TopicPartition

from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.logs import log
from taxoroute.router.bookmarks import Bookmarks, Stop
from taxoroute.router.membership import RebalancedError, RouterMember
from taxoroute.router.offsets import Starts

OnLost = Callable[[str, int], None]
"""Is given a topic, and how many of its offsets were deleted unread."""


def reposition(cluster: Cluster, member: RouterMember, starts: Starts, on_lost: OnLost) -> None:
    """Commit the nearest offset that exists for each of the member's partitions that has none."""
    committed = member.committed(member.positions())
    topics = [t for t in cluster.topics(name for name, _ in committed).values() if t.readable]
    bookmarks = Bookmarks(cluster) if min(committed.values(), default=0) < 0 else None
    for topic in topics:
        own = {number: at for (name, number), at in committed.items() if name == topic.name}
        past = bookmarks.stop(cluster.settings.router_group, topic) if bookmarks else None
        if past is None and topic in starts:
            past = Stop(topic.id, topic.partitions, starts[topic])
        _go_on(cluster, member, topic, own, past, on_lost)


def _go_on(
    cluster: Cluster,
    member: RouterMember,
    topic: Topic,
    committed: dict[int, int],
    past: Stop | None,
    on_lost: OnLost,
) -> None:
    firsts, ends = cluster.offsets(topic, "earliest"), cluster.offsets(topic, "latest")
    for number in sorted(committed.keys() & firsts.keys()):
        offset = kept = committed[number]
        if kept < 0:
            offset = past.offsets.get(number, 0) if past else firsts[number]
        if (nearest := min(max(offset, firsts[number]), ends[number])) == kept:
            continue
        facts, lost = {"topic": topic.name, "partition": number, "resumed_at": nearest}, 0
        if nearest > offset:
            log.error("input was deleted before it was routed", **facts, committed=offset)
            lost = nearest - offset
        elif nearest < offset:
            log.error("an input partition was cut short", **facts, committed=offset)
        elif past and number in past.offsets:
            log.warning("Kafka had forgotten an offset, and the router has restored it", **facts)
        elif past and past.replaced and not number:
            log.error("an input topic was created again, and lost all that it held unread", **facts)
            lost = 1  # How much that was went with the topic.
        else:
            log.info("reading a partition for the first time", **facts)
        try:
            member.commit([TopicPartition(topic.name, number, nearest)])
        except RebalancedError:
            lost = 0  # Its next owner finds the same gap. Any other failure may have hidden it.
            raise
        finally:
            on_lost(topic.name, lost)
