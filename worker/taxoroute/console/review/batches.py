"""Sending many triage messages to one place, and taking that back. Each is one transaction."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from taxoroute.console.index import rows_about
from taxoroute.console.journal import UNREADABLE, Journal, JournalEntry
from taxoroute.console.journal_writer import JournalWrite, JournalWriter
from taxoroute.console.review.actions import CATCH_UP_SECONDS, ReviewActions, TooLateError
from taxoroute.console.review.queues import Queues
from taxoroute.console.review.tickets import QueuedTicket, Settlement, triage_settlement
from taxoroute.console.review.whereabouts import is_where_it_was_put
from taxoroute.console.review.writes import ReviewWrites, answer_for
from taxoroute.console.users import User
from taxoroute.errors import TaxorouteError
from taxoroute.policy import Policy

MOST_IN_BATCH = 500
MOST_BATCH_MEGABYTES = 32
"""Of records. A transaction holds each of them three times over."""
_MEMBERS = """
SELECT digest, id, department, open, length(record)
FROM messages JOIN records USING (queue, digest) WHERE queue = 'triage' AND digest IN ({})
"""
_REFUSED = """
SELECT DISTINCT digest FROM orders CROSS JOIN messages USING (digest)
WHERE queue = 'triage' AND open AND cause IS NOT NULL AND sent_at >= ? AND orders.digest IN ({})
"""


class Batch(msgspec.Struct, frozen=True, omit_defaults=True):
    """The body of a journal entry on a batch. This is a stored format (docs/formats.md)."""

    path: list[str]
    """It is empty for out of scope."""
    user: str
    sent: list[str]
    """Digests, like the next two."""
    passed_over: list[str] = []
    undone: list[str] | None = None


class SentBatch(NamedTuple):
    key: str
    at: int
    """When it was sent, or else undone."""
    batch: Batch


class Member(NamedTuple):
    digest: str
    id: str
    department: str
    is_open: bool
    size: int


def batch_subject(key: str) -> str:
    return f"batch/{key}"


def batch_in(entry: JournalEntry | None) -> SentBatch | None:
    with suppress(*UNREADABLE):
        if entry:
            key = entry.subject.partition("/")[2]
            return SentBatch(key, entry.at, msgspec.json.decode(entry.body, type=Batch))
    return None


class Batches:
    """A batch is named by a key from its form, so the same form cannot send twice."""

    def __init__(
        self,
        queues: Queues,
        journal: Journal,
        writer: JournalWriter,
        writes: ReviewWrites,
        actions: ReviewActions,
    ) -> None:
        self._queues, self._journal, self._writer = queues, journal, writer
        self._writes, self._actions = writes, actions

    def members(self, digests: Sequence[str]) -> list[Member]:
        """Those that triage still has, in the same order. No record is read."""
        with self._journal.index.transaction() as database:
            found = {row[0]: Member(*row) for row in rows_about(database, _MEMBERS, digests)}
        return [found[each] for each in digests if each in found]

    def get(self, key: str, user: User) -> SentBatch | None:
        """Only the user's own. Another console may have sent it a moment ago."""
        if not self._journal.get(batch_subject(key)):
            self._journal.catch_up(CATCH_UP_SECONDS)
        found = batch_in(self._journal.get(batch_subject(key)))
        return found if found and found.batch.user == user.id else None

    def send(
        self,
        key: str,
        members: Sequence[Member],
        gone: Sequence[str],
        node: int | None,
        user: User,
        policy: Policy,
    ) -> None:
        """Send those that are open in this console's turn to write, and note the others."""
        digests = [each.digest for each in members]
        if self._count_refused(digests, 0):  # One may just have been replayed.
            self._actions.hear_of_orders()

        def compose(last: JournalEntry | None) -> JournalWrite:
            if last:
                raise TooLateError
            messages = self._messages(digests)
            facts = self._writes.facts(messages)
            sent = {m.digest: m for m in messages if not triage_settlement(facts[m.digest])}
            others = [each for each in (*digests, *gone) if each not in sent]
            batch = Batch(answer_for(node, policy)[0], user.id, list(sent), others)
            write = self._writes.sending(list(sent.values()), node, user, policy, key)
            return write._replace(body=batch)

        with suppress(TooLateError):
            self._writer.write(batch_subject(key), user.name, compose)

    def undo(self, key: str, user: User) -> None:
        """Bring back all that nobody has moved or answered since."""
        self._actions.hear_of_orders()

        def compose(last: JournalEntry | None) -> JournalWrite:
            if (sent := batch_in(last)) is None or sent.batch.undone is not None:
                raise TooLateError
            if not (messages := self._undoable(sent)):
                raise TaxorouteError(
                    "Nothing was undone: each of these tickets has since been moved, or has left "
                    "the queue. Open a ticket's page to move it."
                )
            batch = msgspec.structs.replace(sent.batch, undone=[each.digest for each in messages])
            return self._writes.returning(messages, user, "undone", key)._replace(body=batch)

        with suppress(TooLateError):
            self._writer.write(batch_subject(key), user.name, compose)

    def undelivered(self, sent: SentBatch) -> int:
        """How many of its orders became dead letters, and have left their messages open."""
        return self._count_refused(sent.batch.sent, sent.at)

    def _count_refused(self, digests: Sequence[str], since: int) -> int:
        with self._journal.index.transaction() as database:
            return len(list(rows_about(database, _REFUSED, digests, since)))

    def _undoable(self, sent: SentBatch) -> list[QueuedTicket]:
        messages, path = self._messages(sent.batch.sent), sent.batch.path
        facts = self._writes.facts(messages)

        def is_its_own(settled: Settlement | None, digest: str) -> bool:
            if settled is None or (settled.at, settled.user) != (sent.at, sent.batch.user):
                return False
            return is_where_it_was_put(settled, facts[digest])

        return [
            each.at(path or each.routed.path[:1])
            for each in messages
            if is_its_own(triage_settlement(facts[each.digest]), each.digest)
        ]

    def _messages(self, digests: Sequence[str]) -> list[QueuedTicket]:
        with self._journal.index.transaction():  # One turn at the index, and not one for each.
            return self._queues.messages("triage", digests)
