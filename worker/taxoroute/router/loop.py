"""The router's loop: take a batch, decide it, write it, commit."""

import gc
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from threading import Event
from typing import Any

from confluent_kafka import TopicPartition
from prometheus_client import CollectorRegistry

from taxoroute.figures.recent_outputs import OutputCounts
from taxoroute.health import Health
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, Moment
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.kafka.outgoing import Outgoing
from taxoroute.kafka.transactions import Transactions
from taxoroute.logs import BoundedLog, log
from taxoroute.policy import Policy
from taxoroute.registry import RegistryError
from taxoroute.router.batches import InputBatch
from taxoroute.router.bookmarks import Bookmarker, Summaries
from taxoroute.router.breadth import Breadth
from taxoroute.router.destinations import DestinationMonitor, Destinations
from taxoroute.router.inputs import Inputs
from taxoroute.router.metrics import RouterMetrics
from taxoroute.router.offsets import StartingPoint
from taxoroute.router.routing import Routing
from taxoroute.router.stalls import Stall
from taxoroute.router.transaction import OpenTransaction

_RETRY_SECONDS = 0.25


class Router:
    """A stage. The batches of a transaction that fails are taken again."""

    name = "router"

    def __init__(
        self,
        cluster: Cluster,
        config: LiveConfig,
        registry: CollectorRegistry,
        start: Moment | None,
    ) -> None:
        self.health = Health()
        self._settings = cluster.settings
        self._config = config
        self._registry = cluster.registry
        self._metrics = RouterMetrics(registry, cluster.settings)
        self._start = StartingPoint(cluster, start)
        self._inputs = Inputs(cluster, self._metrics.input_lost, self._start.offsets)
        self._destinations = DestinationMonitor(cluster)
        self._transactions = Transactions(cluster.settings, cluster.settings.instance_id)
        self._breadth = Breadth(cluster, self._transactions)
        self._stall = Stall()
        self._summaries = Summaries(cluster)
        self._routing: Routing | None = None
        self._log = BoundedLog(10)

    def run(self, stop: Event) -> None:
        _keep_freed_memory()
        with closing(self._summaries), closing(self._inputs), closing(self._transactions):
            while not stop.is_set():
                self.health.beat()
                try:
                    self._start.commit_once()
                    if policy := self._config.current:
                        with _without_garbage_collection():
                            self._route_one_transaction(policy)
                    else:
                        self.health.reason = "waiting for a policy"
                        stop.wait(0.05)
                except (BrokerError, RegistryError) as fault:
                    # The one failure path: what is uncommitted returns.
                    self._report_stall(str(fault))
                    stop.wait(_RETRY_SECONDS + self._make_way())

    def _route_one_transaction(self, policy: Policy) -> None:
        # Only a router that could write joins the group.
        self._transactions.open()
        self._check_destinations(self._routing_by(policy))
        batch = self._inputs.take(policy)
        self._metrics.show_reassignments(readable=self._inputs.reads_reassignments)
        if batch:
            self._route(batch, self._routing_by(self._config.current or policy))  # It may be newer.
        if not self._inputs.retrying:
            self._report_flow()

    def _route(self, batch: InputBatch | None, routing: Routing) -> None:
        """This batch, and as many more as the transaction has room for."""
        destinations = self._check_destinations(routing)
        self._transactions.fit_batches_to(
            min(destinations.limits.values()), far=self._inputs.is_far
        )
        self._breadth.begin_transaction(destinations.partitions)
        parts = self._transactions, self._inputs, self._metrics, self._bookmark
        with OpenTransaction(*parts) as transaction:
            while batch:
                with self._before_look_ups(transaction.commit):
                    routed = routing.route(batch, destinations)
                if routed.refused_by_topic and not self._destinations.confirm(destinations):
                    break  # The topics have changed since they were checked: it comes again.
                if not self._breadth.admits(routed.outgoing) and batch.size > 1:
                    break  # It comes again, in smaller parts.
                transaction.write(batch, routed)
                batch = self._inputs.take_more(self._transactions.sent, transaction.commit)
            self._check_destinations(routing)  # For the next, while this one is still being sent.

    def _bookmark(self, offsets: list[TopicPartition], outputs: OutputCounts) -> Outgoing:
        assert self._routing is not None
        ledger, hashed_by = self._destinations.ledger, self._destinations.latest.ledger_partitions
        summary = self._summaries.take(ledger)
        return Bookmarker(ledger, hashed_by, self._routing.policy.id).record(
            self._settings.router_group, offsets, self._inputs.topics, summary, outputs
        )

    def _make_way(self) -> float:
        """A router that stays stalled gives up its partitions. Say for how long, at least."""
        if not (self._stall.is_too_long and self._inputs.give_up()):
            return 0
        log.warning("giving up the partitions until this router can route again")
        return self._stall.rest()

    def _before_look_ups(self, commit: Callable[[], None]) -> AbstractContextManager[None]:
        """No transaction is open while a registry is asked, so none can time out on it."""
        return self._registry.before_look_ups(commit) if self._registry else nullcontext()

    def _check_destinations(self, routing: Routing) -> Destinations:
        destinations = self._destinations.check(routing.topics, routing.optional_topics)
        self._metrics.show_destinations(destinations, routing.optional_topics)
        routing.require(destinations)
        return destinations

    def _routing_by(self, policy: Policy) -> Routing:
        if self._routing is None or self._routing.policy is not policy:
            self._routing = Routing(policy, self._settings)
            self._metrics.adopt(policy)
        return self._routing

    def _report_stall(self, cause: str) -> None:
        self.health.reason = cause
        self._destinations.doubt()
        gist = re.sub(r"\d+", "", cause)  # A new cause is logged at once; a new count is not.
        self._log.warning("routing is stalled, and will resume by itself", kind=gist, cause=cause)

    def _report_flow(self) -> None:
        self._stall.end()
        if self.health.reason and not self._inputs.obstacle:
            log.info("routing")
        self.health.reason = self._inputs.obstacle

    def status(self) -> dict[str, Any]:
        return {
            **self._metrics.totals(),
            **self._inputs.status(),
            "unavailable_topics": self._destinations.latest.obstacles,
            "audit_obstacle": self._destinations.latest.lacking.get(self._settings.audit_topic),
        }

    def lag(self) -> dict[tuple[str, int], int]:
        return self._inputs.lag


def _keep_freed_memory() -> None:
    """glibc keeps twice the largest block that it has freed. Else each batch pages in anew."""
    bytes(12 << 20)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """A batch's many objects all die with it, so looking among them for cycles is wasted."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
