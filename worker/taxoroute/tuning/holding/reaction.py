"""How long the tuner would take to see that an error has doubled, by the controller's own rules."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import rel_entr

from taxoroute.policy.budgets import BudgetGroup
from taxoroute.tuning.holding.controller import AIM, LEAST_LABELS, labels_remembered, patience
from taxoroute.tuning.holding.windows import BEYOND_CHANCE, SHORTEST

_RATES = [*(step / 10**power for power in (5, 4, 3, 2) for step in range(10, 100)), 1]


class Reaction(NamedTuple):
    group: BudgetGroup
    """The budget under which a doubling takes longest to show."""
    days: float | None
    """In the median, from the doubled error's first label. None if it would not show."""
    halving_rate: float | None
    """The lowest audit rate that halves `days`, or makes it show at all. None if none does."""


def reaction_to_doubling(
    labels_per_day: float,
    audit_rate: float,
    horizon_days: float,
    groups: Sequence[BudgetGroup],
    shares: Sequence[float],
) -> Reaction | None:
    """For one model whose error goes from where the tuner holds it to twice the budget.

    `labels_per_day` are those of audited outputs, triage included. `shares` has the share of all
    outputs that is routed to each group. None if no group has both traffic and a budget above 0.
    """
    remembered = labels_remembered(groups)

    def days(group: BudgetGroup, share: float, rate: float) -> float:
        daily = labels_per_day * rate / audit_rate if labels_per_day else 0
        window = min(daily * horizon_days, remembered)
        if window < LEAST_LABELS:
            return math.inf
        return _labels_to_show(window * share, group.max_error) / (daily * share)

    watched = [(g, s) for g, s in zip(groups, shares, strict=True) if s and 0 < g.max_error < 1]
    if not watched:
        return None
    group, share = max(watched, key=lambda each: days(each[0], each[1], audit_rate))
    now = days(group, share, audit_rate)
    halving = next((r for r in _RATES if r > audit_rate and days(group, share, r) < now / 2), None)
    return Reaction(group, now if math.isfinite(now) else None, halving)


def _labels_to_show(window: float, budget: float) -> float:
    """The sooner of two ways: the window's error passes the budget, or the change stands out."""
    spread = math.sqrt(budget * (1 - budget) / window)
    before, after = max(budget + AIM * spread, 0), min(2 * budget, 1)
    too_much = budget + patience(window, budget) * spread
    if too_much >= after:
        return math.inf
    divergence = float(rel_entr(after, before) + rel_entr(1 - after, 1 - before))
    stands_out = max(BEYOND_CHANCE / (2 * divergence), SHORTEST)
    return min(window * (too_much - before) / (after - before), stands_out)
