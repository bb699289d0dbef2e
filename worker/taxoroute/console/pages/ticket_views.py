"""What the review page says of a ticket, of the last one, and of the queue as a whole."""

import time
from typing import Any, NamedTuple

from taxoroute.console.pages.access import policy, user, workspace
from taxoroute.console.problems import as_clause
from taxoroute.console.review.content import Content, all_fields, chosen_fields
from taxoroute.console.review.tickets import Queue, QueuedTicket, Settlement, candidates_of, node_at
from taxoroute.hierarchy import ROOT
from taxoroute.messages.rejects import BadMessageError
from taxoroute.prose import counted, span
from taxoroute.registry import RegistryError

_NEARLY_EXPIRED = 0.75


class CandidateChoice(NamedTuple):
    key: str | None
    """None for a candidate that the taxonomy no longer has."""
    path: list[str]
    confidence: float


class ReviewState(NamedTuple):
    ticket: QueuedTicket
    settled: Settlement | None
    can_undo: bool
    belongs_at: list[str] | None
    """Where an audit ticket could be moved to. Triage is the root alone."""
    move: Settlement | None


class TicketView(NamedTuple):
    state: ReviewState
    content: Content | None
    unreadable: str | None
    model: Any
    choices: list[CandidateChoice]
    returned: Any


def ticket_view(ticket: QueuedTicket) -> TicketView:
    """An audit ticket shows nothing of the model's answer, so that the label is the reviewer's."""
    blind, routed = ticket.queue == "audit", ticket.routed
    try:
        content, unreadable = content_of(ticket, blind=blind), None
    except BadMessageError as error:
        content, unreadable = None, str(error)
    except RegistryError as error:
        content, unreadable = None, as_clause(error)
    returned = None if blind else routed.get("reassigned")
    return TicketView(
        _review_state(ticket),
        content,
        unreadable,
        routed.get("model"),
        [] if blind else _choices(ticket),
        returned if isinstance(returned, dict) else None,
    )


def content_of(ticket: QueuedTicket, *, blind: bool) -> Content:
    space = workspace()
    message, pointers = space.message_of(ticket), space.options.fields
    return (
        chosen_fields(message, pointers) if pointers else all_fields(message, policy(), blind=blind)
    )


def outcome_of(ticket: QueuedTicket, did: str) -> dict[str, Any]:
    """The link only says what was tried. What happened is read from the index."""
    return {"did": did, "state": _review_state(ticket)}


def queue_warnings(queue: Queue) -> list[str]:
    """All that could keep a ticket from being seen."""
    space, found = workspace(), []
    settings = space.settings
    topic = settings.triage_topic if queue == "triage" else settings.audit_topic
    if cause := space.tickets.unreadable.get(topic):
        found.append(f"This queue cannot be read: {cause}.")
    if cause := space.overview.ledger_indexer.unreadable.get(settings.ledger_topic):
        found.append(f"Tickets that other tools settled may look open: {cause}.")
    losses = space.queues.losses(queue)
    if unreadable := losses.get("unreadable"):
        found.append(f"{topic} has {counted(unreadable, 'record')} that taxoroute did not route.")
    life = space.tickets.retention.get(topic, 0)
    journal_life = space.journal.retention.get(space.journal.topic)
    if journal_life and (life is None or life > journal_life):
        found.append(
            f"Settled tickets will open again after {span(journal_life / 1000)}. Ask whoever runs "
            f"Kafka to give {space.journal.topic} a retention at least as long as that of {topic}."
        )
    if queue == "triage":
        found += _triage_warnings(topic, life, losses.get("expired", 0))
    return found


def _triage_warnings(topic: str, life: int | None, expired: int) -> list[str]:
    found, oldest = [], workspace().queues.oldest_in_triage()
    remedy = f"To keep tickets for longer, raise the retention of {topic}."
    if expired:
        found.append(
            f"Kafka deleted {counted(expired, 'ticket')} that nobody had settled. {remedy}"
        )
    if life and oldest and time.time() * 1000 - oldest > life * _NEARLY_EXPIRED:
        found.append(
            f"Kafka deletes tickets after {span(life / 1000)}, and some are near it. {remedy}"
        )
    if (elsewhere := policy().routes.get(ROOT, topic)) != topic:
        found.append(
            f"The policy sends triage to {elsewhere}, but this console reads {topic}. "
            f"Start it with --triage-topic {elsewhere}."
        )
    return found


def _review_state(ticket: QueuedTicket) -> ReviewState:
    space, in_force = workspace(), policy()
    settled = space.queues.settlement(ticket)
    if settled is None:
        return ReviewState(ticket, None, False, None, None)
    node = move = None
    if ticket.queue == "audit":
        node = space.review_actions.misrouted_to(ticket, in_force)
        move = space.review_actions.move_of(ticket, in_force)
    belongs_at = None if node is None else in_force.tree.path(node)
    return ReviewState(
        ticket, settled, space.review_actions.can_undo(ticket, user()), belongs_at, move
    )


def _choices(ticket: QueuedTicket) -> list[CandidateChoice]:
    tree, choices = policy().tree, []
    for each in candidates_of(ticket.routed)[:9]:
        if node := node_at(each.path, policy().names):
            choices.append(CandidateChoice(tree.key(node), tree.path(node), each.confidence))
        else:
            choices.append(CandidateChoice(None, each.path, each.confidence))
    return choices
