"""Days of the simulated help desk, written straight to a ledger that keeps the given times."""

import random
import time
from collections import defaultdict
from itertools import islice

import orjson

from taxoroute.demo.help_desk import BOLDER, CAUTIOUS, HELD, drifted, tickets
from taxoroute.figures.windows import DAY, HOUR
from taxoroute.policy import Policy
from tests.support.messages import ledger_values

PARTITIONS = 2


def install_past(system, days, per_hour, moves):
    """A cautious policy, a bolder one, and then a tuner's moves. The last day has a drift."""
    now, chance = int(time.time() * 1000), random.Random(1)
    start, held_at = now - days * DAY, now - 20 * HOUR
    budget = HELD.document["budget"] | {"departments": {"Accounts": 0.03}}
    held = Policy(HELD.document | {"budget": budget})
    versions = [
        (start, CAUTIOUS, "lead", "A cautious start"),
        ((start + held_at) // 2, BOLDER, "lead", "Route more"),
        (held_at, held, "owner", "Hold the budget, and give Accounts its own"),
    ]
    for number in range(1, moves + 1):
        threshold = round(0.8 + number / moves / 20, 6)
        policy = Policy(held.document | {"thresholds": {"default": threshold, "Payroll": 0.95}})
        at = now - 6 * HOUR + number * 5 * HOUR // moves
        versions.append((at, policy, "tuner", f"Raised the threshold to {threshold}."))
    system.create_topic("ledger", PARTITIONS, {"retention.ms": "-1"})
    file = system.policy_file(held.document)
    system.cli("topics", "create", "--policy", file, "--partitions", PARTITIONS)
    producer = system.producer(**{"enable.idempotence": False, "max.in.flight": 1})
    for at, policy, author, note in versions:
        headers = {"taxoroute.author": author, "taxoroute.note": note}
        value = orjson.dumps(policy.document)
        producer.produce(system.topic("config"), value, timestamp=at, headers=headers)

    stream, due = (each for each in tickets(1) if not each.broken), defaultdict(list)
    for hour, at in enumerate(range(start + HOUR // 2, now, HOUR)):
        policy = next(policy for since, policy, *_ in reversed(versions) if since <= at)
        outputs = []
        for number, ticket in enumerate(islice(stream, per_hour)):
            ticket = drifted(ticket, chance) if now - 9 * HOUR < at < now - 4 * HOUR else ticket
            outputs.append({"id": f"past-{hour}-{number}", "probabilities": ticket.probabilities})
            if ticket.label:
                label = {"id": outputs[-1]["id"], "label": ticket.label}
                due[hour + (ticket.label_delay > 2)].append(label)
        for messages in filter(None, (outputs, due.pop(hour, None))):
            for partition, value in ledger_values(
                messages, [at] * len(messages), policy, PARTITIONS
            ):
                producer.produce(system.topic("ledger"), value, partition=partition, timestamp=at)
    assert producer.flush(60) == 0
