"""Writes a journal entry and the records that go with it in one transaction, or nothing.

Every console writes under one transactional id. To take it fences the console that had it, and
the taker then reads the journal to its end. So whoever commits has seen every entry before its own,
and what one person settled cannot be settled again, however many consoles run.
"""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from queue import Empty, SimpleQueue
from threading import Event
from typing import NamedTuple

import msgspec

from taxoroute.console.journal import Journal, JournalEntry
from taxoroute.console.problems import as_clause
from taxoroute.errors import TaxorouteError
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.outgoing import Outgoing, too_large
from taxoroute.kafka.topics import size_limit
from taxoroute.kafka.transactions import Transactions
from taxoroute.logs import log

_PATIENCE_SECONDS = 10
_RECHECK_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 2
_BATCH_BYTES = 64_000  # Hundreds of records must not take a request each.


class NotSentError(TaxorouteError):
    """Kafka did not confirm a write. To try it again is safe."""


class JournalWrite(NamedTuple):
    body: object
    """The entry's, as anything that msgspec writes as JSON."""
    records: Sequence[Outgoing] = ()
    parts: Mapping[str, object] = {}
    """More entries' bodies, by subject. Writes that share any subject take turns."""


Compose = Callable[[JournalEntry | None], JournalWrite | JournalEntry]
"""Is given the subject's newest entry. It may give that back, to write nothing, or raise.

It may be called more than once.
"""


@dataclass
class _Request:
    subject: str
    author: str
    compose: Compose
    deadline: float = field(default_factory=lambda: time.monotonic() + _PATIENCE_SECONDS)
    outcome: Future[JournalEntry] = field(default_factory=Future)
    attempt: JournalEntry | None = None


class JournalWriter:
    def __init__(self, cluster: Cluster, journal: Journal) -> None:
        self._cluster, self._journal = cluster, journal
        properties = {"batch.size": _BATCH_BYTES, "linger.ms": 2}
        self._transactions = Transactions(cluster.settings, "console.journal", properties)
        self._is_sole_writer, self._batch_bytes = False, _BATCH_BYTES
        self._requests: SimpleQueue[_Request] = SimpleQueue()
        self._limit = lru_cache(16)(self._ask_limit)

    def write(self, subject: str, author: str, compose: Compose) -> JournalEntry:
        """Return once Kafka has committed it. Raises `NotSentError`, or what `compose` raised."""
        if trouble := self._journal.trouble:
            raise NotSentError(f"Nothing was sent: {trouble}")
        request = _Request(subject, author, compose)
        self._requests.put(request)
        return request.outcome.result()

    def run(self, stop: Event) -> None:
        """Requests that wait together share a transaction, so none waits for many commits."""
        waiting: list[_Request] = []
        with closing(self._transactions):
            try:
                # At once, since a console that was killed may have left a transaction open.
                self._become_sole_writer()
            except BrokerError as error:
                log.warning("the console cannot write yet", cause=str(error))
            while waiting or not stop.is_set():
                with suppress(Empty):
                    while True:
                        waiting.append(self._requests.get(block=not waiting, timeout=0.2))
                if waiting:
                    self._serve(waiting)
                    waiting = [request for request in waiting if not request.outcome.done()]

    def _serve(self, requests: list[_Request]) -> None:
        try:
            self._become_sole_writer()
            self._commit(requests)
        except BrokerError as error:
            self._is_sole_writer = False
            self._limit.cache_clear()
            for request in requests:
                if not request.outcome.done() and time.monotonic() > request.deadline:
                    request.outcome.set_exception(_not_sent(request, error))
            if unserved := [each for each in requests if not each.outcome.done()]:
                _make_way(unserved)

    def _become_sole_writer(self) -> None:
        if not self._is_sole_writer:
            self._transactions.open()
            if not self._journal.catch_up(_RECHECK_SECONDS):
                raise BrokerError(self._journal.trouble or f"still reading {self._journal.topic}")
            self._is_sole_writer = True

    def _commit(self, requests: list[_Request]) -> None:
        """Of several on one subject only the first is taken, so that the next sees its entry."""
        taken: list[tuple[_Request, list[JournalEntry]]] = []
        subjects, outgoing = set[str](), list[Outgoing]()
        for request in requests:
            if request.subject not in subjects and (prepared := self._prepare(request)):
                entries, records = prepared
                if subjects.isdisjoint(each.subject for each in entries):
                    subjects.update(each.subject for each in entries)
                    taken.append((request, entries))
                    outgoing += records
        if not taken:
            return
        for request, entries in taken:
            request.attempt = entries[0]
        self._transactions.write(outgoing)
        self._transactions.commit([])
        try:
            self._journal.note([entry for _, entries in taken for entry in entries])
        except Exception:
            log.exception("a committed entry was not indexed")
            self._is_sole_writer = False  # So nothing more is written until it has been read back.
        for request, entries in taken:
            request.outcome.set_result(entries[0])

    def _prepare(self, request: _Request) -> tuple[list[JournalEntry], list[Outgoing]] | None:
        """None for a request that has its outcome without a write."""
        try:
            last = self._journal.get(request.subject)
            # If its own attempt is there, only the commit's answer was lost.
            write = last if last and last == request.attempt else request.compose(last)
            if isinstance(write, JournalEntry):
                request.outcome.set_result(write)
                return None
            body, records, parts = write
            with self._journal.index.transaction():  # One turn at the index, however many parts.
                earlier = list(filter(None, (last, *map(self._journal.get, parts))))
            at = max([time.time_ns() // 1_000_000, *(each.at + 1 for each in earlier)])
            entries = [
                JournalEntry(subject, at, request.author, msgspec.Raw(_encode(each)))
                for subject, each in {request.subject: body, **parts}.items()
            ]
            keys, count = [each.subject.encode() for each in entries], len(entries)
            values = list(map(_encode, entries))
            own = Outgoing([self._journal.topic] * count, values, keys, None, [0] * count)
            for each in (own, *records):
                self._check(each)
        except BrokerError:
            raise
        except Exception as error:
            request.outcome.set_exception(error)
            return None
        return entries, [own, *records]

    def _check(self, records: Outgoing) -> None:
        """A record that its topic cannot take would fail the others of its transaction too."""
        for topic, size in zip(records.topics, records.sizes(), strict=True):
            limit = self._limit(topic, time.monotonic() // _RECHECK_SECONDS)
            if size > limit:
                raise NotSentError(f"Nothing was sent: {too_large(size, topic, limit)}")
            if (
                limit < self._batch_bytes
            ):  # It applies to whole batches, which takes a new producer.
                self._batch_bytes = limit
                self._transactions.fit_batches_to(limit, far=False)
                raise BrokerError(f"{topic} takes only {limit} bytes at once")

    def _ask_limit(self, topic: str, _period: float) -> int:
        if problem := self._cluster.topic(topic).problem("Write"):
            raise NotSentError(f"Nothing was sent: {as_clause(problem)}")
        return size_limit(self._cluster.configs([topic]).get(topic, {}), self._cluster.settings)


_encode = msgspec.json.encode


def _make_way(requests: list[_Request]) -> None:
    """Two consoles fence each other until one pauses for longer than the other's write takes."""
    left = min(each.deadline for each in requests) - time.monotonic()
    waited = _PATIENCE_SECONDS - left
    time.sleep(random.uniform(0.5, 1) * max(min(waited, left / 2, _LONGEST_PAUSE_SECONDS), 0.1))


def _not_sent(request: _Request, error: BrokerError) -> NotSentError:
    if request.attempt is None:
        return NotSentError(f"Nothing was sent: {as_clause(error)}")
    return NotSentError(
        f"Kafka did not confirm this. Try again, which cannot send it twice: {as_clause(error)}"
    )
