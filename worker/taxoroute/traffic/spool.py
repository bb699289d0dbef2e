"""Scratch space for a join: in memory while it is small, and then in temporary files."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np

from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy import Scores

Row = tuple[Any, ...]

_MEMORY_BYTES = 8 << 20


class SortedRows:
    """Rows of text and numbers that come back sorted by their first `keys` columns, then as added.

    SQLite does the sorting, since it can sort more than fits in memory.
    """

    def __init__(self, width: int, keys: int) -> None:
        columns = [f"c{number}" for number in range(width)]
        self._insert = f"INSERT INTO spool VALUES ({', '.join('?' * width)})"
        self._select = f"SELECT * FROM spool ORDER BY {', '.join(columns[:keys])}, rowid"
        self._database = _temporary_database(f"spool ({', '.join(columns)})")

    def add(self, rows: Iterable[Row]) -> None:
        with _scratch_space():
            self._database.executemany(self._insert, rows)

    def grouped(self) -> Iterator[tuple[Any, Iterator[Row]]]:
        """The rows for each value of the first column."""
        return groupby(self, itemgetter(0))

    def close(self) -> None:
        self._database.close()

    def __len__(self) -> int:
        with _scratch_space():
            return int(self._database.execute("SELECT count(*) FROM spool").fetchone()[0])

    def __iter__(self) -> Iterator[Row]:
        with _scratch_space():
            cursor = self._database.execute(self._select)
            while rows := cursor.fetchmany(1000):
                yield from rows


class Lookup:
    """A map from text to text, which remembers the keys that were asked for."""

    def __init__(self) -> None:
        self._database = _temporary_database(
            "map (key TEXT PRIMARY KEY, value TEXT, found INTEGER DEFAULT 0) WITHOUT ROWID"
        )

    def add(self, pairs: Iterable[tuple[str, str]]) -> None:
        with _scratch_space():
            self._database.executemany("INSERT INTO map (key, value) VALUES (?, ?)", pairs)

    def find(self, keys: list[str]) -> list[str | None]:
        query = "UPDATE map SET found = 1 WHERE key = ? RETURNING value"
        with _scratch_space():
            rows = [self._database.execute(query, [key]).fetchall() for key in keys]
        return [each[0][0] if each else None for each in rows]

    def tally(self) -> list[Row]:
        """For each value, and whether it was asked for: how many keys have it, and one of them."""
        query = "SELECT value, found, count(*), min(key) FROM map GROUP BY value, found"
        with _scratch_space():
            return self._database.execute(query).fetchall()

    def close(self) -> None:
        self._database.close()


class SeenKeys:
    """A set of texts."""

    def __init__(self) -> None:
        self._database = _temporary_database("seen (key TEXT PRIMARY KEY) WITHOUT ROWID")

    def add(self, keys: Iterable[str]) -> list[bool]:
        """Give which of them are new."""
        query = "INSERT OR IGNORE INTO seen VALUES (?)"
        with _scratch_space():
            return [self._database.execute(query, [key]).rowcount == 1 for key in keys]

    def close(self) -> None:
        self._database.close()


class ScoreSpool:
    """Matrices of scores that come back in the order in which they were added."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115 (`close` closes it)
        self._shapes: list[tuple[tuple[int, ...], tuple[int, ...]]] = []

    def add(self, scores: Scores) -> int:
        """Give the matrix's number."""
        with _scratch_space():
            self._file.write(scores.values.astype(np.float64, copy=False).tobytes())
            self._file.write(scores.nodes.astype(np.intp, copy=False).tobytes())
        self._shapes.append((scores.values.shape, scores.nodes.shape))
        return len(self._shapes) - 1

    def __iter__(self) -> Iterator[Scores]:
        with _scratch_space():
            self._file.seek(0)
            for values, nodes in self._shapes:
                yield Scores(self._read(np.empty(values)), self._read(np.empty(nodes, np.intp)))

    def close(self) -> None:
        self._file.close()

    def _read(self, array: np.ndarray) -> np.ndarray:
        self._file.readinto(array.data)
        return array


def _temporary_database(table: str) -> sqlite3.Connection:
    database = sqlite3.connect("")
    database.executescript(
        f"PRAGMA cache_size = -{_MEMORY_BYTES >> 10}; PRAGMA journal_mode = OFF;"
        f"CREATE TABLE {table}"
    )
    return database


@contextmanager
def _scratch_space() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        raise TaxorouteError(
            f"cannot keep temporary files: {error}. Set TMPDIR to a folder with room for about "
            "as much as the input"
        ) from None
