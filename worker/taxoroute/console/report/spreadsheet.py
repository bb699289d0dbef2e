"""A report as CSV. A figure that is not known is an empty cell, and never 0."""

import csv
import io
import re
from collections.abc import Iterator

from taxoroute.console.report.coverage import Coverage
from taxoroute.console.report.report import Line, Report, Scope
from taxoroute.files.cells import guard_formula

_HEADINGS = (
    *("Row", "From", "To", "Time zone", "Department", "Tickets", "Moved in", "Moved out"),
    *("Model", "Judged by", "Judged", "Wrong", "Error", "Error low (95%)", "Error high (95%)"),
    *("Came to triage", "Still waiting", "Median wait (seconds)", "Median is a minimum"),
    *("95th percentile wait (seconds)", "95th percentile is a minimum", "Note"),
)
# Where lists are written with semicolons, Excel begins a cell after each, even within quotes.
_CELL = re.compile(r"[^;\s][^;\t\r\n]*")
_NUMBER_OR_DATE = re.compile(r"[\W\d]+([eE][+-]?\d+)?")

_Cell = str | float | None


def as_csv(report: Report, coverage: Coverage, scope: Scope, whose: str, notes: list[str]) -> bytes:
    """`whose` names the departments of the total, whose row also has the `notes`."""

    def row(
        kind: str, dates: tuple[object, object], name: str, line: Line, note: str
    ) -> list[_Cell]:
        names = map(_as_text, (str(coverage.times.zone), name))
        return [kind, *map(str, dates), *names, *_figures(line, scope.model), _as_text(note)]

    dates = [day.date for day in report.days] or [coverage.first, coverage.last]
    whole = dates[0], dates[-1]
    rows = [
        *(row("Day", (d.date, d.date), whose, e, coverage.note(d)) for d, e in report.days.items()),
        row("Total", whole, whose, report.total, " ".join(notes)),
        *(row("Department", whole, name, each, "") for name, each in report.departments.items()),
    ]
    text = io.StringIO()
    csv.writer(text).writerows([_HEADINGS, *rows])
    # Without the byte-order mark, Excel reads the file in the machine's old encoding.
    return text.getvalue().encode("utf-8-sig")


def _figures(line: Line, model: str) -> Iterator[_Cell]:
    check, waits = line.check, line.waits
    yield from (line.tickets, line.moved_in, line.moved_out, _as_text(model), check.basis)
    yield from (int(check.error.denominator), int(check.error.numerator))
    for share in (check.error.value, *(check.likely or (None, None))):
        yield None if share is None else f"{share:.6f}"
    yield from (waits.count, len(waits.open)) if waits else (None, None)
    for wait in waits.percentiles if waits else (None, None):
        yield wait and round(wait.milliseconds / 1000)
        yield wait and ("yes" if wait.is_least else "no")


def _as_text(text: str) -> str:
    """Keep a spreadsheet from taking it for a formula, or `007` for a number."""
    if _NUMBER_OR_DATE.fullmatch(text) and not guard_formula(text).startswith("'"):
        text = f"'{text}"
    return _CELL.sub(lambda cell: guard_formula(cell[0]), text)
