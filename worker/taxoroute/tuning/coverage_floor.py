"""Refusing thresholds that keep the budget only by routing less than `min_coverage`."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

from taxoroute.errors import TaxorouteError
from taxoroute.prose import percent, stated_percent
from taxoroute.tuning.goal import Goal

_BUDGETS = [
    step / 10**power for power in (4, 3, 2) for step in (*range(10, 20), *range(20, 100, 5))
]


class UnderCoverageError(TaxorouteError):
    """The budget and `min_coverage` cannot both be kept."""


def require_coverage(
    coverage: float, least: float, goal: Goal, coverage_under: Callable[[Goal], float]
) -> None:
    """`coverage_under` tunes again on the same rows, so a budget that is offered has been tried."""
    if coverage >= least:
        return
    higher = [budget for budget in _BUDGETS if budget > goal.max_error]
    found = bisect_left(
        higher, True, key=lambda budget: coverage_under(replace(goal, max_error=budget)) >= least
    )
    if found < len(higher):
        other = (
            f"repeat with --max-error {higher[found]:g}, which these labels certify at that floor"
        )
    else:
        other = (
            "loosen what holds coverage down, which no --max-error does: "
            "a department's own budget, or a threshold that you gave a node"
        )
    shown = math.floor(coverage * 1000) / 1000
    raise UnderCoverageError(
        f"the thresholds that keep the {goal.figure} within {stated_percent(goal.max_error)} "
        f"route {percent(shown)} of the outputs, and the policy's `min_coverage` is "
        f"{stated_percent(least)}. Nothing was written.\n"
        f"Lower `min_coverage` to {math.floor(coverage * 100) / 100:g}, or {other}."
    )
