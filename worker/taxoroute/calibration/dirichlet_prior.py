"""Where a Dirichlet calibration starts: temperature scaling of each output's own score."""

import numpy as np

from taxoroute.calibration.examples import Ints, Singles
from taxoroute.calibration.lbfgs import minimise
from taxoroute.calibration.linear_map import NO_INPUT
from taxoroute.calibration.softmax_regression import LabelSets, Prior, softmax

_CELLS_FOR_POWER = 500_000  # One number needs no more.
_POWERS = 0.02, 50
_MOST_FROM_A_LABEL = 3.0
"""In nats. Any one label may be wrong, or be of an odd ticket."""
_EVIDENCE_TO_MOVE = 7.0


def fit_prior(logs: Singles, targets: LabelSets, own: Ints) -> Prior:
    """An output's own score is the one given, unless its labels clearly point to another.

    So a few labels mend two swapped classes, where a penalised matrix would need dozens.
    """
    prior = _with_power(logs, targets, own)
    moved = _likeliest_own(logs, targets.exact(), prior)
    return prior if np.array_equal(moved, own) else _with_power(logs, targets, moved)


def _with_power(logs: Singles, targets: LabelSets, own: Ints) -> Prior:
    """Outputs with one input share it. One with none starts at its share of the labels."""
    exact = targets.exact()
    shares = (np.bincount(exact[exact >= 0], minlength=len(own)) + 0.5) / (len(exact) + 1)
    offset = np.log(np.where(own == NO_INPUT, shares, 1 / np.bincount(own + 1)[own + 1]))
    prior = Prior(own, offset.astype(np.float32), 1.0)
    return prior._replace(power=likeliest_power(prior.own_logs(logs), targets, prior.offset))


def likeliest_power(logs: Singles, targets: LabelSets, offset: Singles | float = 0.0) -> float:
    """The factor on `logs`, which have a column for each output, that suits the labels best."""
    rows = slice(None, None, 1 + logs.size // _CELLS_FOR_POWER)
    logs, true = logs[rows], targets.sets[targets.of_row[rows]]

    def loss(log_power: Singles) -> tuple[float, Singles]:
        """With a weak pull towards 1, which decides only where the labels do not."""
        logits = logs * np.exp(np.clip(log_power, -10, 10))
        chances = softmax(logits + offset)
        within = chances * true
        likelihood = within.sum(axis=1, keepdims=True)
        slope = np.vdot(chances - within / likelihood, logits)
        return float(log_power[0] ** 2 / 2 - np.log(likelihood).sum()), log_power + slope

    curvature = np.array([len(logs) + 1], np.float32)
    (log_power,) = minimise(loss, np.zeros(1, np.float32), curvature, tolerance=0.5)
    return float(np.clip(np.exp(log_power), *_POWERS))


def _likeliest_own(logs: Singles, exact: Ints, prior: Prior) -> Ints:
    """Swap two outputs' inputs, or move one's, where the labels gain enough by it."""
    logs, exact = logs[exact >= 0], exact[exact >= 0]
    chances = softmax(logs * np.float32(prior.power))
    gains = np.zeros((len(prior.own), logs.shape[1]))
    for output in np.unique(exact).tolist():
        seen, at = np.log(chances[exact == output]), prior.own[output]
        gain = seen - (prior.offset[output] if at == NO_INPUT else seen[:, [at]])
        gains[output] = np.clip(gain, -_MOST_FROM_A_LABEL, _MOST_FROM_A_LABEL).sum(axis=0)

    own, outputs = prior.own.copy(), np.arange(len(prior.own))
    by_owner = gains[:, own] * (own != NO_INPUT)
    together = (by_owner + by_owner.T) * (np.minimum(by_owner, by_owner.T) > 0)
    partner = together.argmax(axis=1)
    swaps = (partner[partner] == outputs) & (together.max(axis=1) > _EVIDENCE_TO_MOVE)
    own[swaps] = own[partner[swaps]]

    moves = ~swaps & (gains.max(axis=1) > _EVIDENCE_TO_MOVE)
    held = np.where(moves, NO_INPUT, own)[exact]
    for output in np.flatnonzero(moves).tolist():
        better = gains[output].argmax()
        # An output that keeps this input would have to share it.
        cost = np.log1p(chances[held == better, better]).sum()
        if gains[output, better] - cost > _EVIDENCE_TO_MOVE:
            own[output] = better
    return own
