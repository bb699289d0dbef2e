"""Keeps the sums that `totals` reads equal to the amounts that have not yet left their period.

An amount is stored once, under its span: the tick at which it happened, and that at which it
expires. A span leaves each period in its turn, so a page scans nothing, and a chart adds up.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from taxoroute.console.overview.totals import QUARTER, TotalKind, TotalRow
from taxoroute.figures.running_totals import Pending, due_tick
from taxoroute.figures.windows import Window

TABLES = """
CREATE TABLE amounts (
    expiry INTEGER, event INTEGER, kind INTEGER, model TEXT, path TEXT, detail TEXT,
    department TEXT, amount INTEGER, PRIMARY KEY (expiry, event, kind, model, path, detail)
) WITHOUT ROWID;
CREATE TABLE departures (
    due INTEGER, expiry INTEGER, event INTEGER, period INTEGER,
    PRIMARY KEY (due, expiry, event, period)
) WITHOUT ROWID;
"""
_KEYS = {
    "totals": ("period", "kind", "model", "path", "detail"),
    "points": ("period", "model", "department", "step", "detail"),
    "quarters": ("model", "quarter", "department", "detail"),
}
_ADD = "ON CONFLICT DO UPDATE SET amount = amount + excluded.amount"
_OF_SPAN = "FROM amounts WHERE expiry = ? AND event = ?"
_IN_QUARTERS = {TotalKind.NODE, TotalKind.DELIVERED, TotalKind.MOVE}
_AMOUNTS_PER_TURN = 2000

_Changes = defaultdict[str, defaultdict[tuple[Any, ...], int]]
"""By table, what to add to each row."""


class PeriodAmounts:
    def __init__(self, periods: Iterable[Window], tick: int) -> None:
        """The longest period is the horizon."""
        self._periods, self._tick = {each.position: each for each in periods}, tick
        self._whole = max(self._periods.values(), key=lambda each: each.length)

    def add(
        self,
        database: sqlite3.Connection,
        pending: Pending,
        columns_of: Callable[[bytes], TotalRow | None],
        clock: int,
    ) -> None:
        """Empty `pending` into the periods that it has not left by the tick `clock`."""
        changes, amounts, departures = _no_changes(), [], []
        for (event, expiry), span in pending.take_spans().items():
            rows = [(row, n) for key, n in span.items() if n and (row := columns_of(key))]
            if not rows or expiry <= clock:
                continue
            amounts += [(expiry, event, *row, n) for row, n in rows]
            for period in self._periods.values():
                length = None if period is self._whole else period.length
                if (due := due_tick(event, expiry, length, self._tick)) > clock:
                    departures.append((due, expiry, event, period.position))
                    self._count(changes, period, event, expiry, rows)
        database.executemany(f"INSERT INTO amounts VALUES (?{', ?' * 7}) {_ADD}", amounts)
        database.executemany("INSERT OR IGNORE INTO departures VALUES (?, ?, ?, ?)", departures)
        _apply(database, changes)

    def advance(self, database: sqlite3.Connection, target: int) -> int:
        """Take out some of what is due by this tick, and give the tick that the sums stand at."""
        changes, reached, taken = _no_changes(), target, 0
        while taken < _AMOUNTS_PER_TURN:
            [(due,)] = database.execute("SELECT min(due) FROM departures WHERE due <= ?", [target])
            if due is None:
                reached = target
                break
            reached, taken = due, taken + self._depart(database, changes, due)
        _apply(database, changes)
        for table, rows in changes.items():
            key = ", ".join(_KEYS[table])
            query = f"DELETE FROM {table} WHERE amount = 0 AND ({key}) = ({_marks(table)})"
            database.executemany(query, rows)
        return reached

    def _depart(self, database: sqlite3.Connection, changes: _Changes, due: int) -> int:
        """Gives how many amounts were due at this tick."""
        query, taken = "DELETE FROM departures WHERE due = ? RETURNING expiry, event, period", 0
        spans = database.execute(query, [due]).fetchall()
        for expiry, event, period in spans:
            query = f"SELECT {', '.join(TotalRow._fields)}, -amount {_OF_SPAN}"
            rows = [(TotalRow(*row), n) for *row, n in database.execute(query, (expiry, event))]
            self._count(changes, self._periods[period], event, expiry, rows)
            taken += len(rows)
        database.execute("DELETE FROM amounts WHERE expiry = ?", [due])
        return taken

    def _count(
        self,
        changes: _Changes,
        period: Window,
        event: int,
        expiry: int,
        rows: list[tuple[TotalRow, int]],
    ) -> None:
        totals, points, quarters = (changes[table] for table in _KEYS)
        # A tick is named by its end. A decision expires a horizon after it was made.
        step = (event - 1) * self._tick // period.step
        quarter = ((expiry - 1) * self._tick - self._whole.length) // QUARTER
        position, is_whole = period.position, period is self._whole
        for (kind, model, path, detail, department), amount in rows:
            totals[position, kind, model, path, detail] += amount
            if kind == TotalKind.NODE:
                points[position, model, "", step, detail] += amount
                if department:
                    points[position, model, department, step, detail] += amount
            if is_whole and kind in _IN_QUARTERS:
                quarters[model, quarter, department, detail] += amount


def _no_changes() -> _Changes:
    return defaultdict(lambda: defaultdict(int))


def _marks(table: str) -> str:
    return ", ".join("?" * len(_KEYS[table]))


def _apply(database: sqlite3.Connection, changes: _Changes) -> None:
    for table, rows in changes.items():
        query = f"INSERT INTO {table} VALUES ({_marks(table)}, ?) {_ADD}"
        database.executemany(query, [(*key, amount) for key, amount in rows.items() if amount])
