"""`taxoroute send`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from taxoroute.cli.file_flags import TableFlags, with_table_flags
from taxoroute.cli.groups import app
from taxoroute.cli.settings_flags import with_settings
from taxoroute.settings import Settings

# Before any policy is published, messages can only be taken to have the default layout.
_DEFAULT_LAYOUT = {"taxonomy": {"root": "root", "paths": ["any"]}, "thresholds": 0}


class Kind(StrEnum):
    OUTPUTS = "outputs"
    LABELS = "labels"


@app.command()
@with_settings
@with_table_flags
def send(
    settings: Settings,
    table: TableFlags,
    kind: Annotated[Kind, typer.Argument(help="What the file holds.")],
    file: Annotated[Path, typer.Argument(help="JSON Lines, CSV or Excel; - is standard input.")],
    policy_file: Annotated[
        Path | None,
        typer.Option("--policy", help="Read the file by this policy, not the one in force."),
    ] = None,
    records: Annotated[
        bool, typer.Option("--records", help="Each line is {key, headers, value}.")
    ] = False,
) -> None:
    """Put a file of outputs or labels on its topic, keyed by id."""
    from taxoroute.cli.views.file_notes import RejectPrinter, input_file
    from taxoroute.cli.views.intake import note
    from taxoroute.files import read_records
    from taxoroute.kafka import sender
    from taxoroute.kafka.cluster import Cluster
    from taxoroute.kafka.config_topic import read_history
    from taxoroute.policy import Policy, load_policy

    cluster = Cluster(settings)
    ruling = None if policy_file else read_history(cluster).ruling
    policy = load_policy(policy_file) if policy_file else ruling and ruling.policy
    policy = policy or Policy(_DEFAULT_LAYOUT)
    source = input_file(file, table, enveloped=records)
    rejects = RejectPrinter(source)
    batches = read_records(source, kind.value, policy)
    sent = sender.send(cluster, kind.value, policy, batches, rejects)
    typer.echo(f"{kind} sent: {sent}")
    note(
        f"{source.name}: {sent + rejects.count:,} read, {sent:,} sent. A router judges them, and "
        "`taxoroute dead-letters list` shows any that it refuses"
    )
    if rejects.count:
        raise typer.Exit(1)
