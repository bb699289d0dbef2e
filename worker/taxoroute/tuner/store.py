"""The audit sample and its labels, joined by the scorer's rule and kept in SQLite.

For a model that learns, it has the decisions in triage too, and the scores of both.
All of it follows from the ledger. So a file that does not fit is simply made anew.
"""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Self

import msgspec
from msgspec import structs

from taxoroute.hierarchy import ROOT
from taxoroute.ledger import DecisionRecord
from taxoroute.ledger.join import (
    EMPTY,
    Decision,
    JoinState,
    LabelArrival,
    Lifetimes,
    NodeOf,
    overrides_in,
)
from taxoroute.ledger.records import DECISION_ROW
from taxoroute.messages import Rank

FAULTS = (sqlite3.Error, OSError, msgspec.DecodeError)

_FORMAT = 3
_TABLES = """
CREATE TABLE IF NOT EXISTS origin (text TEXT);
CREATE TABLE IF NOT EXISTS offsets (partition INTEGER PRIMARY KEY, next INTEGER);
CREATE TABLE IF NOT EXISTS ids (
    id TEXT PRIMARY KEY, state BLOB, expires INTEGER, labelled_at INTEGER
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_expiry ON ids (expires);
CREATE INDEX IF NOT EXISTS by_label ON ids (labelled_at) WHERE labelled_at IS NOT NULL;
CREATE TABLE IF NOT EXISTS audits (
    series TEXT, at INTEGER, outputs INTEGER, triaged INTEGER, PRIMARY KEY (at, series)
) WITHOUT ROWID;
"""


class AuditedDecision(Decision, frozen=True):
    choices: list[tuple[int, float]] = msgspec.field(default_factory=list)
    """Places and probabilities, from the top down. Only a decision of the audit sample has any."""
    scores: bytes = b""
    """The model's own, packed. Only a model that learns has them."""


_SeriesOf = Callable[[str, AuditedDecision], str | None]
"""From an id and its decision to the series whose budget that is under."""


class _State(JoinState, frozen=True):
    decisions: tuple[AuditedDecision, ...] = ()


_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(_State).decode


def is_damage(error: Exception) -> bool:
    """Whether the fault lies in what the file holds, and not in the disk or the right to use it."""
    # The lowest byte is the kind of error. A plain one means other tables than these.
    kind = getattr(error, "sqlite_errorcode", 0) & 0xFF
    damaged = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
    return kind in damaged or isinstance(error, msgspec.DecodeError)


class AuditStore:
    """Nothing is lasting until `save`. Methods raise one of `FAULTS` if the file is unusable."""

    def __init__(self, lifetimes: Lifetimes, interval: int, path: Path | None = None) -> None:
        """Without a path it is a temporary file."""
        self.lifetimes = lifetimes
        self.step = max(interval // 10, 1)
        """Audited outputs are counted at the start of their step of time."""
        self._database = sqlite3.connect(path or "")
        self._database.executescript(_TABLES)

    @classmethod
    def open(cls, path: Path, ledger_id: str, lifetimes: Lifetimes, interval: int) -> Self:
        origin = repr((_FORMAT, ledger_id, *lifetimes))
        path.parent.mkdir(parents=True, exist_ok=True)
        store = cls(lifetimes, interval, path)
        if store._database.execute("SELECT text FROM origin").fetchall() != [(origin,)]:
            store.close()
            path.unlink()
            store = cls(lifetimes, interval, path)
            store._database.execute("INSERT INTO origin VALUES (?)", [origin])
        return store

    def close(self) -> None:
        self._database.close()

    def offsets(self) -> dict[int, int]:
        return dict(self._database.execute("SELECT * FROM offsets"))

    def save(self, offsets: Mapping[int, int], expired_by: int) -> None:
        run = self._database.execute
        run("DELETE FROM ids WHERE expires <= ?", [expired_by])
        run("DELETE FROM audits WHERE at < ?", [expired_by - 2 * self.lifetimes.horizon])
        self._database.executemany("REPLACE INTO offsets VALUES (?, ?)", offsets.items())
        self._database.commit()

    def add_decisions(
        self, record: DecisionRecord, series_of: _SeriesOf, at: int, node_of: NodeOf
    ) -> Iterator[tuple[str, JoinState]]:
        """Take in those that people label. Like `add_labels`, it yields the ids with a label."""
        scores = record.own_scores or {}
        by_row = defaultdict[int, list[tuple[int, float]]](list, {row: [] for row in scores})
        for row, place, probability in sorted(record.rungs.tolist()):
            by_row[row].append((place, probability))
        rows, overrides = record.rows[list(by_row)], overrides_in(record)
        outputs, triaged = Counter[str](), Counter[str]()
        for (row, choices), columns in zip(by_row.items(), rows.tolist(), strict=True):
            id_, model = record.ids[row], record.models[row] if record.models else record.model
            stored = dict(zip(DECISION_ROW.names or (), columns, strict=True))
            stored |= {"topic": record.topic, "choices": choices, "scores": scores.get(row, b"")}
            decision = AuditedDecision(
                model, record.policy, at, **stored, chance=0, overrides=overrides[row]
            )
            state = self._state(id_).alive_at(at, self.lifetimes)
            # As with labels, a repeat counts once.
            is_new = choices and not state.displaced_by(decision, node_of)
            if is_new and (series := series_of(id_, decision)):
                outputs[series] += 1
                triaged[series] += decision.place == ROOT
            yield from self._put(id_, state.with_decision(decision, node_of))
        self._database.executemany(
            "INSERT INTO audits VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE "
            "SET outputs = outputs + excluded.outputs, triaged = triaged + excluded.triaged",
            [(name, at - at % self.step, count, triaged[name]) for name, count in outputs.items()],
        )

    def add_labels(
        self, labels: Iterable[tuple[LabelArrival, bool]]
    ) -> Iterator[tuple[str, JoinState]]:
        """Each comes with whether to keep it for a decision that has yet to arrive."""
        for (label, sent), awaited in labels:
            id_ = sent.id
            if (state := self._state(id_)) is EMPTY and not awaited:
                continue
            state = state.alive_at(label.at, self.lifetimes)
            for old in state.newest_by_rank():
                if (old.name, old.rank) == (label.name, label.rank):
                    label = structs.replace(label, at=old.at)  # It is no new evidence.
            yield from self._put(id_, state.with_label(LabelArrival(label, sent)))

    def has_label(self, id_: str, rank: Rank) -> bool:
        return any(each.rank is rank for each in self._state(id_).labels)

    def labelled(self) -> Iterator[tuple[str, JoinState]]:
        """The most recently labelled first."""
        query = "SELECT id, state FROM ids WHERE labelled_at IS NOT NULL ORDER BY labelled_at DESC"
        return ((id_, _decode(state)) for id_, state in self._database.execute(query))

    def audited(self, series: str, since: int, until: int) -> tuple[int, int]:
        """How many outputs were audited between these times, and how many went to triage."""
        query = "SELECT total(outputs), total(triaged) FROM audits "
        query += "WHERE series = ? AND at BETWEEN ? AND ?"
        outputs, triaged = self._database.execute(query, [series, since, until]).fetchone()
        return int(outputs), int(triaged)

    def first_audit(self, series: str, since: int) -> int | None:
        query = "SELECT min(at) FROM audits WHERE series = ? AND at > ?"
        first: int | None = self._database.execute(query, [series, since - self.step]).fetchone()[0]
        return first

    def _state(self, id_: str) -> JoinState:
        found = self._database.execute("SELECT state FROM ids WHERE id = ?", [id_]).fetchone()
        return _decode(found[0]) if found else EMPTY

    def _put(self, id_: str, state: JoinState) -> Iterator[tuple[str, JoinState]]:
        newest = state.label or next(iter(state.other_labels), None)
        labelled_at = newest.at if newest and state.decisions else None
        row = [id_, _encode(state), state.expires(self.lifetimes), labelled_at]
        self._database.execute("REPLACE INTO ids VALUES (?, ?, ?, ?)", row)
        if labelled_at is not None:
            yield id_, state
