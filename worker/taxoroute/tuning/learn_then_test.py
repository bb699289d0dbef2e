"""Learn-then-Test (Angelopoulos, Bates, Candès, Jordan and Lei 2021), on counts alone.

Each candidate threshold gets an exact binomial test of "its error is above the budget". They are
tested in an order fixed beforehand, from strict to loose, until one fails. That needs no correction
for their number, and it holds even where the error does not fall as the threshold rises.

Counts here have a column for each group of decisions that must keep the budget, and a candidate
passes only if all its groups do. Tables of counts have a row for each of `STARTS`.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import bdtr, rel_entr

from taxoroute.hierarchy.arrays import Floats
from taxoroute.tuning.trial import Counts

_STEPS = (5, 3, 2, 1.5, 1)
_TINY = [step / 10**power for power in range(3, 7) for step in _STEPS]
CANDIDATES: Floats = np.unique(
    np.round([*_TINY[:10], *np.arange(1, 200) / 200, *(1 - np.array(_TINY))], 7)
)[::-1]
"""Strictest first. Finer at the ends, where the scores of an uncalibrated model crowd."""
STARTS = CANDIDATES[::4]

# Counts outweigh a guess once they are large enough for the budget to allow this many mistakes.
_PRIOR_MISTAKES = 10
_MOST_DECISIONS = 10**8
_POWER = 0.8


def best_start(table: Counts, max_error: float) -> float:
    """The candidate likeliest to pass, as seen on rows that do not certify.

    The strictest is a poor start: it routes so little that even no mistakes prove nothing.
    """
    error = np.minimum(_smoothed_error(table, max_error), max_error)
    divergence = rel_entr(error, max_error) + rel_entr(1 - error, 1 - max_error)
    return float(STARTS[(table.judged * divergence).min(axis=1).argmax()])


def loosest_certified(
    counts_at: Callable[[float], Counts], start: float, max_error: float, risk: float
) -> float | None:
    """The last candidate of the unbroken run that passes from `start` on, if there is a run."""
    certified = None
    for candidate in CANDIDATES[start >= CANDIDATES].tolist():
        if not passes(counts_at(candidate), max_error, risk):
            break
        certified = candidate
    return certified


def passes(counts: Counts, max_error: float, risk: float) -> bool:
    return bool(bdtr(counts.wrong, counts.judged, max_error).max() <= risk)


def growth_needed(table: Counts, max_error: float, risk: float) -> float | None:
    """How many times these counts would probably certify some candidate.

    None if no candidate is under the budget, so that more labels would not help.
    """
    from scipy.stats import binom  # slow to load, and only a failure needs it

    judged = np.maximum(table.judged, 1)
    # A few hundred labels often miss the rare mistakes of a model that is sure of itself.
    unseen = (table.wrong + 1) / (table.judged + 2 / max_error)
    error = np.maximum.reduce([table.wrong / judged, _smoothed_error(table, max_error), unseen])
    sizes = np.unique(np.geomspace(1, _MOST_DECISIONS, 300).round())
    allowed = binom.ppf(risk, sizes, max_error) - 1
    enough = np.asarray(binom.cdf(allowed, sizes, error[..., None])) >= _POWER
    possible = enough.any(axis=-1) & (error < max_error) & (table.judged > 0)
    growth = np.where(possible, sizes[enough.argmax(axis=-1)] / judged, np.inf)
    least = float(growth.max(axis=1).min())
    return least if np.isfinite(least) else None


def _smoothed_error(table: Counts, max_error: float) -> Floats:
    """Drawn towards a guess, lest a lucky few decisions make a loose threshold look safe.

    Most decisions clear a threshold amply, so the guess is a quarter of the error that it allows.
    Only the choice of a start rests on this, and never the guarantee.
    """
    guess, weight = np.minimum((1 - STARTS[:, None]) / 4, max_error), _PRIOR_MISTAKES / max_error
    errors: Floats = (table.wrong + weight * guess) / (table.judged + weight)
    return errors
