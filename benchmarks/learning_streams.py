"""Real outputs, played once and in order through the tuner, with and without learning."""

from contextlib import closing
from itertools import repeat
from typing import NamedTuple

import numpy as np

from benchmarks.drifts import AUDIT_RATE, BUDGET, outputs_of
from taxoroute.hierarchy import ROOT, Scores
from taxoroute.policy import DEFAULT_MODEL, Policy
from taxoroute.tuner.backtest import Backtest
from tests.tuning.held_out import is_wrong, stream

LABEL_DELAY, INTERVAL, LAST = 300, 500, 5000
SWAP_AT, LABELS_TO_MEND = 7500, 1000


class Run(NamedTuple):
    routed: np.ndarray
    wrong: np.ndarray
    """By output."""
    labels: int
    """The tickets that people labelled."""
    notes: list[tuple[int, str]]
    worth: list[float]
    """At each new calibration, how many more audit labels the answers were worth, as a share."""
    on_their_leaf: float
    """Of two classes, the share that goes to the right leaf once 1,000 labels have come."""

    @property
    def triage(self):
        return 1 - self.routed[-LAST:].mean()

    @property
    def error(self):
        return self.wrong[-LAST:].sum() / self.routed[-LAST:].sum()


def held_policy(plain, *, learn):
    budget = {"max_error": BUDGET, "hold": True, "learn": learn}
    return Policy(plain.document | {"audit_rate": AUDIT_RATE, "budget": budget})


def play(data, model, seed, *, learn=True, swap=False):
    """The seed chooses the audit sample, by way of the ids, and which two classes are swapped."""
    plain, scores, truths = stream(data, model)
    policy = held_policy(plain, learn=learn)
    pair = np.random.default_rng(seed).choice(len(scores.nodes), 2, replace=False)
    later = Scores(scores.values.copy(), scores.nodes)
    if swap:
        later.values[:, pair] = scores.values[:, pair[::-1]]
    names = np.array(list(map(policy.tree.key, truths)), object)
    places, is_labelled, worth = [], [], []
    with closing(Backtest(policy, label_delays=repeat(LABEL_DELAY), interval=INTERVAL)) as backtest:
        for first in range(0, len(truths), INTERVAL):
            rows = np.arange(first, first + INTERVAL)
            outputs = outputs_of(
                f"{seed}-", first, (scores if first < SWAP_AT else later).take(rows)
            )
            decided = backtest.route(outputs, names[rows].tolist()).decided
            if new := backtest.reviews[0].new_calibration:
                [advice] = new.advice[DEFAULT_MODEL]
                worth.append(advice.size / advice.judged - 1)
            places += decided.place.tolist()
            is_labelled += (decided.audit | (decided.place == ROOT)).tolist()
            if sum(is_labelled[SWAP_AT : backtest.outputs - LABEL_DELAY]) <= LABELS_TO_MEND:
                in_time, unseen_from = backtest.policy, backtest.outputs - LABEL_DELAY
    # The pair's tickets that the tuner has not seen with these scores.
    rows = np.flatnonzero(np.isin(truths, scores.nodes[pair]))
    rows = rows[(rows < SWAP_AT) | (rows >= unseen_from)]
    mended = in_time.model(DEFAULT_MODEL).decide(later.take(rows)).place == truths[rows]
    decisions = np.array(places)
    notes = [(each.timestamp, each.note) for each in backtest.moves]
    wrong = is_wrong(policy.tree, decisions, truths)
    return Run(decisions != ROOT, wrong, sum(is_labelled), notes, worth, mended.mean())
