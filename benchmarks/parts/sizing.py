"""What one worker and two need for the whole job, in each layout and at each width."""

from contextlib import closing

from benchmarks.contenders import Workers
from benchmarks.marks import next_commit
from benchmarks.parts.whole import until_counted
from benchmarks.workloads import WORKLOADS
from taxoroute.kafka.topics import DEFAULT_PARTITIONS

MOST_OUTPUTS, MOST_ROUNDS = 400_000, 3


def measure(bench):
    plan = bench.plan
    workloads = {name: bench.registered(WORKLOADS[name]()) for name in plan.workloads}
    for _ in range(min(plan.rounds, MOST_ROUNDS)):
        for name, workload in workloads.items():
            if not workload.uncalibrated:
                outputs = plan.count(min(workload.backlog, MOST_OUTPUTS))
                backlog = bench.backlogs.of(workload, outputs, labelled=True)
                for count in (1, 2) if plan.measures else (2,):
                    figures = _turn(bench, workload, backlog, count)
                    bench.results.add(f"sizing-{name}", f"workers-{count}", figures)


def _turn(bench, workload, backlog, count):
    """Routers wait for the dead letters' topic, so all can join before any of them begins."""
    with bench.job(workload, backlog) as job:
        job.delete_topic("dead-letters")
        with closing(Workers(job, count)) as workers:
            workers.wait_for(lambda: _share_the_work(job), interval=0.2)
            job.create_topic("dead-letters")
            figures = until_counted(job, workers, next_commit(job, workers))
            figures["peak_mb"] /= count
            for worker in job.workers:
                worker.stop()  # Which moves what a store has in memory to its files.
        sizes = {
            "state_bytes": (file.stat().st_size for file in job.folder.rglob("*.sst")),
            "ledger_bytes": map(len, job.scan("ledger")),
            "routed_bytes": map(_size, job.scan(*job.destinations())),
        }
        return figures | {name: sum(each) / backlog.outputs for name, each in sizes.items()}


def _share_the_work(job):
    if not all(worker.healthy() for worker in job.workers):
        return False
    stages = (worker.status()["stages"] for worker in job.workers)
    owned = {len(each[stage]["partitions"]) for each in stages for stage in ("router", "scorer")}
    return owned == {DEFAULT_PARTITIONS // len(job.workers)}


def _size(record):
    headers = sum(len(name) + len(text) for name, text in record.headers() or ())
    return len(record.key()) + len(record.value()) + headers
