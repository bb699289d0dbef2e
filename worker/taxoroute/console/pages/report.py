"""The report on a range of dates, as a page and as a download."""

import time
from collections.abc import Callable
from datetime import date, timedelta
from functools import cache, partial
from typing import Any

from flask import Blueprint, Response, abort, request, url_for

from taxoroute.console.overview.times import Times
from taxoroute.console.pages import overview_choices as chosen
from taxoroute.console.pages.access import may_review, needs, policy, user, workspace
from taxoroute.console.pages.frame import render, trouble
from taxoroute.console.report.coverage import Coverage
from taxoroute.console.report.report import Line, Report, Scope, departments_of, read_report
from taxoroute.console.report.spreadsheet import as_csv
from taxoroute.console.users import Role
from taxoroute.dashboard.renames import path_today
from taxoroute.prose import counted, span

_SIX_DAYS, _ONE_DAY = timedelta(days=6), timedelta(days=1)
_YEARS = range(1971, 3000)
_SORT_KEYS: dict[str, Callable[[tuple[Any, Line]], object]] = {
    "name": lambda row: row[0],
    "tickets": lambda row: row[1].tickets,
    "in": lambda row: row[1].moved_in,
    "out": lambda row: row[1].moved_out,
    "error": lambda row: row[1].check.error.value,
    "judged": lambda row: row[1].check.error.denominator,
    "triaged": lambda row: row[1].waits and row[1].waits.count,
    "open": lambda row: row[1].waits and len(row[1].waits.open),
    "median": lambda row: row[1].waits and row[1].waits.percentiles[0],
    "p95": lambda row: row[1].waits and row[1].waits.percentiles[1],
}

blueprint = Blueprint("report", __name__)


@blueprint.get("/report")
@needs(Role.VIEWER)
def show() -> str:
    backlog, times = workspace().overview.backlog, chosen.reader_times()
    frame = {"has_figures": chosen.has_figures(), "zone_told": chosen.zone_told(), "times": times}
    if not chosen.has_figures():
        return render(
            "report.html", backlog=backlog, has_policy=workspace().config.current, **frame
        )
    coverage, scope = _coverage(times), _scope()
    report = _read(coverage, scope)
    return render(
        "report.html",
        report=report,
        coverage=coverage,
        scope=scope,
        whose=_whose(scope._replace(department=None)),
        departments=departments_of(scope, [*report.departments, scope.department or ""]),
        models=chosen.models(),
        caveats=_caveats(report, coverage),
        ranges=_usual_ranges(times.date(coverage.now)),
        sort_keys=_SORT_KEYS,
        link=partial(_link, coverage),
        **frame,
    )


@blueprint.get("/report.csv")
@needs(Role.VIEWER)
def download() -> Response:
    if not chosen.has_figures():
        abort(503, "The console has not counted the decisions yet. The report's page says why.")
    coverage, scope = _coverage(chosen.reader_times()), _scope()
    report = _read(coverage, scope)
    body = as_csv(report, coverage, scope, _whose(scope), _caveats(report, coverage))
    name = f"taxoroute-{coverage.first}-to-{coverage.last}.csv"
    saved = {"Content-Disposition": f"attachment; filename={name}"}
    return Response(body, mimetype="text/csv", headers=saved)


def _read(coverage: Coverage, scope: Scope) -> Report:
    space = workspace()
    return read_report(space.overview.ledger.index, space.journal.index, coverage, scope)


def _coverage(times: Times) -> Coverage:
    ledger, now = workspace().overview.ledger, time.time_ns() // 1_000_000
    last = _date("to") or max(times.date(now), _date("from") or date.min)
    first = _date("from") or last - _SIX_DAYS
    if first > last:
        abort(400, f"The range ends on {last}, before it begins on {first}. Swap the dates.")
    horizon = ledger.lifetimes.horizon
    return Coverage(first, last, times, now, horizon, ledger.extent(), _waits_since(now))


def _date(name: str) -> date | None:
    if not (text := request.args.get(name)):
        return None
    try:
        found = date.fromisoformat(text)
    except ValueError:
        found = date.min
    if found.year not in _YEARS:
        abort(400, f"{text[:40]!r} is no date for “{name}”. Write one as in {date.today()}.")
    return found


def _waits_since(now: int) -> int | None:
    space = workspace()
    topics = space.tickets.topics_of("triage")
    if not space.has_whole_queues or space.tickets.unreadable.keys() & topics:
        return None
    return max((now - kept for kept in map(space.tickets.retention.get, topics) if kept), default=0)


def _scope() -> Scope:
    """A reviewer of some departments is shown only those."""
    today = cache(lambda name: path_today(policy().names, (name,))[0])
    is_allowed = cache(lambda name: user().departments is None or may_review(name))
    department = today(name) if (name := request.args.get("department")) else None
    scope = Scope(policy(), chosen.model(), today, is_allowed, department)
    if department is None or department in departments_of(scope):
        return scope
    if not is_allowed(department):
        abort(403, "You do not review this department. Ask whoever runs the console.")
    if department not in map(today, workspace().overview.ledger.departments()):
        abort(404, f"There is no department {department[:80]!r}. Choose one in the report.")
    return scope


def _whose(scope: Scope) -> str:
    return scope.department or (
        "All departments" if user().departments is None else "Your departments"
    )


def _caveats(report: Report, coverage: Coverage) -> list[str]:
    """All that keeps the figures from being what they seem. The download has it too."""
    backlog, found = workspace().overview.backlog, list(coverage.caveats())
    if backlog.obstacle or trouble():
        found.append("The console is not following Kafka, so the newest figures are missing.")
    elif backlog.stale_seconds:
        found.append(f"The console is up to {span(backlog.stale_seconds)} behind.")
    if policy().shadow:
        found.append("The policy is a shadow run, whose decisions deliver no tickets.")
    if report.older_open:
        older = counted(report.older_open, "ticket")
        found.append(
            f"Triage still holds {older} from before these days, which no wait here counts."
        )
    if chosen.zone_told() not in ("", str(coverage.times.zone)):
        found.append("The console does not know your time zone, so days begin at midnight UTC.")
    return found


def _usual_ranges(today: date) -> dict[str, tuple[date, date]]:
    monday = today - timedelta(days=today.weekday())
    return {
        "Today": (today, today),
        "Last 7 days": (today - _SIX_DAYS, today),
        "Last week": (monday - _ONE_DAY - _SIX_DAYS, monday - _ONE_DAY),
        "This month": (today.replace(day=1), today),
    }


def _link(coverage: Coverage, dates: tuple[date, date] | None = None, **changes: Any) -> str:
    first, last = dates or (coverage.first, coverage.last)
    kept: dict[str, Any] = {"from": first, "to": last}
    kept |= {name: request.args.get(name) or None for name in ("department", "model")}
    return url_for("report.show", **kept | changes)
