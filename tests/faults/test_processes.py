"""A worker whose scorer has a process of its own is still one worker."""

import signal

import psutil
import pytest

from tests.faults.test_scorer_state import REBUILD, expect, logged, send
from tests.scorer.books import DOCUMENT
from tests.support.messages import label, scored
from tests.support.waiting import wait_for


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def shown(worker):
    """All that the port says of scoring, and the name of every series."""
    metrics, page = worker.metrics(), worker.get("/")[1]
    scores = [each for each in metrics if "window" in each.labels]
    causes = page[page.index('<article id="confusions">') :].partition("</article>")[0]
    return scores, {each.name for each in metrics}, worker.status()["stages"]["scorer"], causes


@pytest.fixture
def worker(system):
    system.install(DOCUMENT, partitions=1)
    return system.start_worker(processes=2, instance_id="only")


def test_one_port_shows_the_same_as_with_one_process_and_one_signal_stops_both(system, worker):
    system.produce("model-outputs", [scored("right", Web=1), scored("wrong", Web=1)])
    system.produce("labels", [label("right", "Web"), label("wrong", "Printer")])
    expect(worker, 1, 2, 1)
    own, scorer = worker.processes()
    [memory] = (each.value for each in worker.metrics() if "resident_memory" in each.name)
    assert memory > own.memory_info().rss + scorer.memory_info().rss / 2
    apart = shown(worker)
    assert "wrong" in apart[-1]
    assert len(logged(worker, "policy in force")) == 1

    worker.signal_all(signal.SIGTERM)
    assert worker.process.wait(20) == 0
    assert has_ended(scorer)

    worker.environment["TAXOROUTE_PROCESSES"] = "1"
    expect(worker.start().wait_until_ready(), 1, 2, 1)
    assert len(worker.processes()) == 1
    assert shown(worker) == apart


def test_neither_process_outlives_the_other_and_the_store_is_kept(system, worker):
    send(system, 0, 10)
    expect(worker, 1, 10, 10)
    worker.processes()[1].kill()
    assert worker.process.wait(20) == 1
    assert "the scorer's process was ended by signal 9" in worker.log

    wait_for(worker.start().healthy)
    _, scorer = worker.processes()
    worker.kill()
    wait_for(lambda: has_ended(scorer), "the scorer's process to end")

    expect(worker.start(), 1, 10, 10)
    assert len(logged(worker, REBUILD)) == 1


def test_a_stuck_scorer_holds_up_neither_the_routers_series_nor_a_shutdown(system, worker):
    _, scorer = worker.processes()
    scorer.suspend()
    send(system, 0, 10)
    wait_for(lambda: worker.metrics().sum("decisions_total") == 10, "the router's count")
    assert not worker.metrics().named("scorer_partition_ready")
    silent = (503, "scorer: its process gave no answer: see the log\n")
    assert [worker.get(path) for path in ("/status.json", "/")] == [silent, silent]
    scorer.resume()
    expect(worker, 1, 10, 10)

    scorer.suspend()
    assert worker.stop() == 0
    assert has_ended(scorer)


def test_a_state_folder_in_use_is_reported_once_and_nothing_starts(system, worker):
    taken = worker.environment["TAXOROUTE_STATE_DIR"]
    second = system.start_worker(processes=2, state_dir=taken, wait=False)
    assert second.process.wait(20) == 1
    assert second.log.count("is in use by another worker") == 1
    assert not logged(second, "listening")
