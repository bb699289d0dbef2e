"""A Dirichlet calibration that has learned a simulated model's mistakes, as a policy holds it."""

from functools import cache

import numpy as np

from taxoroute.calibration import Dirichlet

CLASSES = ("Network", "Printer", "Web")
MEANT = ("Network", "Web", "other")
"""What the model's answer of each class turns out to be."""


@cache
def _fitted():
    chance = np.random.default_rng(0)
    said = chance.integers(len(CLASSES), size=300)
    scores = 0.7 * np.eye(len(CLASSES))[said] + 0.3 * chance.dirichlet([1, 1, 1], len(said))
    return Dirichlet.fit(scores, np.array(MEANT)[said], CLASSES, leaves=CLASSES).to_data()


def calibration(until=1, triage=0.1, triage_alone=0.5):
    learned = {"labels": 300, "until": until, "triage": triage, "triage_alone": triage_alone}
    return _fitted() | {"learned": learned}


def saying(leaf):
    """Scores like those that it was fitted on."""
    return dict.fromkeys(CLASSES, 0.1) | {leaf: 0.8}
