"""What every page needs: its styles and scripts, its pulse, and the probes."""

import mimetypes

from flask import Blueprint, Response, abort
from flask.typing import ResponseReturnValue

from taxoroute.console.pages.access import needs, user, workspace
from taxoroute.console.pages.frame import ASSETS, open_counts, trouble
from taxoroute.console.users import Role

blueprint = Blueprint("basics", __name__)


@blueprint.get("/static/<name>")
@needs(None)
def asset(name: str) -> Response:
    cached = {"Cache-Control": "max-age=31536000, immutable"}  # The link names the version.
    body = ASSETS.get(name) or abort(404)
    return Response(body, mimetype=mimetypes.guess_type(name)[0], headers=cached)


@blueprint.get("/pulse")
@needs(Role.VIEWER)
def pulse() -> ResponseReturnValue:
    return {"trouble": trouble(), "open": open_counts() if user().role >= Role.REVIEWER else {}}


@blueprint.get("/healthz")
@needs(None)
def healthz() -> Response:
    """The console ends when one of its threads does, so to answer is to be alive."""
    return Response("ok\n", mimetype="text/plain")


@blueprint.get("/readyz")
@needs(None)
def readyz() -> Response:
    """For scripts that wait until the queues are whole. The pages say why they are not."""
    space = workspace()
    ready = space.config.current and space.has_whole_queues and not trouble()
    return Response(
        "ok\n" if ready else "not ready\n", 200 if ready else 503, mimetype="text/plain"
    )
