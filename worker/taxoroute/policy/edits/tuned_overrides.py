"""An override whose budget is held, seen as a policy of its own, so that a model's rules apply."""

from functools import lru_cache

from taxoroute.policy.document import Document
from taxoroute.policy.model import DEFAULT_MODEL
from taxoroute.policy.policy import Policy
from taxoroute.policy.thresholds import floors_by_place


def as_policy(document: Document, override: Document) -> Document:
    """The tree of `document` with the override's thresholds and budget."""
    alone = {key: own for key, own in document.items() if key in ("taxonomy", "aliases", "rule")}
    alone["thresholds"] = override.get("thresholds")
    if budget := override.get("budget"):
        is_held = budget.get("hold")
        if is_held is None:
            is_held = bool((document.get("budget") or {}).get("hold"))
        alone["budget"] = budget | {"hold": is_held}
    return alone


@lru_cache(32)
def held_alone(policy: Policy, name: str | None) -> Policy | None:
    """None unless the override of that name has thresholds that a tuner moves."""
    for own in policy.overrides:
        if own.name == name and own.held and own.spec.thresholds is not None:
            return Policy(
                as_policy(policy.document, policy.document["overrides"][own.position - 1])
            )
    return None


def tuners_nodes(policy: Policy, name: str | None) -> set[str]:
    """The keys of the nodes whose threshold in this override is the tuner's, and no floor."""
    if not (alone := held_alone(policy, name)):
        return set()
    assert alone.spec.budget is not None
    floors = floors_by_place(alone, DEFAULT_MODEL, alone.judge.budget_groups(alone.spec.budget))
    return {key for key, node in alone.tree.nodes.items() if not floors[node]}
