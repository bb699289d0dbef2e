"""Reading the owner's thresholds from a policy, and writing the tuned ones back."""

import copy
from dataclasses import asdict
from typing import Any

import numpy as np

from taxoroute.hierarchy import ROOT, Tree
from taxoroute.hierarchy.arrays import Floats
from taxoroute.hierarchy.thresholds import DEFAULT, Threshold, as_number, as_written, by_node
from taxoroute.policy import DEFAULT_MODEL, Budget, Document, Policy
from taxoroute.policy.calibrations import section_of
from taxoroute.policy.thresholds import floors_by_place, thresholds_of
from taxoroute.tuning.goal import Goal


def owners_thresholds(policy: Policy, model: str) -> dict[int, float]:
    """By node, the thresholds that the model's map names, less those of `tune` or a tuner."""
    inherits = section_of(policy.document, model).get("thresholds") is None
    given = thresholds_of(policy.document, model)
    if not isinstance(given, dict):
        return {}
    budget = policy.judge.budget(DEFAULT_MODEL if inherits else model)
    tuned = {key: as_number(value) for key, value in budget.tuned.items()} if budget else {}
    tree = policy.tree
    named = by_node({k: as_number(v) for k, v in given.items() if k != DEFAULT}, policy.names)
    if (held := policy.judge.budget(model)) and held.hold:
        floors = floors_by_place(policy, model, policy.judge.budget_groups(held))
        return {node: value for node, value in named.items() if floors[node]}
    return {n: v for n, v in named.items() if v != tuned.get(tree.key(tree.department[n]))}


def kept_by_place(policy: Policy, model: str) -> Floats:
    """`owners_thresholds`, and 0 for any other node."""
    owners = owners_thresholds(policy, model)
    return np.array([owners.get(node, 0.0) for node in policy.tree.node.tolist()])


def written_thresholds(
    tree: Tree, by_department: Floats, owners: dict[int, float]
) -> Threshold | dict[str, Threshold]:
    """The shortest form. The default is the strictest number, as it covers nodes added later."""
    in_reach = by_department[by_department <= 1]
    default = float((in_reach if len(in_reach) else by_department).max())
    named = {}
    for node in tree.nodes.values():
        value = max(float(by_department[tree.department[node] - 1]), owners.get(node, 0))
        if node != ROOT and (value != default or value == owners.get(node)):
            key = tree.key(node)
            named[f"{tree.name(tree.parent[node])} > {key}" if key == DEFAULT else key] = value
    written = {key: as_written(value) for key, value in {DEFAULT: default, **named}.items()}
    return written if named else written[DEFAULT]


def written_budget(
    before: Budget | None, goal: Goal, tuned: dict[str, float], *, certified: bool
) -> dict[str, Any]:
    """The goal, and what the owner wrote that `tune` does not decide."""
    budget = asdict(goal)
    if not certified:
        del budget["confidence"]
    if not goal.departments:
        del budget["departments"]
    if before:
        budget |= before.model_dump(include={"hold", "learn", "min_coverage"}, exclude_unset=True)
    in_reach = {department: value for department, value in tuned.items() if value <= 1}
    return budget if goal.is_pooled else budget | {"tuned": in_reach}


def with_tuning(
    policy: Policy, model: str, thresholds: Threshold | dict[str, Threshold], fitted: dict[str, Any]
) -> Document:
    """A copy in which only this model decides differently. A None in `fitted` removes its key."""
    document = copy.deepcopy(policy.document)
    models: dict[str, Any] = document.get("models", {})
    # Thresholds for the default model's calibrated scores must not reach models that inherit.
    inherited = any(own.thresholds is None for n, own in policy.spec.models.items() if n != model)
    if model != DEFAULT_MODEL or inherited or "thresholds" in models.get(model, {}):
        models.setdefault(model, {})["thresholds"] = thresholds
        document["models"] = models
    else:
        document["thresholds"] = thresholds
    section = document if model == DEFAULT_MODEL else models[model]
    for key, value in fitted.items():
        models.get(model, {}).pop(key, None)
        section.pop(key, None)
        if value is not None:
            section[key] = value
    return document
