"""Follows the config topic, so that every stage knows the policy in force and all earlier ones."""

import time
from contextlib import closing
from threading import Event, Lock
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition
from prometheus_client import CollectorRegistry

from taxoroute.health import Health
from taxoroute.kafka import clients
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.kafka.properties import small_fetches
from taxoroute.kafka.reading import before_ends
from taxoroute.kafka.topics import topic_hazards
from taxoroute.kafka.versions import Version, VersionLog, oldest_first
from taxoroute.logs import BoundedLog, log
from taxoroute.metrics.routing import PolicyMetrics
from taxoroute.policy import Policy
from taxoroute.policy.stored import PolicyStore

_RECHECK_SECONDS = 5
_BATCH = 50


class ConfigFeed:
    """A stage. Other threads read `current`, `refusal`, `document` and `versions`.

    `current` stays None until the topic has been read to its end, so a worker that restarts never
    acts on a policy that was already replaced. After that it is always the last good one.
    A `quiet` one leaves it to another feed of the same worker to log what the topic holds.
    """

    name = "config"

    def __init__(
        self, cluster: Cluster, registry: CollectorRegistry, *, quiet: bool = False
    ) -> None:
        self.cluster = cluster
        self._quiet = quiet
        self.health = Health()
        self.current: Policy | None = None
        self.refusal: str | None = None  # Set while the newest version is a refused one.
        self.read: tuple[Topic, list[Version]] | None = None
        """The topic and every version on it, oldest first. The list only grows."""
        self._ruling: Version | None = None
        self._store = PolicyStore()
        self._known: set[Version] = set()
        self._standing: list[Version] = []
        self._by_id: dict[str | None, Version] = {}
        self._unindexed: list[Version] = []  # An id takes time to work out, and few are wanted.
        self._index_lock = Lock()
        self._metrics = PolicyMetrics(registry)
        self._log = BoundedLog(60)

    def document(self, policy_id: str) -> dict[str, Any] | None:
        """Any document ever published, even one that lost a race or that this release refuses."""
        version = self.version(policy_id)
        return version.document() if version else None

    def version(self, policy_id: str) -> Version | None:
        """One that published this policy."""
        with self._index_lock:
            while policy_id not in self._by_id and self._unindexed:
                version = self._unindexed.pop()
                self._by_id[version.policy_id] = version
            return self._by_id.get(policy_id)

    def versions(self) -> list[Version]:
        """Oldest first, without those that lost a race. The list only grows."""
        return self._standing

    def status(self) -> dict[str, Any]:
        policy, version = self.current, self._ruling
        return {
            "policy": policy and policy.id,
            "shadow": bool(policy and policy.shadow),
            "published_at": version and version.timestamp / 1000,
            "author": version and version.author,
            "note": version and version.note,
            "refusal": self.refusal,
        }

    def run(self, stop: Event) -> None:
        while not stop.is_set():
            self.health.beat()
            try:
                self._follow(self.cluster.topic(self.cluster.settings.config_topic), stop)
            except BrokerError as error:
                self._log.warning("cannot read policies", cause=str(error))
                self._lack_policy(str(error))
                stop.wait(0.5)

    def _follow(self, topic: Topic, stop: Event) -> None:
        """Read the topic from its start, until it is deleted or replaced."""
        if not (topic.exists or topic.hidden or self.current):
            self._lack_policy()
            stop.wait(0.25)
            return
        if obstacle := topic.obstacle("Read"):
            raise BrokerError(obstacle)
        for hazard in () if self._quiet else topic_hazards(self.cluster):
            log.warning("a topic's settings are unsafe", cause=hazard)
        versions = VersionLog(topic, self.cluster.settings.topic_plan, self._store)
        # Versions that are nearly alike compress so well that one usual fetch could hold them all.
        fetches = {"fetch.wait.max.ms": 500, **small_fetches(self.cluster.settings, brokers=1)}
        with closing(clients.reader(self.cluster.settings, fetches)) as consumer:
            read = self._history(consumer, versions, stop)
            self.read = topic, read
            self._adopt(read, live=False)
            checked = time.monotonic()
            while not stop.is_set():
                self.health.beat()
                arrived = _arrivals(consumer, topic)
                # The reader of a replaced topic runs on in the new one, whose races it misjudges.
                if arrived or time.monotonic() - checked > _RECHECK_SECONDS:
                    if self._replaced(topic):
                        return
                    read += (fresh := list(map(versions.add, arrived)))
                    self._adopt(fresh, live=True)
                    checked = time.monotonic()

    def _history(self, consumer: Consumer, versions: VersionLog, stop: Event) -> list[Version]:
        """Everything up to the topic's present end, and whatever arrives with it."""
        topic = versions.topic
        unread = self.cluster.offsets(topic, "latest")
        consumer.assign([TopicPartition(topic.name, number, OFFSET_BEGINNING) for number in unread])
        found: list[Version] = []
        while unread:
            if stop.is_set():
                return []
            self.health.beat()
            messages = consumer.consume(_BATCH, 0.02)
            before_ends(messages, unread)
            found += (versions.add(message) for message in messages if not message.error())
        return oldest_first(found)

    def _replaced(self, topic: Topic) -> bool:
        try:
            return self.cluster.topic(topic.name) != topic
        except BrokerError:
            return False  # An outage: the reader reconnects by itself.

    def _adopt(self, versions: list[Version], *, live: bool) -> None:
        """Let the newest valid version rule, and report each refused one once.

        Those that were already replaced when the topic was read from its start are old news.
        """
        fresh = [version for version in versions if version not in self._known]
        self._known.update(fresh)
        self._standing += (version for version in fresh if not version.lost)
        self._unindexed += fresh
        standing = [version for version in versions if not version.lost]
        newest = next((each for each in reversed(standing) if not each.refusal), None)
        if newest and newest != self._ruling:
            self._enact(newest.stored.load(newest.plan), newest)
        news = set(standing if live or not newest else standing[standing.index(newest) :])
        for version in fresh:
            if version in news and version.refusal and not self._quiet:
                self._metrics.rejections.inc()
                log.error("policy refused", offset=version.offset, cause=version.refusal)
        if standing:
            self.refusal = standing[-1].refusal
            self._metrics.refused.set(bool(self.refusal))
        self._lack_policy()

    def _enact(self, policy: Policy, version: Version) -> None:
        self.current, self._ruling = policy, version
        self._metrics.show_policy(policy.id, shadow=policy.shadow, hold=bool(policy.held_models))
        self.health.reason = None
        if self._quiet:
            return
        log.info("policy in force", policy=policy.id, author=version.author, note=version.note)
        if policy.shadow:
            log.warning("shadow policy: outputs are decided and scored, but nothing is routed")

    def _lack_policy(self, cause: str | None = None) -> None:
        if self.current is None and not self._quiet:
            topic = self.cluster.settings.config_topic
            self.health.reason = cause or (
                f"no policy on {topic} yet: publish one with `taxoroute policy publish FILE`"
            )
            self._log.warning("waiting for a policy", kind=bool(cause), cause=self.health.reason)


def _arrivals(consumer: Consumer, topic: Topic) -> list[Message]:
    """The next record as soon as it comes, with any that are waiting behind it."""
    first = consumer.poll(0.25)
    messages = [] if first is None else [first, *consumer.consume(_BATCH, 0)]
    for message in messages:
        if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
            raise BrokerError(f"cannot read {topic.name}: {error.str()}")
    return [message for message in messages if not message.error()]
