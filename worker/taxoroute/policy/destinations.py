"""The topic that each place's messages go to."""

import hashlib
import re
import unicodedata
from typing import NamedTuple

import numpy as np

from taxoroute.errors import PolicyError
from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.arrays import Ints
from taxoroute.policy.forms import LEGAL_TOPIC
from taxoroute.policy.overrides import Winners
from taxoroute.policy.policy import Policy
from taxoroute.problems import PolicyKey, Problem, ProblemKind


class TopicPlan(NamedTuple):
    """What the settings say about topics."""

    department_prefix: str
    triage: str
    own: frozenset[str]
    """The topics that the worker reads, its ledger and its dead letters."""
    optional: frozenset[str] = frozenset()
    """Those for audit copies and reassignments. Old `routes` may lead there, but no override."""


def department_slug(name: str) -> str:
    """The department's part of its topic. A hash tells names in other scripts apart."""
    name = unicodedata.normalize("NFC", name)
    slug = re.sub("[^a-z0-9]+", "-", name.lower())
    if not name.isascii():
        slug = f"{slug.strip('-')}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return slug.strip("-")


def destinations(policy: Policy, plan: TopicPlan) -> list[str]:
    """The topic of each place: its own route, else its parent's topic, else its department's.

    That is for a ticket whose topic no override sets, though theirs are checked here too.
    """
    tree, routes = policy.tree, policy.routes
    for node, topic in routes.items():
        _refuse_own(topic, f"{topic!r}, for {tree.key(node)!r},", plan, "routes")
    topics = [routes.get(ROOT, plan.triage)]
    departments = _department_topics(policy, plan)
    for place, node, parent in zip(
        range(1, tree.size), tree.node[1:].tolist(), tree.parent[1:].tolist(), strict=True
    ):
        topics.append(routes.get(node) or departments.get(place) or topics[parent])
    seen: dict[str, str] = {}
    _refuse_lookalikes({*topics, *plan.own}, seen, "routes")
    for override in policy.overrides:
        section = f"overrides.{override.name}"
        for topic in override.topics:
            _refuse_own(topic, repr(topic), plan._replace(own=plan.own | plan.optional), section)
        _refuse_lookalikes(set(override.topics), seen, section)
    return topics


class TopicMap:
    """Where a policy's tickets go, with its overrides. Raises as `destinations` does."""

    def __init__(self, policy: Policy, plan: TopicPlan) -> None:
        self._policy = policy
        self.by_place = destinations(policy, plan)
        of_overrides = (topic for each in policy.overrides for topic in each.topics)
        self.all = list(dict.fromkeys([*self.by_place, *of_overrides]))
        """Every topic that the policy routes to, once each. Triage is the first."""
        self._by_place = np.array(self.by_place, object)

    def topic(self, place: int, position: int = 0) -> str:
        """`position` is that of the override which set the topic, from 1, or else 0."""
        override = self._policy.override_at(position)
        return (override and override.topic_at(place)) or self.by_place[place]

    def topics(self, places: Ints, overrides: Winners | None) -> list[str]:
        """For each decision, from the columns of `Decided` or of a ledger record."""
        found = self._by_place[places]
        if overrides is not None and len(rows := np.flatnonzero(overrides["topic"])):
            found[rows] = self._policy.override_table.topics(places[rows], overrides["topic"][rows])
        topics: list[str] = found.tolist()
        return topics


def _refuse_own(topic: str, subject: str, plan: TopicPlan, section: str) -> None:
    if topic in plan.own and topic != plan.triage:
        cause = f"{subject} is one of the worker's own topics"
        raise PolicyError(Problem(cause, ". Choose another", section=section))


def _department_topics(policy: Policy, plan: TopicPlan) -> dict[int, str]:
    """The default topic of each department that has no route."""
    tree = policy.tree
    owners: dict[str, int] = {}
    for place in tree.children(ROOT):
        if place in policy.routes:
            continue
        name = tree.name(place)
        topic = plan.department_prefix + (slug := department_slug(name))
        if not slug or not LEGAL_TOPIC.fullmatch(topic):
            cause = f"the department {name!r} would get the illegal topic name {topic!r}"
        elif topic in plan.own or topic == plan.triage:
            cause = f"the department {name!r} would get {topic!r}, one of the worker's own topics"
        elif (other := owners.setdefault(topic, place)) != place:
            cause = f"the departments {tree.name(other)!r} and {name!r} would share {topic!r}"
        else:
            continue
        advice = ". Rename it, or give it a topic under ", PolicyKey("routes")
        raise PolicyError(
            Problem(cause, *advice, kind=ProblemKind.UNUSABLE_DEPARTMENT_TOPIC, section="taxonomy")
        )
    return {place: topic for topic, place in owners.items()}


def _refuse_lookalikes(topics: set[str], seen: dict[str, str], section: str) -> None:
    for topic in sorted(topics):
        if (other := seen.setdefault(topic.replace(".", "_"), topic)) != topic:
            cause = (
                f"Kafka cannot hold both {other!r} and {topic!r}, "
                "since it takes '.' and '_' as alike"
            )
            raise PolicyError(Problem(cause, ". Choose another", section=section))
