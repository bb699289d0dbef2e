"""Each person's latest answers. The journal's own table forgets one that another has replaced."""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from taxoroute.console.journal import Journal, JournalEntry
from taxoroute.console.review.batches import SentBatch, batch_in
from taxoroute.console.review.tickets import Queue, Settlement, review_in, reviewed

MOST_ANSWERS = 50
TABLES = """
CREATE TABLE answers (
    user TEXT, subject TEXT, at INTEGER, author TEXT, body BLOB, PRIMARY KEY (user, subject)
);
CREATE INDEX latest_answers ON answers (user, at);
"""
_MOST_KEPT = 10 * MOST_ANSWERS  # An answer has an entry for each of its messages.
_PUT = """
INSERT INTO answers VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
SET (at, author, body) = (excluded.at, excluded.author, excluded.body) WHERE excluded.at > at
"""
_TRIM = """
DELETE FROM answers WHERE user = ?1
AND at < (SELECT at FROM answers WHERE user = ?1 ORDER BY at DESC LIMIT 1 OFFSET ?2)
"""
_LATEST = """
SELECT subject, a.at, a.author, a.body FROM answers a JOIN journal USING (subject)
WHERE user = ? ORDER BY a.at DESC, subject
"""


class Answer(NamedTuple):
    """About one ticket."""

    queue: Queue
    """A move is triage's, though the ticket may never have been there."""
    id: str
    given: Settlement
    digests: list[str]
    """Of the messages that it moved or closed."""


def note_answers(database: sqlite3.Connection, entries: Sequence[JournalEntry]) -> None:
    """For the journal to call with all that it reads."""
    rows = [
        (user, each.subject, each.at, each.author, bytes(each.body))
        for each in entries
        if (user := _user_of(each))
    ]
    database.executemany(_PUT, rows)
    database.executemany(_TRIM, {(row[0], _MOST_KEPT) for row in rows})


def recent_answers(journal: Journal, user: str) -> list[Answer | SentBatch]:
    """The newest first."""
    found: list[Answer | SentBatch] = []
    for subject, at, author, body in journal.index.rows(_LATEST, user):
        entry = JournalEntry(subject, at, author, msgspec.Raw(body))
        if not (answer := batch_in(entry) if subject.startswith("batch/") else _answer_in(entry)):
            continue
        last = found[-1] if found else None
        if isinstance(last, Answer) and isinstance(answer, Answer) and last[:3] == answer[:3]:
            last.digests.extend(answer.digests)
        else:
            found.append(answer)
    return found[:MOST_ANSWERS]


def _user_of(entry: JournalEntry) -> str | None:
    """None for an entry that is no answer by itself."""
    if entry.subject.startswith("batch/"):
        sent = batch_in(entry)
        return sent.batch.user if sent and sent.batch.sent else None
    review = review_in(entry)
    return review.user if review and not review.batch else None


def _answer_in(entry: JournalEntry) -> Answer | None:
    kind, _, name = entry.subject.partition("/")
    review, given = review_in(entry), reviewed(entry)
    if review is None or given is None:
        return None
    if kind == "message":
        return Answer("triage", review.id, given, [name]) if review.id else None
    return Answer("audit" if kind == "audit" else "triage", name, given, [])
