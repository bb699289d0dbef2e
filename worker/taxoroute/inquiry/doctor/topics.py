"""Whether the topics exist, and keep what they hold."""

import shlex
from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

from taxoroute.inquiry.doctor.findings import Finding, Findings, Level, from_problem, or_else
from taxoroute.kafka.brokers import Brokers, Replication
from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.kafka.ticket_topics import (
    FOR_EVER,
    RETENTION,
    SIZE,
    Config,
    TicketNeeds,
    longest_retention,
)
from taxoroute.kafka.topics import topic_hazards, triage_topics, unseen_settings
from taxoroute.policy import Policy
from taxoroute.policy.destinations import TopicMap
from taxoroute.prose import counted, listed
from taxoroute.settings import Settings, spelling

Needs = Mapping[str, tuple[Literal["Read", "Write"], ...]]
"""What a worker does with each topic."""
Configs = Mapping[str, Config]

CONFIGS_COMMAND = "kafka-configs.sh"

_CHECKED = {"cleanup.policy", "max.message.bytes", "retention.bytes", "retention.ms"}
_HOUR_MS = 3_600_000
_LEAST_INPUT_HOURS = 72  # A worker that stops on Friday must still find its inputs on Monday.


def needed_topics(settings: Settings, policy: Policy | None) -> Needs:
    read = (settings.config_topic, *settings.input_topics)
    routes = TopicMap(policy, settings.topic_plan).all if policy else [settings.triage_topic]
    written = [] if policy and policy.shadow else [*routes, settings.dead_letters_topic]
    return {
        **dict.fromkeys(read, ("Read",)),
        settings.ledger_topic: ("Read", "Write"),
        **dict.fromkeys(written, ("Write",)),
    }


def check_topics(
    cluster: Cluster, brokers: Brokers, needed: Needs, policy: Policy | None
) -> Findings:
    settings = cluster.settings
    triage = triage_topics(policy, settings.topic_plan) if policy else [settings.triage_topic]
    topics = cluster.topics(needed)
    yield from _check_existence([topics[name] for name in needed], settings)
    existing = [name for name in needed if topics[name].exists]
    if not existing:
        return
    configs = cluster.configs(existing)
    risks = list(_check_retention(cluster, needed, configs, triage))
    partial = sorted(name for name, config in configs.items() if _CHECKED - config.keys())
    if shown := len(configs) - len(partial):
        yield from or_else(risks, f"the settings of {counted(shown, 'topic')} are safe")
    else:
        yield from risks
    if partial:
        yield Finding(Level.SKIPPED, f"the cluster shows only some settings of {listed(partial)}")
    yield from _check_expiry(cluster, topics[settings.config_topic])
    yield from _check_replication(brokers.replication(existing), configs, brokers.count())


def _check_existence(topics: list[Topic], settings: Settings) -> Findings:
    missing = [topic.name for topic in topics if not (topic.exists or topic.hidden)]
    for name in settings.input_topics:
        setting = "outputs_topic" if name in settings.outputs_topics else "labels_topic"
        if name in missing and name not in settings.own_input_topics:
            missing.remove(name)
            remedy = f"check {spelling(setting)}. A renamed input is its owner's to create"
            yield Finding(Level.PROBLEM, f"{name} does not exist", remedy)
    if missing:
        remedy = "run `taxoroute topics create --policy FILE`; --dry-run lists them for an admin"
        yield Finding(Level.PROBLEM, f"missing: {listed(missing)}", remedy)
    if hidden := [topic.name for topic in topics if topic.hidden]:
        yield Finding(Level.SKIPPED, f"hidden from this user: {listed(hidden)}")
    if all(topic.exists for topic in topics):
        yield Finding(Level.OK, f"all {len(topics)} topics exist")


def _check_retention(
    cluster: Cluster, needed: Needs, configs: Configs, triage: list[str]
) -> Findings:
    settings = cluster.settings
    for hazard in topic_hazards(cluster):
        yield from_problem(Level.PROBLEM, hazard)
    for doubt in unseen_settings(cluster):
        yield from_problem(Level.WARNING, doubt)
    inputs = [name for name in settings.input_topics if name in configs]
    for name in inputs:
        yield from _check_input(name, configs[name])
    needs = TicketNeeds.of(settings, configs)
    for name in (name for name in needed if needed[name] == ("Write",) and name in configs):
        if "compact" in configs[name].get("cleanup.policy", ""):
            # The router stalls on a compacted dead-letter topic, which takes no keyless record.
            level = Level.PROBLEM if name == settings.dead_letters_topic else Level.WARNING
            text = f"{name} is compacted, so a message can replace an unread one with its key"
            yield Finding(level, text, "set cleanup.policy=delete")
        if name in (*triage, settings.dead_letters_topic):
            yield from check_keeping(settings, name, configs[name], needs)
        elif (limit := int(configs[name].get(SIZE, needs.input_bytes))) < needs.input_bytes:
            text = (
                f"{name} takes {limit:,} bytes a message, and inputs may have {needs.input_bytes:,}"
            )
            yield Finding(Level.WARNING, text, _mending(settings, name, {SIZE: needs.config[SIZE]}))


def check_keeping(settings: Settings, name: str, config: Config, needs: TicketNeeds) -> Findings:
    """Whether a topic that may hold a ticket's only copy outlives and outsizes the inputs."""
    faults = {}
    if SIZE in config and not needs.holds(int(config[SIZE])):
        faults[SIZE] = f"takes {int(config[SIZE]):,} bytes a message"
    if RETENTION in config and not needs.lasts(int(config[RETENTION])):
        faults[RETENTION] = f"keeps records for {int(config[RETENTION]) / _HOUR_MS / 24:.3g} days"
    if (size := int(config.get("retention.bytes", -1))) >= 0:
        faults["retention.bytes"] = f"deletes records at {size:,} bytes a partition"
    if faults:
        text = (
            f"{name} {' and '.join(faults.values())}, so it can lose a ticket that the inputs "
            "or the ledger still know"
        )
        changes = {key: needs.config[key] for key in faults}
        yield Finding(Level.WARNING, text, _mending(settings, name, changes))


def check_journal(cluster: Cluster, needs: TicketNeeds) -> Findings:
    """The console's reviews must last as long as its queues do, or will once they are mended."""
    settings, name = cluster.settings, cluster.settings.usual_console_topic
    configs = cluster.configs([name, settings.triage_topic, settings.audit_topic])
    kept = int(configs.pop(name, {}).get(RETENTION, FOR_EVER))
    lives = (int(config[RETENTION]) for config in configs.values() if RETENTION in config)
    mended = ({RETENTION: str(ms)} if needs.lasts(ms) else needs.config for ms in lives)
    life = longest_retention(mended)
    if kept != FOR_EVER and (life == FOR_EVER or kept < life):
        text = f"{name} must keep reviews as long as their tickets, or those open again"
        yield Finding(Level.WARNING, text, _mending(settings, name, {RETENTION: str(life)}))


def check_open_tickets(cluster: Cluster) -> Findings:
    """The console copies triage's open tickets to a topic that must never expire them."""
    name = f"{cluster.settings.usual_console_topic}-open"
    if cluster.configs([name]).get(name, {}).get("cleanup.policy", "compact") != "compact":
        text = f"{name} must be compacted and nothing else, or an open ticket can expire"
        remedy = _mending(cluster.settings, name, {"cleanup.policy": "compact"})
        yield Finding(Level.WARNING, text, remedy)


def _mending(settings: Settings, name: str, changes: Config) -> str:
    words = [CONFIGS_COMMAND, "--bootstrap-server", settings.bootstrap_servers, "--alter"]
    words += ["--entity-type", "topics", "--entity-name", name]
    words += ["--add-config", ",".join(f"{key}={value}" for key, value in changes.items())]
    return shlex.join(words)


def _check_expiry(cluster: Cluster, config: Topic) -> Findings:
    """Some clusters apply a cap that the topic's settings do not show."""
    if config.exists and (gone := sum(cluster.offsets(config, "earliest").values())):
        text = f"{config.name} has lost its first {counted(gone, 'record')}"
        remedy = "check its retention, and publish again any policy that a scorer waits for"
        yield Finding(Level.WARNING, text, remedy)


def _check_input(name: str, config: Config) -> Findings:
    lost = "what a stopped worker has not read by then is lost"
    policy = config.get("cleanup.policy", "delete")
    hours = int(config.get("retention.ms", -1)) / _HOUR_MS
    if "compact" in policy:
        text = f"{name} is compacted, so a record can replace an unread one with its key"
        yield Finding(Level.WARNING, text, "set cleanup.policy=delete")
    if "delete" in policy and 0 <= hours < _LEAST_INPUT_HOURS:
        remedy = f"set retention.ms to {_LEAST_INPUT_HOURS * _HOUR_MS} (three days) or more"
        yield Finding(Level.WARNING, f"{name} keeps records for {hours:.3g} h: {lost}", remedy)
    if "delete" in policy and (size := int(config.get("retention.bytes", -1))) >= 0:
        text = f"{name} deletes records at {size:,} bytes a partition: {lost}"
        yield Finding(Level.WARNING, text, "set retention.bytes=-1, or above three days' traffic")


def _check_replication(found: Mapping[str, Replication], configs: Configs, count: int) -> Findings:
    topics: dict[Finding, list[str]] = defaultdict(list)
    for name, replication in sorted(found.items()):
        required = configs.get(name, {}).get("min.insync.replicas")
        topics[judge_replication(replication, int(required or 0), count)].append(name)
    for (level, text, remedy), names in topics.items():
        subject = "every topic" if len(names) == len(found) else listed(names)
        yield Finding(level, f"{subject}: {text}", remedy)


def judge_replication(replication: Replication, required: int, brokers: int) -> Finding:
    """`required` is the topic's min.insync.replicas, or 0 where that may not be read."""
    replicas, in_sync = replication
    usual = "3 replicas and min.insync.replicas=2"
    if not replicas:
        return Finding(Level.SKIPPED, "the cluster does not show its replicas")
    if in_sync < min(max(required, 1), replicas):
        text = f"{in_sync} of {counted(replicas, 'replica')} in sync, too few to write"
        return Finding(Level.PROBLEM, text, "bring the missing brokers back")
    if in_sync < replicas:
        text = f"only {in_sync} of {replicas} replicas are in sync"
        return Finding(Level.WARNING, text, "look for a broker that is down or behind")
    if replicas == 1:
        move = "reassign the partitions" if brokers >= 3 else "in production, run three brokers"
        text = "one replica, so a lost disk loses messages"
        return Finding(Level.WARNING, text, f"{move}, with {usual}")
    if required >= replicas:
        text = f"min.insync.replicas={required} of {replicas}, so a broker restart stalls routing"
        return Finding(Level.WARNING, text, f"use {usual}")
    if required == 1:
        text = "min.insync.replicas=1, so a committed message can be on one disk only"
        return Finding(Level.WARNING, text, f"use {usual}")
    return Finding(Level.OK, f"{replicas} replicas, all in sync")
