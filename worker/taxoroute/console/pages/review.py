"""The triage and audit queues: show a ticket, settle it, and go on to the next."""

import time
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlencode

from flask import Blueprint, abort, redirect, request, url_for
from flask.typing import ResponseReturnValue

from taxoroute.console.pages.access import form_token, may_review, needs, policy, user, workspace
from taxoroute.console.pages.frame import render
from taxoroute.console.pages.queue_filters import (
    chosen_filters,
    count_text,
    filter_choices,
    selection_of,
)
from taxoroute.console.pages.ticket_views import (
    chosen_node,
    outcome_of,
    own_departments,
    posted_id,
    queue_warnings,
    ticket_view,
)
from taxoroute.console.review.actions import TooLateError, UnseenMessageError
from taxoroute.console.review.finder import find_nodes
from taxoroute.console.review.queues import PAGE
from taxoroute.console.review.tickets import Queue, QueuedTicket
from taxoroute.console.users import Role
from taxoroute.errors import TaxorouteError
from taxoroute.messages.ids import id_text

blueprint = Blueprint("review", __name__)

_QUEUE = "/review/<any(triage, audit):queue>"
_RETURN_SECONDS = 2
_LONGEST_TRAIL = 1500
"""Of skipped ids, in characters. Proxies refuse long addresses."""


@blueprint.get(_QUEUE)
@needs(Role.REVIEWER)
def next_ticket(queue: Queue) -> str:
    """`id` asks for one ticket. `after` is the last one seen, and `did` says what became of it.

    After a skip, `did` is about `answered`, and `skipped` lists the tickets passed over since.
    """
    space, args = workspace(), request.args
    if unloaded := [each for each in space.review_indexers if not each.loaded]:
        return render("loading.html", title=queue.capitalize(), followers=unloaded)
    selection, wanted = selection_of(queue), args.get("id", "")
    if wanted:  # A pasted id brings spaces with it, but an id may have its own.
        ticket = _permitted(queue, wanted) or _permitted(queue, wanted.strip())
    else:
        ticket = space.queues.next(selection, form_token(), args.get("after"))
    answered = args.get("answered") or args.get("after", "")
    last = _permitted(queue, answered) if "did" in args else None
    return render(
        "review.html",
        queue=queue,
        wanted=wanted,
        view=ticket and ticket_view(ticket, args.get("page", 1, int)),
        last=last and outcome_of(last, args["did"]),
        steps=_steps(queue, ticket, last),
        count=count_text(selection),
        filters=chosen_filters(queue),
        choices=filter_choices(queue),
        warnings=queue_warnings(queue),
        has_out_of_scope=queue == "triage" or bool(policy().spec.out_of_scope),
        audit_rate=policy().spec.audit_rate,
    )


@blueprint.post(f"{_QUEUE}/settle")
@needs(Role.REVIEWER)
def settle(queue: Queue) -> ResponseReturnValue:
    ticket = _posted(queue)
    node = None if "out_of_scope" in request.form else chosen_node()
    actions, did = workspace().review_actions, "settled"
    try:
        if queue == "triage":
            actions.send(_ticked(ticket), node, user(), policy())
        else:
            actions.label(ticket, request.form.get("seen", 1, int), node, user(), policy())
    except TooLateError:
        did = "late"
    except UnseenMessageError:
        did = "unseen"
    if (rest := _permitted(queue, ticket.id)) and not workspace().queues.settlement(rest):
        return _go(queue, id=ticket.id, after=ticket.id, did=did)
    return _go(queue, after=ticket.id, did=did)


@blueprint.post("/review/audit/move")
@needs(Role.REVIEWER)
def move() -> ResponseReturnValue:
    ticket, did = _posted("audit"), "moved-late"
    with suppress(TooLateError):
        workspace().review_actions.move_audited(
            ticket, user(), policy(), own_departments("audit", ticket.id)
        )
        did = "moved"
    stay = {name: request.args.getlist(name) for name in ("id", "skipped")}
    return _go("audit", after=ticket.id, did=did, **stay)


@blueprint.post(f"{_QUEUE}/undo")
@needs(Role.REVIEWER)
def undo(queue: Queue) -> ResponseReturnValue:
    space, ticket = workspace(), _posted(queue)
    undone = space.review_actions.undo(ticket, user())
    # A ticket that was moved is open again only when the router has brought it back.
    deadline = time.monotonic() + _RETURN_SECONDS
    while any(map(space.queues.settlement, undone)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return _go(queue, id=ticket.id, after=ticket.id, did="undone")


@blueprint.get("/review/nodes")
@needs(Role.REVIEWER)
def nodes() -> ResponseReturnValue:
    return [each._asdict() for each in find_nodes(policy().judge.vocabulary, request.args["q"])]


def _steps(queue: Queue, ticket: QueuedTicket | None, last: QueuedTicket | None) -> dict[str, Any]:
    """The links that leave a ticket unanswered. Each keeps the last answer within reach."""
    did, here = request.args.get("did"), [ticket.id] if ticket else []
    kept = chosen_filters(queue)
    if last and did not in ("undone", "unseen"):
        kept |= {"answered": last.id, "did": did}
    skipped = [each for each in request.args.getlist("skipped") if each not in here]
    link = partial(url_for, "review.next_ticket", queue=queue, **kept)
    trail = [*skipped, *here]
    while len(urlencode({"skipped": trail}, doseq=True)) > _LONGEST_TRAIL:
        del trail[0]
    return {
        "skip": link(after=here, skipped=trail),
        "back": skipped and link(id=skipped[-1], skipped=skipped[:-1]),
        "page": partial(link, id=here, skipped=skipped),
    }


def _permitted(queue: Queue, id_: str) -> QueuedTicket | None:
    queues, id_ = workspace().queues, id_text(id_)
    ticket = queues.ticket(queue, id_, own_departments(queue, id_))
    if ticket is None and queues.ticket(queue, id_):
        abort(403, "This ticket is of a department that you do not review.")
    return ticket


def _ticked(ticket: QueuedTicket) -> list[QueuedTicket]:
    """The messages that the form names. One that names none can mean only an id's sole message."""
    queues, digests = workspace().queues, list(dict.fromkeys(request.form.getlist("message")))
    if "seen" not in request.form and not digests:
        if sum(each.open for each in queues.tally("triage", ticket.id).values()) > 1:
            raise UnseenMessageError
        return [ticket]
    if not digests:
        raise TaxorouteError("Nothing was sent: tick the messages that this answer is for.")
    found = queues.messages("triage", digests[:PAGE])
    if len(found) < len(digests) or any(each.id != ticket.id for each in found):
        abort(404, "Nothing was sent: a message has left the queue. Reload the page.")
    if not all(may_review(each.department) for each in found):
        abort(403, "This ticket is of a department that you do not review.")
    return found


def _posted(queue: Queue) -> QueuedTicket:
    if not workspace().has_whole_queues:
        abort(503, "Nothing was sent, since the console is still reading the queues. Try again.")
    ticket = _permitted(queue, posted_id())
    return ticket or abort(404, "Nothing was sent: the ticket has left the queue.")


def _go(queue: Queue, **where: Any) -> ResponseReturnValue:
    return redirect(
        url_for("review.next_ticket", queue=queue, **chosen_filters(queue), **where), 303
    )
