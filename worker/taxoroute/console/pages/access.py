"""Who may ask for what. `check_request` runs before every route, by the rule that it carries."""

import hmac
import secrets
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from flask import Flask, abort, current_app, g, redirect, request, session, url_for
from werkzeug import Response

from taxoroute.console.problems import as_clause
from taxoroute.console.review.tickets import department_today, node_at
from taxoroute.console.users import Grant, Role, User, combined_grant
from taxoroute.console.workspace import Workspace
from taxoroute.hierarchy import ROOT
from taxoroute.policy import Policy

SESSION_SECONDS = 12 * 3600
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
    names = policy().names
    # A right follows a rename, but not a department that became a part of another.
    nodes = (node_at([names.tree.name(ROOT), name], names) for name in who.departments)
    renamed = {names.tree.name(node) for node in nodes if node and names.tree.depth[node] == 1}
    return department in who.departments or department_today(department, names) in renamed


def begin_session(id_: str, name: str, groups: Iterable[str] = ()) -> None:
    session.clear()
    session.permanent = True
    session.update(id=id_, name=name, groups=list(groups), until=time.time() + SESSION_SECONDS)
    form_token()


def form_token() -> str:
    """Another site cannot know it. It also tells one browser from another."""
    token: str = session.setdefault("form_token", secrets.token_urlsafe(16))
    return token


def check_request() -> Response | None:
    g.user = _signed_in()
    if request.endpoint is None:
        return None  # There is no such route.
    role = rule_of(current_app.view_functions[request.endpoint])
    is_read = request.method in ("GET", "HEAD")
    if role is not None and g.user is None:
        if is_read and "text/html" in request.headers.get("Accept", ""):
            return redirect(url_for("sign_in.begin", next=request.full_path.rstrip("?")))
        abort(401, "You have been signed out, and nothing was changed. Reload to sign in again.")
    if role is not None and g.user.role < role:
        abort(403, f"This takes the role of {role.name.lower()}. Ask whoever runs the console.")
    if not is_read:
        _refuse_other_sites()
    return None


def _signed_in() -> User | None:
    """The role is worked out each time, so a change of the settings applies to old sessions."""
    if session.get("until", 0) < time.time():
        return None
    provider = workspace().options.provider
    grant = (
        combined_grant(session["groups"], provider.grants) if provider else Grant(Role.PUBLISHER)
    )
    return grant and User(session["id"], session["name"], *grant)


def _refuse_other_sites() -> None:
    sent, own = request.form.get("form_token", ""), session.get("form_token", "")
    foreign = request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin"
    if foreign or not own or not hmac.compare_digest(sent.encode(), own.encode()):
        abort(403, "This form is not from your present session. Reload the page, and try again.")
