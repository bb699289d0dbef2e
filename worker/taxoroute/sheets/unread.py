"""Refuse a sheet whose tree is partly in a column that would not be read."""

from taxoroute.files.cells import is_blank, without_point_zero
from taxoroute.files.rows import Row
from taxoroute.files.tables import Table
from taxoroute.sheets.columns import TaxonomyColumns
from taxoroute.sheets.outline import NodeRow, folded
from taxoroute.sheets.separators import has_clear_mark


def refuse_unread_structure(
    table: Table, columns: TaxonomyColumns, unread: list[int], rows: list[tuple[Row, NodeRow]]
) -> None:
    if "parent" in columns.found:
        return
    rows = [(row, node) for row, node in rows if node.path]
    paths = [tuple(map(folded, node.path)) for _, node in rows]
    is_flat = all(len(path) == 1 for path in paths)
    keys = {key for _, node in rows for key in (folded(node.path[-1]), folded(node.id))}
    own = columns.levels or columns.found.get("path", [])
    for at in filter(table.headings.__getitem__, unread):
        cells = [(path, row.cell(at)) for path, (row, _) in zip(paths, rows, strict=True)]
        filled = [(path, cell) for path, cell in cells if not is_blank(cell)]
        nodes = sum(
            (key := folded(without_point_zero(cell))) in keys and key != path[-1]
            for path, cell in filled
        )
        if is_flat and 2 * nodes > len(filled):
            holds, option = "each node's parent", table.option("parent", at)
        elif is_flat and 2 * sum(has_clear_mark(cell) for _, cell in filled) > len(filled):
            holds, option = "the paths", table.option("path", at)
        elif is_flat and len(paths) > 2 and _is_depth(table.headings[at]):
            holds, option = "each node's depth", table.option("depth", at)
        # Rows that name one node, and that only this column tells apart.
        elif 4 * (len(set(filled)) - len({path for path, _ in filled})) >= max(len(paths), 1):
            holds = "another level"
            is_path = "path" in columns.found and not is_flat
            option = table.option("name", at) if is_path else table.option("level", *own, at)
        else:
            continue
        ignore = table.option("ignore", at)
        advice = ". Read it with ", option, ", or leave it out with ", ignore, "."
        raise table.refusal(f"the column {table.describe([at])} may hold {holds}", *advice)


def _is_depth(cell: str) -> bool:
    return cell.casefold() in ("tier", "level", "depth")
