"""The overview, and the way down from it: a department, a node, a confusion and its tickets."""

import time
from functools import cache
from typing import Any

from flask import Blueprint, abort, request

from taxoroute.console.details import DETAILS_FOLLOW
from taxoroute.console.overview import charts, health, outlook
from taxoroute.console.overview.charted import Resolution, finest, resolutions
from taxoroute.console.overview.comparison import ModelComparison, compare_models
from taxoroute.console.overview.figures import NodeFigures
from taxoroute.console.overview.overrides import BY_RULE, OverrideFigures, override_figures, within
from taxoroute.console.overview.renamed import commonest, figures_today, stored_paths
from taxoroute.console.overview.requests import REQUESTS
from taxoroute.console.overview.times import Times
from taxoroute.console.overview.totals import Totals
from taxoroute.console.pages import overview_choices as chosen
from taxoroute.console.pages.access import may_review, needs, policy, user, workspace
from taxoroute.console.pages.frame import render, sorting
from taxoroute.console.pages.overview_choices import PAGE_SIZE, Rows, reader_times
from taxoroute.console.pages.ticket_rights import glimpse, must_stay_blind
from taxoroute.console.users import Role
from taxoroute.dashboard.nodes import NODE_COLUMNS, NodeView
from taxoroute.dashboard.renames import path_today
from taxoroute.evaluation.reports.tables import sources
from taxoroute.figures.budgets import BudgetState
from taxoroute.figures.confusions import Confusion
from taxoroute.figures.counts import CountTree
from taxoroute.figures.keys import ConfusionKey
from taxoroute.figures.series import apart_series
from taxoroute.figures.windows import DAY, Window
from taxoroute.hierarchy.paths import NamePath
from taxoroute.inquiry.prospects import may_gain_by_learning
from taxoroute.policy import DEFAULT_MODEL, Policy
from taxoroute.prose import duration

_OVERRIDES_SHOWN = 10

blueprint = Blueprint("overview", __name__)
blueprint.before_app_request(REQUESTS.begin)
blueprint.teardown_app_request(lambda _: REQUESTS.end())


@blueprint.get("/")
@needs(Role.VIEWER)
def home() -> str:
    values: dict[str, Any] = {"headline": health.headline}
    if chosen.has_figures():
        values |= _at_node(()) | _overrides(_OVERRIDES_SHOWN)
        values["comparisons"] = workspace().overview.recent(_comparisons, policy(), chosen.period())
    return _page("overview.html", **values)


@blueprint.get("/overview/place")
@needs(Role.VIEWER)
def node() -> str:
    path = chosen.path() or abort(404, "This link names no department.")
    if not chosen.has_figures():
        return _page("overview_node.html", path)
    path = path_today(policy().names, path)  # A bookmark outlives a rename.
    return _page("overview_node.html", path, **_at_node(path))


@blueprint.get("/overview/mix-ups")
@needs(Role.VIEWER)
def confusions() -> str:
    found = []
    if chosen.has_figures():
        totals = Totals(workspace().overview.ledger.index, chosen.period())
        model, skip = chosen.model(), chosen.skip()
        paths = stored_paths(totals, policy().names, model, chosen.path())
        found = commonest(totals.confusions(model, each, skip + PAGE_SIZE + 1) for each in paths)
        found = found[skip:]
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


@blueprint.get("/overview/overrides")
@needs(Role.VIEWER)
def overrides() -> str:
    values = _at_node(()) | _overrides(PAGE_SIZE, chosen.skip()) if chosen.has_figures() else {}
    return _page("overview_overrides.html", **values)


@blueprint.get("/overview/unrouted")
@needs(Role.VIEWER)
def unrouted() -> str:
    ledger, period, count, found = workspace().overview.ledger, chosen.period(), 0, []
    if chosen.has_figures():
        with ledger.index.transaction():
            count = sum(Totals(ledger.index, period).unrouted().values())
            found = ledger.unrouted(period, PAGE_SIZE + 1, chosen.skip())
    return _page("overview_unrouted.html", count=count, rows=Rows.of(found))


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
        checks=overview.checks(period),
        backlog=overview.backlog,
        has_figures=has_figures,
        has_policy=bool(workspace().config.current),
        extent=chosen.facts().extent if has_figures else None,
        period=period,
        periods=overview.ledger.periods.values(),
        model=model,
        models=chosen.models() if has_figures else {},
        is_shadow=has_figures and policy().model(model).shadow,
        has_canary=has_figures and policy().judge.canary is not None,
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
    recent = workspace().overview.outages.recent
    if recent.unknown:
        recent = recent._replace(unknown=f"Kafka has not said{DETAILS_FOLLOW} ({recent.unknown})")
    verdict = verdict.with_caveat(recent.caveat)
    if not workspace().overview.is_current:
        verdict = verdict.with_caveat("The console has not read the newest labels.")
    complaints = shared["figures"].complaints
    order = sorting().table(
        "parts", **NODE_COLUMNS, moved=lambda part: complaints.get(part.name, 0)
    )
    parts = Rows.of(order.sorted(shared["parts"])[chosen.skip() :])
    return shared | {"verdict": verdict, "parts": parts, "parts_order": order}


def _overrides(most: int, skip: int = 0) -> dict[str, Any]:
    """A reviewer of some departments is shown only the tickets that went to those."""
    counts, departments, found = workspace().overview.recent(
        _read_overrides, policy(), chosen.period()
    )
    if is_limited := user().departments is not None:
        is_own = cache(may_review)
        counts = {
            series: own for series, each in counts.items() if (own := within(each, is_own)).whole
        }
        found = override_figures(policy(), counts, departments)
    if len(found) > most:
        found = sorted(found, key=OverrideFigures.urgency)
    order = sorting().table(
        "overrides",
        name="name",
        tickets="coverage.denominator",
        coverage="coverage.value",
        error="check.error.value",
    )
    found = order.sorted(found)
    return {
        "overrides_order": order,
        "overrides": Rows(found[skip : skip + most], skip, len(found) > skip + most),
        "override_count": len(found),
        "by_rule": counts.get(BY_RULE, CountTree()).whole.decided,
        "is_limited": is_limited,
    }


def _read_overrides(
    in_force: Policy, period: Window
) -> tuple[dict[str, CountTree], dict[str, CountTree], list[OverrideFigures]]:
    index = workspace().overview.ledger.index
    with index.transaction():
        counts = Totals(index, period).overrides()
        departments = Totals(index, period).departments() if counts else {}
    return counts, departments, override_figures(in_force, counts, departments)


def _comparisons(in_force: Policy, period: Window) -> list[ModelComparison]:
    return compare_models(in_force, Totals(workspace().overview.ledger.index, period).pairs())


def _view(
    in_force: Policy, model: str, period: Window, path: NamePath, times: Times
) -> dict[str, Any]:
    """What is the same for every user. That includes the charts, which take longest to draw."""
    overview, now = workspace().overview, time.time_ns() // 1_000_000
    with overview.ledger.index.transaction():
        paths = stored_paths(Totals(overview.ledger.index, period), in_force.names, model, path)
        figures = figures_today(overview.ledger, in_force.names, model, period, paths)
        charted, step = finest(overview.ledger, model, period, paths, figures)
    shown = NodeView(in_force.tree, figures.budget(in_force, model), figures.counts)
    parts = list({part.path: part for part in shown.parts()}.values())  # Namesakes share a row.
    changes = overview.changes.since(figures.start)
    view: dict[str, Any] = {
        "figures": figures,
        "node": shown,
        "former_names": list(dict.fromkeys(each[-1] for each in paths[1:] if each[-1] != path[-1])),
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
    labels = overview.ledger.audit_labels(since=0)
    drawn = render(
        "overview_charts.html",
        charts=charts.draw(charted, step, shown, changes, times, now),
        period=period,
        step=duration(step),
        learns=in_force.model(model).learns,
        may_gain=not path and may_gain_by_learning(in_force, model, figures.triage, labels),
        **view,
    )
    return view | {"drawn": drawn}


def _outlook(
    in_force: Policy, model: str, period: Window, figures: NodeFigures, moves: list[int]
) -> dict[str, Any]:
    ledger, recovered = workspace().overview.ledger, None
    began = max(figures.start, min(figures.all_points) * period.step)
    days = max(figures.start + period.length - began, period.step) / DAY
    daily, horizon = ledger.audit_labels(began) / days, ledger.lifetimes.horizon
    budget = figures.budget(in_force, model)
    if moves and any(each.check.state == BudgetState.BROKEN for each in budget.findings()):
        # A drift that was soon answered shows only in the finest steps.
        shortest = resolutions(ledger)[0]
        for each in dict.fromkeys([Resolution(period.step, period), shortest]):
            points = each.department_points(ledger, model)
            apart = each.department_points(ledger, apart_series(model)) if budget.is_rest else {}
            for step in points.keys() & apart.keys():
                points[step] += [(path, key, -amount) for path, key, amount in apart[step]]
            since = outlook.recovered_since(in_force, model, points, each.step, moves)
            recovered = recovered or (since and (since, each.step))
    reaction = outlook.reaction(in_force, model, figures.counts, daily, horizon)
    return {"recovered": recovered, "reaction": reaction}


def _tickets_link(pair: Confusion) -> str:
    label = {"outside" if isinstance(pair.label, str) else "label": pair.label}
    ids = {"decided_id": pair.decided_id, "label_id": pair.label_id}
    return chosen.link("confusion", path=pair.decided, **ids, **label)
