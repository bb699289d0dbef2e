"""`taxoroute policy show`"""

from typing import Annotated

import typer

from taxoroute.cli.groups import policy_app
from taxoroute.cli.settings_flags import with_settings
from taxoroute.settings import Settings


@policy_app.command()
@with_settings
def show(
    settings: Settings,
    reference: Annotated[
        str | None,
        typer.Argument(metavar="POLICY", help="A file or an id. By default the one in force."),
    ] = None,
    depth: Annotated[int | None, typer.Option(min=0, help="Draw only down to this depth.")] = None,
    as_yaml: Annotated[bool, typer.Option("--yaml", help="Print the document as YAML.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the document as JSON.")] = False,
) -> None:
    """Draw a policy's tree with its thresholds and topics, or print its document."""
    from taxoroute.cli.views.policy_tree import draw
    from taxoroute.cli.views.text import say, say_json
    from taxoroute.kafka.config_topic import ConfigTopic
    from taxoroute.policy.yaml_text import write_yaml

    if as_yaml and as_json:
        raise typer.BadParameter("give either --yaml or --json")
    if depth is not None and (as_yaml or as_json):
        typer.echo("warning: --depth cuts only the drawing, so the document is whole", err=True)
    policy = ConfigTopic(settings).resolve(reference)
    if as_yaml:
        print(write_yaml(policy.document), end="")
    elif as_json:
        say_json(policy.document)
    else:
        say(draw(policy, settings.topic_plan, depth))
