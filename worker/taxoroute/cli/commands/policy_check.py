"""`taxoroute policy check`"""

import typer

from taxoroute.cli.file_flags import PolicyArgument
from taxoroute.cli.groups import policy_app
from taxoroute.cli.settings_flags import with_settings
from taxoroute.settings import Settings


@policy_app.command()
@with_settings
def check(settings: Settings, policy_file: PolicyArgument) -> None:
    """Say whether a worker with these settings would accept the policy. Needs no broker."""
    from taxoroute.cli.views.intake import warn
    from taxoroute.cli.views.policy_summary import policy_summary
    from taxoroute.kafka.topics import refuse_reserved_routes
    from taxoroute.policy import load_policy
    from taxoroute.policy.refusals import refusing
    from taxoroute.publishing.override_hazards import hidden_hazards

    policy = load_policy(policy_file)
    with refusing(str(policy_file)):
        refuse_reserved_routes(settings, policy)
        typer.echo(f"valid: {policy_summary(policy, settings.topic_plan)}")
    for hazard in hidden_hazards(policy):
        warn(f"{hazard}.")
