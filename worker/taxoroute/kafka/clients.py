"""Kafka clients with the worker's properties. The user's own are laid over the defaults."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from taxoroute.errors import ServiceError, TaxorouteError
from taxoroute.kafka.login import login_properties, signing_failure, without_secrets
from taxoroute.kafka.msk import TokenError
from taxoroute.kafka.properties import (
    CLASSIC_GROUP,
    COMMON,
    CONSUMER,
    CONSUMER_FORCED,
    PRODUCER,
    Properties,
    given_properties,
    layered,
)
from taxoroute.logs import BoundedLog, log
from taxoroute.problems import Option, Problem, ProblemKind
from taxoroute.settings import Settings, property_name

_Client = TypeVar("_Client")

_faults = BoundedLog()


class BrokerError(ServiceError):
    """Kafka did not do what was asked. A command gives up; a stage tries again."""


def explain(error: KafkaException) -> str:
    """Kafka's own words for a failure."""
    cause = error.args[0]
    return cause.str() if isinstance(cause, KafkaError) else str(cause)


def refused(action: str, error: KafkaError) -> BrokerError:
    is_group = error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED
    kind = ProblemKind.FORBIDDEN_GROUP if is_group else ProblemKind.OTHER
    return BrokerError(Problem(f"cannot {action}: {error.str()}", kind=kind))


def checked(answers: list[TopicPartition]) -> list[TopicPartition]:
    """Calls about several partitions report each one's error in their result: raise the first."""
    for answer in answers:
        if answer.error:
            raise KafkaException(answer.error)
    return answers


def group_consumer(
    settings: Settings, group: str, properties: Properties | None = None, *, by_topic: bool = False
) -> Consumer:
    """A member of `group`. Partitions are sticky, or with `by_topic` spread evenly per topic."""
    if settings.classic_groups:
        assignor = "range" if by_topic else "cooperative-sticky"
        membership = {**CLASSIC_GROUP, "partition.assignment.strategy": assignor}
    else:
        membership = {"group.remote.assignor": "range"} if by_topic else {}
    identity = {"group.id": group, "group.protocol": "classic"}  # Unless the user says otherwise.
    defaults = (CONSUMER, membership, identity, properties or {})
    return _client(Consumer, settings, *defaults, forced=CONSUMER_FORCED)


def reader(settings: Settings, properties: Properties | None = None) -> Consumer:
    """A consumer that is assigned its partitions, joins no group, and reports their ends."""
    own = {
        "group.id": f"{settings.app_id}.reader",
        "enable.partition.eof": True,
        "auto.offset.reset": "earliest",
    }
    # The client checks the user's group timeouts against each other even here.
    defaults = (CONSUMER, CLASSIC_GROUP if settings.classic_groups else {}, own, properties or {})
    return _client(Consumer, settings, *defaults, forced=CONSUMER_FORCED)


def producer(
    settings: Settings, properties: Properties | None = None, *, forced: Properties | None = None
) -> Producer:
    """An idempotent producer. The user may override `properties`, but not `forced`."""
    return _client(Producer, settings, PRODUCER, properties or {}, forced=forced)


def produce_after_flush(client: Producer, *record: Any, **options: Any) -> None:
    """For a record that met a full queue, which happens only where the user has limited it."""
    client.flush()
    try:
        client.produce(*record, **options)
    except BufferError:
        cause = "a record is larger than the client's whole queue: raise queue.buffering.max.kbytes"
        raise KafkaException(KafkaError(KafkaError._QUEUE_FULL, cause)) from None


def admin(
    settings: Settings, on_error: Callable[[KafkaError], None], properties: Properties | None = None
) -> AdminClient:
    return _client(AdminClient, settings, {"error_cb": on_error}, properties or {})


def _client(
    kind: Callable[[dict[str, Any]], _Client],
    settings: Settings,
    *defaults: Properties,
    forced: Properties | None = None,
) -> _Client:
    own = {
        "bootstrap.servers": settings.bootstrap_servers,
        "client.id": settings.app_id,
        "error_cb": partial(_log_fault, settings),
        "logger": log.bind(source="librdkafka"),
    }
    for layer in (COMMON, *defaults):
        own |= {property_name(name): value for name, value in layer.items()}
    try:
        login = login_properties(settings)
        return kind(layered(own, given_properties(settings), {**(forced or {}), **login}))
    except TokenError as error:
        raise BrokerError(str(error)) from None
    except KafkaException as error:
        cause = without_secrets(settings, explain(error))
        if error.args[0].code() == KafkaError.SASL_AUTHENTICATION_FAILED:
            raise BrokerError(f"Kafka's client got no token: {cause}") from None
        advice = ". Check ", Option("kafka"), " and the TAXOROUTE_KAFKA_* variables."
        problem = Problem(f"Kafka's client refused its properties: {cause}", *advice)
        raise TaxorouteError(problem) from None


def _log_fault(settings: Settings, error: KafkaError) -> None:
    cause = signing_failure(settings) or without_secrets(settings, error.str())
    _faults.warning("Kafka reported a fault", kind=error.code(), cause=cause)
