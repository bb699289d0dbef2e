"""The scorer's running totals in SQLite, and the same sums by time for the charts.

An amount stays in a period until the tick at which it is due. Triggers keep `totals` and `points`
equal to the sum of the amounts, so a page scans nothing, and a chart adds up to its period.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from taxoroute.console.index import Index
from taxoroute.console.overview.pairs import PairCell, decode_pair_key
from taxoroute.figures import keys
from taxoroute.figures.confusions import Confusion
from taxoroute.figures.counts import UNKNOWN, CountTree, DecisionCounts, NodeCount, outcome_key
from taxoroute.figures.running_totals import WindowAmounts
from taxoroute.figures.series import is_model
from taxoroute.figures.sources import SourceComparison, source_rows
from taxoroute.figures.verdict import UnknownNames
from taxoroute.figures.windows import Window
from taxoroute.hierarchy.paths import NamePath
from taxoroute.messages import Rank
from taxoroute.policy.override_spec import override_of

_AMOUNTS_PER_TURN = 2000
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


def _moving(row: str, amount: str) -> str:
    add = "ON CONFLICT DO UPDATE SET amount = amount + excluded.amount;"
    point = f"{row}.step, {row}.detail, {amount}"
    return f"""
    INSERT INTO totals VALUES
        ({row}.period, {row}.kind, {row}.model, {row}.path, {row}.detail, {amount}) {add}
    INSERT INTO points SELECT {row}.period, {row}.model, '', {point}
        WHERE {row}.kind = {TotalKind.NODE} {add}
    INSERT INTO points SELECT {row}.period, {row}.model, {row}.department, {point}
        WHERE {row}.department != '' {add}"""


TABLES = f"""
CREATE TABLE amounts (
    due INTEGER, period INTEGER, step INTEGER, kind INTEGER, model TEXT, path TEXT, detail TEXT,
    department TEXT, amount INTEGER, PRIMARY KEY (due, period, step, kind, model, path, detail)
) WITHOUT ROWID;
CREATE TABLE totals (
    period INTEGER, kind INTEGER, model TEXT, path TEXT, detail TEXT, amount INTEGER,
    PRIMARY KEY (period, kind, model, path, detail)
) WITHOUT ROWID;
CREATE TABLE points (
    period INTEGER, model TEXT, department TEXT, step INTEGER, detail TEXT, amount INTEGER,
    PRIMARY KEY (period, model, department, step, detail)
) WITHOUT ROWID;
CREATE TRIGGER arrived AFTER INSERT ON amounts BEGIN {_moving("new", "new.amount")} END;
CREATE TRIGGER changed AFTER UPDATE ON amounts BEGIN
    {_moving("new", "new.amount - old.amount")}
END;
CREATE TRIGGER departed AFTER DELETE ON amounts BEGIN
    {_moving("old", "-old.amount")}
    DELETE FROM totals WHERE amount = 0 AND (period, kind, model, path, detail)
        = (old.period, old.kind, old.model, old.path, old.detail);
    DELETE FROM points WHERE amount = 0 AND department IN ('', old.department)
        AND (period, model, step, detail) = (old.period, old.model, old.step, old.detail);
END;
"""


class _TotalRow(NamedTuple):
    kind: int
    model: str
    path: str = "[]"
    detail: str = ""
    department: str = ""
    """For the counts of a node below the root, which its department's charts include."""


def add(
    database: sqlite3.Connection,
    entering: Iterable[WindowAmounts],
    periods: Iterable[Window],
    tick: int,
    columns_of: Callable[[bytes], _TotalRow | None],
) -> None:
    steps = {period.position: period.step for period in periods}
    database.executemany(
        "INSERT INTO amounts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT DO UPDATE SET amount = amount + excluded.amount",
        [
            (due, window, step, *columns, amount)
            for window, event, due, amounts in entering
            if window in steps
            for step in [(event - 1) * tick // steps[window]]  # A tick is named by its end.
            for key, amount in amounts.items()
            if (columns := columns_of(key))
        ],
    )


def advance(database: sqlite3.Connection, target: int) -> int:
    """Take out some of what is due by this tick, and give the tick that the totals stand at."""
    query = f"SELECT due FROM amounts WHERE due <= ? ORDER BY 1 LIMIT {_AMOUNTS_PER_TURN}, 1"
    reached: int = (database.execute(query, [target]).fetchone() or [target])[0]
    database.execute("DELETE FROM amounts WHERE due <= ?", [reached])
    return reached


@lru_cache(32_768)
def total_columns(encoded: bytes) -> _TotalRow | None:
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
            return _TotalRow(TotalKind.UNKNOWN_NAME.value, model, detail=_text(name))
        case keys.SourceKey(source, is_misrouted, agrees):
            return _TotalRow(
                TotalKind.SOURCE.value, "", _text(source), _text([is_misrouted, agrees])
            )
        case keys.ConfusionKey() as key:
            return _confusion_columns(key)
        case keys.RoutedTwiceKey(model):
            return _TotalRow(TotalKind.ROUTED_TWICE.value, model)
        case keys.ComplainedKey(model, department) if is_model(model):
            return _TotalRow(TotalKind.COMPLAINTS.value, model, detail=_text(department))
        case keys.LabelsKey("matched" | "unknown" as state):
            return _TotalRow(TotalKind.LABELS.value, "", detail=state)
        case keys.ShadowOnlyKey(model, is_recent):
            return _TotalRow(TotalKind.UNROUTED.value, model, detail="recent" if is_recent else "")
    return None


@lru_cache(4096)
def pair_columns(encoded: bytes) -> _TotalRow:
    first, second, cell = decode_pair_key(encoded)
    return _TotalRow(TotalKind.PAIR.value, first, _text(second), _text([*cell]))


def _node_columns(model: str, path: list[str], key: int | str) -> _TotalRow:
    kind = _kind_of_nodes(model)
    department = _text(path[:1]) if path and kind == TotalKind.NODE else ""
    return _TotalRow(kind.value, model, _text(path), str(key), department)


def _kind_of_nodes(series: str) -> TotalKind:
    return TotalKind.NODE if override_of(series) is None else TotalKind.OVERRIDE


def _confusion_columns(key: keys.ConfusionKey) -> _TotalRow:
    detail = _text([key.label, key.decided_id, key.label_id])
    return _TotalRow(TotalKind.CONFUSION.value, key.model, _text(key.decided), detail)


def _text(value: object) -> str:
    return orjson.dumps(value).decode()


def _count_key(detail: str) -> int | str:
    return int(detail) if detail.isdigit() else detail


def _by_series(rows: list[Any]) -> dict[str, CountTree]:
    by_series: defaultdict[str, list[NodeCount]] = defaultdict(list)
    for series, path, detail, amount in rows:
        by_series[series].append((tuple(path), _count_key(detail), amount))
    return {series: CountTree(counts) for series, counts in by_series.items()}


def _beneath(path: NamePath) -> tuple[str, str]:
    """The range of the texts of this path and of all that continue it."""
    start = _text(path)[:-1]
    return start, start + "~"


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
        return CountTree(((tuple(path), _count_key(detail), n) for path, detail, n in rows), top)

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
            points[step][_count_key(detail)] = amount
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
            points[step].append((tuple(path), _count_key(detail), amount))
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
