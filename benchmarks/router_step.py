"""The router's whole step without the Kafka client: deciding, encoding, packing and metrics."""

import gc
import time

import numpy as np
from prometheus_client import CollectorRegistry

from taxoroute.kafka.topics import DEFAULT_PARTITIONS
from taxoroute.messages import Origins, Records
from taxoroute.policy import Policy
from taxoroute.router.batches import InputBatch, TopicRecords
from taxoroute.router.destinations import Destinations
from taxoroute.router.metrics import PendingCounts, RouterMetrics
from taxoroute.router.routing import Routing
from taxoroute.settings import Settings


class RouterStep:
    def __init__(self, document):
        policy, settings = Policy(document), Settings()
        self._routing = Routing(policy, settings)
        self._metrics = RouterMetrics(CollectorRegistry(), settings)
        self._metrics.adopt(policy)
        limits = dict.fromkeys(self._routing.topics, 10**6)
        self._destinations = Destinations(
            limits, {}, DEFAULT_PARTITIONS, partitions=dict.fromkeys(limits, DEFAULT_PARTITIONS)
        )
        self.cpu_seconds, self.written = 0.0, 0

    @property
    def decisions(self):
        return self._metrics.totals()["decisions"]

    def route(self, values):
        batch = InputBatch([_consumed("outputs", values)], [])
        gc.disable()  # As the router does.
        began = time.process_time()
        routed, pending = self._routing.route(batch, self._destinations), PendingCounts()
        pending.add(batch, routed)
        self._metrics.committed(pending)
        self.cpu_seconds += time.process_time() - began
        gc.enable()
        self.written += sum(len(each.topics) for each in routed.outgoing)


def compare_steps(bench, name, policies, workload, size, batches):
    """Batch by batch in turn, so that the machine's changing speed falls on all alike."""
    inputs = [list(map(workload.output, range(n * size, (n + 1) * size))) for n in range(5)]
    for _ in range(bench.plan.rounds):
        steps = {case: RouterStep(policy) for case, policy in policies.items()}
        for number in range(max(bench.plan.count(batches), 1)):
            for step in steps.values():
                step.route(inputs[number % len(inputs)])
        for case, step in steps.items():
            figures = {"cpu_us": step.cpu_seconds / step.decisions * 1e6}
            bench.results.add(f"{name}-{case}", "worker", figures)


def _consumed(topic, values):
    nothing, zeros = [None] * len(values), np.zeros(len(values), np.int64)
    return TopicRecords(topic, Records(values, nothing, nothing), Origins(zeros, zeros, zeros))
