"""Who may ask for what. `check_request` runs before every route, by the rule that it carries."""

import hmac
import json
import secrets
import time
from collections.abc import Callable
from itertools import accumulate
from typing import TypeVar
from urllib.parse import urlsplit

from flask import Flask, abort, current_app, g, redirect, request, session, url_for
from werkzeug import Response
from werkzeug.routing import RequestRedirect

from taxoroute.console.identity import Identity
from taxoroute.console.problems import as_clause
from taxoroute.console.rights import covers
from taxoroute.console.role_departments import unknown_departments
from taxoroute.console.users import Grant, Role, User, combined_grant
from taxoroute.console.workspace import Workspace
from taxoroute.policy import Policy

SESSION_SECONDS = 12 * 3600
_ARRIVED_BYTES = 1500  # A browser drops a cookie of over 4 KB.
_RULE = "least_role"

_View = TypeVar("_View", bound=Callable[..., object])


def needs(role: Role | None) -> Callable[[_View], _View]:
    """The least role that a route takes. With None it is open to all. Put it beneath the route."""

    def mark(view: _View) -> _View:
        setattr(view, _RULE, role)
        return view

    return mark


def rule_of(view: Callable[..., object]) -> Role | None:
    role: Role | None = getattr(view, _RULE)
    return role


def rule_of_request() -> Role | None:
    return rule_of(current_app.view_functions[request.endpoint]) if request.endpoint else None


def require_rules(app: Flask) -> None:
    if lacking := [name for name, view in app.view_functions.items() if not hasattr(view, _RULE)]:
        raise AssertionError(f"these routes have no rule: {', '.join(lacking)}. Add `@needs`")


def workspace() -> Workspace:
    found: Workspace = current_app.extensions["workspace"]
    return found


def user() -> User:
    """For a route that needs a role."""
    found: User = g.user
    return found


def policy() -> Policy:
    """The one in force when the request first asked."""
    if "policy" not in g:
        config = workspace().config
        g.policy = config.current or abort(
            503, f"No policy is in force: {as_clause(config.problem or 'starting')}"
        )
    found: Policy = g.policy
    return found


def may_review(department: str) -> bool:
    """Whether the user may read and settle the tickets of a department, by its name at the time."""
    who = user()
    if who.role < Role.REVIEWER or who.departments is None:
        return who.role >= Role.REVIEWER
    return covers(who.departments, department, policy().names)


def roles_to_mend() -> list[tuple[str, str]]:
    """Each group and name that is no department: a publisher is told all, others their own."""
    provider, in_force = workspace().options.provider, workspace().config.current
    if not (provider and in_force):
        return []
    unknown = unknown_departments(provider.grants, in_force)
    is_publisher = user().role is Role.PUBLISHER
    return [(group, name) for group, name in unknown if is_publisher or group in session["groups"]]


def begin_session(who: Identity) -> None:
    """A browser keeps its token: other tabs' forms stay good, and a sign-out ends older cookies."""
    if session.get("id", who.id) != who.id:
        end_session()
    token = form_token()
    session.clear()
    session.permanent = True
    session.update(id=who.id, name=who.name, until=time.time() + SESSION_SECONDS)
    sizes = accumulate(len(json.dumps(each)) for each in who.arrived)
    fitting = sum(size <= _ARRIVED_BYTES for size in sizes)
    session.update(arrived=who.arrived[:fitting], more=len(who.arrived) - fitting)
    session.update(groups=who.matched, remarks=who.remarks)
    if not workspace().sessions.has_ended(token):
        session["form_token"] = token
    form_token()


def end_session() -> None:
    """What is left in the cookie opens nothing. It lets the next page check, and try again."""
    left = (form_token(), session["name"]) if "until" in session else session.get("left")
    session.clear()
    g.user = None
    if left:
        session["left"] = left
        workspace().sessions.end(*left)


def form_token() -> str:
    """Another site cannot know it. It also tells one browser's session from another's."""
    token: str = session.setdefault("form_token", secrets.token_urlsafe(16))
    return token


def check_request() -> Response | None:
    g.user = _signed_in()
    if isinstance(request.routing_exception, RequestRedirect):
        # Werkzeug would name the scheme and host by which the proxy came.
        address = urlsplit(request.routing_exception.new_url)
        return redirect(address._replace(scheme="", netloc="").geturl(), 308)
    if request.endpoint is None:
        return None  # There is no such route.
    role = rule_of_request()
    is_read = request.method in ("GET", "HEAD")
    if role is not None and g.user is None:
        if is_read and "text/html" in request.headers.get("Accept", ""):
            return redirect(url_for("sign_in.begin", next=request.full_path.rstrip("?")))
        abort(401, "You have been signed out, and nothing was changed. Reload to sign in again.")
    if role is not None and g.user.role < role:
        abort(
            403,
            f"This takes the role of {role.name.lower()}. Your name, at the top, leads to the "
            "groups that you have. Ask whoever runs the console.",
        )
    if not is_read:
        _refuse_other_sites()
    return None


def _signed_in() -> User | None:
    """The role is worked out each time, so a change of the settings applies to old sessions."""
    if session.get("until", 0) < time.time() or workspace().sessions.has_ended(form_token()):
        return None
    provider = workspace().options.provider
    grant = (
        combined_grant(session["groups"], provider.grants) if provider else Grant(Role.PUBLISHER)
    )
    return grant and User(session["id"], session["name"], *grant)


def _refuse_other_sites() -> None:
    sent, own = request.form.get("form_token", ""), session.get("form_token", "")
    foreign = request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin"
    is_own = own and hmac.compare_digest(sent.encode(), own.encode())
    # The sign-in form holds a secret already, and its tab may be older than the cookie.
    if foreign or not (is_own or request.endpoint == "sign_in.submit_token"):
        abort(403, "This form is not from your present session. Reload the page, and try again.")
