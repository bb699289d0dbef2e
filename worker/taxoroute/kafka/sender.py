"""Putting a file's outputs or labels on their topic, keyed by id, and sending one record."""

from collections.abc import Callable, Iterable
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from taxoroute.files import FileBatch, Kind
from taxoroute.kafka import clients
from taxoroute.kafka.clients import BrokerError, explain
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.outgoing import stored_size, too_large
from taxoroute.kafka.topics import size_limit
from taxoroute.messages import Headers, Reason, Reject, read_labels
from taxoroute.messages.encodings import JSON_ONLY
from taxoroute.messages.fields import Location
from taxoroute.messages.ids import id_text, read_id
from taxoroute.messages.layout import Layout
from taxoroute.messages.rejects import BadMessageError
from taxoroute.policy import Policy

_PRODUCER = {"message.timeout.ms": 30_000, "linger.ms": 50, "queue.buffering.max.messages": 0}


def send(
    cluster: Cluster,
    kind: Kind,
    policy: Policy,
    batches: Iterable[FileBatch],
    on_reject: Callable[[int, Reject], None],
) -> int:
    """Send every record that fits, and say how many did. Judging them is the router's job."""
    settings = cluster.settings
    topic = settings.topic_to_send(kind)
    id_source = Layout(policy).id if kind == "outputs" else Location(policy.spec.labels.id)
    limit = _limit_for_writing(cluster, topic)
    batch_size = min(limit, int(settings.kafka.get("batch.size", 1_000_000)))
    producer = clients.producer(settings, _PRODUCER, forced={"batch.size": batch_size})
    reports: list[KafkaError | None] = []
    sent = 0

    def report(error: KafkaError | None, _: object) -> None:
        reports.append(error)

    try:
        for records, lines in batches:
            # A change event has its id in either row, and must share a partition with the others.
            changes = kind == "labels" and policy.spec.labels.preset
            labels = read_labels(policy, records)[0] if changes else []
            changed = {label.row: label.id.encode() for label in labels}
            for row, (value, key, headers) in enumerate(records.rows()):
                key = (
                    (changed.get(row) or _id_as_key(id_source, value, headers))
                    if key is None
                    else key
                )
                if (size := stored_size(value, key, headers)) > limit:
                    detail = too_large(size, topic, limit)
                    on_reject(lines[row], Reject(row, Reason.TOO_LARGE, detail))
                    continue
                options: dict[str, Any] = {"headers": list(headers or ()), "on_delivery": report}
                try:
                    producer.produce(topic, value, key, **options)
                except BufferError:
                    clients.produce_after_flush(producer, topic, value, key, **options)
            producer.flush()
            sent += reports.count(None)
            if failure := next(filter(None, reports), None):
                raise KafkaException(failure)
            reports.clear()
    except KafkaException as error:
        raise BrokerError(f"sent {sent} to {topic}, then failed: {explain(error)}") from None
    return sent


def send_one(
    cluster: Cluster, topic: str, key: bytes | None, value: bytes | None, headers: Headers
) -> None:
    """Return once the broker has the record."""
    limit = _limit_for_writing(cluster, topic)
    if (size := stored_size(value, key, headers)) > limit:
        raise BrokerError(too_large(size, topic, limit))
    producer = clients.producer(cluster.settings, _PRODUCER)
    reports: list[KafkaError | None] = []
    options: dict[str, Any] = {"headers": headers, "on_delivery": lambda e, _: reports.append(e)}
    try:
        producer.produce(topic, value, key, **options)
        producer.flush()
        if reports[0]:
            raise KafkaException(reports[0])
    except KafkaException as error:
        raise BrokerError(f"cannot write to {topic}: {explain(error)}") from None


def _limit_for_writing(cluster: Cluster, topic: str) -> int:
    cluster.topic(topic).require("Write")
    return size_limit(cluster.configs([topic]).get(topic, {}), cluster.settings)


def _id_as_key(source: Location, value: bytes | None, headers: Headers | None) -> bytes | None:
    try:
        return id_text(read_id(source, JSON_ONLY.value(value, headers), None, headers)).encode()
    except BadMessageError:
        return None
