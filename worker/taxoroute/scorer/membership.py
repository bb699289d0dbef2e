"""Which ledger partitions are this worker's.

The group's member only holds its assignment. A second consumer reads it, because the stores, and
not the group, know where each partition is to start, and one may have to start again at any time.
"""

from collections.abc import Mapping
from contextlib import suppress

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from taxoroute.errors import TaxorouteError
from taxoroute.kafka import clients
from taxoroute.kafka.admission import Admission
from taxoroute.kafka.client_thread import ClientThread
from taxoroute.kafka.clients import BrokerError, explain
from taxoroute.logs import BoundedLog, log
from taxoroute.settings import Settings, spelling

# How long a worker with an instance id may take to restart. KIP-848 brokers allow the same.
_RESTART_MILLISECONDS = 45_000
# By default a group takes five minutes to notice that its topic has grown or was created again.
_WATCH_THE_LEDGER = {"topic.metadata.refresh.interval.ms": 3000, "metadata.max.age.ms": 900_000}


class ScorerMember:
    def __init__(self, settings: Settings) -> None:
        self.partitions: frozenset[int] = frozenset()
        self._settings = settings
        self._shown: Mapping[int, int] = {}
        self._log = BoundedLog()
        properties: dict[str, object] = {**_WATCH_THE_LEDGER}
        if settings.instance_id:
            properties["group.instance.id"] = settings.instance_id
            if settings.classic_groups:
                properties["session.timeout.ms"] = _RESTART_MILLISECONDS
                properties["max.poll.interval.ms"] = _RESTART_MILLISECONDS  # It may be no less.
        self._consumer = clients.group_consumer(settings, settings.scorer_group, properties)
        self.admission = Admission(settings, self._consumer, settings.scorer_group)
        self._consumer.subscribe(
            [settings.ledger_topic],
            on_assign=self._assigned,
            on_revoke=self._revoked,
            on_lost=self._lost,
        )

    def poll(self) -> None:
        """Take part in rebalances. After a `BrokerError` this member is of no more use."""
        try:
            while (message := self._consumer.poll(0)) is not None:
                if error := message.error():
                    self._note(error)
        except KafkaException as error:
            raise BrokerError(f"cannot stay in the scorers' group: {explain(error)}") from None

    def show_progress(self, offsets: Mapping[int, int]) -> None:
        """Commit offsets for tools that watch a group's lag. The scorer never reads them."""
        moved = offsets.items() - self._shown.items()
        if places := [TopicPartition(self._settings.ledger_topic, *each) for each in moved]:
            with suppress(KafkaException):
                self._consumer.commit(offsets=places, asynchronous=True)
        self._shown = offsets

    def close(self) -> None:
        ClientThread().close(self._consumer)

    def _note(self, error: KafkaError) -> None:
        settings = self._settings
        if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            self.admission.forbidden()
        if error.code() != KafkaError._FATAL:
            self._log.warning(
                "the scorers' group has a fault", kind=error.code(), cause=error.str()
            )
        elif settings.classic_groups and settings.instance_id:
            raise TaxorouteError(
                f"another worker has taken over as {settings.instance_id}: "
                f"give each its own {spelling('instance_id')} ({error.str()})"
            )
        else:  # Under KIP-848, a killed worker's instance id stays taken until its session ends.
            raise KafkaException(error)

    def _assigned(self, member: Consumer, added: list[TopicPartition]) -> None:
        idle = [TopicPartition(each.topic, each.partition, OFFSET_END) for each in added]
        member.incremental_assign(idle)
        member.pause(idle)
        self.partitions |= {each.partition for each in added}
        self.admission.granted()
        log.info("partitions assigned", stage="scorer", partitions=sorted(self.partitions))

    def _revoked(self, _: Consumer, removed: list[TopicPartition]) -> None:
        self.partitions -= {each.partition for each in removed}

    def _lost(self, member: Consumer, removed: list[TopicPartition]) -> None:
        self._revoked(member, removed)
        self.admission.lost()
        log.warning("partitions lost", stage="scorer")
