"""The scorer's loop: read the ledger partitions that the group assigns, and score each."""

import time
from collections.abc import Mapping, Set
from contextlib import closing
from itertools import groupby
from threading import Event
from typing import Any

from confluent_kafka import Message
from prometheus_client import CollectorRegistry

from taxoroute.figures.budgets import BudgetState
from taxoroute.figures.confusions import Confusions, find_confusions
from taxoroute.figures.key_cache import KeyCache
from taxoroute.figures.keys import FIGURES, NODES, UNKNOWN_NAMES
from taxoroute.figures.scorer_status import share_caveat
from taxoroute.figures.summary import TotalsSummary
from taxoroute.figures.verdict import VERDICT_WINDOW, judge_budgets
from taxoroute.health import Health
from taxoroute.hierarchy.paths import NamePath
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.kafka.follower import Batching, Follower, PartitionKey
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.kafka.properties import gathered_fetches
from taxoroute.ledger.join import Lifetimes
from taxoroute.logs import BoundedLog, log
from taxoroute.metrics import scoring
from taxoroute.metrics.series import totals_of
from taxoroute.scorer.folder import StateFolder
from taxoroute.scorer.gauges import ScoringCollector, ScoringSnapshot
from taxoroute.scorer.membership import ScorerMember
from taxoroute.scorer.partition import Partition, PartitionContext
from taxoroute.settings import Settings

_SURVEY_SECONDS = 2
_RETRY_SECONDS = 2
_PATIENCE_SECONDS = 30  # Longer than a change of leader, since a peer may have to rebuild.
_FETCH_WAIT_MS = 200
_BATCHING = Batching(records=64, seconds=0.1, idle_seconds=0.3)
# Under load, saving seldom lets more counts fall into the same totals.
_SAVE_SECONDS = 0.5


def _wall_clock() -> int:
    return time.time_ns() // 1_000_000


class OwnedPartitions:
    """The partitions of one ledger topic that the group assigns. Another ledger gets new ones."""

    def __init__(self, context: PartitionContext) -> None:
        self.partitions: dict[int, Partition] = {}
        """Replaced, never changed, so that other threads can walk it."""
        self._context = context
        self._next_save = 0.0

    def replaced_by(self, topic: Topic) -> bool:
        return topic.exists and topic.id != self._context.ledger.id

    def own(self, numbers: Set[int]) -> bool:
        """Take on and give up partitions, and say whether there were any."""
        before = self.partitions
        if numbers == before.keys():
            return False
        self.partitions = {n: before.get(n) or Partition(n, self._context) for n in sorted(numbers)}
        for number in before.keys() - self.partitions.keys():
            before[number].release()
        return True

    def survey(self, cluster: Cluster, ledger: Topic) -> None:
        """Tell each partition where it ends. One that is new or was held opens here."""
        now = _wall_clock()
        ends = cluster.offsets(ledger, "latest")
        for number, partition in self.partitions.items():
            if number in ends:
                partition.survey(ends[number], now)
        self._context.folder.tidy(self.partitions)

    def turn(self) -> None:
        are_ready = all(each.is_ready for each in self.partitions.values())
        messages, now = self._context.follower.poll(may_idle=are_ready), _wall_clock()
        for number, run in groupby(messages, Message.partition):
            if partition := self.partitions.get(number or 0):
                partition.take(run, now)
        for partition in self.partitions.values():
            partition.keep_up()
        if not messages or time.monotonic() > self._next_save:
            for partition in self.partitions.values():
                partition.tend(_wall_clock())
            self._next_save = time.monotonic() + _SAVE_SECONDS

    def close(self) -> None:
        self.own(frozenset())
        self._context.follower.close()


class Scorer:
    """A stage. It is ready once it has joined and nothing is at fault, also during a rebuild."""

    name = "scorer"

    def __init__(self, settings: Settings, config: LiveConfig, registry: CollectorRegistry) -> None:
        self.health = Health()
        self._settings = settings
        self._config = config
        lifetimes = Lifetimes.of(settings.label_horizon, settings.label_wait)
        self._folder = StateFolder(settings.state_dir, lifetimes)
        self._keys = KeyCache(config.history)
        self._ledger = Topic(settings.ledger_topic)
        self._assigned: OwnedPartitions | None = None
        self._outage: str | None = None
        self._surveyed = 0.0
        self._log = BoundedLog()
        self._gaps = scoring.LEDGER_GAPS.counter(registry)
        self._delays = scoring.LABEL_DELAY.histogram(registry)
        scoring.LEDGER_PARTITIONS.gauge(registry).set_function(lambda: self._ledger.partitions)
        registry.register(ScoringCollector(lambda: self._snapshot(FIGURES)))

    def run(self, stop: Event) -> None:
        with closing(self._folder):
            while not stop.is_set():
                self.health.beat()
                if self._config.current is None:
                    self.health.reason = "waiting for a policy"
                    stop.wait(0.05)
                    continue
                try:
                    self._find_ledger()
                    self._check_leaders()
                    with closing(ScorerMember(self._settings)) as member:
                        while not stop.is_set():
                            self._follow(member, stop)
                except BrokerError as fault:
                    self.health.reason = self._stall(fault)
                    stop.wait(_RETRY_SECONDS)

    def _follow(self, member: ScorerMember, stop: Event) -> None:
        """Score until the ledger is replaced by another of its name."""
        fetches = gathered_fetches(self._settings, _FETCH_WAIT_MS, {})
        follower = Follower(self._config.cluster, _BATCHING, lambda: fetches, self._on_gap)
        context = PartitionContext(
            self._ledger, follower, self._folder, self._keys, self._gaps, self._delays
        )
        with closing(OwnedPartitions(context)) as assigned:
            self._assigned, next_survey = assigned, 0.0
            while not (stop.is_set() or assigned.replaced_by(self._ledger)):
                self.health.beat()
                member.poll()
                if assigned.own(member.partitions) or time.monotonic() > next_survey:
                    self._survey(assigned, member)
                    next_survey = time.monotonic() + _SURVEY_SECONDS
                try:
                    assigned.turn()
                except BrokerError as fault:  # It stays in its group, until a survey decides.
                    self._outage = self._stall(fault)
                    stop.wait(_BATCHING.idle_seconds)
                self.health.reason = (
                    self._outage or member.admission.obstacle or self._first_fault()
                )

    def _on_gap(self, key: PartitionKey) -> None:
        assert self._assigned is not None
        self._assigned.partitions[key[1]].restart_after_gap()

    def _find_ledger(self) -> None:
        self._ledger = self._config.cluster.topic(self._settings.ledger_topic)
        if obstacle := self._ledger.obstacle("Read"):
            raise BrokerError(obstacle)

    def _survey(self, assigned: OwnedPartitions, member: ScorerMember) -> None:
        """Ask the brokers which ledger there is, and where it ends."""
        try:
            self._find_ledger()
            if assigned.replaced_by(self._ledger):
                log.error("the ledger was deleted and created again: its counts start afresh")
                return
            assigned.survey(self._config.cluster, self._ledger)
            member.show_progress({each.number: each.offset for each in self._owned()})
            self._outage, self._surveyed = None, time.monotonic()
        except BrokerError as fault:  # The clients reconnect by themselves.
            self._outage = self._stall(fault)
            if time.monotonic() - self._surveyed > _PATIENCE_SECONDS:
                self._check_leaders()

    def _check_leaders(self) -> None:
        """A scorer that is cut off from a broker leaves its partitions to its peers."""
        self._config.cluster.reach_leaders([self._settings.ledger_topic])
        self._surveyed = time.monotonic()

    def _stall(self, fault: BrokerError) -> str:
        self._log.warning("scoring is stalled, and will resume by itself", cause=str(fault))
        return str(fault)

    def _first_fault(self) -> str | None:
        faulty = (each for each in self._owned() if each.fault)
        return next((f"ledger partition {each.number}: {each.fault}" for each in faulty), None)

    def _owned(self) -> list[Partition]:
        return list(self._assigned.partitions.values()) if self._assigned else []

    def _snapshot(self, *prefixes: bytes) -> ScoringSnapshot:
        totals = {each.number: each.totals(*prefixes) for each in self._owned()}
        ready = {number: found is not None for number, found in totals.items()}
        summary = TotalsSummary(each for found in totals.values() for each in found or ())
        return ScoringSnapshot(ready, summary, self._config.current)

    def status(self) -> dict[str, Any]:
        ready, summary, _ = self._snapshot(FIGURES, NODES, UNKNOWN_NAMES)
        partitions = [
            {
                "partition": each.number,
                "ready": ready.get(each.number, False),
                "lag": each.lag,
                "fault": each.fault,
            }
            for each in self._owned()
        ]
        owned = {"ledger_partitions": self._ledger.partitions, "partitions": partitions}
        [gaps] = totals_of(self._gaps)
        return owned | {"ledger_gaps": int(gaps.value)} | summary.to_data()

    def verdict_state(self) -> str:
        """As from `status`, but without reading every node, so that a scrape can afford it."""
        ready, summary, policy = self._snapshot(FIGURES)
        if policy is None:
            return BudgetState.NONE.value
        verdict = judge_budgets(policy, summary.departments(VERDICT_WINDOW), {})
        caveat = share_caveat(sum(ready.values()), self._ledger.partitions)
        return verdict.with_caveat(caveat).state.value

    def confusions(
        self, model: str, window: str, wrong: Mapping[NamePath, int], most: int
    ) -> Confusions:
        return find_confusions(self._owned(), model, window, wrong, most)

    def lag(self) -> dict[tuple[str, int], int]:
        return {(self._ledger.name, each.number): each.lag for each in self._owned()}
