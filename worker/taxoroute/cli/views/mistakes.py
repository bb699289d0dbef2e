"""What went wrong, in words and columns."""

import shlex
from collections.abc import Iterator

from taxoroute.cli.views.text import columns, indented
from taxoroute.evaluation.reports.tables import Report, sources, verdict
from taxoroute.hierarchy.paths import join_path
from taxoroute.prose import counted, percent

_TITLES = {
    "confusions": "Commonest confusions",
    "grown": "Grown against the period before",
    "missed": "Its own tickets that went elsewhere",
    "unknown_labels": "Labels that the tree lacks",
    "triage": "What fills triage, by its labels",
    "complaints": "Moved by people or complained of, which feeds no figure",
}


def describe(report: Report) -> Iterator[str]:
    node, model = report["node"], report["model"]
    scope = (f", at or beneath {node}" if node else "") + (f", model {model}" if model else "")
    yield f"From {report['since']} to {report['until']}{scope}"
    yield from indented(_figures(report))
    yield from _unrouted(report["unrouted"])
    if said := verdict(report):
        is_wider = " This is for all nodes and live models." if scope else ""
        yield from ("", said[0] + is_wider, *indented(said[1:]))
    for name, title in _TITLES.items():
        if report[name]:
            yield from ("", title)
            yield from indented(_table(report, name))
        elif absence := _absence(report, name):
            yield from ("", f"{title}: {absence}.")
    if (table := sources(report)).rows:
        yield from ("", table.title, *indented(columns([table.header, *table.rows], right=(1, 2))))
    if report["unmatched"]:
        waiting = f"Waiting for a decision: {counted(report['unmatched'], 'label')}"
        yield from ("", f"{waiting}, such as {_ids(report['examples']['unmatched'])}")
    if example := next((report[name][0]["examples"][0] for name in _TITLES if report[name]), None):
        ending_flags = "-- " if example.startswith("-") else ""
        yield from ("", f"To see one: taxoroute explain {ending_flags}{shlex.quote(example)}")


def _figures(report: Report) -> Iterator[str]:
    rows = {"this period": report, "the period before": report["before"]}
    if len(report["by_model"]) > 1:
        for name, figures in report["by_model"].items():
            rows[f"model {name}{' (shadow)' if figures['shadow'] else ''}"] = figures
    rows |= {f"override {name}": figures for name, figures in report["by_override"].items()}
    header = ["", "decided", "to triage", "labelled", "wrong", "routed error", "department error"]
    cells = (
        [
            title,
            *(f"{figures[name]:,}" for name in ("decided", "triaged", "labelled", "wrong")),
            *(percent(figures[name]) for name in ("routed_error", "department_error")),
        ]
        for title, figures in rows.items()
    )
    return columns([header, *cells], right=range(1, len(header)))


def _unrouted(found: Report) -> Iterator[str]:
    if count := found["count"]:
        yield from ("", f"Reached no topic, with only shadow answers: {counted(count, 'ticket')}")
        more = count - len(found["ids"])
        rest = [f"and {more:,} more, which a larger --top shows"] if more else []
        remedy = "To deliver one, send its output from the model that now routes it."
        yield from indented([_ids(found["ids"]), *rest, remedy])


def _table(report: Report, name: str) -> Iterator[str]:
    roles = [role for role in ("decided", "label") if role in report[name][0]]
    headings = ["named" if (name, role) == ("complaints", "label") else role for role in roles]
    rows = (
        [
            f"{row['count']:,}",
            f"{row['before']:,}",
            *(_node(row[role], row[f"{role}_path"]) for role in roles),
            _ids(row["examples"]),
        ]
        for row in report[name]
    )
    yield from columns([["count", "before", *headings, "newest ids"], *rows], right=(0, 1))
    if more := report["left_out"][name]:
        yield f"and {more:,} more, which a larger --top shows"


def _absence(report: Report, name: str) -> str | None:
    """What an empty list means, where that is worth a line."""
    if name == "confusions" and report["routed_error"] is not None:
        return "none"
    if name == "grown" and report["confusions"]:
        return (
            "none, beyond chance" if report["before"]["labelled"] else "it has no labels to go by"
        )
    if name == "triage" and report["triaged"]:
        return f"none has a class yet. The newest are {_ids(report['examples']['triaged'])}"
    return None


def _node(name: str, path: list[str] | None) -> str:
    """With its department, since a leaf's name alone seldom says whose it is."""
    if path is None:
        return name
    if len(path) == 1:
        return "(triage)"
    if name == path[-1]:
        return f"{name} ({path[1]})" if len(path) > 2 else name
    return name if name == join_path(path) else f"{join_path(path[1:])} (id {name})"


def _ids(ids: list[str]) -> str:
    return " ".join(map(shlex.quote, ids))
