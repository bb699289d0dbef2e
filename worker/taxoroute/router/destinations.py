"""What the router's topics can take just now.

A write to a topic that is missing, forbidden or too small fails a whole transaction, slowly, and
Kafka does not say which topic it was. So the router asks first.
"""

import time
from contextlib import suppress
from dataclasses import dataclass, field

from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.kafka.topics import size_limit
from taxoroute.ledger import NewerLedgerError
from taxoroute.ledger.reader import LedgerReader
from taxoroute.logs import log

_RECHECK_SECONDS = 3


@dataclass(frozen=True)
class Destinations:
    limits: dict[str, int]  # Each topic's max.message.bytes.
    obstacles: dict[str, str]  # Why a topic cannot be written at all.
    ledger_partitions: int
    lacking: dict[str, str] = field(default_factory=dict)  # The obstacles of optional topics.
    partitions: dict[str, int] = field(default_factory=dict)  # Each topic's count.


class DestinationMonitor:
    def __init__(self, cluster: Cluster) -> None:
        self.latest = Destinations({}, {}, 0)
        self._cluster = cluster
        self.ledger = Topic(cluster.settings.ledger_topic)
        self._optional: frozenset[str] = frozenset()
        self._next_check = 0.0

    def check(self, names: frozenset[str], optional: frozenset[str]) -> Destinations:
        """The state of these topics, which include the ledger, a few seconds old at most."""
        changed = names != self.latest.limits.keys() or optional != self._optional
        if changed or time.monotonic() > self._next_check:
            self._optional = optional
            return self._survey(names)
        return self.latest

    def confirm(self, destinations: Destinations) -> bool:
        """Ask again now, so that no record becomes a dead letter after its topic was mended."""
        return self._survey(frozenset(destinations.limits)) == destinations

    def doubt(self) -> None:
        """Make the next check a fresh one."""
        self._next_check = 0.0

    def _survey(self, names: frozenset[str]) -> Destinations:
        settings = self._cluster.settings
        topics = self._cluster.topics(names)
        configs = self._cluster.configs(name for name in names if topics[name].exists)
        obstacles = {name: why for name in names if (why := topics[name].obstacle("Write"))}
        for name in (settings.ledger_topic, settings.dead_letters_topic, *self._optional):
            if "compact" in configs.get(name, {}).get("cleanup.policy", ""):
                obstacles[name] = f"topic {name} is compacted: set cleanup.policy=delete"
        limits = {name: size_limit(configs.get(name, {}), settings) for name in names}
        partitions = self._ledger_partitions(topics[settings.ledger_topic])
        before = self.latest
        for name in ((before.obstacles | before.lacking).keys() & names) - obstacles.keys():
            log.info("a topic can be written again", topic=name)
        lacking = {name: obstacles.pop(name) for name in self._optional & obstacles.keys()}
        for name, cause in obstacles.items() - before.obstacles.items():
            log.error("a topic cannot be written", topic=name, cause=cause)
        for name, cause in lacking.items() - before.lacking.items():
            log.warning("routing without an optional topic", topic=name, cause=cause)
        counts = {name: topic.partitions for name, topic in topics.items()}
        self.latest = Destinations(limits, obstacles, partitions, lacking, counts)
        self._next_check = time.monotonic() + _RECHECK_SECONDS
        if before.ledger_partitions not in (0, partitions):
            # The open transaction must not commit: it has hashed ids by the old count.
            raise BrokerError(f"{settings.ledger_topic} now has {partitions} partitions")
        return self.latest

    def _ledger_partitions(self, ledger: Topic) -> int:
        """The count to hash ids by: the one that the ledger began with."""
        known = self.ledger
        if not ledger.exists or (ledger.id, ledger.partitions) == (known.id, known.partitions):
            return self.latest.ledger_partitions
        if known.exists and ledger.id != known.id:
            log.error(
                "the ledger was deleted and created again: earlier decisions cannot be scored",
                topic=ledger.name,
            )
        count = recorded_partitions(self._cluster) or ledger.partitions
        if count > ledger.partitions:
            raise BrokerError(
                f"the records of {ledger.name} were written for {count} partitions, and it has "
                f"{ledger.partitions}: give it {count}, or delete it and create it again"
            )
        if count < ledger.partitions:
            log.error(
                "the ledger's partition count has grown: ids stay hashed by the first count, "
                "so that labels still meet their decisions, and the new partitions stay empty",
                topic=ledger.name,
                partitions=ledger.partitions,
                hashed_by=count,
            )
        self.ledger = ledger
        return count


def recorded_partitions(cluster: Cluster) -> int | None:
    with suppress(NewerLedgerError):  # Routing goes on, and the scorer reports it.
        return LedgerReader(cluster).hashed_by()
    return None
