"""The draft's steps, and carrying them over to what someone else has published."""

from collections.abc import Sequence
from typing import Any

from flask import Blueprint, redirect, request, url_for
from flask.typing import ResponseReturnValue

from taxoroute.console.pages.access import needs, user, workspace
from taxoroute.console.pages.policy.frame import (
    changes_between,
    history,
    open_draft,
    page,
)
from taxoroute.console.users import Role
from taxoroute.errors import TaxorouteError
from taxoroute.policy import Policy
from taxoroute.policy.edits.kinds import Edit
from taxoroute.policy.edits.rebase import rebase
from taxoroute.policy.version import Version

blueprint = Blueprint("draft", __name__, url_prefix="/draft")


@blueprint.get("")
@needs(Role.PUBLISHER)
def show() -> str:
    draft = open_draft()
    if not draft.is_behind:
        return page("draft")
    theirs, before = _their_changes()
    collisions = [each if isinstance(each, TaxorouteError) else None for each in _rebased()]
    return page(
        "behind",
        theirs=theirs,
        changes=changes_between(before, draft.persons_version.policy),
        collisions=draft.stored.by_step(collisions),
        has_collisions=any(collisions),
    )


@blueprint.post("/take-back")
@needs(Role.PUBLISHER)
def take_back() -> ResponseReturnValue:
    open_draft()
    workspace().drafts.take_back(user(), request.form["step"])
    if "node" in request.form:
        return redirect(url_for("policy.tree.show", did="back", node=request.form["node"]), 303)
    if "overrides" in request.form:
        return redirect(url_for("policy.overrides.show", did="back"), 303)
    return _go(did="back")


@blueprint.post("/discard")
@needs(Role.PUBLISHER)
def discard() -> ResponseReturnValue:
    open_draft()
    workspace().drafts.discard(user(), request.form.get("revision", 0, int))
    return _go(did="discarded")


@blueprint.post("/carry-over")
@needs(Role.PUBLISHER)
def carry_over() -> ResponseReturnValue:
    """Only if their change and the draft are still those that the user saw side by side."""
    draft = open_draft()
    if not draft.is_behind:
        return _go()
    theirs = draft.persons_version.policy.id
    if (request.form["theirs"], request.form.get("revision", 0, int)) != (theirs, draft.revision):
        return _go(did="outdated")
    workspace().drafts.carry_over(user(), draft.stored, theirs, _rebased())
    return _go(did="carried")


def _their_changes() -> tuple[list[Version], Policy]:
    """People's versions since the draft's base, and what the first of them replaced."""
    base = open_draft().edited.base
    begun = history().accepted_with_id(base.id)
    theirs = (history().by_people_since(begun) if begun else []) or [open_draft().persons_version]
    replaced = history().before(theirs[0])
    before = replaced.policy if replaced else base
    return theirs, before if before.tree is base.tree else base


def _rebased() -> Sequence[Edit | TaxorouteError]:
    draft, plan = open_draft(), workspace().settings.topic_plan
    return rebase(draft.stored.edits, _their_changes()[1], draft.persons_version.policy, plan)


def _go(**where: Any) -> ResponseReturnValue:
    return redirect(url_for("policy.draft.show", **where), 303)
