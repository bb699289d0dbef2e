"""What every page needs: its styles and scripts, its pulse, the probes and the metrics."""

import mimetypes
import time

from flask import Blueprint, Response, abort
from flask.typing import ResponseReturnValue
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from taxoroute.console.details import explained
from taxoroute.console.pages.access import needs, user, workspace
from taxoroute.console.pages.frame import ASSETS, open_counts, trouble
from taxoroute.console.report.waits import PERCENTILES, Wait, recent_waits
from taxoroute.console.review.queues import Selection
from taxoroute.console.review.tickets import QUEUES
from taxoroute.console.users import Role
from taxoroute.metrics import console as series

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
    cause, counts = trouble(), open_counts() if user().role >= Role.REVIEWER else {}
    return {"trouble": cause and explained(cause), "open": counts}


@blueprint.get("/metrics")
@needs(None)
def metrics() -> Response:
    """Anyone may ask, so it names no ticket and no department."""
    space, registry = workspace(), CollectorRegistry()
    is_current = space.has_whole_queues and not trouble()
    series.CURRENT.gauge(registry).set(is_current)
    if space.has_whole_queues:
        waiting, oldest = series.OPEN.gauge(registry), space.queues.oldest_in_triage()
        for queue in QUEUES:
            waiting.labels(queue).set(space.queues.count(Selection(queue)))
        age = 0 if oldest is None else max(0, time.time() - oldest / 1000)
        series.OLDEST.gauge(registry).set(age)
        wait = series.WAIT.gauge(registry)
        for percentile, found in zip(PERCENTILES, space.overview.recent(_waits), strict=True):
            wait.labels(percentile).set(found.milliseconds / 1000 if found else 0)
        series.KEEPING.gauge(registry).set(not space.keeper.obstacle)
    return Response(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)


def _waits() -> list[Wait | None]:
    return recent_waits(workspace().journal.index, time.time_ns() // 1_000_000).percentiles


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
