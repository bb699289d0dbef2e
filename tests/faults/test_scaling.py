import pytest

from tests.faults.audit import audit
from tests.faults.load import install_and_load
from tests.faults.policies import POLICY
from tests.faults.progress import kept_busy, wait_until_routing, wait_until_spread


@pytest.fixture(autouse=True, params=["classic", "consumer"])
def protocol(request, system):
    system.settings["kafka_group_protocol"] = request.param


def test_scaling_up_restarting_in_turn_and_scaling_down_change_nothing(system, load):
    first = wait_until_routing(system.start_worker())
    others = [system.start_worker(wait=False) for _ in range(2)]
    wait_until_spread(system, workers=3)

    with kept_busy(first, load):
        for worker in system.workers:
            assert worker.stop() == 0
            worker.start().wait_until_ready()
    wait_until_spread(system, workers=3)

    for worker in others:
        with kept_busy(wait_until_routing(worker), load):
            assert worker.stop() == 0
    wait_until_spread(system, workers=1)
    wait_until_routing(first)
    audit(system, load)


def test_a_staggered_start_of_more_workers_than_partitions_leaves_all_healthy(system):
    with install_and_load(system, partitions=2) as load:
        for _ in range(3):
            worker = system.start_worker(wait=False)
            system.wait_for(worker.healthy, "the next worker's first breath")
        wait_until_spread(system, workers=3)
        audit(system, load)

    system.wait_for(lambda: all(worker.ready() for worker in system.workers), "the last to join")
    assert all(worker.healthy() for worker in system.workers)


@pytest.mark.parametrize("role", ["router", "scorer"])
def test_a_worker_that_is_never_given_a_partition_becomes_ready(system, role):
    system.install(POLICY, partitions=1)
    for _ in range(3):
        assert system.start_worker("--role", role).ready()
