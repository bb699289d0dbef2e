"""What the brokers say of replicas and consumer groups. The worker itself never asks."""

from collections.abc import Iterable
from concurrent.futures import wait
from contextlib import suppress
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AclOperation  # type: ignore[attr-defined]

from taxoroute.kafka.admin import Admin
from taxoroute.kafka.clients import BrokerError, explain
from taxoroute.kafka.cluster import TIMEOUT_SECONDS, Cluster, Topic
from taxoroute.kafka.coordinator import once_elected

# librdkafka can crash when a request to a group's coordinator times out, so we give up first.
_NEVER_SECONDS = 3600


class Replication(NamedTuple):
    """Of a topic's worst partition."""

    replicas: int
    in_sync: int


class GroupState(NamedTuple):
    joinable: bool
    members: int


class Brokers:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._admin = Admin(cluster.settings)
        self._awaited_election = False

    def count(self) -> int:
        return self._cluster.brokers

    def replication(self, existing: Iterable[str]) -> dict[str, Replication]:
        topics = TopicCollection(list(existing))
        answers = self._admin.client.describe_topics(topics, request_timeout=TIMEOUT_SECONDS)
        found = {}
        for name, answer in answers.items():
            partitions = self._admin.result(answer, f"describe topic {name}").partitions
            found[name] = Replication(
                min(len(each.replicas) for each in partitions),
                min(len(each.isr) if each.leader else 0 for each in partitions),
            )
        return found

    def group(self, name: str) -> GroupState:
        self._await_election(name)
        try:
            group = once_elected(lambda: self._describe_group(name))
        except KafkaException as error:
            code = error.args[0].code()
            if code in (KafkaError.GROUP_AUTHORIZATION_FAILED, KafkaError.GROUP_ID_NOT_FOUND):
                return GroupState(joinable=code == KafkaError.GROUP_ID_NOT_FOUND, members=0)
            cause = f"{explain(error)} ({error.args[0].name()})"  # The words can be empty.
            raise BrokerError(f"cannot describe group {name}: {cause}") from None
        allowed = group.authorized_operations  # None or empty from brokers that do not tell.
        return GroupState(not allowed or AclOperation.READ in allowed, len(group.members))

    def _await_election(self, group: str) -> None:
        """On a new cluster the admin client soon stops looking for a coordinator.

        A consumer keeps looking. Sending the admin's request again can deadlock its shutdown.
        """
        if not self._awaited_election:
            self._awaited_election = True
            with suppress(BrokerError):  # Describing the group tells more of what is wrong.
                any_topic = Topic(self._cluster.settings.config_topic, partitions=1)
                self._cluster.committed(group, any_topic)

    def _describe_group(self, name: str) -> Any:
        answer = self._admin.client.describe_consumer_groups(
            [name], include_authorized_operations=True, request_timeout=_NEVER_SECONDS
        )[name]
        if not wait([answer], TIMEOUT_SECONDS).done:
            raise BrokerError(
                f"cannot describe group {name}: its coordinator does not answer. Check the "
                "brokers. With under three of them, lower their offsets.topic.replication.factor"
            )
        return answer.result()
