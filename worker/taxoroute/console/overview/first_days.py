"""Finer points for the charts while the ledger is young, when a period's own would be one dot.

The older the ledger, the longer a step, so there are few rows. After its first days there are none.
"""

import sqlite3
from collections import Counter, defaultdict
from typing import Any

import orjson

from taxoroute.console.index import Index
from taxoroute.console.overview.totals import TotalKind, count_key, total_columns
from taxoroute.figures.counts import DecisionCounts, NodeCount
from taxoroute.figures.running_totals import Pending
from taxoroute.figures.windows import MINUTE, SECOND
from taxoroute.hierarchy.paths import NamePath

TABLES = """
CREATE TABLE early_points (
    model TEXT, department TEXT, since INTEGER, detail TEXT, amount INTEGER,
    PRIMARY KEY (model, department, since, detail)
) WITHOUT ROWID;
"""
_STEPS = [n * unit for unit in (SECOND, MINUTE) for n in (1, 2, 5, 10, 20, 30)] + [60 * MINUTE]
_GRAINS = (10 * MINUTE, MINUTE, 10 * SECOND, SECOND)
_MOST_POINTS = 60


def early_step(age: int) -> int | None:
    """How long a point is in a ledger of this age. None after its first days."""
    return next((step for step in _STEPS if age <= step * _MOST_POINTS), None)


class EarlyCounts:
    """For one portion of records, which are counted into `pending`."""

    def __init__(self, age: int, tick: int) -> None:
        step, self._tick = early_step(age), tick
        self._grain = step and next(each for each in _GRAINS if each <= step)
        """Every later step is a multiple of it."""
        self.pending = Pending(min(self._grain or tick, tick))

    def save(self, database: sqlite3.Connection) -> Pending:
        """Gives the same amounts by the periods' ticks."""
        if not (grain := self._grain):
            return self.pending
        by_tick, rows = Pending(self._tick), Counter[tuple[str, str, int, str]]()
        tick = self.pending.tick
        for (event, expiry), span in self.pending.take_spans().items():
            amounts = by_tick.between(event * tick, expiry * tick)
            since = (event - 1) * tick // grain * grain  # A tick is named by its end.
            for key, amount in span.items():
                amounts[key] += amount
                if (row := total_columns(key)) and row.kind == TotalKind.NODE:
                    for department in {"", row.department}:
                        rows[row.model, department, since, row.detail] += amount
        database.executemany(
            "INSERT INTO early_points VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET amount = amount + excluded.amount",
            [(*key, amount) for key, amount in rows.items() if amount],
        )
        return by_tick


def early_points(
    index: Index, model: str, department: NamePath, step: int
) -> dict[int, DecisionCounts]:
    """As `Totals.points`, since the ledger began."""
    stored = orjson.dumps(department).decode() if department else ""
    points: defaultdict[int, DecisionCounts] = defaultdict(DecisionCounts)
    for at, _, detail, amount in _sums(index, step, model, "department = ?", stored):
        points[at][count_key(detail)] = amount
    return dict(points)


def early_department_points(index: Index, step: int, model: str) -> dict[int, list[NodeCount]]:
    """As `Totals.department_points`."""
    points: defaultdict[int, list[NodeCount]] = defaultdict(list)
    for at, department, detail, amount in _sums(index, step, model, "department != ?", ""):
        points[at].append((tuple(orjson.loads(department)), count_key(detail), amount))
    return dict(points)


def _sums(index: Index, step: int, model: str, condition: str, department: str) -> list[Any]:
    [(rows,)] = index.rows(
        "SELECT json_group_array(json_array(step, department, detail, amount)) FROM ("
        "SELECT since / ? AS step, department, detail, sum(amount) AS amount FROM early_points"
        f" WHERE model = ? AND {condition} GROUP BY 1, 2, 3) WHERE amount",
        *(step, model, department),
    )
    sums: list[Any] = orjson.loads(rows)
    return sums
