"""One ticket: where it went and why, its label, and its moves."""

import time
from contextlib import suppress
from typing import Any

from flask import Blueprint, abort, redirect, request, url_for
from flask.typing import ResponseReturnValue

from taxoroute.console.pages.access import may_review, needs, policy, user, workspace
from taxoroute.console.pages.frame import render
from taxoroute.console.pages.lists import found_tickets
from taxoroute.console.pages.moves import Movable, movable, move_form, move_outcome
from taxoroute.console.pages.overview_choices import has_figures, reader_times
from taxoroute.console.pages.ticket_rights import may_read, may_see, must_stay_blind, queued
from taxoroute.console.pages.ticket_views import content_of, posted_id
from taxoroute.console.pages.ticket_words import compared, reasons_text
from taxoroute.console.problems import as_clause
from taxoroute.console.review.actions import CATCH_UP_SECONDS, TooLateError
from taxoroute.console.review.content import Content
from taxoroute.console.review.tickets import QueuedTicket, delivery_subject
from taxoroute.console.users import Role
from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy import ROOT
from taxoroute.messages.reassignments import read_routed
from taxoroute.messages.rejects import BadMessageError
from taxoroute.prose import duration
from taxoroute.registry import RegistryError
from taxoroute.tickets.account import TicketAccount, TicketDecision
from taxoroute.tickets.orders import place_now
from taxoroute.tickets.waiting_outputs import RouterBehindError

blueprint = Blueprint("tickets", __name__)

_UNSHOWN = {"account": None, "undelivered": None, "outcome": None}


@blueprint.get("/tickets")
@needs(Role.VIEWER)
def ticket() -> ResponseReturnValue:
    """What has to be read from Kafka comes only with `full`, which the page's script asks for."""
    if "q" in request.args:
        return found_tickets()
    space, wanted = workspace(), request.args.get("id", "")
    account = space.lookup.account(wanted) if has_figures() else None
    wanted = account.id if account else wanted
    is_blind = account is not None and must_stay_blind(wanted, account)
    return render(
        "ticket.html",
        wanted=wanted,
        is_blind=is_blind,
        refused=space.queues.last_refusal(wanted),
        in_queues={
            each.queue: sum(n.messages for n in space.queues.tally(each.queue, wanted).values())
            for each in (queued(wanted) if has_figures() else ())
        },
        backlog=space.overview.backlog,
        has_figures=has_figures(),
        has_policy=bool(space.config.current),
        open_in=[
            each.queue
            for each in (queued(wanted) if has_figures() else ())
            if not space.queues.settlement(each)
        ],
        horizon=duration(space.overview.ledger.lifetimes.horizon),
        times=reader_times(),
        **(_shown(account) if account and not is_blind else _UNSHOWN),
    )


@blueprint.post("/tickets/deliver")
@needs(Role.REVIEWER)
def deliver() -> ResponseReturnValue:
    """For a ticket that got only shadow answers. It goes where one of them would have sent it."""
    space, id_ = workspace(), posted_id()
    try:
        routed_until = space.lookup.wait_for_router(CATCH_UP_SECONDS)
    except RouterBehindError:
        abort(
            503,
            "Nothing was sent, since the router is behind. This ticket's live answer may be "
            "waiting, and it would then arrive twice. Try again once the router has caught up.",
        )
    if not (has_figures() and space.overview.backlog.catch_up(CATCH_UP_SECONDS)):
        abort(503, "Nothing was sent, since the console is still reading the decisions. Try again.")
    account = space.lookup.account(id_) or abort(404, "Nothing was sent: there is no such ticket.")
    if answer := _undelivered_answer(account, routed_until):
        if not _may_deliver(answer):
            abort(403, "This ticket is of a department that you do not review.")
        key, value, headers = space.lookup.routed_again(account.id, answer.held)
        routed = read_routed(value, headers)
        message = QueuedTicket("triage", account.id, answer.held.at, "", key, routed)
        node = place_now(policy(), space.config.history, answer.held)
        with suppress(TooLateError):  # The page then says that it is on its way.
            space.review_actions.deliver(message, node, user(), policy())
    return redirect(url_for("tickets.ticket", id=account.id), 303)


def _undelivered_answer(account: TicketAccount, as_of: float) -> TicketDecision | None:
    """The one to deliver it by. None if it was delivered, or a live model may be about to."""
    space = workspace()
    if not account.is_undelivered or space.queues.tally("triage", account.id):
        return None
    document = space.config.history.document
    if any(document(each.held.policy).get("shadow") for each in account.decisions):
        return None  # Whatever routed tickets during that shadow run has dealt with it.
    is_shadowed = policy().judge.is_shadowed
    own = [each for each in account.decisions if not is_shadowed(each.held.model, account.id)]
    waited = as_of - account.decisions[0].held.at
    return (
        (own or account.decisions)[-1] if own or waited >= space.overview.ledger.live_wait else None
    )


def _may_deliver(answer: TicketDecision) -> bool:
    return may_review(answer.path[1] if answer.path and answer.path[1:] else "")


def _shown(account: TicketAccount) -> dict[str, Any]:
    space, is_full, is_readable = workspace(), "full" in request.args, may_read(account)
    values = {
        "account": account,
        "is_full": is_full,
        "is_readable": is_readable,
        "label_path": _label_path(account),
        "compared": compared,
        "may_see": may_see,
        "queue_topics": space.tickets.names_to_follow(),
        "undelivered": (answer := _undelivered_answer(account, time.time() * 1000)),
    }
    if answer:
        entry = space.journal.get(delivery_subject(account.id))
        values["is_on_its_way"] = space.queues.is_on_its_way(account.id, answer.held.at, entry)
        values["may_deliver"] = _may_deliver(answer)
    if is_full and (decision := account.deciding):
        values["reasons"] = reasons = space.lookup.reasons(account.id, decision.held)
        values["reasons_text"] = reasons_text(decision.path, decision.held.confidence, reasons)
    found = movable(account) if is_full and is_readable else None
    if found:
        values["content"], values["unreadable"] = _content(account, found)
        values["move"] = move_form(found)
    values["outcome"] = move_outcome(account, found)
    return values


def _label_path(account: TicketAccount) -> list[str] | None:
    """None unless the label names a node of today's tree."""
    name = account.label and account.label.name
    truth = policy().judge.vocabulary.truth(name) if name else None
    return policy().tree.path(truth.node) if truth and truth.node != ROOT else None


def _content(account: TicketAccount, found: Movable) -> tuple[Content | None, str | None]:
    """The content, or else why there is none."""
    try:
        known = queued(account.id) or [each.message for each in found.messages]
        at_hand = max(known, key=lambda each: each.arrived, default=None)
        if at_hand is None and found.unreadable:
            return None, found.unreadable
        if at_hand is None:
            key, value, headers = workspace().lookup.routed(account)
            at_hand = QueuedTicket("triage", account.id, 0, "", key, read_routed(value, headers))
        return content_of(at_hand, blind=False), None
    except (BadMessageError, RegistryError, TaxorouteError) as error:
        return None, str(error) if isinstance(error, BadMessageError) else as_clause(error)
