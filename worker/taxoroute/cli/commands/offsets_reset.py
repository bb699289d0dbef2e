"""`taxoroute offsets reset`"""

from typing import Annotated

import typer

from taxoroute.cli.groups import offsets_app
from taxoroute.cli.settings_flags import with_settings
from taxoroute.cli.start_flag import METAVAR, TIME_HELP, parse_start
from taxoroute.prose import counted
from taxoroute.settings import Settings


@offsets_app.command()
@with_settings
def reset(
    settings: Settings,
    to: Annotated[str, typer.Option(metavar=METAVAR, help=f"Where to go on. {TIME_HELP}")],
    topics: Annotated[
        list[str] | None,
        typer.Option(
            "--topic", help="An input topic. May be repeated.", show_default="the outputs topics"
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what it would do, and write nothing.")
    ] = False,
) -> None:
    """Have a topic routed again, or pass over what waits on it. Stop the routers first."""
    from taxoroute.kafka.cluster import Cluster
    from taxoroute.router.offset_reset import apply_resets, plan_resets

    moment, cluster = parse_start(to, "--to"), Cluster(settings)
    resets = plan_resets(cluster, topics or settings.outputs_topics, moment)
    if not dry_run:
        apply_resets(cluster, resets)
    for each in resets:
        again = "" if each.again is None else f", {each.again:,} of them for the second time"
        typer.echo(
            f"{each.topic.name}: {counted(each.waiting, 'offset')} to route{again}, and "
            f"{each.passed_over:,} passed over"
        )
    typer.echo("Nothing was changed." if dry_run else "The next router that starts goes on there.")
