"""What differs between two policies: in what they do, not in how they are written."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from taxoroute.hierarchy import ROOT, Tree
from taxoroute.hierarchy.paths import join_path
from taxoroute.policy.calibrations import FITTED_KEYS, is_dirichlet
from taxoroute.policy.counterparts import Counterparts, counterparts
from taxoroute.policy.destinations import TopicPlan, destinations
from taxoroute.policy.model import DEFAULT_MODEL, OTHER_MODEL
from taxoroute.policy.policy import Policy

_COMPARED_BY_NODE = {"taxonomy", "thresholds", "routes"}


class Difference(NamedTuple):
    kind: Literal[
        "added", "removed", "renamed", "moved", "merged", "split", "threshold", "topic", "key"
    ]
    subject: str
    """A node's path, or a key of the policy."""
    before: Any = None
    after: Any = None
    model: str | None = None
    """Whose threshold it is. None for the top-level ones."""


def differences(before: Policy, after: Policy, plan: TopicPlan) -> list[Difference]:
    nodes = counterparts(before.names, after.names)
    return [
        *_of_nodes(before, after),
        *_of_thresholds(before, after, nodes),
        *_of_topics(before, after, nodes, plan),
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
    for model in (None, *with_their_own):
        old, new = (p.model(model or OTHER_MODEL).thresholds.tolist() for p in (before, after))
        yield from dict.fromkeys(
            Difference("threshold", address(after.tree, now), old[node], new[now], model)
            for node, now in sorted(nodes.links)
            if node != ROOT and old[node] != new[now]
        )


def _of_topics(
    before: Policy, after: Policy, nodes: Counterparts, plan: TopicPlan
) -> Iterator[Difference]:
    """A node that only follows its parent to another topic is not listed."""
    old, new, tree = destinations(before, plan), destinations(after, plan), after.tree
    sources: defaultdict[int, set[str]] = defaultdict(set)
    for node, now in nodes.links:
        sources[now].add(old[node])
    for now in tree.nodes.values():
        parent = int(tree.parent[now])
        if now not in sources and new[now] != new[parent]:
            yield Difference("topic", address(tree, now), None, new[now])
        for topic in sorted(sources.get(now, set()) - {new[now]}):
            if now == ROOT or new[now] != new[parent] or topic not in sources.get(parent, ()):
                yield Difference("topic", address(tree, now), topic, new[now])


def _other_keys(policy: Policy) -> dict[str, Any]:
    """In one form whether a default is written out or not."""
    keys = policy.spec.model_dump(exclude=_COMPARED_BY_NODE | {"models"})
    keys["budget"] = policy.spec.budget and policy.spec.budget.model_dump(exclude_defaults=True)
    keys["models"] = {
        name: own.model_dump(exclude={"thresholds"}, exclude_defaults=True)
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
