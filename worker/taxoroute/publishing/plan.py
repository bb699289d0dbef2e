"""What putting a policy in force would do. Planning reads the topics, and writes nothing."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, TopicSpec
from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.kafka.topics import missing_topics
from taxoroute.messages import Records
from taxoroute.policy import Policy, destinations
from taxoroute.policy.differences import Difference, differences
from taxoroute.policy.version import Version
from taxoroute.problems import Problem
from taxoroute.prose import counted, listed, moment, stated_percent
from taxoroute.publishing.guard import TopicChange, routes_nothing, unforeseen_topics
from taxoroute.publishing.hazards import changed_emit, hazards, outdated_budgets
from taxoroute.publishing.learning_hazards import learning_hazards
from taxoroute.publishing.override_hazards import (
    diverted_triage,
    hidden_hazards,
    naming_hazards,
    probability_hazards,
    unmatched_hazards,
)
from taxoroute.publishing.recent_fields import Mismatch
from taxoroute.publishing.replay import NOT_ROUTED, Moves, OverridePreview
from taxoroute.publishing.shadow_answers import Unrouted
from taxoroute.publishing.shares import canary_behind, changed_share
from taxoroute.publishing.tuner_hazards import holding_hazards, unheld_budgets
from taxoroute.publishing.unrouted import (
    existing_outputs,
    may_leave_unrouted,
    search_unrouted,
    silenced_models,
)
from taxoroute.registry import RegistryError
from taxoroute.traffic.topics import Newest

_RECENT_OUTPUTS = 1000


class Risk(StrEnum):
    """A reason to refuse a valid policy, unless the publisher accepts it."""

    TOPIC_CHANGE = "topic_change"
    UNROUTED = "unrouted"
    """Recent tickets would reach no queue, or may not and the outputs cannot be read."""


class Unchecked(NamedTuple):
    """Live models that would be shadow, when the outputs cannot be read."""

    models: list[str]
    canary: str | None = None
    """As in `Unrouted`."""


class DeadLetters(NamedTuple):
    """Recent outputs that reach a queue today, and would be rejected."""

    rejected: int
    outputs: int


class Refusal(NamedTuple):
    kind: Risk
    cause: str
    """What the policy would do, in words that suit any front end."""
    evidence: TopicChange | Unrouted | Unchecked | DeadLetters


@dataclass(frozen=True)
class Plan:
    policy: Policy
    before: Policy | None
    """The policy in force. The plan is void once another is."""
    changes: list[Difference]
    moves: dict[str, Any] | None
    """Where recent outputs would go instead. None if there is nothing to compare."""
    hazards: list[Problem]
    """Reasons to look again, which do not stop a publish."""
    refusals: list[Refusal]
    missing_topics: list[TopicSpec]
    config: ConfigTopic = field(repr=False)
    ruling: Version | None = field(repr=False)
    """The version that `before` came from."""
    overrides: list[OverridePreview] = field(default_factory=list)
    """What each would do to the recent outputs. Empty if there are none to try them on."""
    mismatches: list[Mismatch] = field(default_factory=list)
    """For those that match none. It is ticket content, only for someone who may read tickets."""
    recent: Records = field(default_factory=lambda: Records([], [], []), repr=False)
    """The outputs that were tried."""

    @property
    def warnings(self) -> list[str]:
        """The hazards in a terminal's words."""
        return [str(hazard) for hazard in self.hazards]


def plan(
    config: ConfigTopic,
    policy: Policy,
    *,
    accepted: Collection[Risk] = (),
    partitions: int | None = None,
) -> Plan:
    """Plan against the policy that was in force when `config` was read.

    Raises `PolicyError` for a policy that workers with these settings would refuse.
    """
    settings, cluster, history = config.settings, config.cluster, config.history
    destinations(policy, settings.topic_plan)
    before = history.ruling.policy if history.ruling else None
    changes = differences(before, policy, settings.topic_plan) if before else []
    findings: list[Problem | Refusal] = [*_topic_change(config, policy)]
    changed = before if before and before.id != policy.id else None
    moves = Moves(changed or policy, policy, settings)
    report, mismatches, recent = None, [], Records([], [], [])
    try:
        topics = [topic.name for topic in existing_outputs(cluster)]
        if topics and (absent := [name for name in settings.outputs_topics if name not in topics]):
            cause = f"the policy was not checked against {listed(absent)}: no such topic"
            findings.append(Problem(cause))
        recent = _recent_outputs(cluster, topics, policy)
        findings += [*_unrouted(cluster, before, policy, recent), *hazards(policy, recent)]
        if recent.values and (changed or policy.overrides):
            moves.add([recent])
            report, mismatches = moves.report() if changed else None, moves.mismatches()
    except (BrokerError, RegistryError) as error:
        # A user may be allowed to publish but not to see tickets, and a rollback cannot wait.
        findings.append(error.problem.within("the policy was not checked against recent outputs: "))
        findings += [*_unchecked(before, policy), *hazards(policy, Records([], [], []))]
    if changed:
        findings += [*outdated_budgets(changed, policy, changes), *changed_emit(changed, policy)]
        findings += [*changed_share(changed, policy), *unheld_budgets(changed, policy, changes)]
    if report and not policy.shadow:
        findings += _dead_letters(report, settings.dead_letters_topic)
    previews = moves.overrides()
    findings += [
        *hidden_hazards(policy),
        *unmatched_hazards(previews),
        *probability_hazards(before, policy, changes),
        *naming_hazards(before, policy),
        *diverted_triage(before, policy, settings.topic_plan),
    ]
    findings += [*learning_hazards(history, policy), *holding_hazards(history, policy, changes)]
    warnings, refusals = [], []
    for finding in findings:
        if isinstance(finding, Problem):
            warnings.append(finding)
        elif finding.kind not in accepted:
            refusals.append(finding)
        elif finding.kind == Risk.UNROUTED:
            warnings.append(Problem(finding.cause))
    missing = missing_topics(cluster, policy, partitions)
    return Plan(
        policy,
        before,
        changes,
        report,
        warnings,
        refusals,
        missing,
        config,
        history.ruling,
        previews,
        mismatches,
        recent,
    )


def plan_thresholds(config: ConfigTopic, policy: Policy) -> Plan:
    """The tuner's plan. Its tuning leaves no ticket unrouted, so it reads no outputs.

    Nor does it create a missing topic, which is a person's to make.
    """
    before = config.in_force()
    changes = differences(before, policy, config.settings.topic_plan)
    refusals = list(_topic_change(config, policy))
    return Plan(policy, before, changes, None, [], refusals, [], config, config.history.ruling)


def recent_outputs(cluster: Cluster, policy: Policy) -> Records:
    """The newest of the outputs topics. Raises `BrokerError` or `RegistryError`."""
    return _recent_outputs(cluster, [topic.name for topic in existing_outputs(cluster)], policy)


def _recent_outputs(cluster: Cluster, topics: list[str], policy: Policy) -> Records:
    recent = Records([], [], [])
    # Uncommitted too, so that a producer's open transaction cannot hold up a rollback.
    for batch in Newest(cluster, topics, _RECENT_OUTPUTS, uncommitted=True).batches(policy):
        recent += batch.records
    return recent


def _topic_change(config: ConfigTopic, policy: Policy) -> Iterator[Refusal]:
    earlier = (version.untuned() for version in config.history.accepted())
    change = unforeseen_topics(earlier, policy, config.settings.topic_plan)
    verbs = (("add", change.added), ("abandon", change.abandoned))
    if effects := [f"{verb} {listed(topics)}" for verb, topics in verbs if topics]:
        yield Refusal(Risk.TOPIC_CHANGE, f"it would {' and '.join(effects)}", change)


def _dead_letters(report: dict[str, Any], topic: str) -> Iterator[Refusal]:
    lost = (each for each in report["moves"] if each["to"] == topic and each["from"] != NOT_ROUTED)
    if count := sum(each["count"] for each in lost):
        cause = (
            f"{count:,} of {counted(report['outputs'], 'recent output')} would become dead "
            "letters, though the policy in force routes them"
        )
        yield Refusal(Risk.UNROUTED, cause, DeadLetters(count, report["outputs"]))


def _unrouted(
    cluster: Cluster, before: Policy | None, policy: Policy, recent: Records
) -> Iterator[Problem | Refusal]:
    if not may_leave_unrouted(policy):
        return
    found, seen = search_unrouted(cluster, policy, recent) if recent.values else (None, set())
    if (canary := policy.judge.canary) and canary[1] and canary[0] not in seen:
        yield Problem(
            f"no recent output is from {canary[0]}, which would route {stated_percent(canary[1])} "
            "of the ids. Any of them that it does not answer will reach no topic"
        )
    silenced = (name for name in _live_until_now(before, policy) if policy.model(name).shadow)
    if recent.values and (unseen := [name for name in silenced if name not in seen]):
        yield Problem(
            f"no recent output is from {listed(unseen)}, which would be shadow. "
            "Any ticket that only a shadow model answers will reach no topic"
        )
    if found is None:
        return
    cause = (
        f"{found.ids:,} of {counted(found.ids_read, 'recent id')} would be routed by no model, "
        f"being answered only by {listed(found.models)} in shadow "
        f"(the newest is {found.newest_id!r}, at {moment(found.newest_at)})"
    )
    worsens = before is None or before.shadow or silenced_models(before, policy)
    unchanged = before and before.id == policy.id
    refused = worsens or (found.certain and not unchanged)
    yield Refusal(Risk.UNROUTED, cause, found) if refused else Problem(cause)


def _unchecked(before: Policy | None, policy: Policy) -> Iterator[Refusal]:
    if may_leave_unrouted(policy) and (models := _live_until_now(before, policy)):
        cause = (
            f"the outputs cannot be read, so tickets that only {listed(models)} answers "
            "may be routed by no model once it is shadow"
        )
        yield Refusal(Risk.UNROUTED, cause, Unchecked(models, canary_behind(policy, models)))


def _live_until_now(before: Policy | None, policy: Policy) -> list[str]:
    """Silenced models, less any that is only being introduced."""
    if before is None or routes_nothing(before):
        return []
    return [name for name in silenced_models(before, policy) if name in before.models]
