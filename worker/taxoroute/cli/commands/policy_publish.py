"""`taxoroute policy publish`"""

from pathlib import Path
from typing import Annotated

import typer

from taxoroute.cli.groups import policy_app
from taxoroute.cli.publishing_flags import (
    AllowTopicChange,
    AllowUnrouted,
    Author,
    DryRun,
    Note,
    Partitions,
)
from taxoroute.cli.settings_flags import with_settings
from taxoroute.settings import Settings


@policy_app.command()
@with_settings
def publish(
    settings: Settings,
    file: Annotated[Path, typer.Argument(help="The policy, as YAML or JSON.")],
    note: Note = "",
    author: Author = None,
    dry_run: DryRun = False,
    allow_topic_change: AllowTopicChange = False,
    allow_unrouted: AllowUnrouted = False,
    if_none: Annotated[
        bool, typer.Option("--if-none", help="Do nothing if a valid policy is already in force.")
    ] = False,
    partitions: Partitions = 6,
) -> None:
    """Show what a policy changes, create its missing topics, and put it in force."""
    from taxoroute.cli.publishing import OvertakenError, accepted_risks, carry_out
    from taxoroute.kafka.config_topic import ConfigTopic
    from taxoroute.policy import load_policy
    from taxoroute.publishing.plan import plan

    policy, config = load_policy(file), ConfigTopic(settings)
    if not (if_none and config.history.ruling):
        accepted = accepted_risks(topic_change=allow_topic_change, unrouted=allow_unrouted)
        planned = plan(config, policy, accepted=accepted, partitions=partitions)
        try:
            return carry_out(planned, author=author, note=note, dry_run=dry_run)
        except OvertakenError:
            if not if_none:
                raise
    print(f"Policy {config.in_force().id} is in force, so nothing was published.")
    return None
