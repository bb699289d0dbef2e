"""Which dead orders a replay would deliver on top of a newer move of their ticket.

Offsets decide. Only where they cannot, as between partitions, do times, and an order then counts
as the newer only if its sender's clock and the router's agree on that.
"""

import hashlib
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Self

from confluent_kafka import Message

from taxoroute.errors import TaxorouteError
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.follower import position
from taxoroute.kafka.reading import first_timestamp, headers_of, read_topic
from taxoroute.kafka.ticket_topics import ledger_retention
from taxoroute.ledger import LabelEntry, LabelRecord
from taxoroute.ledger.reader import LedgerReader
from taxoroute.messages.fields import header
from taxoroute.messages.reassignments import RoutedRecord, read_order
from taxoroute.messages.records import FIRST_REFUSED
from taxoroute.messages.rejects import BadMessageError
from taxoroute.router.dead_letters import Rejection
from taxoroute.router.offsets import routed_offsets

OVERRIDE = "--override-newer-moves"

Position = tuple[int, int]

_SKEW_MS = 60_000  # Between a router's clock and a broker's, as a rule.
_MOST_SKEW_MS = 3_600_000  # Kafka refuses a record that is stamped further ahead.
_OF_A_RECORD = ("source", "reassigned", "path", "message")
_FORMER_TOPIC = -1  # In place of a partition.


class OrderTurn(NamedTuple):
    """An order's place among the others. One that is replayed keeps the turn that it first had."""

    partition: int
    offset: int
    handled_at: int | None
    """When a router delivered or refused it. None while it waits."""
    sent_at: int

    def or_first(self, stated: bytes | None) -> Self:
        """`stated` is the header that a replay gave it."""
        try:
            partition, offset, refused_at = map(int, (stated or b"").split(b","))
        except ValueError:
            return self
        return self._replace(partition=partition, offset=offset, handled_at=refused_at)


class DeadOrder(NamedTuple):
    ticket: str
    turn: OrderTurn
    follows: Position | None
    """The order that had moved the ticket to where this one found it."""
    made_from: bytes | None = None
    """The same for all orders that were made from one routed record."""

    @classmethod
    def read(cls, letter: Message, cause: Rejection, original: Message) -> Self | None:
        """None for what is no order, and so moves nothing."""
        if (ticket := _ticket(original)) is None:
            return None
        turn = OrderTurn(cause.partition, cause.offset, letter.timestamp()[1], cause.timestamp)
        first = turn.or_first(header(headers_of(letter), FIRST_REFUSED))
        return cls(ticket.id, first, _last_order(ticket, cause.topic), _record_digest(ticket))

    @property
    def refused_at(self) -> int:
        return self.turn.handled_at or 0

    def may_precede(self, other: OrderTurn) -> bool:
        own = self.turn
        if other.partition == own.partition:
            if (other.offset, other.sent_at) == (own.offset, own.sent_at):
                return False
            # A lower offset that came much later is on a topic that was created again.
            came_at = other.handled_at or other.sent_at
            return other.offset > own.offset or came_at > self.refused_at + _SKEW_MS
        if self.follows and other.partition == self.follows[0] and other.offset <= self.follows[1]:
            return False
        handled_later = other.handled_at is None or other.handled_at > self.refused_at
        return handled_later or other.sent_at >= own.sent_at


class NewerMoves:
    """For one replay. It is told of the orders that are due, and then asked about each in turn."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._topic = cluster.settings.reassignments_topic
        self._due: dict[str, set[OrderTurn]] = defaultdict(set)
        self._tries: dict[tuple[str, bytes | None], set[OrderTurn]] = defaultdict(set)
        self._moves: dict[str, set[OrderTurn]] = defaultdict(set)

    def expect(self, orders: Iterable[DeadOrder]) -> None:
        """Look up the moves of these orders' tickets, unless that has been done."""
        if new := [order for order in orders if order.turn not in self._due[order.ticket]]:
            self._look_up(new)
        for order in new:
            self._due[order.ticket].add(order.turn)
            if order.made_from:
                self._tries[order.ticket, order.made_from].add(order.turn)

    def admit(self, order: DeadOrder) -> bool:
        """Whether the order may be sent. If so, it counts as a move from now on."""
        # What this replay sends later to another partition may be delivered first all the same.
        racing = (
            each for each in self._due[order.ticket] if each.partition != order.turn.partition
        )
        # A message whose move failed is open again, so it may have been sent a second time.
        retries = self._tries.get((order.ticket, order.made_from), ())
        if any(map(order.may_precede, (*self._moves[order.ticket], *racing, *retries))):
            return False
        self._moves[order.ticket].add(order.turn)
        return True

    def _look_up(self, orders: list[DeadOrder]) -> None:
        cluster, settings = self._cluster, self._cluster.settings
        topics = cluster.topics([self._topic, settings.ledger_topic])
        for topic in topics.values():
            if obstacle := topic.obstacle("Read"):
                raise TaxorouteError(
                    f"cannot tell which tickets have been moved since: {obstacle}, or pass "
                    f"{OVERRIDE} to replay their orders in any case"
                )
        # Taken first, so that an order that is delivered meanwhile is still found.
        committed = routed_offsets(cluster, topics[self._topic])
        waiting = dict.fromkeys(range(topics[self._topic].partitions), 0) | committed
        ids = {order.ticket for order in orders}
        since = min(min(order.refused_at, order.turn.sent_at) for order in orders) - _MOST_SKEW_MS
        delivered: dict[tuple[str, Position], OrderTurn] = {}
        for at, topic_name, entry in _moves(cluster, ids, max(since, 0)):
            sent_at, partition, offset = entry.order
            partition = partition if topic_name == self._topic else _FORMER_TOPIC
            delivered[entry.id, (partition, offset)] = OrderTurn(partition, offset, at, sent_at)
        # Where the ledger may have dropped a move, any order may have been one.
        remembered_since = time.time() * 1000 - ledger_retention(settings)
        ancient = {order.ticket for order in orders if order.refused_at < remembered_since}
        self._add_orders(ids, ancient, waiting, delivered)

    def _add_orders(
        self,
        ids: set[str],
        ancient: set[str],
        waiting: Mapping[int, int],
        delivered: dict[tuple[str, Position], OrderTurn],
    ) -> None:
        """The topic has the orders that wait, and tells which of the delivered were replays."""
        starts = dict.fromkeys(waiting, 0) if ancient else dict(waiting)
        for _, (partition, offset) in delivered:
            starts[partition] = min(offset, starts.get(partition, offset))
        for batch in read_topic(self._cluster, self._topic, offsets=starts):
            for record in batch:
                if (ticket := _ticket(record)) is None or ticket.id not in ids:
                    continue
                place = partition, offset = position(record)
                sent_at = first_timestamp(ticket.headers, record.timestamp()[1])
                waits = offset >= waiting.get(partition, 0)
                turn = delivered.get((ticket.id, place))
                if turn and turn.sent_at == sent_at:
                    del delivered[ticket.id, place]
                elif waits or ticket.id in ancient:
                    turn = OrderTurn(partition, offset, None if waits else sent_at, sent_at)
                else:
                    continue
                self._moves[ticket.id].add(turn.or_first(header(ticket.headers, FIRST_REFUSED)))
        for (id_, _), turn in delivered.items():
            self._moves[id_].add(turn)


def _moves(cluster: Cluster, ids: set[str], since: int) -> Iterator[tuple[int, str, LabelEntry]]:
    """The moves of these ids from a ledger time on, each with that time and its order's topic."""
    for _, _, at, record in LedgerReader(cluster).about(ids, containing=b"labels", since=since):
        labels = record.labels if isinstance(record, LabelRecord) else ()
        yield from ((at, record.topic, each) for each in labels if each.move and each.id in ids)


def _ticket(record: Message) -> RoutedRecord | None:
    try:
        return read_order(record.value(), headers_of(record)).ticket
    except BadMessageError:
        return None


def _record_digest(ticket: RoutedRecord) -> bytes | None:
    if "source" not in ticket.fields:
        return None
    parts = [bytes(ticket.fields.get(name, b"")) for name in _OF_A_RECORD]
    return hashlib.blake2b(b"\n".join(parts)).digest()


def _last_order(ticket: RoutedRecord, topic: str) -> Position | None:
    try:
        moved = ticket.get("reassigned")
    except BadMessageError:
        return None
    match moved:
        case {"order": {"topic": name, "partition": int(partition), "offset": int(offset)}}:
            return (partition, offset) if name == topic else None
    return None
