"""A time limit for the calls of Kafka's client that keep to none."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from math import ceil
from queue import SimpleQueue
from threading import Thread
from typing import Any

from confluent_kafka import KafkaError, KafkaException

_ROUND_SECONDS = 0.5
_CLOSE_SECONDS = 3

_Call = tuple[Callable[[], object], Future[None]]


class ClientThread:
    """Makes one client's calls in turn, so that it is never closed under one that hangs."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[_Call | None] = SimpleQueue()
        self._hangs = False
        Thread(target=self._serve, name="kafka-client", daemon=True).start()

    def call(self, function: Callable[[], object], seconds: float) -> None:
        """After a timeout the call goes on, and the client is fit only to be closed."""
        outcome: Future[None] = Future()
        self._calls.put((function, outcome))
        # Counted in rounds, so that a process that was suspended does not give up on waking.
        for _ in range(0 if self._hangs else ceil(seconds / _ROUND_SECONDS)):
            with suppress(TimeoutError):
                return outcome.result(_ROUND_SECONDS)
        self._hangs = True
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"no answer in {seconds:g} s"))

    def close(self, client: Any) -> None:
        """Wait a moment for it to close. One that needs longer does so by itself."""
        with suppress(KafkaException):
            self.call(client.close, _CLOSE_SECONDS)
        self._calls.put(None)

    def _serve(self) -> None:
        for function, outcome in iter(self._calls.get, None):
            try:
                function()
            except BaseException as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(None)
