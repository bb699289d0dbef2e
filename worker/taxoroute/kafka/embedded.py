"""librdkafka's own in-process broker, for the demo: no Java and no Docker.

It is not Kafka, and proves nothing about delivery. It shows open and aborted transactions to
every reader, forgets the offsets sent with a transaction, fences nobody and keeps only 5 MiB a
partition. The differences that the worker must work around are all here.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from taxoroute.kafka.cluster import Cluster, Moment, Topic, TopicSpec
from taxoroute.settings import Settings

_SESSION_MILLISECONDS = 4000


@contextmanager
def embedded_cluster(settings: Settings) -> Iterator[Cluster]:
    """Run the broker on loopback. The cluster's `settings` are these, pointed at it."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    try:
        [broker] = host.list_topics(timeout=10).brokers.values()
        address = f"{broker.host}:{broker.port}"
        properties = {
            # The broker never answers a waiting fetch early, so the wait is added to every latency.
            "fetch.wait.max.ms": "50",
            # It is suspended along with its clients, which must not give up on a record meanwhile.
            "message.timeout.ms": "0",
            # A member that returns waits almost this long to be let in again.
            "session.timeout.ms": str(_SESSION_MILLISECONDS),
        }
        yield _EmbeddedCluster(replace(settings, bootstrap_servers=address, kafka=properties), host)
    finally:
        host.close()


class _EmbeddedCluster(Cluster):
    describes_groups = False

    def __init__(self, settings: Settings, host: Producer) -> None:
        self._host = host
        self._committed: dict[tuple[str, int], TopicPartition] = {}
        self._configs: dict[str, dict[str, str]] = {}
        super().__init__(settings)

    def _connect(self) -> None:
        """It names no controller, so requests to describe it, or its topics, time out."""

    def topics(self, names: Iterable[str]) -> dict[str, Topic]:
        known = self._host.list_topics(timeout=10).topics  # Asking by name would create the topic.
        return {
            name: Topic(
                name,
                name,
                len(known[name].partitions),
                readable=True,
                writable=True,
                broker_id=name,
            )
            if name in known
            else Topic(name)
            for name in names
        }

    def reach_leaders(self, names: Iterable[str]) -> None:
        """It is in this very process."""

    def create(self, specs: Iterable[TopicSpec]) -> dict[str, KafkaError]:
        """It ignores requests to create a topic, but makes one, of four partitions, when asked."""
        for spec in specs:
            self._host.list_topics(spec.name, timeout=10)
            self._configs[spec.name] = dict(spec.config)
        return {}

    def configs(self, names: Iterable[str]) -> dict[str, dict[str, str]]:
        """Asking for them times out, so it gives those that the topics were created with."""
        return {name: self._configs[name] for name in names if name in self._configs}

    def offsets(self, topic: Topic, at: Moment) -> dict[int, int]:
        """It cannot search by time, and a tuner would pass over all that came before it started."""
        return super().offsets(topic, "earliest" if isinstance(at, int) else at)

    def note_commit(self, offsets: list[TopicPartition]) -> None:
        """It forgets them, so a router that rejoined its group would route everything again."""
        for each in offsets:
            key = each.topic, each.partition
            if each.offset >= self._committed.get(key, each).offset:  # Else it is one it kept.
                self._committed[key] = each

    def routed_to(self, topic: Topic) -> dict[int, int]:
        noted = self._committed.copy().values()
        return {each.partition: each.offset for each in noted if each.topic == topic.name}

    def resume(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        known = self._committed
        consumer.assign([known.get((each.topic, each.partition), each) for each in assigned])
