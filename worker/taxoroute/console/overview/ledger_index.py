"""Keeps the ledger in the overview's index: each id's state, its mistakes and moves, and totals."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import lru_cache
from typing import NamedTuple

import msgspec
from confluent_kafka import Message

from taxoroute.console.index import Index, rows_about
from taxoroute.console.overview import amounts, first_days, savings, totals
from taxoroute.console.overview.overrides import OverviewKeys
from taxoroute.console.overview.pairs import PairCounter
from taxoroute.figures.contributions import LIVE_ANSWER_WAIT
from taxoroute.figures.keys import ConfusionKey
from taxoroute.figures.running_join import RunningJoin
from taxoroute.figures.running_totals import Pending
from taxoroute.figures.states import StoredState, decode_state, encode, id_in
from taxoroute.figures.windows import Window, distinct_windows, tick_length
from taxoroute.kafka.follower import position
from taxoroute.ledger import LabelRecord, LedgerError, unpack
from taxoroute.ledger.join import EMPTY, JoinState, Lifetimes
from taxoroute.ledger.records import Move
from taxoroute.messages.ids import audited
from taxoroute.policy.history import History
from taxoroute.tickets.account import HeldMove

TABLES = f"""{amounts.TABLES}{totals.TABLES}{savings.TABLES}{first_days.TABLES}
CREATE TABLE backlog (partition INTEGER, offset INTEGER, at INTEGER, value BLOB);
CREATE INDEX backlog_by_time ON backlog (at);
CREATE TABLE states (id TEXT UNIQUE, expires INTEGER, state BLOB, shadow_only_at INTEGER);
CREATE INDEX shadow_only ON states (shadow_only_at, id) WHERE shadow_only_at IS NOT NULL;
CREATE INDEX expiring_states ON states (expires);
CREATE TABLE mistakes (
    confusion BLOB, at INTEGER, id TEXT, model TEXT, expires INTEGER, confidence REAL,
    UNIQUE (confusion, at, id, model)
);
CREATE INDEX expiring_mistakes ON mistakes (expires);
CREATE TABLE moves (id TEXT, expires INTEGER, move BLOB);
CREATE INDEX moves_by_id ON moves (id);
CREATE INDEX expiring_moves ON moves (expires);
CREATE TABLE audit_labels (tick INTEGER PRIMARY KEY, count INTEGER);
CREATE TABLE times (name TEXT PRIMARY KEY, at INTEGER) WITHOUT ROWID;
CREATE TABLE gaps (partition INTEGER PRIMARY KEY, until INTEGER, is_open INTEGER);
"""
_SUMS = ("amounts", "departures", "totals", "points", "quarters", "audit_labels", "savings")
_LASTING = ("backlog", "early_points", "times", "gaps", *_SUMS)
_EXPIRING = ("states", "mistakes", "moves")
_BYTES_PER_RECORD = 160  # What a record costs to count, beside its bytes.
_ROWS_PER_SWEEP = 2000


class Mistake(NamedTuple):
    id: str
    decided_at: int
    judged_at: int
    confidence: float


class UnroutedTicket(NamedTuple):
    id: str
    model: str
    at: int
    """Of its first answer, which that model gave."""


class LedgerTimes(NamedTuple):
    """Times in milliseconds. Each is 0 until there is such a thing."""

    clock: int = 0
    """Where the periods stand. Each began its length before this."""
    last_decision: int = 0
    last_damage: int = 0
    whole_since: int = 0
    """Kafka may have deleted earlier records before they were read."""
    first_record: int = 0


class LedgerIndex:
    """An indexer's `Sink`. Records wait in its backlog until they are counted."""

    def __init__(self, index: Index, history: History, lifetimes: Lifetimes) -> None:
        self.index, self.history, self.lifetimes = index, history, lifetimes
        self.periods = distinct_windows(lifetimes.horizon)
        self.tick = tick_length(lifetimes)
        self.live_wait = min(LIVE_ANSWER_WAIT, *lifetimes)
        """How long after a shadow answer the live one may take, before its id is unrouted."""
        self.emptied_at = 0.0
        """By the monotonic clock."""
        self.between_records: Callable[[], None] = lambda: None
        self._amounts = amounts.PeriodAmounts(self.periods.values(), self.tick)
        self._keys = OverviewKeys(history)
        self._pairs = PairCounter(self._keys, lifetimes.horizon)
        self._savings = savings.SavingCounter(history)
        self._audit_rate = lru_cache(1024)(lambda id_: history.document(id_).get("audit_rate", 0))

    def take(self, database: sqlite3.Connection, topic: str, messages: list[Message]) -> None:
        rows = [(*position(each), each.timestamp()[1], each.value()) for each in messages]
        database.executemany("INSERT INTO backlog VALUES (?, ?, ?, ?)", rows)

    def expire(self, database: sqlite3.Connection, topic: str, firsts: Mapping[int, int]) -> None:
        """What was counted stays until the horizon, as in the scorer. What was not is a gap."""
        query = "SELECT partition, next FROM offsets WHERE topic = ?"
        read = dict(database.execute(query, [topic]))
        for number, first in firsts.items():
            # The offset after the last record may be that of a transaction's marker.
            is_unread = first > (read[number] + 1 if number in read else 0)
            query = "DELETE FROM backlog WHERE partition = ? AND offset < ?"
            if database.execute(query, [number, first]).rowcount or is_unread:
                database.execute(
                    "INSERT INTO gaps VALUES (?, ?, true) ON CONFLICT DO UPDATE"
                    " SET until = excluded.until, is_open = true WHERE NOT is_open",
                    (number, time.time_ns() // 1_000_000),
                )

    def forget(self, database: sqlite3.Connection, topic: str) -> None:
        self.emptied_at = time.monotonic()
        for table in (*_LASTING, *_EXPIRING):
            database.execute(f"DELETE FROM {table}")

    def backlog_size(self) -> int:
        size: int = self.index.rows("SELECT count(*) FROM backlog")[0][0]
        return size

    def count_backlog(self, size: int) -> int:
        """Count about this many bytes of it, and say how many records those were."""
        with self.index.transaction() as database:
            waiting = _take_backlog(database, size)
            states = _States(database, self.lifetimes, {})
            if waiting:
                _note_times(database, {"first_record": min(at for _, at, _ in waiting)}, "min")
            early = first_days.EarlyCounts(self._age(), self.tick)
            join = RunningJoin(states, self._keys, self.lifetimes, early.pending)
            times, moves = dict[str, int](), Pending(self.tick)
            for _, at, value in waiting:
                if name := self._join(database, join, moves, value, at):
                    times[name] = max(at, times.get(name, at))
                self.between_records()
            self._add(database, early.save(database), totals.total_columns)
            self._save(database, join, states.stored)
            self._add(database, moves, totals.move_columns)
            _note_times(database, times)
            firsts = {number: at for number, at, _ in reversed(waiting)}
            query = "UPDATE gaps SET until = ?2, is_open = false WHERE partition = ?1 AND is_open"
            database.executemany(query, firsts.items())
        return len(waiting)

    def advance(self, now: int) -> bool:
        """Move the periods towards `now`, and say whether they got there."""
        target = now // self.tick
        with self.index.transaction() as database:
            if (reached := self.extent().clock // self.tick) < target:
                reached = self._amounts.advance(database, target)
                _note_times(database, {"clock": reached * self.tick})
                oldest = reached * self.tick - self.lifetimes.horizon
                database.execute("DELETE FROM savings WHERE since < ?", [oldest])
                if not first_days.early_step(self._age()):
                    database.execute("DELETE FROM early_points")
        return reached >= target

    def sweep(self, read_to: int, slack: int = 0) -> bool:
        """Delete some of what no record to come can need, and say whether that was all of it.

        No record that is still to be read is from before the ledger time `read_to`.
        """
        expired = f"SELECT rowid FROM {{0}} WHERE expires <= ? LIMIT {_ROWS_PER_SWEEP}"
        query = f"DELETE FROM {{0}} WHERE rowid IN ({expired})"
        with self.index.transaction() as database:
            [(waiting,)] = database.execute("SELECT coalesce(min(at), ?) FROM backlog", [read_to])
            # The totals still count what expires after their clock.
            settled = min(min(read_to, waiting) - slack, self.extent().clock)
            gone = [database.execute(query.format(each), [settled]).rowcount for each in _EXPIRING]
        return max(gone) < _ROWS_PER_SWEEP

    def extent(self) -> LedgerTimes:
        query = "SELECT * FROM times UNION SELECT 'whole_since', coalesce(max(until), 0) FROM gaps"
        return LedgerTimes(**dict(self.index.rows(query)))

    def departments(self) -> list[str]:
        """The names that any had within the horizon."""
        rows = self.index.rows("SELECT DISTINCT department FROM quarters WHERE department != ''")
        return [msgspec.json.decode(path)[0] for (path,) in rows]

    def audit_labels(self, since: int) -> int:
        """How many fair labels of audited ids have come."""
        query = "SELECT coalesce(sum(count), 0) FROM audit_labels WHERE tick >= ?"
        count: int = self.index.rows(query, since // self.tick)[0][0]
        return count

    def state(self, id_: str) -> JoinState:
        """What still counts of an id."""
        rows = self.index.rows("SELECT state FROM states WHERE id = ?", id_)
        found = decode_state(rows[0][0]) if rows else EMPTY
        return found.alive_at(self.extent().clock, self.lifetimes)

    def moves(self, id_: str, most: int) -> list[HeldMove]:
        """The latest, oldest first."""
        query = "SELECT move FROM moves WHERE id = ? AND expires > ? ORDER BY rowid DESC LIMIT ?"
        rows = self.index.rows(query, id_, self.extent().clock, most)
        return [msgspec.msgpack.decode(move, type=HeldMove) for (move,) in reversed(rows)]

    def mistakes(
        self, period: Window, confusion: ConfusionKey, most: int, skip: int = 0
    ) -> list[Mistake]:
        """The decisions that a model's confusion counts in this period, newest first."""
        clock, key = self.extent().clock, confusion.encode()
        rows = self.index.rows(
            "SELECT id, expires - ?, at, confidence FROM mistakes WHERE confusion = ? AND at > ?"
            " AND expires > ? ORDER BY at DESC, id DESC, model DESC LIMIT ? OFFSET ?",
            *(self.lifetimes.horizon, key, clock - period.length, clock, most, skip),
        )
        return [Mistake(*row) for row in rows]

    def unrouted(self, period: Window, most: int, skip: int = 0) -> list[UnroutedTicket]:
        """The ids that `Totals.unrouted` counts in this period, oldest first."""
        clock = self.extent().clock
        rows = self.index.rows(
            "SELECT id, state FROM states WHERE shadow_only_at > ? AND shadow_only_at <= ?"
            " ORDER BY shadow_only_at, id LIMIT ? OFFSET ?",
            *(clock - period.length, clock - self.live_wait, most, skip),
        )
        firsts = ((id_, decode_state(state).shadow_only) for id_, state in rows)
        return [UnroutedTicket(id_, *first) for id_, first in firsts if first]

    def unrouted_counts(self, period: Window) -> dict[str, int]:
        """How many those are, by the model that answered first."""
        return dict(totals.Totals(self.index, period).unrouted())

    def _age(self) -> int:
        extent = self.extent()
        return extent.clock - extent.first_record

    def _save(
        self, database: sqlite3.Connection, join: RunningJoin, stored: Mapping[str, bytes]
    ) -> None:
        rows, pairs = [], Pending(self.tick)
        for key, encoded in join.unsaved.items():
            id_, state = id_in(key), decode_state(encoded)
            shadow_only_at = state.shadow_only[1] if state.shadow_only else None
            rows.append((id_, state.expires(self.lifetimes), encoded, shadow_only_at))
            # An id loses a decision only when that expires, and then its pairs leave by themselves.
            if len(state.decisions) > 1:
                if id_ in stored:
                    self._pairs.count(pairs, decode_state(stored[id_]), -1)
                self._pairs.count(pairs, state, 1)
        database.executemany(
            "INSERT INTO states VALUES (?1, ?2, ?3, ?4)"
            " ON CONFLICT DO UPDATE SET (expires, state, shadow_only_at) = (?2, ?3, ?4)",
            rows,
        )
        self._add(database, pairs, totals.pair_columns)

    def _add(
        self,
        database: sqlite3.Connection,
        pending: Pending,
        columns_of: Callable[[bytes], totals.TotalRow | None],
    ) -> None:
        self._amounts.add(database, pending, columns_of, self.extent().clock // self.tick)

    def _join(
        self,
        database: sqlite3.Connection,
        join: RunningJoin,
        moves: Pending,
        value: bytes | None,
        at: int,
    ) -> str | None:
        """Gives the field of `LedgerTimes` that the record sets."""
        try:
            join.add(record := unpack(value), at)
        except LedgerError:
            return "last_damage"
        if not isinstance(record, LabelRecord):
            self._savings.add(database, record, at, join.pending.tick)
            return "last_decision"
        self._count_audit_labels(database, record, at)
        for each in record.labels:
            if each.move:
                moved = encode(HeldMove(at, record.policy, each.name, each.move))
                row = each.id, at + self.lifetimes.horizon, moved
                database.execute("INSERT INTO moves VALUES (?, ?, ?)", row)
                self._count_move(moves, each.move, record.policy, at)
        return None

    def _count_move(self, moves: Pending, move: Move, policy: str, at: int) -> None:
        if move.place < (tree := self.history.judge(policy).tree).size:
            key = totals.move_key(tuple(move.origin[1:]), tuple(tree.path(move.place)[1:]))
            moves.between(at, at + self.lifetimes.horizon)[key] += 1

    def _count_audit_labels(
        self, database: sqlite3.Connection, record: LabelRecord, at: int
    ) -> None:
        named = (each for each in record.labels if each.name is not None and not each.complaint)
        ids = [each.id for each in named if each.rank.is_fair]
        if ids and (count := int(audited(ids, self._audit_rate(record.policy)).sum())):
            database.execute(
                "INSERT INTO audit_labels VALUES (?, ?)"
                " ON CONFLICT DO UPDATE SET count = count + excluded.count",
                (at // self.tick, count),
            )
            oldest = (at - self.lifetimes.horizon) // self.tick
            database.execute("DELETE FROM audit_labels WHERE tick < ?", [oldest])


def _take_backlog(database: sqlite3.Connection, size: int) -> list[tuple[int, int, bytes | None]]:
    """The first records' partitions, ledger times and values."""
    taken, last = [], 0
    rows = database.execute("SELECT rowid, partition, at, value FROM backlog ORDER BY 1")
    with closing(rows):
        while size > 0 and (row := rows.fetchone()):
            last, number, at, value = row
            taken.append((number, at, value))
            size -= len(value or b"") + _BYTES_PER_RECORD
    database.execute("DELETE FROM backlog WHERE rowid <= ?", [last])
    return taken


def _note_times(database: sqlite3.Connection, times: Mapping[str, int], keep: str = "max") -> None:
    query = (
        f"INSERT INTO times VALUES (?, ?) ON CONFLICT DO UPDATE SET at = {keep}(at, excluded.at)"
    )
    database.executemany(query, times.items())


class _States(NamedTuple):
    """The store that `RunningJoin` asks."""

    database: sqlite3.Connection
    lifetimes: Lifetimes
    stored: dict[str, bytes]
    """All that it has given."""

    def encoded_states(self, keys: list[bytes]) -> list[bytes | None]:
        ids = list(map(id_in, keys))
        found = dict(
            rows_about(self.database, "SELECT id, state FROM states WHERE id IN ({})", ids)
        )
        self.stored.update(found)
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
