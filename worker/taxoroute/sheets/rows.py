"""Read what each row of a taxonomy sheet says of a node, whichever form the sheet has."""

import re
from dataclasses import replace
from itertools import chain

from taxoroute.errors import TaxorouteError
from taxoroute.files.cells import (
    heading,
    is_blank,
    is_formula_error,
    is_rounded_id,
    number,
    unguard_formula,
    without_point_zero,
)
from taxoroute.files.input_file import InputFile
from taxoroute.files.rows import WORKBOOKS, NotATableError, Row, open_rows
from taxoroute.files.tables import Table, header_score
from taxoroute.files.unread import settle_columns
from taxoroute.hierarchy.paths import join_path
from taxoroute.hierarchy.thresholds import NEVER, Threshold
from taxoroute.hierarchy.tree import MAX_PLACES
from taxoroute.problems import Problem, ProblemKind, either
from taxoroute.sheets.columns import TaxonomyColumns, TaxonomySheet
from taxoroute.sheets.depths import with_paths_by_depth
from taxoroute.sheets.outline import NodeRow, Outline, folded
from taxoroute.sheets.path_lists import cut_ids, is_path_list, read_path_list
from taxoroute.sheets.separators import find_separator, has_clear_mark, split_paths
from taxoroute.sheets.unread import UnreadColumns

MOST_CHARACTERS = 50_000_000
LONGEST_ROW = 50_000

_READABLE = (
    "xlsx, CSV, TSV and lists with a path a line, such as Hardware > Network. "
    "Save the taxonomy as one of those."
)
_ROLE_WORDS = {"level": "levels", "id": "ids", "name": "names", "path": "paths"}


def read_node_rows(file: InputFile, outline: Outline) -> list[NodeRow]:
    """Faults of single rows go to `outline`, so that one run reports them all."""
    sheet = TaxonomySheet(file.choices.columns)
    rows = _all_rows(file, sheet)
    if is_path_list(file, rows, header_score(file, sheet)):
        outline.rows_read = len(rows)
        return read_path_list(file, rows, outline)
    table = Table(file, iter(rows), sheet)
    columns = _choose_columns(table, sheet)
    rows = list(chain.from_iterable(table.batches))
    outline.roles, outline.rows_read = set(columns.found), len(rows)

    texts = {row.line: columns.cell(row, "path") for row in rows}
    has_paths = "id" not in columns.found and any(map(has_clear_mark, texts.values()))
    leading_ids = cut_ids(file, texts) if has_paths else {}
    separator = find_separator(file, texts.values())
    node_rows: list[NodeRow] = []
    for row, path in zip(rows, split_paths(file, list(texts.values()), separator), strict=True):
        if "path" not in columns.found:
            above = node_rows[-1].path if node_rows else []
            path = _filled_down(list(map(row.cell, columns.levels)), above)
        node_rows.append(_node_row(row, path, columns, table.headings, outline))
    if leading_ids:
        node_rows = [replace(one, id=leading_ids.get(one.line, "")) for one in node_rows]
        file.note("each path has an id before it.")
    ids = [stated.id for stated in node_rows if stated.id]
    if all(id_ != without_point_zero(id_) for id_ in ids):  # else 1.0 may stand beside 1.1
        node_rows = [replace(one, id=without_point_zero(one.id)) for one in node_rows]
    if (depth_at := columns.at("depth")) is not None:
        node_rows = with_paths_by_depth(table, depth_at, rows, node_rows, outline)

    table.look_at(rows)
    unread = UnreadColumns(table, columns, node_rows)
    roles = {_ROLE_WORDS.get(role, role): found for role, found in columns.found.items()}
    settle_columns(table, roles, unread.referred_ids, unread.titles, unread.structure)
    if "path" in columns.found:
        file.note(f"the separator in paths is {separator!r}." if separator else "no path is split.")
    return node_rows


def _all_rows(file: InputFile, sheet: TaxonomySheet) -> list[Row]:
    rows: list[Row] = []
    characters = 0
    try:
        with open_rows(file, header_score(file, sheet), file.choices.sheet) as found:
            for line, cells in found:
                characters += (length := sum(map(len, cells)) + len(cells))
                if length > LONGEST_ROW or characters > MOST_CHARACTERS or len(rows) > MAX_PLACES:
                    raise TaxorouteError(
                        f"{file.name}, row {line}: a taxonomy may have {MAX_PLACES:,} rows, "
                        f"{LONGEST_ROW:,} characters in a row and {MOST_CHARACTERS:,} in all. "
                        "Remove the rows and columns that are not part of it."
                    )
                texts = cells if file.suffix in WORKBOOKS else map(unguard_formula, cells)
                rows.append(Row(line, ["" if x in file.choices.empty_words else x for x in texts]))
    except NotATableError as error:
        cause, advice = error.problem.cause, f". `policy import` reads {_READABLE}"
        problem = Problem(cause, advice, kind=ProblemKind.NOT_A_TAXONOMY, readable=_READABLE)
        raise TaxorouteError(problem) from None
    return rows


def _choose_columns(table: Table, sheet: TaxonomySheet) -> TaxonomyColumns:
    for role in sheet.named.keys() - {"ignore"}:  # each refuses a column that is not there
        table.named(role) if role == "level" else table.one_named(role)
    columns = sheet.columns(table.headings)
    for role, found in columns.found.items():
        names = [heading(table.headings[at]) for at in found]
        if len(set(names)) < len(names):
            raise table.refusal(
                f"the columns {table.describe(found)} repeat a heading. Rename or remove one."
            )
        if len(found) > 1 and role != "level":
            raise table.refusal(
                f"the columns {table.describe(found)} have the same meaning",
                ". Say which to read with ",
                *either(table.option(role, at) for at in found),
                ".",
            )
    return columns


def _node_row(
    row: Row, path: list[str], columns: TaxonomyColumns, header: list[str], outline: Outline
) -> NodeRow:
    line = row.line
    name, id_, topic, shared = (
        columns.cell(row, role) for role in ("name", "id", "topic", "shared")
    )
    if "path" in columns.found:
        levels = [row.cell(at) for at in columns.levels if heading(header[at]) != "root"]
        if not _agree(path, levels):
            outline.faults.append(
                f"row {line}: the path is {join_path(path)!r}, but the level columns say "
                f"{join_path(filter(None, levels))!r}. Make them agree, or remove one of the two."
            )
    if "parent" not in columns.found and name and [folded(name)] != [*map(folded, path[-1:])]:
        path = [*path, name]
    if failed := next(filter(is_formula_error, [*path, name, id_]), None):
        outline.faults.append(f"row {line}: a formula has failed with {failed}. Mend it.")
    if is_rounded_id(id_):
        outline.faults.append(
            f"row {line}: a spreadsheet has rounded the id {id_}. Format the column as text, "
            "and enter the ids again."
        )
    return NodeRow(
        line,
        path,
        id=id_,
        name=name,
        parent=columns.cell(row, "parent"),
        threshold=_threshold(row, columns, header, outline),
        topic="" if is_blank(topic) else topic,
        shared=not is_blank(shared) and shared.casefold() not in ("no", "false", "0"),
    )


def _agree(path: list[str], levels: list[str]) -> bool:
    """The levels may leave out the path's start and, where they run out of columns, its end."""
    steps, names = list(map(folded, path)), [folded(cell) for cell in levels if cell]
    ends = range(len(steps) + 1) if names and levels[-1] else [len(steps)]
    return not names or any(steps[:end][-len(names) :] == names for end in ends)


def _filled_down(levels: list[str], above: list[str]) -> list[str]:
    """Empty cells on the left repeat the row above, as in an indented outline."""
    while levels and not levels[-1]:
        levels.pop()
    indent = next((at for at, cell in enumerate(levels) if cell), 0)
    return above[:indent] + levels[min(indent, len(above)) :]


def _threshold(
    row: Row, columns: TaxonomyColumns, header: list[str], outline: Outline
) -> Threshold | None:
    cell = columns.cell(row, "threshold")
    if is_blank(cell):
        return None
    if folded(cell) == NEVER:
        return NEVER
    in_percent = re.search("%|percent", header[columns.found["threshold"][0]], re.IGNORECASE)
    value = number(f"{cell.removesuffix('%')}%" if in_percent else cell)
    if value is None or not 0 <= value <= 1:
        outline.faults.append(
            f"row {row.line}: the threshold {cell!r} is not a number from 0 to 1. "
            "Write it as 0.85 or 85%, or as the word never."
        )
    elif in_percent and "%" not in cell and 0 < value <= 0.01:
        outline.faults.append(
            f"row {row.line}: under a heading in percent, the threshold {cell!r} may mean "
            f"{value * 100:g}% or {value * 10_000:g}%. Write it with a % sign."
        )
    return value
