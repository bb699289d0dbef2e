"""A person's session: what it may do and why, whether it still stands, and its end."""

from collections.abc import Sequence

from flask import Blueprint, g, redirect, request, session, url_for
from flask.typing import ResponseReturnValue

from taxoroute.console.journal_writer import NotSentError
from taxoroute.console.pages.access import (
    check_request,
    end_session,
    needs,
    rule_of_request,
    user,
    workspace,
)
from taxoroute.console.pages.frame import problem_page, render
from taxoroute.console.settings import variable
from taxoroute.console.users import Role

blueprint = Blueprint("account", __name__)

_WITHOUT_TICKETS = ("overview", "report", "account")
_CATCH_UP_SECONDS = 10


@blueprint.get("/account")
@needs(Role.VIEWER)
def show() -> ResponseReturnValue:
    arrived, remarks = session.get("arrived", []), session.get("remarks", [])
    return access_page(user().name, arrived, remarks, session["groups"], session.get("more", 0))


def access_page(
    name: str,
    arrived: Sequence[str],
    remarks: Sequence[str],
    matched: Sequence[str] = (),
    more: int = 0,
) -> str:
    """Also for someone who is refused, for whom nothing has matched."""
    provider = workspace().options.provider
    grants = provider.grants if provider else {}
    return render(
        "account.html",
        name=name,
        claim=provider and provider.groups_claim,
        grants={entry: grants[entry] for entry in matched if entry in grants},
        arrived=arrived,
        more=more,
        remarks=remarks,
        variable=variable,
    )


@blueprint.post("/sign-out")
@needs(None)
def sign_out() -> ResponseReturnValue:
    end_session()
    return redirect(url_for("account.signed_out"), 303)


@blueprint.get("/signed-out")
@needs(None)
def signed_out() -> ResponseReturnValue:
    """A page of its own, since a provider would sign the user straight in again."""
    if g.user:
        return redirect(url_for("overview.home"))
    left = session.get("left")
    is_ended = not left or workspace().sessions.has_ended_everywhere(left[0])
    return render("signed_out.html", is_ended=is_ended)


def check_session() -> ResponseReturnValue | None:
    """A console that is behind on the journal may have missed a sign-out.

    One that has lost touch still shows the overview, so that people can see what is wrong.
    """
    role = rule_of_request()
    if role is None or request.blueprint == "basics":
        return None
    journal, is_read = workspace().journal, request.method in ("GET", "HEAD")
    must_ask = not journal.loaded or (role is Role.PUBLISHER and not is_read)
    if must_ask and not journal.trouble:
        is_current = journal.catch_up(1 if is_read else _CATCH_UP_SECONDS)
        if refusal := check_request():  # Again, by what has just been read.
            return refusal
    else:
        is_current = not (journal.trouble or journal.stale_seconds)
    if is_current or (journal.loaded and request.blueprint in _WITHOUT_TICKETS):
        return None
    cause = journal.trouble or "the console is behind Kafka"
    if not is_read:
        raise NotSentError(f"Nothing was sent: {cause}")
    if not (journal.loaded or journal.trouble):
        return render("loading.html", title="Starting", followers=[journal])
    told = f"This page stays closed until the console can check who has signed out: {cause}"
    return problem_page("No answer", told), 503
