"""`taxoroute reassign`"""

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from taxoroute.cli.groups import app
from taxoroute.cli.settings_flags import with_settings
from taxoroute.cli.tune_flags import age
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
    id_: Annotated[str | None, typer.Argument(metavar="ID", help="The id of a ticket.")] = None,
    node: Annotated[
        str | None, typer.Argument(help="A node's name, alias, id or path, or `triage`.")
    ] = None,
    note: Annotated[str | None, typer.Option(help="Why, for whoever gets the ticket.")] = None,
    by: Annotated[
        str | None, typer.Option(help="Who moves it.", show_default="your login name")
    ] = None,
    unrouted: Annotated[
        bool,
        typer.Option(
            "--unrouted", help="In place of ID and NODE: deliver each ticket that no model routed."
        ),
    ] = False,
    since: Annotated[
        timedelta | None,
        typer.Option(
            parser=age, metavar="AGE", help="How far --unrouted looks.", show_default="1d"
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="With --unrouted, only list the tickets.")
    ] = False,
) -> None:
    """Move a ticket to another node's topic. The model's figures stay as they are."""
    if unrouted and id_ is not None:
        raise typer.BadParameter("give either ID and NODE, or --unrouted")
    if not unrouted and node is None:
        raise typer.BadParameter("give a ticket's ID and the NODE that it belongs to")
    if not unrouted and (dry_run or since is not None):
        raise typer.BadParameter("--since and --dry-run go with --unrouted")

    from taxoroute.cli.unrouted import deliver_unrouted
    from taxoroute.kafka.config_topic import ConfigTopic
    from taxoroute.settings.sources import login_name

    config = ConfigTopic(settings)
    policy = config.in_force()
    if policy.shadow and not dry_run:
        raise TaxorouteError(
            f"{policy.id} is a shadow policy, under which no ticket is delivered: "
            "publish it without `shadow: true` first"
        )
    by = (login_name() if by is None else by) or None
    if id_ is None or node is None:
        period = timedelta(days=1) if since is None else since
        deliver_unrouted(config, period, by=by, note=note, dry_run=dry_run)
    else:
        _move(config, id_, _place(policy, node), by=by, note=note)


def _move(config: "ConfigTopic", id_: str, place: int, *, by: str | None, note: str | None) -> None:
    from taxoroute.cli.unrouted import wait_for_router
    from taxoroute.cli.views.intake import warn
    from taxoroute.cli.views.narration import place_text
    from taxoroute.cli.views.text import say
    from taxoroute.messages.reassignments import read_routed
    from taxoroute.prose import listed
    from taxoroute.tickets.ledger import read_account
    from taxoroute.tickets.orders import send_order
    from taxoroute.tickets.waiting_outputs import WaitingOutputs

    policy, typed = config.in_force(), id_.encode(errors="backslashreplace").decode()
    account = read_account(config.cluster, config.history, typed)
    if account.is_undelivered:
        wait_for_router(WaitingOutputs(config.cluster))
        account = read_account(config.cluster, config.history, typed)
    ticket = _routed_message(config, account)
    topic = send_order(config.cluster, policy, ticket, place, by=by, note=note)
    origin, path = read_routed(ticket.value, ticket.headers).path, policy.tree.path(place)
    say([f"Sent the order to move {id_} from {place_text(origin)} to {place_text(path)}."])
    say([f"A router will deliver it to {topic}."])
    if origin == path and not account.is_undelivered:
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
