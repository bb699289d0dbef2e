"""A made-up help desk: its taxonomy, its policies, seeded tickets, a mix-up and a drift."""

import itertools
import math
import random
from collections.abc import Iterator
from typing import NamedTuple

from taxoroute.policy import Policy

ROOT_NAME = "Simulated help desk"
MAX_ERROR = 0.05
AUDIT_RATE = 0.5  # Far more than a real desk would audit, so that seconds yield enough labels.
DRIFT = "a new sign-in page makes many tickets read like password trouble"

# How common each kind of ticket is.
_WEIGHTS = {
    "Hardware > Computers > Laptop": 9,
    "Hardware > Computers > Desktop": 4,
    "Hardware > Printer": 7,
    "Software > Office > Email": 13,
    "Software > Office > Calendar": 6,
    "Software > Business > Payroll": 5,
    "Software > Business > Database": 7,
    "Network > On site > Wi-Fi": 9,
    "Network > On site > Wired": 3,
    "Network > VPN": 10,
    "Accounts > Password": 18,
    "Accounts > Permissions": 9,
}
_PATHS = [path.split(" > ") for path in _WEIGHTS]
_NODES = list(dict.fromkeys(itertools.chain(*_PATHS)))
_CLARITY = (1.2, 3.6)  # How far a ticket's true nodes stand out from the noise.
_BROKEN_SHARE = 0.004
_LABELLED_SHARE = 0.8
_LABEL_DELAY_SECONDS = (0.5, 3.0)
_MISREAD_SHARE, _MISREAD_AS, _MISREAD_CONFIDENCE = 0.15, "Password", (0.87, 0.89)
_MIXED_UP, _MIXED_UP_WITH, _MIXED_UP_SHARE = "VPN", "Database", 0.55


def _policy(thresholds: dict[str, float]) -> Policy:
    taxonomy = {"root": ROOT_NAME, "paths": list(_WEIGHTS)}
    budget = {"max_error": MAX_ERROR}
    return Policy({"taxonomy": taxonomy, "thresholds": thresholds, "budget": budget})


CAUTIOUS = _policy({"default": 0.97})
BOLDER = _policy({"default": 0.8, "Payroll": 0.95})
HELD = Policy(
    BOLDER.document
    | {"audit_rate": AUDIT_RATE, "budget": {"max_error": MAX_ERROR, "hold": True}}
    | {"out_of_scope": ["out of scope"]}  # No simulated ticket is, but a reviewer may say so.
)
NOTES = {
    CAUTIOUS.id: "a cautious start, with every threshold at 0.97",
    HELD.id: "bolder: 0.8, but Payroll 0.95, and hold the budget",
}
LEARNING_NOTE = "the same, but let the tuner learn from the answers in triage too"


def learning(policy: Policy) -> Policy:
    """The held policy, with whatever thresholds it has by now, and `learn`."""
    return Policy(policy.document | {"budget": policy.document["budget"] | {"learn": True}})


class SimulatedTicket(NamedTuple):
    probabilities: dict[str, float]
    label: str | None
    """None for a ticket that nobody ever labels."""
    label_delay: float
    broken: bool
    truth: str
    misread: bool = False
    """Whether the drift has misled the model."""


def tickets(seed: int) -> Iterator[SimulatedTicket]:
    """Without end, and the same for the same seed. A few are broken, and become dead letters."""
    chance = random.Random(seed)
    while True:
        [truth] = chance.choices(_PATHS, list(_WEIGHTS.values()))
        probabilities = _classify(truth, chance)
        label = truth[-1] if chance.random() < _LABELLED_SHARE else None
        if broken := chance.random() < _BROKEN_SHARE:
            percentages = {name: round(100 * share, 2) for name, share in probabilities.items()}
            probabilities, label = chance.choice([percentages, {"Fax": 1.0}]), None
        delay = chance.uniform(*_LABEL_DELAY_SECONDS)
        yield SimulatedTicket(probabilities, label, delay, broken, truth[-1])


def mixed_up(ticket: SimulatedTicket) -> SimulatedTicket:
    """The model's lasting mistake: it gives much of one class's score to another department.

    No threshold can route those tickets, though their scores still tell what they are.
    """
    if ticket.broken:
        return ticket
    scores = dict(ticket.probabilities)
    given = _MIXED_UP_SHARE * scores[_MIXED_UP]
    scores[_MIXED_UP] = round(scores[_MIXED_UP] - given, 4)
    scores[_MIXED_UP_WITH] = round(scores[_MIXED_UP_WITH] + given, 4)
    return ticket._replace(probabilities=scores)


def drifted(ticket: SimulatedTicket, chance: random.Random) -> SimulatedTicket:
    """The same ticket in the drift, where the model is sometimes confidently mistaken."""
    if ticket.broken or chance.random() >= _MISREAD_SHARE:
        return ticket
    sure = chance.uniform(*_MISREAD_CONFIDENCE)
    probabilities = {
        leaf: round((1 - sure) * share + sure * (leaf == _MISREAD_AS), 4)
        for leaf, share in ticket.probabilities.items()
    }
    return ticket._replace(probabilities=probabilities, misread=True)


def _classify(truth: list[str], chance: random.Random) -> dict[str, float]:
    """The exact posterior, given noisy evidence of each node.

    Siblings share their ancestors' evidence, so this model is often sure of the department and
    unsure of the leaf, as real ones are.
    """
    clarity = chance.uniform(*_CLARITY)
    evidence = {node: chance.gauss(clarity * (node in truth)) for node in _NODES}
    odds = {
        path[-1]: weight * math.exp(clarity * sum(evidence[node] - clarity / 2 for node in path))
        for path, weight in zip(_PATHS, _WEIGHTS.values(), strict=True)
    }
    total = sum(odds.values())
    return {leaf: round(each / total, 4) for leaf, each in odds.items()}
