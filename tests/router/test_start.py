"""Starting a worker: the backlog, the broker and the port."""

import socket
import time

import pytest
from confluent_kafka.admin import NewPartitions

from tests.router.samples import POLICY, ids_on, route, start_router, unready_because
from tests.support.messages import output
from tests.support.offsets import committed, wait_until_routed


@pytest.fixture
def reserved_port():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder


def test_a_backlog_is_routed_only_from_where_the_user_says(system):
    system.install(POLICY)
    system.produce("model-outputs", [output(1), output(2)], timestamp=1_600_000_000_000)
    system.produce("model-outputs", [output(3)], timestamp=int(time.time() * 1000))

    refused = system.cli("run", "--role", "router", http_port=0, status=1)
    assert "backlog of 3" in refused.stderr
    assert "--start" in refused.stderr
    assert not committed(system)

    start_router(system, start="2021-01-01")
    wait_until_routed(system)
    assert ids_on(system, "dept.hardware") == [3]


def test_the_start_is_committed_at_once_and_added_partitions_start_at_their_beginning(system):
    system.install(POLICY)
    system.produce("model-outputs", [output(1)])
    assert start_router(system, start="latest").stop() == 0

    topic = system.topic("model-outputs")
    system.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    system.wait_for(lambda: system.topics()[topic] == 3)
    system.produce("model-outputs", [output(2)], partition=0)
    system.produce("model-outputs", [output(3)], partition=2)
    start_router(system, start="latest")
    wait_until_routed(system)
    assert ids_on(system, "dept.hardware") == [2, 3]


def test_a_worker_that_comes_before_its_topics_and_policy_waits_and_misses_nothing(system):
    worker = start_router(system, start=None, wait=False)
    system.wait_for(lambda: unready_because(worker, "taxoroute policy publish"))
    system.wait_for(lambda: unready_because(worker, "model-outputs does not exist"))
    assert worker.healthy()
    assert "taxoroute policy publish" in worker.log

    system.cli("topics", "create", "--policy", system.policy_file(POLICY), "--partitions", 1)
    system.produce("model-outputs", [output(1)])
    system.wait_for(lambda: unready_because(worker, "router: waiting for a policy"))
    assert set(committed(system).values()) == {0}

    system.produce("config", [POLICY])
    route(system, [output(2)])
    assert ids_on(system, "dept.hardware") == [1, 2]


def test_an_unreachable_broker_is_one_line_that_names_it(system, reserved_port):
    address = f"127.0.0.1:{reserved_port.getsockname()[1]}"
    [line] = system.cli("run", bootstrap_servers=address, status=1).stderr.splitlines()
    assert line.startswith(f"error: cannot reach Kafka at {address}")


def test_a_port_in_use_names_the_setting(system, reserved_port):
    reserved_port.listen()
    result = system.cli("run", "--http-port", reserved_port.getsockname()[1], status=1)
    assert "TAXOROUTE_HTTP_PORT" in result.stderr


def test_an_unknown_kafka_property_is_one_line(system):
    [line] = system.cli("run", kafka_no_such="1", status=1).stderr.splitlines()
    assert "no.such" in line
