"""Sorts a table by the column that the address names, so a refresh or a bookmark keeps the order.

`?sort=parts.-error` sorts the table `parts` by its column `error`, largest first.
"""

from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

from markupsafe import Markup

_Row = TypeVar("_Row")
_HEADING = Markup(
    '<th scope="col" class="{style}"{state}><a class="sort" id="{id}" href="{href}#{id}">{title}'
    '<span aria-hidden="true">{arrow}</span></a></th>'
)


class SortedTable(NamedTuple):
    name: str
    keys: Mapping[str, Callable[[Any], Any]]
    """By column, what a row is sorted by."""
    column: str | None
    """None while the rows keep their own order."""
    is_descending: bool
    query: list[tuple[str, str]]
    """What its links keep of the address."""

    def sorted(self, rows: Iterable[_Row]) -> list[_Row]:
        """Rows without a value come last either way."""
        if self.column is None:
            return list(rows)
        keyed = [(self.keys[self.column](row), row) for row in rows]
        known = [(key.casefold() if isinstance(key, str) else key, row) for key, row in keyed]
        known = [each for each in known if each[0] is not None]
        known.sort(key=lambda each: each[0], reverse=self.is_descending)
        return [row for _, row in known] + [row for key, row in keyed if key is None]

    def heading(self, title: str, column: str, style: str = "") -> Markup:
        """A column of the style `figure` starts with the largest. The link keeps the focus."""
        state, arrow, descends_next = Markup(), "↕", "figure" in style.split()
        if column == self.column:
            order, arrow = ("descending", "↓") if self.is_descending else ("ascending", "↑")
            state, descends_next = Markup(' aria-sort="{}"').format(order), not self.is_descending
        href = "?" + urlencode(
            [*self.query, ("sort", f"{self.name}.{'-' * descends_next}{column}")]
        )
        id_ = f"sort-{self.name}-{column}"
        return _HEADING.format(
            style=style, state=state, id=id_, href=href, title=title, arrow=arrow
        )


class Sorting:
    def __init__(self, query: Iterable[tuple[str, str]]) -> None:
        pairs = list(query)
        self._chosen = dict(pairs).get("sort", "")
        self._query = [each for each in pairs if each[0] not in ("sort", "skip")]

    def table(self, name: str, /, **columns: str | Callable[[Any], Any]) -> SortedTable:
        """Each column has a function of a row, or the dotted name of its attribute."""
        keys = {
            each: attrgetter(key) if isinstance(key, str) else key for each, key in columns.items()
        }
        table, _, order = self._chosen.partition(".")
        column = order.removeprefix("-")
        is_chosen = table == name and column in keys
        return SortedTable(name, keys, column if is_chosen else None, order != column, self._query)
