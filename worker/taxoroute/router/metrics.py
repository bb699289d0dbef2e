"""What the router tells of its work: counts are held until their transaction commits."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import prometheus_client
from prometheus_client import CollectorRegistry

from taxoroute.figures.recent_outputs import OutputCounts
from taxoroute.hierarchy.arrays import Ints
from taxoroute.logs import BoundedLog
from taxoroute.messages import Decided, Reason
from taxoroute.metrics import routing
from taxoroute.metrics.series import TRIAGE, totals_of
from taxoroute.metrics.zeros import implied_series, start_at_zero
from taxoroute.policy import Policy
from taxoroute.router.batches import InputBatch
from taxoroute.router.deliveries import AUDIT_RESULTS, WRITTEN
from taxoroute.router.destinations import Destinations
from taxoroute.router.routing import RoutedBatch
from taxoroute.settings import Settings


class _RecordOffset(NamedTuple):
    partition: int
    offset: int


@dataclass
class PendingCounts:
    """What a transaction's batches will count for once it is committed. It keeps no message."""

    records: Counter[str] = field(default_factory=Counter)
    """By input topic."""
    labels: int = 0
    labels_skipped: int = 0
    skipped: int = 0
    moved_to: Counter[int] = field(default_factory=Counter)
    audit_copies: Counter[str] = field(default_factory=Counter)
    places: dict[str, list[Ints]] = field(default_factory=lambda: defaultdict(list))
    """By model series."""
    shadowed: int = 0
    """The decisions that stay in the shadow."""
    timestamps: list[Ints] = field(default_factory=list)
    """Of the outputs that were decided."""
    unplaced_mass: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    unknown_classes: Counter[tuple[str, str]] = field(default_factory=Counter)
    rejects: Counter[tuple[str, Reason]] = field(default_factory=Counter)
    """By input topic and reason."""
    examples: dict[tuple[str, Reason], _RecordOffset] = field(default_factory=dict)

    def add(self, batch: InputBatch, routed: RoutedBatch) -> None:
        self.labels += routed.labels
        self.labels_skipped += routed.labels_skipped
        self.moved_to.update(routed.moved_to)
        self.audit_copies += routed.audit_copies
        for consumed in (*batch.outputs, *batch.labels):
            self.records[consumed.topic] += len(consumed)
        for outputs, decided in routed.decided:
            self._add_decisions(decided)
            self.timestamps.append(outputs.origins.timestamps[decided.rows])
        for consumed, rejects in routed.rejects:
            self.rejects.update((consumed.topic, reject.reason) for reject in rejects)
            _, partitions, offsets = consumed.origins
            for reason, row in {reject.reason: reject.row for reject in rejects}.items():
                example = _RecordOffset(int(partitions[row]), int(offsets[row]))
                self.examples[consumed.topic, reason] = example

    def _add_decisions(self, decided: Decided) -> None:
        self.skipped += decided.skipped
        self.shadowed += int(np.count_nonzero(decided.shadow))
        self.unknown_classes += decided.unknown_classes
        for model, mass in decided.unplaced_mass.items():
            self.unplaced_mass[model] += mass
        for model, positions in decided.by_series.items():
            self.places[model].append(decided.place[positions])


class _DecisionCounts:
    """One policy's decisions, by place and by the labels of their series: department and depth."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.implied = implied_series(policy)
        self.by_place = np.zeros(policy.tree.size, np.int64)

    def add(self, places: Ints) -> Iterator[tuple[tuple[str, int], int]]:
        """Count decisions, and give their number by (department, depth)."""
        np.add.at(self.by_place, places, 1)
        counts = np.bincount(self.implied.level_at[places])
        return ((self.implied.levels[at], int(counts[at])) for at in counts.nonzero()[0])


class RouterMetrics:
    def __init__(self, registry: CollectorRegistry, settings: Settings) -> None:
        self._decisions = routing.DECISIONS.counter(registry)
        self._dead_letters = routing.DEAD_LETTERS.counter(registry)
        self._skipped = routing.OUTPUTS_SKIPPED.counter(registry)
        self._labels = routing.LABELS_READ.counter(registry)
        self._labels_skipped = routing.LABELS_SKIPPED.counter(registry)
        self._moves = routing.REASSIGNMENTS.counter(registry)
        self._orders_readable = routing.REASSIGNMENTS_READABLE.gauge(registry)
        self._copies = routing.AUDIT_COPIES.counter(registry)
        self._unknown = routing.UNKNOWN_CLASSES.counter(registry)
        self._unplaced = routing.UNPLACED_PROBABILITY.counter(registry)
        self._latency = routing.ROUTING_LATENCY.histogram(registry)
        self._transactions = routing.TRANSACTIONS.counter(registry)
        self._last_commit = routing.LAST_COMMIT.gauge(registry)
        self._lost = routing.INPUT_LOST.counter(registry)
        self._available = routing.DESTINATION_AVAILABLE.gauge(registry)
        self._records = Counter(dict.fromkeys(settings.input_topics, 0))
        self._counts: _DecisionCounts | None = None
        self._destinations = Destinations({}, {}, 0)
        self._shown: set[str] = set()
        self._settings = settings
        self._log = BoundedLog()
        for reason in Reason:
            self._dead_letters.labels(reason)
        for result in ("committed", "aborted"):
            self._transactions.labels(result)
        for result in AUDIT_RESULTS:
            self._copies.labels(result)
        for topic in settings.router_topics:
            self._lost.labels(topic)

    def adopt(self, policy: Policy) -> None:
        """Start at zero the series that the policy implies, unless they are too many."""
        self._counts = _DecisionCounts(policy)
        implied = self._counts.implied
        decisions, moves = [], []
        if implied.starts_at_zero:
            decisions = [(m, d, str(depth)) for m in implied.models for d, depth in implied.levels]
            moves = [(department,) for department, _ in implied.levels]
        # Earlier policies' zeros count too, or they would pile up with each change of the tree.
        keep_earlier = implied.starts_at_zero and start_at_zero(
            len({*_values(self._decisions), *decisions})
        )
        models = [(model,) for model in implied.models]  # Few, and an alert needs their rate.
        _show_zeros(self._decisions, decisions, keep_others=keep_earlier)
        _show_zeros(self._moves, moves, keep_others=keep_earlier)
        _show_zeros(self._unknown, models, keep_others=keep_earlier)
        _show_zeros(self._unplaced, models, keep_others=keep_earlier)

    def show_destinations(self, destinations: Destinations, optional: frozenset[str]) -> None:
        """An optional topic is left out, so that an alert on this gauge means dead letters."""
        if destinations is not self._destinations:
            before, self._shown = self._shown, destinations.limits.keys() - optional
            for topic in before - self._shown:
                self._available.remove(topic)
            for topic in self._shown:
                self._available.labels(topic).set(topic not in destinations.obstacles)
            self._destinations = destinations

    def show_reassignments(self, *, readable: bool) -> None:
        self._orders_readable.labels(self._settings.reassignments_topic).set(readable)

    def input_lost(self, topic: str, count: int) -> None:
        self._lost.labels(topic).inc(count)

    def aborted(self) -> None:
        self._transactions.labels("aborted").inc()

    def outputs_in(self, pending: PendingCounts) -> OutputCounts:
        assert self._counts is not None
        topics = self._settings.outputs_topics
        decided = sum(map(len, chain.from_iterable(pending.places.values())))
        dead = sum(count for (topic, _), count in pending.rejects.items() if topic in topics)
        return OutputCounts(
            decided if self._counts.policy.shadow else decided - pending.shadowed, dead
        )

    def committed(self, pending: PendingCounts) -> None:
        now = time.time()
        self._transactions.labels("committed").inc()
        self._last_commit.set(now)
        self._records.update(pending.records)
        self._labels.inc(pending.labels)
        self._labels_skipped.inc(pending.labels_skipped)
        self._count_rejects(pending)
        self._count_decisions(pending)
        self._count_peoples_work(pending)
        for stamps in pending.timestamps:
            # A record that has no time, or one from the future, says nothing about the router.
            self._latency.observe(now - stamps[(stamps > 0) & (stamps <= now * 1000)] / 1000)

    def totals(self) -> dict[str, Any]:
        """Since the worker started; `by_place`, since the policy in force took over."""
        current = self._counts
        counts = current.by_place.tolist() if current else []
        levels = current.implied.levels if current else []
        by_depth = {str(depth): 0 for _, depth in levels} | _by_label(self._decisions, "depth")
        departments = {department: 0 for department, _ in levels}
        return {
            "decisions": sum(by_depth.values()),
            "by_depth": by_depth,
            "by_department": departments | _by_label(self._decisions, "department"),
            "dead_letters": {r: n for r, n in _by_label(self._dead_letters, "reason").items() if n},
            "labels_read": sum(_by_label(self._labels, "").values()),
            "reassignments": sum(_by_label(self._moves, "").values()),
            "audit_copies": _by_label(self._copies, "result"),
            "records_read": dict(self._records),
            "policy": current and current.policy.id,
            "by_place": {str(place): count for place, count in enumerate(counts) if count},
        }

    def _count_decisions(self, pending: PendingCounts) -> None:
        assert self._counts is not None
        for model, places in pending.places.items():
            series = self._counts.policy.model(model).series
            for labels, count in chain.from_iterable(map(self._counts.add, places)):
                self._decisions.labels(series, *labels).inc(count)
        self._skipped.inc(pending.skipped)
        for model, mass in pending.unplaced_mass.items():
            self._unplaced.labels(model).inc(mass)
        if unknown := pending.unknown_classes:
            by_model: Counter[str] = Counter()
            for (model, _), count in unknown.items():
                by_model[model] += count
            for model, count in by_model.items():
                self._unknown.labels(model).inc(count)
            self._log.warning(
                "outputs have classes that the taxonomy lacks: add them, or `aliases` for them",
                classes=[name[:80] for (_, name), _ in unknown.most_common(5)],
            )

    def _count_peoples_work(self, pending: PendingCounts) -> None:
        assert self._counts is not None
        for place, count in pending.moved_to.items():
            self._moves.labels(self._counts.policy.tree.department_name(place) or TRIAGE).inc(count)
        for result, count in pending.audit_copies.items():
            self._copies.labels(result).inc(count)
            if result != WRITTEN:
                self._log.warning(
                    "audit copies were not written: `taxoroute doctor` says what the topic lacks",
                    kind=result,
                    reason=str(result),
                    count=count,
                    topic=self._settings.audit_topic,
                )

    def _count_rejects(self, pending: PendingCounts) -> None:
        assert self._counts is not None
        for (topic, reason), count in pending.rejects.items():
            self._dead_letters.labels(reason).inc(count)
            # The detail quotes the message, so only the dead letter holds it.
            self._log.warning(
                "records would be dead letters, but for the shadow policy"
                if self._counts.policy.shadow and topic != self._settings.reassignments_topic
                else "dead letters written: see `taxoroute dead-letters list`",
                kind=reason,
                reason=reason.value,
                count=count,
                topic=topic,
                **pending.examples[topic, reason]._asdict(),
            )


def _show_zeros(
    counter: prometheus_client.Counter, wanted: Sequence[tuple[str, ...]], *, keep_others: bool
) -> None:
    """A series that has counted anything always stays."""
    if not keep_others:
        zeros = {labels for labels, value in _values(counter).items() if not value}
        for labels in zeros.difference(wanted):
            counter.remove(*labels)
    for labels in wanted:
        counter.labels(*labels)


def _values(counter: prometheus_client.Counter) -> dict[tuple[str, ...], float]:
    return {tuple(sample.labels.values()): sample.value for sample in totals_of(counter)}


def _by_label(counter: prometheus_client.Counter, label: str) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for sample in totals_of(counter):
        totals[sample.labels.get(label, "")] += int(sample.value)
    return dict(totals)
