"""`taxoroute mistakes`"""

from datetime import timedelta
from typing import Annotated

import typer

from taxoroute.cli.groups import app
from taxoroute.cli.settings_flags import with_settings
from taxoroute.cli.tune_flags import age
from taxoroute.settings import Settings

_TOP_FOR_PEOPLE, _TOP_AS_JSON = 10, 1000


@app.command()
@with_settings
def mistakes(
    settings: Settings,
    since: Annotated[
        timedelta, typer.Option(parser=age, metavar="AGE", help="How far back the period goes.")
    ] = "1d",  # type: ignore[assignment]  # Typer parses defaults too
    node: Annotated[
        str | None, typer.Option(help="Only this node, by name, id or path, and those beneath it.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Only this model.")] = None,
    top: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="The most rows in each list.",
            show_default=f"{_TOP_FOR_PEOPLE}, or {_TOP_AS_JSON} with --json",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    allow_partial: Annotated[
        bool, typer.Option("--allow-partial", help="Succeed even if no label met a decision.")
    ] = False,
) -> None:
    """Say what went wrong lately: which classes are confused, and what fills triage."""
    if not since:
        raise typer.BadParameter("give a period, such as 1h or 7d", param_hint="--since")

    from taxoroute.cli.views.intake import note, refuse_omissions
    from taxoroute.cli.views.mistakes import describe
    from taxoroute.cli.views.progress import shown_progress
    from taxoroute.cli.views.text import say, say_json
    from taxoroute.figures.windows import Lookback
    from taxoroute.inquiry.mistakes import mistakes as find_mistakes
    from taxoroute.kafka.config_topic import ConfigTopic

    most = top or (_TOP_AS_JSON if as_json else _TOP_FOR_PEOPLE)
    config, window = ConfigTopic(settings), Lookback.last(since, settings)
    with shown_progress() as progress:
        report, omission = find_mistakes(
            config, window, node=node, model=model, most=most, progress=progress
        )
    if as_json:
        say_json(report)
    else:
        say(describe(report))
    note(*report["cautions"])
    refuse_omissions([omission] if omission else [], allow_partial=allow_partial)
