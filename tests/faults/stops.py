"""Watches from outside for how long each input partition goes without being routed."""

import time
from contextlib import contextmanager
from threading import Event, Lock, Thread
from typing import NamedTuple

from tests.support.coordinators import group_offsets
from tests.support.offsets import INPUTS
from tests.support.waiting import wait_for

LOOK_EVERY = 0.5


class Stop(NamedTuple):
    seconds: float
    partition: str

    def __str__(self):
        return f"{self.seconds:.0f} s on {self.partition}"


class Stops:
    """A context manager, which fails if any stop lasts over `limit` seconds.

    A partition is stopped until the routers commit an offset beyond all before it. So the load
    must keep feeding every partition for as long as this watches.
    """

    def __init__(self, system, load, limit):
        self._system, self._limit = system, limit
        counts = system.topics()
        inputs = map(system.topic, [*INPUTS, *(["reassignments"] if load.people else [])])
        self._reached = {(topic, n): 0 for topic in inputs for n in range(counts[topic])}
        self._moved = dict.fromkeys(self._reached, time.monotonic())
        self._looking, self._ended = Lock(), Event()
        self._thread = Thread(target=self._watch, daemon=True)
        self.longest = Stop(0, "no partition")

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure:
                self.wait_until_all_move()  # A stop that has begun may yet be the longest.
        finally:
            self._ended.set()
            self._thread.join()

    @property
    def present(self):
        """For how many seconds the partition that has waited longest has been stopped."""
        return time.monotonic() - min(self._moved.values())

    def check(self):
        assert self._thread.is_alive(), "the watch has ended"
        assert self.longest.seconds <= self._limit, f"routing stopped for {self.longest}"

    def wait_for(self, condition, what=None, **options):
        """Like `wait_for`, but it ends as soon as a stop is too long."""

        def checked():
            self.check()
            return condition()

        return wait_for(checked, what or "a condition", **options)

    def wait_until_all_move(self):
        """Twice, since the first move may be of a commit that was already under way."""
        for _ in range(2):
            self._wait_for_moves_after(time.monotonic())

    def _wait_for_moves_after(self, moment):
        def moved():
            return min(self._moved.values()) > moment

        self.wait_for(moved, "every input partition to be routed", timeout=2 * self._limit)

    @contextmanager
    def excused(self):
        """For while no router runs. Every partition's clock starts again afterwards."""
        with self._looking:
            yield
            self._moved = dict.fromkeys(self._moved, time.monotonic())

    def _watch(self):
        while not self._ended.wait(LOOK_EVERY):
            with self._looking:
                self._look()

    def _look(self):
        offsets = group_offsets(self._system.bootstrap, f"{self._system.app_id}.router")
        now = time.monotonic()
        for place, reached in self._reached.items():
            stop = Stop(now - self._moved[place], "{}[{}]".format(*place))
            self.longest = max(self.longest, stop)
            if offsets.get(place, 0) > reached:
                self._reached[place], self._moved[place] = offsets[place], now
