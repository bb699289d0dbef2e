"""Simulated streams, drawn from a real model's outputs on CLINC150, that change on the way."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from taxoroute.evaluation import OUT_OF_SCOPE
from taxoroute.hierarchy import ROOT, Scores
from taxoroute.hierarchy.thresholds import OUT_OF_REACH
from taxoroute.messages import Group, Outputs
from taxoroute.policy import DEFAULT_MODEL, Policy, load_policy
from taxoroute.tuning import Goal, tune
from tests.tuning.held_out import is_wrong, read_sample

BUDGET, AUDIT_RATE = 0.05, 0.1
OUTPUTS, DRIFT_BEGINS, DRIFT_ENDS, SETTLED = 200_000, 40_000, 90_000, 130_000
OTHER = "oos"


@dataclass(frozen=True)
class Population:
    """Outputs, each with its true leaf or else the root, and its share of the traffic."""

    scores: Scores
    truths: np.ndarray
    shares: np.ndarray

    def beside(self, other, share):
        values = np.concatenate([self.scores.values, other.scores.values])
        shares = np.append(self.shares * (1 - share), other.shares * share)
        truths = np.append(self.truths, other.truths)
        return Population(Scores(values, self.scores.nodes), truths, shares)

    def error_under(self, policy):
        places = policy.model(DEFAULT_MODEL).decide(self.scores).place
        wrong = is_wrong(policy.tree, places, self.truths)
        return self.shares[wrong].sum() / max(self.shares[places != ROOT].sum(), 1e-9)


class Stream(NamedTuple):
    drifted: Population
    ends: int = OUTPUTS


def outputs_of(prefix, first, scores):
    """As if they had been read, which the file's format does not change."""
    count = len(scores.values)
    ids, rows = [f"{prefix}{number}" for number in range(first, first + count)], np.arange(count)
    group = Group(rows, DEFAULT_MODEL, scores)
    return Outputs(rows, ids, ids, [DEFAULT_MODEL] * count, [b""] * count, [group], [], 0)


class World:
    """One model, tuned on its calibration rows. Streams are drawn from its other rows."""

    def __init__(self, data, model):
        self._data, self._model = data, model
        plain = Policy(load_policy(data / "policy.json").document | {"out_of_scope": [OTHER]})
        tuned = tune(plain, read_sample(data, f"{model}.cal", plain), Goal(BUDGET)).policy
        self.policy = Policy(tuned.document | {"audit_rate": AUDIT_RATE})
        self.calm = self._population(f"{model}.test")

    @cached_property
    def streams(self):
        found = {
            "steady": Stream(self.calm),
            "noisy scores": Stream(self._noisy()),
            "3% confident mistakes": Stream(self.calm.beside(self._mislabelled(), 0.03)),
            "another mix of classes": Stream(self._remixed()),
        }
        if (self._data / f"{self._model}.out-of-scope.jsonl.gz").exists():
            foreign = self.calm.beside(self._population(f"{self._model}.out-of-scope"), 0.18)
            found["18% out of scope"] = Stream(foreign)
            found["out of scope, and it ends"] = Stream(foreign, DRIFT_ENDS)
        return found

    def draw(self, stream, random):
        """A population that holds every output, and the row of each output in it."""
        calm, drifted = self.calm, stream.drifted
        rows = random.choice(len(calm.truths), OUTPUTS, p=calm.shares)
        count = stream.ends - DRIFT_BEGINS
        later = random.choice(len(drifted.truths), count, p=drifted.shares)
        rows[DRIFT_BEGINS : stream.ends] = len(calm.truths) + later
        return calm.beside(drifted, 0.5), rows

    @cache  # noqa: B019 (a world lives as long as the process)
    def best_coverage(self, name):
        """Of the loosest single threshold that keeps the budget on the settled traffic."""
        stream, model = self.streams[name], self.policy.model(DEFAULT_MODEL)
        settled = stream.drifted if stream.ends == OUTPUTS else self.calm
        scores, bare = model.calibrated(settled.scores), replace(model, calibrator=None)
        for threshold in [*np.arange(1, 1000) / 1000, OUT_OF_REACH]:
            uniform = np.full_like(model.thresholds, threshold)
            places = replace(bare, thresholds=uniform).decide(scores).place
            routed = settled.shares[places != ROOT].sum()
            wrong = is_wrong(self.policy.tree, places, settled.truths)
            if settled.shares[wrong].sum() <= BUDGET * routed:
                break
        return routed

    def _population(self, name):
        sample = read_sample(self._data, name, self.policy)
        (scores,) = sample.groups
        truths = np.array([ROOT if each == OUT_OF_SCOPE else each.node for each in sample.truths])
        return Population(scores, truths, np.full(len(truths), 1 / len(truths)))

    def _noisy(self):
        """Normal noise on the logarithm of every score."""
        values = self.calm.scores.values
        noise = np.random.default_rng(0).normal(0, 1.2, values.shape)
        noisy = softmax(np.log(values + 1e-9) + noise, axis=1)
        return replace(self.calm, scores=Scores(noisy, self.calm.scores.nodes))

    def _mislabelled(self):
        """The scores are as ever, and the truth is any leaf."""
        return replace(self.calm, truths=np.random.default_rng(0).permutation(self.calm.truths))

    def _remixed(self):
        """The fifth of the classes that the model finds hardest come five times as often."""
        scores, truths = self.calm.scores, self.calm.truths
        missed = np.bincount(truths, scores.nodes[scores.values.argmax(axis=1)] != truths)
        hardest = np.argsort(-missed, kind="stable")[: len(scores.nodes) // 5]
        weights = np.where(np.isin(truths, hardest), 5, 1)
        return replace(self.calm, shares=weights / weights.sum())
