"""The guard on destination topics. A ticket sent where nobody listens is as good as lost."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple, Self

from taxoroute.policy import DEFAULT_MODEL, OTHER_MODEL, Policy, TopicPlan, destinations
from taxoroute.policy.override_order import hidden_overrides
from taxoroute.policy.overrides import Override


class TopicChange(NamedTuple):
    added: list[str]
    abandoned: list[str]

    @classmethod
    def between(cls, before: Policy, after: Policy, plan: TopicPlan) -> Self:
        old, new = topics_in_use(before, plan), topics_in_use(after, plan)
        return cls(sorted(new - old), sorted(old - new))


def routes_nothing(policy: Policy) -> bool:
    """Without `input.model` there is only one model, and its shadow is the policy's."""
    return policy.shadow or (policy.spec.input.model is None and policy.model(DEFAULT_MODEL).shadow)


def topics_in_use(policy: Policy, plan: TopicPlan) -> set[str]:
    """The topics of departments, triage and overrides that some output could reach."""
    if routes_nothing(policy):
        return set()
    names = [DEFAULT_MODEL] if policy.spec.input.model is None else [*policy.models, OTHER_MODEL]
    tree, lost = policy.tree, {each.name: each.by for each in hidden_overrides(policy)}

    def setting(effect: str) -> list[Override]:
        return [each for each in policy.overrides if effect not in lost.get(each.name, ())]

    limits = [model.max_depth for model in map(policy.model, names) if not model.shadow]
    if any(limit != 0 for limit in limits):
        limits += (each.spec.max_depth or 0 for each in setting("limits"))
    deepest = max(tree.height if limit is None else limit for limit in limits)
    places = {place for place, depth in enumerate(tree.depth.tolist()) if depth <= deepest}
    named = {each.to for each in setting("node") if each.to is not None}
    topics = set(map(destinations(policy, plan).__getitem__, places | named))
    nodes = {int(tree.node[place]) for place in places}.union(*map(tree.lineage, named))
    for override in setting("topic"):
        topics.update(topic for node, topic in override.routes.items() if node in nodes)
        topics.update(filter(None, [override.spec.topic]))
    return topics


def unforeseen_topics(earlier: Iterable[Policy], policy: Policy, plan: TopicPlan) -> TopicChange:
    """The change that those who read the topics are not prepared for. `earlier` is newest first.

    They listen where the last live policy sent, even if shadow ones came after it. So going live
    for the first time surprises nobody, and nor does going live again on the same topics.
    """
    compared = islice(earlier, 1) if routes_nothing(policy) else earlier
    live = next((each for each in compared if not routes_nothing(each)), None)
    return TopicChange.between(live, policy, plan) if live else TopicChange([], [])
