"""The network that other tests rely on does what it says."""

import socket
import struct
import time

import pytest
from confluent_kafka import TopicPartition

from tests.support import wire
from tests.support.coordinators import delete_group
from tests.support.network import Network
from tests.support.offsets import committed
from tests.support.system import System
from tests.support.topics import Topics


def connect(server):
    return socket.create_connection(wire.address_of(server), timeout=10)


def request(end, correlation, api=wire.API_VERSIONS):
    wire.send(end, struct.pack(">hhi", api, 0, correlation) + wire.packed("test"))


def answered(end):
    return int.from_bytes(wire.receive(end)[:4])


def assert_hung_up(end):
    with pytest.raises((EOFError, ConnectionError)):
        answered(end)


def test_requests_are_delayed_side_by_side(broker):
    with Network(broker, round_trip=0.5) as network, connect(network.bootstrap) as client:
        request(client, 0)
        answered(client)
        began = time.monotonic()
        for number in range(40):
            request(client, number)
        assert [answered(client) for _ in range(40)] == list(range(40))
        assert 0.5 <= time.monotonic() - began < 40 * 0.5 / 2


def test_only_the_calls_that_are_cut_go_unanswered_or_end_the_connection(broker):
    with Network(broker) as network, connect(network.bootstrap) as client:
        network.cut_calls([wire.END_TXN])
        request(client, 1, wire.END_TXN)
        request(client, 2)
        assert answered(client) == 2

        network.cut_calls([wire.API_VERSIONS], silently=False)
        request(client, 3)
        assert_hung_up(client)


def test_a_group_can_be_deleted(system):
    system.create_topic("labels")
    place = TopicPartition(system.topic("labels"), 0, 7)
    system.router_offsets.commit(offsets=[place], asynchronous=False)
    assert committed(system)

    delete_group(system.bootstrap, f"{system.app_id}.router")
    assert not committed(system)


def test_each_link_to_a_cluster_is_advertised_and_can_be_cut(cluster_of_three, tmp_path):
    cluster = cluster_of_three
    with System(cluster.bootstrap, tmp_path) as system, Network(cluster.bootstrap) as network:
        links = dict(zip(cluster.brokers.values(), network.bootstrap.split(","), strict=True))
        across = Topics(network.bootstrap, system.app_id)
        across.create_topic("labels", 3)
        across.produce("labels", [b"x" * 500_000] * 9)
        assert len(across.read("labels")) == 9
        advertised = across.admin.list_topics(timeout=30).brokers.values()
        assert {f"{each.host}:{each.port}" for each in advertised} == set(links.values())

        victim = cluster.coordinator("any")
        network.cut(victim)
        with connect(links[victim]) as client:
            request(client, 1)
            client.settimeout(1)
            with pytest.raises(TimeoutError):
                answered(client)
            network.mend()
            assert_hung_up(client)
        with connect(links[victim]) as client:
            request(client, 2)
            assert answered(client) == 2
            network.cut(victim, silently=False)
            assert_hung_up(client)

        network.mend()
        victim.kill()
        with connect(links[victim]) as client:
            assert_hung_up(client)
        assert cluster.coordinator("any") is not victim
        assert cluster.transaction_coordinator().running
