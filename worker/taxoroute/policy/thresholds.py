"""A model's thresholds as its policy spells them, and which of them are the tuner's."""

from collections.abc import Mapping

import numpy as np

from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.arrays import Floats
from taxoroute.hierarchy.thresholds import DEFAULT, Threshold, Thresholds
from taxoroute.policy.budgets import BudgetGroup, departments_interact
from taxoroute.policy.document import Document
from taxoroute.policy.policy import Policy


def thresholds_of(document: Document, series: str) -> Thresholds:
    own: Thresholds | None = document.get("models", {}).get(series, {}).get("thresholds")
    return document["thresholds"] if own is None else own


def usual_threshold(policy: Policy, series: str) -> Threshold:
    written = thresholds_of(policy.document, series)
    return written[DEFAULT] if isinstance(written, Mapping) else written


def loosest_by_place(policy: Policy, model: str, groups: list[BudgetGroup]) -> Floats:
    """The loosest threshold in each place's group, which under `hold` is the tuner's."""
    tree = policy.tree
    loosest = np.full(tree.size, np.inf)
    np.minimum.at(loosest, tree.department[1:], policy.model(model).thresholds[1:])
    together = [list(tree.children(ROOT))] if departments_interact(tree, policy.spec.rule) else []
    for departments in together or [group.departments for group in groups]:
        loosest[departments] = loosest[departments].min()
    return loosest[tree.department]


def floors_by_place(policy: Policy, model: str, groups: list[BudgetGroup]) -> Floats:
    """Under `hold`, any threshold that is stricter than the tuner's is a floor."""
    own = policy.model(model).thresholds
    return np.where(own > loosest_by_place(policy, model, groups), own, 0)
