"""The overview, and the way down from it: a department, a node, a confusion and its tickets."""

import time
from typing import Any

from flask import Blueprint, abort, request

from taxoroute.console.overview import charts, outlook
from taxoroute.console.overview.changes import PolicyChange, by_kind
from taxoroute.console.overview.figures import NodeFigures, read_figures
from taxoroute.console.overview.health import HEADLINES
from taxoroute.console.overview.requests import REQUESTS
from taxoroute.console.overview.times import Times
from taxoroute.console.overview.totals import Totals
from taxoroute.console.pages import overview_choices as chosen
from taxoroute.console.pages.access import needs, policy, workspace
from taxoroute.console.pages.frame import render
from taxoroute.console.pages.overview_choices import PAGE_SIZE, Rows, reader_times
from taxoroute.console.pages.ticket_rights import glimpse, must_stay_blind
from taxoroute.console.users import Role
from taxoroute.dashboard.nodes import NodeView
from taxoroute.evaluation.reports.tables import sources
from taxoroute.figures.budgets import BudgetState, ModelBudget
from taxoroute.figures.confusions import Confusion
from taxoroute.figures.keys import ConfusionKey
from taxoroute.figures.windows import DAY, Window
from taxoroute.hierarchy.paths import NamePath
from taxoroute.inquiry.prospects import may_gain_by_learning
from taxoroute.policy import DEFAULT_MODEL, Policy
from taxoroute.prose import duration

blueprint = Blueprint("overview", __name__)
blueprint.before_app_request(REQUESTS.begin)
blueprint.teardown_app_request(lambda _: REQUESTS.end())


@blueprint.get("/")
@needs(Role.VIEWER)
def home() -> str:
    checks = workspace().overview.checks(chosen.period())
    values: dict[str, Any] = {"checks": checks, "headline": HEADLINES[checks[0].level]}
    if chosen.has_figures():
        values |= _at_node(())
    return _page("overview.html", **values)


@blueprint.get("/overview/place")
@needs(Role.VIEWER)
def node() -> str:
    path = chosen.path() or abort(404, "This link names no department.")
    return _page("overview_node.html", path, **_at_node(path) if chosen.has_figures() else {})


@blueprint.get("/overview/mix-ups")
@needs(Role.VIEWER)
def confusions() -> str:
    found = []
    if chosen.has_figures():
        totals = Totals(workspace().overview.ledger.index, chosen.period())
        found = totals.confusions(chosen.model(), chosen.path(), PAGE_SIZE + 1, chosen.skip())
    return _page("overview_confusions.html", path=chosen.path(), rows=Rows.of(found))


@blueprint.get("/overview/mix-up")
@needs(Role.VIEWER)
def confusion() -> str:
    path, ledger, period = chosen.path(), workspace().overview.ledger, chosen.period()
    label = tuple(request.args.getlist("label")) or request.args.get("outside")
    if not path or label is None:
        abort(404, "This link names no mix-up. Choose one on the overview.")
    decided_id, label_id = request.args.get("decided_id"), request.args.get("label_id")
    count, found = 0, []
    if chosen.has_figures():
        pair = ConfusionKey(chosen.model(), path, label, decided_id, label_id)
        with ledger.index.transaction():
            count = Totals(ledger.index, period).confused(pair)
            found = ledger.mistakes(period, pair, PAGE_SIZE + 1, chosen.skip())
    rows = Rows.of(found)
    shown = [(each, glimpse(each.id)) for each in rows.shown if not must_stay_blind(each.id)]
    return _page(
        "overview_confusion.html",
        path=path,
        label=label,
        decided_id=decided_id,
        label_id=label_id,
        count=count,
        rows=rows._replace(shown=shown),
        hidden=len(rows.shown) - len(shown),
    )


@blueprint.get("/overview/changes")
@needs(Role.VIEWER)
def changes() -> str:
    overview, by_people, found = workspace().overview, "people" in request.args, []
    if chosen.has_figures():
        every = overview.changes.since(chosen.facts().extent.clock - chosen.period().length)
        found = [each for each in reversed(every) if not (by_people and each.by_tuner)]
    rows = Rows.of(found[chosen.skip() :])
    return _page("overview_changes.html", rows=rows, count=len(found), by_people=by_people)


def _page(template: str, path: NamePath = (), **values: Any) -> str:
    overview, period, has_figures = workspace().overview, chosen.period(), chosen.has_figures()
    model = chosen.model() if has_figures else DEFAULT_MODEL
    return render(
        template,
        path=path,
        backlog=overview.backlog,
        has_figures=has_figures,
        has_policy=bool(workspace().config.current),
        extent=chosen.facts().extent if has_figures else None,
        period=period,
        periods=overview.ledger.periods.values(),
        model=model,
        models=chosen.models() if has_figures else {},
        is_shadow=has_figures and policy().model(model).shadow,
        times=reader_times(),
        now=time.time_ns() // 1_000_000,
        link=chosen.link,
        again=chosen.again,
        page_size=PAGE_SIZE,
        node_link=lambda path, _id: chosen.link("node", path=path),
        model_link=lambda name: chosen.again(model=name),
        tickets_link=_tickets_link,
        **values,
    )


def _at_node(path: NamePath) -> dict[str, Any]:
    choices = chosen.model(), chosen.period(), path, reader_times()
    shared = workspace().overview.recent(_view, policy(), *choices)
    verdict = shared["verdict"]
    if not workspace().overview.is_current:
        verdict = verdict.with_caveat("The console has not read the newest labels.")
    verdict = verdict.with_caveat(workspace().overview.outages.recent.caveat)
    return shared | {"verdict": verdict, "parts": Rows.of(shared["parts"][chosen.skip() :])}


def _view(
    in_force: Policy, model: str, period: Window, path: NamePath, times: Times
) -> dict[str, Any]:
    """What is the same for every user. That includes the charts, which take longest to draw."""
    overview = workspace().overview
    figures = read_figures(overview.ledger, model, period, path)
    budget = ModelBudget(in_force, model, figures.departments.get(model))
    shown = NodeView(in_force.tree, budget, figures.counts)
    parts = list({part.path: part for part in shown.parts()}.values())  # Namesakes share a row.
    changes = overview.changes.since(figures.start)
    view: dict[str, Any] = {
        "figures": figures,
        "node": shown,
        "verdict": figures.verdict(in_force, model),
        "parts": sorted(parts, key=NodeView.urgency) if len(parts) > PAGE_SIZE else parts,
        "is_sorted": len(parts) > PAGE_SIZE,
        "by_people": [each for each in reversed(changes) if not each.by_tuner],
        "by_tuner": [each for each in reversed(changes) if each.by_tuner],
        "audit_rate": in_force.spec.audit_rate,
        "sources": sources(
            {"sources": [] if path else Totals(overview.ledger.index, period).sources()}
        ),
        "recovered": None,
        "reaction": None,
    }
    if not path and figures.all_points and model in in_force.held_models:
        view |= _outlook(in_force, model, period, figures, [each.at for each in view["by_tuner"]])
    if len(path) > 1 or not figures.counts.whole:
        return view | {"drawn": ""}
    charted, finest = _finest(model, period, path, figures, changes)
    labels = overview.ledger.audit_labels(since=0)
    drawn = render(
        "overview_charts.html",
        charts=charts.draw(finest, charted, shown, changes, times, time.time_ns() // 1_000_000),
        period=period,
        step=duration(charted.step),
        kinds=by_kind(changes, model),
        learns=in_force.model(model).learns,
        may_gain=not path and may_gain_by_learning(in_force, model, figures.triage, labels),
        **view,
    )
    return view | {"drawn": drawn}


def _finest(
    model: str, period: Window, path: NamePath, figures: NodeFigures, changes: list[PolicyChange]
) -> tuple[Window, NodeFigures]:
    """If the shortest period holds all of this one, as at first, the charts take its steps."""
    ledger = workspace().overview.ledger
    shortest = next(iter(ledger.periods.values()))
    start = figures.start + period.length - shortest.length
    is_recent = min(figures.all_points, default=0) >= start // period.step
    if shortest != period and is_recent and all(each.at > start for each in changes):
        finer = read_figures(ledger, model, shortest, path)
        if (finer.counts.whole, finer.share) == (figures.counts.whole, figures.share):
            return shortest, finer
    return period, figures


def _outlook(
    in_force: Policy, model: str, period: Window, figures: NodeFigures, moves: list[int]
) -> dict[str, Any]:
    ledger, recovered = workspace().overview.ledger, None
    began = max(figures.start, min(figures.all_points) * period.step)
    days = max(figures.start + period.length - began, period.step) / DAY
    daily, horizon = ledger.audit_labels(began) / days, ledger.lifetimes.horizon
    findings = ModelBudget(in_force, model, figures.counts).findings()
    if moves and any(each.check.state == BudgetState.BROKEN for each in findings):
        # A drift that was answered within the hour shows only in the shortest period's steps.
        for each in dict.fromkeys([period, next(iter(ledger.periods.values()))]):
            points = Totals(ledger.index, each).department_points(model)
            since = outlook.recovered_since(in_force, model, points, each.step, moves)
            recovered = recovered or (since and (since, each.step))
    reaction = outlook.reaction(in_force, model, figures.counts, daily, horizon)
    return {"recovered": recovered, "reaction": reaction}


def _tickets_link(pair: Confusion) -> str:
    label = {"outside" if isinstance(pair.label, str) else "label": pair.label}
    ids = {"decided_id": pair.decided_id, "label_id": pair.label_id}
    return chosen.link("confusion", path=pair.decided, **ids, **label)
