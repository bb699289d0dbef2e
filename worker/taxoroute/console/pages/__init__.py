"""The site. Each part is a blueprint in a file of its own, and every route has a rule."""

from datetime import timedelta

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException

from taxoroute.console.details import explained
from taxoroute.console.journal_writer import NotSentError
from taxoroute.console.pages import (
    access,
    account,
    answers,
    basics,
    batches,
    lists,
    moves,
    openid,
    overview,
    policy,
    report,
    review,
    sign_in,
    tickets,
)
from taxoroute.console.pages.frame import problem_page, templates
from taxoroute.console.problems import for_browser
from taxoroute.console.workspace import Workspace
from taxoroute.errors import TaxorouteError
from taxoroute.kafka.clients import BrokerError
from taxoroute.logs import log

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; "
        "img-src 'self' data:; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; "
        "base-uri 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
}

templates.filters["explained"] = explained


def create_app(workspace: Workspace, token: str, signing_key: bytes) -> Flask:
    options = workspace.options
    app = Flask("taxoroute.console", static_folder=None)
    app.extensions["workspace"] = workspace
    app.config.update(
        SECRET_KEY=signing_key,
        SIGN_IN_TOKEN=token,
        # Browsers share cookies between the ports of a host.
        SESSION_COOKIE_NAME=f"taxoroute-{workspace.settings.app_id}-{options.port}",
        SESSION_COOKIE_PATH=options.prefix or "/",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=options.url.startswith("https:"),
        SESSION_REFRESH_EACH_REQUEST=False,
        PERMANENT_SESSION_LIFETIME=timedelta(seconds=access.SESSION_SECONDS),
    )
    app.url_map.merge_slashes = False
    for part in (
        basics,
        sign_in,
        account,
        overview,
        report,
        tickets,
        review,
        lists,
        batches,
        moves,
        answers,
        policy,
    ):
        app.register_blueprint(part.blueprint)
    openid.register_provider(app, options.provider)
    access.require_rules(app)
    app.before_request(access.check_request)
    app.before_request(account.check_session)
    app.after_request(_with_safe_headers)
    app.register_error_handler(Exception, _explained)
    return app


def _with_safe_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _explained(error: Exception) -> tuple[str, int]:
    if isinstance(error, HTTPException):
        return problem_page(error.name, error.description or ""), error.code or 500
    if isinstance(error, NotSentError | BrokerError):
        title = "Not sent" if request.method == "POST" else "No answer"
        return problem_page(title, for_browser(error)), 503
    if isinstance(error, TaxorouteError):
        return problem_page("That did not work", for_browser(error)), 422
    log.error("a page failed", endpoint=request.endpoint, exc_info=error)
    return problem_page("The console failed", "Its log has the cause. Try again."), 500
