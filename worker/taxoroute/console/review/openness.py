"""Gathers the facts about a message from the index, and stores whether it is open.

The topics are read in any order, so whatever arrives asks the rules of `tickets.py` again.
"""

import hashlib
import sqlite3
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import msgspec

from taxoroute.bulk_insert import insert_rows
from taxoroute.console.index import rows_about
from taxoroute.console.journal import JournalEntry
from taxoroute.console.review.tables import packed, unpacked
from taxoroute.console.review.tickets import (
    QUEUES,
    LabelOrMove,
    MessageFacts,
    Queue,
    QueuedTicket,
    SeenOrder,
    audit_settlement,
    message_subject,
    review_in,
    subject,
    triage_settlement,
)

_FACTS = """
SELECT m.digest, m.id, m.first, m.arrived, m.delivery, m.returned, m.kept_settled, m.kept_upto,
    EXISTS (SELECT 1 FROM records r WHERE (r.queue, r.digest) = (m.queue, m.digest)),
    CASE WHEN m.shared THEN 1 ELSE EXISTS (
        SELECT 1 FROM messages o INDEXED BY threads
        WHERE (o.queue, o.id) = (m.queue, m.id) AND o.digest != m.digest
    ) OR EXISTS (
        SELECT 1 FROM orders o
        WHERE o.id = m.id AND o.digest != m.digest AND o.delivery != m.delivery
    ) END,
    j.subject, j.at, j.author, j.body, l.name, l.author, l.sent_at, l.covers_until
FROM messages m
LEFT JOIN journal j ON j.subject = coalesce(
    (SELECT subject FROM journal WHERE ?1 = 'triage' AND subject = 'message/' || m.digest),
    ?1 || '/' || m.id
)
LEFT JOIN labels_and_moves l ON l.queue = ?1 AND l.id = m.id
WHERE m.queue = ?2 AND m.digest IN ({})
"""
_ORDERS = f"""
SELECT digest, {", ".join(SeenOrder._fields)} FROM orders WHERE digest IN ({{}})
ORDER BY sent_at, partition, offset
"""
_ALL_OF_IDS = "SELECT digest FROM messages INDEXED BY threads WHERE queue = ? AND id IN ({})"
_LONE_OF_IDS = (
    "SELECT digest FROM messages INDEXED BY lone WHERE NOT shared AND queue = ? AND id IN ({})"
)
_ENTRY = "SELECT subject, at, author, body FROM journal WHERE subject = ?"
_REVIEWED_WHOLE = "SELECT subject FROM journal WHERE subject IN ({})"
_LATER_IN_ITS_BATCH = """
SELECT 1 FROM messages m JOIN messages o INDEXED BY threads ON (o.queue, o.id) = (m.queue, m.id)
WHERE (m.queue, m.digest) = (?, ?) AND m.arrived IN (o.first, o.arrived)
    AND (o.arrived, o.partition, o.offset) > (m.arrived, m.partition, m.offset)
LIMIT 1
"""
_SETTLED_OF_IDS = """
SELECT digest FROM messages INDEXED BY threads WHERE queue = ? AND open = 0 AND id IN ({})
"""
# To set a column rewrites each index that has it, even if its value stays.
_STORE = """
UPDATE messages SET (open, since, upto, settled, settled_at, settled_by, shared)
    = (?1, ?2, ?3, ?4, ?5, ?6, ?7)
WHERE queue = ?8 AND digest = ?9
    AND (open, since, upto, settled, settled_at, settled_by, shared)
        IS NOT (?1, ?2, ?3, ?4, ?5, ?6, ?7)
"""
# An open message keeps its turn with the keeper, however often a copy of it comes.
_MAKE_DUE = """
UPDATE messages SET due = ?1
WHERE queue = 'triage' AND (open AND due <= ?1) IS NOT true AND digest IN ({})
"""
_OPEN = """
SELECT id, department, model, min(since), count(*) FROM messages INDEXED BY threads
WHERE queue = ? AND open = 1 AND id IN ({}) GROUP BY 1, 2, 3 ORDER BY 4
"""
_LISTED = "SELECT id FROM tickets WHERE queue = ? AND id IN ({})"
_LISTED_ROWS = "SELECT * FROM tickets WHERE queue = ? AND id IN ({})"
_UNLIST = "DELETE FROM tickets WHERE (queue, id, department, model) = (?, ?, ?, ?)"


class IndexedMessage(NamedTuple):
    digest: str
    id: str
    first: int
    has_record: bool
    shared: bool
    facts: MessageFacts


def on_reviews(database: sqlite3.Connection, subjects: list[str]) -> None:
    """For the journal to call with the subjects that changed."""
    parts = [each.partition("/") for each in subjects]
    for queue in QUEUES:
        ids = [id_ for kind, _, id_ in parts if kind == queue]
        reconsider(database, queue, [], _column(database, _ALL_OF_IDS, queue, ids))
    digests = [digest for kind, _, digest in parts if kind == "message"]
    reconsider(database, "triage", [], digests)


def reconsider(
    database: sqlite3.Connection, queue: Queue, ids: Sequence[str], digests: Sequence[str] = ()
) -> None:
    """Ask about `digests`, and about those messages of `ids` that the ledger can settle."""
    in_triage = queue == "triage"
    digests = [*digests, *_column(database, _LONE_OF_IDS if in_triage else _ALL_OF_IDS, queue, ids)]
    if in_triage:  # A review of a whole id may turn out to have been of a later message.
        id_of = {subject(queue, id_): id_ for id_ in ids}
        reviewed = [id_of[each] for (each,) in rows_about(database, _REVIEWED_WHOLE, list(id_of))]
        digests += _column(database, _SETTLED_OF_IDS, queue, reviewed)
    rows, touched = [], set()
    for digest, id_, first, has_record, shared, facts in indexed(database, queue, queue, digests):
        if in_triage:
            settled = triage_settlement(facts)
        else:
            settled = audit_settlement(facts.arrived, facts.entry, facts.on_ledger)
        has_left = facts.returned or facts.entry or facts.orders or facts.kept
        since = max(first, facts.arrived) if has_left and not facts.refused else first
        state = has_record and not settled, since, facts.upto, packed(settled)
        by = (settled.at, settled.user) if settled else (None, None)
        rows.append((*state, *by, shared, queue, digest))
        touched.add(id_)
    database.executemany(_STORE, rows)
    if in_triage:
        list(rows_about(database, _MAKE_DUE, digests, time.time_ns() // 1_000_000))
    list_tickets(database, queue, touched)


def indexed(
    database: sqlite3.Connection, rule: Queue, queue: Queue, digests: Sequence[str]
) -> Iterator[IndexedMessage]:
    """A queue's messages, with the facts that either queue's rule goes by."""
    digests = list(set(digests))
    orders = orders_about(database, digests if rule == "triage" else [])
    for row in rows_about(database, _FACTS, digests, rule, queue):
        digest, id_, first, arrived, delivery, returned, kept, upto, has_record, shared = row[:10]
        about, at, author, body, *said = row[10:]
        entry = about and JournalEntry(about, at, author, msgspec.Raw(body))
        is_of_several = shared and about == subject("triage", id_)
        if is_of_several and _was_hidden(database, queue, digest, arrived, entry):
            entry = None
        is_said = said[-1] is not None and not (shared and rule == "triage")
        on_ledger = LabelOrMove(*said) if is_said else None
        known = entry, unpacked(kept), upto, orders[digest], on_ledger
        facts = MessageFacts(arrived, delivery, returned, *known, queue == "triage")
        yield IndexedMessage(digest, id_, first, has_record, shared, facts)


def facts_about(
    database: sqlite3.Connection, messages: Sequence[QueuedTicket]
) -> dict[str, MessageFacts]:
    """Their moves, by digest: as triage knows them, or else the audit, or else the journal."""
    found: dict[str, MessageFacts] = {}
    for queue in QUEUES:
        wanted = [each.digest for each in messages if each.digest not in found]
        found |= {each.digest: each.facts for each in indexed(database, "triage", queue, wanted)}
    for each in (each for each in messages if each.digest not in found):
        rows = database.execute(_ENTRY, [message_subject(each.digest)])
        entry = next((JournalEntry(s, at, by, msgspec.Raw(body)) for s, at, by, body in rows), None)
        orders = orders_about(database, [each.digest])[each.digest]
        known = entry, None, 0, orders, None
        found[each.digest] = MessageFacts(each.arrived, None, False, *known, is_in_triage=False)
    return found


def _was_hidden(
    database: sqlite3.Connection, queue: Queue, digest: str, arrived: int, entry: JournalEntry
) -> bool:
    """Earlier releases reviewed a whole id, but showed and delivered only its newest message.

    An older one is settled only by an order of its own.
    """
    review = review_in(entry)
    if review is None or arrived > review.upto:
        return False
    return arrived < review.upto or any(database.execute(_LATER_IN_ITS_BATCH, (queue, digest)))


def orders_about(
    database: sqlite3.Connection, digests: Sequence[str]
) -> defaultdict[str, list[SeenOrder]]:
    found = defaultdict(list)
    for digest, *columns in rows_about(database, _ORDERS, digests):
        found[digest].append(SeenOrder(*columns))
    return found


def list_tickets(database: sqlite3.Connection, queue: Queue, changed: Collection[str]) -> None:
    """Triage counts messages. The audit sample counts ids, since each takes one label."""
    ids, rows, oldest = sorted(set(changed)), [], dict[str, int]()
    blind = set(ids if queue == "audit" else _column(database, _LISTED, "audit", ids))
    for id_, department, model, since, count in rows_about(database, _OPEN, ids, queue):
        if queue == "triage" or id_ not in oldest:
            rank = rank_of(queue, id_, oldest.setdefault(id_, since))
            counted = count if queue == "triage" else 1
            rows.append((queue, id_, department, model, id_ in blind, rank, since, counted))
    listed = set(rows_about(database, _LISTED_ROWS, ids, queue))
    database.executemany(_UNLIST, [row[:4] for row in listed.difference(rows)])
    new = [row for row in rows if row not in listed]
    insert_rows(database, "INSERT INTO tickets VALUES {}", "(?, ?, ?, ?, ?, ?, ?, ?)", new)
    if queue == "audit":
        list_tickets(database, "triage", _column(database, _LISTED, "triage", ids))


def rank_of(queue: Queue, id_: str, since: int) -> int:
    """Triage is served oldest first, and the audit sample in an order that only the id decides."""
    if queue == "triage":
        return since
    return int.from_bytes(hashlib.blake2b(id_.encode(), digest_size=7).digest())


def _column(
    database: sqlite3.Connection, query: str, queue: Queue, ids: Sequence[str]
) -> list[str]:
    return [value for (value,) in rows_about(database, query, ids, queue)]
