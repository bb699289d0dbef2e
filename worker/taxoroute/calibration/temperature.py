"""Temperature scaling (Guo, Pleiss, Sun and Weinberger 2017)."""

from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from taxoroute.calibration.calibrator import ScoreByScore
from taxoroute.calibration.examples import Examples, Floats, Ints, rounded
from taxoroute.calibration.logistic import (
    HIGHEST_FLOOR,
    LOWEST_LOG_ODDS,
    STEEPEST,
    LogisticCurve,
    fit_logistic,
    floor_search,
)


class Temperature(ScoreByScore):
    """Divides every logit by one number, so the classes keep their order.

    Above 1 it softens an over-confident model. Scores count as at least `floor`.
    """

    method: ClassVar[str] = "temperature"
    temperature: float = Field(ge=1 / STEEPEST, le=STEEPEST)
    floor: float = Field(gt=0, le=HIGHEST_FLOOR)

    @classmethod
    def fit_examples(cls, examples: Examples) -> Self:
        if examples.exclusive:
            power, floor = _fit_softmax(examples)
        else:
            curve = fit_logistic(examples, slopes=[(1, 1)], intercept=False)
            power, floor = max(curve.a, 1 / STEEPEST), curve.floor
        return cls(classes=examples.classes, temperature=rounded(1 / power), floor=rounded(floor))

    def _chances(self, scores: Floats, columns: Ints) -> Floats:
        power = 1 / self.temperature
        return LogisticCurve(a=power, b=power, c=0, floor=self.floor)(scores)

    def _weights(self, scores: Floats, columns: Ints) -> Floats:
        work: Floats = np.maximum(scores, self.floor)
        np.log(work, out=work)
        work -= work.max(axis=1, keepdims=True)
        work /= self.temperature
        np.exp(np.maximum(work, LOWEST_LOG_ODDS, out=work), out=work)
        return work


def _fit_softmax(examples: Examples) -> tuple[float, float]:
    """The power and floor under which the hits of each row, together, are likeliest.

    A row has several hits when its label names an inner node. One with none says nothing about
    how the listed classes share their mass, and is left out.
    """
    from scipy.optimize import minimize

    if not examples.hits.any():
        return 1.0, 1e-12
    listed = examples.select(np.isin(examples.rows, examples.rows[examples.hits]))
    listed = listed.select(np.argsort(listed.rows, kind="stable"))
    with np.errstate(divide="ignore"):
        logs = np.log(listed.scores)
    every = logs, np.unique(listed.rows, return_counts=True)[1]
    true = logs[listed.hits], np.unique(listed.rows[listed.hits], return_counts=True)[1]

    def loss(parameters: Floats) -> tuple[float, Floats]:
        difference = _log_mass(*every, *parameters) - _log_mass(*true, *parameters)
        return float(difference[0]), difference[1:]

    log_floor, floor_bounds = floor_search(listed.scores)
    power, log_floor = minimize(
        loss,
        np.array([1.0, log_floor]),
        jac=True,
        method="L-BFGS-B",
        bounds=[(1 / STEEPEST, STEEPEST), floor_bounds],
    ).x
    return power, np.exp(log_floor)


def _log_mass(logs: Floats, widths: Ints, power: float, log_floor: float) -> Floats:
    """The sum over rows of `ln(sum(score ** power))`, and its slope in power and in log floor."""
    starts = np.cumsum(widths) - widths
    floored = np.maximum(logs, log_floor)
    peaks = np.maximum.reduceat(floored, starts)
    shares = floored - np.repeat(peaks, widths)
    np.exp(np.multiply(shares, power, out=shares), out=shares)
    totals = np.add.reduceat(shares, starts)
    shares /= np.repeat(totals, widths)
    value = (power * peaks + np.log(totals)).sum()
    return np.array([value, (shares * floored).sum(), power * shares[logs < log_floor].sum()])
