"""One sick router never stops the others. All timeouts are the defaults."""

import math
import time
from contextlib import contextmanager

import pytest

from tests.faults.audit import audit
from tests.faults.load import install_and_load
from tests.faults.progress import decisions, kept_busy, wait_until_routing, wait_until_spread
from tests.faults.stops import Stops
from tests.router.samples import POLICY, ids_on, start_router
from tests.support.cluster import Cluster
from tests.support.messages import output
from tests.support.network import Network
from tests.support.offsets import assignments, wait_until_routed
from tests.support.system import System
from tests.support.wire import OFFSET_FETCH

MOST_SECONDS = 45
# Kafka's client hangs if it hears that a coordinator has left before it asks for the next. That
# is a race, unless it hears at once. The age is the default, which would follow the interval.
WELL_INFORMED = {
    "kafka_topic_metadata_refresh_interval_ms": 100,
    "kafka_metadata_max_age_ms": 900_000,
}


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.fixture
def load(system):
    with install_and_load(system, people=True) as load:
        yield load


@contextmanager
def watched(system, load):
    with Stops(system, load, MOST_SECONDS) as stops:
        yield stops
    print(f"the longest stop was {stops.longest}")


def wait_until_resumed(system, stops, struck):
    """Every input partition moves again, and `read_committed` readers see it, in time."""
    stops.wait_until_all_move()
    assert time.monotonic() - struck <= MOST_SECONDS
    wait_until_routed(system, timeout=struck + MOST_SECONDS - time.monotonic())


def wait_until_it_routes(stops, worker):
    before = decisions(worker)
    stops.wait_for(lambda: decisions(worker) > before, f"{worker.name} routing", timeout=90)


@contextmanager
def a_sick_router_and_its_peer(system, load, cut):
    """`cut` strikes one's network. The block runs once the other routes it all, and then the
    network is mended, and the sick router must come back by itself."""
    with Network(system.bootstrap) as network:
        sick = system.start_worker(wait=False, bootstrap_servers=network.bootstrap)
        wait_until_routing(system.start_worker())
        wait_until_spread(system, workers=2)
        wait_until_routing(sick)
        with watched(system, load) as stops:
            with kept_busy(sick, load):
                cut(network)
            wait_until_resumed(system, stops, struck=time.monotonic())
            yield sick
            stops.wait_until_all_move()

            network.mend()
            wait_until_it_routes(stops, sick)
            sick.wait_until_ready()
        audit(system, load)


@pytest.mark.parametrize(
    ("protocol", "silently"), [("classic", True), long("classic", False), long("consumer", True)]
)
def test_a_router_that_cannot_commit_gives_up_its_partitions_and_comes_back(
    system, load, protocol, silently
):
    system.settings["kafka_group_protocol"] = protocol

    def cut(network):
        network.cut_calls(silently=silently)

    with a_sick_router_and_its_peer(system, load, cut) as sick:
        assert sick.get("/readyz")[0] == 503


def test_a_router_that_gets_no_offsets_for_its_partitions_says_so_and_recovers(system):
    """Under KIP-848 the client drops a failed question if its partitions have changed since."""

    def spread(*counts):
        system.wait_for(lambda: assignments(system, "router", "model-outputs") == list(counts))

    system.settings["kafka_group_protocol"] = "consumer"
    system.install(POLICY, partitions=6)
    with Network(system.bootstrap) as network:
        peers = [start_router(system) for _ in range(2)]
        sick = start_router(system, bootstrap_servers=network.bootstrap)
        spread(2, 2, 2)

        network.cut_calls([OFFSET_FETCH])
        assert peers[0].stop() == 0
        spread(3, 3)
        assert peers[1].stop() == 0
        spread(6)
        system.wait_for(lambda: not sick.ready())
        network.cut(system, silently=False)
        network.mend()

        for partition in range(6):
            system.produce("model-outputs", [output(partition)], partition=partition)
        wait_until_routed(system, timeout=MOST_SECONDS)
        assert ids_on(system, "dept.hardware") == list(range(6))
        assert "Failed to fetch committed offsets" in sick.log


def kill_in_a_transaction(broker, system, load):
    with kept_busy(system.workers[0], load):
        broker.kill()
    return time.monotonic()


def kill_in_a_lull(broker, system, load):
    """No transaction fails first, so the next one surely asks a coordinator that has left."""
    usual, load.pause = load.pause, math.inf
    wait_until_routed(system)
    broker.kill()
    struck, node = time.monotonic(), broker.properties["node.id"]
    system.wait_for(lambda: node not in system.admin.list_topics(timeout=30).brokers)
    load.pause = usual
    return struck


class TestOnThreeBrokers:
    @pytest.fixture
    def cluster(self, tmp_path):
        """Each broker coordinates some groups, and one coordinates all transactions."""
        with Cluster(tmp_path, properties={"offsets.topic.num.partitions": 3}) as cluster:
            yield cluster

    @pytest.fixture
    def system(self, cluster, tmp_path):
        """Its routers have two coordinators, so that they can lose one and keep the other."""
        while True:
            system = System(cluster.bootstrap, tmp_path)
            if group_coordinator(cluster, system) is not cluster.transaction_coordinator():
                break
        with system:
            yield system

    @pytest.mark.parametrize(
        ("protocol", "role", "kill"),
        [
            ("classic", "group", kill_in_a_lull),
            long("classic", "group", kill_in_a_transaction),
            long("classic", "transactions", kill_in_a_transaction),
            long("consumer", "group", kill_in_a_lull),
        ],
    )
    def test_routing_resumes_and_a_second_router_joins_after_a_coordinator_is_killed(
        self, cluster, system, load, protocol, role, kill
    ):
        system.settings["kafka_group_protocol"] = protocol
        first = wait_until_routing(system.start_worker(**WELL_INFORMED))
        victim = broker_that_coordinates(role, cluster, system)

        with watched(system, load) as stops:
            struck = kill(victim, system, load)
            wait_until_it_routes(stops, system.start_worker(wait=False))
            wait_until_resumed(system, stops, struck)
            wait_until_it_routes(stops, first)
        audit(system, load)

    @pytest.mark.long
    @pytest.mark.parametrize(
        ("protocol", "role", "silently"),
        [
            ("classic", "nothing", True),
            ("classic", "nothing", False),
            ("classic", "group", True),
            ("classic", "transactions", True),
            ("consumer", "nothing", True),
        ],
    )
    def test_a_router_that_is_cut_off_from_one_broker_holds_up_no_partition(
        self, cluster, system, load, protocol, role, silently
    ):
        system.settings["kafka_group_protocol"] = protocol

        def cut(network):
            network.cut(broker_that_coordinates(role, cluster, system), silently=silently)

        with a_sick_router_and_its_peer(system, load, cut) as sick:
            assert sick.running


def group_coordinator(cluster, system):
    return cluster.coordinator(f"{system.app_id}.router")


def broker_that_coordinates(role, cluster, system):
    roles = {
        "group": group_coordinator(cluster, system),
        "transactions": cluster.transaction_coordinator(),
    }
    [roles["nothing"]] = set(cluster.brokers.values()) - set(roles.values())
    return roles[role]
