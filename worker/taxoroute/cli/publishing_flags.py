"""The flags of the commands that put a policy in force, or create its topics."""

from typing import Annotated

import typer


def _if_given(context: typer.Context, partitions: int) -> int | None:
    source = context.get_parameter_source("partitions")
    return partitions if source and source.name != "DEFAULT" else None


Partitions = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=10_000,
        callback=_if_given,
        help="Of each new topic but the config topic.",
        show_default="6, and fewer for each of over 20 department topics",
    ),
]
Author = Annotated[
    str | None,
    typer.Option(help="Who makes the change, for the history.", show_default="your login name"),
]
Note = Annotated[str, typer.Option(help="Why, for the history.", show_default=False)]
AllowTopicChange = Annotated[
    bool,
    typer.Option("--allow-topic-change", help="Agree to add or abandon destination topics."),
]
AllowUnrouted = Annotated[
    bool,
    typer.Option(
        "--allow-unrouted", help="Agree that some tickets become dead letters or reach no topic."
    ),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show the change and its warnings, and write nothing.")
]
