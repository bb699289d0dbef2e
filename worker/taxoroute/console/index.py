"""A SQLite file that follows from Kafka's topics. One that does not fit is made anew."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any

from taxoroute.errors import TaxorouteError
from taxoroute.logs import log
from taxoroute.settings import spelling, variable

_OFFSETS = """
CREATE TABLE offsets (
    topic TEXT, partition INTEGER, topic_id TEXT, next INTEGER, PRIMARY KEY (topic, partition)
);
"""
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_IDS_PER_QUERY = 1000


def rows_about(
    database: sqlite3.Connection, query: str, ids: Sequence[str], *values: object
) -> Iterator[Any]:
    """The query has `IN ({})` last. Ids are bound singly, as SQLite's JSON ends a text at a NUL."""
    for start in range(0, len(ids), _IDS_PER_QUERY):
        some = ids[start : start + _IDS_PER_QUERY]
        yield from database.execute(query.format(",".join("?" * len(some))), (*values, *some))


class Index:
    """Threads may share one. They take turns, so every query and transaction must be short."""

    def __init__(self, path: Path, tables: str, origin: str = "") -> None:
        """`origin` names all else that the rows depend on, such as a setting."""
        self.path = path
        self._tables = _OFFSETS + tables
        digest = hashlib.sha256((self._tables + origin).encode()).digest()
        self._version = int.from_bytes(digest[:3]) + 1
        self._lock = RLock()
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds tickets.
            self._database = self._existing() or self._new()
        except (OSError, sqlite3.Error) as error:
            busy = getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_BUSY
            cause = "another console is using it" if busy else error
            raise TaxorouteError(
                f"cannot use {path} ({cause}): choose another {spelling('state_dir')}"
            ) from None

    def rows(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._database.execute(query, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """`rows` may be called inside it, and sees its changes."""
        with self._lock, self._database:
            yield self._database

    def remedy(self, error: sqlite3.Error) -> str:
        return (
            f"the console's index failed ({error}). Free some space under "
            f"{variable('state_dir')}, or stop the console, delete {self.path.parent} and start it"
        )

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _existing(self) -> sqlite3.Connection | None:
        try:
            database = self._connect()
            if database.execute("PRAGMA user_version").fetchone()[0] == self._version:
                return database
            database.close()
        except sqlite3.Error as error:
            if error.sqlite_errorcode & 0xFF not in _DAMAGED:
                raise
            log.warning("the index is damaged, and will be built again", path=str(self.path))
        return None

    def _new(self) -> sqlite3.Connection:
        for suffix in ("-wal", ""):
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)
        database = self._connect()
        database.executescript(f"{self._tables}; PRAGMA user_version = {self._version}")
        return database

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(self.path, timeout=1, check_same_thread=False)
        database.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
            "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -32768;"
            "PRAGMA journal_size_limit = 16777216; PRAGMA temp_store = MEMORY;"
            "PRAGMA wal_autocheckpoint = 4000"
        )
        return database
