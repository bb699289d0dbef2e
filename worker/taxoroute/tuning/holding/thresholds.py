"""The thresholds that the tuner moves, one for each budget group, and how a policy spells them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.arrays import Floats, Ints
from taxoroute.hierarchy.thresholds import thresholds_by_place
from taxoroute.policy import DEFAULT_MODEL, OTHER_MODEL, Document, Policy
from taxoroute.policy.budgets import departments_interact
from taxoroute.policy.calibrations import calibration_of, section_of
from taxoroute.policy.thresholds import (
    floors_by_place,
    thresholds_of,
    with_budgets_apart,
    with_thresholds,
)
from taxoroute.tuning.document import written_thresholds

TRIAGE = -1
"""Stands for the group of a decision that stays at the root."""


class GroupThresholds:
    """Of one model or override, under the last policy that a person published.

    The loosest threshold in a group is the tuner's to move. A stricter one is the person's, and
    stays as a floor for its node.
    """

    def __init__(self, policy: Policy, series: str) -> None:
        budget = policy.judge.budget(series)
        assert budget is not None
        self.policy, self.series, self.budget = policy, series, budget
        self.groups = policy.judge.budget_groups(budget)
        self.move_as_one = departments_interact(policy.tree, policy.spec.rule)
        numbers = np.full(policy.tree.size, TRIAGE)
        for number, group in enumerate(self.groups):
            numbers[group.departments] = number
        self.group_of: Ints = numbers[policy.tree.department]
        """By place."""
        self.floors = floors_by_place(policy, series, self.groups)

    def read(self, document: Document) -> Floats:
        """Each group's threshold in a document that differs from the policy in thresholds alone."""
        by_place = thresholds_by_place(thresholds_of(document, self.series), self.policy.names)
        loosest = np.full(len(self.groups), np.inf)
        np.minimum.at(loosest, self.group_of[1:], by_place[1:])
        return np.full_like(loosest, loosest.min()) if self.move_as_one else loosest

    def write(self, document: Document, by_group: Sequence[float]) -> Document:
        """A copy in which only this series decides differently."""
        tree = self.policy.tree
        by_department = np.array(by_group)[self.group_of[tree.children(ROOT)]]
        floors = {int(n): float(self.floors[n]) for n in tree.node[self.floors > 0] if n != ROOT}
        written = written_thresholds(tree, by_department, floors)
        document, models = with_budgets_apart(document), document.get("models", {})
        if self.series == OTHER_MODEL:
            # Undeclared models take the top-level thresholds, so the others need their own.
            for name in self.policy.models:
                document = with_thresholds(document, name, thresholds_of(document, name))
            return document | {"thresholds": written}
        alone = self.policy.spec.input.model is None and self.series == DEFAULT_MODEL
        if alone and "thresholds" not in models.get(DEFAULT_MODEL, {}):
            return document | {"thresholds": written}
        return with_thresholds(document, self.series, written)


def scale_of(document: Document, series: str) -> tuple[Any, ...]:
    """What gives a threshold its meaning. The router's choices hold while this stays the same."""
    max_depth = section_of(document, series).get("max_depth")
    return (
        meaning_of_scores(document, series),
        calibration_of(document, series),
        document.get("rule", "descend"),
        document.get("max_depth") if max_depth is None else max_depth,
    )


def meaning_of_scores(document: Document, series: str) -> tuple[Any, ...]:
    """If this changes, the model is taken to be a new one."""
    own, layout = section_of(document, series), document.get("input", {})
    return (
        own.get("kind") or layout.get("kind", "probabilities"),
        own.get("classes") or layout.get("classes"),
        layout.get("combiner"),
        bool(layout.get("normalise_levels")),
    )
