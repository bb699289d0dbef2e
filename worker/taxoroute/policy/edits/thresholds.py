"""An edited policy's thresholds: those in force, except where an edit sets one.

Under `hold`, the loosest threshold of a budget is the tuner's and any stricter one is a floor. So
a node that is added or moved takes the tuner's threshold in its new department. With any other it
would become a floor, or make floors of all its neighbours.
"""

from collections.abc import Mapping

import numpy as np

from taxoroute.hierarchy import ROOT, UNKNOWN
from taxoroute.hierarchy.arrays import Floats
from taxoroute.hierarchy.paths import join_path
from taxoroute.hierarchy.thresholds import (
    DEFAULT,
    Threshold,
    Thresholds,
    as_number,
    as_written,
    by_node,
)
from taxoroute.policy.budgets import ALL, REST, BudgetGroup, departments_interact
from taxoroute.policy.document import Document
from taxoroute.policy.edits.kinds import NodeRef
from taxoroute.policy.edits.policy_editor import PolicyEditor
from taxoroute.policy.judge import Judge
from taxoroute.policy.model import DEFAULT_MODEL, OTHER_MODEL
from taxoroute.policy.policy import Policy
from taxoroute.policy.thresholds import floors_by_place, loosest_by_place, thresholds_of


def _series_of(policy: Policy, model: str | None) -> str:
    """Whose thresholds a model's section holds. None is the top level."""
    if model is not None:
        return model
    default = policy.spec.models.get(DEFAULT_MODEL)
    is_alone = policy.spec.input.model is None and not (default and default.thresholds is not None)
    return DEFAULT_MODEL if is_alone else OTHER_MODEL


def with_thresholds(
    document: Document, editor: PolicyEditor, keys: Mapping[NodeRef, str], in_force: Policy
) -> Document:
    """`document` has the new tree and budgets."""
    judge = Judge(document)
    apart = [name for name, own in in_force.spec.models.items() if own.thresholds is not None]
    apart += (each.model for each in editor.thresholds if each.model is not None)
    found = {}
    for model in {None, *apart}:
        chosen = {e.node: e.value for e in editor.thresholds if e.model in (None, model)}
        found[model] = _of_model(model, chosen, judge, editor, keys, in_force)
    models = document.get("models", {})
    models = models | {name: models.get(name, {}) | {"thresholds": found[name]} for name in apart}
    return document | {"thresholds": found[None]} | ({"models": models} if models else {})


def held_thresholds(
    alone: Document, editor: PolicyEditor, keys: Mapping[NodeRef, str], in_force: Policy
) -> Thresholds:
    """An override's, on the new tree. Both policies are that override's `as_policy`."""
    return _of_model(None, {}, Judge(alone), editor, keys, in_force)


def _of_model(
    model: str | None,
    chosen: dict[NodeRef, Threshold | None],
    judge: Judge,
    editor: PolicyEditor,
    keys: Mapping[NodeRef, str],
    in_force: Policy,
) -> Thresholds:
    old, tree, series = in_force.tree, judge.tree, _series_of(in_force, model)
    before = thresholds_of(in_force.document, series)
    named = dict(before) if isinstance(before, Mapping) else {DEFAULT: before}
    common, default = chosen.pop(editor.root, None), named.pop(DEFAULT)
    default = default if common is None else common
    own = named_before = by_node(named, in_force.names)
    sources = {node: old.nodes.get(editor.like.get(node, node), UNKNOWN) for node in keys}
    usual = np.full(tree.size, as_number(default))
    if is_held := in_force.model(series).held:
        floors = floors_by_place(in_force, series, _held_groups(in_force.judge, series))
        own = {int(n): as_written(floors[n]) for n in np.flatnonzero(floors)}
        if common is None:
            were = {tree.nodes[keys[node]]: at for node, at in sources.items() if at > ROOT}
            usual = _tuners_thresholds(in_force, series, judge, were)
    written: dict[str, Threshold] = {}
    for node, key in keys.items():
        place, source = tree.nodes[key], sources[node]
        value = chosen.get(node, own.get(source))
        if value is None or (is_held and node not in chosen and as_number(value) < usual[place]):
            value = as_written(usual[place])
        is_named = chosen.get(node, named_before.get(source)) == value
        if place != ROOT and (is_named or value != default):
            written[join_path(tree.path(place)) if key == DEFAULT else key] = value
    return {DEFAULT: default, **written} if written or isinstance(before, Mapping) else default


def _held_groups(judge: Judge, series: str) -> list[BudgetGroup]:
    budget = judge.budget(series)
    return judge.budget_groups(budget) if budget and budget.hold else []


def _tuners_thresholds(
    before: Policy, series: str, judge: Judge, were: Mapping[int, int]
) -> Floats:
    """By place in the new tree. `were` gives each node's place in the old one, if it had one."""
    old, tree, old_groups = before.tree, judge.tree, _held_groups(before.judge, series)
    tuners = loosest_by_place(before, series, old_groups)
    sharing = {at for group in old_groups if group.name in (ALL, REST) for at in group.departments}
    groups = [group.departments for group in _held_groups(judge, series)]
    if not groups:
        groups = [[department] for department in tree.children(ROOT)]
    elif departments_interact(tree, before.spec.rule):
        groups = [list(tree.children(ROOT))]

    def claim(place: int) -> tuple[bool, bool, float]:
        """Where budgets meet, the shared one keeps its threshold. Else the strictest wins."""
        return old.depth[place] == 1, old.department[place] in sharing, tuners[place]

    by_department = np.zeros(tree.size)
    strictest = max(tuners[tuners <= 1], default=tuners[1:].max())
    for departments in groups:
        claims = [claim(were[each]) for each in departments if each in were]
        by_department[departments] = max(claims)[-1] if claims else strictest
    found: Floats = by_department[tree.department]
    return found
