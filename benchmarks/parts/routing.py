"""Read, decide and write, against a backlog."""

from typing import NamedTuple

from benchmarks.agreement import check_decisions, check_written
from benchmarks.layouts import MAP
from benchmarks.marks import Mark, commit_after
from benchmarks.workloads import WORKLOADS

# Towards a backlog's end, partitions run dry and batches shrink.
LAST_SHARE = 0.8


class Window(NamedTuple):
    """What is timed of a turn. The warm-up ends early once its share of the backlog is gone."""

    warm_up_seconds: float = 0.8
    seconds: float = 2.5
    warm_up_share: float = 0.15


def measure(bench):
    plan = bench.plan
    workloads = {name: bench.registered(WORKLOADS[name]()) for name in plan.workloads}
    for name, workload in workloads.items():
        backlog = bench.backlog(workload)
        bench.results.describe(name, f"{workload.origin}, {len(workload.output(0)):,} bytes")
        if not workload.uncalibrated:
            bench.warm_streams(workload, backlog)
    if plan.measures and "streams" not in plan.contenders:
        first = workloads[plan.workloads[0]]
        bench.drain("floor", first, bench.backlog(first))  # The broker is a JVM too.

    # Workloads alternate as well, since some goals compare one with another.
    for number in range(plan.rounds):
        for name, workload in workloads.items():
            for contender in plan.order(number, _able(workload)):
                figures = turn(bench, contender, workload, check=number == 0)
                bench.results.add(name, contender, figures)


def _able(workload):
    """No rival calibrates, and the one on Quix Streams reads only maps."""
    if workload.uncalibrated:
        return ["worker"]
    return ["floor", "worker", "streams", *(["quix"] if workload.layout is MAP else [])]


def turn(bench, contender, workload, *, check, also=None, **settings):
    with bench.job(workload, bench.backlog(workload)) as job:
        job.settings |= settings
        figures = timed(bench, contender, job, Window(), check=check)
        if also:
            also(job)
    return figures


def timed(bench, contender, job, window, *, check):
    with bench.contenders.running(contender, job, role="router") as process:
        start = Mark.now(process, 0)
        process.wait_for(job.committed)
        if bench.plan.measures:
            start = commit_after(
                job, process, seconds=window.warm_up_seconds, share=window.warm_up_share
            )
        end = commit_after(job, process, seconds=window.seconds, share=LAST_SHARE)
        peak = process.peak_megabytes()
    check_written(job, end.records)
    if check and contender != "floor":
        check_decisions(job)
    return end.figures_since(start) | {"peak_mb": peak}
