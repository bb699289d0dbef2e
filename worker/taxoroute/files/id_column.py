"""Which column of a table of outputs or labels holds the ids. A wrong one joins the wrong rows."""

import re
from collections.abc import Container

from taxoroute.errors import TaxorouteError
from taxoroute.files.cells import heading, is_rounded_id, is_who_or_when, number
from taxoroute.files.rows import Row
from taxoroute.files.tables import Table, columns_named
from taxoroute.files.unread import Check, Doubt
from taxoroute.messages.fields import Location, Pointer
from taxoroute.problems import either

PANDAS_INDEX = re.compile(r"|index|Unnamed: \d+")

_ENDS_IN_ID = re.compile(r"(^|[\W_])(?i:id|key)$|[a-z]I[dD]$")
_THING = "ticket|case|incident|issue|message|request|output|prediction|example|sample|document"
_NUMBER = "id|key|number|num|no|nr|ref|reference|uuid|guid"
_TICKET_ID = re.compile(f"({_THING})?({_NUMBER})|ticket")
_MEASURE = re.compile(
    r"(?i)(^|[\W_])(age|count|length|size|words|tokens|chars|amount|price)($|_|\b)"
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
) -> tuple[int, Check]:
    """The likeliest column that is not `taken`, and the check for rivals. `role` is its flag's."""
    headings, choices = table.headings, table.file.choices.columns
    named = field_column(headings, field, "id")
    # Outputs and labels mostly share the heading, so the flag for one serves the other too.
    shared = choices.get("id") or (choices.get("label-id", ()) if named is None else ())
    given = [
        table.one_named(role),
        *(at for name in shared for at in columns_named(headings, name)),
    ]
    if named is not None and heading(headings[named]) != "id":  # the policy has chosen it
        given.append(named)
    if (chosen := next((at for at in given if at is not None), None)) is not None:
        return chosen, lambda at: None

    free = [at for at in range(len(headings)) if at not in taken and at not in table.ignored]
    likely = [at for at in free if is_id_heading(headings[at]) and not is_who_or_when(headings[at])]
    likely.sort(key=lambda at: (at != named, not _is_plainly_ticket_id(headings[at])))
    own = next(iter(likely), 0)
    if named is None and (fault := _fault(table, own, model_at, is_first=0 in free and 1 in taken)):
        fitting = [at for at in free if at in likely or _looks_like_ids(table.values(at))] or free
        flags = " or ".join(str(table.option(role, at)) for at in fitting[:5] if headings[at])
        remedy = f"Say which with {flags}" if flags else "Give it the heading id"
        raise table.refusal(f"cannot tell which column holds the ids, as {fault}. {remedy}.")

    rivals = [at for at in free if at != own and table.values(at) and _is_rival(table, at, own)]
    doubt = Doubt(
        f"may hold the ids, in place of {table.describe([own])}",
        ("give ", *either(table.option(role, at) for at in rivals[:5])),
        table.option(role, own) if headings[own] else None,
    )
    return own, dict.fromkeys(rivals, doubt).get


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


def _fault(table: Table, at: int, model_at: int | None, *, is_first: bool) -> str:
    """A heading such as `customer_id` says only that it is the id of something."""
    column = table.describe([at])
    rows = [(row.cell(at), row.cell(model_at)) for row in table.sample if row.cell(at)]
    if _is_ticket_id(table.headings[at]):
        return ""
    if not (is_first or is_id_heading(table.headings[at])):
        return "no heading says so"
    if any(0 < (number(cell) or 0) < 1 for cell, _ in rows):
        return f"{column} holds fractions"
    return f"{column} repeats its values" if len(set(rows)) < len(rows) else ""


def _is_rival(table: Table, at: int, own: int) -> bool:
    """The less the chosen heading says, the less it takes to rival it."""
    cell, values, chosen = table.headings[at], table.values(at), table.headings[own]
    if values == table.values(own) or PANDAS_INDEX.fullmatch(cell) or is_who_or_when(cell):
        return False
    if re.fullmatch(f"({_THING})({_NUMBER})", heading(cell)):
        return True
    if heading(chosen) != "id" and _ENDS_IN_ID.search(cell):
        return True
    if not _is_ticket_id(chosen):
        return _looks_like_ids(values) and not _MEASURE.search(cell)
    # `Ticket` may hold the text, `Number` a quantity and `#` the row's number.
    counts = ([str(start + row) for row in range(len(values))] for start in (0, 1))
    is_count = len(values) > 1 and values in counts and _is_plainly_ticket_id(chosen)
    return _is_ticket_id(cell) and _looks_like_ids(values) and not is_count


def _looks_like_ids(values: list[str]) -> bool:
    return len(set(values)) == len(values) > 0 and all(
        _TOKEN.fullmatch(cell) and not _DATE.fullmatch(cell) and any(map(str.isdigit, cell))
        for cell in values
    )
