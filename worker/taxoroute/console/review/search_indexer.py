"""Reads the queues' messages for the search: their words, their scores, and a row's text.

It works apart from the followers, so that neither it nor a Schema Registry holds up a queue.
"""

import hashlib
import sqlite3
import time
from collections.abc import Callable, Mapping
from threading import Condition, Event
from typing import Any, NamedTuple
from zlib import crc32

import msgspec

from taxoroute.console.index import Index
from taxoroute.console.problems import as_clause
from taxoroute.console.review.content import Content, all_fields, chosen_fields
from taxoroute.console.review.tables import WORDS, routed_in
from taxoroute.console.review.tickets import Candidate, Queue, candidates_of
from taxoroute.console.review.words import searchable
from taxoroute.messages.reassignments import RoutedRecord
from taxoroute.messages.rejects import BadMessageError
from taxoroute.policy import Policy
from taxoroute.registry import RegistryError

_BATCH, _BATCH_BYTES, _BATCH_SECONDS = 200, 1 << 20, 1
_IDLE_SECONDS, _RETRY_SECONDS, _PATIENCE_SECONDS = 0.25, 1, 0.1
_GLIMPSE = 1000
_TIMES, _IN_ONE_MS = 1 << 42, 1 << 20
_UNREAD = """
SELECT queue, digest, since, department, record
FROM messages INDEXED BY reading LEFT JOIN records USING (queue, digest)
WHERE unread IS NOT NULL ORDER BY unread, since, offset LIMIT ?
"""
_UNSEARCHABLE = """
SELECT count(*) FROM messages INDEXED BY reading WHERE unread IS NOT NULL AND number IS NULL
"""
_CLAIM = "UPDATE messages SET unread = ? WHERE queue = ? AND digest = ?"
_CLAIMED = "SELECT queue, digest, number FROM messages INDEXED BY reading WHERE unread = ?"
_LAST_NUMBER = "SELECT max(number) FROM messages WHERE number BETWEEN ? AND ?"
_READ = """
UPDATE messages SET (unread, number, leaf1, score1, leaf2, score2, leaf3, score3)
    = (NULL, ?, ?, ?, ?, ?, ?, ?)
WHERE queue = ? AND digest = ?
"""
_NO_SCORE = None, 0.0


class Glimpse(msgspec.Struct, array_like=True):
    """What a list shows of a message."""

    top: Candidate | None = None
    texts: list[str] = []
    blind_texts: list[str] | None = None
    """Where they differ."""

    @property
    def texts_when_blind(self) -> list[str]:
        return self.texts if self.blind_texts is None else self.blind_texts


class _Unread(NamedTuple):
    queue: Queue
    digest: str
    since: int
    department: str
    record: bytes | None


class _Reading(NamedTuple):
    words: str
    glimpse: str
    scores: list[float | None]


def numbers_between(queue: Queue, period: tuple[int, int] | None) -> tuple[int, int]:
    """Messages are numbered by queue and age, so the oldest hits are the first that FTS5 gives."""
    start, end = (min(max(each, 0), _TIMES - 1) for each in period or (0, _TIMES))
    base = 0 if queue == "triage" else _TIMES
    return (base + start) * _IN_ONE_MS, (base + end + 1) * _IN_ONE_MS - 1


class SearchIndexer:
    """`run` works in a thread of its own."""

    def __init__(
        self, index: Index, pointers: Mapping[str, str], message_of: Callable[[RoutedRecord], Any]
    ) -> None:
        self.trouble: str | None = None
        self._index, self._pointers, self._message_of = index, pointers, message_of
        self._policy: Policy | None = None
        self._current_as_of = 0.0
        self._wanted, self._advanced = Event(), Condition()
        self._forget_other_fields()

    def unsearchable(self) -> int:
        """How many messages a search would miss, after a moment's wait for the latest few."""
        now = time.monotonic()
        count: int = self._index.rows(_UNSEARCHABLE)[0][0]
        if 0 < count <= _BATCH and not self.trouble:
            self._wanted.set()
            with self._advanced:
                if self._advanced.wait_for(lambda: self._current_as_of >= now, _PATIENCE_SECONDS):
                    return 0
        return count

    def run(self, policy_once_loaded: Callable[[], Policy | None], stop: Event) -> None:
        while not stop.is_set():
            self._wanted.clear()
            try:
                has_more = (policy := policy_once_loaded()) and self.read_some(policy)
            except sqlite3.Error as error:
                self.trouble = self._index.remedy(error)
            if self.trouble:
                stop.wait(_RETRY_SECONDS)
            else:  # Pages and reviews wait for the index too.
                self._wanted.wait(0.005 if has_more else _IDLE_SECONDS)

    def read_some(self, policy: Policy) -> bool:
        """Whether there may be more. One that cannot be read yet goes to the end of the line."""
        if policy is not self._policy and not self._pointers:
            self._read_again_if_changed(policy)
        began, claim = time.monotonic(), time.time_ns()
        batch, has_more = self._claimed(claim)
        readings, trouble = dict[_Unread, _Reading | None](), None
        for each in batch:
            try:
                readings[each] = self._reading(each.record, policy) if each.record else None
            except RegistryError as error:
                trouble = as_clause(error)
            if time.monotonic() - began > _BATCH_SECONDS:
                has_more = True
                break
        if readings:
            self._store(readings, claim)
        self.trouble = trouble
        if not (has_more or trouble):
            with self._advanced:
                self._current_as_of = began
                self._advanced.notify_all()
        return has_more

    def _claimed(self, claim: int) -> tuple[list[_Unread], bool]:
        """A trigger takes the claim away from a message that changes while it is read."""
        batch, size = [], 0
        with self._index.transaction() as database:
            for each in map(_Unread._make, database.execute(_UNREAD, [_BATCH])):
                batch.append(each)
                if (size := size + len(each.record or b"")) > _BATCH_BYTES:
                    break
            database.executemany(_CLAIM, [(claim, each.queue, each.digest) for each in batch])
        return batch, len(batch) == _BATCH or size > _BATCH_BYTES

    def _reading(self, record: bytes, policy: Policy) -> _Reading:
        _, routed = routed_in(record)
        try:
            shown, blind = self._texts(self._message_of(routed), policy)
        except BadMessageError:  # Its page says why, and its id still finds it.
            shown, blind = [], []
        candidates = candidates_of(routed)[:3]
        scores = [(crc32(repr(each.path).encode()), each.confidence) for each in candidates]
        glimpse = Glimpse(
            next(iter(candidates), None),
            _beginning(shown),
            None if blind == shown else _beginning(blind),
        )
        return _Reading(
            searchable([routed.id, *blind], (each for each in shown if each not in blind)),
            msgspec.json.encode(glimpse).decode(),
            [part for score in [*scores, *[_NO_SCORE] * 3][:3] for part in score],
        )

    def _texts(self, message: Any, policy: Policy) -> tuple[list[str], list[str]]:
        """All that its page shows, and what it shows while the ticket awaits its audit."""
        if self._pointers:
            chosen = [each.text for each in chosen_fields(message, self._pointers).fields]
            return chosen, chosen
        shown, blind = (all_fields(message, policy, blind=each) for each in (False, True))
        return _gist_first(shown), _gist_first(blind)

    def _store(self, readings: Mapping[_Unread, _Reading | None], claim: int) -> None:
        with self._index.transaction() as database:
            old = {(queue, digest): n for queue, digest, n in database.execute(_CLAIMED, [claim])}
            words, read, last = [], list[tuple[object, ...]](), dict[int, int]()
            unchanged = {each: found for each, found in readings.items() if each[:2] in old}
            for (queue, digest, since, *_), reading in unchanged.items():
                if reading is None:
                    read.append((None, *_NO_SCORE * 3, queue, digest))
                    continue
                first, end = numbers_between(queue, ((since or 0) % _TIMES,) * 2)
                if first not in last:
                    [(taken,)] = database.execute(_LAST_NUMBER, (first, end))
                    last[first] = taken or first
                last[first] += 1
                words.append((last[first], reading.words, reading.glimpse))
                read.append((last[first], *reading.scores, queue, digest))
            replaced = sorted((number,) for each in unchanged if (number := old[each[:2]]))
            departments = {(each.department,) for each in unchanged}
            database.executemany(_READ, read)
            database.executemany("INSERT OR IGNORE INTO departments VALUES (?)", departments)
            # FTS5 writes a segment each time that the numbers fall.
            database.executemany("DELETE FROM words WHERE rowid = ?", replaced)
            database.executemany(
                "INSERT INTO words (rowid, text, glimpse) VALUES (?, ?, ?)", sorted(words)
            )

    def _forget_other_fields(self) -> None:
        """Before any page is served, since a field may have been hidden."""
        fields = repr(list(self._pointers.values()))
        with self._index.transaction() as database:
            query = "UPDATE read_under SET fields = ?1 WHERE fields IS NOT ?1"
            if database.execute(query, [fields]).rowcount:
                database.execute("UPDATE messages SET (number, unread) = (NULL, 0)")
                database.execute("DROP TABLE words")
                database.execute(WORDS)

    def _read_again_if_changed(self, policy: Policy) -> None:
        """The layout and the classes decide what is shown. The old words serve meanwhile."""
        basis = repr((policy.spec.input, sorted(policy.names.exact)))
        digest = hashlib.sha256(basis.encode()).hexdigest()
        if self._index.rows("SELECT 1 FROM read_under WHERE policy != ?", digest):
            for start in map("{:02x}".format, range(256)):  # In parts, so that nobody waits long.
                with self._index.transaction() as database:
                    database.execute(
                        "UPDATE messages SET unread = 1 WHERE queue IN ('triage', 'audit')"
                        " AND digest BETWEEN ?1 AND ?1 || 'g' AND unread IS NULL",
                        [start],
                    )
                time.sleep(0.001)
        with self._index.transaction() as database:
            database.execute("UPDATE read_under SET policy = ?", [digest])
        self._policy = policy


def _gist_first(content: Content) -> list[str]:
    """Then the other prose, and last what is only a code or a figure."""
    gist, texts = content.gist, (each.text for each in content.fields)
    return sorted(texts, key=lambda text: (text != gist, " " not in text))


def _beginning(texts: list[str]) -> list[str]:
    kept, room = [], _GLIMPSE
    for text in texts:
        if short := " ".join(text[:room].split()):
            kept.append(short)
            room -= len(short)
    return kept
