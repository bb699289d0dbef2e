"""The checks, in order."""

from collections.abc import Iterator
from functools import partial

from taxoroute.errors import TaxorouteError
from taxoroute.inquiry.doctor.deliveries import check_deliveries, had_shadow_answers
from taxoroute.inquiry.doctor.findings import Check, Finding, Findings, Level
from taxoroute.inquiry.doctor.labels import check_labels
from taxoroute.inquiry.doctor.learning import check_learning
from taxoroute.inquiry.doctor.outputs import check_outputs
from taxoroute.inquiry.doctor.people import check_people
from taxoroute.inquiry.doctor.permissions import check_permissions
from taxoroute.inquiry.doctor.topics import check_topics, needed_topics
from taxoroute.inquiry.doctor.tuner import check_holding
from taxoroute.inquiry.doctor.workers import check_workers
from taxoroute.kafka.brokers import Brokers
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.config_topic import read_history
from taxoroute.kafka.transactions import Transactions
from taxoroute.policy import Policy
from taxoroute.policy.calibrations import learning_models
from taxoroute.policy.history import History
from taxoroute.prose import counted
from taxoroute.registry import RegistryEncoding
from taxoroute.settings import Settings


def examine(settings: Settings, candidate: Policy | None = None) -> Iterator[Check]:
    """Each check's title and findings. A `candidate` stands in for the policy in force.

    Nothing is written to a topic and no group is joined, so it is safe beside running workers.
    """
    try:
        cluster = Cluster(settings)
        cautions = Transactions(settings, name="").check_properties()
        brokers = Brokers(cluster)
        count = counted(brokers.count(), "broker")
    except TaxorouteError as error:
        yield Check("Connection", iter([Finding(Level.PROBLEM, str(error))]))
        return
    reached = Finding(Level.OK, f"{count} at {settings.bootstrap_servers}")
    doubts = (Finding(Level.WARNING, text) for text in (*settings.warnings, *cautions))
    yield Check("Connection", iter([reached, *doubts]))

    if cluster.registry:
        yield Check("Schema Registry", _guarded(_check_registry(cluster.registry, settings)))
    policy, history, findings = _choose_policy(cluster, candidate)
    yield Check("Policy", iter(findings))
    needed = needed_topics(settings, policy)
    yield Check("Topics", _guarded(check_topics(cluster, brokers, needed, policy)))
    yield Check("Permissions", _guarded(check_permissions(cluster, brokers, needed)))
    yield Check("Workers", _guarded(check_workers(cluster, brokers)))
    yield Check("Audit and reassignments", _guarded(check_people(cluster, brokers, policy)))
    outputs = partial(check_outputs, is_candidate=candidate is not None)
    for title, check in (("Recent outputs", outputs), ("Recent labels", check_labels)):
        skipped = Finding(Level.SKIPPED, "there is no policy to read them by")
        yield Check(title, _guarded(check(cluster, policy)) if policy else iter([skipped]))
    if history and had_shadow_answers(history):
        yield Check("Unrouted tickets", _guarded(check_deliveries(cluster, history)))
    if policy and policy.held_series:
        yield Check("Holding the budget", _guarded(check_holding(cluster, brokers, policy)))
    if policy and learning_models(policy.document):
        yield Check("Learning", _guarded(check_learning(cluster, policy)))


def _guarded(findings: Findings) -> Findings:
    """A check that Kafka cuts short is itself a finding, and the others still run."""
    try:
        yield from findings
    except TaxorouteError as error:
        yield Finding(Level.PROBLEM, str(error))


def _check_registry(registry: RegistryEncoding, settings: Settings) -> Findings:
    registry.client.check()
    yield Finding(Level.OK, f"it answers at {settings.schema_registry_url}")


def _choose_policy(
    cluster: Cluster, candidate: Policy | None
) -> tuple[Policy | None, History | None, list[Finding]]:
    if candidate:
        return candidate, None, [Finding(Level.OK, f"{candidate.id} is valid, and is tried below")]
    try:
        history = read_history(cluster)
    except TaxorouteError as error:
        return None, None, [Finding(Level.PROBLEM, str(error))]
    policy = history.ruling.policy if history.ruling else None
    findings = [_describe(policy, cluster.settings)]
    if (newest := history.newest) and (refusal := newest.refusal):
        text = f"the newest version, at offset {newest.offset}, was refused: {refusal}"
        remedy = "mend it until `taxoroute policy check FILE` passes, then publish it again"
        findings.append(Finding(Level.PROBLEM, text, remedy))
    return policy, history, findings


def _describe(policy: Policy | None, settings: Settings) -> Finding:
    if policy is None:
        text = f"there is no valid policy on {settings.config_topic}, so nothing is routed"
        return Finding(Level.PROBLEM, text, "publish one with `taxoroute policy publish FILE`")
    if policy.shadow:
        text = f"{policy.id} is a shadow policy: outputs are scored, but nothing is routed"
        return Finding(Level.WARNING, text, "to go live, publish it without `shadow: true`")
    return Finding(Level.OK, f"{policy.id} is in force, with {len(policy.tree.nodes):,} nodes")
