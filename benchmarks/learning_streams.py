"""Real outputs, played once and in order through the tuner, with and without learning."""

from contextlib import closing
from functools import cache
from itertools import repeat
from typing import NamedTuple

import numpy as np

from benchmarks.drifts import AUDIT_RATE, BUDGET, is_wrong, outputs_of
from taxoroute.files import InputFile
from taxoroute.hierarchy import ROOT, Scores
from taxoroute.policy import DEFAULT_MODEL, Policy, load_policy
from taxoroute.traffic import FileSource, Traffic
from taxoroute.traffic.playback import Playback
from taxoroute.tuner.backtest import Backtest

LABEL_DELAY, INTERVAL, LAST = 300, 500, 5000
SWAP_AT, LABELS_TO_MEND = 7500, 1000


class Run(NamedTuple):
    routed: np.ndarray
    wrong: np.ndarray
    """By output."""
    labels: list[int]
    """How many tickets had been labelled after each interval."""
    versions: list
    mended: float | None

    @property
    def triage(self):
        return 1 - self.routed[-LAST:].mean()

    @property
    def error(self):
        return self.wrong[-LAST:].sum() / self.routed[-LAST:].sum()


@cache
def stream(data, model):
    policy = load_policy(data / "policy.json")
    outputs = FileSource(InputFile(data / f"{model}.jsonl.gz"), "outputs")
    labels = FileSource(InputFile(data / "labels.jsonl.gz"), "labels")
    [played] = Playback(policy, Traffic(outputs, labels)).play(10**6)
    [(_, _, scores)] = played.outputs.groups
    return policy, scores, np.array([policy.names.require(name) for name in played.labels])


def play(data, model, seed, *, learn=True, swap=False):
    """The seed chooses the audit sample, by way of the ids, and which two classes are swapped."""
    plain, scores, truths = stream(data, model)
    budget = {"max_error": BUDGET, "hold": True, "learn": learn}
    policy = Policy(plain.document | {"audit_rate": AUDIT_RATE, "budget": budget})
    pair = np.random.default_rng(seed).choice(len(scores.nodes), 2, replace=False)
    if swap:
        scores = Scores(scores.values.copy(), scores.nodes)
        scores.values[SWAP_AT:, pair] = scores.values[SWAP_AT:, pair[::-1]]
    names = np.array(list(map(policy.tree.key, truths)), object)
    places, labelled, labels, mended = [], [], [], None
    with closing(Backtest(policy, label_delays=repeat(LABEL_DELAY), interval=INTERVAL)) as backtest:
        for first in range(0, len(truths), INTERVAL):
            rows, before = np.arange(first, first + INTERVAL), backtest.policy
            outputs = outputs_of(f"{seed}-", first, scores.take(rows))
            decided = backtest.route(outputs, names[rows].tolist()).decided
            places.append(decided.place)
            labelled += (decided.audit | (decided.place == ROOT)).tolist()
            labels.append(sum(labelled[: backtest.outputs - LABEL_DELAY]))
            since_swap = labels[-1] - sum(labelled[:SWAP_AT])
            if swap and mended is None and since_swap > LABELS_TO_MEND:
                mended = _share_on_their_leaf(before, scores, truths, pair, first)
        last = backtest.policy
    if swap and mended is None:
        raise RuntimeError(f"the stream ended before {LABELS_TO_MEND:,} labels had come")
    decided = np.concatenate(places)
    wrong = is_wrong(last.tree, decided, truths)
    versions = [(each.timestamp, each.note) for each in backtest.moves]
    return Run(decided != ROOT, wrong, labels, versions, mended)


def _share_on_their_leaf(policy, scores, truths, pair, first):
    """Of the two classes' tickets that have yet to come."""
    rows = first + np.flatnonzero(np.isin(truths[first:], scores.nodes[pair]))
    return (policy.model(DEFAULT_MODEL).decide(scores.take(rows)).place == truths[rows]).mean()
