"""The scorer in a process of its own, so that it and the router each have a core.

The worker stays the one that is probed, scraped and signalled. It asks `answering`, the other end
of a pipe, for what it needs to know. Neither process outlives the other.
"""

import os
import signal
import time
from collections.abc import Iterator, Mapping
from multiprocessing import Pipe
from threading import Event, Lock
from typing import Any, TypeVar

import msgspec
from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.registry import Collector

from taxoroute.errors import TaxorouteError
from taxoroute.health import Health
from taxoroute.hierarchy.paths import NamePath
from taxoroute.scorer.answering import Answer, Family, Subject, answer_until_closed
from taxoroute.scorer.confusions import Confusions
from taxoroute.settings import Settings

_T = TypeVar("_T")
_POLL_SECONDS = 0.1
_ADDITIVE = ("process_cpu_seconds", "process_resident_memory", "process_virtual_memory")


class ScorerProcess(Collector):
    """A stage. Make it before any thread or Kafka client, which a fork could not take along."""

    name = "scorer"

    def __init__(self, settings: Settings) -> None:
        self.health = Health()
        self._asking = Lock()
        self._pipe, far_end = Pipe()
        if not (pid := os.fork()):
            try:
                self._pipe.close()
                # A terminal signals both processes, and only the worker may begin the shutdown.
                for number in (signal.SIGINT, signal.SIGTERM):
                    signal.signal(number, signal.SIG_IGN)
                answer_until_closed(settings, far_end)
            finally:
                os._exit(1)
        far_end.close()
        self._pid, self._ending = pid, ""
        self._usage = [
            ProcessCollector(pid=each, registry=None) for each in (os.getpid, lambda: pid)
        ]

    def start(self, registry: CollectorRegistry) -> None:
        """Raises as `Scorer` does. The `process_*` series come with the scorer's."""
        self._check("start")
        registry.register(self)

    def run(self, stop: Event) -> None:
        while not stop.wait(_POLL_SECONDS):
            self._check("health")
        while self._check("stop").running:
            time.sleep(_POLL_SECONDS / 5)

    def close(self) -> None:
        """If the scorer has not stopped by now, this is as safe as any crash."""
        if not self._ending:
            os.kill(self._pid, signal.SIGKILL)
            self._ending = _how_it_ended(os.waitpid(self._pid, 0)[1])

    def status(self) -> dict[str, Any]:
        return self._value(dict[str, Any], "status")

    def lag(self) -> dict[tuple[str, int], int]:
        return self._value(dict[tuple[str, int], int], "lag")

    def confusions(
        self, model: str, window: str, wrong: Mapping[NamePath, int], most: int
    ) -> Confusions:
        return self._value(Confusions, "confusions", model, window, dict(wrong), most)

    def collect(self) -> Iterator[Metric]:
        for name, documentation, kind, samples in self._value(list[Family], "metrics"):
            metric = Metric(name, documentation, kind)
            for sample in samples:
                metric.add_sample(*sample)
            yield metric
        own, scorers = (each.collect() for each in self._usage)
        added = {each.name: each.samples[0].value for each in scorers}
        for metric in own:
            if metric.name.startswith(_ADDITIVE):
                [first] = metric.samples
                metric.samples = [first._replace(value=first.value + added.get(metric.name, 0))]
            yield metric

    describe = collect

    def _check(self, subject: Subject) -> Answer:
        try:
            answer = self._ask(subject)
        except ConnectionError:
            self.close()
            raise TaxorouteError(f"the scorer's process {self._ending}") from None
        if answer.failure:
            raise TaxorouteError(answer.failure)
        return answer

    def _value(self, kind: type[_T], subject: Subject, *arguments: Any) -> _T:
        """With a `ConnectionError`, a request to the port fails and shows no stale figure."""
        if (value := self._ask(subject, *arguments).value) is None:
            raise ConnectionError
        return msgspec.convert(value, kind)

    def _ask(self, subject: Subject, *arguments: Any) -> Answer:
        with self._asking:
            try:
                self._pipe.send_bytes(msgspec.msgpack.encode((subject, arguments)))
                answer = msgspec.msgpack.decode(self._pipe.recv_bytes(), type=Answer)
            except (EOFError, OSError):
                raise ConnectionError from None
            self.health.reason, self.health.last_beat = answer.reason, answer.last_beat
        return answer


def _how_it_ended(status: int) -> str:
    if os.WIFSIGNALED(status):
        return f"was ended by signal {os.WTERMSIG(status)}: check the limit on memory, and the log"
    return "died: see the log"
