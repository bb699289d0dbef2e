"""Sheets that give each node's depth in place of its parent, as IAB's Content Taxonomy 1.0 does."""

import re
from dataclasses import replace

from taxoroute.files.rows import Row
from taxoroute.files.tables import Table
from taxoroute.sheets.outline import NodeRow, Outline

_DEPTH = re.compile(r"(?:tier|level|l)?\s*(\d{1,2})(?:\.0)?", re.IGNORECASE)


def with_paths_by_depth(
    table: Table, column: int, rows: list[Row], nodes: list[NodeRow], outline: Outline
) -> list[NodeRow]:
    """The parent is the node whose id begins the child's. Failing that, the order must tell."""
    depths = {}
    for row, node in zip(rows, nodes, strict=True):
        if match := _DEPTH.fullmatch(cell := row.cell(column)):
            depths[row.line] = int(match[1])
        elif node.name:
            outline.faults.append(f"row {row.line}: the depth {cell!r} is no number. Mend it.")
    if outline.faults:  # paths made from the other rows would only add false faults
        return [NodeRow(node.line, []) for node in nodes]
    placed = [node for node in nodes if node.line in depths]
    top = min(depths.values(), default=0)
    parents = _parents_by_id(placed, depths, top)
    if parents is None:
        if "depth" not in table.file.choices.columns:  # a help desk's tiers are no depths
            raise table.refusal(
                f"the column {table.describe([column])} may hold each node's depth",
                ". If each node follows its parent, say so with ",
                table.option("depth", column),
                ". Else add a column Parent.",
            )
        parents = _parents_by_order(placed, depths, top, outline)
    paths: dict[int | None, list[str]] = {}
    for node in sorted(placed, key=lambda node: depths[node.line]):
        paths[node.line] = [*paths.get(parents.get(node.line), ()), node.name]
    return [replace(node, path=paths.get(node.line, [])) for node in nodes]


def _parents_by_id(nodes: list[NodeRow], depths: dict[int, int], top: int) -> dict[int, int] | None:
    """IAB1-2 is under IAB1. The mark between them matters, for 12 need not be under 1."""
    lines = {(node.id, depths[node.line]): node.line for node in nodes if node.id}
    parents = {}
    for node in nodes:
        if (depth := depths[node.line]) > top:
            start = re.match(r"(.+)[\W_]", node.id)
            if not start or (start[1], depth - 1) not in lines:
                return None
            parents[node.line] = lines[start[1], depth - 1]
    return parents


def _parents_by_order(
    nodes: list[NodeRow], depths: dict[int, int], top: int, outline: Outline
) -> dict[int, int]:
    parents, above = {}, list[int]()
    for line in (node.line for node in nodes):
        if (steps := depths[line] - top) > len(above):
            outline.faults.append(
                f"row {line}: no row of depth {depths[line] - 1} stands above it. Add its parent."
            )
            continue
        if steps:
            parents[line] = above[steps - 1]
        above[steps:] = [line]
    return parents
