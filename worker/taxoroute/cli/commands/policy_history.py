"""`taxoroute policy history`"""

from typing import Annotated

import typer

from taxoroute.cli.groups import policy_app
from taxoroute.cli.settings_flags import with_settings
from taxoroute.settings import Settings


@policy_app.command()
@with_settings
def history(
    settings: Settings,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list.")] = False,
    every: Annotated[
        bool, typer.Option("--all", help="Do not fold runs of the tuner's versions.")
    ] = False,
) -> None:
    """List every version, newest first: when, by whom, why, and whether it was refused."""
    from taxoroute.cli.views.publication import history_entries, history_lines
    from taxoroute.cli.views.text import say, say_json
    from taxoroute.kafka.config_topic import ConfigTopic

    entries = history_entries(ConfigTopic(settings).history)
    if as_json:
        say_json([entry._asdict() for entry in entries])
    else:
        lines = history_lines(entries, fold=not every)
        say(lines if entries else [f"No policy is on {settings.config_topic}."])
