"""The threads of one process, which live and stop together."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from threading import Event, Thread
from typing import TypeVar

from taxoroute.errors import TaxorouteError
from taxoroute.logs import log

_STOP_SECONDS = 8  # Docker waits ten before it kills.
_WAKE_SECONDS = 0.5

_T = TypeVar("_T")

Job = Callable[[Event], None]
"""Runs until the event is set."""


class Threads:
    """When one job ends, all are told to stop, and `failure` has the first cause."""

    def __init__(self, jobs: Mapping[str, Job]) -> None:
        self.stop = Event()
        self.failure: TaxorouteError | None = None
        self._threads = [
            Thread(target=self._run, args=[name, job], name=name, daemon=True)
            for name, job in jobs.items()
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def wait(self) -> None:
        """Until a job ends. Python handles a signal that another thread took only on waking."""
        while not self.stop.wait(_WAKE_SECONDS):
            pass

    def end(self) -> None:
        """Let each finish its batch. One that an outage holds up is left, as safe as a kill."""
        self.stop.set()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
            if thread.is_alive():
                log.warning("a stage did not stop in time", stage=thread.name)

    @property
    def any_alive(self) -> bool:
        return any(thread.is_alive() for thread in self._threads)

    def _run(self, name: str, job: Job) -> None:
        try:
            job(self.stop)
        except TaxorouteError as error:
            self.failure = self.failure or error
        except BaseException as error:
            log.exception("a stage died", stage=name)
            died = TaxorouteError(f"the {name} died of {type(error).__name__}: see the log")
            self.failure = self.failure or died
        finally:
            if not self.stop.is_set():
                self.failure = self.failure or TaxorouteError(f"the {name} ended unasked")
                self.stop.set()


def in_background(job: Callable[[], _T]) -> Future[_T]:
    """Unlike an executor's, its thread does not hold up a process that ends."""
    future: Future[_T] = Future()

    def run() -> None:
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)

    future.set_running_or_notify_cancel()
    Thread(target=run, daemon=True).start()
    return future
