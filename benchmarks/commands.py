"""A `taxoroute` command as a whole process, start-up included, under caps on time and memory."""

import json
import re
import resource
import subprocess
import sys
import time

MOST_DATA_BYTES = 1_000_000_000

# Linux starts a child's peak at its parent's, so the command reports its own.
_REPORTING_PEAK = """
import atexit, pathlib
from taxoroute.cli.main import main
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: pathlib.Path("status").write_text(status.read_text()))
main()
"""


def write_traffic(folder, workload, policy, count):
    """Outputs that all have a label. Gives the arguments that name the files."""
    (folder / "policy.json").write_text(json.dumps(policy))
    with (folder / "outputs").open("wb") as outputs, (folder / "labels").open("wb") as labels:
        for number in range(count):
            outputs.write(workload.output(number) + b"\n")
            labels.write(workload.label(number) + b"\n")
    return ["outputs", "--labels", "labels", "--policy", "policy.json"]


def run_capped(
    folder,
    arguments,
    cpu_seconds,
    environment=None,
    *,
    python=sys.executable,
    stdout=subprocess.PIPE,
):
    """Gives the finished process, and its figures."""

    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_DATA_BYTES, MOST_DATA_BYTES))

    command, began = [python, "-c", _REPORTING_PEAK, *arguments], time.perf_counter()
    pipes = {"stdout": stdout, "stderr": subprocess.PIPE, "text": True}
    done = subprocess.run(command, cwd=folder, env=environment, preexec_fn=cap, **pipes)
    seconds = time.perf_counter() - began
    assert done.returncode >= 0, f"{arguments[0]} outgrew a cap: {done.stderr}"
    kilobytes = re.search(r"VmHWM:\s*(\d+)", (folder / "status").read_text())[1]
    return done, {"seconds": seconds, "peak_mb": int(kilobytes) * 1024 / 1e6}
