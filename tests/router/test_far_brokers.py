"""Brokers across a network. How fast that goes is in the benchmark."""

import json
import random
from contextlib import closing

import confluent_kafka
import pytest

from taxoroute.kafka import clients
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.fetches import FetchSizer
from taxoroute.kafka.follower import Batching, Follower, position
from taxoroute.kafka.reading import to_the_end
from taxoroute.policy import Policy
from taxoroute.router.inputs import Inputs
from taxoroute.settings import Settings
from tests.router.samples import POLICY, ids_on, start_router
from tests.support.messages import output
from tests.support.network import Network
from tests.support.offsets import ends, wait_until_routed
from tests.support.wire import OFFSET_FETCH

SMALL, LARGE = 128 << 10, 2 << 20


@pytest.fixture
def network(system):
    with Network(system.bootstrap, round_trip=0.04) as network:
        yield network


@pytest.fixture
def far_cluster(system, network):
    return Cluster(Settings(**system.settings | {"bootstrap_servers": network.bootstrap}))


@pytest.fixture
def fetch_sizes(monkeypatch):
    """Of each consumer of users' records, in turn."""
    sizes = []

    def watched(properties):
        if "stats_cb" in properties:
            sizes.append(properties["fetch.max.bytes"])
        return confluent_kafka.Consumer(properties)

    monkeypatch.setattr(clients, "Consumer", watched)
    return sizes


def fill(system, ids, *, noise, padding=0):
    """Each output has this many random letters, and this many that compress to nothing."""
    compression = {"compression.type": "zstd" if padding else "none"}
    producer = system.producer(**compression, **{"batch.size": 32_000 + 2 * padding})
    chance = random.Random(0)
    for id_ in ids:
        text = chance.randbytes(noise // 2).hex() + " " * padding
        producer.produce(system.topic("model-outputs"), json.dumps(output(id_, text=text)))
    assert producer.flush(60) == 0


def test_a_follower_gives_each_record_once_as_its_fetches_grow_and_shrink(
    system, far_cluster, fetch_sizes
):
    """Sizes are sampled by the clock, so records keep coming until the fetches have changed."""
    system.create_topic("model-outputs")
    topic, read = far_cluster.topic(system.topic("model-outputs")), []
    with closing(Follower(far_cluster, Batching(), FetchSizer(far_cluster, 0.1).properties)) as one:
        one.resume(topic, {})

        def size_after_more(**kind):
            fill(system, range(3000), noise=4000, **kind)
            one.survey()
            read.extend(position(record)[1] for batch in to_the_end(one) for record in batch)
            return fetch_sizes[-1]

        system.wait_for(lambda: size_after_more() == LARGE)
        system.wait_for(lambda: size_after_more(padding=100_000) < LARGE / 2)
    assert fetch_sizes[:2] == [SMALL, LARGE]
    assert read == list(range(ends(system, "model-outputs")[topic.name, 0]))


def test_a_routers_fetches_grow_and_it_routes_each_output_once(system, network):
    system.install(POLICY)
    fill(system, range(8000), noise=4000)
    worker = start_router(system, bootstrap_servers=network.bootstrap)
    wait_until_routed(system)

    assert ids_on(system, "dept.hardware") == list(range(8000))
    sizes = [event["fetch_bytes"] for event in worker.events() if "fetch_bytes" in event]
    assert sizes == [LARGE]


def test_a_router_that_cannot_reach_its_coordinator_keeps_polling(system, network, far_cluster):
    system.install(POLICY, partitions=1)
    system.produce("model-outputs", map(output, range(20)))
    start = confluent_kafka.TopicPartition(system.topic("model-outputs"), 0, 0)
    far_cluster.commit(far_cluster.settings.router_group, [start])
    with closing(Inputs(far_cluster, on_lost=print)) as inputs:
        for _ in range(8):  # Each is left uncommitted, until a transaction is one record.
            batch = system.wait_for(lambda: inputs.take(Policy(POLICY)))
        assert batch.size == 1

        network.cut_calls([OFFSET_FETCH])
        assert [inputs.give_up(), inputs.give_up()] == [False, False]
        network.mend()
        system.wait_for(inputs.give_up)


@pytest.mark.parametrize(
    ("round_trip", "departments", "settings"),
    [
        (0.1, 30, {"kafka_transaction_timeout_ms": 3000}),
        pytest.param(0.2, 50, {}, marks=pytest.mark.long),
    ],
    ids=["a set timeout", "the default timeout"],
)
def test_no_transaction_over_many_partitions_times_out(
    system, network, round_trip, departments, settings
):
    names = [f"d{number}" for number in range(departments)]
    system.install({"taxonomy": {"root": "all", "edges": {"all": names}}, "thresholds": 0.6}, 6)
    count = 15 * departments
    system.produce("model-outputs", [output(n, names[n % departments]) for n in range(count)])
    network.round_trip = round_trip
    worker = start_router(system, bootstrap_servers=network.bootstrap, wait=False, **settings)
    wait_until_routed(system, timeout=120)

    seen = system.read(*system.destinations(), isolation="read_uncommitted")
    assert sorted(json.loads(record.value())["id"] for record in seen) == list(range(count))
    assert worker.metrics().sum("transactions_total", result="aborted") == 0
