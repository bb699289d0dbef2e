"""Write a simulated bank's past tickets to outputs.jsonl and labels.jsonl, the same every time."""

import json
import math
import random
from pathlib import Path

TICKETS = 4000
# How common each is.
CLASSES = {"Login": 30, "Statement": 20, "Declined": 25, "Replacement": 20, "Fraud": 5}
LANGUAGES = {"en": 70, "de": 20, "fr": 10}
TIERS = {"basic": 70, "gold": 20, "platinum": 10}

chance = random.Random(1)


def pick(weights: dict[str, int]) -> str:
    return chance.choices(list(weights), list(weights.values()))[0]


def classify(truth: str) -> dict[str, float]:
    """Each class's probability, given noisy evidence that is clearer for some tickets."""
    clarity = chance.uniform(1.5, 4)
    odds = {
        name: weight * math.exp(clarity * chance.gauss(clarity * (name == truth), 1))
        for name, weight in CLASSES.items()
    }
    return {name: round(each / sum(odds.values()), 4) for name, each in odds.items()}


with Path("outputs.jsonl").open("w") as outputs, Path("labels.jsonl").open("w") as labels:
    for number in range(TICKETS):
        id_, truth = f"past-{number}", pick(CLASSES)
        fields = {"lang": pick(LANGUAGES), "customer": {"tier": pick(TIERS)}}
        print(json.dumps({"id": id_, **fields, "probabilities": classify(truth)}), file=outputs)
        print(json.dumps({"id": id_, "label": truth}), file=labels)
print(f"Wrote {TICKETS:,} simulated tickets to outputs.jsonl, and their labels to labels.jsonl.")
