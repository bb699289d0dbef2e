"""Choosing one worker of many: the group member that is assigned the config topic."""

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from taxoroute.kafka import clients
from taxoroute.kafka.admission import Admission
from taxoroute.kafka.client_thread import ClientThread
from taxoroute.kafka.clients import BrokerError, explain
from taxoroute.settings import Settings


class Election:
    """A frozen worker may wake up believing that it has won, so this alone excludes nobody."""

    def __init__(self, settings: Settings, group: str) -> None:
        self.won = False
        self._group = group
        self._consumer = clients.group_consumer(settings, group)
        self.admission = Admission(settings, self._consumer, group)
        self._consumer.subscribe(
            [settings.config_topic],
            on_assign=self._assigned,
            on_revoke=self._revoked,
            on_lost=self._lost,
        )

    def poll(self, seconds: float = 0) -> bool:
        """Take part in rebalances, and say whether this worker is the one."""
        try:
            error = (message := self._consumer.poll(seconds)) is not None and message.error()
            if error and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                self.admission.forbidden()
            if error and error.fatal():
                raise KafkaException(error)
        except KafkaException as fault:
            raise BrokerError(f"cannot stay in group {self._group}: {explain(fault)}") from None
        return self.won

    def close(self) -> None:
        ClientThread().close(self._consumer)

    def _assigned(self, member: Consumer, added: list[TopicPartition]) -> None:
        idle = [TopicPartition(each.topic, each.partition, OFFSET_END) for each in added]
        member.incremental_assign(idle)
        member.pause(idle)
        self.won |= any(each.partition == 0 for each in added)
        self.admission.granted()

    def _revoked(self, _: Consumer, removed: list[TopicPartition]) -> None:
        self.won &= all(each.partition != 0 for each in removed)

    def _lost(self, member: Consumer, removed: list[TopicPartition]) -> None:
        """As in an outage. Then nobody may be acting, so this worker is no mere standby."""
        self._revoked(member, removed)
        self.admission.lost()
