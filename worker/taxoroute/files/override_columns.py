"""The columns of a table that stand for the fields which overrides read."""

import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from taxoroute.files.cells import heading, number
from taxoroute.files.rows import Row
from taxoroute.files.tables import Table
from taxoroute.messages.fields import Location, whole
from taxoroute.messages.layout import Layout
from taxoroute.policy import Policy
from taxoroute.policy.override_conditions import Condition, Reading
from taxoroute.prose import quoted

_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_TRUTHS = {"true": True, "false": False}


class _Column(NamedTuple):
    at: int
    field: Location
    named: frozenset[Reading]
    """The values in its conditions."""
    has_numbers: bool


class OverrideColumns:
    """A cell has no type, so it is read as the conditions on its field expect."""

    def __init__(self, table: Table, policy: Policy, layout: Layout, free: Collection[int]) -> None:
        self._table = table
        self._columns: list[_Column] = []
        self._unclear: set[int] = set()
        own = {field.text for field in (layout.id, layout.model) if field}
        fields = [each for each in layout.matcher.locations if each.text not in own]
        lacking = []
        for field in fields:
            at = _column_of(field, fields, table.headings, free)
            if at is None or _is_in_the_way(field, layout):
                lacking.append(field.text)
                continue
            conditions = (each.conditions.get(field.text, Condition()) for each in policy.overrides)
            named = frozenset(value for each in conditions for value in each.operands)
            has_numbers = any(isinstance(value, int | float) for value in named)
            self._columns.append(_Column(at, field, named, has_numbers))
        self.taken = {each.at for each in self._columns}
        if lacking:
            table.file.note(
                f"no column is read as {quoted(lacking)}, so for overrides that is missing in "
                "every row. Give a column that heading, or use JSON Lines."
            )

    def values(self, row: Row) -> Iterator[tuple[Location, Any]]:
        """An empty cell is a missing field."""
        for column in self._columns:
            if cell := row.cell(column.at):
                is_text = column.field.text == "key" or column.field.text.startswith("header:")
                yield column.field, cell if is_text else self._typed(column, cell, row.line)

    def _typed(self, column: _Column, cell: str, line: int) -> Any:
        if cell in column.named:
            return cell
        if cell.lower() in _TRUTHS and not column.named.isdisjoint((b"true", b"false")):
            return _TRUTHS[cell.lower()]
        if not column.has_numbers:
            return cell
        found = None if _THOUSANDS_OR_DECIMALS.fullmatch(cell) else number(cell)
        if found is None and column.at not in self._unclear:
            self._unclear.add(column.at)
            self._table.file.note(
                f"line {line} is the first where {self._table.describe([column.at])} is no plain "
                "number, such as 1000.5. Overrides take such a cell as text."
            )
        return cell if found is None else whole(found)


def _column_of(
    field: Location, fields: list[Location], headings: list[str], free: Collection[int]
) -> int | None:
    """/customer/tier is `customer.tier` or the like, else `tier` if no other field ends so."""
    last = _last_step(field)
    is_alone = [_last_step(each) for each in fields].count(last) == 1
    exact = [at for at in free if headings[at] in (field.text, field.text.removeprefix("/"))]
    names = filter(None, [heading(field.text), last if is_alone else ""])
    loose = (at for name in names for at in free if heading(headings[at]) == name)
    return exact[0] if exact else next(loose, None)


def _last_step(field: Location) -> str:
    return heading(re.split("[/:]", field.text)[-1])


def _is_in_the_way(field: Location, layout: Layout) -> bool:
    """Whether a value there would change the scores, the id or the model's name."""
    others = [layout.scores.text, *(each.text for each in (layout.id, layout.model) if each)]
    own, *paths = (re.sub("^key:", "key", f"{text}/") for text in (field.text, *others))
    return any(own.startswith(path) or path.startswith(own) for path in paths)
