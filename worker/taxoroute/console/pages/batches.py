"""Many triage tickets at once: confirm, send, see what became of them, and undo."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

from flask import Blueprint, abort, redirect, request, url_for
from flask.typing import ResponseReturnValue

from taxoroute.console.pages.access import may_review, needs, policy, user, workspace
from taxoroute.console.pages.frame import render
from taxoroute.console.pages.ticket_rights import first_words, require_whole_queues
from taxoroute.console.pages.ticket_views import chosen_node, is_recent
from taxoroute.console.review.batches import MOST_BATCH_MEGABYTES, MOST_IN_BATCH, Member, SentBatch
from taxoroute.console.review.tickets import QueuedTicket, Settlement
from taxoroute.console.users import Role
from taxoroute.errors import TaxorouteError

blueprint = Blueprint("batches", __name__, url_prefix="/review/triage/batch")

_KEY = "<string(minlength=1, maxlength=32):key>"
_SAMPLE = 8


class PassedOver(NamedTuple):
    id: str
    settled: Settlement | None


@blueprint.post("")
@needs(Role.REVIEWER)
def confirm() -> str:
    """It sends nothing."""
    digests, node = _ticked(), _node()
    members = _permitted(digests)
    waiting = {each.digest: each for each in members if each.is_open}
    others = [each for each in digests if each not in waiting]
    sample = workspace().queues.messages("triage", list(waiting)[:_SAMPLE])
    return render(
        "batch_confirm.html",
        queue="triage",
        key=secrets.token_hex(12),
        waiting=list(waiting),
        tickets=len({each.id for each in waiting.values()}),
        sample=[(each.id, first_words(each, blind=True)) for each in sample],
        others=others,
        passed_over=_passed_over(others),
        node=None if node is None else policy().tree.key(node),
        path=[] if node is None else policy().tree.path(node),
        back=request.form.get("back", ""),
    )


@blueprint.post(f"/{_KEY}/send")
@needs(Role.REVIEWER)
def send(key: str) -> ResponseReturnValue:
    """`passed_over` were not in the count that was confirmed, so they stay even if open again."""
    digests, node = _ticked(), _node()
    members = _permitted(digests)
    others = request.form.getlist("passed_over")[:MOST_IN_BATCH]
    others += {*digests} - {each.digest for each in members}
    workspace().batches.send(key, members, others, node, user(), policy())
    return _to_outcome(key)


@blueprint.get(f"/{_KEY}")
@needs(Role.REVIEWER)
def outcome(key: str) -> str:
    sent = _own(key)
    batch, batches = sent.batch, workspace().batches
    members = batches.members(batch.sent)
    stayed = [] if batch.undone is None else sorted({*batch.sent} - {*batch.undone})
    return render(
        "batch.html",
        queue="triage",
        sent=sent,
        is_recent=is_recent(sent.at),
        undelivered=batches.undelivered(sent),
        ids=list(dict.fromkeys(each.id for each in members)),
        is_of_messages=len({each.id for each in members}) < len(members),
        passed_over=_passed_over(batch.passed_over),
        stayed=_passed_over(stayed),
        back=request.args.get("back", ""),
    )


@blueprint.post(f"/{_KEY}/undo")
@needs(Role.REVIEWER)
def undo(key: str) -> ResponseReturnValue:
    require_whole_queues()
    _permitted(_own(key).batch.sent)
    workspace().batches.undo(key, user())
    return _to_outcome(key)


def _ticked() -> list[str]:
    digests = list(dict.fromkeys(request.form.getlist("message")))
    if not digests:
        raise TaxorouteError("Nothing was sent: tick the tickets that this answer is for.")
    if len(digests) > MOST_IN_BATCH:
        raise TaxorouteError(
            f"Nothing was sent: {len(digests):,} tickets are ticked, and at most {MOST_IN_BATCH} "
            "can be sent together. Send them in parts."
        )
    require_whole_queues()
    return digests


def _node() -> int | None:
    return None if "out_of_scope" in request.form else chosen_node()


def _permitted(digests: Sequence[str]) -> list[Member]:
    members = workspace().batches.members(digests)
    if not all(map(may_review, {each.department for each in members})):
        abort(403, "Nothing was sent: some of these are of a department that you do not review.")
    if (megabytes := sum(each.size for each in members) / 1e6) > MOST_BATCH_MEGABYTES:
        raise TaxorouteError(
            f"Nothing was sent: these tickets hold {megabytes:,.0f} MB, and at most "
            f"{MOST_BATCH_MEGABYTES} MB can be sent together. Send them in parts."
        )
    return members


def _passed_over(digests: Sequence[str]) -> list[PassedOver | None]:
    """With what was last done to each. None is one that has left the queue."""
    space = workspace()
    messages = space.queues.messages("triage", digests)

    def told(message: QueuedTicket) -> PassedOver:
        return PassedOver(message.id, space.review_actions.whereabouts(message, policy()).move)

    named = [told(each) for each in messages if may_review(each.department)]
    return [*named, *[None] * (len(digests) - len(named))]


def _own(key: str) -> SentBatch:
    return workspace().batches.get(key, user()) or abort(404, "You have sent no such batch.")


def _to_outcome(key: str) -> ResponseReturnValue:
    return redirect(url_for("batches.outcome", key=key, back=request.form.get("back") or None), 303)
