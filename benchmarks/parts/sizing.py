"""What one worker and two need for the whole job, in each layout and at each width."""

from contextlib import closing

from confluent_kafka import Consumer, TopicPartition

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
    with bench.job(workload, backlog) as job, closing(_latecomer(job)) as latecomer:
        with closing(Workers(job, count)) as workers:
            workers.wait_for(lambda: _all_have_come(job), interval=0.2)
            latecomer.close()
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


def _latecomer(job):
    """A member of the routers' group that stops polling, so that none begins before it leaves."""
    consumer = Consumer(
        job.client | {"group.id": f"{job.app_id}.router", "enable.auto.commit": False}
    )
    inputs = (job.backlog.outputs_topic, job.backlog.labels_topic, job.topic("reassignments"))
    starts = [TopicPartition(topic, n, 0) for topic in inputs for n in range(DEFAULT_PARTITIONS)]
    consumer.subscribe([job.topic("dead-letters")])
    job.wait_for(lambda: consumer.poll(0.05) is None and consumer.assignment())
    consumer.commit(offsets=starts, asynchronous=False)  # No outsider could, now that it is there.
    return consumer


def _all_have_come(job):
    if not all(worker.healthy() for worker in job.workers):
        return False
    [group] = job.admin.describe_consumer_groups([f"{job.app_id}.router"]).values()
    owned = {len(worker.status()["stages"]["scorer"]["partitions"]) for worker in job.workers}
    routers = len(group.result().members) - 1
    return routers == len(job.workers) and owned == {DEFAULT_PARTITIONS // routers}


def _size(record):
    headers = sum(len(name) + len(text) for name, text in record.headers() or ())
    return len(record.key()) + len(record.value()) + headers
