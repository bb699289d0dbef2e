"""The audit and reassignments topics. Routing goes on without them, so most is a warning."""

from typing import Literal

from taxoroute.errors import PolicyError
from taxoroute.inquiry.doctor.findings import Finding, Findings, Level
from taxoroute.inquiry.doctor.topics import check_journal, check_keeping, check_open_tickets
from taxoroute.kafka.brokers import Brokers
from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.kafka.ticket_topics import TicketNeeds
from taxoroute.kafka.topics import refuse_reserved_routes
from taxoroute.policy import Policy
from taxoroute.prose import counted
from taxoroute.router.offsets import routed_offsets, unread_offsets

_CREATE = "run `taxoroute topics create --policy FILE`; --dry-run lists the topics for an admin"


def check_people(cluster: Cluster, brokers: Brokers, policy: Policy | None) -> Findings:
    settings = cluster.settings
    topics = cluster.topics(settings.optional_topics)
    configs = cluster.configs(name for name in topics if topics[name].exists)
    try:
        if policy:
            refuse_reserved_routes(settings, policy)
    except PolicyError as error:
        yield Finding(Level.PROBLEM, str(error))
        return

    audit, orders = topics[settings.audit_topic], topics[settings.reassignments_topic]
    uncopied = "so the audit sample is not copied there"
    if not (policy and policy.spec.audit_rate):
        yield Finding(Level.SKIPPED, f"without an `audit_rate`, nothing is copied to {audit.name}")
    elif not audit.writable:
        yield _lack(audit, "Write", uncopied)
    elif "compact" in configs.get(audit.name, {}).get("cleanup.policy", ""):
        text = f"{audit.name} is compacted, {uncopied}"
        yield Finding(Level.WARNING, text, "set cleanup.policy=delete")
    else:
        yield Finding(Level.OK, f"may copy the audit sample to {audit.name}")

    if orders.readable:
        if "compact" in configs.get(orders.name, {}).get("cleanup.policy", ""):
            text = f"{orders.name} is compacted, so an order can replace an unread one with its key"
            yield Finding(Level.WARNING, text, "set cleanup.policy=delete")
        yield from _check_position(cluster, brokers, orders)
    else:
        yield _lack(orders, "Read", "so no ticket can be moved")

    needs = TicketNeeds.read(cluster)
    for name in settings.optional_topics:
        yield from check_keeping(settings, name, configs.get(name, {}), needs)
    yield from check_journal(cluster, needs)
    yield from check_open_tickets(cluster)


def _lack(topic: Topic, operation: Literal["Read", "Write"], effect: str) -> Finding:
    if not (topic.exists or topic.hidden):
        return Finding(Level.WARNING, f"{topic.name} does not exist, {effect}", _CREATE)
    remedy = f"grant {operation} on it" + (", and create it if need be" if topic.hidden else "")
    return Finding(Level.WARNING, f"may not {operation.lower()} {topic.name}, {effect}", remedy)


def _check_position(cluster: Cluster, brokers: Brokers, orders: Topic) -> Findings:
    group = cluster.settings.router_group
    if not brokers.group(group).joinable:
        yield Finding(Level.OK, f"may read {orders.name}")
        return
    committed, firsts = routed_offsets(cluster, orders), cluster.offsets(orders, "earliest")
    if lost := sum(max(0, firsts[each] - offset) for each, offset in committed.items()):
        text = f"{counted(lost, 'offset')} of {orders.name} were deleted before a router read them"
        yield Finding(Level.PROBLEM, text, "move those tickets again, and raise the retention")
    unread = unread_offsets(cluster, orders, committed)
    if unread and not committed:
        text = f"{orders.name} holds {counted(unread, 'offset')}, and no router has read it"
        remedy = "start a router of this release, with Read on that topic"
        yield Finding(Level.WARNING, text, remedy)
    else:
        yield Finding(Level.OK, f"the router is {counted(unread, 'offset')} behind {orders.name}")
