import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.faults.audit import audit
from tests.faults.progress import kept_busy, wait_until_routing
from tests.faults.saboteur import sabotaged, strike
from tests.support.offsets import assignments, committed, has_routed


def test_sigterm_under_load_commits_leaves_the_group_and_exits_cleanly(system, load):
    worker = wait_until_routing(system.start_worker(), more=load.rate)

    with kept_busy(worker, load):
        assert worker.stop(timeout=10) == 0
    assert assignments(system, "router", "model-outputs") == []
    assert has_routed(system, committed(system)), "a transaction was left open"

    worker.start()
    audit(system, load)


@pytest.mark.parametrize(("stage", "processes"), [("router", 2), ("scorer", 2), ("scorer", 1)])
def test_the_process_fails_when_one_stage_dies(system, load, stage, processes):
    worker = system.start_worker(program=sabotaged(f"crash:{stage}-polled"), processes=processes)
    strike(wait_until_routing(worker))

    assert worker.process.wait(20) == 1
    assert "a planted defect" in worker.log


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets one signal a thread")
def test_sigterm_stops_a_worker_whichever_thread_takes_it(system):
    system.install({"taxonomy": {"root": "IT", "edges": {"IT": ["Web", "OS"]}}, "thresholds": 0.6})
    worker = system.start_worker("--role", "router")
    threads = Path(f"/proc/{worker.process.pid}/task").iterdir()
    takers = [int(each.name) for each in threads if _takes_sigterm(each)]
    os.kill(next(each for each in takers if each != worker.process.pid), signal.SIGTERM)
    assert worker.process.wait(30) == 0


def _takes_sigterm(thread):
    with suppress(OSError):  # It has ended.
        return "SigBlk:\t0000000000000000" in (thread / "status").read_text()
    return False
