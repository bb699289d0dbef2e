"""The scorer's running totals in SQLite, and the same sums by time. `amounts` writes them.

`points` are for the charts, by when a decision or its label came. `quarters` are for the report, by
the quarter of an hour of the decision, since every time zone begins its days at one.
"""

from collections import defaultdict
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from taxoroute.console.index import Index
from taxoroute.console.overview.pairs import PairCell, decode_pair_key
from taxoroute.figures import keys
from taxoroute.figures.confusions import Confusion
from taxoroute.figures.counts import UNKNOWN, CountTree, DecisionCounts, NodeCount, outcome_key
from taxoroute.figures.series import DELIVERED, is_model
from taxoroute.figures.sources import SourceComparison, source_rows
from taxoroute.figures.verdict import UnknownNames
from taxoroute.figures.windows import MINUTE, WEEK, Window
from taxoroute.hierarchy.paths import NamePath
from taxoroute.messages import Rank
from taxoroute.policy.override_spec import override_of

QUARTER = 15 * MINUTE
_MOVES = "(moves) "
_NAMES_READ = 200


class TotalKind(IntEnum):
    NODE = 1
    """Its detail is an `outcome_key`, or for the count of all decisions, their depth."""
    CONFUSION = 2
    COMPLAINTS = 3
    LABELS = 4
    UNROUTED = 5
    UNKNOWN_NAME = 6
    SOURCE = 7
    PAIR = 8
    """Its path is the second model, and its detail a `PairCell`."""
    OVERRIDE = 9
    """As `NODE`, but without points, since no chart shows it."""
    ROUTED_TWICE = 10
    DELIVERED = 11
    MOVE = 12
    """Its detail is the department that it left."""


POSITIONS = range(WEEK.position + 1)
_OF_PERIOD = "SELECT {0} AS period, kind, model, path, detail, in_{0} AS amount FROM sums"
# A total has one row for all periods, since a new amount enters them all.
TABLES = f"""
CREATE TABLE sums (
    kind INTEGER, model TEXT, path TEXT, detail TEXT,
    {", ".join(f"in_{each} INTEGER DEFAULT 0" for each in POSITIONS)},
    PRIMARY KEY (kind, model, path, detail)
) WITHOUT ROWID;
CREATE VIEW totals AS {" UNION ALL ".join(map(_OF_PERIOD.format, POSITIONS))};
CREATE TABLE points (
    period INTEGER, model TEXT, department TEXT, step INTEGER, detail TEXT, amount INTEGER,
    PRIMARY KEY (period, model, department, step, detail)
) WITHOUT ROWID;
CREATE TABLE quarters (
    model TEXT, quarter INTEGER, department TEXT, detail TEXT, amount INTEGER,
    PRIMARY KEY (model, quarter, department, detail)
) WITHOUT ROWID;
"""


class TotalRow(NamedTuple):
    kind: int
    model: str
    path: str = "[]"
    detail: str = ""
    department: str = ""
    """Where the sums by time have it. It is empty for triage."""


@lru_cache(32_768)
def total_columns(encoded: bytes) -> TotalRow | None:
    """None for the totals that no page shows, or that follow from those of the nodes."""
    match keys.decode_key(encoded):
        case keys.NodeKey(model, (_, *path), outcome, rank, source) if path or outcome is None:
            counted = outcome_key(outcome, rank, source) if outcome else len(path)
            return _node_columns(model, path, counted)
        case keys.UnknownAtNodeKey(model, (_, *path), rank, source):
            return _node_columns(model, path, outcome_key(UNKNOWN, rank, source))
        case keys.FollowedAtNodeKey(model, (_, *path), mark, rank, source):
            return _node_columns(model, path, outcome_key(mark, rank, source))
        case keys.UnknownNameKey(name, model):
            return TotalRow(TotalKind.UNKNOWN_NAME.value, model, detail=_text(name))
        case keys.SourceKey(source, is_misrouted, agrees):
            return TotalRow(
                TotalKind.SOURCE.value, "", _text(source), _text([is_misrouted, agrees])
            )
        case keys.ConfusionKey() as key:
            return _confusion_columns(key)
        case keys.RoutedTwiceKey(model):
            return TotalRow(TotalKind.ROUTED_TWICE.value, model)
        case keys.ComplainedKey(model, department) if is_model(model):
            return TotalRow(TotalKind.COMPLAINTS.value, model, detail=_text(department))
        case keys.LabelsKey("matched" | "unknown" as state):
            return TotalRow(TotalKind.LABELS.value, "", detail=state)
        case keys.ShadowOnlyKey(model, is_recent):
            return TotalRow(TotalKind.UNROUTED.value, model, detail="recent" if is_recent else "")
    return None


@lru_cache(4096)
def pair_columns(encoded: bytes) -> TotalRow:
    first, second, cell = decode_pair_key(encoded)
    return TotalRow(TotalKind.PAIR.value, first, _text(second), _text([*cell]))


def move_key(origin: list[str], target: list[str]) -> bytes:
    """Of the moves between the departments of two paths from the root."""
    return orjson.dumps([origin[1:2], target[1:2]])


def move_columns(encoded: bytes) -> TotalRow:
    origin, target = (_text(each) if each else "" for each in orjson.loads(encoded))
    return TotalRow(TotalKind.MOVE.value, _MOVES, target, origin, target)


def _node_columns(model: str, path: list[str], key: int | str) -> TotalRow:
    kind = _kind_of_nodes(model)
    department = _text(path[:1]) if path and kind != TotalKind.OVERRIDE else ""
    return TotalRow(kind.value, model, _text(path), str(key), department)


def _kind_of_nodes(series: str) -> TotalKind:
    if series == DELIVERED:
        return TotalKind.DELIVERED
    return TotalKind.NODE if override_of(series) is None else TotalKind.OVERRIDE


def _confusion_columns(key: keys.ConfusionKey) -> TotalRow:
    detail = _text([key.label, key.decided_id, key.label_id])
    return TotalRow(TotalKind.CONFUSION.value, key.model, _text(key.decided), detail)


def _text(value: object) -> str:
    return orjson.dumps(value).decode()


def count_key(detail: str) -> int | str:
    return int(detail) if detail.isdigit() else detail


def _by_series(rows: list[Any]) -> dict[str, CountTree]:
    by_series: defaultdict[str, list[NodeCount]] = defaultdict(list)
    for series, path, detail, amount in rows:
        by_series[series].append((tuple(path), count_key(detail), amount))
    return {series: CountTree(counts) for series, counts in by_series.items()}


def _beneath(path: NamePath) -> tuple[str, str]:
    """The range of the texts of this path and of all that continue it."""
    start = _text(path)[:-1]
    return start, start + "~"


class Quarters:
    """Questions about the decisions and the moves from one time until another."""

    def __init__(self, index: Index, start: int, end: int) -> None:
        self._index, self._range = index, (start // QUARTER, end // QUARTER - 1)

    def counts(self, series: str) -> list[NodeCount]:
        """In triage and in each department, with the labels that have come by now."""
        return [(path, count_key(detail), n) for path, detail, n in self._sums(series)]

    def moves(self) -> list[tuple[NamePath, NamePath, int]]:
        """How many went from each department, or from triage, to each."""
        return [(_path(origin), target, n) for target, origin, n in self._sums(_MOVES)]

    def _sums(self, series: str) -> list[tuple[NamePath, str, int]]:
        [(found,)] = self._index.rows(
            "SELECT json_group_array(json_array(department, detail, amount)) FROM"
            " (SELECT department, detail, sum(amount) AS amount FROM quarters"
            " WHERE model = ? AND quarter BETWEEN ? AND ? GROUP BY 1, 2) WHERE amount",
            *(series, *self._range),
        )
        return [(_path(department), detail, n) for department, detail, n in orjson.loads(found)]


def _path(text: str) -> NamePath:
    return tuple(orjson.loads(text or "[]"))


class Totals:
    """Questions about one period. Ask those that must agree within one transaction of the index."""

    def __init__(self, index: Index, period: Window) -> None:
        self._index, self._window = index, period.position

    def nodes(self, model: str, top: NamePath) -> CountTree:
        rows = self._rows(
            "json(path), detail, amount",
            "totals WHERE period = ? AND kind = ? AND model = ? AND path BETWEEN ? AND ?",
            *(_kind_of_nodes(model), model, *_beneath(top)),
        )
        return CountTree(((tuple(path), count_key(detail), n) for path, detail, n in rows), top)

    def departments(self) -> dict[str, CountTree]:
        """By series, with nothing of what is beneath them."""
        rows = self._rows(
            "model, json(department), detail, amount",
            "(SELECT model, department, detail, sum(amount) AS amount FROM points"
            " WHERE period = ? GROUP BY 1, 2, 3) WHERE department != ''",
        )
        return _by_series(rows)

    def overrides(self) -> dict[str, CountTree]:
        """By series, in triage and in each department."""
        where = "totals WHERE period = ? AND kind = ?"
        return _by_series(
            self._rows("model, json(path), detail, amount", where, TotalKind.OVERRIDE)
        )

    def points(self, model: str, department: NamePath) -> dict[int, DecisionCounts]:
        """By step, the counts of a department, or with () of all tickets."""
        rows = self._rows(
            "step, detail, amount",
            "points WHERE period = ? AND model = ? AND department = ?",
            *(model, _text(department) if department else ""),
        )
        points: defaultdict[int, DecisionCounts] = defaultdict(DecisionCounts)
        for step, detail, amount in rows:
            points[step][count_key(detail)] = amount
        return dict(points)

    def confusions(self, model: str, top: NamePath, most: int, skip: int = 0) -> list[Confusion]:
        """Commonest first."""
        rows = self._index.rows(
            "SELECT path, detail, amount FROM totals WHERE period = ? AND kind = ? AND model = ?"
            " AND path BETWEEN ? AND ? AND amount ORDER BY amount DESC, 1, 2 LIMIT ? OFFSET ?",
            *(self._window, TotalKind.CONFUSION, model, *_beneath(top), most, skip),
        )
        return [
            Confusion(tuple(orjson.loads(path)), label, n, (), *ids)
            for path, detail, n in rows
            for given, *ids in [orjson.loads(detail)]
            for label in [given if type(given) is str else tuple(given)]
        ]

    def confused(self, key: keys.ConfusionKey) -> int:
        where = "totals WHERE period = ? AND kind = ? AND model = ? AND path = ? AND detail = ?"
        found = self._rows("amount", where, *_confusion_columns(key)[:4])
        return sum(amount for (amount,) in found)

    def complaints(self, model: str) -> dict[str, int]:
        """By department."""
        where = "totals WHERE period = ? AND kind = ? AND model = ?"
        return dict(self._rows("json(detail), amount", where, TotalKind.COMPLAINTS, model))

    def labels(self) -> dict[str, int]:
        """How many were `matched`, and how many `unknown`."""
        where = "totals WHERE period = ? AND kind = ?"
        return dict(self._rows("detail, amount", where, TotalKind.LABELS))

    def unknown_names(self) -> UnknownNames:
        """The commonest."""
        by_model: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for model, name, amount in self._index.rows(
            "SELECT model, detail, amount FROM totals WHERE period = ? AND kind = ? AND amount"
            " ORDER BY amount DESC, detail LIMIT ?",
            *(self._window, TotalKind.UNKNOWN_NAME, _NAMES_READ),
        ):
            by_model[model][orjson.loads(name)] = amount
        return by_model

    def sources(self) -> list[dict[str, int | str]]:
        of_kind = "totals WHERE period = ?1 AND kind = ?2"
        commonest = f"SELECT path FROM {of_kind} GROUP BY 1 ORDER BY sum(amount) DESC, 1 LIMIT ?3"
        rows = self._rows(
            "json(path), json(detail), amount",
            f"{of_kind} AND path IN ({commonest})",
            *(TotalKind.SOURCE, _NAMES_READ),
        )
        return source_rows((SourceComparison(source, *found), n) for source, found, n in rows)

    def department_points(self, model: str) -> dict[int, list[NodeCount]]:
        """By step, the counts of every department."""
        points: defaultdict[int, list[NodeCount]] = defaultdict(list)
        for step, path, detail, amount in self._rows(
            "step, json(department), detail, amount",
            "points WHERE period = ? AND model = ? AND department != ''",
            model,
        ):
            points[step].append((tuple(path), count_key(detail), amount))
        return dict(points)

    def unrouted(self) -> dict[str, int]:
        """By model, the ids that only shadow models answered, without those that may yet be."""
        return dict(
            self._index.rows(
                "SELECT model, sum(iif(detail = 'recent', -amount, amount)) AS ids FROM totals"
                " WHERE period = ? AND kind = ? GROUP BY 1 HAVING ids",
                *(self._window, TotalKind.UNROUTED),
            )
        )

    def routed_twice(self) -> int:
        where = "totals WHERE period = ? AND kind = ?"
        return sum(amount for (amount,) in self._rows("amount", where, TotalKind.ROUTED_TWICE))

    def pairs(self) -> dict[tuple[str, str], dict[PairCell, int]]:
        """Each pair of models in both orders."""
        found: defaultdict[tuple[str, str], dict[PairCell, int]] = defaultdict(dict)
        for model, other, (first, second, agreement, rank, source), amount in self._rows(
            "model, json(path), json(detail), amount",
            "totals WHERE period = ? AND kind = ?",
            TotalKind.PAIR,
        ):
            cell = PairCell(first, second, agreement, rank and Rank(rank), source)
            found[model, other][cell] = amount
            found[other, model][cell._replace(first=second, second=first)] = amount
        return dict(found)

    def models(self) -> list[str]:
        """Those that have counts. Each is found by one step in the key, not by a scan."""
        query = "SELECT min(model) FROM points WHERE period = ? AND model > ? AND amount"
        found = [""]
        while model := self._index.rows(query, self._window, found[-1])[0][0]:
            found.append(model)
        return list(filter(is_model, found[1:]))

    def _rows(self, columns: str, source: str, *values: object) -> list[Any]:
        """As one value: for each row that it fetches, a thread has to win back the interpreter."""
        query = f"SELECT json_group_array(json_array({columns})) FROM {source} AND amount"
        rows: list[Any] = orjson.loads(self._index.rows(query, self._window, *values)[0][0])
        return rows
