"""The help desk under `learn`, and the versions that a tuner would publish for it."""

from functools import cache

import numpy as np

from taxoroute.calibration import Dirichlet
from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.policy import Policy
from taxoroute.policy.calibrations import with_calibration
from taxoroute.policy.version import TUNER
from taxoroute.publishing.plan import plan_thresholds
from taxoroute.publishing.publication import apply
from taxoroute.settings import Settings
from tests.changes.help_desk import document

LEAVES = ["Network", "Printer", "Database", "OS", "Web"]
LEARNING = document(budget={"max_error": 0.05, "hold": True, "learn": True}, audit_rate=0.1)


@cache
def _fitted(classes, leaves):
    """On a simulated model that swaps the first two leaves. The last truth is out of scope."""
    random = np.random.default_rng(0)
    truths = random.integers(len(leaves) + 1, size=300)
    scores = random.dirichlet(np.ones(len(classes)), 300) / 5
    scored = np.flatnonzero(truths < len(classes))
    scores[scored, np.where(truths < 2, 1 - truths, truths)[scored]] += 0.8
    scores /= scores.sum(axis=1, keepdims=True)
    labels = np.array([*leaves, "none of these"])[truths]
    return Dirichlet.fit(scores, labels, classes, leaves=leaves).to_data()


def calibration(labels, classes=LEAVES, leaves=None):
    record = {"labels": labels, "until": 1, "triage": 1e-05, "triage_alone": 0.5}
    record["since_by_node"] = {classes[0]: 1}
    return _fitted(tuple(classes), tuple(leaves or classes)) | {"learned": record}


def learned(labels, threshold=0.4, base=LEARNING, series="default"):
    line = {"confidence": [0, 1], "correct": [0.25, 1 - 1 / labels]}
    return with_calibration(base, series, calibration(labels), line) | {"thresholds": threshold}


def config_of(system):
    return ConfigTopic(Settings(**system.settings))


def as_tuner(config, document):
    config.refresh()
    return apply(plan_thresholds(config, Policy(document)), author=TUNER).ending
