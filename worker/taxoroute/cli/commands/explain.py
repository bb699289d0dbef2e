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
    from taxoroute.cli.views.narration import narrate
    from taxoroute.cli.views.text import say, say_json
    from taxoroute.kafka.config_topic import ConfigTopic
    from taxoroute.tickets import explanation

    found = explanation.explain(
        ConfigTopic(settings), id_.encode(errors="backslashreplace").decode()
    )
    if as_json:
        say_json(found)
    else:
        say(narrate(found))
