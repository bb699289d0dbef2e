"""Three brokers, replicated as in production, any one of which may be lost."""

from pathlib import Path

from confluent_kafka.admin import AdminClient

from tests.support.broker import Broker
from tests.support.coordinators import GROUP, TRANSACTION, find_coordinator
from tests.support.waiting import wait_for

REPLICATED = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
}


class Cluster:
    """A context manager; `brokers` maps each node id to its `Broker`."""

    def __init__(self, folder, *, properties=None):
        common = REPLICATED | (properties or {})
        self.brokers = {
            node: Broker(Path(folder) / f"broker-{node}", properties=common | {"node.id": node})
            for node in (1, 2, 3)
        }
        self.bootstrap = ",".join(broker.bootstrap for broker in self.brokers.values())
        voters = ",".join(f"{node}@{broker.controller}" for node, broker in self.brokers.items())
        for broker in self.brokers.values():
            broker.properties["controller.quorum.voters"] = voters
            broker.cluster_id = self.brokers[1].cluster_id

    def __enter__(self):
        try:
            for broker in self.brokers.values():
                broker.launch()
            for broker in self.brokers.values():
                broker.wait_until_up()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for broker in self.brokers.values():
            broker.kill()

    def bring_back(self, broker):
        """Start a dead broker, and wait until another could be lost with no harm."""
        broker.start()
        admin = AdminClient({"bootstrap.servers": broker.bootstrap, "log_level": 0})

        def in_sync():
            topics = admin.list_topics(timeout=30).topics.values()
            return all(
                len(p.isrs) == len(p.replicas) for t in topics for p in t.partitions.values()
            )

        wait_for(in_sync, "every replica to be in sync", timeout=120)

    def leader(self, topic, partition):
        admin = AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 0})
        metadata = admin.list_topics(topic, timeout=30).topics[topic]
        return self.brokers[metadata.partitions[partition].leader]

    def coordinator(self, group):
        """The living `Broker` that coordinates a consumer group."""
        return self._coordinator(group, GROUP)

    def transaction_coordinator(self, transactional_id="any"):
        """Unless `transaction.state.log.num.partitions` is raised, all ids have the same one."""
        return self._coordinator(transactional_id, TRANSACTION)

    def _coordinator(self, key, kind):
        def named():
            living = {("127.0.0.1", b.port): b for b in self.brokers.values() if b.running}
            return living.get(find_coordinator(self.bootstrap, key, kind))

        return wait_for(named, f"a coordinator for {key}")
