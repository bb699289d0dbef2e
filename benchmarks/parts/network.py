"""Routing and reading with a delay between the contender and the broker."""

import json

from benchmarks.commands import run_capped
from benchmarks.parts import codecs, latency, routing
from benchmarks.plan import FAR_MS, NETWORK_RACES
from benchmarks.workloads import WORKLOADS, Workload, clinc150

MOST_ROUNDS = 3
# The worker first sizes its fetches, and far away its transactions take up to two seconds.
NEAR_WINDOW = routing.Window(warm_up_seconds=2, seconds=2.5, warm_up_share=0.35)
FAR_WINDOW = routing.Window(warm_up_seconds=3, seconds=5, warm_up_share=0.3)
BACKLOG_TIMES = 2
# A fetch always brings one whole batch, so large batches would hide that fetches are small.
BATCH_BYTES = 64 << 10
DEPARTMENTS, PER_SECOND, WARM_UP_OUTPUTS, OUTPUTS = 200, 300, 600, 6000
READ_OUTPUTS, MOST_CPU_SECONDS = 40_000, 120
# Inflated, the compressed part is over twice the bound on memory.
COMPRESSED = codecs.CASES["zstd"] | {"outputs": 60_000}
UNCOMPRESSED_FIRST = 20_000


def measure(bench):
    plan = bench.plan
    for case, (leaves, milliseconds) in NETWORK_RACES.items():
        sampled = plan.measures or milliseconds == FAR_MS
        if sampled and plan.wants(case) and leaves in plan.workloads:
            _race(bench, case, WORKLOADS[leaves](), milliseconds)
    alone = {
        "network-departments": _many_departments,
        "network-evaluate": _evaluate,
        "network-compressed": _compressed,
        "network-turns-compressed": _turns_compressed,
    }
    for case, figures_of in alone.items():
        if plan.wants(case) and "worker" in plan.contenders:
            bench.results.add(case, "worker", figures_of(bench))


def _seconds(bench, milliseconds=FAR_MS):
    """A shrunken plan has no time for the many round trips of each start."""
    return milliseconds / 1000 * bench.plan.scale


def _race(bench, case, workload, milliseconds):
    """Only the longest round trip has a goal, so the others get one round."""
    plan, far = bench.plan, milliseconds == FAR_MS
    outputs = plan.count(BACKLOG_TIMES * workload.backlog)
    backlog = bench.backlogs.of(workload, outputs, batch_bytes=BATCH_BYTES)
    bench.warm_streams(workload, backlog)
    window = FAR_WINDOW if far else NEAR_WINDOW
    for number in range(min(plan.rounds, MOST_ROUNDS) if far else 1):
        for contender in plan.order(number, ("floor", "worker", "streams")):
            with bench.job(workload, backlog, round_trip=_seconds(bench, milliseconds)) as job:
                figures = routing.timed(bench, contender, job, window, check=far and number == 0)
            bench.results.add(case, contender, figures)


def _many_departments(bench):
    warm_up, count = bench.plan.count(WARM_UP_OUTPUTS), bench.plan.count(OUTPUTS)
    names = [f"department_{n:03}" for n in range(DEPARTMENTS if bench.plan.measures else 3)]
    policy = {"taxonomy": {"root": "all", "edges": {"all": names}}, "thresholds": 0.6}
    samples = [{name: 0.9, names[at - 1]: 0.1} for at, name in enumerate(names)]
    workload = Workload("simulated", policy, samples, names, OUTPUTS)
    with latency.steady_stream(bench, "worker", workload, round_trip=_seconds(bench)) as stream:
        stream.send(warm_up + count, timeout=240, per_second=PER_SECOND)
        metrics = stream.process.metrics()
        assert metrics.sum("transactions_total", result="committed"), "no transaction was counted"
    aborted = metrics.sum("transactions_total", result="aborted")
    return stream.percentiles(after=warm_up) | {"aborted": aborted}


def _evaluate(bench):
    workload, outputs = clinc150(), bench.plan.count(READ_OUTPUTS)
    backlog = bench.backlogs.of(workload, outputs, labelled=True, batch_bytes=BATCH_BYTES)
    with bench.job(workload, backlog, round_trip=_seconds(bench)) as job:
        arguments = ["evaluate", "--from-kafka", "--json"]
        done, figures = run_capped(job.folder, arguments, MOST_CPU_SECONDS, job.environment())
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["count"], report["scored"]) == (backlog.outputs, backlog.labels)
    return figures | {"per_second": backlog.outputs / figures["seconds"]}


def _compressed(bench, uncompressed_first=0):
    workload = codecs.sparse()
    with codecs.filled(bench, workload, COMPRESSED, uncompressed_first) as backlog:
        return codecs.route(bench, workload, backlog, round_trip=_seconds(bench))


def _turns_compressed(bench):
    """Fetches have been sized for plain records by the time that the others come."""
    return _compressed(bench, UNCOMPRESSED_FIRST)
