"""Keeps the ledger in the overview's index: each id's state, its mistakes and moves, and totals."""

import sqlite3
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec
from confluent_kafka import Message

from taxoroute.bulk_insert import insert_rows
from taxoroute.console.index import Index
from taxoroute.console.overview import amounts, first_days, savings, stored_states, totals
from taxoroute.console.overview.overrides import OverviewKeys
from taxoroute.console.overview.pairs import PairCounter
from taxoroute.console.overview.stored_states import StoredStates
from taxoroute.figures.contributions import LIVE_ANSWER_WAIT
from taxoroute.figures.keys import ConfusionKey
from taxoroute.figures.running_join import RunningJoin
from taxoroute.figures.running_totals import Pending
from taxoroute.figures.states import decode_state, encode
from taxoroute.figures.windows import Window, distinct_windows, tick_length
from taxoroute.kafka.follower import position
from taxoroute.ledger import LabelRecord, LedgerError, LedgerRecord, unpack
from taxoroute.ledger.join import EMPTY, JoinState, Lifetimes
from taxoroute.messages.ids import audited
from taxoroute.policy.history import History
from taxoroute.tickets.account import HeldMove

TABLES = f"""{amounts.TABLES}{totals.TABLES}{savings.TABLES}{first_days.TABLES}
{stored_states.TABLES}
CREATE TABLE backlog (partition INTEGER, offset INTEGER, at INTEGER, value BLOB);
CREATE INDEX backlog_by_time ON backlog (at);
CREATE TABLE moves (id TEXT, expires INTEGER, move BLOB);
CREATE INDEX moves_by_id ON moves (id);
CREATE INDEX expiring_moves ON moves (expires);
CREATE TABLE audit_labels (tick INTEGER PRIMARY KEY, count INTEGER);
CREATE TABLE times (name TEXT PRIMARY KEY, at INTEGER) WITHOUT ROWID;
CREATE TABLE gaps (partition INTEGER PRIMARY KEY, until INTEGER, is_open INTEGER);
"""
_SUMS = ("amounts", "departures", "sums", "points", "quarters", "audit_labels", "savings")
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
    last_record: int = 0

    @property
    def age(self) -> int:
        """Of the ledger, when its last record was written."""
        return self.last_record - self.first_record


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
        insert_rows(database, "INSERT INTO backlog VALUES {}", "(?, ?, ?, ?)", rows)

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
            if not waiting:
                return 0
            _note_times(database, {"first_record": min(at for _, at, _ in waiting)}, "min")
            _note_times(database, {"last_record": max(at for _, at, _ in waiting)})
            self._count(database, [(at, _readable(value)) for _, at, value in waiting])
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
                extent = self.extent()
                if extent.last_record < oldest or not first_days.early_step(extent.age):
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

    def _count(
        self, database: sqlite3.Connection, records: list[tuple[int, LedgerRecord | None]]
    ) -> None:
        states = StoredStates(database, self.lifetimes, (each for _, each in records if each))
        early = first_days.EarlyCounts(self.extent().age, self.tick)
        join = RunningJoin(states, self._keys, self.lifetimes, early.pending)
        times, moves, pairs = dict[str, int](), Pending(self.tick), Pending(self.tick)
        for at, record in records:
            if isinstance(record, LabelRecord):
                self._add_moves(
                    database, record, at, moves, partial(states.is_unrouted, unsaved=join.unsaved)
                )
            if name := self._join(database, join, record, at):
                times[name] = max(at, times.get(name, at))
            self.between_records()
        states.save(join.unsaved, self._pairs, pairs)
        self._add(database, early.save(database), totals.total_columns)
        self._add(database, pairs, totals.pair_columns)
        self._add(database, moves, totals.move_columns)
        _note_times(database, times)

    def _add(
        self,
        database: sqlite3.Connection,
        pending: Pending,
        columns_of: Callable[[bytes], totals.TotalRow | None],
    ) -> None:
        self._amounts.add(database, pending, columns_of, self.extent().clock // self.tick)

    def _join(
        self, database: sqlite3.Connection, join: RunningJoin, record: LedgerRecord | None, at: int
    ) -> str | None:
        """Gives the field of `LedgerTimes` that the record sets."""
        if record is None:
            return "last_damage"
        try:
            join.add(record, at)
        except LedgerError:
            return "last_damage"
        if isinstance(record, LabelRecord):
            self._count_audit_labels(database, record, at)
            return None
        self._savings.add(database, record, at, join.pending.tick)
        return "last_decision"

    def _add_moves(
        self,
        database: sqlite3.Connection,
        record: LabelRecord,
        at: int,
        counts: Pending,
        is_unrouted: Callable[[str], bool],
    ) -> None:
        expires = at + self.lifetimes.horizon
        for each in record.labels:
            if move := each.move:
                held = encode(HeldMove(at, record.policy, each.name, move))
                database.execute("INSERT INTO moves VALUES (?, ?, ?)", (each.id, expires, held))
                if move.place < (tree := self.history.judge(record.policy).tree).size:
                    # An unrouted ticket never was where its shadow answer says.
                    origin = [] if is_unrouted(each.id) else move.origin
                    counts.between(at, expires)[totals.move_key(origin, tree.path(move.place))] += 1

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


def _readable(value: bytes | None) -> LedgerRecord | None:
    try:
        return unpack(value)
    except LedgerError:
        return None
