"""The scorer with 2 and with 20 million decisions stored. The ledger is written directly."""

import contextlib
import statistics
import time
import timeit
from collections import deque
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from benchmarks.marks import Mark
from benchmarks.workloads import id_of, seven
from taxoroute.kafka.topics import DEFAULT_PARTITIONS
from taxoroute.ledger import pack_decisions, pack_labels
from taxoroute.messages import Label, Origins, Records, decide_outputs

SIZES = {"store-2m": 2_000_000, "store-20m": 20_000_000}
LABELS_PER_ROUND = 100_000
BATCH = 20_000


def measure(bench):
    """Both scorers stay up, so that their rounds alternate: the machine's speed drifts."""
    with contextlib.ExitStack() as stack:
        sizes = []
        for case, size in SIZES.items():
            job = stack.enter_context(bench.job(seven()))
            steps = _measure_size(bench, job, case, bench.plan.count(size))
            sizes.append(stack.enter_context(contextlib.closing(steps)))
        deque(zip_longest(*sizes), maxlen=0)


def _measure_size(bench, job, case, size):
    """Yields after the rebuild, and after each round."""
    _write_decisions(job, size)
    count = bench.plan.count(LABELS_PER_ROUND)
    labelled = np.random.default_rng(0).choice(size, (bench.plan.rounds, count), replace=False)
    began = time.monotonic()
    with bench.contenders.running("worker", job, role="scorer") as scorer:
        scorer.wait_for(lambda: scorer.has_counted(size, 0), interval=0.25, timeout=1800)
        rebuilt = size / (time.monotonic() - began)
        _wait_for_compaction(scorer)
        disk = _megabytes(job.folder) / size * 1e6
        bench.results.add(case, "worker", {"rebuilt_per_second": rebuilt, "disk_mb": disk})
        yield
        for number, numbers in enumerate(labelled.tolist(), 1):
            label_us = _label_cost(job, scorer, numbers, size, number * count)
            scrapes = timeit.repeat(lambda: scorer.server.get("/metrics"), number=1, repeat=20)
            scrape_ms = statistics.median(scrapes) * 1000
            bench.results.add(case, "worker", {"label_us": label_us, "scrape_ms": scrape_ms})
            _wait_for_compaction(scorer)
            yield
        bench.results.add(case, "worker", {"peak_mb": scorer.peak_megabytes()})


def _wait_for_compaction(scorer):
    """What one step left over must not slow the next."""
    scorer.wait_for(lambda: scorer.share_of_core(0.5) < 0.1)


def _label_cost(job, scorer, numbers, decisions, labels_in_all):
    start, producer, truths = Mark.now(scorer, 0), job.producer(), job.workload.truths
    for first in range(0, len(numbers), BATCH):
        labels = [
            Label(row, id_of(number).decode(), truths[number % len(truths)], complaint=False)
            for row, number in enumerate(numbers[first : first + BATCH])
        ]
        _append(job, producer, pack_labels, labels, _origins(first, len(labels)))
    scorer.wait_for(lambda: scorer.has_counted(decisions, labels_in_all), interval=0.25)
    return Mark.now(scorer, len(numbers)).figures_since(start)["cpu_us"]


def _write_decisions(job, size):
    """One batch is decided, and then repeated under new ids."""
    batch, producer = min(BATCH, size), job.producer()
    values = list(map(job.workload.output, range(batch)))
    decided = decide_outputs(job.policy, Records(values, [None] * batch, [None] * batch))
    for first in range(0, size, batch):
        ids = [id_of(number).decode() for number in range(first, first + batch)]
        _append(job, producer, pack_decisions, replace(decided, ids=ids), _origins(first, batch))


def _origins(first, count):
    now = np.full(count, time.time_ns() // 1_000_000)
    return Origins(now, np.zeros(count, np.int64), np.arange(first, first + count))


def _append(job, producer, pack, entries, origins):
    source = job.topic("labels" if pack is pack_labels else "model-outputs")
    for partition, value in pack(job.policy.id, source, entries, origins, DEFAULT_PARTITIONS):
        producer.produce(job.topic("ledger"), value, partition=partition)
    producer.flush()


def _megabytes(folder):
    """Of the files' contents, as RocksDB reserves blocks ahead of them."""
    total = 0
    for file in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):  # A compaction may delete it meanwhile.
            total += file.stat().st_size
    return total / 1e6
