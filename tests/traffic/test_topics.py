"""Recorded traffic from the real broker, beside what the scorer made of the same records."""

import json
import random
import time

from taxoroute.kafka.cluster import Cluster
from taxoroute.settings import Settings
from taxoroute.tickets.ledger import MOST_LATEST_DECISIONS
from taxoroute.traffic import Join
from taxoroute.traffic.evaluation import evaluate
from taxoroute.traffic.topics import period_traffic
from tests.support.messages import output
from tests.support.offsets import wait_until_routed
from tests.tuning.simulated import DOCUMENT, LEAVES, POLICY


def test_the_topics_give_the_scorers_figures_whatever_the_order_and_partition(system):
    system.install(DOCUMENT, partitions=3)
    chance, now = random.Random(0), round(time.time() * 1000)
    for partition in [0, 1, 2] * 2:
        ids, leaves = chance.choices(range(60), k=40), chance.choices(LEAVES[:4], k=40)
        names = chance.choices([*LEAVES[:4], None, "Fax"], k=40)
        labels = [{"id": chance.randrange(70), "label": name} for name in names]
        for topic, messages in ("model-outputs", map(output, ids, leaves)), ("labels", labels):
            stamp = now - chance.randrange(4) * 1000
            system.produce(topic, list(messages), partition=partition, timestamp=stamp)

    traffic = period_traffic(Cluster(Settings(**system.settings)), since=1)
    with Join.of(POLICY, traffic) as join:
        report = evaluate(join)
    assert (join.outputs.read, join.labels.read) == (240, 240)
    assert 0 < report["accuracy"] < 1

    def scorers_figures():
        metrics = worker.metrics()
        parts = (f"accuracy_{part}" for part in ("numerator", "denominator"))
        right, judged = (metrics.sum(part, window="all") for part in parts)
        return metrics.sum("scored", window="all"), judged and right / judged

    worker = system.start_worker()
    wait_until_routed(system)
    system.wait_for(lambda: scorers_figures() == (report["scored"], report["accuracy"]))


def test_explain_shows_the_newest_copies_of_a_repeated_id_and_counts_the_rest(system):
    system.install(DOCUMENT, partitions=1)
    now = round(time.time() * 1000)
    system.produce("model-outputs", [output("t", "Web")], timestamp=now)
    system.produce("model-outputs", [output("t", "Web")] * 2000, timestamp=now - 1000)
    system.start_worker("--role", "router")
    wait_until_routed(system)

    found = json.loads(system.cli("explain", "t", "--json").stdout)
    shown = [(each["source"]["offset"], each["standing"]) for each in found["decisions"]]
    latest = range(2001 - MOST_LATEST_DECISIONS, 2001)
    assert shown == [(0, "counts"), *((offset, "replaced") for offset in latest)]
    assert found["decisions_left_out"] == 2000 - MOST_LATEST_DECISIONS
    assert "1,990 earlier decisions" in system.cli("explain", "t").stdout
