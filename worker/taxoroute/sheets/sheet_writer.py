"""Write a policy's nodes, thresholds and topics as a sheet that imports back to the same."""

import csv
import io
import tempfile
from pathlib import Path
from typing import Literal

import numpy as np

from taxoroute.errors import TaxorouteError
from taxoroute.files import InputFile, TableChoices
from taxoroute.files.cells import guard_formula
from taxoroute.hierarchy import ROOT, Tree
from taxoroute.hierarchy.paths import join_path
from taxoroute.policy import Policy
from taxoroute.problems import Option, Problem
from taxoroute.sheets.outline_reader import read_outline
from taxoroute.sheets.policy_import import (
    default_threshold,
    depth_first,
    imported_policy,
    node_routes,
    node_thresholds,
)

Form = Literal["levels", "paths", "parents"]
Cells = list[str | float]

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def exported_sheet(policy: Policy, form: Form, suffix: str) -> bytes:
    """The file's bytes. A policy that this form cannot hold exactly is refused."""
    rows = _rows(policy, form)
    if suffix == ".xlsx":
        from taxoroute.files.workbooks import workbook_bytes  # openpyxl is slow to load

        data = workbook_bytes("Taxonomy", rows)
    elif suffix in _SEPARATORS:
        data = _separated(rows, _SEPARATORS[suffix])
    else:
        raise TaxorouteError(f"cannot write {suffix!r} files. End the name in .xlsx, .csv or .tsv.")
    if not _imports_back(policy, data, suffix):
        problem = Problem(
            f"a sheet of {form} cannot hold these names exactly",
            ". For names that hold '>', differ only in case, or belong to a shared node and to "
            "another, use ",
            Option("form", ("parents",)),
            ".",
        )
        raise TaxorouteError(problem)
    return data


def _rows(policy: Policy, form: Form) -> list[Cells]:
    tree = policy.tree
    places = depth_first(tree)
    if form == "parents":  # a graph's edge once, however many paths lead over it
        places = [at for at in places if tree.node[tree.parent[at]] == tree.parent[at]]
    keys = [tree.key(place) for place in places]
    thresholds = node_thresholds(policy) | {tree.key(ROOT): default_threshold(policy)}
    routes = node_routes(policy)
    columns = _tree_columns(tree, places, form)
    columns["Threshold"] = [thresholds.get(key, "") for key in keys]
    columns["Topic"] = [routes.get(key, "") for key in keys]
    if len(tree.nodes) < tree.size:
        edges = np.unique(np.stack([tree.node, tree.node[tree.parent]]), axis=1)
        parents = np.bincount(edges[0])
        columns["Shared"] = ["yes" if parents[tree.node[at]] > 1 else "" for at in places]
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def _tree_columns(tree: Tree, places: list[int], form: Form) -> dict[str, Cells]:
    if form == "parents":
        return {
            "Id": [tree.key(at) for at in places],
            "Parent": ["" if at == ROOT else tree.key(tree.parent[at]) for at in places],
            "Name": [tree.name(at) for at in places],
        }
    paths = [tree.path(place) for place in places]
    columns: dict[str, Cells] = {}
    ids: Cells = [tree.id(place) or "" for place in places]
    if any(ids):
        columns["Id"] = ids
    if form == "paths":
        return columns | {"Path": list(map(join_path, paths))}
    for depth in range(tree.height + 1):
        heading = f"Level {depth}" if depth else "Root"
        columns[heading] = [path[depth] if depth < len(path) else "" for path in paths]
    return columns


def _separated(rows: list[Cells], separator: str) -> bytes:
    text = io.StringIO()
    guarded = ([guard_formula(str(cell)) for cell in row] for row in rows)
    csv.writer(text, delimiter=separator).writerows(guarded)
    # Without the byte-order mark, Excel reads the file in the machine's old encoding.
    return text.getvalue().encode("utf-8-sig")


def _imports_back(policy: Policy, data: bytes, suffix: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"sheet{suffix}")
        path.write_bytes(data)
        try:
            file = InputFile(path, choices=TableChoices(na_values=""))
            return imported_policy(read_outline(file), policy).id == policy.id
        except TaxorouteError:
            return False
