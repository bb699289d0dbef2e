"""Where a message is now, after all that people and other tools did with it. All of it is pure."""

import hashlib
from typing import NamedTuple

from taxoroute.console.review.tickets import (
    MessageFacts,
    QueuedTicket,
    Settlement,
    node_at,
    triage_settlement,
)
from taxoroute.hierarchy import ROOT, NameIndex


class Whereabouts(NamedTuple):
    message: QueuedTicket
    """Its routed path is that of the place where it is now."""
    node: int | None
    """None for a place that the taxonomy no longer has."""
    move: Settlement | None
    """What was last done with it. None while it is where its record was delivered."""
    is_open: bool
    """Whether it is waiting in triage."""
    stamp: str
    """It changes with every answer and move, so it tells a form that is out of date."""

    @property
    def is_returning(self) -> bool:
        """A move now would leave it open in triage as well."""
        return self.move is not None and self.move.action == "returned"

    def can_go_to(self, node: int) -> bool:
        """One that is open takes any department, and one that was closed can be opened again."""
        if node == ROOT:
            return not self.is_open and (self.node != ROOT or self.is_closed)
        return self.is_open or self.node != node

    @property
    def is_closed(self) -> bool:
        return self.move is not None and self.move.action == "closed"


def whereabouts(message: QueuedTicket, facts: MessageFacts, names: NameIndex) -> Whereabouts:
    move = triage_settlement(facts)
    is_open = facts.is_in_triage and move is None
    path = _path_after(move, names) if move else message.routed.path
    later = None if is_open else _newest_order(facts, move.at if move else facts.upto)
    # The newest order is most often the one that came with the review.
    if later and node_at(_path_after(later, names), names) != node_at(path, names):
        move, path = later, _path_after(later, names)
    node = node_at(path, names)
    state = repr((facts.entry and facts.entry.at, path[-1] if node != ROOT else "", is_open))
    stamp = hashlib.blake2b(state.encode(), digest_size=8).hexdigest()
    return Whereabouts(message.at(path), node, move, is_open, stamp)


def is_where_it_was_put(settled: Settlement, facts: MessageFacts) -> bool:
    """Only then can its answer be undone."""
    if settled.action != "moved":
        return settled.action != "returned"
    moves = [*(each for each in facts.orders if not each.cause), facts.on_ledger]
    return not any(m and m.sent_at > settled.at and m.author != settled.author for m in moves)


def _newest_order(facts: MessageFacts, since: int) -> Settlement | None:
    moves = [*(each for each in facts.orders if not each.cause), facts.on_ledger]
    last = max((m for m in moves if m and m.sent_at > since), key=lambda m: m.sent_at, default=None)
    if last is None:
        return None
    if last.name is None:
        return Settlement("returned", [], last.author, last.sent_at)
    return Settlement("moved", [last.name], last.author, last.sent_at)


def _path_after(move: Settlement, names: NameIndex) -> list[str]:
    """A review has the whole path. An order has only a name, which the taxonomy may have lost."""
    if move.user and move.path:
        return move.path
    node = names.find(move.path[0]) if move.path else ROOT
    return [names.tree.name(ROOT), *move.path] if node is None else names.tree.path(node)
