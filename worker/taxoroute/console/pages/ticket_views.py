"""What the review page says of a ticket, of the last one, and of the queue as a whole."""

import time
from typing import Any, NamedTuple

from flask import abort, g, request

from taxoroute.console.pages.access import may_review, policy, user, workspace
from taxoroute.console.problems import as_clause
from taxoroute.console.review.content import Content, all_fields, chosen_fields
from taxoroute.console.review.overridden import (
    OverrideTopic,
    desk_of,
    sent_to_triage_by,
    topic_of_move,
)
from taxoroute.console.review.queues import PAGE
from taxoroute.console.review.tickets import (
    Queue,
    QueuedTicket,
    SeenOrder,
    Settlement,
    candidates_of,
    node_at,
)
from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy import ROOT
from taxoroute.messages.rejects import BadMessageError
from taxoroute.prose import counted, span
from taxoroute.registry import RegistryError

_MOST_CHOICES = 9
_SAMPLE = 20
_ON_ITS_WAY_SECONDS = 60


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
    astray: list[QueuedTicket]
    """The messages that would be moved there."""
    move: Settlement | None
    desk: OverrideTopic | None = None
    """It has the first of `astray`, in the place of triage."""
    returns_to: OverrideTopic | None = None
    """It gets a ticket that was sent back, in the place of triage."""


class MessageView(NamedTuple):
    message: QueuedTicket
    content: Content | None
    unreadable: str | None
    model: Any
    returned: Any
    settled: Settlement | None
    refused: SeenOrder | None
    """The move of it that became a dead letter."""
    sent_by: str | None
    """The override that sent it to triage, if the reviewer may know."""
    is_of_shadow: bool
    """Whether it was made from a shadow answer, which no router delivered."""


class TicketView(NamedTuple):
    state: ReviewState
    messages: list[MessageView]
    choices: list[CandidateChoice]
    is_blind: bool
    total: int
    """All of the id's messages, of which `readable` are of the user's departments."""
    readable: int
    page: int
    pages: int


def posted_id() -> str:
    """A form has it in hexadecimal, because a browser would change its line ends."""
    try:
        return bytes.fromhex(request.form["ticket"]).decode()
    except ValueError:
        abort(400)


def chosen_node() -> int:
    """The place that a form's picker names."""
    try:
        node = policy().names.require(request.values.get("node") or request.values["typed"])
    except ValueError as error:
        raise TaxorouteError(f"Nothing was sent: {error}") from None
    if node == ROOT:
        raise TaxorouteError("That is the whole taxonomy. Choose a part of it, or Out of scope.")
    return node


def own_departments(queue: Queue, id_: str) -> list[str] | None:
    """Those of an id's messages that the user may review. None is all."""
    if user().departments is None:
        return None
    return list(filter(may_review, workspace().queues.tally(queue, id_)))


def ticket_view(ticket: QueuedTicket, page: int) -> TicketView:
    queues, own = workspace().queues, own_departments(ticket.queue, ticket.id)
    tally = queues.tally(ticket.queue, ticket.id)  # First, so that it counts nothing unseen.
    readable = sum(each.messages for name, each in tally.items() if own is None or name in own)
    pages = max(1, -(-readable // PAGE))
    page = min(max(page, 1), pages)
    messages = queues.page(ticket.queue, ticket.id, own, page - 1)
    is_blind = ticket.queue == "audit" or _awaits_audit(ticket.id, messages)
    views = [_message_view(each, is_blind=is_blind) for each in messages]
    choices = [] if is_blind else _choices([each.message for each in views if not each.settled])
    total = sum(each.messages for each in tally.values())
    return TicketView(_review_state(ticket), views, choices, is_blind, total, readable, page, pages)


def _awaits_audit(id_: str, messages: list[QueuedTicket]) -> bool:
    """Then triage too hides the model's answer, since the same people label the sample."""
    queues = workspace().queues
    if audited := queues.ticket("audit", id_):
        return not queues.settlement(audited)
    return any("audit" in each.routed.fields and is_recent(each.arrived) for each in messages)


def is_recent(routed_at: int) -> bool:
    return routed_at > recent_since()


def recent_since() -> int:
    """Topics are read apart, so what was routed since may be about to join the audit queue."""
    return int(1000 * (time.time() - _ON_ITS_WAY_SECONDS - workspace().tickets.stale_seconds))


def _message_view(message: QueuedTicket, *, is_blind: bool) -> MessageView:
    queues, routed, in_triage = workspace().queues, message.routed, message.queue == "triage"
    try:
        content, unreadable = content_of(message, blind=is_blind), None
    except BadMessageError as error:
        content, unreadable = None, str(error)
    except RegistryError as error:
        content, unreadable = None, as_clause(error)
    history, policy_id = workspace().config.history, str(routed.get("policy"))
    returned = routed.get("reassigned") if in_triage else None
    settled = queues.settlement(message)
    is_waiting = not settled if in_triage else settled and queues.last_refusal(message.id)
    return MessageView(
        message,
        content,
        unreadable,
        routed.get("model"),
        returned if isinstance(returned, dict) else None,
        settled if in_triage else None,
        queues.moves(message).refused if is_waiting else None,
        None if is_blind else sent_to_triage_by(routed, history),
        "reassigned" not in routed.fields
        and history.knows(policy_id)
        and history.judge(policy_id).is_shadowed(str(routed.get("model")), message.id),
    )


def content_of(ticket: QueuedTicket, *, blind: bool) -> Content:
    space = workspace()
    message, pointers = space.message_of(ticket), space.options.fields
    if pointers:
        return chosen_fields(message, pointers)
    return all_fields(message, policy(), blind=blind, others=_audited_messages)


def _audited_messages() -> list[Any]:
    """Enough of them to show which fields hold free text. Each request reads them once."""
    if "audited_messages" not in g:
        g.audited_messages = []
        for each in workspace().queues.sample("audit", _SAMPLE):
            try:
                g.audited_messages.append(workspace().message_of(each))
            except BadMessageError:
                continue
            except RegistryError:  # Each further try could take as long.
                break
    return list(g.audited_messages)


def outcome_of(ticket: QueuedTicket, did: str) -> dict[str, Any]:
    """The link only says what was tried. What happened is read from the index."""
    queues, own = workspace().queues, own_departments(ticket.queue, ticket.id)
    last = queues.last_settled(ticket.queue, ticket.id, user().id if did == "settled" else None)
    last = [each for each in last if own is None or each.department in own]
    about = last[0] if last and did != "undone" else ticket
    several = sum(each.messages for each in queues.tally(ticket.queue, ticket.id).values()) > 1
    count = len(last) if several and ticket.queue == "triage" else 0
    state = _review_state(about)
    moved = state.move if did.startswith("moved") else state.settled
    # An audit does not say which of several messages it moved.
    topics = {_topic_of(moved, each) for each in (last if count or not several else ())}
    sent_on = topics.pop() if len(topics) == 1 else None
    return {"did": did, "state": state, "count": count, "sent_on": sent_on}


def _topic_of(move: Settlement | None, ticket: QueuedTicket) -> OverrideTopic | None:
    """The topic that an override gives a move which was just sent."""
    if move is None or move.action not in ("moved", "returned"):
        return None
    node = node_at(move.path, policy().names) if move.path else ROOT
    return None if node is None else topic_of_move(ticket, node, policy())


def _outside_triage(found: OverrideTopic | None) -> OverrideTopic | None:
    return found if found and found.topic not in workspace().tickets.names_to_follow() else None


def queue_warnings(queue: Queue) -> list[str]:
    """All that could keep a ticket from being seen."""
    space, found = workspace(), []
    topics = space.tickets.topics_of(queue)
    for why in filter(None, map(space.tickets.unreadable.get, topics)):
        found.append(f"{'A part of this' if topics[1:] else 'This'} queue cannot be read: {why}.")
    if cause := space.overview.ledger_indexer.unreadable.get(space.settings.ledger_topic):
        found.append(f"Tickets that other tools settled may look open: {cause}.")
    if unreadable := space.queues.losses(queue).get("unreadable"):
        holder = "This queue" if topics[1:] else topics[0]
        found.append(f"{holder} has {counted(unreadable, 'record')} that taxoroute did not route.")
    journal_life = space.journal.retention.get(space.journal.topic)
    if journal_life and (queue == "audit" or space.keeper.obstacle):
        found += [
            f"Settled tickets will open again after {span(journal_life / 1000)}. Ask whoever runs "
            f"Kafka to give {space.journal.topic} a retention at least as long as that of {topic}."
            for topic in topics
            if (life := space.tickets.retention.get(topic, 0)) is None or life > journal_life
        ]
    if queue == "triage":
        found += _triage_warnings(topics)
    return found


def _triage_warnings(topics: list[str]) -> list[str]:
    space, topic, found = workspace(), topics[0], []
    if cause := space.keeper.obstacle:
        found.append(
            f"Open tickets are not safely kept. One that {topic} has dropped would be lost with "
            f"this console's folder. Tell whoever runs Kafka: {cause}."
        )
    if cause := space.orders.unreadable.get(space.settings.dead_letters_topic):
        found.append(f"A move that could not be delivered will look settled: {cause}.")
    if cause := space.orders.unreadable.get(space.settings.reassignments_topic):
        found.append(f"The console cannot tell which message another tool has moved: {cause}.")
    if (elsewhere := policy().routes.get(ROOT, topic)) not in topics:
        found.append(
            f"The policy sends triage to {elsewhere}, but this console reads {topic}. "
            f"Start it with --triage-topic {elsewhere}."
        )
    return found


def _review_state(ticket: QueuedTicket) -> ReviewState:
    space, in_force = workspace(), policy()
    settled = space.queues.settlement(ticket)
    if settled is None:
        return ReviewState(ticket, None, False, None, [], None)
    actions, belongs_at, astray, move = space.review_actions, None, list[QueuedTicket](), None
    if ticket.queue == "audit":
        own = own_departments("audit", ticket.id)
        if found := actions.misrouted(ticket, in_force, own):
            belongs_at, astray = in_force.tree.path(found[0]), found[1]
        moves = (actions.move_of(m, in_force) for m in space.queues.page("audit", ticket.id, own))
        move = max(filter(None, moves), key=lambda each: each.at, default=None)
    desk = desk_of(astray[0].routed, space.config.history) if astray else None
    returns_to = _topic_of(settled, ticket) if settled.action == "returned" else None
    return ReviewState(
        ticket,
        settled,
        actions.can_undo(ticket, user()),
        belongs_at,
        astray,
        move,
        _outside_triage(desk),
        _outside_triage(returns_to),
    )


def _choices(messages: list[QueuedTicket]) -> list[CandidateChoice]:
    """Each candidate once, with the confidence of the message that is surest of it."""
    tree, choices = policy().tree, dict[tuple[str, ...], CandidateChoice]()
    candidates = (each for message in messages for each in candidates_of(message.routed))
    for each in sorted(candidates, key=lambda each: -each.confidence):
        node = node_at(each.path, policy().names)
        key, path = (tree.key(node), tree.path(node)) if node else (None, each.path)
        choices.setdefault(tuple(path), CandidateChoice(key, path, each.confidence))
    return list(choices.values())[:_MOST_CHOICES]
