"""The scorer in a process of its own, so that it and the router each have a core.

The worker stays the one that is probed, scraped and signalled. It asks `child`, the other end
of a pipe, for what it needs to know. Neither process outlives the other.
"""

import os
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from multiprocessing import Pipe
from threading import Event, Lock
from typing import Any, TypeVar

import msgspec
from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.registry import Collector

from taxoroute.errors import TaxorouteError
from taxoroute.figures.confusions import Confusions
from taxoroute.health import Health
from taxoroute.hierarchy.paths import NamePath
from taxoroute.scorer.child import MetricFamily, ScorerReply, Subject, answer_until_closed
from taxoroute.settings import Settings

_T = TypeVar("_T")
_POLL_SECONDS, _EAGER_POLL_SECONDS = 0.4, 0.04
_PATIENCE_SECONDS = 8  # Prometheus gives a scrape ten.
_SILENT = "scorer: its process gave no answer: see the log"
_ADDITIVE = ("process_cpu_seconds", "process_resident_memory", "process_virtual_memory")


class ScorerProcess(Collector):
    """A stage. Make it before any thread or Kafka client, which a fork could not take along."""

    name = "scorer"

    def __init__(self, settings: Settings) -> None:
        self.health = Health()
        self._asking, self._closed = Lock(), Lock()
        self._answer_is_owed = False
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
        self._pid = pid
        self._usage = [
            ProcessCollector(pid=each, registry=None) for each in (os.getpid, lambda: pid)
        ]

    def start(self, registry: CollectorRegistry) -> None:
        """Raises as `Scorer` does. The `process_*` series come with the scorer's."""
        self._check("start")
        registry.register(self)

    def run(self, stop: Event) -> None:
        while not stop.wait(_POLL_SECONDS if self.health.ready else _EAGER_POLL_SECONDS):
            self._check("health")
        while self._check("stop"):
            time.sleep(_EAGER_POLL_SECONDS)

    def close(self) -> None:
        """If the scorer has not stopped by now, this is as safe as any crash."""
        if self._closed.acquire(blocking=False):
            self._end()

    def status(self) -> dict[str, Any]:
        return self._value(dict[str, Any], "status")

    def verdict_state(self) -> str:
        with suppress(ConnectionError):
            return self._value(str, "verdict")
        return "unsure"

    def lag(self) -> dict[tuple[str, int], int]:
        with suppress(ConnectionError):
            return self._value(dict[tuple[str, int], int], "lag")
        return {}

    def confusions(
        self, model: str, window: str, wrong: Mapping[NamePath, int], most: int
    ) -> Confusions:
        return self._value(Confusions, "confusions", model, window, dict(wrong), most)

    def collect(self) -> Iterator[Metric]:
        families: list[MetricFamily] = []
        with suppress(ConnectionError):  # The router's series do not wait for a stuck scorer.
            families = self._value(list[MetricFamily], "metrics")
        for name, documentation, kind, samples in families:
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

    def _check(self, subject: Subject) -> bool:
        """Whether the scorer is still running. Raises if it has failed."""
        try:
            answer = self._ask(subject)
        except ConnectionError:
            if self._closed.acquire(blocking=False):
                raise TaxorouteError(f"the scorer's process {self._end()}") from None
            return False
        if answer and answer.failure:
            raise TaxorouteError(answer.failure)
        return answer is None or answer.running

    def _value(self, kind: type[_T], subject: Subject, *arguments: Any) -> _T:
        """With a `ConnectionError`, a request to the port fails and shows no stale figure."""
        answer = self._ask(subject, *arguments)
        if answer is None or answer.value is None:
            raise ConnectionError(_SILENT)
        return msgspec.convert(answer.value, kind)

    def _ask(self, subject: Subject, *arguments: Any) -> ScorerReply | None:
        """None while the process is stuck, which its last beat will show to the probes."""
        pipe = self._pipe
        with self._asking:
            try:
                if self._answer_is_owed:
                    if not pipe.poll():
                        return None
                    pipe.recv_bytes()  # Whoever asked for it has given up.
                pipe.send_bytes(msgspec.msgpack.encode((subject, arguments)))
                self._answer_is_owed = not pipe.poll(
                    None if subject == "start" else _PATIENCE_SECONDS
                )
                if self._answer_is_owed:
                    return None
                answer = msgspec.msgpack.decode(pipe.recv_bytes(), type=ScorerReply)
            except (EOFError, OSError):
                raise ConnectionError(_SILENT) from None
            self.health.reason, self.health.last_beat = answer.reason, answer.last_beat
        return answer

    def _end(self) -> str:
        """Only for whoever has taken `_closed`. Says how the process ended."""
        os.kill(self._pid, signal.SIGKILL)
        _, status = os.waitpid(self._pid, 0)
        if os.WIFSIGNALED(status):
            return (
                f"was ended by signal {os.WTERMSIG(status)}: check the limit on memory, and the log"
            )
        return "died: see the log"
