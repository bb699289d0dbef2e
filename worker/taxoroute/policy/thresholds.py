"""A model's thresholds as its policy spells them, and which of them are the tuner's."""

from collections.abc import Mapping

import numpy as np

from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.arrays import Floats
from taxoroute.hierarchy.thresholds import (
    DEFAULT,
    Threshold,
    Thresholds,
    as_number,
    thresholds_by_place,
)
from taxoroute.policy.budgets import BudgetGroup, departments_interact
from taxoroute.policy.calibrations import section_of
from taxoroute.policy.document import Document
from taxoroute.policy.model import DEFAULT_MODEL
from taxoroute.policy.override_spec import override_of, override_series
from taxoroute.policy.policy import Policy


def thresholds_of(document: Document, series: str) -> Thresholds:
    """An override that gives none has each model's, for which the strictest stand here."""
    own: Thresholds | None = section_of(document, series).get("thresholds")
    if own is None and override_of(series):
        models = [DEFAULT_MODEL, *document.get("models", {})]
        every = (thresholds_of(document, name) for name in models)
        return max(every, key=lambda each: as_number(_usual(each)))
    return document["thresholds"] if own is None else own


def with_thresholds(document: Document, series: str, thresholds: Thresholds) -> Document:
    """A copy in which a model or an override has these of its own."""
    own = section_of(document, series) | {"thresholds": thresholds}
    if name := override_of(series):
        return document | {
            "overrides": [own if e["name"] == name else e for e in document["overrides"]]
        }
    return document | {"models": document.get("models", {}) | {series: own}}


def with_budgets_apart(document: Document) -> Document:
    """A copy in which no override with a budget follows a model's thresholds."""
    for each in document.get("overrides") or ():
        if each.get("budget") and each.get("thresholds") is None:
            series = override_series(each["name"])
            document = with_thresholds(document, series, thresholds_of(document, series))
    return document


def usual_threshold(policy: Policy, series: str) -> Threshold:
    return _usual(thresholds_of(policy.document, series))


def loosest_by_place(policy: Policy, model: str, groups: list[BudgetGroup]) -> Floats:
    """The loosest threshold in each place's group, which under `hold` is the tuner's."""
    tree = policy.tree
    loosest = np.full(tree.size, np.inf)
    np.minimum.at(loosest, tree.department[1:], _by_place(policy, model)[1:])
    together = [list(tree.children(ROOT))] if departments_interact(tree, policy.spec.rule) else []
    for departments in together or [group.departments for group in groups]:
        loosest[departments] = loosest[departments].min()
    return loosest[tree.department]


def floors_by_place(policy: Policy, model: str, groups: list[BudgetGroup]) -> Floats:
    """Under `hold`, any threshold that is stricter than the tuner's is a floor."""
    own = _by_place(policy, model)
    return np.where(own > loosest_by_place(policy, model, groups), own, 0)


def _usual(written: Thresholds) -> Threshold:
    return written[DEFAULT] if isinstance(written, Mapping) else written


def _by_place(policy: Policy, series: str) -> Floats:
    if override_of(series):
        return thresholds_by_place(thresholds_of(policy.document, series), policy.names)
    return policy.model(series).thresholds
