"""Keeps the ledger in the overview's index: each id's state, its mistakes and moves, and totals."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import msgspec
from confluent_kafka import Message

from taxoroute.console.index import Index
from taxoroute.console.overview import totals
from taxoroute.console.overview.periods import Period, periods_of
from taxoroute.kafka.reading import position
from taxoroute.ledger import LabelRecord, LedgerError, Move, NewerLedgerError, unpack
from taxoroute.ledger.join import EMPTY, JoinState, Lifetimes
from taxoroute.policy.archive import PolicyArchive
from taxoroute.scorer.joining import Joining
from taxoroute.scorer.keys import ConfusionKey, KeyCache
from taxoroute.scorer.states import StoredState, decode_state, encode, id_in
from taxoroute.scorer.windows import tick_length

TABLES = f"""{totals.TABLES}
CREATE TABLE states (id TEXT UNIQUE, expires INTEGER, state BLOB);
CREATE INDEX expiring_states ON states (expires);
CREATE TABLE mistakes (
    confusion BLOB, at INTEGER, id TEXT, model TEXT, expires INTEGER, confidence REAL,
    UNIQUE (confusion, at, id, model)
);
CREATE INDEX expiring_mistakes ON mistakes (expires);
CREATE TABLE moves (id TEXT, expires INTEGER, move BLOB);
CREATE INDEX moves_by_id ON moves (id);
CREATE INDEX expiring_moves ON moves (expires);
CREATE TABLE times (name TEXT PRIMARY KEY, at INTEGER) WITHOUT ROWID;
CREATE TABLE gaps (partition INTEGER PRIMARY KEY, until INTEGER, is_open INTEGER);
"""
_EXPIRING = ("states", "mistakes", "moves")
_IDS_PER_QUERY = 1000
_ROWS_PER_SWEEP = 2000


class Moved(NamedTuple):
    at: int
    policy: str
    name: str | None
    move: Move


class Mistake(NamedTuple):
    id: str
    decided_at: int
    judged_at: int
    confidence: float


class Extent(NamedTuple):
    """Times in milliseconds. Each is 0 until there is such a thing."""

    clock: int = 0
    """Where the periods stand. Each began its length before this."""
    last_decision: int = 0
    last_label: int = 0
    last_damage: int = 0
    whole_since: int = 0
    """Kafka may have deleted earlier records before they were read."""


class LedgerIndex:
    """A follower's `Sink`. Whoever uses `archive` must be in a transaction of the index."""

    def __init__(self, index: Index, archive: PolicyArchive, lifetimes: Lifetimes) -> None:
        self.index, self.archive, self.lifetimes = index, archive, lifetimes
        self.periods = periods_of(lifetimes)
        self.tick = tick_length(lifetimes)
        self.between_records: Callable[[], None] = lambda: None
        self._keys = KeyCache(archive)

    def take(self, database: sqlite3.Connection, topic: str, messages: list[Message]) -> None:
        join = Joining(_States(database, self.lifetimes), self._keys, self.lifetimes)
        times: dict[str, int] = {}
        firsts: dict[int, int] = {}
        for message in messages:
            at = message.timestamp()[1]
            firsts.setdefault(position(message)[0], at)
            name = self._join(database, join, message.value(), at)
            times[name] = max(at, times.get(name, at))
            self.between_records()
        database.executemany(
            "INSERT INTO states VALUES (?, ?, ?)"
            " ON CONFLICT DO UPDATE SET expires = excluded.expires, state = excluded.state",
            [
                (id_in(key), decode_state(state).expires(self.lifetimes), state)
                for key, state in join.unsaved.items()
            ],
        )
        stays = join.pending.take_stays(self.extent().clock // self.tick)
        totals.add(database, stays, self.periods.values(), self.tick)
        _note_times(database, times)
        closing = "UPDATE gaps SET until = ?2, is_open = false WHERE partition = ?1 AND is_open"
        database.executemany(closing, firsts.items())

    def expire(self, database: sqlite3.Connection, topic: str, firsts: Mapping[int, int]) -> None:
        """What was counted stays until the horizon, as in the scorer. What was not is a gap."""
        query = "SELECT partition, next FROM offsets WHERE topic = ?"
        read = dict(database.execute(query, [topic]))
        for number, first in firsts.items():
            # The offset after the last record may be that of a transaction's marker.
            if first > (read[number] + 1 if number in read else 0):
                gap = number, time.time_ns() // 1_000_000
                database.execute(
                    "INSERT INTO gaps VALUES (?, ?, true) ON CONFLICT DO UPDATE"
                    " SET until = excluded.until, is_open = true WHERE NOT is_open",
                    gap,
                )

    def forget(self, database: sqlite3.Connection, topic: str) -> None:
        for table in ("amounts", "totals", "points", "times", "gaps", *_EXPIRING):
            database.execute(f"DELETE FROM {table}")

    def advance(self, now: int) -> bool:
        """Move the periods towards `now`, and say whether they got there."""
        target = now // self.tick
        with self.index.transaction() as database:
            if (reached := self.extent().clock // self.tick) < target:
                reached = totals.advance(database, target)
                _note_times(database, {"clock": reached * self.tick})
        return reached >= target

    def sweep(self, settled: int) -> bool:
        """Delete some of what expired before `settled`, and say whether that was all of it."""
        expired = f"SELECT rowid FROM {{0}} WHERE expires <= ? LIMIT {_ROWS_PER_SWEEP}"
        query = f"DELETE FROM {{0}} WHERE rowid IN ({expired})"
        with self.index.transaction() as database:
            settled = min(settled, self.extent().clock)  # The totals still count the rest.
            gone = [database.execute(query.format(each), [settled]).rowcount for each in _EXPIRING]
        return max(gone) < _ROWS_PER_SWEEP

    def extent(self) -> Extent:
        query = "SELECT * FROM times UNION SELECT 'whole_since', coalesce(max(until), 0) FROM gaps"
        return Extent(**dict(self.index.rows(query)))

    def state(self, id_: str) -> JoinState:
        """What still counts of an id."""
        rows = self.index.rows("SELECT state FROM states WHERE id = ?", id_)
        found = decode_state(rows[0][0]) if rows else EMPTY
        return found.alive_at(self.extent().clock, self.lifetimes)

    def moves(self, id_: str, most: int) -> list[Moved]:
        """The latest, oldest first."""
        query = "SELECT move FROM moves WHERE id = ? AND expires > ? ORDER BY rowid DESC LIMIT ?"
        rows = self.index.rows(query, id_, self.extent().clock, most)
        return [msgspec.msgpack.decode(move, type=Moved) for (move,) in reversed(rows)]

    def mistakes(
        self, period: Period, confusion: ConfusionKey, most: int, skip: int = 0
    ) -> list[Mistake]:
        """The decisions that a model's confusion counts in this period, newest first."""
        clock, key = self.extent().clock, confusion.encode()
        rows = self.index.rows(
            "SELECT id, expires - ?, at, confidence FROM mistakes WHERE confusion = ? AND at > ?"
            " AND expires > ? ORDER BY at DESC, id DESC, model DESC LIMIT ? OFFSET ?",
            *(self.lifetimes.horizon, key, clock - period.length, clock, most, skip),
        )
        return [Mistake(*row) for row in rows]

    def _join(
        self, database: sqlite3.Connection, join: Joining, value: bytes | None, at: int
    ) -> str:
        """Gives the field of `Extent` that this record sets."""
        try:
            join.add(record := unpack(value), at)
        except NewerLedgerError:
            raise
        except LedgerError:
            return "last_damage"
        if not isinstance(record, LabelRecord):
            return "last_decision"
        for each in record.labels:
            if each.move:
                moved = encode(Moved(at, record.policy, each.name, each.move))
                row = each.id, at + self.lifetimes.horizon, moved
                database.execute("INSERT INTO moves VALUES (?, ?, ?)", row)
        return "last_label"


def _note_times(database: sqlite3.Connection, times: Mapping[str, int]) -> None:
    query = "INSERT INTO times VALUES (?, ?) ON CONFLICT DO UPDATE SET at = max(at, excluded.at)"
    database.executemany(query, times.items())


class _States(NamedTuple):
    """The store that `Joining` asks."""

    database: sqlite3.Connection
    lifetimes: Lifetimes

    def encoded_states(self, keys: list[bytes]) -> list[bytes | None]:
        ids = list(map(id_in, keys))
        found: dict[str, bytes] = {}
        for start in range(0, len(ids), _IDS_PER_QUERY):
            some = ids[start : start + _IDS_PER_QUERY]
            query = f"SELECT id, state FROM states WHERE id IN (?{',?' * (len(some) - 1)})"
            found.update(self.database.execute(query, some))
        return list(map(found.get, ids))

    def replace_examples(self, id_: str, old: StoredState, new: StoredState) -> None:
        for row in self._mistakes(id_, old):
            query = "DELETE FROM mistakes WHERE (confusion, at, id, model) = (?, ?, ?, ?)"
            self.database.execute(query, row[:4])
        for row in self._mistakes(id_, new):
            self.database.execute("REPLACE INTO mistakes VALUES (?, ?, ?, ?, ?, ?)", row)

    def _mistakes(self, id_: str, state: StoredState) -> Iterator[tuple[object, ...]]:
        for confusion, at, each in state.confusions():
            yield confusion, at, id_, each.model, each.at + self.lifetimes.horizon, each.confidence
