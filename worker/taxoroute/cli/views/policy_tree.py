"""A policy as a tree, with the threshold and the topic of each node."""

from collections.abc import Iterator

from taxoroute.cli.views.text import columns, indented
from taxoroute.hierarchy import ROOT, Tree
from taxoroute.hierarchy.thresholds import threshold_text
from taxoroute.policy import (
    DEFAULT_MODEL,
    OTHER_MODEL,
    Budget,
    Model,
    Policy,
    TopicPlan,
    destinations,
)
from taxoroute.policy.calibrations import calibration_of, labels_learned_from
from taxoroute.policy.sentences import override_sentence
from taxoroute.prose import counted, stated_percent
from taxoroute.publishing.guard import routes_nothing


def draw(policy: Policy, plan: TopicPlan, depth: int | None = None) -> Iterator[str]:
    """A topic stands where it begins: the nodes beneath inherit it."""
    yield from _summary(policy)
    yield ""
    tree, topics = policy.tree, destinations(policy, plan)
    models = {"threshold": policy.model(OTHER_MODEL)} | {
        f"for {name}": policy.model(name)
        for name, own in policy.spec.models.items()
        if own.thresholds is not None or own.max_depth is not None
    }
    rows = [("node", *models, "topic")]
    for place, branch in _branches(tree, tree.height if depth is None else depth):
        reach = [m.max_depth is None or tree.depth[place] <= m.max_depth for m in models.values()]
        begins = place == ROOT or topics[place] != topics[tree.parent[place]]
        rows.append(
            (
                branch + _name(tree, place, cut=tree.depth[place] == depth),
                *(
                    threshold_text(model.thresholds[place]) if place and reaches else ""
                    for model, reaches in zip(models.values(), reach, strict=True)
                ),
                topics[place] if begins and any(reach) else "",
            )
        )
    yield from columns(rows)
    if policy.overrides:
        yield ""
        yield "Overrides. For the node, the limits and the topic, the first that matches wins:"
        told = (
            (each.name, override_sentence(each.spec, policy.names)) for each in policy.overrides
        )
        yield from indented(columns(told))


def _summary(policy: Policy) -> Iterator[str]:
    spec = policy.spec
    limit = "" if spec.max_depth is None else f", max_depth {spec.max_depth}"
    yield f"Policy {policy.id}: {counted(len(policy.tree.nodes), 'node')}, rule {spec.rule}{limit}"
    if routes_nothing(policy):
        yield "Shadow: outputs are decided and scored, but nothing is routed."
    for name, model in policy.models.items():
        traits = ", ".join(_traits(policy, model))
        if traits or name != DEFAULT_MODEL:
            yield f"Model {name}: {traits or 'live'}"


def _traits(policy: Policy, model: Model) -> Iterator[str]:
    if model.shadow and not policy.shadow:
        yield "shadow"
    if (canary := policy.judge.canary) and canary[0] == model.series:
        yield f"routes {stated_percent(canary[1])} of the ids"
    if model.max_depth != policy.spec.max_depth:
        yield f"max_depth {model.max_depth}{'' if model.max_depth else ' (all to triage)'}"
    if model.calibrator:
        labels = labels_learned_from(calibration_of(policy.document, model.series))
        origin = "" if labels is None else f" (learned from {counted(labels, 'label')})"
        yield f"calibrated by {model.calibrator.method}{origin}"
    if budget := policy.judge.budget(model.series):
        yield f"{budget.error} error budget {_limits(budget)}"
        if budget.hold:
            held = "held by the tuner, which learns" if model.learns else "held by the tuner"
            yield held if policy.spec.audit_rate else "`hold` lacks an `audit_rate`"


def _limits(budget: Budget) -> str:
    common = stated_percent(budget.max_error)
    if not budget.departments:
        return f"{common} in each department" if budget.per_department else common
    own = [f"{stated_percent(limit)} in {name}" for name, limit in budget.departments.items()]
    others = "each other department" if budget.per_department else "the other departments"
    return f"{', '.join(own)} and {common} in {others}"


def _branches(tree: Tree, depth: int) -> Iterator[tuple[int, str]]:
    """Each place down to a depth, parents first, with the lines that lead to it."""
    stack = [(ROOT, "", "")]
    while stack:
        place, branch, stem = stack.pop()
        yield place, branch
        children = tree.children(place) if tree.depth[place] < depth else range(0)
        for child in reversed(children):
            fork, line = ("└─ ", "   ") if child == children[-1] else ("├─ ", "│  ")
            stack.append((child, stem + fork, stem + line))


def _name(tree: Tree, place: int, *, cut: bool) -> str:
    name = f"{tree.name(place)} [{id_}]" if (id_ := tree.id(place)) else tree.name(place)
    return f"{name} (+{tree.child_count[place]})" if cut and not tree.is_leaf[place] else name
