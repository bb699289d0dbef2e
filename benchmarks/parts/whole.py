"""The whole job: routing, and the join with labels for a quarter of the outputs."""

from benchmarks.agreement import check_each_once, check_outcomes
from benchmarks.marks import Mark, next_commit
from benchmarks.workloads import WORKLOADS

CASES = {"whole": ("7", 400_000), "whole-150": ("150", 120_000)}
"""Each one's workload, and its outputs."""


def measure(bench):
    jobs = {}
    for case, (name, outputs) in CASES.items():
        if name in bench.plan.workloads:
            workload = WORKLOADS[name]()
            backlog = bench.backlogs.of(workload, bench.plan.count(outputs), labelled=True)
            bench.warm_streams(workload, backlog)
            jobs[case] = workload, backlog
    for number in range(bench.plan.rounds):
        for case, (workload, backlog) in jobs.items():
            for contender in bench.plan.order(number, ["worker", "streams"]):
                bench.results.add(case, contender, turn(bench, contender, workload, backlog))
            if case == "whole" and bench.plan.measures and "worker" in bench.plan.contenders:
                figures = turn(bench, "worker", workload, backlog, processes=1)
                bench.results.add("whole-one-process", "worker", figures)


def turn(bench, contender, workload, backlog, **settings):
    with bench.job(workload, backlog) as job:
        job.settings |= settings
        with bench.contenders.running(contender, job) as process:
            start = next_commit(job, process) if bench.plan.measures else Mark.now(process, 0)
            figures = until_counted(job, process, start)
        check_each_once(job)
    return figures


def until_counted(job, process, start):
    """From a commit to the last label's count: the scorer may trail the router."""
    backlog = job.backlog
    process.wait_for(lambda: job.committed() == backlog.records)
    process.wait_for(lambda: process.has_counted(backlog.outputs, backlog.labels), interval=0.1)
    end, peak = Mark.now(process, backlog.records), process.peak_megabytes()
    check_outcomes(job, process.outcomes())
    return end.figures_since(start, backlog.outputs / backlog.records) | {"peak_mb": peak}
