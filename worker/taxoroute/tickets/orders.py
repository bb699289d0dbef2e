"""Sending the order that moves a ticket, or that delivers one which reached no topic."""

from contextlib import suppress

from taxoroute.hierarchy import ROOT
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.sender import send_one
from taxoroute.ledger.join import Decision
from taxoroute.messages import Records
from taxoroute.messages.moved import Mover
from taxoroute.messages.reassignments import order_for
from taxoroute.messages.rejects import BadMessageError
from taxoroute.messages.targets import Targets
from taxoroute.policy import Policy
from taxoroute.policy.destinations import TopicMap
from taxoroute.policy.history import History
from taxoroute.tickets.routed import TicketRecord


def send_order(
    cluster: Cluster,
    policy: Policy,
    ticket: TicketRecord,
    place: int,
    *,
    by: str | None,
    note: str | None,
) -> str:
    """Give the topic that a router will deliver it to, under this policy."""
    # An id, where a node has one, tells siblings of one name apart and outlasts a new name.
    to = [policy.tree.id(at) or policy.tree.name(at) for at in policy.tree.steps(place)]
    value, headers = order_for(
        ticket.value, ticket.headers, to=to if place else None, by=by, note=note
    )
    deliveries, _ = Mover(policy).deliver(Records([value], [ticket.key], [headers]), [b"null"])
    send_one(cluster, cluster.settings.reassignments_topic, ticket.key, value, headers)
    override = deliveries[0].override if deliveries else 0
    return TopicMap(policy, cluster.settings.topic_plan).topic(place, override)


def place_now(policy: Policy, history: History, decision: Decision) -> int:
    """A decision's place in this policy's tree. Triage, if that no longer has it."""
    tree = history.judge(decision.policy).tree
    steps = tuple(tree.id(at) or tree.name(at) for at in tree.steps(decision.place))
    with suppress(BadMessageError):
        return Targets(policy.names).place(steps) if decision.place else ROOT
    return ROOT
