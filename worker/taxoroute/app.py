"""The worker: its stages, each in a thread or a process, and the HTTP server that shows them."""

from collections.abc import Iterator
from threading import Thread
from typing import TYPE_CHECKING, Any, Literal, Self

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, disable_created_metrics
from prometheus_client.registry import Collector

from taxoroute.errors import TaxorouteError
from taxoroute.figures.budgets import BudgetState
from taxoroute.figures.recent_outputs import RecentOutputs
from taxoroute.health import ConsumingStage, Stage
from taxoroute.kafka.cluster import Cluster, Moment
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.kafka.transactions import Transactions
from taxoroute.logs import log
from taxoroute.metrics import routing, scoring
from taxoroute.router.outage import OutageWatch
from taxoroute.threads import Job, Threads
from taxoroute.version import VERSION
from taxoroute.web.losses import losses
from taxoroute.web.server import StatusServer
from taxoroute.web.verdict import worker_verdict

if TYPE_CHECKING:
    from taxoroute.scorer.loop import Scorer
    from taxoroute.scorer.process import ScorerProcess

Role = Literal["all", "router", "scorer", "tuner"]


class Worker(Collector):
    """Runs for the length of a `with` block. When one stage dies, all of them stop.

    Without `scorer`, a role that scores does so in a thread.
    """

    def __init__(
        self,
        cluster: Cluster,
        role: Role = "all",
        start: Moment | None = None,
        scorer: "ScorerProcess | None" = None,
    ) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.settings = cluster.settings
        for caution in Transactions(self.settings, name="").check_properties():
            log.warning("check a Kafka property", cause=caution)
        cluster.mark_topics()
        self.role = role
        self.registry = CollectorRegistry()
        self._server = StatusServer(self.settings, self)
        self.url = self._server.url
        self.config = LiveConfig(cluster, self.registry)
        self._scorer: Scorer | ScorerProcess | None = scorer
        self._consumers = list(self._stages_of(role, cluster, start))
        self._stages: list[Stage] = [self.config, *self._consumers]
        # Routing and scoring never wait for a tuner, so one beside them fails no probe.
        self._probed = [each for each in self._stages if each.name != "tuner" or role == "tuner"]
        self._watch = None if role == "tuner" else OutageWatch(cluster)
        jobs: dict[str, Job] = {stage.name: stage.run for stage in self._stages}
        self._threads = Threads(jobs | ({"outage watch": self._watch.run} if self._watch else {}))
        if scorer:
            scorer.start(self.registry)
        else:
            ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def __enter__(self) -> Self:
        Thread(target=self._server.serve_forever, args=[0.2], name="http", daemon=True).start()
        log.info("listening", url=self.url, port=self._server.port, role=self.role, version=VERSION)
        self._threads.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.end()
        self._server.shutdown()
        self._server.server_close()
        log.info("stopped")

    @property
    def failure(self) -> TaxorouteError | None:
        return self._threads.failure

    @property
    def held_up(self) -> bool:
        """Whether a stage is still running after the `with` block."""
        return self._threads.any_alive

    def wait(self) -> None:
        """Block until a stage dies."""
        self._threads.wait()

    def check(self) -> None:
        """Raise if a stage has died."""
        if self.failure:
            raise self.failure

    def hung(self) -> list[str]:
        return [
            f"{each.name}: its loop has stopped" for each in self._probed if not each.health.alive
        ]

    def unready(self) -> list[str]:
        if self._threads.stop.is_set():
            return ["the worker is stopping"]
        reasons = ((stage.name, stage.health.obstacle) for stage in self._probed)
        return [f"{name}: {reason}" for name, reason in reasons if reason is not None]

    def status(self) -> dict[str, Any]:
        stages = {
            stage.name: {
                "ready": stage.health.ready,
                "alive": stage.health.alive,
                "reason": stage.health.obstacle,
                **stage.status(),
            }
            for stage in self._stages
        }
        recent = self._watch.recent if self._watch else RecentOutputs()
        status = {
            "version": VERSION,
            "app_id": self.settings.app_id,
            "role": self.role,
            "ready": not self.unready(),
            "alive": not self.hung(),
            "losses": losses(self.registry, stages.get("scorer")),
            "recent_outputs": recent._asdict(),
            "stages": stages,
        }
        return status | {"verdict": worker_verdict(status, self.config.current).to_data()}

    def page(self, query: dict[str, str]) -> str:
        from taxoroute.web.page import render_page  # Most workers are never asked for it.

        confusions = self._scorer.confusions if self._scorer else None
        page = render_page(self.status(), self.config.current, self.settings, query, confusions)
        if self._threads.stop.is_set():  # Its stages may have let go of their figures meanwhile.
            raise ConnectionError("the worker is stopping")
        return page

    def collect(self) -> Iterator[Metric]:
        build, ready = routing.BUILD_INFO.family(), routing.STAGE_READY.family()
        lag = routing.CONSUMER_LAG.family()
        build.add_metric([VERSION], 1)
        for stage in self._stages:
            ready.add_metric([stage.name], stage.health.ready)
        for consumer in self._consumers:
            for (topic, partition), behind in consumer.lag().items():
                lag.add_metric([consumer.name, topic, str(partition)], behind)
        yield from (build, ready, lag)
        if self._watch:
            recent, outage = self._watch.recent, routing.MOSTLY_DEAD_LETTERS.family()
            outage.add_metric([], recent.outage is not None)
            yield outage
            if self._scorer:
                yield self._verdict(self._scorer.verdict_state(), recent)

    def _verdict(self, state: str, recent: RecentOutputs) -> Metric:
        if state == BudgetState.HOLDS and recent.caveat:
            state = BudgetState.UNSURE
        family = scoring.VERDICT.family()
        for each in BudgetState:
            family.add_metric([each.value], each == state)
        return family

    def _stages_of(
        self, role: Role, cluster: Cluster, start: Moment | None
    ) -> Iterator[ConsumingStage]:
        """Each is imported only where it runs: a router has no use for RocksDB's memory."""
        if role in ("all", "router"):
            from taxoroute.router.loop import Router

            yield Router(cluster, self.config, self.registry, start)
        if role in ("all", "scorer"):
            if self._scorer is None:
                from taxoroute.scorer.loop import Scorer

                self._scorer = Scorer(self.settings, self.config, self.registry)
            yield self._scorer
        if role in ("all", "tuner"):
            from taxoroute.tuner.loop import Tuner

            yield Tuner(self.config, self.registry)
