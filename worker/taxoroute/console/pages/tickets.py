"""One ticket: where it went and why, its label, and its moves."""

from typing import Any

from flask import Blueprint, request

from taxoroute.console.overview.periods import duration
from taxoroute.console.pages.access import needs, policy, workspace
from taxoroute.console.pages.overview_choices import has_figures, reader_times
from taxoroute.console.pages.rendering import render
from taxoroute.console.pages.ticket_rights import may_read, must_stay_blind, queued
from taxoroute.console.pages.ticket_views import content_of
from taxoroute.console.review.content import Content
from taxoroute.console.review.tickets import Ticket
from taxoroute.console.stories import Story, compared
from taxoroute.console.users import Role
from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy import ROOT
from taxoroute.messages.reassignments import read_routed
from taxoroute.messages.rejects import BadMessageError
from taxoroute.registry import RegistryError

blueprint = Blueprint("tickets", __name__)


@blueprint.get("/tickets")
@needs(Role.VIEWER)
def ticket() -> str:
    """What has to be read from Kafka comes only with `full`, which the page's script asks for."""
    space, wanted = workspace(), request.args.get("id", "")
    board, values = space.board, dict[str, Any](story=None, is_blind=False)
    if has_figures() and (story := space.stories.story(wanted)):
        is_blind = must_stay_blind(story.id, story)
        wanted, values = story.id, {"story": None, "is_blind": True} if is_blind else _told(story)
    return render(
        "ticket.html",
        wanted=wanted,
        backlog=board.backlog,
        has_figures=has_figures(),
        has_policy=bool(space.config.current),
        open_in=[
            each.queue
            for each in (queued(wanted) if has_figures() else ())
            if not space.queues.settlement(each)
        ],
        horizon=duration(board.ledger.lifetimes.horizon),
        times=reader_times(),
        **values,
    )


def _told(story: Story) -> dict[str, Any]:
    is_full, is_readable = "full" in request.args, may_read(story)
    values = {
        "story": story,
        "is_blind": False,
        "is_full": is_full,
        "is_readable": is_readable,
        "label_path": _label_path(story),
        "compared": compared,
    }
    if is_full:
        stories = workspace().stories
        values["why"] = stories.why(story, story.answers[0]) if story.answers else None
        values["content"], values["unreadable"] = _content(story) if is_readable else (None, None)
    return values


def _label_path(story: Story) -> list[str] | None:
    """None unless the label names a node of today's tree."""
    name = story.label and story.label.name
    truth = policy().judge.vocabulary.truth(name) if name else None
    return policy().tree.path(truth.node) if truth and truth.node != ROOT else None


def _content(story: Story) -> tuple[Content | None, str | None]:
    """The content, or else why there is none."""
    try:
        at_hand = max(queued(story.id), key=lambda each: each.arrived, default=None)
        if at_hand is None:
            key, value, headers = workspace().stories.record(story)
            at_hand = Ticket("triage", story.id, 0, "", key, read_routed(value, headers))
        return content_of(at_hand, blind=False), None
    except (BadMessageError, RegistryError, TaxorouteError) as error:
        # What follows the cause is advice for the command line.
        return None, str(error).partition(". Whoever holds")[0]
