"""What `tune` reaches on a model's held-out outputs, for the tests and the docs' tables."""

from functools import cache
from statistics import median

import numpy as np

from taxoroute.evaluation import tally_decisions
from taxoroute.evaluation.levels import LevelTotals, score_levels
from taxoroute.files import InputFile
from taxoroute.hierarchy import ROOT
from taxoroute.policy import DEFAULT_MODEL, load_policy
from taxoroute.traffic import FileSource, Traffic
from taxoroute.traffic.playback import Playback
from taxoroute.traffic.sample import draw_sample
from taxoroute.tuning import Goal, tune

GOAL = Goal(max_error=0.05)


def read_sample(data, name, policy):
    outputs = FileSource(InputFile(data / f"{name}.jsonl.gz"), "outputs")
    labels = FileSource(InputFile(data / "labels.jsonl"), "labels")
    return draw_sample(policy, DEFAULT_MODEL, Traffic(outputs, labels)).sample


@cache
def stream(data, model):
    """The policy, and the scores and true nodes of one of `data/learning`, in their order."""
    policy = load_policy(data / "policy.json")
    outputs = FileSource(InputFile(data / f"{model}.jsonl.gz"), "outputs")
    labels = FileSource(InputFile(data / "labels.jsonl.gz"), "labels")
    [played] = Playback(policy, Traffic(outputs, labels)).play(10**6)
    [(_, _, scores)] = played.outputs.groups
    return policy, scores, np.array([policy.names.require(name) for name in played.labels])


def is_wrong(tree, places, truths):
    """The tree has two levels."""
    return (places != ROOT) & (places != truths) & (places != tree.parent[truths])


def leaf_figures(model, sample):
    (scores,) = sample.groups
    leaves = score_levels(model.probabilities(scores), sample.truths)[:, -1]
    return LevelTotals().add(leaves).figures()


def judged(policy, sample):
    """What `evaluate` reports."""
    model, (scores,) = policy.model(DEFAULT_MODEL), sample.groups
    decisions = model.decide(scores)
    chances = policy.judge.chance_right(DEFAULT_MODEL, decisions.confidence)
    report = tally_decisions(policy.tree, decisions.place.tolist(), sample.truths).report()
    expected = 1 - chances[decisions.place != ROOT].mean()
    return report | leaf_figures(model, sample) | {"expected_error": expected}


def over_seeds(data, name, policy, seeds):
    cal, test = (read_sample(data, f"{name}.{part}", policy) for part in ("cal", "test"))
    tunings = [tune(policy, cal, GOAL, seed=seed) for seed in range(seeds)]
    return [judged(each.policy, test) | {"method": each.method} for each in tunings]


def middle(runs, key):
    return median(run[key] for run in runs)
