"""Find the header among a file's first rows, and the columns that the user has named in it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Protocol

from taxoroute.errors import TaxorouteError
from taxoroute.files.cells import heading, number, tidy
from taxoroute.files.input_file import InputFile
from taxoroute.files.rows import HEADER_WITHIN, HeaderScore, Row
from taxoroute.problems import Option, Part, Problem
from taxoroute.prose import counted, quoted

_BATCH_CELLS = 100_000
_BATCH_CHARACTERS = 2_000_000


class TableKind(Protocol):
    """What a reader looks for in a table."""

    def header_score(self, cells: list[str]) -> int:
        """See `HeaderScore`."""

    def needs(self, headings: list[str]) -> Sequence[Part]:
        """Sentences that say what to do about a table with these headings, which do not fit."""


class Table:
    """The rows under the best header, without repeats of it."""

    def __init__(self, file: InputFile, rows: Iterator[Row], kind: TableKind) -> None:
        self.file = file
        top = list(islice(rows, HEADER_WITHIN))
        if not top:
            raise TaxorouteError(f"{file.name} is empty.")
        self.header = _find_header(file, top, kind) if top[0].line else top[0]
        self.headings = without_ignored(file, self.header.cells)
        """An ignored column has none."""
        self.ignored = {
            at for at, cell in enumerate(self.header.cells) if cell != self.headings[at]
        }
        self.above = top.index(self.header)
        batches = _batches(self._checked(chain(top[self.above + 1 :], rows)))
        self.look_at(next(batches, []))
        self.batches: Iterable[list[Row]] = chain([self.sample] if self.sample else (), batches)

    def look_at(self, sample: list[Row]) -> None:
        """Take these rows, at first the first ones, to tell what a column holds."""
        self.sample = sample
        self._values: dict[int, list[str]] = {}
        for row in sample:
            for at, cell in enumerate(row.cells):
                if cell:
                    self._values.setdefault(at, []).append(cell)

    def values(self, at: int) -> list[str]:
        """The column's filled cells in the sample."""
        return self._values.get(at, [])

    def named(self, role: str) -> list[int]:
        """The columns that the flag of this role names."""
        columns = []
        for name in self.file.choices.columns.get(role, ()):
            found = columns_named(self.headings, name)
            if len(found) > 1:
                raise self.refusal(f"two columns are named {name!r}. Remove one.")
            if not found:
                raise self.refusal(
                    f"there is no column {name!r}",
                    " for ",
                    self.option(role),
                    f". Name one of {quoted(filter(None, self.headings), 20)}.",
                )
            columns += found
        return columns

    def one_named(self, role: str) -> int | None:
        columns = self.named(role)
        if len(columns) > 1:
            advice = ", but ", self.option(role), " takes one. Give it once."
            raise self.refusal(f"the columns {self.describe(columns)} were named", *advice)
        return columns[0] if columns else None

    def option(self, role: str, *columns: int) -> Option:
        """The option that gives these columns this role."""
        names = (tidy(self.headings[at]) for at in columns)
        return Option(
            f"{role}-column", tuple(name if name.isprintable() else heading(name) for name in names)
        )

    def describe(self, columns: Iterable[int]) -> str:
        names = [self.header.cells[at] for at in columns]
        unnamed = counted(names.count(""), "column") + " without a heading" if "" in names else ""
        return " and ".join(filter(None, [quoted(filter(None, names)), unnamed]))

    def refusal(self, cause: str, *advice: Part) -> TaxorouteError:
        return TaxorouteError(Problem(f"{self.file.name}: {cause}", *advice))

    def _checked(self, rows: Iterable[Row]) -> Iterator[Row]:
        name, header = self.file.name, self.header.cells
        width, headings = len(header), set(header)
        for line, cells in rows:
            if any(cells[width:]):
                raise TaxorouteError(
                    f"{name}, line {line}: {len(cells)} cells under a header of {width}. Give "
                    "every column a heading, and put quotes around a cell that holds the separator."
                )
            if cells == header:
                continue
            if cells[0] in headings and set(cells) == headings:
                raise TaxorouteError(
                    f"{name}, line {line}: the header comes again, with its columns in another "
                    "order. Give each table a file of its own."
                )
            yield Row(line, cells[:width])


def columns_named(headings: list[str], name: str) -> list[int]:
    """The columns with just this heading, or else with it in another case or spacing."""
    exact = [at for at, cell in enumerate(headings) if cell and cell == name.strip()]
    wanted = heading(name)
    return exact or [at for at, cell in enumerate(headings) if wanted and heading(cell) == wanted]


def without_ignored(file: InputFile, cells: list[str]) -> list[str]:
    names = file.choices.columns.get("ignore", ())
    ignored = {at for name in names for at in columns_named(cells, name)}
    return ["" if at in ignored else cell for at, cell in enumerate(cells)] if ignored else cells


def header_score(file: InputFile, kind: TableKind) -> HeaderScore:
    return lambda cells: kind.header_score(without_ignored(file, cells))


def _find_header(file: InputFile, top: list[Row], kind: TableKind) -> Row:
    score = header_score(file, kind)
    names = [name for role, own in file.choices.columns.items() if role != "ignore" for name in own]

    def count_named(row: Row) -> int:
        return sum(bool(columns_named(row.cells, name)) for name in names)

    scores = {row.line: score(row.cells) for row in top}
    fitting = [row for row in top if scores[row.line]]
    if fitting:
        header = max(fitting, key=lambda row: (count_named(row), scores[row.line]))
        if count_named(header) or not _may_be_data(header, top, scores):
            return header
    # Without a header the separator is unknown, yet the message should show single headings.
    splits = (
        re.split(r"\s*[,;]\s*", cells[0]) if len(cells) < 2 else cells for _, cells in top[:5]
    )
    headings = max(splits, key=lambda cells: sum(map(bool, cells)))
    seen = f" The table has {quoted((cell[:60] for cell in headings if cell), 12)}."
    raise TaxorouteError(
        Problem(f"{file.name}: found no header row", ". ", *kind.needs(headings), seen)
    )


def _may_be_data(header: Row, top: list[Row], scores: dict[int, int]) -> bool:
    """A row of data may hold a word such as `category`, or numbers that are classes too."""
    filled, score = list(filter(None, header.cells)), scores[header.line]
    under_full_row = any(
        sum(map(bool, row.cells)) >= len(filled) for row in top if row.line < header.line
    )
    if len(filled) == 1 and heading(filled[0]) != "path":  # as `Domain` in a list of names
        has_paths = any(">" in cell or "::" in cell for row in top for cell in row.cells)
        return not has_paths and any(row.line == header.line - 1 for row in top)
    if 2 * score > len(filled):
        return under_full_row and all(number(cell) is not None for cell in filled)
    has_equal = any(scores[row.line] == score and row.cells != header.cells for row in top)
    return under_full_row or has_equal


def _batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch, cells, characters = [], 0, 0
    for row in rows:
        batch.append(row)
        cells, characters = cells + len(row.cells), characters + sum(map(len, row.cells))
        if cells > _BATCH_CELLS or characters > _BATCH_CHARACTERS:
            yield batch
            batch, cells, characters = [], 0, 0
    if batch:
        yield batch
