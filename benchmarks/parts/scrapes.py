"""Scrapes of a default worker with 200 departments and 20 models, each model in 10 of them."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle, islice
from threading import Event

import orjson

from benchmarks.workloads import Workload
from tests.support.wide_desk import WideDesk

REPEATS = 20  # So that nearly every ledger partition holds every total.
OUTPUTS_PER_SECOND, BURSTS_PER_SECOND = 300, 10
SCRAPERS = 2  # As from a pair of Prometheus servers, but without a pause.


def measure(bench):
    desk = WideDesk() if bench.plan.measures else WideDesk(departments=10, models=20)
    outputs, labels, complaints = desk.traffic(max(bench.plan.count(REPEATS), 1))
    workload = Workload("simulated", desk.policy, samples=[], truths=[], backlog=0)
    with bench.job(workload) as job, bench.contenders.running("worker", job) as worker:
        worker.wait_for(worker.server.ready)
        _rounds(bench, worker.server, "scrapes-idle")
        job.produce("model-outputs", outputs)
        job.produce("labels", [*complaints, *labels])
        worker.wait_for(lambda: worker.has_counted(len(outputs), len(labels)), interval=1)
        with _meanwhile(_sender(job, outputs)):
            _rounds(bench, worker.server, "scrapes-filled")


def _rounds(bench, server, case):
    server.get("/")  # The first request for the page imports its templates.
    for _ in range(bench.plan.rounds):
        milliseconds, size = _timed(server, "/metrics")
        figures = {"scrape_ms": milliseconds, "scrape_mb": size / 1e6}
        with _meanwhile(*[lambda: _timed(server, "/metrics")] * SCRAPERS):
            figures["status_ms"], _ = _timed(server, "/status.json")
            figures["page_ms"], _ = _timed(server, "/")
        bench.results.add(case, "worker", figures)


def _sender(job, outputs):
    producer, topic = job.producer(), job.topic("model-outputs")
    fresh = (each | {"id": f"later-{number}"} for number, each in enumerate(cycle(outputs)))

    def send():
        for output in islice(fresh, OUTPUTS_PER_SECOND // BURSTS_PER_SECOND):
            producer.produce(topic, orjson.dumps(output))
        producer.flush()
        time.sleep(1 / BURSTS_PER_SECOND)

    return send


@contextmanager
def _meanwhile(*actions):
    """Repeat each in a thread of its own."""
    done = Event()

    def repeat(action):
        while not done.is_set():
            action()

    with ThreadPoolExecutor(len(actions)) as pool:
        running = [pool.submit(repeat, action) for action in actions]
        try:
            yield
        finally:
            done.set()
    for each in running:
        each.result()


def _timed(server, path):
    """The milliseconds that an answer took, and its bytes."""
    began = time.monotonic()
    code, text = server.get(path)
    assert code == 200, f"{path} gave {code or 'no answer'}"
    return 1000 * (time.monotonic() - began), len(text.encode())
