"""Moving a ticket from its own page, wherever it is and whoever put it there."""

import time
from typing import Any, NamedTuple

from flask import Blueprint, abort, redirect, request, url_for
from flask.typing import ResponseReturnValue

from taxoroute.console.pages.access import may_review, needs, policy, user, workspace
from taxoroute.console.pages.overview_choices import has_figures
from taxoroute.console.pages.ticket_rights import (
    first_words,
    may_read,
    must_stay_blind,
    require_whole_queues,
)
from taxoroute.console.pages.ticket_views import chosen_node, posted_id
from taxoroute.console.problems import as_clause
from taxoroute.console.review.actions import CATCH_UP_SECONDS, TooLateError
from taxoroute.console.review.overridden import topic_of_move
from taxoroute.console.review.queues import PAGE
from taxoroute.console.review.tickets import (
    QUEUES,
    Queue,
    QueuedTicket,
    digest_of,
    message_subject,
    reviewed,
)
from taxoroute.console.review.whereabouts import Whereabouts
from taxoroute.console.users import Role
from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy import ROOT
from taxoroute.messages.reassignments import read_routed
from taxoroute.messages.rejects import BadMessageError
from taxoroute.registry import RegistryError
from taxoroute.tickets.account import TicketAccount, TicketDecision

blueprint = Blueprint("moves", __name__)

_MOST_PAGES = 10
_DELIVERY_SECONDS = 2


class Movable(NamedTuple):
    """A ticket's messages that the user may review."""

    messages: list[Whereabouts]
    unreadable: str | None
    """Why Kafka did not give one."""


@blueprint.post("/tickets/move")
@needs(Role.REVIEWER)
def move() -> ResponseReturnValue:
    """Each `message` is a digest, and the stamp that the page was drawn with."""
    space, id_ = workspace(), posted_id()
    node = ROOT if "triage" in request.form else chosen_node()
    stamps = dict(each.partition(":")[::2] for each in request.form.getlist("message"))
    account = _permitted(id_)
    if not stamps:
        raise TaxorouteError("Nothing was sent: tick the messages that are to be moved.")
    found = movable(account)
    ticked = [each for each in found.messages if each.message.digest in stamps]
    if len(ticked) < len(stamps):
        cause = found.unreadable or "it is no longer yours to move. Reload the page"
        raise TaxorouteError(f"Nothing was sent: {cause}.")
    did, last_move = "moved", _last_move_at(account)
    try:
        if not all(map(_is_at_rest, ticked)):
            raise TooLateError
        space.review_actions.move([e.message for e in ticked], stamps, node, user(), policy())
    except TooLateError:
        did = "late"
    else:
        if node != ROOT or not all(each.is_closed for each in ticked):
            _await_delivery(account.id, last_move)
    told: dict[str, Any] = {"did": did, "message": next(iter(stamps)), "after": last_move}
    return redirect(url_for("tickets.ticket", id=account.id, full=1, **told), 303)


def movable(account: TicketAccount) -> Movable:
    """From the queues, and from Kafka for one that was never in them."""
    messages, unreadable = _queued(account.id), None
    sources = [each.routed.get("source") for each in messages.values()]
    for decision, own in _deliveries(account, has_others=bool(messages)):
        held = decision.held
        if {"topic": held.topic, "partition": held.partition, "offset": held.offset} in sources:
            continue
        try:
            message = _read(own, decision)
            messages.setdefault(message.digest, message)
        except (BadMessageError, RegistryError, TaxorouteError) as error:
            unreadable = str(error) if isinstance(error, BadMessageError) else as_clause(error)
    now = (workspace().review_actions.whereabouts(each, policy()) for each in messages.values())
    return Movable(list(filter(_may_move, now)), unreadable)


def move_form(found: Movable) -> dict[str, Any]:
    at_rest = list(filter(_is_at_rest, found.messages))
    return {
        "messages": [(each, first_words(each.message, blind=False)) for each in at_rest],
        "is_returning": len(at_rest) < len(found.messages),
        "can_return": any(each.can_go_to(ROOT) for each in at_rest),
        "unreadable": found.unreadable,
    }


def move_outcome(account: TicketAccount, found: Movable | None) -> dict[str, Any] | None:
    """The link only says what was tried. What happened is read from the index."""
    did, digest = request.args.get("did"), request.args.get("message", "")
    if did == "late":
        moves = (e.move for e in (found.messages if found else ()) if e.message.digest == digest)
        return {"is_late": True, "move": next(moves, None), "is_waiting": False}
    own = reviewed(workspace().journal.get(message_subject(digest)))
    if did != "moved" or own is None or own.user != user().id:
        return None
    is_delivered = request.args.get("after", type=int) != _last_move_at(account)
    return {
        "is_late": False,
        "move": own,
        "is_waiting": own.action != "reopened" and not is_delivered,
    }


def _permitted(id_: str) -> TicketAccount:
    """One that was routed a moment ago may yet turn out to be in a queue."""
    space = workspace()
    require_whole_queues()
    if not (has_figures() and space.tickets.catch_up(CATCH_UP_SECONDS)):
        abort(503, "Nothing was sent, since the console is still reading the tickets. Try again.")
    account = space.lookup.account(id_) or abort(404, "Nothing was sent: there is no such ticket.")
    if must_stay_blind(account.id, account):
        raise TaxorouteError("Nothing was sent: this ticket awaits its audit. Label it first.")
    if not may_read(account):
        abort(403, "This ticket is of a department that you do not review.")
    return account


def _queued(id_: str) -> dict[str, QueuedTicket]:
    space, found = workspace(), dict[str, QueuedTicket]()
    for queue in QUEUES:
        for number in range(_MOST_PAGES):
            page = space.queues.page(queue, id_, None, number)
            for each in (e for e in page if not space.review_actions.is_of_shadow_run(e)):
                found.setdefault(each.digest, _as_answerable(each))
            if len(page) < PAGE:
                break
    return found


def _deliveries(
    account: TicketAccount, *, has_others: bool
) -> list[tuple[TicketDecision, TicketAccount]]:
    """Each with the account that finds its message. The ledger's moves tell only of a sole one."""
    live = [e for e in account.decisions if e.standing == "counts" and not e.is_shadow]
    if has_others or live[1:]:
        return [(each, account._replace(deciding=each, current_move=None)) for each in live]
    return [(account.deciding, account)] if account.deciding and not account.is_undelivered else []


def _read(account: TicketAccount, decision: TicketDecision) -> QueuedTicket:
    """As a queue would have it. Only what went to triage counts as triage's."""
    key, value, headers = workspace().lookup.routed(account)
    routed = read_routed(value, headers)
    path = decision.path or routed.path
    queue: Queue = "audit" if path[1:] else "triage"
    department = path[1] if path[1:] else ""
    return QueuedTicket(
        queue, account.id, decision.held.at, department, key, routed, digest_of(routed)
    )


def _as_answerable(message: QueuedTicket) -> QueuedTicket:
    """An audit copy may outlive the message in triage, whose label must still follow a move."""
    return message if message.routed.path[1:] else message._replace(queue="triage")


def _may_move(now: Whereabouts) -> bool:
    """A message is of the department that it was routed to, and of the one that has it."""
    return any(map(may_review, [now.message.department, *now.message.routed.path[1:2]]))


def _is_at_rest(now: Whereabouts) -> bool:
    """One that an override returns to a desk of its own never arrives in triage."""
    if not now.is_returning:
        return True
    desk = topic_of_move(now.message, ROOT, policy())
    return desk is not None and desk.topic not in workspace().tickets.names_to_follow()


def _last_move_at(account: TicketAccount | None) -> int:
    return account.moves[-1].at if account and account.moves else 0


def _await_delivery(id_: str, last_move: int) -> None:
    """So that the next page can show the move, unless the router is behind."""
    deadline = time.monotonic() + _DELIVERY_SECONDS
    while _last_move_at(workspace().lookup.account(id_)) == last_move:
        if time.monotonic() > deadline:
            return
        time.sleep(0.05)
