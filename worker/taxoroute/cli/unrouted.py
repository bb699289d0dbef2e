"""`reassign --unrouted`: delivering the tickets whose answers were all shadows."""

from datetime import timedelta

from taxoroute.cli.views.intake import warn
from taxoroute.cli.views.narration import place_text
from taxoroute.cli.views.text import say
from taxoroute.errors import TaxorouteError
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.prose import counted, duration, listed
from taxoroute.router.offsets import routed_offsets, unread_offsets
from taxoroute.tickets.orders import place_now, send_order
from taxoroute.tickets.reasons import UNAVAILABLE, cause_of
from taxoroute.tickets.routed import routed_again
from taxoroute.tickets.undelivered import find_undelivered
from taxoroute.tickets.waiting_outputs import WaitingOutputs

_NOTE = "No model routed this ticket. It is delivered by its shadow answer."
_WAIT_SECONDS = 30


def deliver_unrouted(
    config: ConfigTopic, since: timedelta, *, by: str | None, note: str | None, dry_run: bool
) -> None:
    """Each goes to the node of its answer. One that cannot be read holds up no other."""
    cluster, history, policy = config.cluster, config.history, config.in_force()
    waiting = WaitingOutputs(cluster)
    if not dry_run:
        wait_for_router(waiting)
        _refuse_while_orders_wait(cluster)
    elif names := waiting.topics():
        warn(
            f"no router has yet read all of {listed(names)}, so this may list tickets whose live "
            "answers are waiting there."
        )
    period = since // timedelta(milliseconds=1)
    found = find_undelivered(cluster, history, max(waiting.as_of - period, 1), as_of=waiting.as_of)
    say([f"{counted(len(found), 'ticket')} of the last {duration(period)} reached no topic."])
    failed = 0
    for id_, answer in found:
        place = place_now(policy, history, answer)
        told = f"  {id_}: {place_text(policy.tree.path(place))}, by the answer of {answer.model}"
        if dry_run:
            say([told])
            continue
        try:
            ticket = routed_again(cluster, history, id_, answer)
        except UNAVAILABLE as error:
            warn(f"{id_} cannot be delivered: {cause_of(error)}.")
            failed += 1
        else:
            topic = send_order(cluster, policy, ticket, place, by=by, note=note or _NOTE)
            say([f"{told}. A router will deliver it to {topic}."])
    if failed:
        raise TaxorouteError(
            f"{counted(failed, 'ticket')} could not be read again. Have the model that routes "
            "those ids answer them once more"
        )


def wait_for_router(waiting: WaitingOutputs) -> None:
    if names := waiting.topics():
        say([f"Waiting for a router to read {listed(names)}, where live answers may be."])
        waiting.wait(_WAIT_SECONDS)


def _refuse_while_orders_wait(cluster: Cluster) -> None:
    """The ledger knows of an order only once it is delivered, so a second run would repeat it."""
    orders = cluster.topic(cluster.settings.reassignments_topic)
    orders.require("Write")
    if unread_offsets(cluster, orders, routed_offsets(cluster, orders)):
        raise TaxorouteError(
            f"no router has yet read all of {orders.name}, so some of these tickets may be on "
            "their way. Try again in a moment; `taxoroute doctor` says how far the router is behind"
        )
