"""The router's pure part: from a batch to every record that its transaction writes."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from taxoroute.hierarchy.arrays import Bools
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.outgoing import Outgoing, too_large
from taxoroute.kafka.reading import as_first_sent, as_sent
from taxoroute.ledger import Move, pack_decisions, pack_labels
from taxoroute.messages import (
    Decided,
    Headers,
    Label,
    Origins,
    Reason,
    Reject,
    decide_outputs,
    read_labels,
)
from taxoroute.messages.moved import Delivery, Mover
from taxoroute.policy import Policy
from taxoroute.router.batches import InputBatch, TopicRecords
from taxoroute.router.dead_letters import dead_letters, senders_headers
from taxoroute.router.deliveries import (
    THEN_REPLAY,
    RoutedWriter,
    audit_copies,
    refusals,
    sources_of,
)
from taxoroute.router.destinations import Destinations
from taxoroute.settings import Settings

_IN_SHADOW = (
    "a shadow policy is in force, so no ticket is delivered. If this move is still wanted once "
    f"the policy is live, {THEN_REPLAY}"
)


@dataclass
class RoutedBatch:
    """What a batch comes to. None of it counts until it is committed."""

    outgoing: list[Outgoing] = field(default_factory=list)
    decided: list[tuple[TopicRecords, Decided]] = field(default_factory=list)
    labels: int = 0
    labels_skipped: int = 0
    moved_to: list[int] = field(default_factory=list)  # The place of each reassignment.
    audit_copies: Counter[str] = field(default_factory=Counter)  # By result.
    refused_by_topic: bool = False  # Some records are dead letters because of a topic's state.
    rejects: list[tuple[TopicRecords, list[Reject]]] = field(default_factory=list)


class Routing:
    """One policy, made ready to route batches."""

    def __init__(self, policy: Policy, settings: Settings) -> None:
        self.policy = policy
        self._ledger = settings.ledger_topic
        self._dead_letters = settings.dead_letters_topic
        self._writer = RoutedWriter(policy, settings)
        self._mover = Mover(policy)
        queues = frozenset(self._writer.topics.all)
        # A policy from before there was an audit topic may route tickets under that name.
        self._audit = None if settings.audit_topic in queues else settings.audit_topic
        self._essential = [self._ledger] if policy.shadow else [self._ledger, self._dead_letters]
        self.optional_topics = frozenset(
            ([self._audit] if self._audit and policy.spec.audit_rate else [])
            + ([self._dead_letters] if policy.shadow else [])
        )
        """Those that routing goes on without."""
        self.topics = self.optional_topics.union(self._essential, () if policy.shadow else queues)

    def require(self, destinations: Destinations) -> None:
        """Without the ledger or the dead letters, something would be lost: routing must wait."""
        for topic in self._essential:
            if topic in destinations.obstacles:
                raise BrokerError(destinations.obstacles[topic])

    def route(self, batch: InputBatch, destinations: Destinations) -> RoutedBatch:
        result = RoutedBatch()
        for outputs in filter(None, batch.outputs):
            self._add_outputs(result, outputs, destinations)
        for labels in filter(None, batch.labels):
            self._add_labels(result, labels, destinations)
        for orders in filter(None, batch.reassignments):
            self._add_reassignments(result, orders, destinations)
        return result

    def _add_outputs(
        self, result: RoutedBatch, outputs: TopicRecords, destinations: Destinations
    ) -> None:
        envelopes = self.policy.spec.emit != "original"
        decided = decide_outputs(self.policy, outputs.records, with_bodies=envelopes)
        rejects = list(decided.rejects)
        if self.policy.shadow:
            sample = decided.select(decided.audit & ~self._of_shadow_models(decided))
            if sample.ids:
                copies = self._writer.records(sample, outputs)
                self._add_copies(result, copies, sample.audit, destinations)
        else:
            live = decided.select(~decided.shadow)
            routed, audited = self._writer.records(live, outputs), live.audit
            if refused := refusals(routed, live.rows, destinations, can_shrink=envelopes):
                # A record is routed whole or not at all, and only then reaches the ledger.
                rejects += refused.values()
                result.refused_by_topic = True
                kept = np.isin(live.rows, list(refused), invert=True)
                routed, audited = routed.select(kept.tolist()), audited[kept]
                decided = decided.select(np.isin(decided.rows, list(refused), invert=True))
            result.outgoing.append(routed)
            self._add_copies(result, routed, audited, destinations)
        result.decided.append((outputs, decided))
        entries = pack_decisions(
            self.policy.id, outputs.topic, decided, _order(outputs), destinations.ledger_partitions
        )
        self._add_entries(result, entries, destinations)
        self._add_rejects(result, outputs, rejects, destinations)

    def _of_shadow_models(self, decided: Decided) -> Bools:
        """The decisions that would stay in the shadow if the policy were live."""
        shadowed = np.empty(len(decided.ids), np.bool_)
        for series, positions in decided.by_series.items():
            hashes = decided.hashes[positions]
            shadowed[positions] = self.policy.judge.shadowed_if_live(series, hashes)
        return shadowed

    def _add_copies(
        self, result: RoutedBatch, routed: Outgoing, audited: Bools, destinations: Destinations
    ) -> None:
        if not (positions := np.flatnonzero(audited).tolist()):
            return
        if self._audit is None or self._audit in destinations.lacking:
            result.audit_copies[Reason.TOPIC_UNAVAILABLE] += len(positions)
            return
        limit = destinations.limits[self._audit]
        copies, counts = audit_copies(routed, positions, self._audit, limit)
        result.outgoing.append(copies)
        result.audit_copies += counts

    def _add_labels(
        self, result: RoutedBatch, consumed: TopicRecords, destinations: Destinations
    ) -> None:
        labels, rejects = read_labels(self.policy, consumed.records)
        result.labels += len(labels)
        read = len({label.row for label in labels}) + len(rejects)
        result.labels_skipped += len(consumed.records.values) - read
        origins = as_first_sent(consumed.origins, consumed.records.headers)
        partitions, topic_id = destinations.ledger_partitions, consumed.topic_id
        entries = pack_labels(
            self.policy.id, consumed.topic, labels, origins, partitions, topic_id=topic_id
        )
        self._add_entries(result, entries, destinations)
        self._add_rejects(result, consumed, rejects, destinations)

    def _add_reassignments(
        self, result: RoutedBatch, orders: TopicRecords, destinations: Destinations
    ) -> None:
        """A person's order is delivered or becomes a dead letter, even under a shadow policy."""
        own: list[Headers | None] = [*map(senders_headers, orders.records.headers)]
        moved, rejects = self._mover.deliver(
            replace(orders.records, headers=own), sources_of(orders)
        )
        if self.policy.shadow:
            if obstacle := destinations.lacking.get(self._dead_letters):
                raise BrokerError(f"a reassignment cannot become a dead letter: {obstacle}")
            rejects += (Reject(each.row, Reason.SHADOW_POLICY, _IN_SHADOW) for each in moved)
        elif moved:
            rows, _, places, winners, keys, values, headers = zip(*moved, strict=True)
            topics = list(map(self._writer.topics.topic, places, winners))
            routed = Outgoing(topics, values, keys, headers)
            refused = refusals(routed, np.array(rows), destinations, can_shrink=False)
            rejects += refused.values()
            result.refused_by_topic |= bool(refused)
            result.outgoing.append(routed.select([row not in refused for row in rows]))
            delivered = [each for each in moved if each.row not in refused]
            self._add_complaints(result, orders, delivered, destinations)
        self._add_rejects(result, orders, rejects, destinations, even_in_shadow=True)

    def _add_complaints(
        self,
        result: RoutedBatch,
        orders: TopicRecords,
        delivered: list[Delivery],
        destinations: Destinations,
    ) -> None:
        """A move to triage names the root. Naming nothing would withdraw a complaint."""
        complaints, moves = [], []
        for row, (ticket, _, by, note), place, winner, *_ in delivered:
            complaints.append(Label(row, ticket.id, self.policy.tree.key(place), complaint=True))
            moves.append(Move(ticket.path, place, by, note, winner))
            result.moved_to.append(place)
        partitions = destinations.ledger_partitions
        entries = pack_labels(
            self.policy.id,
            orders.topic,
            complaints,
            _order(orders),
            partitions,
            moves,
            orders.topic_id,
        )
        self._add_entries(result, entries, destinations)

    def _add_entries(
        self, result: RoutedBatch, entries: list[tuple[int, bytes]], destinations: Destinations
    ) -> None:
        if entries:
            partitions, values = zip(*entries, strict=True)
            count = len(entries)
            packed = Outgoing([self._ledger] * count, values, [None] * count, None, partitions)
            result.outgoing.append(_essential(packed, destinations))

    def _add_rejects(
        self,
        result: RoutedBatch,
        consumed: TopicRecords,
        rejects: list[Reject],
        destinations: Destinations,
        *,
        even_in_shadow: bool = False,
    ) -> None:
        if rejects:
            result.rejects.append((consumed, rejects))
        if rejects and (even_in_shadow or not self.policy.shadow):
            topic = self._dead_letters
            limit, partitions = destinations.limits[topic], destinations.partitions[topic]
            letters = dead_letters(consumed, rejects, topic, limit, partitions)
            result.outgoing.append(_essential(letters, destinations))


def _essential(records: Outgoing, destinations: Destinations) -> Outgoing:
    """Records that have nowhere else to go."""
    topic, size = records.topics[0], max(records.sizes())
    if size > destinations.limits[topic]:
        raise BrokerError(too_large(size, topic, destinations.limits[topic]))
    return records


def _order(consumed: TopicRecords) -> Origins:
    return as_sent(consumed.origins, consumed.records.headers)
