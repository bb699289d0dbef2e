"""`taxoroute reassign`"""

from typing import TYPE_CHECKING, Annotated

import typer

from taxoroute.cli.groups import app
from taxoroute.cli.settings_flags import with_settings
from taxoroute.errors import TaxorouteError
from taxoroute.settings import Settings

if TYPE_CHECKING:
    from taxoroute.kafka.config_topic import ConfigTopic
    from taxoroute.policy import Policy
    from taxoroute.tickets.account import TicketAccount
    from taxoroute.tickets.routed import TicketRecord


@app.command()
@with_settings
def reassign(
    settings: Settings,
    id_: Annotated[str, typer.Argument(metavar="ID", help="The id of a ticket.")],
    node: Annotated[str, typer.Argument(help="A node's name, alias, id or path, or `triage`.")],
    note: Annotated[str | None, typer.Option(help="Why, for whoever gets the ticket.")] = None,
    by: Annotated[
        str | None, typer.Option(help="Who moves it.", show_default="your login name")
    ] = None,
) -> None:
    """Move a ticket to another node's topic. The model's figures stay as they are."""
    from taxoroute.cli.views.intake import warn
    from taxoroute.cli.views.narration import place_text
    from taxoroute.cli.views.text import say
    from taxoroute.kafka.config_topic import ConfigTopic
    from taxoroute.kafka.sender import send_one
    from taxoroute.messages.reassignments import order_for, read_routed
    from taxoroute.policy import destinations
    from taxoroute.prose import listed
    from taxoroute.settings.sources import login_name
    from taxoroute.tickets.ledger import read_account

    config = ConfigTopic(settings)
    policy = config.in_force()
    if policy.shadow:
        raise TaxorouteError(
            f"{policy.id} is a shadow policy, under which no ticket is delivered: "
            "publish it without `shadow: true` first"
        )
    place = _place(policy, node)
    typed = id_.encode(errors="backslashreplace").decode()
    account = read_account(config.cluster, config.history, typed)
    key, value, headers = _routed_message(config, account)
    # An id, where a node has one, tells siblings of one name apart and outlasts a new name.
    to = [policy.tree.id(at) or policy.tree.name(at) for at in policy.tree.steps(place)]
    by = login_name() if by is None else by
    order = order_for(value, headers, to=to if place else None, by=by or None, note=note)
    send_one(config.cluster, settings.reassignments_topic, key, *order)
    origin, path = read_routed(value, headers).path, policy.tree.path(place)
    say([f"Sent the order to move {id_} from {place_text(origin)} to {place_text(path)}."])
    say([f"A router will deliver it to {destinations(policy, settings.topic_plan)[place]}."])
    if origin == path:
        warn("the ticket was there already, so that queue gets it a second time.")
    if others := account.delivered_elsewhere:
        places = listed(map(place_text, others))
        warn(f"only its newest message is moved. It has others, which went to {places}.")


def _routed_message(config: "ConfigTopic", account: "TicketAccount") -> "TicketRecord":
    from taxoroute.tickets.reasons import GoneError
    from taxoroute.tickets.routed import find_routed

    try:
        return find_routed(config.cluster, config.history, account)
    except GoneError as error:
        raise TaxorouteError(
            f"cannot find the ticket {account.id!r}: {error}. Whoever holds its routed message "
            f"can add `to` and write it to {config.settings.reassignments_topic}"
        ) from None


def _place(policy: "Policy", node: str) -> int:
    from taxoroute.inquiry.doctor.outputs import suggest
    from taxoroute.messages import Reason
    from taxoroute.messages.rejects import BadMessageError
    from taxoroute.messages.targets import Targets

    means_triage = node == "triage" and not policy.names.knows(node)
    try:
        return Targets(policy.names).place(None if means_triage else node)
    except BadMessageError as error:
        if error.reason != Reason.UNKNOWN_NODE:
            raise TaxorouteError(str(error)) from None
        raise TaxorouteError(
            f"the taxonomy in force has no node {suggest([node], policy)}: "
            "`taxoroute policy show` draws the tree"
        ) from None
