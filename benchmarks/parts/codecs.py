"""A router's peak memory and speed on a backlog of sparse vectors, under each codec."""

import time
from contextlib import contextmanager

import numpy as np

from benchmarks.agreement import check_written
from benchmarks.jobs import Backlog, wait_for_leaders
from benchmarks.marks import Mark, next_commit
from benchmarks.workloads import Workload, id_of, thousand

MOST_MEGABYTES, MOST_SECONDS = 600, 60
# A million bytes is librdkafka's batch, and 16,384 is Java's.
USUAL = {"partitions": 6, "batch.size": 1_000_000, "outputs": 30_000}
CASES = {
    **{
        codec: USUAL | {"compression.type": codec}
        for codec in ("none", "gzip", "snappy", "lz4", "zstd")
    },
    "none, small batches": USUAL | {"batch.size": 16_384},
    "zstd, 60 partitions": USUAL | {"compression.type": "zstd", "partitions": 60},
    "zstd, 16 MB batches": USUAL | {"compression.type": "zstd", "batch.size": 16_000_000},
}
SMOKE_CASES = ("zstd",)


def measure(bench):
    workload = sparse()
    for name in CASES if bench.plan.measures else SMOKE_CASES:
        with filled(bench, workload, CASES[name]) as backlog:
            bench.results.add(f"sparse: {name}", "worker", route(bench, workload, backlog))


def sparse():
    """All of 1,000 leaves are named in every output, and all but two have a score of 0."""
    dense, random = thousand(), np.random.default_rng(0)
    leaves = list(dense.samples[0])
    samples = [
        dict.fromkeys(leaves, 0.0) | {leaves[first]: 0.9, leaves[second]: 0.1}
        for first, second in (random.choice(len(leaves), 2, replace=False) for _ in range(101))
    ]
    truths = [max(sample, key=sample.get) for sample in samples]
    return Workload("simulated", dense.policy, samples, truths, USUAL["outputs"])


def route(bench, workload, backlog, round_trip=None, **settings):
    with bench.job(workload, backlog, round_trip) as job:
        job.settings |= settings
        with bench.contenders.running("worker", job, role="router") as worker:
            start = next_commit(job, worker) if bench.plan.measures else Mark.now(worker, 0)

            def finished():
                assert worker.peak_megabytes() < MOST_MEGABYTES, "the router's memory ran away"
                return job.committed() == backlog.records

            worker.wait_for(finished, timeout=MOST_SECONDS * (4 if round_trip else 1))
            figures = Mark.now(worker, backlog.records).figures_since(start)
            figures["peak_mb"] = worker.peak_megabytes()
        check_written(job, backlog.records)
    return figures


@contextmanager
def filled(bench, workload, case, uncompressed_first=0):
    properties, backlogs = dict(case), bench.backlogs
    partitions, count = properties.pop("partitions"), bench.plan.count(properties.pop("outputs"))
    name = f"sparse-{time.monotonic_ns()}"
    backlogs.create_topic(name, partitions, {"max.message.bytes": str(32 << 20)})
    wait_for_leaders(backlogs, [name])
    topic, plain = backlogs.topic(name), bench.plan.count(uncompressed_first)
    stretches = (range(plain), {"compression.type": "none"}), (range(plain, plain + count), {})
    for numbers, overrides in stretches:
        producer = backlogs.producer(**properties | overrides | {"linger.ms": 5000})
        for number in numbers:
            producer.produce(topic, workload.output(number), id_of(number))
            if number % 10_000 == 9_999:
                producer.flush()
        producer.flush()
    try:
        yield Backlog(topic, plain + count, partitions=partitions)
    finally:
        backlogs.delete_topic(name)
