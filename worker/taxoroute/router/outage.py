"""Whether the routers' newest outputs were dead letters, as their bookmarks tell every reader."""

from taxoroute.figures.recent_outputs import RecentOutputs
from taxoroute.kafka.cluster import Cluster
from taxoroute.router.bookmarks import Bookmarks


def outage_now(cluster: Cluster) -> str | None:
    """Says so if most were. Raises `BrokerError` if the ledger cannot be read."""
    return RecentOutputs.summed(Bookmarks(cluster).summary.outputs).outage
