"""Signing in, by the link's token or through an OpenID provider, and signing out."""

import hmac
import re
from collections.abc import Mapping
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.flask_client import OAuth
from flask import Blueprint, Flask, abort, current_app, redirect, request, session, url_for
from flask.typing import ResponseReturnValue
from requests import RequestException

from taxoroute.console.pages.access import begin_session, needs, workspace
from taxoroute.console.pages.frame import render
from taxoroute.console.settings import Provider, variable
from taxoroute.console.users import Role, combined_grant
from taxoroute.logs import log
from taxoroute.messages.reassignments import MAX_BY_LENGTH
from taxoroute.settings.sources import login_name

blueprint = Blueprint("sign_in", __name__)

_OWN_PATH = re.compile(r"/(?![/\\])[^\x00-\x20\x7f]{0,1000}")
_PROVIDER_SECONDS = 10


def register_provider(app: Flask, provider: Provider | None) -> None:
    if provider:
        app.extensions["provider"] = OAuth(app).register(
            "provider",
            client_id=provider.client_id,
            client_secret=provider.client_secret or None,
            server_metadata_url=f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": provider.scopes,
                "code_challenge_method": "S256",
                "default_timeout": _PROVIDER_SECONDS,
            },
        )


@blueprint.get("/sign-in")
@needs(None)
def begin() -> ResponseReturnValue:
    options = workspace().options
    if options.provider is None:
        if "token" in request.args:
            return _by_token(request.args)
        return render("sign_in.html", refused=False, next=request.args.get("next", "/"))
    session["next"] = _own_path(request.args.get("next", "/"))
    try:
        response: ResponseReturnValue = current_app.extensions["provider"].authorize_redirect(
            f"{options.url}/sign-in/return"
        )
    except (AuthlibBaseError, RequestException) as error:
        log.warning("the OpenID provider does not answer", cause=str(error))
        abort(502, f"The sign-in provider does not answer. Check {variable('oidc_issuer')}.")
    return response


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
    client = current_app.extensions["provider"]
    try:
        token = client.authorize_access_token()
        claims = dict(token.get("userinfo") or abort(502, "The provider sent no ID token."))
        groups = _groups(claims, provider.groups_claim)
        if groups is None and client.server_metadata.get("userinfo_endpoint"):
            claims |= client.userinfo(token=token)
            groups = _groups(claims, provider.groups_claim)
    except (AuthlibBaseError, RequestException) as error:
        cause = getattr(error, "error", None) or type(error).__name__
        log.warning("a sign-in failed", cause=cause)
        abort(401, f"The provider did not sign you in ({cause}). Open the console again to retry.")
    names = (claims.get(claim) for claim in ("preferred_username", "email", "sub"))
    name = str(next(filter(None, names)))[:MAX_BY_LENGTH]
    known = [group for group in groups or () if group in provider.grants]  # A cookie is small.
    if combined_grant(known, provider.grants) is None:
        lack = (
            f"sent no claim {provider.groups_claim!r}" if groups is None else "names no such group"
        )
        abort(
            403,
            f"{name} is in no group that has a role here: the provider {lack}. "
            f"Ask whoever runs the console, who sets the groups in {variable('roles')}.",
        )
    target = session.get("next", "/")
    begin_session(str(claims["sub"]), name, known)
    return redirect(request.script_root + target)


@blueprint.post("/sign-out")
@needs(Role.VIEWER)
def sign_out() -> ResponseReturnValue:
    session.clear()
    return redirect(url_for("sign_in.signed_out"), 303)


@blueprint.get("/signed-out")
@needs(None)
def signed_out() -> ResponseReturnValue:
    """A page of its own, since a provider would sign the user straight in again."""
    return render("signed_out.html")


def _by_token(given: Mapping[str, str]) -> ResponseReturnValue:
    target = _own_path(given.get("next", "/"))
    token = given.get("token", "").strip().encode()
    if not hmac.compare_digest(token, current_app.config["SIGN_IN_TOKEN"].encode()):
        return render("sign_in.html", refused=True, next=target), 401
    name = " ".join(given.get("name", "").split())[:MAX_BY_LENGTH] or login_name() or "console"
    begin_session(name, name)
    return redirect(request.script_root + target, 303)


def _own_path(text: str) -> str:
    """A link must not be able to send someone who signs in to another site."""
    return text if _OWN_PATH.fullmatch(text) else "/"


def _groups(claims: Mapping[str, Any], claim: str) -> list[str] | None:
    """A claim's name may hold dots, as a URL does, or lead inwards, as `realm_access.roles`."""
    found: Any = claims
    for step in [claim] if claim in claims else claim.split("."):
        found = found.get(step) if isinstance(found, Mapping) else None
    if isinstance(found, str):
        return [found]
    return list(map(str, found)) if isinstance(found, list) else None
