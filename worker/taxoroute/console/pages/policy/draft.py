"""The draft's steps, and carrying them over to what someone else has published."""

from typing import Any

from flask import Blueprint, redirect, request, url_for
from flask.typing import ResponseReturnValue

from taxoroute.console.editing.carrying import Carried, carried
from taxoroute.console.editing.versions import accepted_with_id, by_people_since
from taxoroute.console.editing.wording import account
from taxoroute.console.pages.access import needs, user, workspace
from taxoroute.console.pages.policy.desks import desk, history, in_plain_words, page
from taxoroute.console.users import Role
from taxoroute.policy import Policy
from taxoroute.policy.version import Version

blueprint = Blueprint("draft", __name__, url_prefix="/draft")


@blueprint.get("")
@needs(Role.PUBLISHER)
def show() -> str:
    if not desk().is_behind:
        return page("draft")
    theirs, before = _their_changes()
    return page(
        "behind",
        theirs=theirs,
        changes=account(before, desk().standing.base, workspace().settings.topic_plan),
        collisions={(each.step, each.edit): each.cause for each in _carried().collisions},
    )


@blueprint.post("/take-back")
@needs(Role.PUBLISHER)
def take_back() -> ResponseReturnValue:
    desk()
    with in_plain_words():
        workspace().drafts.take_back(user(), request.form["step"])
    if "node" in request.form:
        return redirect(url_for("policy.tree.show", did="back", node=request.form["node"]), 303)
    return _go(did="back")


@blueprint.post("/discard")
@needs(Role.PUBLISHER)
def discard() -> ResponseReturnValue:
    desk()
    with in_plain_words():
        workspace().drafts.discard(user(), request.form.get("revision", 0, int))
    return _go(did="discarded")


@blueprint.post("/carry-over")
@needs(Role.PUBLISHER)
def carry_over() -> ResponseReturnValue:
    """Only if their change and the draft are still those that the user saw side by side."""
    now = desk()
    if not now.is_behind:
        return _go()
    seen = request.form["theirs"], request.form.get("revision", 0, int)
    if seen != (now.standing.base.id, now.revision):
        return _go(did="outdated")
    with in_plain_words():
        workspace().drafts.replace(user(), now.draft, now.standing.base.id, _carried().steps)
    return _go(did="carried")


def _their_changes() -> tuple[list[Version], Policy]:
    """People's versions since the draft's base, and what the first of them replaced."""
    base = desk().outcome.sketch.base
    begun = accepted_with_id(history(), base.id)
    theirs = (by_people_since(history(), begun) if begun else []) or [desk().standing.persons]
    replaced = history().before(theirs[0])
    before = replaced.policy if replaced else base
    return theirs, before if before.tree is base.tree else base


def _carried() -> Carried:
    plan = workspace().settings.topic_plan
    return carried(desk().draft.steps, _their_changes()[1], desk().standing.base, plan)


def _go(**where: Any) -> ResponseReturnValue:
    return redirect(url_for("policy.draft.show", **where), 303)
