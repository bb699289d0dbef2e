"""Draws a page in the frame that all share: the menu, and what is wrong with the console."""

import hashlib
import time
from importlib.resources import files
from typing import Any

from flask import g, request, url_for

from taxoroute.console.pages import access
from taxoroute.console.review.queues import Selection
from taxoroute.console.review.tickets import QUEUES, Queue
from taxoroute.console.users import Role
from taxoroute.dashboard.environment import page_templates
from taxoroute.dashboard.sorting import Sorting
from taxoroute.prose import span, stated_percent

ASSETS = {
    file.name: file.read_bytes()
    for file in (
        files("taxoroute.dashboard") / "templates" / "look.css",
        *(files("taxoroute.console") / "static").iterdir(),
    )
}
_ASSETS_VERSION = hashlib.sha256(repr(sorted(ASSETS.items())).encode()).hexdigest()[:10]


def ago(milliseconds: int) -> str:
    seconds = time.time() - milliseconds / 1000
    return "just now" if seconds < 60 else f"{span(seconds)} ago"


templates = page_templates("taxoroute.console")
templates.filters |= {"span": span, "stated_percent": stated_percent, "ago": ago}


def render(template: str, **values: Any) -> str:
    return templates.get_template(template).render(
        url_for=url_for,
        asset=lambda name: url_for("basics.asset", name=name, v=_ASSETS_VERSION),
        form_token=access.form_token,
        request=request,
        user=g.get("user"),
        Role=Role,
        roles_to_mend=access.roles_to_mend,
        app_id=access.workspace().settings.app_id,
        open_counts=open_counts,
        trouble=trouble,
        sorting=sorting(),
        **values,
    )


def sorting() -> Sorting:
    return Sorting(request.args.items(multi=True))


def problem_page(title: str, cause: str) -> str:
    return render("problem.html", title=title, cause=cause)


def reviewable(queue: Queue) -> Selection:
    """All of a queue that the user may review."""
    if access.user().departments is None:
        return Selection(queue)
    named = access.workspace().queues.counts_by("department", Selection(queue))
    return Selection(queue, list(filter(access.may_review, named)))


def open_counts() -> dict[Queue, int]:
    """None are given while they could be untrue."""
    space = access.workspace()
    if not (space.config.current and space.has_whole_queues):
        return {}
    return {queue: space.queues.count(reviewable(queue)) for queue in QUEUES}


def trouble() -> str | None:
    """Why every page may be out of date."""
    followers = access.workspace().review_indexers
    if cause := next((each.trouble for each in followers if each.trouble), None):
        return cause
    if behind := max(each.stale_seconds for each in followers):
        return f"the console is {span(behind)} behind Kafka"
    return None
