"""One stay in the router's consumer group: taking records, and going back for them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from taxoroute.errors import TaxorouteError
from taxoroute.kafka import clients
from taxoroute.kafka.admission import Admission
from taxoroute.kafka.client_thread import ClientThread
from taxoroute.kafka.clients import BrokerError, checked, explain
from taxoroute.kafka.cluster import TIMEOUT_SECONDS, Cluster
from taxoroute.kafka.follower import PartitionKey
from taxoroute.kafka.properties import Properties, gathered_fetches
from taxoroute.logs import BoundedLog, log

_NO_POSITION = (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION)
_REBALANCED = (
    KafkaError.REBALANCE_IN_PROGRESS,
    KafkaError.ILLEGAL_GENERATION,
    KafkaError.UNKNOWN_MEMBER_ID,
    KafkaError.STALE_MEMBER_EPOCH,
    KafkaError._ASSIGNMENT_LOST,
)
_FETCH_WAIT_MS = 30
ANSWER_SECONDS = 2  # For a question that can be asked again.
# `range` gives every topic's first partitions to the same members, and the last may get none.
# It stays on offer, since a member that reads one outputs topic knows no other.
_ACROSS_TOPICS = {"partition.assignment.strategy": "roundrobin,range"}


class RebalancedError(BrokerError):
    """The group has moved on, so a commit surely had no effect."""


class RouterMember:
    """Rebalances happen only inside `consume`."""

    def __init__(self, cluster: Cluster, topics: Iterable[str], fetches: Properties) -> None:
        self._cluster, settings = cluster, cluster.settings
        self.out_of_range = False  # A partition has no valid offset, and is not being read.
        self.may_be_stuck = False  # The client may never begin to read some of its partitions.
        self.revoked = False  # Partitions were taken away during the last `consume`.
        self.reassigned = False  # Partitions were given during it.
        self._log = BoundedLog()
        self._before_revoking: Callable[[], None] | None = None
        spread = _ACROSS_TOPICS if settings.classic_groups and settings.outputs_topics[1:] else {}
        fetches = gathered_fetches(settings, _FETCH_WAIT_MS, fetches)
        self._consumer = clients.group_consumer(
            settings, settings.router_group, {**fetches, **spread}, by_topic=True
        )
        self.admission = Admission(settings, self._consumer, settings.router_group)
        self._consumer.subscribe(
            list(topics),
            on_assign=self._on_assign,
            on_revoke=self._on_revoke,
            on_lost=self._on_lost,
        )

    def consume(self, count: int, wait: float) -> list[Message]:
        self.revoked = self.reassigned = False
        messages = self._consumer.consume(count, wait)
        if faults := list(filter(Message.error, messages)):
            for fault in faults:
                self._note(cast(KafkaError, fault.error()), fault.topic())
            return [message for message in messages if not message.error()]
        return messages

    @contextmanager
    def before_revoking(self, finish: Callable[[], None]) -> Iterator[None]:
        """Within this block, call `finish` while the partitions are still this member's."""
        self._before_revoking = finish
        try:
            yield
        finally:
            self._before_revoking = None

    def group_metadata(self) -> Any | None:
        """What lets the broker refuse this member's offsets once a peer has taken over.

        A client that finds itself evicted forgets its member id, and the broker checks no commit
        that lacks one. So then this gives None, and nothing may be committed.
        """
        metadata = self._consumer.consumer_group_metadata()
        return metadata if self._consumer.memberid() else None

    def rewind(self, ranges: Mapping[PartitionKey, range]) -> dict[PartitionKey, int]:
        """Go back to what is not committed of these offsets, and say where that is.

        A commit that seemed to fail may have happened, and a peer may have routed on from there.
        """
        committed = self.committed(self.positions().keys() & ranges.keys())
        resumed = {key: max(offset, ranges[key].start) for key, offset in committed.items()}
        for key, offset in resumed.items():
            self._seek(TopicPartition(*key, offset))
        return resumed

    def committed(
        self, keys: Iterable[PartitionKey], seconds: float = TIMEOUT_SECONDS
    ) -> dict[PartitionKey, int]:
        """Negative where there is none. It waits for a transaction that holds one of them."""
        places = [TopicPartition(*key) for key in keys]
        try:
            found = checked(self._consumer.committed(places, seconds)) if places else []
        except KafkaException as error:
            raise BrokerError(f"cannot read the committed offsets: {explain(error)}") from None
        return {(each.topic, each.partition): each.offset for each in found}

    def reaches_coordinator(self) -> bool:
        try:
            self.committed([(self._cluster.settings.config_topic, 0)], ANSWER_SECONDS)
        except BrokerError:
            return False
        return True

    def commit(self, offsets: list[TopicPartition]) -> None:
        """Set positions outside a transaction: only for offsets that hold nothing to route."""
        try:
            checked(self._consumer.commit(offsets=offsets, asynchronous=False))
        except KafkaException as error:
            kind = RebalancedError if error.args[0].code() in _REBALANCED else BrokerError
            raise kind(f"cannot set the group's offsets: {explain(error)}") from None

    def positions(self) -> dict[PartitionKey, int]:
        """Negative where nothing has been read since the partition was assigned or rewound."""
        positions = self._consumer.position(self._consumer.assignment())
        return {(each.topic, each.partition): each.offset for each in positions}

    def lag(self, pending: Mapping[PartitionKey, int]) -> dict[PartitionKey, int]:
        """From the ends that the last fetch saw, so it costs no request."""
        lags = {}
        for key, read in self.positions().items():
            position = pending.get(key, read)
            _, end = self._consumer.get_watermark_offsets(TopicPartition(*key), cached=True)
            lags[key] = max(0, end - position) if position >= 0 else 0
        return lags

    def leave(self) -> None:
        ClientThread().close(self._consumer)

    def _seek(self, offset: TopicPartition) -> None:
        try:
            self._consumer.seek(offset)
        except KafkaException as error:
            # Assigned anew and not yet fetching: it will start from the committed offset anyway.
            if error.args[0].code() != KafkaError._STATE:
                cause = explain(error)
                raise BrokerError(f"cannot go back to the committed offsets: {cause}") from None

    def _note(self, error: KafkaError, topic: str | None) -> None:
        if error.code() in _NO_POSITION:
            self.out_of_range = True
            return
        if error.code() == KafkaError.INVALID_SESSION_TIMEOUT:
            raise TaxorouteError(
                "the brokers refuse this session.timeout.ms (max.poll.interval.ms caps it too): "
                "keep within their group.min.session.timeout.ms and group.max.session.timeout.ms, "
                "6000 and 1800000 by default"
            )
        if error.fatal():
            raise KafkaException(error)
        if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            self.admission.forbidden()
        elif not topic and self._consumer.assignment():
            # After it has failed to fetch an assignment's offsets, it does not ask for them again.
            self.may_be_stuck = True
        self._log.error("cannot read the inputs", kind=error.code(), cause=error.str())

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._cluster.resume(consumer, partitions)
        self.admission.granted()
        self.reassigned = True
        names = [f"{each.topic}[{each.partition}]" for each in partitions]
        log.info("partitions assigned", stage="router", partitions=names)

    def _on_revoke(self, _: Consumer, __: list[TopicPartition]) -> None:
        self.revoked = True
        if self._before_revoking:
            self._before_revoking()

    def _on_lost(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._on_revoke(consumer, partitions)
        self.admission.lost()
        log.warning("partitions lost", stage="router")
