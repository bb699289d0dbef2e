"""A reviewer's recent answers, each with what can still be done about it."""

from typing import NamedTuple

from flask import Blueprint

from taxoroute.console.pages.access import needs, policy, user, workspace
from taxoroute.console.pages.frame import render
from taxoroute.console.pages.ticket_rights import first_words, must_stay_blind
from taxoroute.console.pages.ticket_views import own_departments
from taxoroute.console.review.answers import MOST_ANSWERS, Answer, recent_answers
from taxoroute.console.review.tickets import QueuedTicket, Settlement, message_subject, reviewed
from taxoroute.console.users import Role

blueprint = Blueprint("answers", __name__)


class AnswerView(NamedTuple):
    answer: Answer
    text: str | None = None
    since: Settlement | None = None
    """What has been done with the ticket after it."""
    is_open: bool = False
    has_failed: bool = False
    """Whether its order became a dead letter."""
    can_undo: bool = False
    can_move: bool = False
    belongs_at: list[str] | None = None
    """Where an audit label says that it should be, if it is elsewhere."""


@blueprint.get("/review/answers")
@needs(Role.REVIEWER)
def recent() -> str:
    space = workspace()
    if unloaded := [each for each in space.review_indexers if not each.loaded]:
        return render("loading.html", title="Your recent answers", followers=unloaded)
    found = recent_answers(space.journal, user().id)
    rows = [_view(each) if isinstance(each, Answer) else each for each in found]
    return render(
        "answers.html", rows=rows, most=MOST_ANSWERS, undelivered=space.batches.undelivered
    )


def _view(answer: Answer) -> AnswerView:
    space, given = workspace(), answer.given
    is_blind, own = must_stay_blind(answer.id), own_departments(answer.queue, answer.id)
    refused = space.queues.last_refusal(answer.id) if answer.digests else None
    view = AnswerView(
        answer, has_failed=bool(refused and refused.sent_at >= given.at), can_move=not is_blind
    )
    if (message := _message(answer, own)) is None:
        entries = (space.journal.get(message_subject(each)) for each in answer.digests[:1])
        return view._replace(since=_later(reviewed(next(entries, None)), given))
    actions = space.review_actions
    if answer.queue == "triage":
        last = actions.whereabouts(message, policy()).move
    else:
        last = space.queues.settlement(message)
    astray = actions.misrouted(message, policy(), own) if answer.queue == "audit" else None
    return view._replace(
        # Decoding a model's own record may take a call to a registry.
        text=None if message.routed.original else first_words(message, blind=True),
        since=_later(last, given),
        is_open=last is None,
        can_undo=last == given and message in actions.undoable(message, user()),
        belongs_at=policy().tree.path(astray[0]) if astray and last == given else None,
    )


def _message(answer: Answer, departments: list[str] | None) -> QueuedTicket | None:
    """One that it was about, if its queue has that and the user may still review it."""
    queues = workspace().queues
    if not answer.digests:
        return queues.ticket(answer.queue, answer.id, departments)
    found = queues.messages(answer.queue, answer.digests)
    return next((e for e in found if departments is None or e.department in departments), None)


def _later(last: Settlement | None, given: Settlement) -> Settlement | None:
    return last if last and last.at > given.at else None
