"""Questions to the index: which tickets are open, and which one a reviewer gets next."""

import time
from collections import Counter
from collections.abc import Collection, Sequence
from threading import Lock
from typing import NamedTuple

import orjson

from taxoroute.console.index import Index
from taxoroute.console.journal import JournalEntry
from taxoroute.console.review.openness import indexed, rank_of
from taxoroute.console.review.tables import LOSS_SECONDS, routed_in, unpacked
from taxoroute.console.review.tickets import (
    MessageFacts,
    Queue,
    QueuedTicket,
    SeenOrder,
    Settlement,
)
from taxoroute.errors import TaxorouteError

MOST_COUNTED = 1000
PAGE = 10
"""How many of an id's messages are shown, and so can be sent, at once."""
LIKELIEST = "iif(blind, '', department)"
"""The department that a reviewer may be told of."""
_CLAIM_SECONDS = 120
# Reads only the tickets that fit a selection, though not in the order that they are served in.
_SIFTED = """
FROM open_counts CROSS JOIN tickets INDEXED BY sifting USING (queue, department, model, blind)
WHERE count
"""
_MESSAGES = """
FROM messages m INDEXED BY threads WHERE queue = ? AND id = ?
AND EXISTS (SELECT 1 FROM records r WHERE (r.queue, r.digest) = (m.queue, m.digest))
"""


class Selection(NamedTuple):
    queue: Queue
    departments: Collection[str] | None = None
    """As the tickets name them."""
    model: str | None = None
    period: tuple[int, int] | None = None
    """Of their arrival."""
    likeliest: Collection[str] | None = None
    """Departments, as a filter. Every ticket that awaits its audit passes it, and stays blind."""

    def condition(self) -> tuple[str, list[object]]:
        clauses: list[tuple[str, tuple[object, ...]]] = [("queue = ?", (self.queue,))]
        among = "department IN (SELECT value FROM json_each(?))"
        for clause, names in ((among, self.departments), (f"({among} OR blind)", self.likeliest)):
            if names is not None:
                clauses.append((clause, (orjson.dumps(list(names)).decode(),)))
        if self.model is not None:
            clauses.append(("model = ?", (self.model,)))
        if self.period is not None:
            clauses.append(("arrived BETWEEN ? AND ?", self.period))
        return " AND ".join(text for text, _ in clauses), [v for _, own in clauses for v in own]


class MessageCounts(NamedTuple):
    messages: int
    open: int
    newest: int


class Queues:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._claims: dict[tuple[Queue, str], tuple[str, float]] = {}
        """The ticket that each browser was last given, and until when it is kept for it."""
        self._claiming = Lock()

    def ticket(
        self, queue: Queue, id_: str, departments: Collection[str] | None = None
    ) -> QueuedTicket | None:
        """The id's oldest open message, or else the one that was settled last."""
        order = "open DESC, settled_at DESC, since, offset"
        return next(iter(self._messages(queue, id_, departments, order, 1)), None)

    def page(
        self, queue: Queue, id_: str, departments: Collection[str] | None = None, number: int = 0
    ) -> list[QueuedTicket]:
        """In the order that they came. In triage, those that are open go first."""
        order = ("open DESC, " if queue == "triage" else "") + "first, partition, offset"
        return self._messages(queue, id_, departments, order, PAGE, number * PAGE)

    def message(self, queue: Queue, digest: str) -> QueuedTicket | None:
        for id_, arrived, department, record, copies, since in self._index.rows(
            "SELECT id, arrived, department, record, max(copies, kept_copies, 1), since"
            " FROM messages JOIN records USING (queue, digest) WHERE queue = ? AND digest = ?",
            *(queue, digest),
        ):
            key, routed = routed_in(record)
            return QueuedTicket(queue, id_, arrived, department, key, routed, digest, copies, since)
        return None

    def messages(self, queue: Queue, digests: Sequence[str]) -> list[QueuedTicket]:
        return [found for each in digests if (found := self.message(queue, each))]

    def sample(self, queue: Queue, most: int) -> list[QueuedTicket]:
        """Some of its messages, open or settled."""
        rows = self._index.rows("SELECT digest FROM records WHERE queue = ? LIMIT ?", queue, most)
        return self.messages(queue, [digest for (digest,) in rows])

    def tally(self, queue: Queue, id_: str) -> dict[str, MessageCounts]:
        """An id's messages, by department."""
        query = f"SELECT department, count(*), sum(open), max(arrived) {_MESSAGES} GROUP BY 1"
        return {name: MessageCounts(*rest) for name, *rest in self._index.rows(query, queue, id_)}

    def settlement(self, message: QueuedTicket) -> Settlement | None:
        query = "SELECT settled FROM messages WHERE queue = ? AND digest = ?"
        rows = self._index.rows(query, message.queue, message.digest)
        return unpacked(rows[0][0]) if rows else None

    def last_settled(self, queue: Queue, id_: str, user: str | None = None) -> list[QueuedTicket]:
        """The messages of the id's latest settlement, or of that user's latest."""
        rows = self._index.rows(
            f"SELECT digest, settled_at {_MESSAGES} AND settled_at IS NOT NULL"
            " AND (?3 IS NULL OR settled_by = ?3) ORDER BY settled_at DESC, first, offset LIMIT ?",
            *(queue, id_, user, PAGE),
        )
        return self.messages(queue, [digest for digest, at in rows if at == rows[0][1]])

    def moves(self, message: QueuedTicket) -> MessageFacts:
        """What is known of its moves, also for an audit message that was never in triage."""
        with self._index.transaction() as database:
            for each in indexed(database, "triage", message.queue, [message.digest]):
                return each.facts
        raise TaxorouteError("Nothing was sent: the ticket has left the queue.")

    def last_refusal(self, id_: str) -> SeenOrder | None:
        """The id's latest order that became a dead letter, unless its message has moved since."""
        rows = self._index.rows(
            f"SELECT {', '.join(SeenOrder._fields)} FROM orders o WHERE id = ?"
            " AND cause IS NOT NULL"
            " AND NOT EXISTS (SELECT 1 FROM orders later WHERE later.digest = o.digest"
            " AND later.cause IS NULL AND later.sent_at >= o.sent_at)"
            " ORDER BY refused_at DESC LIMIT 1",
            id_,
        )
        return SeenOrder(*rows[0]) if rows else None

    def is_on_its_way(self, id_: str, since: int, entry: JournalEntry | None) -> bool:
        """Whether this entry, or any tool, has sent an order since then that has not failed."""
        query = "SELECT 1 FROM orders WHERE id = ? AND sent_at >= ? AND cause IS NULL LIMIT 1"
        if self._index.rows(query, id_, since):
            return True
        refused = self.last_refusal(id_)
        return entry is not None and entry.at >= max(since, (refused and refused.refused_at) or 0)

    def _messages(
        self,
        queue: Queue,
        id_: str,
        departments: Collection[str] | None,
        order: str,
        most: int,
        start: int = 0,
    ) -> list[QueuedTicket]:
        where, values = Selection(queue, departments).condition()
        query = f"SELECT digest {_MESSAGES} AND {where} ORDER BY {order} LIMIT ? OFFSET ?"
        rows = self._index.rows(query, queue, id_, *values, most, start)
        return self.messages(queue, [digest for (digest,) in rows])

    def count(self, selection: Selection) -> int:
        """Within a period, counting stops just past `MOST_COUNTED`."""
        where, values = selection.condition()
        query = (
            f"SELECT total(open) FROM (SELECT open {_SIFTED} AND {where} LIMIT {MOST_COUNTED + 1})"
            if selection.period
            else f"SELECT total(count) FROM open_counts WHERE {where}"
        )
        return int(self._index.rows(query, *values)[0][0])

    def counts_by(self, column: str, selection: Selection) -> Counter[str]:
        """Open tickets by `department`, `LIKELIEST` or `model`, whatever their age."""
        where, values = selection._replace(period=None).condition()
        query = f"SELECT {column}, sum(count) FROM open_counts WHERE count AND {where} GROUP BY 1"
        return Counter(dict(self._index.rows(query, *values)))

    def oldest_in_triage(self) -> int | None:
        query = "SELECT min(rank) FROM tickets INDEXED BY serving WHERE queue = 'triage'"
        oldest: int | None = self._index.rows(query)[0][0]
        return oldest

    def losses(self, queue: Queue) -> dict[str, int]:
        """Records that were `unreadable`, if any were so lately."""
        query = "SELECT cause, count FROM losses WHERE queue = ? AND at > ?"
        return dict(self._index.rows(query, queue, time.time() - LOSS_SECONDS))

    def next(
        self, selection: Selection, browser: str, after: str | None = None
    ) -> QueuedTicket | None:
        """The first open ticket after that one, and then from the start again.

        One that another browser was just given is passed over, if there is any other.
        """
        query = "SELECT rank, id FROM tickets WHERE queue = ? AND id = ? LIMIT 1"
        starts = self._index.rows(query, selection.queue, after) if after else []
        if after and not starts and (settled := self.ticket(selection.queue, after)):
            starts = [(rank_of(settled.queue, after, settled.since), after)]
        wanted, (source, values) = len(self._claims) + 2, self.fitting(selection)
        query = f"SELECT DISTINCT rank, id {source} AND (rank, id) > (?, ?) ORDER BY 1, 2 LIMIT ?"
        ids: list[str] = []
        for start in (*starts, (-(2**63), "")):
            if len(ids) < wanted:
                ids += [id_ for _, id_ in self._index.rows(query, *values, *start, wanted)]
        if not ids:
            return None
        others = [id_ for id_ in ids if id_ != after]
        chosen = self._claim(selection.queue, others or ids, browser)
        return self.ticket(selection.queue, chosen, selection.departments)

    def fitting(self, selection: Selection) -> tuple[str, list[object]]:
        """The FROM and WHERE of its `tickets`, for a query that takes the first by rank.

        Where many fit, they are soon met in the queue's order. A few are sorted.
        """
        where, values = selection.condition()
        few = self.count(selection) <= MOST_COUNTED
        source = _SIFTED if few else "FROM tickets INDEXED BY serving WHERE true"
        last = 2**63 - 1
        if selection.queue == "triage" and selection.period:  # No rank is after its arrival.
            last = selection.period[1]
        return f"{source} AND {where} AND rank <= ?", [*values, last]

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
