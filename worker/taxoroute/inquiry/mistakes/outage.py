"""Whether the newest outputs were routed, for a command that has read the ledger."""

from collections.abc import Iterable

from taxoroute.figures.recent_outputs import RecentOutputs
from taxoroute.figures.windows import SECOND
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.reading import headers_of, read_topic
from taxoroute.router.dead_letters import Rejection

_LETTERS_READ = 2000


def outage_since(cluster: Cluster, since: int, decided: Iterable[tuple[int, int]]) -> str | None:
    """`decided` has the newest seconds, each with its number of live decisions."""
    settings = cluster.settings
    others = {*settings.labels_topics, settings.reassignments_topic}
    tail = read_topic(cluster, settings.dead_letters_topic, since=max(since, 1), last=_LETTERS_READ)
    rows = [(second, count, 0) for second, count in decided]
    rows += [
        (message.timestamp()[1] // SECOND, 0, 1)
        for batch in tail
        for message in batch
        if (cause := Rejection.read(headers_of(message))) and cause.topic not in others
    ]
    return RecentOutputs.of(sorted(rows, reverse=True), slack=1).outage
