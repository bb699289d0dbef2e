"""Outputs that no router has read. The live answer of a ticket that looks unrouted may be one."""

import time
from contextlib import closing

from taxoroute.errors import TaxorouteError
from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.kafka.reading import read_topic
from taxoroute.router.offsets import routed_offsets

_PAUSE_SECONDS = 0.25


class RouterBehindError(TaxorouteError):
    """The ledger cannot tell yet which tickets are unrouted."""


class WaitingOutputs:
    """Of those that the outputs topics hold when this is made."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.as_of = int(time.time() * 1000)
        topics = cluster.topics(cluster.settings.outputs_topics).values()
        present = [topic for topic in topics if topic.exists or topic.hidden]
        for topic in present:
            topic.require("Read")
        self._ends = {topic: cluster.offsets(topic, "latest") for topic in present}

    def topics(self) -> list[str]:
        """Those that still hold some."""
        return [topic.name for topic in self._ends if self._holds_any(topic)]

    def wait(self, seconds: float) -> None:
        """Until a router has read them all. Raises `RouterBehindError` if that takes longer."""
        deadline = time.monotonic() + seconds
        while names := self.topics():
            if time.monotonic() >= deadline:
                raise RouterBehindError(
                    f"no router has yet read all of {', '.join(names)}, where the live answer of "
                    "a ticket may be waiting. It would then be delivered twice, so nothing was "
                    "sent. Try again later; `taxoroute doctor` says how far the router is behind"
                )
            time.sleep(_PAUSE_SECONDS)

    def _holds_any(self, topic: Topic) -> bool:
        """Offsets alone cannot tell, since a sender's transaction markers take some too."""
        cluster, ends = self._cluster, self._ends[topic]
        routed = routed_offsets(cluster, topic)
        starts = {each: at for each, end in ends.items() if (at := routed.get(each, 0)) < end}
        if not starts:
            return False
        unread = read_topic(cluster, topic.name, offsets=starts, before=ends, batch_size=1)
        with closing(unread):
            return any(unread)
