"""What overrides did to a queued message, and where they would send it if it were moved."""

from functools import lru_cache
from typing import Any, NamedTuple

from taxoroute.console.review.tickets import QueuedTicket
from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy import ROOT
from taxoroute.messages.moved import Mover
from taxoroute.messages.reassignments import RoutedRecord, order_for
from taxoroute.messages.records import Records
from taxoroute.messages.routed import OVERRIDES
from taxoroute.policy import Policy
from taxoroute.policy.history import History

_mover = lru_cache(1)(Mover)


class OverrideTopic(NamedTuple):
    override: str
    topic: str


def sent_to_triage_by(routed: RoutedRecord, history: History) -> str | None:
    """The override whose `to` put it there, and not the model's doubt or a person."""
    if routed.path[1:] or "reassigned" in routed.fields:
        return None
    return next((each["name"] for each in _in_effect(routed, history) if "to" in each), None)


def desk_of(routed: RoutedRecord, history: History) -> OverrideTopic | None:
    """Where it went, if an override's `topic` takes all of its tickets, undecided ones too."""
    own = (each for each in _in_effect(routed, history) if each.get("topic"))
    return next((OverrideTopic(each["name"], each["topic"]) for each in own), None)


def topic_of_move(message: QueuedTicket, node: int, policy: Policy) -> OverrideTopic | None:
    """By the router's own rule. None where no override sets the topic."""
    if not policy.overrides:
        return None
    routed, to = message.routed, None if node == ROOT else policy.tree.key(node)
    record = routed.holding(routed.fields | {"candidates": []})  # Or they would be worked out.
    try:
        value, headers = order_for(*record, to=to, by=None, note=None)
    except TaxorouteError:
        return None
    deliveries, _ = _mover(policy).deliver(Records([value], [message.key], [headers]), [b"null"])
    for each in deliveries:
        if (winner := policy.override_at(each.override)) and (topic := winner.topic_at(each.place)):
            return OverrideTopic(winner.name, topic)
    return None


def _in_effect(routed: RoutedRecord, history: History) -> list[dict[str, Any]]:
    """As the policy that routed it wrote them."""
    names, policy_id = routed.get(OVERRIDES), str(routed.get("policy"))
    if not (isinstance(names, list) and history.knows(policy_id)):
        return []
    written = history.document(policy_id).get("overrides") or ()
    return [each for each in written if each["name"] in names]
