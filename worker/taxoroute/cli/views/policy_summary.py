"""A policy in one line, from which its author can see whether it was read as meant."""

from taxoroute.hierarchy import ROOT
from taxoroute.policy import Policy, TopicPlan
from taxoroute.policy.destinations import TopicMap


def policy_summary(policy: Policy, plan: TopicPlan) -> str:
    """Raises `PolicyError` if its topics collide under this plan."""
    tree = policy.tree
    counts = {
        "nodes": len(tree.nodes),
        "departments": len(tree.children(ROOT)),
        "leaves": len(set(tree.node[tree.is_leaf].tolist())),
        "depth": tree.height,
        "topics": len(TopicMap(policy, plan).all),
    }
    if policy.overrides:
        counts["overrides"] = len(policy.overrides)
    listed = ", ".join(f"{name} {count:,}" for name, count in counts.items())
    shadow = "; a shadow run, which routes nothing" if policy.shadow else ""
    return f"policy {policy.id}, root {tree.name(ROOT)!r}, {listed}{shadow}"
