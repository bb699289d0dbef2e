"""Scrapes of a default worker with 200 departments and 20 models, each model in 10 of them."""

import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from benchmarks.workloads import Workload
from tests.support.wide_desk import WideDesk

REPEATS = 20  # So that nearly every ledger partition holds every total.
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
        _rounds(bench, worker.server, "scrapes-filled")


def _rounds(bench, server, case):
    server.get("/")  # The first request for the page imports its templates.
    for _ in range(bench.plan.rounds):
        milliseconds, size = _timed(server, "/metrics")
        figures = {"scrape_ms": milliseconds, "scrape_mb": size / 1e6, **_among_scrapes(server)}
        bench.results.add(case, "worker", figures)


def _among_scrapes(server):
    done = Event()

    def scrape():
        while not done.is_set():
            _timed(server, "/metrics")

    with ThreadPoolExecutor(SCRAPERS) as pool:
        scrapers = [pool.submit(scrape) for _ in range(SCRAPERS)]
        try:
            status, page = (_timed(server, path)[0] for path in ("/status.json", "/"))
        finally:
            done.set()
    for each in scrapers:
        each.result()
    return {"status_ms": status, "page_ms": page}


def _timed(server, path):
    """The milliseconds that an answer took, and its bytes."""
    began = time.monotonic()
    code, text = server.get(path)
    assert code == 200, f"{path} gave {code or 'no answer'}"
    return 1000 * (time.monotonic() - began), len(text.encode())
