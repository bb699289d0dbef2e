"""Questions to the index: which tickets are open, and which one a reviewer gets next."""

import time
from collections import Counter
from collections.abc import Collection
from threading import Lock
from typing import NamedTuple

import msgspec
import orjson

from taxoroute.console.index import Index
from taxoroute.console.journal import JournalEntry
from taxoroute.console.review.tables import LOSS_SECONDS, settlement_facts
from taxoroute.console.review.tickets import (
    LabelOrMove,
    Queue,
    QueuedTicket,
    Settlement,
    settlement,
)
from taxoroute.messages import Headers
from taxoroute.messages.reassignments import read_routed

MOST_COUNTED = 1000
_CLAIM_SECONDS = 120
# Reads only the tickets that fit a selection, though not in the order that they are served in.
_SIFTED = """
FROM open_counts CROSS JOIN tickets INDEXED BY sifting USING (queue, department, model)
WHERE count AND open
"""
_Record = tuple[bytes | None, bytes | None, Headers]


class Selection(NamedTuple):
    queue: Queue
    departments: Collection[str] | None = None
    """As the tickets name them."""
    model: str | None = None
    period: tuple[int, int] | None = None
    """Of their arrival."""

    def condition(self) -> tuple[str, list[object]]:
        clauses: list[tuple[str, tuple[object, ...]]] = [("queue = ?", (self.queue,))]
        if self.departments is not None:
            names = orjson.dumps(list(self.departments)).decode()
            clauses.append(("department IN (SELECT value FROM json_each(?))", (names,)))
        if self.model is not None:
            clauses.append(("model = ?", (self.model,)))
        if self.period is not None:
            clauses.append(("arrived BETWEEN ? AND ?", self.period))
        return " AND ".join(text for text, _ in clauses), [v for _, own in clauses for v in own]


class Queues:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._claims: dict[tuple[Queue, str], tuple[str, float]] = {}
        """The ticket that each browser was last given, and until when it is kept for it."""
        self._claiming = Lock()

    def ticket(self, queue: Queue, id_: str) -> QueuedTicket | None:
        for arrived, department, record in self._index.rows(
            "SELECT arrived, department, record FROM tickets JOIN records USING (queue, id)"
            " WHERE queue = ? AND id = ?",
            *(queue, id_),
        ):
            key, value, headers = msgspec.msgpack.decode(record, type=_Record)
            return QueuedTicket(queue, id_, arrived, department, key, read_routed(value, headers))
        return None

    def settlement(self, ticket: QueuedTicket) -> Settlement | None:
        with self._index.transaction() as database:
            for *_, entry, on_ledger in settlement_facts(database, ticket.queue, [ticket.id]):
                return settlement(ticket.queue, ticket.arrived, entry, on_ledger)
        return None

    def move_of(self, ticket: QueuedTicket, entry: JournalEntry | None) -> Settlement | None:
        """As `settlement` in triage, but also for an audit ticket that was never there."""
        rows = self._index.rows(
            "SELECT name, author, sent_at, covers_until FROM labels_and_moves"
            " WHERE queue = 'triage' AND id = ?",
            ticket.id,
        )
        return settlement("triage", ticket.arrived, entry, LabelOrMove(*rows[0]) if rows else None)

    def count(self, selection: Selection) -> int:
        """Within a period, counting stops just past `MOST_COUNTED`."""
        where, values = selection.condition()
        query = (
            f"SELECT count(*) FROM (SELECT 1 {_SIFTED} AND {where} LIMIT {MOST_COUNTED + 1})"
            if selection.period
            else f"SELECT total(count) FROM open_counts WHERE {where}"
        )
        return int(self._index.rows(query, *values)[0][0])

    def counts_by(self, column: str, selection: Selection) -> Counter[str]:
        """Open tickets by `department` or by `model`, whatever their age."""
        where, values = selection._replace(period=None).condition()
        query = f"SELECT {column}, sum(count) FROM open_counts WHERE count AND {where} GROUP BY 1"
        return Counter(dict(self._index.rows(query, *values)))

    def oldest_in_triage(self) -> int | None:
        query = "SELECT min(rank) FROM tickets INDEXED BY serving WHERE open AND queue = 'triage'"
        oldest: int | None = self._index.rows(query)[0][0]
        return oldest

    def losses(self, queue: Queue) -> dict[str, int]:
        """Records that `expired` while open, or were `unreadable`, if any did so lately."""
        query = "SELECT cause, count FROM losses WHERE queue = ? AND at > ?"
        return dict(self._index.rows(query, queue, time.time() - LOSS_SECONDS))

    def next(
        self, selection: Selection, browser: str, after: str | None = None
    ) -> QueuedTicket | None:
        """The first open ticket after that one, and then from the start again.

        One that another browser was just given is passed over, if there is any other.
        """
        query = "SELECT rank, id FROM tickets WHERE queue = ? AND id = ?"
        starts = self._index.rows(query, selection.queue, after) if after else []
        wanted, few = len(self._claims) + 2, self.count(selection) <= MOST_COUNTED
        ids: list[str] = []
        for start in (*starts, (-(2**63), "")):
            if len(ids) < wanted:
                ids += self._open_after(selection, start, wanted, few=few)
        if not ids:
            return None
        others = [id_ for id_ in ids if id_ != after]
        return self.ticket(selection.queue, self._claim(selection.queue, others or ids, browser))

    def _open_after(
        self, selection: Selection, start: tuple[int, str], most: int, *, few: bool
    ) -> list[str]:
        """Where many tickets fit, the next is soon met in the queue's order. A few are sorted."""
        where, values = selection.condition()
        source = _SIFTED if few else "FROM tickets INDEXED BY serving WHERE open"
        last = 2**63 - 1
        if selection.queue == "triage" and selection.period:  # There, the rank is the arrival.
            start, last = max(start, (selection.period[0], "")), selection.period[1]
        query = (
            f"SELECT id {source} AND {where} AND (rank, id) > (?, ?) AND rank <= ?"
            " ORDER BY rank, id LIMIT ?"
        )
        return [id_ for (id_,) in self._index.rows(query, *values, *start, last, most)]

    def _claim(self, queue: Queue, ids: list[str], browser: str) -> str:
        with self._claiming:
            now = time.monotonic()
            self._claims = {k: claim for k, claim in self._claims.items() if claim[1] > now}
            taken = {
                id_ for (q, by), (id_, _) in self._claims.items() if q == queue and by != browser
            }
            chosen = next((id_ for id_ in ids if id_ not in taken), ids[0])
            self._claims[queue, browser] = chosen, now + _CLAIM_SECONDS
            return chosen
