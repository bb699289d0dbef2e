"""The scorer's loop: read the ledger partitions that the group assigns, and score each."""

import time
from collections.abc import Mapping, Set
from contextlib import closing
from threading import Event
from typing import Any

from prometheus_client import CollectorRegistry

from taxoroute.health import Health
from taxoroute.hierarchy.paths import NamePath
from taxoroute.kafka import clients
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.kafka.config_feed import ConfigFeed
from taxoroute.kafka.properties import gathered_fetches
from taxoroute.kafka.reading import position
from taxoroute.ledger.join import Lifetimes
from taxoroute.logs import BoundedLog, log
from taxoroute.metrics import scoring
from taxoroute.metrics.series import totals_of
from taxoroute.policy.archive import PolicyArchive
from taxoroute.scorer.confusions import Confusions, find_confusions
from taxoroute.scorer.folder import StateFolder
from taxoroute.scorer.keys import FIGURES, NODES, KeyCache
from taxoroute.scorer.membership import ScorerMember
from taxoroute.scorer.partition import Partition, PartitionContext
from taxoroute.scorer.summary import ScoringCollector, ScoringSnapshot, Summary
from taxoroute.settings import Settings

_SURVEY_SECONDS = 2
_RETRY_SECONDS = 2
_PATIENCE_SECONDS = 30  # Longer than a change of leader, since a peer may have to rebuild.
_FETCH_WAIT_MS = 200
# Records hold up to 256 kB, which bounds a turn's memory and its length.
_RECORDS_PER_TURN = 64
_WAIT_SECONDS, _IDLE_WAIT_SECONDS = 0.1, 0.3
# Under load, saving seldom lets more counts fall into the same totals.
_SAVE_SECONDS = 0.5


def _wall_clock() -> int:
    return time.time_ns() // 1_000_000


class LedgerReader:
    """Reads the assigned partitions of one ledger topic. A replaced ledger gets a new reader."""

    def __init__(self, context: PartitionContext) -> None:
        self.partitions: dict[int, Partition] = {}
        """Replaced, never changed, so that other threads can walk it."""
        self._context = context
        self._next_save = 0.0
        self._idle = False
        self._log = BoundedLog()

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
        request = (1, _IDLE_WAIT_SECONDS) if self._idle else (_RECORDS_PER_TURN, _WAIT_SECONDS)
        messages = self._context.consumer.consume(*request)
        owned = self.partitions.values()
        self._idle = bool(owned) and not messages and all(each.is_ready for each in owned)
        now = _wall_clock()
        for message in messages:
            if partition := self.partitions.get(position(message)[0]):
                partition.take(message, now)
            elif error := message.error():
                self._log.warning("cannot read the ledger", kind=error.code(), cause=error.str())
        if not messages or time.monotonic() > self._next_save:
            for partition in self.partitions.values():
                partition.tend(_wall_clock())
            self._next_save = time.monotonic() + _SAVE_SECONDS

    def close(self) -> None:
        self.own(frozenset())
        self._context.consumer.close()


class Scorer:
    """A stage. It is ready once it has joined and nothing is at fault, also during a rebuild."""

    name = "scorer"

    def __init__(self, settings: Settings, feed: ConfigFeed, registry: CollectorRegistry) -> None:
        self.health = Health()
        self._settings = settings
        self._feed = feed
        lifetimes = Lifetimes.of(settings.label_horizon, settings.label_wait)
        self._folder = StateFolder(settings.state_dir, lifetimes)
        self._keys = KeyCache(PolicyArchive(feed.document, feed.versions))
        self._ledger = Topic(settings.ledger_topic)
        self._reader: LedgerReader | None = None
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
                if self._feed.current is None:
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
        fetches = gathered_fetches(self._settings, _FETCH_WAIT_MS, {"auto.offset.reset": "error"})
        consumer = clients.reader(self._settings, fetches)
        context = PartitionContext(
            self._ledger, consumer, self._folder, self._keys, self._gaps, self._delays
        )
        with closing(LedgerReader(context)) as reader:
            self._reader, next_survey = reader, 0.0
            while not (stop.is_set() or reader.replaced_by(self._ledger)):
                self.health.beat()
                member.poll()
                if reader.own(member.partitions) or time.monotonic() > next_survey:
                    self._survey(reader, member)
                    next_survey = time.monotonic() + _SURVEY_SECONDS
                reader.turn()
                self.health.reason = (
                    self._outage or member.admission.obstacle or self._first_fault()
                )

    def _find_ledger(self) -> None:
        self._ledger = self._feed.cluster.topic(self._settings.ledger_topic)
        if obstacle := self._ledger.obstacle("Read"):
            raise BrokerError(obstacle)

    def _survey(self, reader: LedgerReader, member: ScorerMember) -> None:
        """Ask the brokers which ledger there is, and where it ends."""
        try:
            self._find_ledger()
            if reader.replaced_by(self._ledger):
                log.error("the ledger was deleted and created again: its counts start afresh")
                return
            reader.survey(self._feed.cluster, self._ledger)
            member.show_progress({each.number: each.offset for each in self._owned()})
            self._outage, self._surveyed = None, time.monotonic()
        except BrokerError as fault:  # The clients reconnect by themselves.
            self._outage = self._stall(fault)
            if time.monotonic() - self._surveyed > _PATIENCE_SECONDS:
                self._check_leaders()

    def _check_leaders(self) -> None:
        """A scorer that is cut off from a broker leaves its partitions to its peers."""
        self._feed.cluster.reach_leaders([self._settings.ledger_topic])
        self._surveyed = time.monotonic()

    def _stall(self, fault: BrokerError) -> str:
        self._log.warning("scoring is stalled, and will resume by itself", cause=str(fault))
        return str(fault)

    def _first_fault(self) -> str | None:
        faulty = (each for each in self._owned() if each.fault)
        return next((f"ledger partition {each.number}: {each.fault}" for each in faulty), None)

    def _owned(self) -> list[Partition]:
        return list(self._reader.partitions.values()) if self._reader else []

    def _snapshot(self, *prefixes: bytes) -> ScoringSnapshot:
        totals = {each.number: each.totals(*prefixes) for each in self._owned()}
        ready = {number: found is not None for number, found in totals.items()}
        summary = Summary(each for found in totals.values() for each in found or ())
        return ScoringSnapshot(ready, summary, self._feed.current)

    def status(self) -> dict[str, Any]:
        ready, summary, _ = self._snapshot(FIGURES, NODES)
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

    def confusions(
        self, model: str, window: str, wrong: Mapping[NamePath, int], most: int
    ) -> Confusions:
        return find_confusions(self._owned(), model, window, wrong, most)

    def lag(self) -> dict[tuple[str, int], int]:
        return {(self._ledger.name, each.number): each.lag for each in self._owned()}
