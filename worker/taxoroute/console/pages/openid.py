"""The way to an OpenID provider and back.

Each attempt has a cookie of its own. In the session's, tabs would overwrite each other's attempts.
"""

import base64
import json
from typing import Any, NamedTuple

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.flask_client import OAuth
from flask import Flask, abort, after_this_request, current_app, redirect, request, url_for
from requests import RequestException
from werkzeug import Response

from taxoroute.console.identity import Claims, groups_in
from taxoroute.console.pages.access import workspace
from taxoroute.console.settings import Provider, variable
from taxoroute.logs import log

_PROVIDER_SECONDS = 10
_ATTEMPT_SECONDS = 3600
_ATTEMPTS_BYTES = 3500  # Proxies refuse a header of 8 KB, which also holds the session.


class Attempt(NamedTuple):
    nonce: str
    verifier: str
    target: str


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


def to_provider(target: str) -> Response:
    try:
        made = current_app.extensions["provider"].create_authorization_url(_return_address())
    except (AuthlibBaseError, RequestException) as error:
        log.warning("the OpenID provider does not answer", cause=str(error))
        abort(502, f"The sign-in provider does not answer. Check {variable('oidc_issuer')}.")
    response, room = redirect(made["url"]), _ATTEMPTS_BYTES
    for name, value in reversed(list(request.cookies.items())):  # The newest first.
        if name.startswith(_cookie("")) and (room := room - len(name) - len(value)) < 0:
            _keep(response, name, "", 0)
    attempt = Attempt(made["nonce"], made["code_verifier"], target)
    return _keep(response, _cookie(made["state"]), ":".join(attempt), _ATTEMPT_SECONDS)


def take_attempt() -> Attempt | None:
    """The one that the provider is answering, if this browser began it. It serves once."""
    name = _cookie(request.args.get("state", ""))
    parts = request.cookies.get(name, "").split(":", 2)
    if len(parts) < 3:
        return None
    after_this_request(lambda response: _keep(response, name, "", 0))
    return Attempt(*parts)


def claims_of(attempt: Attempt, groups_claim: str) -> list[Claims]:
    """Those of the ID token, and if the groups are not there, all others that the provider has."""
    client, answer = current_app.extensions["provider"], request.args
    try:
        if "error" in answer:
            raise AuthlibBaseError(answer["error"], answer.get("error_description"))
        token = client.fetch_access_token(
            _return_address(), code=answer.get("code"), code_verifier=attempt.verifier
        )
        own = client.parse_id_token(token, attempt.nonce)
        sources = [own or abort(502, "The provider sent no ID token.")]
        if groups_in(sources, groups_claim) is None:
            if client.server_metadata.get("userinfo_endpoint"):
                # Without its expiry, since Authlib takes the last minute for too late.
                bearer = {"access_token": token["access_token"], "token_type": "Bearer"}
                sources.append(client.userinfo(token=bearer | {"userinfo": own}))
            sources.append(_access_claims(token["access_token"], own))
    except (AuthlibBaseError, RequestException) as error:
        cause = getattr(error, "error", None) or type(error).__name__
        log.warning("a sign-in failed", cause=cause, told=getattr(error, "description", None))
        abort(401, f"The provider did not sign you in ({cause}). Open the console again to retry.")
    return sources


def _access_claims(token: str, own: Claims) -> Claims:
    """Keycloak has its roles only here. It came straight from the provider, as user info does."""
    try:
        claims: Any = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return claims if (claims["iss"], claims["sub"]) == (own["iss"], own["sub"]) else {}
    except (LookupError, TypeError, ValueError):  # It need not be a JWT.
        return {}


def _return_address() -> str:
    return f"{workspace().options.url}/sign-in/return"


def _cookie(state: str) -> str:
    return f"{current_app.config['SESSION_COOKIE_NAME']}.{state}"


def _keep(response: Response, name: str, value: str, seconds: int) -> Response:
    path, secure = url_for("sign_in.begin"), current_app.config["SESSION_COOKIE_SECURE"]
    response.set_cookie(
        name, value, seconds, path=path, secure=secure, httponly=True, samesite="Lax"
    )
    return response
