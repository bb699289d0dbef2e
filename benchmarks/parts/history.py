"""The commands that read history, as whole processes, on simulated outputs that all have a label.

From Kafka they read what a real worker has just routed and scored. If BENCH_RELEASE names a
checkout with a .venv, its commands take turns with ours, on an installation that its own worker
made of the same backlog. On files, ours take turns with a plain script.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow.json
import pyarrow.parquet

from benchmarks.commands import run_capped, write_traffic
from benchmarks.contenders import RIVALS, Worker
from benchmarks.workloads import sixty_four

RELEASE = os.environ.get("BENCH_RELEASE")
ON_TOPICS, IN_FILES = 500_000, 200_000
MOST_CPU_SECONDS = 180
COMMANDS = {
    "export": ["export", "-o", "exported", "--json"],
    "tune": ["tune", "--from-kafka", "--settle", "0", "--max-error", "0.1"],
    "evaluate": ["evaluate", "--from-kafka", "--json"],
    "mistakes": ["mistakes", "--json"],
}


def measure(bench):
    _from_kafka(bench, sixty_four(), bench.plan.count(ON_TOPICS))
    _on_files(bench, sixty_four(), bench.plan.count(IN_FILES))


def _from_kafka(bench, workload, count):
    pythons = {"worker": sys.executable}
    if RELEASE:
        pythons["release"] = str(Path(RELEASE).absolute() / ".venv/bin/python")
    backlog = bench.backlogs.of(workload, count, labelled=True, every=1)
    if bench.plan.measures:  # A cold broker would slow the first worker by half.
        with bench.job(workload, backlog) as job:
            _route_and_score(job, sys.executable)
    with ExitStack() as stack:
        jobs = {name: stack.enter_context(bench.job(workload, backlog)) for name in pythons}
        for name, job in jobs.items():
            job.fresh_processes |= RELEASE is not None
            bench.results.add("history-made", name, _route_and_score(job, pythons[name]))
        for number in range(bench.plan.rounds):
            for command, arguments in COMMANDS.items():
                for name in _in_turn(jobs, number):
                    printed, figures = _run(jobs[name], arguments, pythons[name])
                    _check(command, printed, jobs[name], count)
                    bench.results.add(f"history-{command}", name, figures)


def _route_and_score(job, python):
    """From the worker's start to the last label's count."""
    backlog, began = job.backlog, time.perf_counter()
    worker = Worker(job, "all", python)
    worker.wait_for(lambda: job.committed() == backlog.records)
    worker.wait_for(lambda: worker.has_counted(backlog.outputs, backlog.labels), interval=0.1)
    seconds = time.perf_counter() - began
    worker.stop()
    return {"seconds": seconds}


def _check(command, printed, job, count):
    if command == "export":
        for name in ("outputs", "labels"):
            assert _lines(job.folder / "exported" / f"{name}.jsonl") == count
        shutil.rmtree(job.folder / "exported")
    elif command == "evaluate":
        _check_outcomes(printed, job.workload, count)
    elif command == "mistakes":
        assert json.loads(printed)["labelled"] == count
    else:
        assert "Nothing was written" in printed, printed


def _on_files(bench, workload, count):
    with bench.job(workload) as job:
        job.fresh_processes |= RELEASE is not None
        write_traffic(job.folder, workload, workload.policy, count)
        for name in ("outputs", "labels"):
            table = pyarrow.json.read_json(job.folder / name)
            pyarrow.parquet.write_table(table, job.folder / f"{name}.parquet")
        suffixes = {"jsonl": "", "parquet": ".parquet", "script": ""}
        for number in range(bench.plan.rounds):
            for command in ("evaluate", "route"):
                for form in _in_turn(suffixes, number):
                    figures = _on_file(job, command, suffixes[form], count, form == "script")
                    case, name = ("jsonl", form) if form == "script" else (form, "worker")
                    bench.results.add(f"history-{command}-{case}", name, figures)


def _on_file(job, command, suffix, count, is_script):
    outputs, labels = f"outputs{suffix}", [f"labels{suffix}"] if command == "evaluate" else []
    printed, figures = job.folder / "printed", {}
    with printed.open("w") as file, _cpu_of_children(figures, count):
        if is_script:
            script = [sys.executable, RIVALS / "script.py", "policy.json", outputs, *labels]
            one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # Idle ones would spin.
            subprocess.run(script, cwd=job.folder, env=one_thread, stdout=file, check=True)
        else:
            flags = ["--labels", *labels, "--json"] if labels else []
            arguments = [command, outputs, "--policy", "policy.json", *flags]
            figures |= _run(job, arguments, stdout=file)[1]
    if labels:
        _check_outcomes(printed.read_text(), job.workload, count)
    else:
        assert _lines(printed) == count
    return figures


def _run(job, arguments, python=sys.executable, stdout=subprocess.PIPE):
    """What it printed, and its figures. A run that measures nothing spares the start-up."""
    if not job.fresh_processes:
        printed = job.cli(*arguments).stdout
        if stdout != subprocess.PIPE:
            stdout.write(printed)
        return printed, {}
    done, figures = run_capped(
        job.folder, arguments, MOST_CPU_SECONDS, job.environment(), python=python, stdout=stdout
    )
    assert done.returncode == 0, done.stderr
    return done.stdout, figures


@contextmanager
def _cpu_of_children(figures, count):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    yield
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    figures["cpu_us"] = 1e6 * (sum(after[:2]) - sum(before[:2])) / count


def _check_outcomes(printed, workload, count):
    expected = Counter(map(workload.expected_outcome, range(count)))
    assert +Counter(json.loads(printed)["outcomes"]) == expected


def _lines(path):
    with path.open("rb") as lines:
        return sum(1 for _ in lines)


def _in_turn(names, number):
    """Each round starts with another."""
    names = list(names)
    return names[number % len(names) :] + names[: number % len(names)]
