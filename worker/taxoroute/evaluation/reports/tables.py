"""A report's figures as tables of text, which the terminal and the page both show."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from taxoroute.hierarchy.paths import join_path
from taxoroute.prose import counted, percent

Report = Mapping[str, Any]

_VERDICTS = {
    "broken": "The error budget is broken.",
    "unsure": "The error budget is not known to hold.",
    "holds": "The error budget holds.",
}
_MOST_REASONS = 6


class ReportTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: tuple[int, ...] = (0,)
    """The others hold numbers."""
    sort_keys: Sequence[Sequence[str | float | None]] = ()
    """One for each cell, in a table that the page lets its reader sort. None is always last."""
    note: str = ""


def by_model(report: Report) -> Mapping[str, Report]:
    """People see models apart: a blend would hide a bad one. A lone model has no title."""
    return report.get("by_model") or {"": report}


def verdict(report: Report) -> list[str]:
    """A heading and its reasons, or nothing if there is no budget."""
    state, reasons = report["verdict"]["state"], report["verdict"]["reasons"]
    if state not in _VERDICTS:
        return []
    more = len(reasons) - _MOST_REASONS
    rest = [f"--json has {more:,} more."] if more > 0 else []
    return [_VERDICTS[state], *reasons[:_MOST_REASONS], *rest]


def _decimal(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"


def _with_interval(figures: Report, name: str) -> str:
    if figures[name] is None:
        return "–"
    low, high = (percent(end).removesuffix("%") for end in figures[f"{name}_interval"])
    return f"{percent(figures[name])} ({low}–{high})"


def summary(report: Report) -> ReportTable:
    rows = [
        ["decisions", f"{report['count']:,}", f"{report['scored']:,} of them scored"],
        ["coverage", percent(report["coverage"]), "went to a department"],
        ["routed error", percent(report["routed_error"]), "of those were wrong"],
        ["expected error", percent(report["expected_error"]), "the same, foreseen without labels"],
        ["department error", percent(report["department_error"]), "were in the wrong department"],
        ["accuracy", percent(report["accuracy"]), "counts triage as correct"],
        ["leaf rate", percent(report["leaf_rate"]), "went all the way to a leaf"],
        ["mean specificity", _decimal(report["mean_specificity"]), "decision depth / label depth"],
        ["hP", _decimal(report["hP"]), "hierarchical precision"],
        ["hR", _decimal(report["hR"]), "hierarchical recall"],
        ["hF", _decimal(report["hF"]), "their harmonic mean"],
    ]
    return ReportTable("Summary", ["figure", "value", ""], rows, (0, 2))


def depths(report: Report) -> ReportTable:
    rows = [
        [
            str(depth or "0 (triage)"),
            f"{count:,}",
            percent(count / report["count"]),
            percent(report["by_predicted_depth"].get(depth, {}).get("accuracy")),
        ]
        for depth, count in report["count_by_depth"].items()
    ]
    return ReportTable("Decisions by depth", ["depth", "decisions", "share", "accuracy"], rows)


def levels(report: Report) -> ReportTable:
    rows = [
        [
            "leaves" if depth == len(report["by_level"]) else f"depth {depth}",
            percent(level["top_accuracy"]),
            *(_decimal(level[name]) for name in ("ece", "log_loss", "brier")),
        ]
        for depth, level in report["by_level"].items()
    ]
    header = ["level", "top class right", "ECE", "log loss", "Brier"]
    return ReportTable("Probabilities by level", header, rows)


def departments(report: Report, *, wide: bool = False) -> ReportTable:
    """`wide` adds the number of wrong decisions, for which a terminal has no room."""
    rows = [
        [
            name,
            f"{figures['count']:,}",
            *([f"{figures['wrong']:,}"] if wide else []),
            _with_interval(figures, "routed_error"),
            percent(figures["department_error"]),
            _with_interval(figures, "recall"),
        ]
        for name, figures in report["by_department"].items()
    ]
    wrong = ["wrong"] if wide else []
    header = ["department", "received", *wrong, "routed error", "not its own", "recall"]
    shown = ("count", *wrong, "routed_error", "department_error", "recall")
    keys = [[name, *map(figures.get, shown)] for name, figures in report["by_department"].items()]
    return ReportTable(
        "Departments, with 95% intervals", header, rows, sort_keys=keys, note=_left_out(report)
    )


def _left_out(report: Report) -> str:
    if not (count := report.get("decided_by_overrides")):
        return ""
    return f"These figures leave out {counted(count, 'decision')} that an override's `to` made."


def overrides(report: Report) -> ReportTable:
    rows = [
        [
            name,
            f"{figures['count']:,}",
            f"{figures['scored']:,}",
            *(percent(figures[each]) for each in ("coverage", "routed_error", "department_error")),
        ]
        for name, figures in report.get("by_override", {}).items()
    ]
    header = ["override", "decisions", "scored", "coverage", "routed error", "department error"]
    return ReportTable(
        "Overrides. What `to` decides is in none of the model's figures", header, rows
    )


def confusions(report: Report) -> ReportTable:
    rows = [
        [
            "(out of scope)" if one["label"] is None else join_path(one["label"]),
            join_path(one["decision"]),
            f"{one['count']:,}",
            ", ".join(one["examples"]),
        ]
        for one in report["confusions"]
    ]
    header = ["label", "decision", "count", "newest ids"]
    return ReportTable("Commonest confusions", header, rows, (0, 1, 3))


def sources(report: Report) -> ReportTable:
    """A source that lets wrong routes stand still agrees on most tickets, but not on those."""

    def share(part: int, whole: int) -> str:
        return f"{percent(part / whole)} of {whole:,}" if whole else "–"

    rows = [
        [
            one["source"] or "(no source)",
            share(one["agreed_on_misrouted"], one["misrouted"]),
            share(one["agreed"], one["compared"]),
        ]
        for one in report["sources"]
    ]
    header = ["source", "on misrouted tickets", "on all"]
    return ReportTable("How often other labels agree with the audit", header, rows)


def curve(report: Report) -> ReportTable:
    rows = [
        [
            f"{point['threshold']:g}",
            *(percent(point[name]) for name in ("coverage", "routed_error", "leaf_rate")),
            _decimal(point["hR"]),
            *(percent(flat[name]) for name in ("coverage", "routed_error")),
        ]
        for point, flat in zip(report.get("curve", ()), report.get("flat_curve", ()), strict=True)
    ]
    header = ["threshold", "coverage", "error", "leaf rate", "hR", "flat coverage", "flat error"]
    return ReportTable("One threshold for every node, beside flat thresholding", header, rows)
