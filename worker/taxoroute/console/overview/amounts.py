"""Keeps the sums that `totals` reads equal to the amounts that have not yet left their period.

An amount is stored once, under its span: the tick at which it happened, and that at which it
expires. A span leaves each period in its turn, so a page scans nothing, and a chart adds up.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from taxoroute.bulk_insert import insert_rows
from taxoroute.console.overview.totals import POSITIONS, QUARTER, TotalKind, TotalRow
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
    "sums": ("kind", "model", "path", "detail"),
    "points": ("period", "model", "department", "step", "detail"),
    "quarters": ("model", "quarter", "department", "detail"),
}
_IN_QUARTERS = {TotalKind.NODE, TotalKind.DELIVERED, TotalKind.MOVE}
_AMOUNTS_PER_TURN = 2000

_Rows = list[tuple[TotalRow, int]]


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
        changes, amounts, departures = _Changes(self._whole, self._tick), [], []
        for (event, expiry), span in pending.take_spans().items():
            rows = [(row, n) for key, n in span.items() if n and (row := columns_of(key))]
            if not rows or expiry <= clock:
                continue
            entered = []
            for period in self._periods.values():
                if (due := due_tick(event, expiry, self._length(period), self._tick)) > clock:
                    departures.append((due, expiry, event, period.position))
                    entered.append(period)
            amounts += [(expiry, event, *row, n) for row, n in rows]
            changes.add(entered, event, expiry, rows)
        _add_to(database, "amounts", amounts)
        query = "INSERT OR IGNORE INTO departures VALUES {}"
        insert_rows(database, query, "(?, ?, ?, ?)", departures)
        changes.save(database)

    def advance(self, database: sqlite3.Connection, target: int) -> int:
        """Take out some of what is due by this tick, and give the tick that the sums stand at."""
        changes, reached, taken = _Changes(self._whole, self._tick), target, 0
        while taken < _AMOUNTS_PER_TURN:
            [(due,)] = database.execute("SELECT min(due) FROM departures WHERE due <= ?", [target])
            if due is None:
                reached = target
                break
            reached, taken = due, taken + self._depart(database, changes, due)
        changes.save(database)
        changes.drop_zeros(database)
        return reached

    def _length(self, period: Window) -> int | None:
        return None if period is self._whole else period.length

    def _depart(self, database: sqlite3.Connection, changes: "_Changes", due: int) -> int:
        """Gives how many amounts were due at this tick."""
        query, taken = "DELETE FROM departures WHERE due = ? RETURNING expiry, event, period", 0
        for expiry, event, period in database.execute(query, [due]).fetchall():
            found = database.execute(
                f"SELECT {', '.join(TotalRow._fields)}, -amount FROM amounts"
                " WHERE expiry = ? AND event = ?",
                (expiry, event),
            )
            rows = [(TotalRow(*row), amount) for *row, amount in found]
            changes.add([self._periods[period]], event, expiry, rows)
            taken += len(rows)
        database.execute("DELETE FROM amounts WHERE expiry = ?", [due])
        return taken


class _Changes:
    """What to add to each row of the sums."""

    def __init__(self, whole: Window, tick: int) -> None:
        self._whole, self._tick = whole, tick
        self._sums: dict[tuple[int, ...], defaultdict[TotalRow, int]] = {}
        """By the periods that they are for."""
        self._points, self._quarters = (defaultdict[tuple[Any, ...], int](int) for _ in range(2))

    def add(self, periods: list[Window], event: int, expiry: int, rows: _Rows) -> None:
        sums = self._sums.setdefault(tuple(each.position for each in periods), defaultdict(int))
        by_department = defaultdict[tuple[int, str, str, str], int](int)
        for row, amount in rows:
            sums[row] += amount
            kind, model, _, detail, department = row
            if kind in _IN_QUARTERS:
                by_department[kind, model, department, detail] += amount
        # A tick is named by its end. A decision expires a horizon after it was made.
        steps = [(each.position, (event - 1) * self._tick // each.step) for each in periods]
        quarter = ((expiry - 1) * self._tick - self._whole.length) // QUARTER
        for (kind, model, department, detail), amount in by_department.items():
            if self._whole in periods:
                self._quarters[model, quarter, department, detail] += amount
            for period, step in steps if kind == TotalKind.NODE else ():
                for within in {"", department}:
                    self._points[period, model, within, step, detail] += amount

    def save(self, database: sqlite3.Connection) -> None:
        for periods, sums in self._sums.items():
            columns = [f"in_{each}" for each in periods]
            added = ", ".join(f"{each} = {each} + excluded.{each}" for each in columns)
            query = (
                f"INSERT INTO sums ({', '.join([*_KEYS['sums'], *columns])})"
                f" SELECT column1, column2, column3, column4{', column5' * len(columns)}"
                f" FROM (VALUES {{}}) WHERE column5 ON CONFLICT DO UPDATE SET {added}"
            )
            rows = [(*row[:4], amount) for row, amount in sums.items()]
            insert_rows(database, query, "(?, ?, ?, ?, ?)", rows)
        for table, changes in (("points", self._points), ("quarters", self._quarters)):
            _add_to(database, table, [(*key, n) for key, n in changes.items() if n])

    def drop_zeros(self, database: sqlite3.Connection) -> None:
        keys: Mapping[str, Iterable[tuple[Any, ...]]] = {
            "sums": {row[:4] for sums in self._sums.values() for row in sums},
            "points": self._points,
            "quarters": self._quarters,
        }
        for table, own in keys.items():
            amounts = [f"in_{each}" for each in POSITIONS] if table == "sums" else ["amount"]
            conditions = [f"{each} = ?" for each in _KEYS[table]] + [f"NOT {e}" for e in amounts]
            database.executemany(f"DELETE FROM {table} WHERE {' AND '.join(conditions)}", own)


def _add_to(database: sqlite3.Connection, table: str, rows: list[tuple[Any, ...]]) -> None:
    if rows:
        added = "amount = amount + excluded.amount"
        query = f"INSERT INTO {table} VALUES {{}} ON CONFLICT DO UPDATE SET {added}"
        insert_rows(database, query, f"({', '.join('?' * len(rows[0]))})", rows)
