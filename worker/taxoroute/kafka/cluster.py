"""Questions to the brokers about topics, offsets and groups."""

import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing, contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from confluent_kafka import (
    OFFSET_INVALID,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclOperation,
    ConfigResource,
    NewTopic,
    OffsetSpec,
)

from taxoroute.kafka import clients
from taxoroute.kafka.admin import TIMEOUT_SECONDS as TIMEOUT_SECONDS
from taxoroute.kafka.admin import Admin
from taxoroute.kafka.clients import BrokerError, checked, refused
from taxoroute.kafka.coordinator import once_elected
from taxoroute.kafka.topic_marks import TopicMarks
from taxoroute.messages.encodings import JSON_ONLY, Decoder
from taxoroute.problems import Command, Problem, ProblemKind
from taxoroute.registry import RegistryEncoding
from taxoroute.settings import Settings

_CREATE_SECONDS = 30
_NEW_LEADER_SECONDS = 2
_TIMED_ANSWERS = 8
# A broker that has gone silent keeps its connection, and so its place, until this runs out.
_ADMIN = {"socket.timeout.ms": TIMEOUT_SECONDS * 1000}
_MISSING = KafkaError.UNKNOWN_TOPIC_OR_PART
_DENIED = KafkaError.TOPIC_AUTHORIZATION_FAILED
_NO_CONFIGS = (
    _MISSING,
    _DENIED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.INVALID_REQUEST,
    KafkaError.POLICY_VIOLATION,
    KafkaError.UNSUPPORTED_VERSION,
    KafkaError._UNSUPPORTED_FEATURE,
)
_NO_ID = "A" * 22  # Sixteen zero bytes.

Moment = Literal["earliest", "latest"] | int  # An int is milliseconds since the epoch.


@dataclass(frozen=True)
class Topic:
    """A topic as this user finds it. One that is missing or hidden has no partitions."""

    name: str
    id: str = ""  # Changes when the topic is deleted and created again.
    partitions: int = 0
    hidden: bool = False  # ACLs do not even let this user ask whether it exists.
    readable: bool = False
    writable: bool = False
    rights_assumed: bool = False  # The cluster does not tell them.
    broker_id: str = ""  # The same for commands and workers, even where `id` is a mark.

    @property
    def lacks_id(self) -> bool:
        return self.broker_id == _NO_ID

    @property
    def exists(self) -> bool:
        return self.partitions > 0

    def problem(self, to: Literal["Read", "Write"]) -> Problem | None:
        """Why the topic cannot be used so, with the remedy."""
        if self.readable if to == "Read" else self.writable:
            return None
        if self.exists or self.hidden:
            return Problem(f"topic {self.name} is forbidden", f": grant this user {to} on it")
        advice = ": create it, as ", Command("topics create"), " does"
        return Problem(f"topic {self.name} does not exist", *advice, kind=ProblemKind.MISSING_TOPIC)

    def obstacle(self, to: Literal["Read", "Write"]) -> str | None:
        """The problem in a terminal's words, for a log or a status."""
        problem = self.problem(to)
        return str(problem) if problem else None

    def require(self, to: Literal["Read", "Write"]) -> None:
        if problem := self.problem(to):
            raise BrokerError(problem)


@dataclass(frozen=True)
class TopicSpec:
    """A topic to create."""

    name: str
    partitions: int
    config: Mapping[str, str] = field(default_factory=dict)
    replicas: int | None = None  # By default, the broker chooses.


def _decoding(settings: Settings) -> tuple[RegistryEncoding | None, Decoder]:
    registry = RegistryEncoding(settings.registry) if settings.registry else None
    return registry, Decoder([registry]) if registry else JSON_ONLY


class Cluster:
    """Connects at once. Every method raises `BrokerError` rather than wait for long.

    Threads may share one.
    """

    describes_groups = True

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.registry, self.decoder = _decoding(settings)
        """For the records of the outputs and labels topics, and for one thread."""
        self.brokers = 1  # How many there were on connecting.
        self._answer_seconds: deque[float] = deque(maxlen=_TIMED_ANSWERS)
        self._admin = Admin(settings, _ADMIN)
        self._marks: TopicMarks | None = None
        self._connect()

    @property
    def round_trip(self) -> float:
        """In seconds: the quickest of the latest answers about topics."""
        return min(self._answer_seconds.copy(), default=0)

    def with_own_decoder(self) -> Self:
        """For another thread that decodes records."""
        twin = copy(self)
        twin.registry, twin.decoder = _decoding(self.settings)
        return twin

    def mark_topics(self) -> None:
        """Where the cluster has no ids, give each topic that a worker reads a mark as its `id`."""
        self._marks = TopicMarks(self.settings)

    def topic(self, name: str) -> Topic:
        return self.topics([name])[name]

    def topics(self, names: Iterable[str]) -> dict[str, Topic]:
        began = time.monotonic()
        topics = {name: self._topic(name, each) for name, each in self._describe(names).items()}
        self._answer_seconds.append(time.monotonic() - began)
        return self._with_marks(topics)

    def reach_leaders(self, names: Iterable[str]) -> None:
        """Raise if a broker that leads part of these topics does not answer this process.

        A consumer that is cut off from it would only seem to have nothing to read.
        """
        led = {
            each.leader.id: TopicPartition(name, each.id)
            for name, answer in self._describe(names).items()
            if not self._admin.refusal(answer, f"describe topic {name}", _MISSING, _DENIED)
            for each in answer.result().partitions
            if each.leader
        }
        if led:
            self._list_offsets(led.values(), "latest")

    def configs(self, names: Iterable[str]) -> dict[str, dict[str, str]]:
        """The settings of each topic, leaving out those that are missing or may not be read.

        A cluster may show only some of a topic's settings.
        """
        resources = [ConfigResource(ConfigResource.Type.TOPIC, name) for name in set(names)]
        if not resources:
            return {}
        answers = self._admin.client.describe_configs(resources, request_timeout=TIMEOUT_SECONDS)
        return {
            resource.name: {key: each.value for key, each in answer.result().items() if each.value}
            for resource, answer in answers.items()
            if not self._admin.refusal(answer, f"describe topic {resource.name}", *_NO_CONFIGS)
        }

    def create(self, specs: Iterable[TopicSpec]) -> dict[str, KafkaError]:
        """Give the refusals, by topic."""
        topics = [
            NewTopic(spec.name, spec.partitions, spec.replicas or -1, config=dict(spec.config))
            for spec in specs
        ]
        answers = self._admin.client.create_topics(
            topics, request_timeout=_CREATE_SECONDS, operation_timeout=_CREATE_SECONDS
        )
        errors = {name: self._admin.error_of(answers[name], _CREATE_SECONDS) for name in answers}
        exists = KafkaError.TOPIC_ALREADY_EXISTS
        return {name: error for name, error in errors.items() if error and error.code() != exists}

    def offsets(self, topic: Topic, at: Moment) -> dict[int, int]:
        """The first offset at or after a moment, by partition. The end counts open transactions."""
        # Taken first, so that a record that arrives meanwhile is not passed over.
        ends = self.offsets(topic, "latest") if isinstance(at, int) else {}
        places = [TopicPartition(topic.name, number) for number in range(topic.partitions)]
        found = self._list_offsets(places, at)
        return ends | {place.partition: offset for place, offset in found.items() if offset >= 0}

    def committed(self, group: str, topic: Topic) -> dict[int, int]:
        """The group's offsets by partition, leaving out the partitions that have none."""
        places = [TopicPartition(topic.name, number) for number in range(topic.partitions)]
        if not places:
            return {}
        with self._outside(group, "read") as consumer:
            found = once_elected(lambda: checked(consumer.committed(places, TIMEOUT_SECONDS)))
        return {each.partition: each.offset for each in found if each.offset >= 0}

    def routed_to(self, topic: Topic) -> dict[int, int]:
        return self.committed(self.settings.router_group, topic)

    def commit(self, group: str, places: list[TopicPartition]) -> None:
        """Set the offsets of a group that has no members."""
        with self._outside(group, "set") as consumer:
            once_elected(lambda: checked(consumer.commit(offsets=places, asynchronous=False)))

    def note_commit(self, offsets: list[TopicPartition]) -> None:
        """Hear of the offsets that a transaction committed. Kafka itself keeps them."""

    def resume(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        """Have a consumer go on from the offsets so committed. Kafka itself sees to that."""

    @contextmanager
    def _outside(self, group: str, verb: str) -> Iterator[Consumer]:
        """A consumer that names the group without joining it, and waits for no transaction.

        The admin client has calls for a group's offsets, but one that times out can crash the
        process (librdkafka 2.16).
        """
        properties = {"group.id": group, "isolation.level": "read_uncommitted"}
        with closing(clients.reader(self.settings, properties)) as consumer:
            try:
                yield consumer
            except KafkaException as error:
                event = consumer.poll(0)  # A refusal comes this way, and the call just times out.
                refusal = (None if event is None else event.error()) or error.args[0]
                raise refused(f"{verb} the offsets of group {group}", refusal) from None

    def _describe(self, names: Iterable[str]) -> dict[str, Future[Any]]:
        return self._admin.client.describe_topics(
            TopicCollection(list(set(names))),
            include_authorized_operations=True,
            request_timeout=TIMEOUT_SECONDS,
        )

    def _list_offsets(
        self, places: Collection[TopicPartition], at: Moment
    ) -> dict[TopicPartition, int]:
        spec = OffsetSpec.for_timestamp(at) if isinstance(at, int) else getattr(OffsetSpec, at)()
        found = {}
        for place, answer in self._ask_leaders(places, spec).items():
            action = f"list the offsets of {place.topic}"
            found[place] = self._admin.result(answer, action).offset
            if found[place] == OFFSET_INVALID:  # The client reports no error for that.
                raise BrokerError(
                    f"cannot {action}: the leader of partition {place.partition} does not answer. "
                    "Check the brokers."
                )
        return found

    def _ask_leaders(
        self, places: Collection[TopicPartition], spec: OffsetSpec
    ) -> dict[TopicPartition, Future[Any]]:
        """A partition that is new or has moved shows in the metadata before its leader takes it."""
        deadline = time.monotonic() + _NEW_LEADER_SECONDS
        while True:
            answers = self._admin.client.list_offsets(
                dict.fromkeys(places, spec),
                isolation_level=IsolationLevel.READ_UNCOMMITTED,
                request_timeout=TIMEOUT_SECONDS,
            )
            errors = filter(None, map(self._admin.error_of, answers.values()))
            unled = any(error.code() == KafkaError.NOT_LEADER_FOR_PARTITION for error in errors)
            if not unled or time.monotonic() > deadline:
                return answers
            time.sleep(0.05)

    def _connect(self) -> None:
        self.brokers = self._admin.connect()

    def _topic(self, name: str, answer: Future[Any]) -> Topic:
        if refusal := self._admin.refusal(answer, f"describe topic {name}", _MISSING, _DENIED):
            return Topic(name, hidden=refusal == _DENIED)
        found = answer.result()
        # This user may at least Describe, so a cluster that lists nothing does not tell.
        allowed = found.authorized_operations
        return Topic(
            name,
            id=str(found.topic_id),
            broker_id=str(found.topic_id),
            partitions=len(found.partitions),
            readable=not allowed or AclOperation.READ in allowed,
            writable=not allowed or AclOperation.WRITE in allowed,
            rights_assumed=not allowed,
        )

    def _with_marks(self, topics: dict[str, Topic]) -> dict[str, Topic]:
        settings = self.settings
        followed = (*settings.router_topics, settings.config_topic, settings.ledger_topic)
        names = [name for name in followed if name in topics and topics[name].lacks_id]
        if not (self._marks and names):
            return topics
        marks = self._marks.of(names, [name for name in names if topics[name].readable])
        return topics | {name: replace(topics[name], id=mark) for name, mark in marks.items()}
