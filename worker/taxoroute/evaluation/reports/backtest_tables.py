"""A backtest's figures for one model, as tables that the terminal and the page both show."""

from taxoroute.evaluation.reports.tables import Report, ReportTable
from taxoroute.prose import percent, stated_percent

_FIGURES = ["fixed error", "held error", "fixed coverage", "held coverage"]
_SIDES = ("fixed", "held")


def over_time(model: Report) -> ReportTable:
    rows = [[f"{each['to']:,}", *_cells(each)] for each in model["periods"]]
    budget = model["budget"]
    kind = "Department" if budget.get("error") == "department" else "Routed"
    title = f"{kind} error and coverage, against a budget of {stated_percent(budget['max_error'])}"
    return ReportTable(title, ["up to output", *_FIGURES], [*rows, ["all", *_cells(model)]], ())


def departments(model: Report) -> ReportTable:
    rows = [
        [
            name,
            *(percent(each[side]["error"]) for side in _SIDES),
            *(f"{each[side]['routed']:,}" for side in _SIDES),
        ]
        for name, each in model["departments"].items()
        if any(each[side]["routed"] for side in _SIDES)
    ]
    header = ["department", *_FIGURES[:2], "fixed routed", "held routed"]
    return ReportTable("By department", header, rows)


def policies(report: Report) -> ReportTable:
    rows = [[f"{each['after']:,}", each["policy"], each["note"]] for each in report["policies"]]
    return ReportTable(
        "What the tuner would have published", ["after", "policy", "note"], rows, (1, 2)
    )


def _cells(figures: Report) -> list[str]:
    return [percent(figures[side][name]) for name in ("error", "coverage") for side in _SIDES]
