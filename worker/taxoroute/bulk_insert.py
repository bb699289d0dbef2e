"""Many rows in one statement. For each statement, a thread has to win back the interpreter."""

import sqlite3
from collections.abc import Sequence
from itertools import chain

_ROWS_PER_STATEMENT = 256, 16, 1
"""Few sizes, since SQLite compiles a statement for each."""


def insert_rows(
    database: sqlite3.Connection, query: str, row: str, rows: Sequence[Sequence[object]]
) -> None:
    """The query has `VALUES {}`, and `row` is one of those, such as `(?, ?)`."""
    done = 0
    for size in _ROWS_PER_STATEMENT:
        starts = range(done, len(rows) - size + 1, size)
        if starts:
            values = (list(chain.from_iterable(rows[at : at + size])) for at in starts)
            database.executemany(query.format(",".join([row] * size)), values)
            done = starts[-1] + size
