"""Stream a file of outputs or labels as the records that a topic would hold."""

from collections.abc import Iterator
from io import BufferedReader
from itertools import starmap
from typing import Any, Literal, NamedTuple, cast

from taxoroute.errors import TaxorouteError
from taxoroute.files.input_file import InputFile
from taxoroute.files.json_lines import read_json_lines
from taxoroute.files.label_columns import LabelColumns
from taxoroute.files.output_columns import OutputColumns
from taxoroute.files.row_messages import RowMessages
from taxoroute.files.rows import SUFFIXES, NotATableError, open_rows
from taxoroute.files.tables import Table, header_score
from taxoroute.messages import Records
from taxoroute.policy import Policy

_AVRO_MAGIC = b"Obj\1"

Kind = Literal["outputs", "labels"]


class FileBatch(NamedTuple):
    records: Records
    lines: list[int]
    """The line of each record, or its number in a sheet or an Avro file, counted from 1."""


def read_records(file: InputFile, kind: Kind, policy: Policy) -> Iterator[FileBatch]:
    """Yield the file in order, a few megabytes at a time.

    A table is known by its suffix and Avro by its first bytes, and all else is JSON Lines. A bad
    message is passed on for `taxoroute.messages` to reject. A file that cannot be read as a whole
    raises `TaxorouteError`.
    """
    if file.suffix in SUFFIXES:
        return _read_table(file, kind, policy)
    own = ("id", "model") if kind == "outputs" else ("label-id", "label", "source")
    if unused := [f"--{role}-column" for role in own if role in file.choices.columns]:
        file.note(f"{', '.join(unused)} is for tables. In JSON, the policy says where fields are.")
    return _read_messages(file, _first_step(kind, policy))


def _read_messages(file: InputFile, first_step: str | None) -> Iterator[FileBatch]:
    with file.open() as opened:
        stream = BufferedReader(cast(Any, opened))  # A progress bar's stream cannot peek.
        if stream.peek(len(_AVRO_MAGIC)).startswith(_AVRO_MAGIC):
            from taxoroute.files.avro_containers import read_container  # Loads fastavro.

            yield from starmap(FileBatch, read_container(file, stream))
        else:
            yield from starmap(FileBatch, read_json_lines(file, stream, first_step))


def _first_step(kind: Kind, policy: Policy) -> str | None:
    """The member of a message in which the policy looks first, or None for the whole of it."""
    messages = RowMessages(policy)
    if kind == "labels":
        steps = messages.label_class.steps
    elif (each := policy.spec.input.each) is not None:
        steps = each.split("/")[1:]
    else:
        steps = messages.layout.scores.steps
    return steps[0] if steps else None


def _read_table(file: InputFile, kind: Kind, policy: Policy) -> Iterator[FileBatch]:
    columns = OutputColumns(file, policy) if kind == "outputs" else LabelColumns(file, policy)
    sheet, option = file.choices.sheet, "sheet"
    if kind == "labels":
        sheet, option = file.choices.label_sheet, "label-sheet"
    try:
        with open_rows(file, header_score(file, columns), sheet, option) as rows:
            table = Table(file, rows, columns)
            read = columns.reader(table)
            if not table.sample:
                file.note(f"there are no rows under the header, which is line {table.header.line}.")
            for batch in table.batches:
                values, keys, headers = map(list, zip(*map(read, batch), strict=True))
                yield FileBatch(Records(values, keys, headers), [row.line for row in batch])
    except NotATableError as error:
        raise TaxorouteError(
            f"{error}. Give a table, or JSON Lines in a file whose name ends in .jsonl."
        ) from None
