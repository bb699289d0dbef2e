"""Choosing a calibration and the rows that fit it, without a look at the rows that certify.

The rows stand in a random order. The first 30% say whether a Dirichlet calibration is worth more
of them. So whatever is decided, the rows that are left have played no part in it.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from taxoroute.calibration import FOLDS, Calibrator, Dirichlet, Temperature
from taxoroute.hierarchy.arrays import Bools, Floats, Ints
from taxoroute.policy import Model
from taxoroute.policy.tree_map import leaf_nodes
from taxoroute.tuning.calibrators import (
    AUTO,
    FEWEST_TO_CHOOSE,
    NONE,
    brier,
    choose_method,
    fit_calibrator,
)
from taxoroute.tuning.cross_fit import cross_fit, dirichlet_obstacle, require_dirichlet
from taxoroute.tuning.goal import Goal
from taxoroute.tuning.groups import Sweep
from taxoroute.tuning.sample import Sample
from taxoroute.tuning.trial import Trial

FITTING_SHARE = 0.3
_MOST_SHARE = 0.65
_MISTAKES_TO_CERTIFY = 40
"""Rows are left to certify until the budget allows this many: with fewer, the margin is dear."""
_CLEAR_WIN = 0.7
"""A map that leaves only this much of the triage gains more from rows than the margin costs."""
_NOISE_IN_TRIAGE = 1.15
_WORTH_A_REFIT = 1.5
_MOST_ROWS, _MOST_CELLS = 20_000, 5_000_000

_SHARES_OF_BUDGET = np.linspace(0.5, 1, 6)
_PRICES = np.geomspace(0.01, 10_000, 120)
"""Of a mistake, in tickets sent to triage."""


class Fitting(NamedTuple):
    calibrator: Calibrator | None
    rows: Bools
    """Those that it has seen. The others certify."""
    guide: Trial
    """Of those rows. A Dirichlet calibration can learn them by heart, so its are out of fold."""


class _Comparison(NamedTuple):
    """Of a Dirichlet calibration with a simpler one, on the same rows."""

    gain: float
    doubt: float
    """By how much its Brier score is lower, and the standard error of that."""
    triage: float
    """As a multiple of the other's."""

    @property
    def promises(self) -> bool:
        """More rows help it, and hardly help the other, so a hint of a gain is enough."""
        return self.gain > self.doubt / 2 and self.triage <= _NOISE_IN_TRIAGE

    @property
    def wins(self) -> bool:
        return self.gain > self.doubt and self.triage <= 1


def fit_on_first_rows(
    model: Model, sample: Sample, goal: Goal, kept: Floats, method: str, random: np.random.Generator
) -> Fitting:
    """`kept` are the owner's thresholds, by place."""
    order = random.permutation(len(sample))
    rows = order < FITTING_SHARE * len(sample)
    first = sample.select(rows)
    if method == Dirichlet.method:
        require_dirichlet(model, first)
        rival = fit_calibrator(Temperature.method, model, first, required=False)
        return _Contest(replace(model, calibrator=rival), sample, order, goal, kept).dirichlet()
    chosen = choose_method(model, first, random) if method == AUTO else method
    simple = replace(model, calibrator=fit_calibrator(chosen, model, first))
    if method == AUTO and len(first) >= FEWEST_TO_CHOOSE and not dirichlet_obstacle(model, first):
        return _Contest(simple, sample, order, goal, kept).winner()
    return Fitting(simple.calibrator, rows, Trial(simple, first))


def method_of(calibrator: Calibrator | None) -> str:
    return NONE if calibrator is None else calibrator.method


class _Contest:
    """Between a model's simple calibration and a Dirichlet one."""

    def __init__(
        self, simple: Model, sample: Sample, order: Ints, goal: Goal, kept: Floats
    ) -> None:
        self._simple, self._mapped = simple, simple.for_mapped_scores()
        self._sample, self._order, self._goal, self._kept = sample, order, goal, kept
        self._first = math.ceil(FITTING_SHARE * len(sample))
        self._most = min(_MOST_ROWS, _MOST_CELLS // len(leaf_nodes(simple.names.tree)))
        # A group's share of the rows is guessed from its number of departments.
        groups = goal.groups(simple.names)
        departments = sum(len(group.departments) for group in groups)
        allowed = min(group.max_error * len(group.departments) for group in groups) / departments
        self._to_certify = _MISTAKES_TO_CERTIFY / allowed

    def dirichlet(self) -> Fitting:
        if (count := self._enough(clear_win=True)) == self._enough(clear_win=False):
            return self._fit(count)[0]
        fitting, compared = self._fit(self._first)
        count = self._enough(clear_win=compared.triage < _CLEAR_WIN)
        return self._fit(count)[0] if count > self._first else fitting

    def winner(self) -> Fitting:
        fitting, compared = self._fit(self._first)
        count = self._enough(clear_win=compared.triage < _CLEAR_WIN)
        # Rows that were looked at cannot certify, so only a large sample can afford a vain try.
        has_plenty = len(self._sample) - count >= 2 * self._to_certify
        if count > self._first and (compared.wins or (compared.promises and has_plenty)):
            fitting, compared = self._fit(count)
        if compared.wins:
            return fitting
        seen = self._sample.select(fitting.rows)
        return Fitting(self._simple.calibrator, fitting.rows, Trial(self._simple, seen))

    def _enough(self, *, clear_win: bool) -> int:
        """How many rows to fit on."""
        total, to_certify = len(self._sample), self._to_certify / (2 if clear_win else 1)
        count = int(min(total - to_certify, _MOST_SHARE * total, self._most))
        return count if count >= _WORTH_A_REFIT * self._first else self._first

    def _fit(self, count: int) -> tuple[Fitting, _Comparison]:
        rows, teaching = self._order < count, self._order < min(count, self._most)
        sample = self._sample.select(teaching)
        calibrator, scores = cross_fit(self._simple, sample, self._order[teaching] % FOLDS)
        held_out = replace(sample, groups=[scores])
        guide = Trial(self._mapped, held_out)
        gain = brier(self._simple, sample) - brier(self._mapped, held_out)
        compared = _Comparison(
            gain=float(gain.mean()),
            doubt=float(gain.std() / np.sqrt(len(gain))),
            triage=self._triage(guide) / self._triage(Trial(self._simple, sample)),
        )
        if spare := self._sample.select(rows & ~teaching):
            mapping = replace(self._simple, calibrator=calibrator)
            held_out += replace(spare, groups=list(map(mapping.calibrated, spare.groups)))
            guide = Trial(self._mapped, held_out)
        return Fitting(calibrator, rows, guide), compared

    def _triage(self, trial: Trial) -> float:
        """How many rows are not routed, at errors up to the budget. It is at least 1.

        Each price of a mistake gives a bound on what mixing thresholds could reach. The best bound
        is a smooth curve, where any one threshold's counts would turn on a few rows.
        """
        judged, wrong = np.sum(Sweep(trial, self._kept, self._goal).table(), axis=-1)
        excess = wrong - self._goal.max_error * _SHARES_OF_BUDGET[:, None] * judged
        routed = (judged - _PRICES[:, None, None] * excess).max(axis=2, initial=0).min(axis=0)
        return max(len(trial.sample) - float(routed.mean()), 1)
