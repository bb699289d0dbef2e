"""A file of outputs, read before there is a policy to say what is in it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import orjson

from taxoroute.errors import TaxorouteError
from taxoroute.files import FileBatch, InputFile, read_records
from taxoroute.files.cells import number
from taxoroute.files.json_lines import as_messages
from taxoroute.files.parquet import is_parquet
from taxoroute.files.rows import HEADER_WITHIN, SUFFIXES, open_rows
from taxoroute.files.tables import without_ignored
from taxoroute.inference.class_lists import read_classes as read_classes
from taxoroute.inference.columns import MOST_MESSAGES, parsed
from taxoroute.inference.readings import flat_policy
from taxoroute.messages import Records
from taxoroute.policy import Policy

_MOST_CELLS = 100_000
_FEWEST_MESSAGES = 60
_OF_A_RECORD = {"key", "headers", "topic", "partition", "offset"}


class SampleFile:
    """Its `sample` shows the layout, and its `batches` are all of it, as a policy reads them."""

    def __init__(self, file: InputFile) -> None:
        self.file, self.name = file, file.name
        self.is_table = file.suffix in SUFFIXES and not is_parquet(file.path)
        self._lines: list[int] = []
        self._unread: Iterator[FileBatch] = iter(())
        self.sample = _table_sample(file) if self.is_table else self._message_sample()

    def batches(self, policy: Policy) -> Iterator[Records]:
        """Messages are read only once, since standard input cannot be read again."""
        unread = read_records(self.file, "outputs", policy) if self.is_table else self._unread
        for records, lines in unread:
            self._lines += lines
            yield records

    def place(self, row: int) -> str:
        """Of a record that `batches` has given."""
        return f"On line {self._lines[row]}"

    def _message_sample(self) -> Records:
        # Its notes would speak of a policy, and of envelopes, which are dealt with here.
        quiet = replace(self.file, note=lambda text: None)
        batches = read_records(quiet, "outputs", flat_policy(["class"], input={"scores": ""}))
        first = FileBatch(Records([], [], []), [])
        for records, lines in batches:
            first = FileBatch(first.records + records, first.lines + lines)
            if len(first.lines) >= _FEWEST_MESSAGES:
                break
        self._unread = chain([first], batches)
        if not self.file.enveloped and _are_envelopes(first.records):
            self.file = replace(self.file, enveloped=True)
            first = self._unwrapped(first)
            self._unread = chain([first], map(self._unwrapped, batches))
        return first.records

    def _unwrapped(self, batch: FileBatch) -> FileBatch:
        values = (value or b"" for value in batch.records.values)
        lines = dict(zip(batch.lines, values, strict=True))
        return FileBatch(as_messages(self.file, lines), batch.lines)


def _are_envelopes(records: Records) -> bool:
    first = Records(records.values[:20], records.keys[:20], records.headers[:20], records.decoder)
    documents = [each.document for each in parsed(first)]
    fields = [each.keys() for each in documents if isinstance(each, dict) and "id" not in each]
    wrapped = sum(bool(own & {"value", "payload"} and own & _OF_A_RECORD) for own in fields)
    return 2 * wrapped > len(documents)


def _table_sample(file: InputFile) -> Records:
    """Each row as a flat message."""
    with open_rows(file, _header_score, file.choices.sheet) as rows:
        top = list(islice(rows, HEADER_WITHIN))
        header = max(top, key=lambda row: _header_score(row.cells), default=None)
        if header is None or not _header_score(header.cells):
            raise TaxorouteError(
                f"{file.name}: found no header row. It needs an id column, then one for each class"
            )
        headings = without_ignored(file, header.cells)
        count = min(MOST_MESSAGES, max(_FEWEST_MESSAGES, _MOST_CELLS // len(headings)))
        has_index = not header.cells[0]  # as pandas and R write it. It goes under the name "".
        values: list[bytes | None] = [
            orjson.dumps(
                {k: _value(v) for k, v in zip(headings, cells, strict=False) if k and v}
                | ({"": cells[0]} if has_index else {})
            )
            for _, cells in islice(chain(top[top.index(header) + 1 :], rows), count)
        ]
    return Records(values, [None] * len(values), [None] * len(values))


def _header_score(cells: list[str]) -> int:
    """Headings all differ, and none is a fraction."""
    filled = list(filter(None, cells))
    is_data = len(set(filled)) < len(filled) or any((number(cell) or 0) % 1 for cell in filled)
    is_data |= any(";" in cell or "\t" in cell for cell in filled)  # under another separator
    return 0 if is_data or len(filled) < 2 else len(filled)


def _value(cell: str) -> Any:
    """Digits that no number would give back, such as 007, stay text."""
    if cell.isascii() and cell.isdigit():
        return int(cell) if len(cell) < 16 and str(int(cell)) == cell else cell
    return cell if (found := number(cell, percent=True)) is None else found
