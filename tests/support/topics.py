"""Plain Kafka clients, independent of the product's own, that write and read a test's topics."""

import json
import time

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.waiting import wait_for


class Topics:
    """The topics under one app id. A name without a dot, or `dept.x`, is short for `<app id>.…`."""

    def __init__(self, bootstrap, app_id):
        self.bootstrap = bootstrap
        self.app_id = app_id
        self.client = {"bootstrap.servers": bootstrap, "log_level": 0}
        self.admin = AdminClient(self.client)

    def topic(self, name):
        return f"{self.app_id}.{name}" if "." not in name or name.startswith("dept.") else name

    def topics(self):
        """Each existing topic of this app id, with its partition count."""
        found = self.admin.list_topics(timeout=30).topics
        return {n: len(t.partitions) for n, t in found.items() if n.startswith(f"{self.app_id}.")}

    def create_topic(self, name, partitions=1, config=None):
        topic = NewTopic(self.topic(name), partitions, config=config or {})
        self.admin.create_topics([topic])[topic.topic].result()
        wait_for(lambda: topic.topic in self.admin.list_topics(timeout=30).topics)

    def delete_topic(self, name):
        topic = self.topic(name)
        self.admin.delete_topics([topic])[topic].result()
        wait_for(lambda: topic not in self.admin.list_topics(timeout=30).topics)

    def producer(self, **properties):
        """Ordered, and free of duplicates for as long as no leader dies."""
        safe = {"enable.idempotence": True, "allow.auto.create.topics": False}
        return Producer(self.client | safe | {"message.max.bytes": 64 << 20} | properties)

    def produce(self, name, values, **record):
        """Write bytes, None or anything JSON. `record` takes key, headers, partition, timestamp."""
        # One request at a time keeps the order, without the half second that idempotence costs.
        producer, reports = self.producer(**{"enable.idempotence": False, "max.in.flight": 1}), []
        for value in values:
            raw = value if value is None or isinstance(value, bytes) else json.dumps(value)
            producer.produce(
                self.topic(name), raw, on_delivery=lambda error, _: reports.append(error), **record
            )
            if len(producer) > 50_000:
                producer.flush(60)
        assert producer.flush(60) == 0, f"could not write to {self.topic(name)}"
        assert not any(reports), next(filter(None, reports))

    def scan(self, *names, isolation="read_committed", timeout=120):
        """Yield the topics' records, each partition in order, up to its present end."""
        consumer = Consumer(
            self.client
            | {"group.id": f"{self.app_id}.test", "enable.auto.commit": False}
            | {"isolation.level": isolation, "enable.partition.eof": True}
            | {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
        )
        try:
            existing = self.admin.list_topics(timeout=30).topics
            unread = {(t, p) for t in map(self.topic, names) for p in existing[t].partitions}
            consumer.assign([TopicPartition(*place, OFFSET_BEGINNING) for place in unread])
            deadline = time.monotonic() + timeout
            while unread:
                assert time.monotonic() < deadline, f"never reached the end of {unread}"
                for record in consumer.consume(10_000, 0.02):
                    if not record.error():
                        yield record
                    elif record.error().code() == KafkaError._PARTITION_EOF:
                        unread.discard((record.topic(), record.partition()))
                    else:
                        raise KafkaException(record.error())
        finally:
            consumer.close()

    def read(self, *names, **options):
        """The topics' committed records, as `confluent_kafka.Message`."""
        return list(self.scan(*names, **options))

    def destinations(self):
        """The department and triage topics that exist."""
        prefixes = (self.topic("dept."), self.topic("triage"))
        return [topic for topic in self.topics() if topic.startswith(prefixes)]

    def routed(self):
        """Every routed message, parsed, with the key `topic` added."""
        records = self.scan(*self.destinations())
        return [json.loads(record.value()) | {"topic": record.topic()} for record in records]
