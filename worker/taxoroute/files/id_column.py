"""Which column of a table of outputs or labels holds the ids. A wrong one joins the wrong rows."""

import re
from collections.abc import Container

from taxoroute.errors import TaxorouteError
from taxoroute.files.cells import heading, is_rounded_id, number
from taxoroute.files.rows import Row
from taxoroute.files.tables import Table, columns_named
from taxoroute.messages.fields import Location, Pointer

PANDAS_INDEX = re.compile(r"|index|Unnamed: \d+")

_ENDS_IN_ID = re.compile(r"(^|[\W_])(?i:id|key)$|[a-z]I[dD]$")
_THING = "ticket|case|incident|issue|message|request|output|prediction|example|sample|document"
_NUMBER = "id|key|number|num|no|nr|ref|reference|uuid|guid"
_TICKET_ID = re.compile(f"({_THING})?({_NUMBER})|ticket")
_MEASURE = re.compile(
    r"(?i)(^|[\W_])(time|timestamp|ts|date|day|at|created|updated|latency|duration|ms|seconds"
    r"|age|count|length|size|words|tokens|chars|amount|price)($|[\W_])"
)
_TOKEN = re.compile(r"[\w#-]{1,64}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def is_id_heading(cell: str) -> bool:
    return bool(_ENDS_IN_ID.search(cell) or _is_ticket_id(cell))


def field_column(headings: list[str], field: Location | Pointer, usual: str) -> int | None:
    """The column named as the policy names the field, or else by its usual name."""
    names = re.split("[/:]", field.text)[-1], usual
    return next((at for name in names for at in columns_named(headings, name)), None)


def find_id_column(
    table: Table,
    field: Location,
    taken: Container[int | None],
    role: str,
    model_at: int | None = None,
) -> int:
    """The one column that can be meant, among those not `taken`. `role` is that of its flag."""
    headings = table.headings
    if (named := table.one_named(role)) is not None:
        return named
    named, choices = field_column(headings, field, "id"), table.file.choices.columns
    # Outputs and labels mostly share the heading, so the flag for one serves the other too.
    for name in choices.get("id") or (choices.get("label-id", ()) if named is None else ()):
        if found := columns_named(headings, name):
            return found[0]
    free = [at for at in range(len(headings)) if at not in taken and at not in table.ignored]
    likely = [at for at in free if is_id_heading(headings[at])]
    if named is not None or any(_is_plainly_ticket_id(headings[at]) for at in likely):
        likely = [at for at in likely if _ENDS_IN_ID.search(headings[at]) or _may_rival(table, at)]

    def doubt(columns: list[int], reason: str = "") -> TaxorouteError:
        flags = " or ".join(str(table.option(role, at)) for at in columns[:5] if headings[at])
        remedy = f"Say which with {flags}" if flags else "Give it the heading id"
        if flags and not all(headings[at] for at in columns):
            remedy += ", or give the first column the heading id"
        return table.refusal(f"cannot tell which column holds the ids{reason}. {remedy}.")

    if named is not None:
        own = table.values(named)
        rivals = [at for at in likely if _is_ticket_id(headings[at]) and table.values(at) != own]
        if rivals and heading(headings[named]) == "id" and _counts_rows(own):
            raise doubt([*rivals, named], f", as {headings[named]!r} only counts the rows")
        return named
    if len(likely) > 1 or (not likely and (0 not in free or 1 not in taken)):
        raise doubt(likely or [at for at in free if _looks_like_ids(table.values(at))] or free)
    [guess] = likely or [0]
    if _is_ticket_id(headings[guess]):
        return guess
    # A heading such as `customer_id` says only that it is the id of something.
    others = [at for at in free if at != guess and not PANDAS_INDEX.fullmatch(headings[at])]
    others = [at for at in others if not _MEASURE.search(headings[at])]
    rivals = [at for at in others if _looks_like_ids(table.values(at))]
    rows = [(row.cell(guess), row.cell(model_at)) for row in table.sample if row.cell(guess)]
    if any(0 < (number(cell) or 0) < 1 for cell, _ in rows):
        raise doubt(rivals, f", as {table.describe([guess])} holds fractions")
    if len(set(rows)) < len(rows):
        raise doubt([*rivals, guess], f", as {table.describe([guess])} repeats its values")
    if rivals:
        raise doubt([*rivals, guess])
    return guess


def id_in(table: Table, row: Row, at: int) -> str:
    if is_rounded_id(id_ := row.cell(at)):
        raise TaxorouteError(
            f"{table.file.name}, line {row.line}: a spreadsheet has rounded the id {id_}. "
            "Export the file again, with the ids as text."
        )
    return id_


def _is_ticket_id(cell: str) -> bool:
    return cell == "#" or _TICKET_ID.fullmatch(heading(cell)) is not None


def _is_plainly_ticket_id(cell: str) -> bool:
    return _is_ticket_id(cell) and _ENDS_IN_ID.search(cell) is not None


def _may_rival(table: Table, at: int) -> bool:
    """`Ticket` may hold the text, `Number` a quantity and `#` the row's number."""
    values = table.values(at)
    if re.fullmatch(f"({_THING})({_NUMBER})", heading(table.headings[at])):
        return bool(values)
    return _looks_like_ids(values) and not _counts_rows(values)


def _counts_rows(values: list[str]) -> bool:
    counts = ([str(start + at) for at in range(len(values))] for start in (0, 1))
    return len(values) > 1 and values in counts


def _looks_like_ids(values: list[str]) -> bool:
    return len(set(values)) == len(values) > 0 and all(
        _TOKEN.fullmatch(cell) and not _DATE.fullmatch(cell) and any(map(str.isdigit, cell))
        for cell in values
    )
