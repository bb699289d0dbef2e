"""Asks Kafka every few seconds who is running, and how far behind they are."""

import time
from collections import defaultdict, deque
from collections.abc import Mapping
from contextlib import closing
from threading import Event
from typing import NamedTuple

from taxoroute.console.problems import as_clause
from taxoroute.errors import TaxorouteError
from taxoroute.kafka.brokers import Brokers
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.kafka.reading import read_topic
from taxoroute.problems import ProblemKind

LATE_SECONDS = 60
_WATCHED_SECONDS, _UNWATCHED_SECONDS = 10, 60
_LOSS_SECONDS = 86_400
_MOST_SIGHTINGS = 1000
_MOST_MARKERS = 100


class Unknown(NamedTuple):
    cause: str


class Unanswered(Unknown):
    """Kafka failed to say it, though the console may ask."""


class Backlog(NamedTuple):
    waiting: int = 0
    """In offsets, some of which may be transactions' markers."""
    waited: float = 0
    """For how many seconds the oldest of them has been seen there."""
    is_stalled: bool = False
    """Whether a partition's readers have not moved on while its records became late."""
    lost: int = 0
    """Offsets that Kafka deleted before they were read."""


class Survey(NamedTuple):
    at: float
    """By `time.monotonic`."""
    members: dict[str, int | Unknown]
    """Of the routers, the scorers and, if a budget is held, the tuners."""
    backlogs: dict[str, Backlog | Unknown]
    """By topic: the routers' in their inputs, and the scorers' in the ledger."""
    missing: list[str]
    """Inputs that do not exist."""


class Lag:
    """One group's in one topic. Records' own times can be anything, so it goes by what it saw."""

    def __init__(self) -> None:
        self._sightings: defaultdict[int, deque[tuple[int, float]]] = defaultdict(deque)
        """By partition, each end that is still unread, and when it was first seen."""
        self._moved: dict[int, tuple[int, float]] = {}
        self._loss = 0, 0.0
        """The last one, and until when it is told. A reader that goes on leaves no trace of it."""
        self.empty_until: Mapping[int, int] = {}
        """Offsets before which there is no record left to read."""

    def observe(
        self,
        now: float,
        firsts: Mapping[int, int],
        ends: Mapping[int, int],
        committed: Mapping[int, int],
    ) -> Backlog:
        waiting, waited, is_stalled = 0, 0.0, False
        for number, end in ends.items():
            at = max(firsts[number], committed.get(number, 0), self.empty_until.get(number, 0))
            if self._moved.get(number, (None,))[0] != committed.get(number, 0):
                self._moved[number] = committed.get(number, 0), now
            sightings = self._sightings[number]
            if len(sightings) < _MOST_SIGHTINGS:
                sightings.append((end, now))
            while sightings and sightings[0][0] <= at:
                sightings.popleft()
            seen = sightings[0][1] if sightings else now
            waiting, waited = waiting + max(end - at, 0), max(waited, now - seen)
            is_stalled |= now - max(seen, self._moved[number][1]) >= LATE_SECONDS
        if lost := sum(max(firsts[number] - at, 0) for number, at in committed.items()):
            self._loss = lost, now + _LOSS_SECONDS
        return Backlog(waiting, waited, is_stalled, self._loss[0] if now < self._loss[1] else 0)


class Watch:
    """`run` works in a thread of its own. It asks seldom while nobody calls `look`."""

    def __init__(self, cluster: Cluster, config: LiveConfig) -> None:
        self._cluster, self._config = cluster, config
        self._latest: Survey | Unknown | None = None
        self._is_watched = False
        self._brokers: Brokers | None = None
        self._lags: dict[Topic, Lag] = {}

    def look(self) -> Survey | Unknown | None:
        """None until Kafka has been asked about every group that the policy in force needs."""
        self._is_watched = True
        return self._current()

    def _current(self) -> Survey | Unknown | None:
        latest = self._latest
        is_outdated = isinstance(latest, Survey) and latest.members.keys() != self._groups().keys()
        return None if is_outdated else latest

    def _groups(self) -> dict[str, str]:
        settings, policy = self._cluster.settings, self._config.current
        groups = {"router": settings.router_group, "scorer": settings.scorer_group}
        return groups | ({"tuner": settings.tuner_group} if policy and policy.held_series else {})

    def run(self, stop: Event) -> None:
        while not stop.is_set():
            self._is_watched = False
            try:
                self._latest = self.survey()
            except TaxorouteError as error:
                self._latest = Unknown(as_clause(error))
            for waited in range(1, _UNWATCHED_SECONDS):
                if stop.wait(1) or (self._is_watched and waited >= self._pause()):
                    break

    def _pause(self) -> int:
        """What is amiss is asked about sooner, since people wait to see it mended."""
        if (latest := self._current()) is None:
            return 0
        is_well = isinstance(latest, Survey) and 0 not in latest.members.values()
        return _WATCHED_SECONDS if is_well else _WATCHED_SECONDS // 3

    def survey(self) -> Survey:
        cluster, settings, began = self._cluster, self._cluster.settings, time.monotonic()
        topics = cluster.topics([*settings.router_topics, settings.ledger_topic])
        self._lags = {each: self._lags.get(each) or Lag() for each in topics.values()}
        members = {role: self._members(group) for role, group in self._groups().items()}
        backlogs: dict[str, Backlog | Unknown] = {}
        for name, topic in topics.items():
            readers = members["scorer" if name == settings.ledger_topic else "router"]
            if isinstance(readers, Unknown) and cluster.describes_groups:
                backlogs[name] = readers
            elif topic.hidden:
                backlogs[name] = Unknown(f"its Kafka login lacks Describe on the topic {name}")
            elif topic.exists:
                backlogs[name] = self._backlog(topic)
        missing = [name for name in settings.outputs_topics if name not in backlogs]
        return Survey(began, members, backlogs, missing)

    def _members(self, group: str) -> int | Unknown:
        if not self._cluster.describes_groups:
            return Unknown("the demo's built-in broker does not tell")
        try:
            # A consumer asks first, since the admin client must not wait for a lost coordinator.
            config = Topic(self._cluster.settings.config_topic, partitions=1)
            self._cluster.committed(group, config)
            self._brokers = self._brokers or Brokers(self._cluster)
            return self._brokers.group(group).members
        except BrokerError as error:
            if error.problem.kind is ProblemKind.FORBIDDEN_GROUP:
                return Unknown(f"its Kafka login lacks Describe on the group {group}")
            self._brokers = None
            return self._unanswered(error)

    def _backlog(self, topic: Topic) -> Backlog | Unknown:
        cluster, lag = self._cluster, self._lags[topic]
        try:
            firsts, ends = cluster.offsets(topic, "earliest"), cluster.offsets(topic, "latest")
            if topic.name == cluster.settings.ledger_topic:
                committed = cluster.committed(cluster.settings.scorer_group, topic)
            else:
                committed = cluster.routed_to(topic)
            backlog = lag.observe(time.monotonic(), firsts, ends, committed)
            if backlog.is_stalled and backlog.waiting <= _MOST_MARKERS and topic.readable:
                with closing(read_topic(cluster, topic.name, offsets=firsts | committed)) as unread:
                    if next(unread, None) is None:
                        lag.empty_until = ends
                        return Backlog(lost=backlog.lost)
        except BrokerError as error:
            return self._unanswered(error)
        return backlog

    def _unanswered(self, error: BrokerError) -> Unanswered:
        """Raises if Kafka answers nothing at all, so that no further question is waited for."""
        self._cluster.topic(self._cluster.settings.config_topic)
        return Unanswered(as_clause(error))
