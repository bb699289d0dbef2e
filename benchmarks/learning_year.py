"""How often a tuner that learns publishes in a simulated year of a help desk."""

from contextlib import closing
from itertools import repeat

import numpy as np
from scipy.special import softmax

from benchmarks.drifts import outputs_of
from benchmarks.learning_streams import held_policy
from taxoroute.hierarchy import Scores
from taxoroute.tuner.backtest import Backtest
from tests.tuning.held_out import stream

DAYS, TICKETS_A_DAY, DAYS_BETWEEN_SWAPS = 365, 1000, 30


def maps_and_moves(data):
    """A ticket's log scores are a normal draw, near a mix of two classes of the few-shot stream.

    Labels come a day late, and each month the model swaps two more classes.
    """
    plain, (values, nodes), truths = stream(data, "few-shot")
    logs, random = np.log(np.maximum(values, 1e-9)), np.random.default_rng(0)
    means = np.array([logs[truths == node].mean(axis=0) for node in nodes])
    apart = logs - means[np.argsort(nodes)[np.sort(nodes).searchsorted(truths)]]
    spread = np.linalg.cholesky(np.cov(apart.T) + 1e-6 * np.eye(len(nodes))).T
    order, policy = np.arange(len(nodes)), held_policy(plain, learn=True)
    delays = repeat(TICKETS_A_DAY)
    with closing(Backtest(policy, label_delays=delays, interval=TICKETS_A_DAY)) as backtest:
        for day in range(1, DAYS + 1):
            if day % DAYS_BETWEEN_SWAPS == 0:
                pair = random.choice(len(nodes), 2, replace=False)
                order[pair] = order[pair[::-1]]
            classes, others = random.integers(len(nodes), size=(2, TICKETS_A_DAY))
            mixed = random.beta(1, 6, (TICKETS_A_DAY, 1))
            drawn = (1 - mixed) * means[classes] + mixed * means[others]
            drawn += random.normal(size=drawn.shape) @ spread
            scores = Scores(softmax(drawn, axis=1)[:, order], nodes)
            labels = list(map(plain.tree.key, nodes[classes]))
            backtest.route(outputs_of("", backtest.outputs, scores), labels)
    maps = sum(each.note.startswith("Learned") for each in backtest.moves)
    return maps, len(backtest.moves) - maps
