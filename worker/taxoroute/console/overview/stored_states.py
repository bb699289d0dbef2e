"""Each id's state and its mistakes in the overview's index, for one portion of the ledger.

They are read and written once a portion, and in the order of their ids, which halves SQLite's work.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping

from taxoroute.bulk_insert import insert_rows
from taxoroute.console.index import rows_about
from taxoroute.console.overview.pairs import PairCounter
from taxoroute.figures.running_totals import Pending
from taxoroute.figures.states import StoredState, decode_state, id_in, state_keys
from taxoroute.ledger import LabelRecord, LedgerRecord
from taxoroute.ledger.join import Lifetimes

TABLES = """
CREATE TABLE states (id TEXT UNIQUE, expires INTEGER, state BLOB, shadow_only_at INTEGER);
CREATE INDEX shadow_only ON states (shadow_only_at, id) WHERE shadow_only_at IS NOT NULL;
CREATE INDEX expiring_states ON states (expires);
CREATE TABLE mistakes (
    confusion BLOB, at INTEGER, id TEXT, model TEXT, expires INTEGER, confidence REAL,
    UNIQUE (confusion, at, id, model)
);
CREATE INDEX expiring_mistakes ON mistakes (expires);
"""
_PUT = """
INSERT INTO states VALUES {} ON CONFLICT DO UPDATE
SET expires = excluded.expires, state = excluded.state, shadow_only_at = excluded.shadow_only_at
"""
_MistakeKey = tuple[bytes, int, str, str]


class StoredStates:
    """The store that `RunningJoin` asks."""

    def __init__(
        self, database: sqlite3.Connection, lifetimes: Lifetimes, records: Iterable[LedgerRecord]
    ) -> None:
        self._database, self._lifetimes = database, lifetimes
        ids = set[str]()
        for each in records:
            ids.update([e.id for e in each.labels] if isinstance(each, LabelRecord) else each.ids)
        query = "SELECT id, state FROM states WHERE id IN ({})"
        found = dict(rows_about(database, query, sorted(ids)))
        self._stored: dict[bytes, bytes] = dict(zip(state_keys(found), found.values(), strict=True))
        self._mistakes: dict[_MistakeKey, tuple[int, float] | None] = {}

    def encoded_states(self, keys: list[bytes]) -> list[bytes | None]:
        return list(map(self._stored.get, keys))

    def is_unrouted(self, id_: str, unsaved: Mapping[bytes, bytes]) -> bool:
        [key] = state_keys([id_])
        found = unsaved.get(key) or self._stored.get(key)
        return bool(found and decode_state(found).shadow_only)

    def replace_examples(self, id_: str, old: StoredState, new: StoredState) -> None:
        self._mistakes.update((key, None) for key, _ in self._mistakes_of(id_, old))
        self._mistakes.update(self._mistakes_of(id_, new))

    def save(self, unsaved: Mapping[bytes, bytes], counter: PairCounter, pairs: Pending) -> None:
        """While each state is decoded, it also counts the ids that two models answered."""
        rows, lifetimes = [], self._lifetimes
        for key in sorted(unsaved, key=bytes.hex):  # Python sorts text faster than bytes.
            state = decode_state(encoded := unsaved[key])
            # For `bytes` and None, the driver would first look for an adapter.
            shadow_only_at = state.shadow_only[1] if state.shadow_only else 0
            rows.append((id_in(key), state.expires(lifetimes), bytearray(encoded), shadow_only_at))
            # An id loses a decision only when that expires, and then its pairs leave by themselves.
            if len(state.decisions) > 1:
                if key in self._stored:
                    counter.count(pairs, decode_state(self._stored[key]), -1)
                counter.count(pairs, state, 1)
        insert_rows(self._database, _PUT, "(?, ?, ?, nullif(?, 0))", rows)
        self._database.executemany(
            "DELETE FROM mistakes WHERE (confusion, at, id, model) = (?, ?, ?, ?)",
            [key for key, rest in self._mistakes.items() if not rest],
        )
        mistakes = [(*key, *rest) for key, rest in self._mistakes.items() if rest]
        query = "REPLACE INTO mistakes VALUES {}"
        insert_rows(self._database, query, "(?, ?, ?, ?, ?, ?)", mistakes)

    def _mistakes_of(
        self, id_: str, state: StoredState
    ) -> Iterator[tuple[_MistakeKey, tuple[int, float]]]:
        for confusion, at, each in state.confusions():
            expires = each.at + self._lifetimes.horizon
            yield (confusion, at, id_, each.model), (expires, each.confidence)
