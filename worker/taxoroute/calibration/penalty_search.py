"""Fitting a linear map under the penalty that does best out of fold."""

from typing import NamedTuple

import numpy as np

from taxoroute.calibration.dirichlet_prior import fit_prior, likeliest_power
from taxoroute.calibration.examples import Flags, Ints, Singles
from taxoroute.calibration.linear_map import LinearMap
from taxoroute.calibration.softmax_regression import LabelSets, Regression, softmax

FOLDS = 5
MOST_RANK = 192
_PENALTIES = (1e4, 100, 30, 10, 3, 1, 0.3, 0.1)
_ALWAYS_TRIED = 30
_WHITENING = 0.75
"""At 1 all axes are scaled to one spread, and at 0 they keep theirs."""
_ROWS_TO_CHOOSE = 2500
"""Folds are searched until they hold out this many. The others take the penalty as found."""


class Fitted(NamedTuple):
    map: LinearMap
    held_out: Singles
    """Each row's chances, from the fit that left its fold out."""


class _FoldFit:
    """A fit on all rows but some. It never starts from a fit that has seen those."""

    def __init__(
        self, logs: Singles, features: Singles, targets: LabelSets, own: Ints, held: Flags
    ) -> None:
        self.held, self._targets = held, targets.take(held)
        self._logs, self._features = logs[held], features[held]
        logs, targets = logs[~held], targets.take(~held)
        self.regression = Regression(logs, features[~held], targets, fit_prior(logs, targets, own))
        self.point = self.regression.start

    def fit(self, penalty: float) -> float:
        """Go on from the last fit, and give the log loss of the rows held out."""
        self.point = self.regression.fit(penalty, self.point)
        return float(self._targets.losses(self.chances()).sum())

    def chances(self) -> Singles:
        return self.regression.chances(self.point, self._logs, self._features)


def search_penalty(logs: Singles, targets: LabelSets, own: Ints, folds: Ints) -> Fitted:
    """`own` gives each output's own input, as far as names tell."""
    centre, basis = _principal_axes(logs)
    features = logs @ basis - centre @ basis
    waiting = [folds == fold for fold in np.unique(folds)]
    searched: list[_FoldFit] = []
    while waiting and sum(fold.held.sum() for fold in searched) < _ROWS_TO_CHOOSE:
        searched.append(_FoldFit(logs, features, targets, own, waiting.pop(0)))
    penalty = _best_penalty(searched, slack=len(logs) ** -0.5)

    held_out, points = np.empty((len(logs), len(own)), np.float32), []
    while searched or waiting:
        if searched:
            fold = searched.pop()
        else:
            fold = _FoldFit(logs, features, targets, own, waiting.pop())
            fold.fit(penalty)
        held_out[fold.held] = fold.chances()
        points.append(fold.point)
        del fold

    # A fit is surer of new rows than it should be. The held-out ones show by how much.
    power = likeliest_power(np.log(held_out, out=held_out), targets)
    softmax(np.multiply(held_out, power, out=held_out))

    whole = Regression(logs, features, targets, fit_prior(logs, targets, own))
    point = whole.fit(penalty, np.mean(points, axis=0))
    weights, slope, bias = (part * power for part in whole.parts(point))
    is_smaller = basis.size + weights.size < len(basis) * len(own)
    factors = (basis, weights) if is_smaller else (basis @ weights,)
    found = LinearMap(whole.prior.own, slope, bias - centre @ basis @ weights, factors)
    return Fitted(found, held_out)


def _best_penalty(folds: list[_FoldFit], slack: float) -> float:
    """The strongest whose held-out loss is over the least by no more than a share `slack`.

    A strong one stands a change of traffic better. The folds are left fitted under it.
    """
    losses, fits = [], []
    for penalty in _PENALTIES:
        losses.append(sum(fold.fit(penalty) for fold in folds))
        fits.append((penalty, [fold.point for fold in folds]))
        if penalty <= _ALWAYS_TRIED and losses[-1] > min(losses):
            break
    best, points = fits[int(np.argmax(np.array(losses) <= min(losses) * (1 + slack)))]
    for fold, point in zip(folds, points, strict=True):
        fold.point = point
    return best


def _principal_axes(logs: Singles) -> tuple[Singles, Singles]:
    """The mean, and axes on which features are uncorrelated, so that a fit takes few steps.

    They are scaled so that a penalty means the same for a timid model as for a bold one. Narrow
    axes are widened, since they are what tells alike classes apart.
    """
    centre = logs.mean(axis=0, dtype=np.float64).astype(np.float32)
    apart = logs - centre
    variances, axes = np.linalg.eigh((apart.T @ apart).astype(np.float64) / len(logs))
    # Few rows make some axes look far narrower than they are.
    doubt = max((len(axes) / len(logs)) ** 2 / 2, 1e-3) * max(variances.mean(), 1e-4)
    variances = variances[::-1][:MOST_RANK] + doubt
    scales = variances**-_WHITENING / np.mean(variances ** (1 - _WHITENING))
    return centre, (axes[:, ::-1][:, :MOST_RANK] * np.sqrt(scales)).astype(np.float32)
