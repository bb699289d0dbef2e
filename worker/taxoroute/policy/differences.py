"""What differs between two policies: in what they do, not in how they are written."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from taxoroute.hierarchy import ROOT, Tree
from taxoroute.hierarchy.paths import join_path
from taxoroute.hierarchy.thresholds import by_node
from taxoroute.policy.calibrations import FITTED_KEYS, is_dirichlet
from taxoroute.policy.counterparts import Counterparts, counterparts
from taxoroute.policy.destinations import TopicPlan, destinations
from taxoroute.policy.model import DEFAULT_MODEL, OTHER_MODEL
from taxoroute.policy.overrides import Override
from taxoroute.policy.policy import Policy

_COMPARED_BY_NODE = {"taxonomy", "thresholds", "routes", "overrides"}


class Difference(NamedTuple):
    kind: Literal[
        "added",
        "removed",
        "renamed",
        "moved",
        "merged",
        "split",
        "threshold",
        "topic",
        "key",
        "override",
        "override_order",
        "share",
    ]
    subject: str
    """A node's path, a key of the policy, an override's name, or the model that has a share."""
    before: Any = None
    after: Any = None
    model: str | None = None
    """Whose threshold it is: a model's name or an override's series. None at the top level."""


def differences(before: Policy, after: Policy, plan: TopicPlan) -> list[Difference]:
    nodes = counterparts(before.names, after.names)
    return [
        *_of_nodes(before, after),
        *_of_thresholds(before, after, nodes),
        *_of_topics(before, after, nodes, plan),
        *_of_overrides(before, after, nodes),
        *_of_shares(before, after),
        *_of_keys(_other_keys(before), _other_keys(after)),
    ]


def address(tree: Tree, place: int) -> str:
    """A path as people write it: without the root, unless that is all."""
    return join_path(tree.path(place)[1:] or tree.path(place))


def _of_nodes(before: Policy, after: Policy) -> Iterator[Difference]:
    old, new, nodes = before.tree, after.tree, counterparts(before.names, after.names)
    for heir, parts in nodes.merges.items():
        yield Difference("merged", address(new, heir), _addresses(old, parts), address(new, heir))
    for node, parts in nodes.splits.items():
        yield Difference("split", address(old, node), address(old, node), _addresses(new, parts))
    for node, now in sorted(nodes.items()):
        if (was := _title(old, node)) != (title := _title(new, now)):
            yield Difference("renamed", address(new, now), was, title)
        were, are = _parents(old, node), _parents(new, now)
        if set(map(nodes.get, were)) != set(are):
            yield Difference(
                "moved", address(new, now), _addresses(old, were), _addresses(new, are)
            )
    yield from (Difference("added", address(new, node)) for node in nodes.added())
    yield from (Difference("removed", address(old, node)) for node in nodes.removed())


def _addresses(tree: Tree, nodes: list[int]) -> str:
    return ", ".join(address(tree, node) for node in nodes)


def _title(tree: Tree, node: int) -> str:
    return f"{tree.name(node)} (id {id_})" if (id_ := tree.id(node)) else tree.name(node)


def _parents(tree: Tree, node: int) -> list[int]:
    return [ancestor for ancestor, steps in tree.lineage(node).items() if steps == 1]


def _of_thresholds(before: Policy, after: Policy, nodes: Counterparts) -> Iterator[Difference]:
    declared = [*before.spec.models.items(), *after.spec.models.items()]
    with_their_own = dict.fromkeys(name for name, own in declared if own.thresholds is not None)
    pairs = {
        model: [each.model(model or OTHER_MODEL).thresholds for each in (before, after)]
        for model in (None, *with_their_own)
    }
    earlier = {each.name: each.thresholds for each in before.overrides}
    for override in after.overrides:
        if (was := earlier.get(override.name)) is not None and override.thresholds is not None:
            pairs[override.series] = [was, override.thresholds]
    origins = nodes.origins()
    for model, pair in pairs.items():
        old, new = (each.tolist() for each in pair)
        yield from dict.fromkeys(
            Difference("threshold", address(after.tree, now), old[node], new[now], model)
            for now, were in origins.items()
            if now != ROOT and all(old[node] != new[now] for node in were)
            for node in were
        )


def _of_topics(
    before: Policy, after: Policy, nodes: Counterparts, plan: TopicPlan
) -> Iterator[Difference]:
    """A node that only follows its parent to another topic is not listed.

    One that is merged away is listed by its old path, since its heir may stay as it is.
    """
    old, new, tree = destinations(before, plan), destinations(after, plan), after.tree
    merged = {node: heir for node, heir in nodes.heirs.items() if node not in nodes}
    for node, heir in sorted(merged.items()):
        parent = int(before.tree.node[before.tree.parent[node]])
        home = nodes.heirs.get(parent)
        follows = home is not None and (old[parent], new[home]) == (old[node], new[heir])
        if old[node] != new[heir] and not follows:
            yield Difference("topic", address(before.tree, node), old[node], new[heir])
    sources: defaultdict[int, set[str]] = defaultdict(set)
    for node, now in nodes.links:
        sources[now].add(old[node])
    own = {now: {old[n] for n in were if n not in merged} for now, were in nodes.origins().items()}
    for now in tree.nodes.values():
        parent = int(tree.parent[now])
        if now not in sources and new[now] != new[parent]:
            yield Difference("topic", address(tree, now), None, new[now])
        for topic in sorted(own.get(now, set()) - {new[now]}):
            if now == ROOT or new[now] != new[parent] or topic not in sources.get(parent, ()):
                yield Difference("topic", address(tree, now), topic, new[now])


def _of_overrides(before: Policy, after: Policy, nodes: Counterparts) -> Iterator[Difference]:
    """Each as it is written, or None. One whose thresholds only move is told of with those."""
    old, new = ({each.name: each for each in policy.overrides} for policy in (before, after))
    for name in new | old:
        was, now = old.get(name), new.get(name)
        if not (was and now) or _meaning(was, nodes.get) != _meaning(now, int):
            yield Difference("override", name, _as_written(was), _as_written(now))
    if [name for name in old if name in new] != [name for name in new if name in old]:
        yield Difference("override_order", "overrides", list(old), list(new))


def _as_written(override: Override | None) -> dict[str, Any] | None:
    return override.spec.model_dump(exclude_unset=True) if override else None


def _meaning(override: Override, now: Callable[[int], int | None]) -> object:
    """Equal for two that do the same. `now` gives what a node of its tree has become."""
    spec, budget = override.spec, override.spec.budget
    by_nodes = (
        override.probability,
        override.routes,
        by_node(budget.departments, override.names) if budget else {},
    )
    return (
        override.conditions,
        [{now(node): value for node, value in each.items()} for each in by_nodes],
        override.to and now(override.to),
        (spec.thresholds is None, spec.max_depth, spec.topic),
        budget and (budget.model_dump(exclude={"departments", "tuned", "hold"}), override.held),
    )


def _of_shares(before: Policy, after: Policy) -> Iterator[Difference]:
    old, new = (dict(filter(None, [each.judge.canary])) for each in (before, after))
    for model in old | new:
        if old.get(model) != new.get(model):
            yield Difference("share", model, old.get(model), new.get(model))


def _other_keys(policy: Policy) -> dict[str, Any]:
    """In one form whether a default is written out or not."""
    keys = policy.spec.model_dump(exclude=_COMPARED_BY_NODE | {"models"})
    keys["budget"] = policy.spec.budget and policy.spec.budget.model_dump(exclude_defaults=True)
    keys["models"] = {
        name: own.model_dump(exclude={"thresholds", "share"}, exclude_defaults=True)
        for name, own in policy.spec.models.items()
    }
    keys["models"].setdefault(DEFAULT_MODEL, {})
    return keys


def _of_keys(old: dict[str, Any], new: dict[str, Any], section: str = "") -> Iterator[Difference]:
    calibrations = old.get("calibration"), new.get("calibration")
    is_new_matrix = any(map(is_dirichlet, calibrations)) and calibrations[0] != calibrations[1]
    for key in old | new:
        was, now = old.get(key), new.get(key)
        if was == now or (key == "reliability" and is_new_matrix):  # They are fitted together.
            continue
        if (either := was or now) and isinstance(either, dict) and key not in FITTED_KEYS:
            yield from _of_keys(was or {}, now or {}, f"{section}{key}.")
        else:
            yield Difference("key", section + key, _without_matrix(was), _without_matrix(now))


def _without_matrix(value: Any) -> Any:
    if not is_dirichlet(value):
        return value
    return {key: value[key] for key in ("method", "learned") if key in value}
