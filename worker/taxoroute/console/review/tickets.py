"""A ticket's messages in a queue, and the rules for whether one is open. All of it is pure."""

import hashlib
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import msgspec

from taxoroute.console.journal import UNREADABLE, JournalEntry
from taxoroute.hierarchy import ROOT, NameIndex
from taxoroute.hierarchy.paths import join_path
from taxoroute.ledger.records import Int64
from taxoroute.messages.reassignments import RoutedRecord

Queue = Literal["triage", "audit"]
QUEUES: tuple[Queue, ...] = ("triage", "audit")
Action = Literal["moved", "labelled", "closed", "returned", "reopened"]


class Review(msgspec.Struct, frozen=True, omit_defaults=True):
    """The body of a journal entry on a ticket or message. A stored format (docs/formats.md)."""

    action: Action
    """`closed` is out of scope in triage, and `returned` is sent back there."""
    path: list[str]
    """The chosen node's, from the root. It is empty for out of scope."""
    upto: int
    """The timestamp of the record that was reviewed. A later one is open again."""
    user: str
    shown_to: tuple[str, ...] = ()
    """In audit, those who labelled the ticket before, and could then see where it went."""
    id: str = ""
    """The ticket's, in the review of a message."""
    batch: str = ""
    """The key of the batch that this review is a part of."""

    @property
    def source(self) -> str:
        """Of its audit label. Only a person's first is blind."""
        return "review" if self.user in self.shown_to else "audit"


class LabelOrMove(NamedTuple):
    """What the ledger last said of an id, whichever tool it came from: a label, or a move."""

    name: str | None
    """None for a withdrawn label, and for a move to triage."""
    author: str | None
    sent_at: int
    covers_until: int
    """It says nothing of a record that arrived later."""


class Settlement(NamedTuple):
    action: Action
    path: list[str]
    author: str | None
    at: Int64
    user: str | None = None
    """Set if it was settled in a console."""


class SeenOrder(NamedTuple):
    """An order about a message, from any tool."""

    partition: Int64
    offset: Int64
    sent_at: Int64
    delivery: str | None
    from_triage: int
    name: str | None
    author: str | None
    refused_at: Int64 | None
    cause: str | None
    """Why it became a dead letter, if it did."""


class MessageFacts(NamedTuple):
    """All that may have settled a message in triage, or moved one that went elsewhere."""

    arrived: int
    delivery: str | None
    returned: bool
    entry: JournalEntry | None
    """The message's own, or else an earlier release's about its id, if that showed it."""
    kept: Settlement | None
    kept_upto: int
    orders: Sequence[SeenOrder]
    """Oldest first."""
    on_ledger: LabelOrMove | None
    """Only where the id has no other message that it could be about."""
    is_in_triage: bool
    """Whether triage has the message, be it open or settled."""

    @property
    def refused(self) -> SeenOrder | None:
        """The last failed order to take it from where it is, or to bring it back to triage."""
        own = (
            each
            for each in self.orders
            if each.cause and (each.from_triage or not each.name or each.delivery == self.delivery)
        )
        last = max(own, key=lambda each: each.refused_at or 0, default=None)
        return last if last and (last.refused_at or 0) >= self.arrived else None

    @property
    def upto(self) -> int:
        """What a review must cover. A dead letter counts as another arrival."""
        return (
            max(self.arrived, refused.refused_at or 0)
            if (refused := self.refused)
            else self.arrived
        )


class QueuedTicket(NamedTuple):
    """One message of a ticket, by its newest record. Exact copies are one message."""

    queue: Queue
    id: str
    arrived: int
    department: str
    key: bytes | None
    routed: RoutedRecord
    digest: str = ""
    copies: int = 1
    since: int = 0
    """When it began to wait."""

    def at(self, path: list[str]) -> Self:
        """As it is after a move, so that the next order says where it comes from."""
        return self._replace(routed=self.routed._replace(path=path))


class Candidate(msgspec.Struct):
    path: list[str]
    confidence: float


def candidates_of(routed: RoutedRecord) -> list[Candidate]:
    """A message from before routers gave them has none."""
    try:
        found = msgspec.json.decode(routed.fields.get("candidates", b"[]"), type=list[Candidate])
    except UNREADABLE:
        return []
    return [each for each in found if len(each.path) > 1]


def subject(queue: Queue, id_: str) -> str:
    return f"{queue}/{id_}"


def message_subject(digest: str) -> str:
    return f"message/{digest}"


def delivery_subject(id_: str) -> str:
    """Of the entry for a ticket that no model routed, and that a person delivered."""
    return f"delivery/{id_}"


def digest_of(routed: RoutedRecord) -> str:
    """What exact copies share, even after a tool has parsed one and written it again."""
    content = _canonical(routed.value or b"" if routed.original else routed.fields["message"])
    is_empty = content in (b"", b"null", b"{}")  # Then nothing says that two are the same.
    source = _canonical(routed.fields.get("source", b"")) if is_empty else b""
    return _hashed(routed.id.encode(), content, source)


def delivery_of(routed: RoutedRecord) -> str | None:
    """What a record shares with the orders that were made from it, and with no other record."""
    if "source" not in routed.fields:
        return None
    return _hashed(*(_canonical(routed.fields.get(n, b"")) for n in ("source", "reassigned")))


def _canonical(text: bytes | msgspec.Raw) -> bytes:
    try:
        return msgspec.json.encode(msgspec.json.decode(text), order="sorted") if text else b""
    except UNREADABLE:
        return bytes(text)


def _hashed(*parts: bytes) -> str:
    return hashlib.blake2b(msgspec.msgpack.encode(parts), digest_size=16).hexdigest()


def review_in(entry: JournalEntry | None) -> Review | None:
    try:
        return msgspec.json.decode(entry.body, type=Review) if entry else None
    except UNREADABLE:
        return None  # Not ours. The ticket stays open, where someone will see it.


def triage_settlement(facts: MessageFacts) -> Settlement | None:
    """None while the message is open."""
    review, upto, refused = review_in(facts.entry), facts.upto, facts.refused
    if facts.entry and review and review.upto >= upto:
        if review.action != "reopened":
            return _settlement(facts.entry, review)
    elif facts.kept and facts.kept_upto >= upto:
        return facts.kept
    # A move that failed has still taken back the answers before it.
    is_taken_back = refused is not None and (refused.name is None or not refused.from_triage)
    since = refused.sent_at + (refused.name is None) if refused and is_taken_back else 0
    for order in reversed(facts.orders):
        is_own = order.delivery is not None and order.delivery == facts.delivery
        is_of_a_copy = not facts.returned and order.sent_at >= facts.arrived
        if order.name and not order.cause and order.sent_at >= since and (is_own or is_of_a_copy):
            return Settlement("moved", [order.name], order.author, order.sent_at)
    move = facts.on_ledger
    if move and move.name is not None and move.covers_until >= upto:
        return Settlement("moved", [move.name], move.author, move.sent_at)
    return None


def audit_settlement(
    arrived: int, entry: JournalEntry | None, label: LabelOrMove | None
) -> Settlement | None:
    """None while the message is open. One label judges all of an id's messages."""
    if entry and (review := review_in(entry)) and review.upto >= arrived:
        if review.action != "reopened":
            return _settlement(entry, review)
        if label and label.sent_at <= entry.at:
            return None  # The ledger has yet to hear that this label was undone.
    if label is None or label.name is None or label.covers_until < arrived:
        return None
    return Settlement("labelled", [label.name], label.author, label.sent_at)


def reviewed(entry: JournalEntry | None) -> Settlement | None:
    """What an entry says was done, whether or not that still stands."""
    review = review_in(entry)
    return _settlement(entry, review) if entry and review else None


def _settlement(entry: JournalEntry, review: Review) -> Settlement:
    return Settlement(review.action, review.path, entry.author, entry.at, review.user)


def node_at(path: list[str], names: NameIndex) -> int | None:
    """The node that a path means today, though it may be from an earlier tree."""
    if len(path) == 1:
        return ROOT
    found = names.find(join_path(path[1:])) if len(path) > 2 else None
    for text in (join_path([names.tree.name(ROOT), *path[1:]]), join_path(path), path[-1]):
        found = names.find(text) if found is None else found
    return found


def department_today(name: str, names: NameIndex) -> str:
    """The department that has taken over one of an earlier tree, or else that name itself."""
    node = node_at([names.tree.name(ROOT), name], names) if name else None
    return (node and names.tree.department_name(node)) or name
