"""`taxoroute policy rollback`"""

from typing import Annotated

import typer

from taxoroute.cli.groups import policy_app
from taxoroute.cli.publishing_flags import AllowTopicChange, AllowUnrouted, Author, DryRun, Note
from taxoroute.cli.settings_flags import with_settings
from taxoroute.settings import Settings


@policy_app.command()
@with_settings
def rollback(
    settings: Settings,
    policy_id: Annotated[
        str | None,
        typer.Argument(
            metavar="ID", help="An id, or its start. By default, undo a person's last change."
        ),
    ] = None,
    note: Note = "",
    author: Author = None,
    dry_run: DryRun = False,
    allow_topic_change: AllowTopicChange = False,
    allow_unrouted: AllowUnrouted = False,
) -> None:
    """Put an earlier policy back in force. What was routed meanwhile stays where it is."""
    from taxoroute.cli.publishing import accepted_risks, carry_out
    from taxoroute.kafka.config_topic import ConfigTopic
    from taxoroute.publishing.rollback import plan_rollback, rollback_note

    config = ConfigTopic(settings)
    accepted = accepted_risks(topic_change=allow_topic_change, unrouted=allow_unrouted)
    plan = plan_rollback(config, policy_id, accepted=accepted)
    carry_out(
        plan, author=author, note=rollback_note(config.history, policy_id, note), dry_run=dry_run
    )
