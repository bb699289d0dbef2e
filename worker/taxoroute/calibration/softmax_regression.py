"""Fitting the logits `slope * own score + bias + features @ weights` under a penalty."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from taxoroute.calibration.examples import Flags, Floats, Ints, Singles
from taxoroute.calibration.lbfgs import minimise
from taxoroute.calibration.linear_map import NO_INPUT

_CELLS_AT_ONCE = 100_000  # They stay in the processor's cache from one pass to the next.
_LOWEST_LOGIT = -40.0  # Beneath it lie subnormal products, which are a hundred times as slow.
_TOLERANCE = 1e-3
"""In nats a label."""
_BIAS_PENALTY = 10.0
_SLOPE_PENALTY = 100.0
_UNSCORED_PENALTY = 0.1
_UNTOLD_VARIANCE = 15.0
"""The least that the penalty allows the logit of an output which no score tells from others."""


class LabelSets(NamedTuple):
    """What the labels say. Each leaves a set of outputs open: one, or several if it is coarse."""

    sets: Flags
    """A row for each distinct label, and a column for each output."""
    of_row: Ints

    def take(self, rows: Ints | Flags | slice) -> "LabelSets":
        return LabelSets(self.sets, self.of_row[rows])

    def exact(self) -> Ints:
        """Each row's output, or -1 if its label is coarse."""
        return np.where(self.sets.sum(axis=1) == 1, self.sets.argmax(axis=1), -1)[self.of_row]

    def losses(self, chances: Singles) -> Floats:
        """Each row's log loss."""
        likelihood = np.einsum("ij,ij->i", chances, self.sets[self.of_row])
        return np.asarray(-np.log(likelihood), np.float64)


class Prior(NamedTuple):
    """The map that the penalty draws towards: `power * logs[own] + offset`."""

    own: Ints
    offset: Singles
    power: float

    def own_logs(self, logs: Singles) -> Singles:
        found: Singles = logs.take(self.own, axis=1)
        found[:, self.own == NO_INPUT] = 0
        return found

    def logits(self, logs: Singles) -> Singles:
        return np.asarray(self.own_logs(logs) * np.float32(self.power) + self.offset)


class Regression:
    """The labelled rows of one fit. Its parameters are one vector, which is zero at the prior.

    They are the weights, the biases, a change of each output's slope, and one of all slopes.
    """

    def __init__(self, logs: Singles, features: Singles, targets: LabelSets, prior: Prior) -> None:
        self.prior, self._features, self._targets = prior, features, targets
        self._exact, self._own = targets.exact(), prior.own_logs(logs)
        self._shape = features.shape[1] + 2, len(prior.own)
        self.start = np.zeros(self._shape[0] * self._shape[1] + 1, np.float32)
        # An output that no label names would only ever be pushed down, so it is left alone.
        self._free = targets.sets[np.unique(targets.of_row)].any(axis=0)

    def parts(self, point: Singles) -> tuple[Singles, Singles, Singles]:
        """The weights, slopes and biases."""
        table = point[:-1].reshape(self._shape)
        return table[:-2], table[-1] + point[-1] + self.prior.power, table[-2] + self.prior.offset

    def chances(self, point: Singles, logs: Singles, features: Singles) -> Singles:
        return self._chances(point, self.prior.own_logs(logs), features)

    def fit(self, penalty: float, start: Singles) -> Singles:
        penalties = np.full_like(start, penalty)
        table = penalties[:-1].reshape(self._shape)
        own = self.prior.own
        is_untold = (own == NO_INPUT) | (np.bincount(own + 1)[own + 1] > 1)
        table[:, is_untold] = min(penalty, self._features.shape[1] / _UNTOLD_VARIANCE)
        table[-2] = np.where(own == NO_INPUT, _UNSCORED_PENALTY, _BIAS_PENALTY)
        table[-1] = _SLOPE_PENALTY / self.prior.power**2
        penalties[-1] = 1 / self.prior.power**2

        def loss(point: Singles) -> tuple[float, Singles]:
            value, gradient = self._loss(point)
            pull = penalties * point
            return value + float(pull @ point) / 2, gradient + pull

        curvature = self._curvature(start) + penalties
        return minimise(loss, start, curvature, _TOLERANCE * len(self._own))

    def _chances(self, point: Singles, own: Singles, features: Singles) -> Singles:
        weights, slope, bias = self.parts(point)
        logits = features @ weights
        logits += own * slope
        logits += bias
        return softmax(logits)

    def _loss(self, point: Singles) -> tuple[float, Singles]:
        value, gradient = 0.0, np.zeros_like(point)
        table = gradient[:-1].reshape(self._shape)
        for rows in self._blocks():
            own, features, exact = self._own[rows], self._features[rows], self._exact[rows]
            errors = self._chances(point, own, features)
            cells = np.flatnonzero(exact >= 0), exact[exact >= 0]
            value -= float(np.log(errors[cells]).sum(dtype=np.float64))
            errors[cells] -= 1
            if len(coarse := np.flatnonzero(exact < 0)):
                within = errors[coarse] * self._targets.sets[self._targets.of_row[rows][coarse]]
                likelihood = within.sum(axis=1, keepdims=True)
                value -= float(np.log(likelihood).sum(dtype=np.float64))
                errors[coarse] -= within / likelihood
            table[:-2] += features.T @ errors
            table[-2] += np.einsum("ij->j", errors)
            table[-1] += np.einsum("ij,ij->j", errors, own)
        gradient[-1] = table[-1].sum()
        table *= self._free
        return value, gradient

    def _curvature(self, point: Singles) -> Singles:
        """The diagonal of the Hessian."""
        curvature = np.zeros_like(point)
        table = curvature[:-1].reshape(self._shape)
        for rows in self._blocks():
            own, features = self._own[rows], self._features[rows]
            chances = self._chances(point, own, features)
            spread = chances * (1 - chances)
            table[:-2] += np.square(features).T @ spread
            table[-2] += spread.sum(axis=0)
            table[-1] += np.einsum("ij,ij,ij->j", spread, own, own)
            apart = own - np.einsum("ij,ij->i", chances, own)[:, None]
            curvature[-1] += np.einsum("ij,ij,ij->", chances, apart, apart)
        return curvature

    def _blocks(self) -> Iterator[slice]:
        step = max(_CELLS_AT_ONCE // self._shape[1], 256)
        return (slice(first, first + step) for first in range(0, len(self._own), step))


def softmax(logits: Singles, mass: Floats | float = 1.0) -> Singles:
    """Of each row, in place, so that it sums to `mass`. No share of that is 0."""
    logits -= logits.max(axis=1, keepdims=True)
    np.exp(np.maximum(logits, _LOWEST_LOGIT, out=logits), out=logits)
    logits *= (mass / np.einsum("ij->i", logits)).astype(np.float32)[:, None]
    return logits
