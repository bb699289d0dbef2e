"""What a column that is not read may hold of a taxonomy."""

import re
from functools import cache

from taxoroute.files.cells import heading, is_blank, is_who_or_when, number, without_point_zero
from taxoroute.files.id_column import is_id_heading
from taxoroute.files.tables import Table
from taxoroute.files.unread import Doubt
from taxoroute.problems import Part
from taxoroute.sheets.columns import TaxonomyColumns
from taxoroute.sheets.outline import NodeRow, folded, means_top
from taxoroute.sheets.separators import has_clear_mark

_CODE = re.compile(r"[A-Z]{0,4}[-_.]?\d[\dA-Z._-]*")
_PAIRED = re.compile("(code|id|title|name|description|label|text)$")


class UnreadColumns:
    """The checks for `settle_columns`. The table's sample is the rows that `nodes` are from."""

    def __init__(self, table: Table, columns: TaxonomyColumns, nodes: list[NodeRow]) -> None:
        self._table, self._columns, self._nodes = table, columns, nodes
        self._paths = [tuple(map(folded, node.path)) for node in nodes]
        self._is_flat = all(len(path) < 2 for path in self._paths)
        self._keys = {_key(key) for node in nodes for key in (*node.path[-1:], node.id, node.name)}
        self._parents = {_key(node.parent) for node in nodes if not means_top(node.parent)}
        self._title_of = cache(self._find_title)
        self._own = columns.levels or columns.found.get("path", [])

    def referred_ids(self, at: int) -> Doubt | None:
        """The parents may refer to another column than the one that names the nodes."""
        if not (parents := self._parents):
            return None
        cells = zip(self._nodes, map(_key, self._cells(at)), strict=True)
        named = [(node, cell) for node, cell in cells if cell in parents]
        # A column that repeats each row's own id, name or parent adds nothing.
        adds = any(cell not in map(_key, (node.id, node.name, node.parent)) for node, cell in named)
        is_key = adds and 2 * len({cell for _, cell in named}) > len(parents)
        is_rival = is_id_heading(name := self._table.headings[at]) and not is_who_or_when(name)
        if is_key and (is_rival or not parents <= self._keys):
            return _doubt("the ids that the parents refer to", self._table.option("id", at))
        return None

    def titles(self, at: int) -> Doubt | None:
        """The nodes would be named by bare codes, whose words stand beside them."""
        table, found = self._table, self._columns.found
        named = found.get("name") or self._own or found.get("id", [])
        if not any(self._title_of(code) == at for code in named):
            return None
        if "parent" in found or "depth" in found:
            ids = () if "id" in found else (" ", table.option("id", *named))
            return _doubt("the names that go with the codes", table.option("name", at), *ids)
        pairs = {x: y for x in range(len(table.headings)) if (y := self._title_of(x)) is not None}
        pairs |= {at: at for at in self._own if at not in {*pairs, *pairs.values()}}
        # An upper level is filled more often, and has fewer nodes.
        values = {at: table.values(at) for at in pairs}
        codes = sorted(pairs, key=lambda at: (-len(values[at]), len(set(values[at])), at))
        levels = table.option("level", *(pairs[code] for code in codes))
        has_ids = "id" not in found and pairs[codes[-1]] != codes[-1]
        ids = (" ", table.option("id", codes[-1])) if has_ids else ()
        return _doubt("the names that go with the codes", levels, *ids)

    def structure(self, at: int) -> Doubt | None:
        table, name = self._table, self._table.headings[at]
        if "threshold" not in self._columns.found and re.search("thresh|cutoff", heading(name)):
            return _doubt("the thresholds", table.option("threshold", at))
        if "parent" in self._columns.found or is_who_or_when(name):
            return None
        cells = [
            (path, cell) for path, cell in zip(self._paths, self._cells(at), strict=True) if path
        ]
        filled = [(path, cell) for path, cell in cells if not is_blank(cell)]
        nodes = sum(_key(cell) in self._keys and _key(cell) != path[-1] for path, cell in filled)
        if self._is_flat and 2 * nodes > len(filled):
            return _doubt("each node's parent", table.option("parent", at))
        if self._is_flat and 2 * sum(has_clear_mark(cell) for _, cell in filled) > len(filled):
            return _doubt("the paths", table.option("path", at))
        if self._is_flat and len(cells) > 2 and heading(name) in ("tier", "level", "depth"):
            return _doubt("each node's depth", table.option("depth", at))
        is_path = "path" in self._columns.found and not self._is_flat
        # Rows that name one node, and that only this column tells apart.
        if 4 * (len(set(filled)) - len({path for path, _ in filled})) >= max(len(cells), 1):
            below = table.option("name", at) if is_path else table.option("level", *self._own, at)
            return _doubt("another level", below)
        # A column before the first level, which sorts its nodes into several larger groups.
        tops = {(path[0], cell) for path, cell in filled}
        is_group = len(filled) == len(cells) and 1 < len({cell for _, cell in tops}) < len(tops)
        if is_group and not is_path and at < min(self._own, default=0) and _is_function(tops):
            return _doubt("a level above the others", table.option("level", at, *self._own))
        return None

    def _cells(self, at: int) -> list[str]:
        return [row.cell(at) for row in self._table.sample]

    def _find_title(self, code: int) -> int | None:
        """The column of words, of a like heading or else the next, with one title for each code."""
        table = self._table
        if not (codes := table.values(code)) or not all(map(_CODE.fullmatch, codes)):
            return None
        stems = [_PAIRED.sub("", heading(cell)) for cell in table.headings]
        for at in [*(at for at, stem in enumerate(stems) if stem == stems[code]), code + 1]:
            words = [x for x in table.values(at) if not _CODE.fullmatch(x) and number(x) is None]
            pairs = set(zip(self._cells(code), self._cells(at), strict=True))
            if len(words) == len(codes) and 2 * len(set(words)) > len(set(codes)):
                is_free = table.headings[at] and not is_who_or_when(table.headings[at])
                if is_free and _is_function(pairs):
                    return at
        return None


def _doubt(holds: str, *options: Part) -> Doubt:
    return Doubt(f"may hold {holds}", ("give ", *options))


def _key(cell: str) -> str:
    return folded(without_point_zero(cell))


def _is_function(pairs: set[tuple[str, str]]) -> bool:
    """Whether each first cell has one second."""
    return len(dict(pairs)) == len(pairs)
