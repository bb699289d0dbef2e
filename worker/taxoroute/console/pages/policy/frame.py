"""What the policy's pages share: the user's draft, the frame, and the way that a form edits."""

import hashlib
from collections.abc import Sequence
from typing import Any

from flask import abort, g, redirect, request, url_for
from flask.typing import ResponseReturnValue

from taxoroute.console.editing.drafts import DraftStep, OpenDraft
from taxoroute.console.pages.access import user, workspace
from taxoroute.console.pages.frame import problem_page, render
from taxoroute.console.pages.policy.change_sentences import ChangeSentences, change_sentences
from taxoroute.console.problems import DAG_OPTION, SHEET_OPTIONS, for_browser
from taxoroute.console.users import Role
from taxoroute.policy import Policy
from taxoroute.policy.edits import phrases
from taxoroute.policy.edits.kinds import Edit, NodeRef
from taxoroute.policy.history import History
from taxoroute.problems import ProblemKind


class NotReadyError(Exception):
    """There is no policy yet, or the console has still to read it or the user's draft."""


def history() -> History:
    return workspace().config.history


def may_edit() -> bool:
    return user().role >= Role.PUBLISHER


def open_draft() -> OpenDraft:
    if "draft" not in g:
        space = workspace()
        is_read = space.journal.loaded or not may_edit()
        g.draft = is_read and space.drafts.open(user() if may_edit() else None, history())
    if not g.draft:
        raise NotReadyError
    found: OpenDraft = g.draft
    return found


def changes_between(before: Policy, after: Policy) -> ChangeSentences:
    return change_sentences(before, after, workspace().settings.topic_plan)


def page(template: str, **values: Any) -> str:
    return render(
        f"policy/{template}.html",
        draft=values.pop("draft") if "draft" in values else open_draft(),
        may_edit=may_edit(),
        newest=history().newest,
        phrases=phrases,
        for_browser=for_browser,
        option_titles=SHEET_OPTIONS,
        dag_option=DAG_OPTION,
        **values,
    )


def waiting_page(_: Exception) -> ResponseReturnValue:
    space = workspace()
    if request.method == "POST":
        cause = "Nothing was changed, since the console has no policy and no draft to go by yet."
        return problem_page("Not sent", cause), 503
    problem = space.config.problem
    is_empty = bool(problem and problem.kind is ProblemKind.NO_POLICY)
    grants = space.options.provider.grants if space.options.provider else {}
    return page(
        "waiting",
        draft=None,
        is_empty=is_empty,
        cause=problem or space.journal.trouble,
        publishers=[group for group, grant in grants.items() if grant.role >= Role.PUBLISHER],
    )


def ref_in(field: str) -> NodeRef:
    """Of a field named `of.HEX`. A browser would change the quotes in a field's name."""
    try:
        return bytes.fromhex(field.removeprefix("of.")).decode()
    except ValueError:
        abort(400)


def step_id() -> str:
    """The same for a form that is sent again. A form holds the revision that it is of."""
    sent = (each for each in request.form.items(multi=True) if each[0] != "form_token")
    fields = sorted(sent, key=lambda each: each[0])  # The rows of one name keep their order.
    return hashlib.sha256(repr((request.path, fields)).encode()).hexdigest()[:12]


def was_sent() -> bool:
    return step_id() in open_draft().stored.spent


def take_step(edits: Sequence[Edit], endpoint: str, **where: Any) -> ResponseReturnValue:
    """Add a step to the draft, and go to a page that says so."""
    open_draft()
    if edits:
        workspace().drafts.take_step(
            user(), DraftStep(step_id(), tuple(edits)), request.form["base"]
        )
    did = step_id() if edits or was_sent() else "nothing"
    return redirect(url_for(endpoint, did=did, **where), 303)
