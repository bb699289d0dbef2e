"""Every version of the policy: who published it, why, and what it changed."""

from itertools import islice

from flask import Blueprint, abort, request

from taxoroute.console.editing.publication import author_of
from taxoroute.console.pages.access import needs, user
from taxoroute.console.pages.policy.frame import (
    NotReadyError,
    changes_between,
    history,
    open_draft,
    page,
)
from taxoroute.console.users import Role
from taxoroute.policy.calibrations import learning_models
from taxoroute.policy.version import Version

blueprint = Blueprint("history", __name__, url_prefix="/history")

_PAGE = 25


@blueprint.get("")
@needs(Role.VIEWER)
def show() -> str:
    """`start` is the newest version to list, and `all` lists the tuner's one by one."""
    start, fold = _named("start"), "all" not in request.args
    found = list(islice(history().runs(start, fold=fold), _PAGE + 1))
    if not found:
        raise NotReadyError
    # Where every version was refused there is no policy, and the history says why.
    own = open_draft() if history().ruling else None
    older = found[_PAGE][0] if found[_PAGE:] else None
    return page(
        "history",
        draft=own,
        runs=found[:_PAGE],
        start=start,
        older=older,
        fold=fold,
        learning_models=learning_models,
    )


@blueprint.get("/version")
@needs(Role.VIEWER)
def version() -> str:
    """`at` names one. With `since`, it is told together with all from that one on."""
    own, published = open_draft(), request.args.get("did") == "published"
    if published and not history().at(request.args.get("at", "")):
        raise NotReadyError
    shown = _named("at") or abort(404, "Choose a version from the history.")
    first = _named("since") or shown
    replaced = history().before(first)
    changes = None
    if replaced and not shown.refusal:
        changes = changes_between(replaced.policy, shown.policy)
    return page(
        "version",
        version=shown,
        first=first,
        replaced=replaced,
        changes=changes,
        is_in_force=shown is own.ruling,
        is_last_change=shown is own.persons_version,
        published=published and shown.author == author_of(user()),
    )


def _named(field: str) -> Version | None:
    if not (text := request.args.get(field)):
        return None
    return history().at(text) or abort(404, "The history has no such version.")
