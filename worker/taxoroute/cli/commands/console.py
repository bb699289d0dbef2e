"""`taxoroute console`"""

import gc
import os
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from taxoroute.cli.groups import app
from taxoroute.cli.settings_flags import with_settings
from taxoroute.errors import TaxorouteError
from taxoroute.settings import Settings, SettingsError


def _option(summary: str, name: str, default: str) -> typer.models.OptionInfo:
    described = f"{summary} Or TAXOROUTE_CONSOLE_{name}."
    option: typer.models.OptionInfo = typer.Option(
        metavar=name, help=described, show_default=default
    )
    return option


@app.command()
@with_settings
def console(
    settings: Settings,
    host: Annotated[str | None, _option("The address to listen on.", "HOST", "127.0.0.1")] = None,
    port: Annotated[str | None, _option("The port; 0 picks a free one.", "PORT", "9465")] = None,
    url: Annotated[
        str | None, _option("Where people open it, behind a proxy.", "URL", "where it listens")
    ] = None,
    fields: Annotated[
        str | None, _option("What to show of a ticket, as /subject,Text=/body.", "FIELDS", "all")
    ] = None,
) -> None:
    """Serve the web console, where people review tickets, watch routing and edit the policy."""
    from taxoroute.console.settings import ConsoleSettings
    from taxoroute.kafka.cluster import Cluster
    from taxoroute.logs import log

    try:
        from taxoroute.console.server import running_console
    except ModuleNotFoundError as error:
        raise TaxorouteError(
            f"the console needs {error.name}: install it with `pip install 'taxoroute[console]'`"
        ) from None
    flags = {"host": host, "port": port, "url": url, "fields": fields}
    try:
        options = ConsoleSettings.load(settings, flags, os.environ)
    except SettingsError as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2) from None
    for warning in options.warnings:
        log.warning("check the console's settings", cause=warning)

    # SQLite gives up the interpreter for each row, and must wait this long to have it again.
    sys.setswitchinterval(0.0005)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), running_console(Cluster(settings), options) as running:
        gc.freeze()  # The modules live for ever: no collection need look at them again.
        typer.echo(f"The console is at {running.link}")
        running.workspace.threads.wait()
        raise running.workspace.threads.failure or TaxorouteError("the console ended unasked")
