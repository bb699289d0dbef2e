"""Stands in for a model in the tutorial.

Each run puts new outputs of the simulated help desk on the outputs topic, which it creates if need
be, and writes their true classes to `build/labels.jsonl`.
"""

import json
import os
import random
import sys
from itertools import islice
from pathlib import Path

from taxoroute.demo.help_desk import tickets
from taxoroute.demo.wording import text_of
from taxoroute.errors import TaxorouteError
from taxoroute.kafka import clients
from taxoroute.kafka.cluster import Cluster, TopicSpec
from taxoroute.kafka.topics import create_missing
from taxoroute.settings import Settings

TICKETS = 3000
LABELS = Path("build/labels.jsonl")


def main() -> None:
    settings = Settings.load({}, (), os.environ)
    cluster, topic = Cluster(settings), settings.topic_to_send("outputs")
    if "simulated" not in topic:
        raise TaxorouteError(
            f"{topic} may hold real tickets: set TAXOROUTE_OUTPUTS_TOPIC=simulated-outputs"
        )
    if not cluster.topic(topic).exists:
        create_missing(cluster, [TopicSpec(topic, partitions=1)])
    first = sum(cluster.offsets(cluster.topic(topic), "latest").values())

    producer, wording, labels = clients.producer(settings, {}), random.Random(first), []
    readable = (ticket for ticket in tickets(seed=first) if not ticket.broken)
    for number, ticket in enumerate(islice(readable, TICKETS), first + 1):
        id_ = f"simulated-{number}"
        output = {"ticket": id_, **text_of(ticket, wording), "scores": ticket.probabilities}
        producer.produce(topic, json.dumps(output))
        labels.append(json.dumps({"id": id_, "label": ticket.truth}) + "\n")
    producer.flush(30)
    if sum(cluster.offsets(cluster.topic(topic), "latest").values()) < first + TICKETS:
        raise TaxorouteError(f"{topic} did not take every output: check that you may write to it")

    LABELS.parent.mkdir(exist_ok=True)
    LABELS.write_text("".join(labels))
    print(f"{TICKETS:,} simulated outputs are on {topic}, and their labels in {LABELS}.")


if __name__ == "__main__":
    try:
        main()
    except TaxorouteError as error:
        sys.exit(f"error: {error}")
