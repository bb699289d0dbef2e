"""Lets the overview's work give way to the people who are waiting for a page."""

import time
from threading import Condition, get_ident

_TURN_SECONDS, _YIELD_SECONDS = 0.01, 0.1


class Requests:
    """The requests that are being answered. They share one interpreter with the index's work."""

    def __init__(self) -> None:
        self._threads: set[int] = set()
        self._changed = Condition()
        self._turn_ends = 0.0

    def begin(self) -> None:
        with self._changed:
            self._threads.add(get_ident())

    def end(self) -> None:
        with self._changed:
            self._threads.discard(get_ident())
            self._changed.notify_all()

    def give_way(self) -> None:
        """After a turn's work, wait until they are answered, but not so long as to starve."""
        if self._threads and time.monotonic() > self._turn_ends:
            with self._changed:
                self._changed.wait_for(lambda: not self._threads, _YIELD_SECONDS)
            self._turn_ends = time.monotonic() + _TURN_SECONDS


REQUESTS = Requests()
