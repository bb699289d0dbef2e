"""The rows of a CSV, TSV or xlsx file, by the separator or from the sheet that shows a header."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from io import BufferedReader
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

import orjson

from taxoroute.errors import TaxorouteError
from taxoroute.files.cells import is_code_fence
from taxoroute.files.input_file import LONGEST_LINE, InputFile
from taxoroute.messages.fields import Pointer
from taxoroute.problems import Option, Problem
from taxoroute.prose import quoted

WORKBOOKS = (".xlsx", ".xlsm")
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
SUFFIXES = (".csv", ".tsv", ".tab", *WORKBOOKS, *OTHER_SPREADSHEETS)
HEADER_WITHIN = 30
MOST_COLUMNS = 100_000

# The tab is first so that it wins for a single column, whose cells may then hold commas.
_SEPARATORS = "\t,;|"
_OTHER_FORMATS = {
    "JSON": re.compile(r'\s*(\{\s*["}]|\[\s*[\[{"\]])'),
    "XML": re.compile(r"\s*<(\?xml|!|[\w:.-]+(\s[^<>]*)?>\s*<)"),
    "YAML": re.compile(r"(#.*\n|\s)*(---\s*\n)?[\w -]+:\r?\n +(- |[\w -]+:)"),
}

HeaderScore = Callable[[list[str]], int]
"""How many of a row's cells are headings that the caller knows; 0 if it cannot be the header."""


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, at: int | None) -> str:
        """A row may end before its header does."""
        return self.cells[at] if at is not None and at < len(self.cells) else ""


class NotATableError(TaxorouteError):
    """Its advice suits outputs and labels."""


@contextmanager
def open_rows(
    file: InputFile, score: HeaderScore, sheet: str | None, sheet_option: str = "sheet"
) -> Iterator[Iterator[Row]]:
    """Yield the rows that are not blank, with their cells trimmed."""
    if (suffix := file.suffix) in OTHER_SPREADSHEETS:
        raise TaxorouteError(
            f"{file.name}: {suffix} files cannot be read. Save it as .xlsx or CSV."
        )
    with file.open() as stream:
        if suffix in WORKBOOKS:
            yield _best_sheet(file, stream, score, sheet, Option(sheet_option))
        else:
            yield _best_separated(file, stream, score)


def typed_rows(
    names: list[str], texts: Iterable[bytes], nested: Mapping[str, Pointer]
) -> Iterator[Row]:
    """JSON objects under a header on line 0. A cell that is no text is given as its JSON.

    `nested` has further columns, of fields that lie inside others.
    """
    names = [*names, *(name for name in nested if name not in names)]
    yield Row(0, names)
    for line, text in enumerate(texts, 1):
        row = orjson.loads(text)
        row |= {name: pointer.value(row) for name, pointer in nested.items()}
        cells = [
            value if type(value) is str else "" if value is None else orjson.dumps(value).decode()
            for value in map(row.get, names)
        ]
        yield Row(line, cells)


def _best_sheet(
    file: InputFile, stream: BinaryIO, score: HeaderScore, wanted: str | None, option: Option
) -> Iterator[Row]:
    from taxoroute.files.workbooks import read_sheets  # openpyxl is slow to load

    sheets = {title: _filled(rows) for title, rows in read_sheets(stream, file.name).items()}
    if wanted is not None:
        if wanted not in sheets:
            cause = f"{file.name} shows no sheet {wanted!r}, only {quoted(sheets)}"
            raise TaxorouteError(Problem(cause, ". Name one with ", option, "."))
        return sheets[wanted]
    tops = {title: list(islice(rows, HEADER_WITHIN)) for title, rows in sheets.items()}
    fitting = [title for title, top in tops.items() if any(score(row.cells) for row in top)]
    if len(fitting) > 1:
        cause = f"{file.name}: the sheets {quoted(fitting)} all look like the table"
        raise TaxorouteError(Problem(cause, ". Name one with ", option, "."))
    filled = [title for title, top in tops.items() if top]
    if not filled:
        return iter(())
    title = (fitting or filled)[0]
    if len(filled) > 1:
        file.advise(f"reading the sheet {title!r}", "; ", option, " names another.")
    return chain(tops[title], sheets[title])


def _best_separated(file: InputFile, stream: BufferedReader, score: HeaderScore) -> Iterator[Row]:
    csv.field_size_limit(LONGEST_LINE)
    lines = _text_lines(file, stream)
    top = list(islice(lines, HEADER_WITHIN))
    start = "".join(line[:200] for line in top)
    for name, pattern in _OTHER_FORMATS.items():
        if pattern.match(start):
            advice = ". Give a table, or JSON Lines in a file whose name ends in .jsonl."
            raise NotATableError(Problem(f"{file.name} is {name}, not a table", advice))

    def fit(separator: str) -> tuple[int, int, int]:
        """Where no header tells, the quotes do: they close only before the true separator."""
        narrow = [line for line in top if line.count(separator) < MOST_COLUMNS]
        reader = csv.reader(narrow, delimiter=separator, skipinitialspace=True)
        headers = ((score(cells), len(cells)) for _, cells in _filled(enumerate(reader)))
        best, width = max(headers, default=(0, 0))
        sound: list[object] = []
        with suppress(TaxorouteError):
            sound += _separated(narrow, separator, file.name)
        return best, best and width, len(sound)

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    separator = max(fits, key=fits.__getitem__)
    if not fits[separator][0]:
        for line, text in enumerate(top, 1):
            _refuse_wide(file.name, line, 1 + max(map(text.count, _SEPARATORS)))
    return _filled(_separated(chain(top, lines), separator, file.name))


def _text_lines(file: InputFile, stream: BufferedReader) -> Iterator[str]:
    try:
        yield from file.lines(stream)
    except UnicodeDecodeError as error:
        raise TaxorouteError(
            f'{file.name} is not UTF-8 text. Save it as "CSV UTF-8", or as a workbook named .xlsx.'
        ) from error


def _separated(lines: Iterable[str], separator: str, name: str) -> Iterator[tuple[int, list[str]]]:
    # Strict, because a quote that is never closed would swallow the rest of the file.
    trimmed = (line.rstrip(" \r\n") + "\n" for line in lines)
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            _refuse_wide(name, line, len(cells))
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise TaxorouteError(
            f'{name}, line {line}: a quote (") is not closed, or has text after it ({error}). '
            "Put the whole cell in quotes, and double any quote inside it."
        ) from error


def _refuse_wide(name: str, line: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise TaxorouteError(
            f"{name}, line {line} is over the limit of {MOST_COLUMNS:,} columns. Remove those "
            "that are not needed, or write outputs as JSON Lines."
        )


def _filled(rows: Iterable[tuple[int, list[str]]]) -> Iterator[Row]:
    for line, cells in rows:
        trimmed = [cell.strip() for cell in cells]
        if any(trimmed) and not (len(trimmed) == 1 and is_code_fence(trimmed[0])):
            yield Row(line, trimmed)
