"""Counts the ledger records that wait in the overview's index, in turns that give way to people.

The console reads the ledger once, and the review queues need its labels at once. Counting is
slower, and can be held up by a missing policy. So it has a thread of its own, and a backlog.
"""

import sqlite3
import time
from threading import Event

from taxoroute.console.indexer import Indexer, staleness
from taxoroute.console.overview.changes import PolicyChanges
from taxoroute.console.overview.ledger_index import LedgerIndex
from taxoroute.console.overview.requests import REQUESTS
from taxoroute.console.problems import as_clause
from taxoroute.errors import TaxorouteError
from taxoroute.figures.windows import MINUTE
from taxoroute.logs import BoundedLog
from taxoroute.policy.history import UnknownPolicyError

# Pages wait for the index's transactions, but long ones cost a decision half as much.
_PORTION_BYTES, PORTION_BYTES_WHEN_BEHIND = 32 << 10, 1 << 20
_BEHIND_SECONDS = 1
_IDLE_SECONDS, _TEND_SECONDS = 0.05, 0.5
_POLICY_SECONDS = 3  # A router may have seen a new policy a moment before the console does.
_CLOCK_SLACK = 5 * MINUTE


class LedgerBacklog:
    """`run` works in a thread of its own. Other threads read the properties."""

    def __init__(self, indexer: Indexer, ledger: LedgerIndex, changes: PolicyChanges) -> None:
        self._indexer, self._ledger, self._changes = indexer, ledger, changes
        self._current_as_of = self._next_tend = 0.0
        self._trouble: str | None = None
        self._done, self._due = 0, 0  # Records, since the figures were last whole.
        self._log = BoundedLog()
        ledger.between_records = lambda: None if self.has_figures else REQUESTS.give_way()

    @property
    def obstacle(self) -> str | None:
        indexer = self._indexer
        return self._trouble or indexer.trouble or next(iter(indexer.unreadable.values()), None)

    @property
    def has_figures(self) -> bool:
        return self._current_as_of > self._ledger.emptied_at and not self._indexer.unreadable

    @property
    def progress(self) -> float:
        return self._done / self._due if self._due else 0

    @property
    def stale_seconds(self) -> float:
        return staleness(self._current_as_of)

    def catch_up(self, timeout: float) -> bool:
        """Wait until all that the ledger holds now has been counted."""
        now = time.monotonic()
        self._indexer.catch_up(timeout)
        while self._current_as_of < now and time.monotonic() < now + timeout:
            time.sleep(_IDLE_SECONDS)
        return self._current_as_of >= now

    def run(self, stop: Event) -> None:
        while not stop.wait(_IDLE_SECONDS):
            try:
                self._work_off(stop)
                continue
            except TaxorouteError as error:
                self._trouble = as_clause(error)
            except sqlite3.Error as error:
                self._trouble = self._ledger.index.remedy(error)
            self._log.warning("the console cannot count the ledger", cause=self._trouble)
            stop.wait(1)

    def _work_off(self, stop: Event) -> None:
        """All that has been read by now."""
        as_of = self._read_as_of()
        self._done, self._due = 0, self._ledger.backlog_size()
        self._tend()
        patient_until = time.monotonic() + _BEHIND_SECONDS if self.has_figures else 0
        while self._done < self._due and (counted := self._count_portion(stop, patient_until)):
            self._done += counted
            self._trouble = None
            REQUESTS.give_way()
            self._tend()
            if stop.wait(0.001):  # The indexer may be waiting for the index.
                return
        self._current_as_of, self._trouble = as_of, None

    def _read_as_of(self) -> float:
        return 0 if self._indexer.unreadable else self._indexer.current_as_of

    def _count_portion(self, stop: Event, patient_until: float) -> int:
        size = _PORTION_BYTES if time.monotonic() < patient_until else PORTION_BYTES_WHEN_BEHIND
        deadline = time.monotonic() + _POLICY_SECONDS
        while True:
            try:
                return self._ledger.count_backlog(size)
            except UnknownPolicyError:
                if time.monotonic() > deadline or stop.wait(0.25):
                    raise

    def _tend(self) -> None:
        """Move the periods and read the policies' history, and delete some of what has expired."""
        if time.monotonic() < self._next_tend:
            return
        now = time.time_ns() // 1_000_000
        if self._ledger.extent().clock > now + _CLOCK_SLACK:
            self._current_as_of = 0
            self._indexer.start_again(self._ledger)
            raise TaxorouteError("this machine's clock was set back, so the ledger is read again")
        while not (self._ledger.advance(now) and self._changes.read_on(now)):
            REQUESTS.give_way()
        as_of = self._read_as_of()
        read_to = now - round(1000 * (time.monotonic() - as_of))
        if as_of <= self._ledger.emptied_at or self._ledger.sweep(read_to, _CLOCK_SLACK):
            self._next_tend = time.monotonic() + _TEND_SECONDS
