"""Signing in, by the link's token or through an OpenID provider."""

import hmac
import re
from collections.abc import Mapping

from flask import Blueprint, abort, current_app, g, redirect, request
from flask.typing import ResponseReturnValue

from taxoroute.console.identity import Identity, identity
from taxoroute.console.pages import openid
from taxoroute.console.pages.access import begin_session, end_session, form_token, needs, workspace
from taxoroute.console.pages.account import access_page
from taxoroute.console.pages.frame import render
from taxoroute.logs import log
from taxoroute.messages.reassignments import MAX_BY_LENGTH
from taxoroute.prose import listed

blueprint = Blueprint("sign_in", __name__)

_OWN_PATH = re.compile(r"/(?![/\\])[^\x00-\x20\x7f]{0,1000}")


@blueprint.get("/sign-in")
@needs(None)
def begin() -> ResponseReturnValue:
    target = _own_path(request.args.get("next", "/"))
    if workspace().options.provider:
        form_token()  # Now, so that tabs which come back together have the same.
        return openid.to_provider(target)
    if "token" in request.args:
        return _by_token(request.args)
    return render("sign_in.html", refused=False, token="", next=target)


@blueprint.post("/sign-in")
@needs(None)
def submit_token() -> ResponseReturnValue:
    if workspace().options.provider:
        abort(404)
    return _by_token(request.form)


@blueprint.get("/sign-in/return")
@needs(None)
def finish() -> ResponseReturnValue:
    provider = workspace().options.provider or abort(404)
    attempt = openid.take_attempt()
    if attempt is None:
        if g.user:  # As after the Back button.
            return redirect(f"{request.script_root}/")
        abort(
            401,
            "This sign-in was not begun in this browser within the last hour. "
            f"Allow cookies, and open {workspace().options.url} to try again.",
        )
    claims = openid.claims_of(attempt, provider.groups_claim)
    who = identity(claims, provider.groups_claim, provider.grants)
    who = who._replace(name=who.name[:MAX_BY_LENGTH])
    if not who.matched:
        log.warning("someone has no role", name=who.name, arrived=listed(who.arrived))
        end_session()
        return access_page(who.name, who.arrived, who.remarks), 403
    begin_session(who)
    return redirect(request.script_root + _own_path(attempt.target))


def _by_token(given: Mapping[str, str]) -> ResponseReturnValue:
    """The token is the same for all, so it is the name that tells people apart."""
    target = _own_path(given.get("next", "/"))
    token = given.get("token", "").strip()
    if not hmac.compare_digest(token.encode(), current_app.config["SIGN_IN_TOKEN"].encode()):
        return render("sign_in.html", refused=True, token="", next=target), 401
    if name := " ".join(given.get("name", "").split())[:MAX_BY_LENGTH]:
        begin_session(Identity(name, name, arrived=[], matched=[], remarks=[]))
    elif g.user is None:
        return render("sign_in.html", refused=False, token=token, next=target)
    return redirect(request.script_root + target, 303)


def _own_path(text: str) -> str:
    """A link must not be able to send someone who signs in to another site."""
    return text if _OWN_PATH.fullmatch(text) else "/"
