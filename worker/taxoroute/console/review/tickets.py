"""A ticket in a queue, and the one rule for whether it is still open. All of it is pure."""

from typing import Literal, NamedTuple

import msgspec

from taxoroute.console.journal import UNREADABLE, JournalEntry
from taxoroute.hierarchy import ROOT, NameIndex
from taxoroute.hierarchy.paths import join_path
from taxoroute.messages.reassignments import RoutedRecord

Queue = Literal["triage", "audit"]
QUEUES: tuple[Queue, ...] = ("triage", "audit")
Action = Literal["moved", "labelled", "closed", "returned", "reopened"]


class Review(msgspec.Struct, frozen=True):
    """The body of a journal entry about a ticket. This is a stored format (docs/formats.md)."""

    action: Action
    """`closed` is out of scope in triage, and `returned` is sent back there."""
    path: list[str]
    """The chosen node's, from the root. It is empty for out of scope."""
    upto: int
    """The timestamp of the record that was reviewed. A later one of that id is open again."""
    user: str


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
    at: int
    user: str | None = None
    """Set if it was settled in a console."""


class QueuedTicket(NamedTuple):
    queue: Queue
    id: str
    arrived: int
    department: str
    key: bytes | None
    routed: RoutedRecord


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


def review_in(entry: JournalEntry | None) -> Review | None:
    try:
        return msgspec.json.decode(entry.body, type=Review) if entry else None
    except UNREADABLE:
        return None  # Not ours. The ticket stays open, where someone will see it.


def settlement(
    queue: Queue, arrived: int, entry: JournalEntry | None, on_ledger: LabelOrMove | None
) -> Settlement | None:
    """None while the ticket is open."""
    review = review_in(entry)
    if entry and review and review.action != "reopened" and review.upto >= arrived:
        return Settlement(review.action, review.path, entry.author, entry.at, review.user)
    if on_ledger is None or on_ledger.name is None or on_ledger.covers_until < arrived:
        return None
    if (
        queue == "audit"
        and entry
        and on_ledger.sent_at <= entry.at
        and review
        and review.upto >= arrived
    ):
        return None  # The ledger has yet to hear that this label was undone.
    action: Action = "moved" if queue == "triage" else "labelled"
    return Settlement(action, [on_ledger.name], on_ledger.author, on_ledger.sent_at)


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
