"""`taxoroute demo`"""

import os
from typing import Annotated

import typer

from taxoroute.cli.groups import app


@app.command()
def demo(
    seconds: Annotated[
        int,
        typer.Option(min=1, help="How long tickets arrive, over all stages."),
    ] = 14,
    keep_running: Annotated[
        bool,
        typer.Option("--keep-running", help="Go on until Ctrl-C, and only then sum up."),
    ] = False,
    http_host: Annotated[
        str, typer.Option(help="Address of the status page and the console.")
    ] = "127.0.0.1",
    http_port: Annotated[
        int, typer.Option(min=0, max=65535, help="The status page's port; 0 picks a free one.")
    ] = 0,
    console: Annotated[
        bool, typer.Option(help="Start the web console, if it is installed.")
    ] = True,
    console_port: Annotated[
        int, typer.Option(min=0, max=65535, help="Its port. If that is taken, it picks a free one.")
    ] = 9465,
) -> None:
    """Watch the worker route a simulated help desk, hold its budget through a drift, and learn.

    It needs no Kafka and reads no settings. On a terminal, the web console stays open after the
    summary, until Ctrl-C.
    """
    from rich.console import Console

    from taxoroute.demo.show import Options, run_demo
    from taxoroute.demo.simulator import stop_on_signal
    from taxoroute.logs import configure_logs

    configure_logs("error")
    options = Options(
        seconds,
        keep_running,
        http_host,
        http_port,
        console_port if console else None,
        attended=os.isatty(0) and os.isatty(1),
    )
    run_demo(Console(highlight=False), stop_on_signal(), options)
