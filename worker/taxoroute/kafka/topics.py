"""The topics that the worker needs, and the settings that they must have."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from taxoroute.errors import PolicyError
from taxoroute.hierarchy import ROOT
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, TopicSpec
from taxoroute.kafka.ticket_topics import (
    BY_TIME_ALONE,
    RETENTION,
    SIZE,
    TicketNeeds,
    ledger_life,
    ledger_retention,
)
from taxoroute.kafka.topic_creation import create_as_allowed
from taxoroute.logs import log
from taxoroute.policy import Policy, TopicPlan, destinations
from taxoroute.policy.destinations import TopicMap
from taxoroute.problems import Command, PolicyKey, Problem, ProblemKind, Setting
from taxoroute.settings import Settings, spelling

DEFAULT_PARTITIONS = 6
# A transaction costs a fifth of a round trip for each partition that it touches.
_DEPARTMENTS_PARTITIONS = 120
UNDER_A_CAP = (
    "Where the cluster caps retention, keep the policy in a file and run `taxoroute policy "
    "publish FILE` on a schedule, which puts it back once it has expired"
)


def planned_topics(
    settings: Settings, policy: Policy, partitions: int | None = None
) -> list[TopicSpec]:
    """Every topic that is the worker's to create. `partitions` is the user's choice, if any."""
    refuse_reserved_routes(settings, policy)
    config = {**BY_TIME_ALONE, RETENTION: "-1", SIZE: str(16 << 20)}
    lasting = TicketNeeds.of(settings, {}).config
    ledger = {
        **BY_TIME_ALONE,
        RETENTION: str(ledger_retention(settings)),
        "message.timestamp.type": "LogAppendTime",
        SIZE: lasting[SIZE],  # The router's batches must fit the least of its topics' limits.
    }
    triage, *departments = TopicMap(policy, settings.topic_plan).all
    # How long a department keeps its tickets is its own business, unless it gets triage too.
    kept = dict.fromkeys(triage_topics(policy, settings.topic_plan), lasting)
    usual = partitions or DEFAULT_PARTITIONS
    shared = partitions or _department_partitions(len(departments))
    return [
        TopicSpec(settings.config_topic, 1, config),
        TopicSpec(settings.ledger_topic, usual, ledger),
        *(TopicSpec(name, usual) for name in settings.own_input_topics),
        TopicSpec(triage, usual, lasting),
        *(TopicSpec(name, shared, kept.get(name, {SIZE: lasting[SIZE]})) for name in departments),
        TopicSpec(settings.dead_letters_topic, usual, lasting),
        *(TopicSpec(name, usual, lasting) for name in settings.optional_topics),
    ]


def triage_topics(policy: Policy, plan: TopicPlan) -> list[str]:
    """The policy's own, and then those to which an override may send a ticket in triage."""
    topics, is_sent_there = [policy.routes.get(ROOT, plan.triage)], False
    for override in policy.overrides:
        is_sent_there = is_sent_there or override.to == ROOT
        if (override.to is None or is_sent_there) and (topic := override.topic_at(ROOT)):
            topics.append(topic)
    return list(dict.fromkeys(topics))


def _department_partitions(topics: int) -> int:
    return max(1, min(DEFAULT_PARTITIONS, _DEPARTMENTS_PARTITIONS // max(topics, 1)))


def refuse_reserved_routes(settings: Settings, policy: Policy) -> None:
    """For new policies only. A worker keeps one that is older than these topics in force."""
    routed_to = destinations(policy, settings.topic_plan)
    for topic, name in settings.optional_topics.items():
        if topic in routed_to:
            subject, key = repr(policy.tree.key(routed_to.index(topic))), "routes"
        elif overrides := [each.name for each in policy.overrides if topic in each.topics]:
            subject, key = f"override {overrides[0]!r}", "overrides"
        else:
            continue
        cause, setting = (
            f"{subject} is routed to {topic!r}, one of the worker's own topics",
            Setting(name),
        )
        advice = ". Choose another under ", PolicyKey(key), ", or set ", setting
        raise PolicyError(Problem(cause, *advice, kind=ProblemKind.RESERVED_TOPIC, setting=setting))


def create_topics(
    cluster: Cluster, policy: Policy, partitions: int | None = None
) -> list[TopicSpec]:
    """Create the planned topics that are missing, and return them."""
    return create_missing(cluster, missing_topics(cluster, policy, partitions))


def missing_topics(cluster: Cluster, policy: Policy, partitions: int | None) -> list[TopicSpec]:
    """A topic that ACLs hide from this user is taken to be an admin's business."""
    planned = planned_topics(cluster.settings, policy, partitions)
    found = cluster.topics(spec.name for spec in planned)
    return [spec for spec in planned if not (found[spec.name].exists or found[spec.name].hidden)]


def _log_concession(cause: str) -> None:
    log.warning("a topic was created with other settings: run `taxoroute doctor`", cause=cause)


def create_missing(
    cluster: Cluster, missing: list[TopicSpec], warn: Callable[[str], None] = _log_concession
) -> list[TopicSpec]:
    """Create these topics, and return them once the brokers show them."""
    if not missing:
        return []
    # The inputs come first, since the others must outlast what the broker's defaults give them.
    if inputs := [spec for spec in missing if spec.name in cluster.settings.input_topics]:
        with suppress(BrokerError):  # The second try reports it, with all else that is refused.
            _create(cluster, inputs, warn)
    try:
        _create(cluster, _fitted_to_inputs(cluster, missing), warn)
    except BrokerError as error:
        if error.problem.kind is not ProblemKind.TOPIC_NOT_CREATED:
            raise
        advice = " (", Command("topics create --dry-run"), " prints the topics for a Kafka admin)"
        raise BrokerError(error.problem.within("", *advice)) from None
    return missing


def _fitted_to_inputs(cluster: Cluster, specs: list[TopicSpec]) -> list[TopicSpec]:
    needed, settings = TicketNeeds.read(cluster).config, cluster.settings
    return [
        spec
        if spec.name in (settings.config_topic, settings.ledger_topic)
        else replace(spec, config={key: needed[key] for key in spec.config})
        for spec in specs
    ]


def _create(cluster: Cluster, specs: list[TopicSpec], warn: Callable[[str], None]) -> None:
    create_as_allowed(cluster, specs, warn)
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        if all(topic.exists for topic in cluster.topics(spec.name for spec in specs).values()):
            break
        time.sleep(0.05)


def create_for_publishing(cluster: Cluster, missing: list[TopicSpec]) -> list[TopicSpec]:
    """As `create_missing`, but a policy does not wait for a topic that routing can do without."""
    optional = [spec for spec in missing if spec.name in cluster.settings.optional_topics]
    try:
        return create_missing(cluster, missing)
    except BrokerError as error:
        found = cluster.topics(spec.name for spec in missing)
        if not all(found[spec.name].exists or spec in optional for spec in missing):
            raise
        log.warning("publishing without an optional topic", cause=str(error))
        return [spec for spec in missing if found[spec.name].exists]


def topic_hazards(cluster: Cluster) -> list[Problem]:
    """Settings of the config and ledger topics that could lose or confuse what they hold.

    It says nothing of a setting that the cluster does not show: `unseen_settings` does.
    """
    settings = cluster.settings
    config, ledger = settings.config_topic, settings.ledger_topic
    found = cluster.configs([config, ledger])
    remedies = {}
    if (partitions := cluster.topic(config).partitions) > 1:
        cause = f"{config} has {partitions} partitions, which can reorder policies"
        remedies[cause] = "create it again with one"
    if config in found and not _keeps(found[config], None):
        cause = f"{config} has finite retention or compaction, and can lose its policies"
        remedies[cause] = (
            f"set retention.ms=-1, retention.bytes=-1 and cleanup.policy=delete. {UNDER_A_CAP}"
        )
    if ledger in found:
        life = ledger_life(settings)
        if not _keeps(found[ledger], life):
            cause = f"{ledger} has a retention that can lose entries before they expire"
            remedies[cause] = (
                f"set retention.ms above {life}, retention.bytes=-1 and cleanup.policy=delete. "
                f"Where the cluster caps retention, shorten {spelling('label_horizon')}"
            )
        if found[ledger].get("message.timestamp.type", "LogAppendTime") != "LogAppendTime":
            cause = f"{ledger} takes its time from the workers' clocks"
            remedies[cause] = "set message.timestamp.type=LogAppendTime"
    return [Problem(cause, ": ", remedy) for cause, remedy in remedies.items()]


def unseen_settings(cluster: Cluster) -> list[Problem]:
    """What a person must check of the config and ledger topics, since this user cannot."""
    settings = cluster.settings
    days = ledger_life(settings) / 86_400_000
    needs = {
        settings.config_topic: f"keeps its records for ever. {UNDER_A_CAP}",
        settings.ledger_topic: f"keeps its records for more than {days:.3g} days",
    }
    topics, found = cluster.topics(needs), cluster.configs(needs)
    return [
        Problem(f"the retention of {name} cannot be read", ": ", f"make sure that it {need}")
        for name, need in needs.items()
        if topics[name].exists and "retention.ms" not in found.get(name, {})
    ]


def size_limit(config: Mapping[str, str], settings: Settings) -> int:
    """A topic's `max.message.bytes`, or the user's `message.max.bytes` if that is less.

    Where the topic's settings may not be read, Kafka's default stands in.
    """
    limit = int(config.get("max.message.bytes", 1_048_588))
    return min(limit, int(settings.kafka.get("message.max.bytes", limit)))


def _keeps(config: dict[str, str], milliseconds: int | None) -> bool:
    """Whether a topic keeps every record for longer than this; None is for ever."""
    retention = int(config.get("retention.ms", -1))
    return (
        "compact" not in config.get("cleanup.policy", "")
        and int(config.get("retention.bytes", -1)) < 0
        and (retention < 0 or (milliseconds is not None and retention > milliseconds))
    )
