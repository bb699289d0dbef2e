"""Whether this user may do all that a router and a scorer do."""

from contextlib import closing

from taxoroute.inquiry.doctor.findings import Finding, Findings, Level, or_else
from taxoroute.inquiry.doctor.topics import Needs
from taxoroute.kafka.brokers import Brokers
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.topic_marks import marks_group
from taxoroute.kafka.transactions import Transactions
from taxoroute.prose import listed
from taxoroute.settings import Settings


def check_permissions(cluster: Cluster, brokers: Brokers, needed: Needs) -> Findings:
    settings = cluster.settings
    yield from _check_topics(cluster, needed)
    yield from or_else(_check_groups(brokers, settings), "may join both consumer groups")
    if any(topic.lacks_id for topic in cluster.topics(needed).values()):
        yield _check_marks(brokers, marks_group(settings))
    yield _check_transactions(settings)


def _check_topics(cluster: Cluster, needed: Needs) -> Findings:
    found = cluster.topics(needed)
    topics = [found[name] for name in needed if found[name].exists or found[name].hidden]
    findings = []
    for operation in ("Read", "Write"):
        wanted = (topic for topic in topics if operation in needed[topic.name])
        if denied := [topic.name for topic in wanted if topic.obstacle(operation)]:
            text = f"may not {operation.lower()} {listed(denied)}"
            findings.append(Finding(Level.PROBLEM, text, f"grant {operation} on each topic"))
    existing = [topic.name for topic in topics if topic.exists]
    described = cluster.configs(existing)
    if unseen := [name for name in existing if name not in described]:
        text = f"retention and size limits go unchecked on {listed(unseen)}"
        remedy = (
            "grant DescribeConfigs on each topic. If the cluster lacks that, and takes less than "
            "1 MiB a message, give its limit in TAXOROUTE_KAFKA_MESSAGE_MAX_BYTES"
        )
        findings.append(Finding(Level.WARNING, text, remedy))
    if assumed := [topic.name for topic in topics if topic.rights_assumed]:
        text = f"the cluster does not tell this user's rights on {listed(assumed)}"
        findings.append(Finding(Level.SKIPPED, text))
    if topics:
        yield from or_else(findings, "may read the inputs and write the outputs that exist")


def _check_groups(brokers: Brokers, settings: Settings) -> Findings:
    groups = (settings.router_group, settings.scorer_group)
    if denied := [name for name in groups if not brokers.group(name).joinable]:
        remedy = f"grant Read on groups with the prefix '{settings.app_id}.'"
        yield Finding(Level.PROBLEM, f"may not join {listed(denied)}", remedy)


def _check_marks(brokers: Brokers, group: str) -> Finding:
    text = f"use group {group}, which stands in for the topic ids that this cluster lacks"
    if brokers.group(group).joinable:
        return Finding(Level.OK, f"may {text}")
    return Finding(Level.PROBLEM, f"may not {text}", "grant Read on it")


def _check_transactions(settings: Settings) -> Finding:
    # A random id: a worker's own would fence that worker.
    with closing(Transactions(settings, name="")) as transactions:
        try:
            transactions.open()
        except BrokerError as error:
            remedy = (
                f"grant Write on transactional ids with the prefix '{settings.app_id}.'. With "
                "under three brokers, also lower their transaction.state.log.replication.factor"
            )
            return Finding(Level.PROBLEM, str(error), remedy)
    return Finding(Level.OK, "may start transactions")
