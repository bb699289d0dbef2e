"""`taxoroute topics create`"""

from pathlib import Path
from typing import Annotated

import typer

from taxoroute.cli.groups import topics_app
from taxoroute.cli.publishing_flags import Partitions
from taxoroute.cli.settings_flags import with_settings
from taxoroute.errors import TaxorouteError
from taxoroute.prose import counted, listed
from taxoroute.settings import Settings


@topics_app.command()
@with_settings
def create(
    settings: Settings,
    policy_file: Annotated[Path, typer.Option("--policy", help="The policy, in YAML or JSON.")],
    partitions: Partitions = 6,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Print the commands for a Kafka admin. Needs no broker."),
    ] = False,
) -> None:
    """Create every topic that the policy needs and the cluster lacks."""
    import shlex

    from taxoroute.kafka.cluster import Cluster
    from taxoroute.kafka.topics import (
        create_missing,
        missing_topics,
        planned_topics,
        topic_hazards,
        unseen_settings,
    )
    from taxoroute.policy import load_policy

    policy = load_policy(policy_file)
    planned = planned_topics(settings, policy, partitions)
    if dry_run:
        for spec in planned:
            words = ["kafka-topics.sh", "--bootstrap-server", settings.bootstrap_servers]
            words += ["--create", "--if-not-exists", "--topic", spec.name]
            words += ["--partitions", str(spec.partitions)]
            for key, value in spec.config.items():
                words += ["--config", f"{key}={value}"]
            typer.echo(shlex.join(words))
        if set(settings.input_topics) - set(settings.own_input_topics):
            _warn(
                "the inputs' retention and size were not read. Once the topics exist, run "
                "`taxoroute doctor`, which says if any must keep more"
            )
        return
    cluster = Cluster(settings)
    created = create_missing(cluster, missing_topics(cluster, policy, partitions), _warn)
    for spec in created:
        typer.echo(f"created {spec.name} (partitions: {spec.partitions})")
    inputs = settings.input_topics
    found = cluster.topics([*inputs, *(spec.name for spec in planned)])
    hidden = [spec.name for spec in planned if found[spec.name].hidden]
    kept = [spec for spec in planned if spec not in created and spec.name not in hidden]
    typer.echo(
        f"the policy needs {counted(len(planned), 'topic')}: {len(created)} created, "
        f"{len(kept)} there already, {len(hidden)} hidden from this user",
        err=True,
    )
    if len(hidden) == len(planned):
        raise TaxorouteError(
            "this user may not see any of the topics: grant it Describe and Create on them, or "
            "pass --dry-run for the commands that a Kafka admin can run"
        )
    if not created:
        typer.echo("nothing to create")

    warnings = [str(each) for each in topic_hazards(cluster) + unseen_settings(cluster)]
    if hidden:
        warnings.append(f"hidden, and so neither checked nor created: {listed(hidden)}")
    warnings += (
        f"{name} does not exist, and a renamed input is its owner's to create"
        for name in inputs
        if name not in settings.own_input_topics and not (found[name].exists or found[name].hidden)
    )
    others = [spec.name for spec in kept if found[spec.name].partitions != spec.partitions]
    if others and partitions:
        warnings.append(f"--partitions does not change topics that exist: {listed(others)}")
    for warning in warnings:
        _warn(warning)


def _warn(text: str) -> None:
    typer.echo(f"warning: {text}", err=True)
