"""The series that a policy implies, and the one rule for whether they start at zero."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from taxoroute.hierarchy.arrays import Ints
from taxoroute.metrics.series import TRIAGE
from taxoroute.policy import OTHER_MODEL, Policy

_MOST_STARTED_AT_ZERO = 400
"""Series of `taxoroute_decisions_total`. The scorer adds up to 18 to each: about 750 kB in all."""


def start_at_zero(decision_series: int) -> bool:
    """Whether series are shown before their first count, where decisions have this many."""
    return decision_series <= _MOST_STARTED_AT_ZERO


@dataclass(frozen=True, eq=False)
class ImpliedSeries:
    models: list[str]
    levels: list[tuple[str, int]]
    """Each department with each of its depths."""
    level_at: Ints
    """By place, its position in `levels`."""

    @property
    def starts_at_zero(self) -> bool:
        return start_at_zero(len(self.models) * len(self.levels))


@lru_cache(maxsize=1)
def implied_series(policy: Policy) -> ImpliedSeries:
    tree = policy.tree
    code = tree.department * (tree.height + 1) + tree.depth
    _, places, level_at = np.unique(code, return_index=True, return_inverse=True)
    return ImpliedSeries(
        [*policy.models, *([OTHER_MODEL] if policy.spec.input.model else [])],
        [(tree.department_name(place) or TRIAGE, int(tree.depth[place])) for place in places],
        level_at,
    )
