"""What runs in the scorer's own process: the scorer, its config, and the worker's questions."""

import gc
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Literal, NamedTuple

import msgspec
from prometheus_client import CollectorRegistry, Metric, disable_created_metrics

from taxoroute.errors import TaxorouteError
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.logs import log
from taxoroute.settings import Settings
from taxoroute.threads import Threads

Subject = Literal["start", "health", "metrics", "status", "verdict", "lag", "confusions", "stop"]


class ScorerReply(NamedTuple):
    """Each has the scorer's health, so that a probe is never behind a scrape."""

    value: Any
    reason: str | None
    last_beat: float
    running: bool
    failure: str | None


class MetricFamily(NamedTuple):
    name: str
    documentation: str
    type: str
    samples: list[tuple[str, dict[str, str], float]]


def answer_until_closed(settings: Settings, pipe: Connection) -> None:
    """The pipe closes however the worker ends, and then this returns at once."""
    with suppress(EOFError, ConnectionError):
        pipe.recv_bytes()  # By then the worker has reported any fault in the settings.
        try:
            scoring = _Scoring(settings)
        except Exception as error:
            if not isinstance(error, TaxorouteError):
                log.exception("a stage died", stage="scorer")
            pipe.send_bytes(msgspec.msgpack.encode(ScorerReply(None, None, 0, False, str(error))))
            return
        pipe.send_bytes(scoring.answer("start", []))
        while True:
            pipe.send_bytes(scoring.answer(*msgspec.msgpack.decode(pipe.recv_bytes())))


class _Scoring:
    def __init__(self, settings: Settings) -> None:
        from taxoroute.scorer.loop import Scorer  # The worker has no use for RocksDB's memory.

        disable_created_metrics()  # type: ignore[no-untyped-call]
        cluster = Cluster(settings)
        cluster.mark_topics()
        config = LiveConfig(cluster, CollectorRegistry(), quiet=True)
        self._registry = CollectorRegistry()
        self._scorer = Scorer(settings, config, self._registry)
        self._threads = Threads({each.name: each.run for each in (config, self._scorer)})
        gc.freeze()
        self._threads.start()

    def answer(self, subject: Subject, arguments: list[Any]) -> bytes:
        try:
            value = msgspec.Raw(msgspec.msgpack.encode(self._value(subject, arguments)))
        except Exception:  # As in one process, a page that fails stops no scoring.
            log.exception("the scorer could not answer", subject=subject)
            value = None
        health, threads = self._scorer.health, self._threads
        running = threads.any_alive  # Read first, so that an ended stage's failure is there.
        failure = str(threads.failure) if threads.failure else None
        answer = ScorerReply(value, health.reason, health.last_beat, running, failure)
        return msgspec.msgpack.encode(answer)

    def _value(self, subject: Subject, arguments: list[Any]) -> Any:
        match subject:
            case "metrics":
                return [
                    MetricFamily(each.name, each.documentation, each.type, _samples(each))
                    for each in self._registry.collect()
                ]
            case "status":
                return self._scorer.status()
            case "verdict":
                return self._scorer.verdict_state()
            case "lag":
                return self._scorer.lag()
            case "confusions":
                return self._scorer.confusions(*arguments)
            case "stop":
                self._threads.stop.set()
        return None


def _samples(metric: Metric) -> list[tuple[str, dict[str, str], float]]:
    return [(each.name, each.labels, float(each.value)) for each in metric.samples]
