"""What a reader holds of a backlog that compresses well. Its speed is in the benchmark."""

import json
from contextlib import closing

import confluent_kafka
import pytest

from taxoroute.kafka import clients
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.reading import read_topic
from taxoroute.policy import Policy
from taxoroute.router.inputs import Inputs
from taxoroute.settings import Settings
from tests.router.samples import POLICY, ids_on, route, start_router
from tests.support.messages import output

RECORDS = 5000  # Of 40 kB each.
MOST_BYTES = 100_000_000  # The prefetch queue, and one fetch at 600 times its size.
CLASSES = [f"leaf-{number:04}" for number in range(10_000)]
POSITIONAL = POLICY | {"input": {"classes": ["Network", *CLASSES]}}


@pytest.fixture
def inflated_at_rest(system, monkeypatch):
    """Gives the bytes that the newest consumer has inflated, once it has stopped fetching."""
    inflated, consumers = [], []

    def note(statistics):
        inflated.append(json.loads(statistics)["rxmsg_bytes"])

    def watched(properties):
        own = {"statistics.interval.ms": 100, "stats_cb": note}
        consumers.append(confluent_kafka.Consumer(properties | own))
        return consumers[-1]

    def at_rest():
        for _ in range(20):  # Statistics arrive only through polls.
            consumers[-1].poll(0)
        return len(inflated) > 3 and inflated[-4] == inflated[-1] > 0

    def measure():
        inflated.clear()
        system.wait_for(at_rest)
        return inflated[-1]

    monkeypatch.setattr(clients, "Consumer", watched)
    return measure


@pytest.mark.parametrize(
    ("document", "scores"),
    [(POLICY, dict.fromkeys(CLASSES[:2222], 0.0)), (POSITIONAL, [0] * 13_333)],
    ids=["named", "positional"],
)
def test_the_router_and_the_commands_inflate_only_part_of_a_backlog(
    system, inflated_at_rest, document, scores
):
    topic, value = system.topic("model-outputs"), json.dumps(scores)
    system.create_topic(topic, 12)
    producer = system.producer(**{"compression.type": "zstd", "linger.ms": 5000})
    for number in range(RECORDS):
        producer.produce(topic, value, str(number))
    producer.flush()
    cluster, policy = Cluster(Settings(**system.settings)), Policy(document)

    with closing(read_topic(cluster, topic, policy=policy)) as batches:
        next(batches)
        assert inflated_at_rest() < MOST_BYTES
    starts = [confluent_kafka.TopicPartition(topic, number, 0) for number in range(12)]
    cluster.commit(cluster.settings.router_group, starts)
    with closing(Inputs(cluster, on_lost=print)) as inputs:
        inputs.take(policy)
        assert inflated_at_rest() < MOST_BYTES


def test_a_router_that_rejoins_for_smaller_fetches_routes_each_output_once(system):
    system.install(POLICY, partitions=1)
    worker = start_router(system)
    route(system, [output(1)])
    system.produce("config", [POSITIONAL])
    system.wait_for(lambda: worker.log.count("partitions assigned") == 2)
    route(system, [output(2)])
    assert ids_on(system, "dept.hardware") == [1, 2]
