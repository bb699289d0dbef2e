"""A scorer or a tuner that cannot read the ledger leaves its work to a peer, and comes back."""

import pytest

from tests.clusters.every_client import HELD, tuner_acts
from tests.router.samples import route, start_router
from tests.support.messages import output
from tests.support.network import Network
from tests.support.wire import FETCH, LIST_OFFSETS


@pytest.fixture
def network(system):
    system.install(HELD)
    with Network(system.bootstrap) as network:
        yield network


def start(system, role, **settings):
    return system.start_worker("--role", role, start=None, **settings)


def cut_off_from_the_leader(network):
    """It still reaches its group's coordinator, which on a real cluster is another broker."""
    network.cut_calls([FETCH, LIST_OFFSETS])


def test_a_tuner_that_is_cut_off_steps_down(system, network):
    sick = start(system, "tuner", bootstrap_servers=network.bootstrap)
    system.wait_for(lambda: tuner_acts(sick))
    peer = start(system, "tuner")

    cut_off_from_the_leader(network)
    system.wait_for(lambda: tuner_acts(peer), timeout=45)
    assert not sick.ready()

    network.mend()
    assert peer.stop() == 0
    system.wait_for(lambda: tuner_acts(sick))


@pytest.mark.long
def test_a_scorer_that_is_cut_off_gives_up_its_partitions(system, network):
    def decided(worker):
        return worker.metrics().sum("decided", window="all")

    start_router(system)
    sick, peer = (
        start(system, "scorer", bootstrap_servers=network.bootstrap),
        start(system, "scorer"),
    )
    route(system, map(output, range(50)))
    system.wait_for(lambda: 0 < decided(sick) == 50 - decided(peer) < 50)

    cut_off_from_the_leader(network)
    route(system, map(output, range(50, 100)))
    system.wait_for(lambda: decided(peer) == 100, timeout=90)
    assert (sick.ready(), decided(sick)) == (False, 0)

    network.mend()
    system.wait_for(lambda: 0 < decided(sick) == 100 - decided(peer))
