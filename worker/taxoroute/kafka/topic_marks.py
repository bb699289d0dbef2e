"""Stand-ins for topic ids, on a cluster that has none.

A cluster forgets every group's offsets for a topic that is deleted. So a random mark, committed as
the note of an offset, lasts as long as its topic does, and every worker finds the same one.
"""

import time
import uuid
from collections.abc import Collection, Iterable
from threading import Lock

from confluent_kafka import Consumer, KafkaException, TopicPartition

from taxoroute.kafka import clients
from taxoroute.kafka.admin import TIMEOUT_SECONDS
from taxoroute.kafka.clients import BrokerError, checked, explain
from taxoroute.kafka.coordinator import once_elected
from taxoroute.settings import Settings

_RENEW_SECONDS = 3600  # An offset that nobody commits again expires, by default after a week.


def marks_group(settings: Settings) -> str:
    return f"{settings.app_id}.topic-ids"


class TopicMarks:
    """Threads may share one. It has no client until it is first asked."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._group = marks_group(settings)
        self._consumer: Consumer | None = None
        self._renew_at: dict[str, float] = {}
        self._lock = Lock()

    def of(self, names: Collection[str], readable: Collection[str]) -> dict[str, str]:
        """The marks of these topics, which exist. Only one that is `readable` can be given one."""
        with self._lock:
            if self._consumer is None:
                properties = {"group.id": self._group, "isolation.level": "read_uncommitted"}
                self._consumer = clients.reader(self._settings, properties)
            consumer = self._consumer
            try:
                marks = _fetch(consumer, names)
                if due := [name for name in readable if name not in marks or self._is_old(name)]:
                    _commit(consumer, {name: marks.get(name) or uuid.uuid4().hex for name in due})
                    self._renew_at |= dict.fromkeys(due, time.monotonic() + _RENEW_SECONDS)
                    marks = _fetch(consumer, names)  # A peer may have come just after.
            except KafkaException as error:
                event = consumer.poll(0)  # A refusal comes this way, and the call just times out.
                refusal = None if event is None else event.error()
                raise BrokerError(
                    f"this cluster has no topic ids, and group {self._group}, which stands in for "
                    "them, cannot be used: check that this user has Read on it "
                    f"({refusal.str() if refusal else explain(error)})"
                ) from None
            consumer.poll(0)  # Serves the error callback.
            return marks

    def _is_old(self, name: str) -> bool:
        return time.monotonic() > self._renew_at.get(name, 0)


def _fetch(consumer: Consumer, names: Iterable[str]) -> dict[str, str]:
    places = [TopicPartition(name, 0) for name in names]
    found = once_elected(lambda: checked(consumer.committed(places, TIMEOUT_SECONDS)))
    return {each.topic: each.metadata for each in found if each.metadata}


def _commit(consumer: Consumer, marks: dict[str, str]) -> None:
    places = [TopicPartition(name, 0, 0, mark) for name, mark in marks.items()]
    once_elected(lambda: checked(consumer.commit(offsets=places, asynchronous=False)))
