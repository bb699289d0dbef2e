"""Scratch space for a join: in memory while it is small, and then in temporary files."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby, islice
from operator import itemgetter
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
from msgspec import msgpack
from numpy.typing import NDArray

from taxoroute.bulk_insert import insert_rows
from taxoroute.errors import TaxorouteError

Row = tuple[Any, ...]

_MEMORY_BYTES = 8 << 20
_ROWS_AT_ONCE = 1024


class SortedRows:
    """Rows of text and numbers that come back sorted by their first `keys` columns, then as added.

    SQLite does the sorting, since it can sort more than fits in memory.
    """

    def __init__(self, width: int, keys: int) -> None:
        columns = [f"c{number}" for number in range(width)]
        self._row, self._rest = f"({', '.join('?' * width)})", ", ".join(columns[keys:])
        self._select = f"SELECT {{}} FROM spool ORDER BY {', '.join(columns[:keys])}, rowid"
        self._database = _temporary_database(f"spool ({', '.join(columns)})")

    def add(self, rows: Iterable[Row]) -> None:
        rows = iter(rows)
        with _scratch_space():
            while some := list(islice(rows, _ROWS_AT_ONCE)):
                insert_rows(self._database, "INSERT INTO spool VALUES {}", self._row, some)

    def grouped(self) -> Iterator[tuple[Any, Iterator[Row]]]:
        """The rows for each value of the first column."""
        return groupby(self, itemgetter(0))

    def without_keys(self) -> Iterator[Row]:
        return self._sorted(self._rest)

    def close(self) -> None:
        self._database.close()

    def __len__(self) -> int:
        with _scratch_space():
            return int(self._database.execute("SELECT count(*) FROM spool").fetchone()[0])

    def __iter__(self) -> Iterator[Row]:
        return self._sorted("*")

    def _sorted(self, columns: str) -> Iterator[Row]:
        with _scratch_space():
            cursor = self._database.execute(self._select.format(columns))
            while rows := cursor.fetchmany(_ROWS_AT_ONCE):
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


class RowFile:
    """An array of numbers that is read and written in parts."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._file = SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115 (`close` closes it)
        self._dtype = dtype

    def write(self, start: int, rows: NDArray[Any] | bytes) -> None:
        with _scratch_space():
            self._file.seek(start * self._dtype.itemsize)
            self._file.write(rows if isinstance(rows, bytes) else rows.tobytes())

    def read(self, *parts: range) -> NDArray[Any]:
        """These rows, end to end."""
        rows = np.empty(sum(map(len, parts)), self._dtype)
        unfilled, size = rows.view(np.uint8).data, self._dtype.itemsize
        with _scratch_space():
            for part in parts:
                self._file.seek(part.start * size)
                unfilled = unfilled[self._file.readinto(unfilled[: len(part) * size]) :]
        return rows

    def close(self) -> None:
        self._file.close()


class ColumnSpool:
    """Batches of columns, which come back by their numbers. Each is an array or plain data."""

    def __init__(self) -> None:
        self._file = RowFile(np.dtype(np.uint8))
        self._ends = [0]

    def add(self, columns: Sequence[Any]) -> None:
        packed = msgpack.encode(columns, enc_hook=_pack_array)
        self._file.write(self._ends[-1], packed)
        self._ends.append(self._ends[-1] + len(packed))

    def __getitem__(self, number: int) -> list[Any]:
        packed = self._file.read(range(*self._ends[number : number + 2]))
        return list(msgpack.decode(packed.data, ext_hook=_unpack_array))

    def close(self) -> None:
        self._file.close()


def _pack_array(array: NDArray[Any]) -> msgpack.Ext:
    cells = np.ascontiguousarray(array).data
    return msgpack.Ext(0, msgpack.encode((array.dtype.str, array.shape, cells)))


def _unpack_array(_: int, packed: memoryview) -> NDArray[Any]:
    dtype, shape, cells = msgpack.decode(packed, type=tuple[str, list[int], bytearray])
    return np.frombuffer(cells, dtype).reshape(shape)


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
