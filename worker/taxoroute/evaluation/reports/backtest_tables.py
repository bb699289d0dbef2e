"""A backtest's figures for one model, as tables that the terminal and the page both show."""

from taxoroute.evaluation.reports.tables import Report, ReportTable
from taxoroute.prose import percent, stated_percent


def sides(figures: Report) -> list[str]:
    return [side for side in ("fixed", "held", "learning") if side in figures]


def over_time(model: Report) -> ReportTable:
    rows = [[f"{each['to']:,}", *_cells(each)] for each in model["periods"]]
    budget = model["budget"]
    kind = "Department" if budget.get("error") == "department" else "Routed"
    title = f"{kind} error and coverage, against a budget of {stated_percent(budget['max_error'])}"
    header = ["up to output", *_headings(model, "error", "coverage")]
    return ReportTable(title, header, [*rows, ["all", *_cells(model)]], ())


def departments(model: Report) -> ReportTable:
    rows = [
        [
            name,
            *(percent(each[side]["error"]) for side in sides(model)),
            *(f"{each[side]['routed']:,}" for side in sides(model)),
        ]
        for name, each in model["departments"].items()
        if any(each[side]["routed"] for side in sides(model))
    ]
    header = ["department", *_headings(model, "error", "routed")]
    return ReportTable("By department", header, rows)


def policies(report: Report) -> ReportTable:
    rows = [[f"{each['after']:,}", each["policy"], each["note"]] for each in report["policies"]]
    return ReportTable(
        "What the tuner would have published", ["after", "policy", "note"], rows, (1, 2)
    )


def _headings(model: Report, *figures: str) -> list[str]:
    return [f"{side} {figure}" for figure in figures for side in sides(model)]


def _cells(figures: Report) -> list[str]:
    every = [figures[side] for side in sides(figures)]
    return [percent(each[name]) for name in ("error", "coverage") for each in every]
