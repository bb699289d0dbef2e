"""`taxoroute explain`"""

from typing import Annotated

import typer

from taxoroute.cli.groups import app
from taxoroute.cli.settings_flags import with_settings
from taxoroute.settings import Settings


@app.command()
@with_settings
def explain(
    settings: Settings,
    id_: Annotated[str, typer.Argument(metavar="ID", help="The id of an output.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Say why a ticket went where it did, and how that turned out."""
    from taxoroute.cli.views.narration import account_json, narrate
    from taxoroute.cli.views.text import say, say_json
    from taxoroute.kafka.cluster import Cluster
    from taxoroute.kafka.config_topic import read_history
    from taxoroute.tickets.ledger import read_account
    from taxoroute.tickets.reasons import read_reasons

    cluster, typed = Cluster(settings), id_.encode(errors="backslashreplace").decode()
    history = read_history(cluster)
    account = read_account(cluster, history, typed)
    reasons = [read_reasons(cluster, history, account.id, each.held) for each in account.decisions]
    if as_json:
        say_json(account_json(typed, account, reasons))
    else:
        say(narrate(account, reasons))
