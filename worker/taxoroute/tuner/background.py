"""Where a fit runs: beside the tuner, which goes on with its work, or at once in a backtest."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from threading import Lock
from typing import Protocol, TypeVar

from taxoroute.threads import in_background

_T = TypeVar("_T")

# A router may share the process, and its cores.
_REST_PER_FIT = 4
_one_at_a_time = Lock()


class Runner(Protocol):
    def __call__(self, job: Callable[[], _T], /) -> Future[_T]: ...


def at_once(job: Callable[[], _T]) -> Future[_T]:
    future: Future[_T] = Future()
    future.set_result(job())
    return future


def in_turn(job: Callable[[], _T]) -> Future[_T]:
    """In the background, after any earlier job and the rest that follows it."""
    future: Future[_T] = Future()

    def run() -> None:
        with _one_at_a_time:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)
                time.sleep(_REST_PER_FIT * time.thread_time())

    in_background(run)
    return future
