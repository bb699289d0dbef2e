"""Follows the config topic, so that every stage knows the policy in force and all earlier ones."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import takewhile
from threading import Event
from typing import Any

from confluent_kafka import Message
from prometheus_client import CollectorRegistry

from taxoroute.health import Health
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.kafka.config_topic import PUBLISH, ConfigTopic
from taxoroute.kafka.follower import Follower, ReplacedError
from taxoroute.kafka.topics import topic_hazards
from taxoroute.logs import BoundedLog, log
from taxoroute.metrics.routing import PolicyMetrics
from taxoroute.policy import Policy
from taxoroute.policy.history import History
from taxoroute.policy.version import Version
from taxoroute.problems import Problem, ProblemKind

_SURVEY_SECONDS = 5


class LiveConfig:
    """A stage. Other threads read `current`, `problem`, `refusal` and `history`.

    `current` stays None until the topic has been read to its end, so a worker that restarts never
    acts on a policy that was already replaced. After that it is always the last good one.
    A `quiet` one leaves it to another of the same worker to log what the topic holds.
    """

    name = "config"

    def __init__(
        self, cluster: Cluster, registry: CollectorRegistry, *, quiet: bool = False
    ) -> None:
        self.cluster, self.settings = cluster, cluster.settings
        self.health = Health()
        self.history = History(self.settings.topic_plan)
        self.current: Policy | None = None
        self.problem: Problem | None = None  # Why there is no `current`, once that is known.
        self.refusal: str | None = None  # Set while the newest version is a refused one.
        self._topic = ConfigTopic(self.settings, cluster, self.history)
        self._ruling: Version | None = None
        self._refused: set[Version] = set()
        self._quiet = quiet
        self._metrics = PolicyMetrics(registry)
        self._log = BoundedLog(60)

    def read_ahead(self) -> ConfigTopic:
        """The topic as it stands now, to publish on. Only what is new is fetched."""
        topic = self._topic.copy()
        topic.refresh()
        return topic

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
                with suppress(ReplacedError):
                    self._follow(self.cluster.topic(self.settings.config_topic), stop)
            except BrokerError as error:
                self._log.warning("cannot read policies", cause=str(error))
                self._lack_policy(error.problem)
                stop.wait(0.5)

    def _follow(self, topic: Topic, stop: Event) -> None:
        if not (topic.exists or topic.hidden or self.current):
            self._lack_policy()
            stop.wait(0.25)
            return
        follower, anew = self._topic.follow(topic)
        for hazard in () if self._quiet else topic_hazards(self.cluster):
            log.warning("a topic's settings are unsafe", cause=str(hazard))
        with closing(follower):
            self._topic.add(topic, self._backlog(follower, stop), anew=anew)
            if not stop.is_set():
                # Those that were replaced before the topic was first read are old news.
                self._adopt(self.history.ruling if anew else self._ruling)
            next_survey = time.monotonic() + _SURVEY_SECONDS
            while not stop.is_set():
                self.health.beat()
                arrived = follower.poll()
                # The reader of a replaced topic runs on in the new one, whose races it misjudges.
                if arrived or time.monotonic() > next_survey:
                    with suppress(BrokerError):  # An outage: the consumer reconnects by itself.
                        follower.survey()
                    next_survey = time.monotonic() + _SURVEY_SECONDS
                if arrived:
                    self._topic.add(topic, arrived)
                    self._adopt(self._ruling)

    def _backlog(self, follower: Follower, stop: Event) -> Iterator[Message]:
        while not (follower.is_at_end or stop.is_set()):
            self.health.beat()
            yield from follower.poll()

    def _adopt(self, since: Version | None) -> None:
        """Let the newest valid version rule, and report once each refused one after `since`."""
        history = self.history
        if (ruling := history.ruling) and ruling != self._ruling:
            self._enact(ruling)
        news = takewhile(lambda each: each != since, reversed(history.versions))
        for version in reversed([each for each in news if not each.lost and each.refusal]):
            if not (self._quiet or version in self._refused):
                self._refused.add(version)
                self._metrics.rejections.inc()
                log.error("policy refused", offset=version.offset, cause=version.refusal)
        if newest := history.newest:
            self.refusal = newest.refusal
            self._metrics.refused.set(bool(self.refusal))
        self.problem = None if ruling else self._emptied()
        self._lack_policy()

    def _emptied(self) -> Problem | None:
        """Running workers keep their policy, so this fails no probe."""
        if self.current is None:
            return None
        cause = f"{self.settings.config_topic} no longer holds the policy in force"
        self._log.warning("publish the policy again", cause=cause)
        return Problem(f"{cause}, which must be published again")

    def _enact(self, version: Version) -> None:
        policy = version.stored.load(version.plan)  # Its own, since routing keeps state in it.
        self.current, self._ruling = policy, version
        self._metrics.show_policy(policy.id, shadow=policy.shadow, hold=bool(policy.held_series))
        self.health.reason = None
        if self._quiet:
            return
        log.info("policy in force", policy=policy.id, author=version.author, note=version.note)
        if policy.shadow:
            log.warning("shadow policy: outputs are decided and scored, but nothing is routed")

    def _lack_policy(self, problem: Problem | None = None) -> None:
        if self.current is None and not self._quiet:
            cause = f"no policy on {self.settings.config_topic} yet"
            self.problem = problem or Problem(
                cause, ": publish one with ", PUBLISH, kind=ProblemKind.NO_POLICY
            )
            self.health.reason = str(self.problem)
            self._log.warning("waiting for a policy", kind=bool(problem), cause=self.health.reason)
