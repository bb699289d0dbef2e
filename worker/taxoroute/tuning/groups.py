"""The groups of departments that each keep one budget: their counts, and the claim about them."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.arrays import Floats
from taxoroute.policy.budgets import BudgetGroup
from taxoroute.prose import listed
from taxoroute.tuning.goal import Goal
from taxoroute.tuning.learn_then_test import STARTS
from taxoroute.tuning.trial import Counts, Trial

OTHERS = "the other departments together"


def of_group(counts: Counts, group: BudgetGroup) -> Counts:
    """From a column for each department to one for the group."""
    columns = counts.of([place - 1 for place in group.departments])
    return Counts(*np.sum(columns, axis=-1, keepdims=True))


def of_groups(counts: Counts, groups: Iterable[BudgetGroup]) -> Counts:
    return Counts(*np.concatenate([of_group(counts, group) for group in groups], axis=-1))


def title(group: BudgetGroup) -> str:
    """As it stands in a sentence, where the goal is not pooled."""
    return group.name if len(group.departments) == 1 else OTHERS


def claim(goal: Goal, groups: Iterable[BudgetGroup]) -> str:
    """What it means that these groups are certified."""
    if goal.departments:
        alike: defaultdict[tuple[float, bool], list[str]] = defaultdict(list)
        for group in groups:
            alike[group.max_error, len(group.departments) == 1].append(title(group))
        limits = "; ".join(
            f"{budget * 100:g}% in {'each of ' if len(names) > 1 else ''}{listed(names)}"
            for (budget, _), names in alike.items()
        )
    else:
        limits = f"{goal.max_error * 100:g}%{' in every department' if goal.per_department else ''}"
    return f"{goal.figure} at most {limits}, with {goal.confidence * 100:g}% confidence"


class Sweep:
    """Counts by department, when all have one candidate threshold and the owner's `kept` ones."""

    def __init__(self, trial: Trial, kept: Floats, goal: Goal) -> None:
        self.trial = trial
        self.departments = list(trial.tree.children(ROOT))
        self._kept = kept
        self._goal = goal
        self._known: dict[float, Counts] = {}

    def at(self, candidate: float) -> Counts:
        if candidate not in self._known:
            thresholds = np.maximum(self._kept, candidate)
            self._known[candidate] = self.trial.counts(thresholds, self._goal.error)
        return self._known[candidate]

    def table(self) -> Counts:
        return Counts(*np.stack([self.at(start) for start in STARTS.tolist()], axis=1))
