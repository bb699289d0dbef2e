"""`taxoroute export`"""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from taxoroute.cli.groups import app
from taxoroute.cli.settings_flags import with_settings
from taxoroute.cli.tune_flags import age
from taxoroute.settings import Settings


@app.command()
@with_settings
def export(
    settings: Settings,
    folder: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where to write the files.")
    ],
    since: Annotated[
        timedelta, typer.Option(parser=age, metavar="AGE", help="Take decisions newer than this.")
    ] = "7d",  # type: ignore[assignment]  # Typer parses defaults too
    settle: Annotated[
        timedelta,
        typer.Option(
            parser=age,
            metavar="AGE",
            help="Take those older than this, so that slow labels are in.",
        ),
    ] = "0",  # type: ignore[assignment]
    parquet: Annotated[
        bool, typer.Option("--parquet", help="Write Parquet, not JSON Lines.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    allow_partial: Annotated[
        bool, typer.Option("--allow-partial", help="Export even if most outputs have expired.")
    ] = False,
) -> None:
    """Write past outputs and their labels as files, to retrain on or for the file commands."""
    if since <= settle:
        raise typer.BadParameter("--since must be longer ago than --settle, which is 0 unless set")

    from taxoroute.cli.views.export import describe
    from taxoroute.cli.views.intake import note
    from taxoroute.cli.views.progress import shown_progress
    from taxoroute.cli.views.text import say, say_json
    from taxoroute.figures.windows import Lookback
    from taxoroute.inquiry.export import export as write_export
    from taxoroute.kafka.config_topic import ConfigTopic

    config, window = ConfigTopic(settings), Lookback.last(since, settings)
    with shown_progress() as progress:
        manifest = write_export(
            config,
            window,
            folder,
            settle=settle,
            allow_partial=allow_partial,
            parquet=parquet,
            progress=progress,
        )
    if as_json:
        say_json(manifest)
    else:
        say(describe(manifest, folder))
    note(*manifest["cautions"])
