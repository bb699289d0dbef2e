"""Which of the input topics the router reads just now, and why not the others."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.kafka.follower import PartitionKey
from taxoroute.logs import log
from taxoroute.router.offsets import stopping_points, unasked_backlog

_RECHECK_SECONDS = 3


class Subscription:
    """One topic that cannot be read stops no other. If it holds outputs, the router is unready."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._settings = settings = cluster.settings
        self.topics: dict[str, Topic] = {}  # As `choose` found them.
        self._obstacles: dict[str, str] = {}
        # Outputs topics that may hold a backlog which nobody asked for. A lone one cannot, since
        # the router gets no further than its starting point until that topic has offsets.
        self._unbegun = set(settings.outputs_topics if settings.outputs_topics[1:] else ())
        self._held: dict[str, str] = {}  # Those that do, each with the remedy.
        self._next_recheck = 0.0

    @property
    def obstacle(self) -> str | None:
        """Why some outputs are not being routed."""
        causes = filter(None, map(self._obstacles.get, self._settings.outputs_topics))
        return "; ".join(causes) or None

    @property
    def reassignments_obstacle(self) -> str | None:
        return self._obstacles.get(self._settings.reassignments_topic)

    def choose(self) -> list[str]:
        """The topics to subscribe to. Raises if no outputs topic is among them."""
        outputs = self._settings.outputs_topics
        self.topics = topics = self._cluster.topics(self._settings.router_topics)
        causes = {name: topic.obstacle("Read") for name, topic in topics.items()}
        self._held = self._backlogs()
        causes |= self._held
        self._obstacles = {name: cause for name, cause in causes.items() if cause}
        if all(name in self._obstacles for name in outputs):
            raise BrokerError(self.obstacle)
        for name, cause in self._obstacles.items():
            if name in outputs:
                log.error("routing without one of the outputs topics", topic=name, cause=cause)
            elif name == self._settings.reassignments_topic:
                log.warning("routing without reassignments", topic=name, cause=cause)
            else:
                log.warning("routing without labels", topic=name, cause=cause)
        return [name for name in topics if name not in self._obstacles]

    def outdated(self) -> bool:
        """Whether an input was created, replaced, grown or forbidden since `choose`."""
        topics = self._cluster.topics(self._settings.router_topics)
        for name, before in self.topics.items():
            if before.exists and topics[name].id != before.id and not topics[name].hidden:
                log.error("an input topic was deleted, with all not yet routed", topic=name)
        return topics != self.topics

    def check_leaders(self) -> None:
        """Raise if this router is cut off from a broker that it needs. Labels can wait."""
        settings = self._settings
        needed = (*settings.outputs_topics, settings.reassignments_topic, settings.ledger_topic)
        self._cluster.reach_leaders(needed)

    def begun_by_peer(self) -> bool:
        """Whether a topic that was left unread for want of `--start` needs it no longer."""
        if not self._held or time.monotonic() < self._next_recheck:
            return False
        self._next_recheck = time.monotonic() + _RECHECK_SECONDS
        group = self._settings.router_group
        with suppress(BrokerError):  # A fault of that topic must not stall the others.
            return any(self._cluster.committed(group, self.topics[name]) for name in self._held)
        return False

    def status(self, lag: Mapping[PartitionKey, int]) -> dict[str, Any]:
        """`lag` has the partitions that this worker owns."""
        outputs = self._settings.outputs_topics
        counts = {name: topic.partitions for name, topic in self.topics.items()}
        inputs = [
            {
                "topic": name,
                "kind": "outputs" if name in outputs else "labels",
                "partition_count": counts.get(name, 0),
                "partitions": sorted(number for topic, number in lag if topic == name),
                "lag": sum(behind for (topic, _), behind in lag.items() if topic == name),
                "obstacle": self._obstacles.get(name),
            }
            for name in self._settings.input_topics
        ]
        return {
            "lag": sum(lag.values()),
            "partitions": sorted(number for topic, number in lag if topic in outputs),
            "outputs_partitions": sum(counts.get(name, 0) for name in outputs),
            "inputs": inputs,
            "reassignments_obstacle": self.reassignments_obstacle,
        }

    def _backlogs(self) -> dict[str, str]:
        """A topic that is once found missing, empty or begun may be read from then on."""
        cluster, found = self._cluster, {}
        for topic in [self.topics[name] for name in self._unbegun]:
            if topic.readable:
                begun = stopping_points(cluster, [topic])
                if backlog := None if begun else unasked_backlog(cluster, topic):
                    found[topic.name] = f"{backlog} It takes effect when a router starts."
                    continue
            elif topic.exists or topic.hidden:
                continue
            self._unbegun.remove(topic.name)
        return found
