"""What a department gets when its own labels are too few to certify its budget."""

import math
from collections.abc import Callable

from scipy.special import bdtrc

from taxoroute.evaluation import Ratio
from taxoroute.tuning.learn_then_test import CANDIDATES

# A threshold strict enough to route next to nothing looks flawless in any department.
_LEAST_SHARE = 0.25
_LEAST_DECISIONS = 10


def leaning_threshold(
    error_at: Callable[[float], Ratio], pooled: float, max_error: float, risk: float
) -> float | None:
    """The `pooled` threshold, or a stricter one where the department's own labels ask for it.

    None if they speak against leaning: they are over the budget, and are not too few to tell.
    """
    error = error_at(pooled)
    if error.numerator <= max_error * error.denominator:
        return pooled
    least = max(_LEAST_SHARE * error.denominator, _LEAST_DECISIONS)
    for candidate in CANDIDATES[pooled < CANDIDATES][::-1].tolist():
        wrong, judged = error_at(candidate)
        if judged >= least and wrong <= max_error * judged:
            return float(candidate)
    too_few = error.denominator < fewest_decisions(max_error, risk)
    return pooled if too_few and not is_shown_over(error, max_error, risk) else None


def is_shown_over(error: Ratio, max_error: float, risk: float) -> bool:
    """Whether so many mistakes would be beyond chance, if the budget held."""
    wrong, judged = error
    return wrong > max_error * judged and bool(bdtrc(wrong - 1, judged, max_error) <= risk)


def fewest_decisions(max_error: float, risk: float) -> int:
    """How many certify the budget, if none is wrong."""
    return math.ceil(math.log(risk) / math.log1p(-max_error))
