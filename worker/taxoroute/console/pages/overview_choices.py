"""What a request to the overview chooses, and links that keep those choices."""

from datetime import UTC
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from flask import abort, g, request, url_for

from taxoroute.console.overview.health import LedgerFacts
from taxoroute.console.overview.times import Times
from taxoroute.console.pages.access import policy, workspace
from taxoroute.figures.windows import WEEK, WINDOWS, Window
from taxoroute.hierarchy.paths import NamePath
from taxoroute.policy import DEFAULT_MODEL, OTHER_MODEL

PAGE_SIZE = 40
_CHOICES = ("period", "model")
_ZONE_COOKIE = "taxoroute-zone"


class Rows(NamedTuple):
    """One page of a list."""

    shown: list[Any]
    skip: int
    has_more: bool

    @classmethod
    def of(cls, following: list[Any]) -> "Rows":
        return cls(following[:PAGE_SIZE], skip(), len(following) > PAGE_SIZE)


def zone_told() -> str:
    """The browser tells its zone in a cookie."""
    return request.cookies.get(_ZONE_COOKIE, "")


def reader_times() -> Times:
    try:
        return Times(ZoneInfo(zone_told()))
    except (ValueError, KeyError, OSError):
        return Times(UTC)


def has_figures() -> bool:
    """As when the request first asked."""
    if "has_figures" not in g:
        g.has_figures = workspace().config.current and workspace().overview.backlog.has_figures
    return bool(g.has_figures)


def period() -> Window:
    """One that reaches the horizon is shown as `all`, since a link can outlive a setting."""
    periods, name = workspace().overview.ledger.periods, request.args.get("period") or "24h"
    if name not in (*WINDOWS, WEEK.name):
        choices = ", ".join(periods)
        abort(400, f"There is no period {name[:40]!r}. Choose {choices}, or dates in the report.")
    return periods.get(name, periods["all"])


def facts() -> LedgerFacts:
    """As when the request first asked."""
    if "facts" not in g:
        g.facts = workspace().overview.facts(period())
    found: LedgerFacts = g.facts
    return found


def models() -> dict[str, str]:
    """Each one's title. Those that have decided something come first, and of those the live."""
    busy = facts().models
    declared = [name for name in policy().models if name != DEFAULT_MODEL or not busy]
    names = sorted(
        {*declared, *busy}, key=lambda name: (name != DEFAULT_MODEL, name == OTHER_MODEL, name)
    )
    names.sort(key=lambda name: (name not in busy, policy().model(name).shadow))
    return {
        name: ("undeclared models" if name == OTHER_MODEL else name)
        + (" (shadow)" if policy().model(name).shadow else "")
        for name in names
    }


def model() -> str:
    known, chosen = models(), request.args.get("model", "")
    return chosen if chosen in known else next(iter(known))


def path() -> NamePath:
    return tuple(request.args.getlist("path"))


def skip() -> int:
    return min(max(request.args.get("skip", 0, type=int), 0), 2**40)


def link(endpoint: str, **values: Any) -> str:
    """To another page, with the same model and period."""
    kept: dict[str, Any] = {name: request.args[name] for name in _CHOICES if name in request.args}
    return url_for(f"overview.{endpoint}", **kept | values)


def again(**changes: Any) -> str:
    """To this page, from its first row."""
    names = "path", "label", "outside", "decided_id", "label_id", "people"
    kept = {name: request.args.getlist(name) for name in names}
    return link((request.endpoint or "").removeprefix("overview."), **kept | changes)
