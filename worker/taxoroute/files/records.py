"""Stream a file of outputs or labels as the records that a topic would hold."""

from collections.abc import Iterator
from importlib import import_module
from itertools import chain, islice
from typing import Literal, NamedTuple

import orjson

from taxoroute.files.input_file import InputFile
from taxoroute.files.json_lines import as_messages, batched, read_json_lines
from taxoroute.files.label_columns import LabelColumns
from taxoroute.files.output_columns import OutputColumns
from taxoroute.files.parquet import first_part, is_parquet
from taxoroute.files.rejections import refuse_rejections
from taxoroute.files.row_messages import RowMessages
from taxoroute.files.rows import SUFFIXES, Row, open_rows, typed_rows
from taxoroute.files.tables import Table, header_score
from taxoroute.messages import PLAIN_LABEL_HEADER, Records
from taxoroute.messages.fields import Pointer
from taxoroute.policy import Policy

# By a file's first four bytes, the module whose `read_rows(file, stream)` yields each row as JSON.
_TYPED_SOURCES = {
    b"Obj\1": "avro_containers",
    b"PAR1": "parquet",
    b"PARE": "parquet",
}

Kind = Literal["outputs", "labels"]


class FileBatch(NamedTuple):
    records: Records
    lines: list[int]
    """The line of each record, or its number in a sheet or among typed rows, counted from 1."""


def read_records(file: InputFile, kind: Kind, policy: Policy) -> Iterator[FileBatch]:
    """Yield the file in order, a few megabytes at a time.

    A table is known by its suffix and typed rows by their first bytes, and all else is JSON Lines.
    A bad message is passed on for `taxoroute.messages` to reject. A file that cannot be read as a
    whole raises `TaxorouteError`.
    """
    columns = OutputColumns(file, policy) if kind == "outputs" else LabelColumns(file, policy)
    score, first_step = header_score(file, columns), _first_step(kind, policy)
    if file.suffix in SUFFIXES and not is_parquet(file.path):
        sheet = file.choices.sheet if kind == "outputs" else file.choices.label_sheet
        option = "sheet" if kind == "outputs" else "label-sheet"
        with open_rows(file, score, sheet, option) as rows:
            yield from _read_table(file, rows, columns)
        return
    own = ("id", "model") if kind == "outputs" else ("label-id", "label", "source")
    flags = [f"--{role}-column" for role in own if role in file.choices.columns]
    with first_part(file).open() as stream:
        if source := _TYPED_SOURCES.get(stream.peek(4)[:4]):
            texts = import_module(f"{__package__}.{source}").read_rows(file, stream)
            first = list(islice(texts, 1))
            names = [name for text in first if text[:1] == b"{" for name in orjson.loads(text)]
            # Typed rows are messages if they have what the policy looks for, and else a table.
            has_layout = first_step in (None, *names) or PLAIN_LABEL_HEADER[0] in names
            if (flags or not has_layout) and score(names):
                nested = _nested_fields(policy, names) if kind == "outputs" else {}
                yield from _read_table(
                    file, typed_rows(names, chain(first, texts), nested), columns
                )
                return
            batches = batched(enumerate(chain(first, texts), 1))
        else:
            batches = read_json_lines(file, stream, first_step)
        if flags:
            file.note(
                f"{', '.join(flags)} is for tables. In JSON, the policy says where fields are."
            )
        for lines in batches:
            if kind == "labels":
                refuse_rejections(file, lines, policy.spec.labels.label.rpartition("/")[2])
            yield FileBatch(as_messages(file, lines), list(lines))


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


def _nested_fields(policy: Policy, names: list[str]) -> dict[str, Pointer]:
    """What the policy reads inside these columns, under the headings that a table would have."""
    layout = RowMessages(policy).layout
    own = [field.pointer for field in (layout.id, layout.model) if field]
    return {
        each.steps[-1] if each in own else each.text: each
        for each in (*own, *(field.pointer for field in layout.matcher.locations))
        if each and len(each.steps) > 1 and each.steps[0] in names
    }


def _read_table(
    file: InputFile, rows: Iterator[Row], columns: OutputColumns | LabelColumns
) -> Iterator[FileBatch]:
    table = Table(file, rows, columns)
    read = columns.reader(table)
    if not table.sample:
        file.note(f"there are no rows under the header, which is line {table.header.line}.")
    for batch in table.batches:
        values, keys, headers = map(list, zip(*map(read, batch), strict=True))
        yield FileBatch(Records(values, keys, headers), [row.line for row in batch])
