"""`taxoroute policy diff`"""

from pathlib import Path
from typing import Annotated

import typer

from taxoroute.cli.file_flags import AllowPartial, TableFlags, with_table_flags
from taxoroute.cli.groups import policy_app
from taxoroute.cli.settings_flags import with_settings
from taxoroute.settings import Settings


@policy_app.command()
@with_settings
@with_table_flags
def diff(
    settings: Settings,
    table: TableFlags,
    first: Annotated[str, typer.Argument(metavar="A", help="A policy file or id.")],
    second: Annotated[
        str | None,
        typer.Argument(metavar="B", help="Another. Without it: from the policy in force to A."),
    ] = None,
    replay: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Decide these outputs under both.")
    ] = None,
    replay_last: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Decide the topic's newest N under both.")
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Their labels. --replay-last reads the labels topic."),
    ] = None,
    records: Annotated[
        bool, typer.Option("--records", help="Each line of the files is {key, headers, value}.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    allow_partial: AllowPartial = False,
) -> None:
    """Say what changes from one policy to another, and which outputs would go elsewhere."""
    from taxoroute.cli.views import preview
    from taxoroute.cli.views.file_notes import file_source
    from taxoroute.cli.views.intake import note_intake, refuse_omissions, warn
    from taxoroute.cli.views.text import say, say_json
    from taxoroute.kafka.config_topic import ConfigTopic
    from taxoroute.publishing import replay as replaying
    from taxoroute.publishing.override_hazards import hidden_hazards, unmatched_hazards
    from taxoroute.publishing.shares import changed_share
    from taxoroute.traffic import Traffic
    from taxoroute.traffic.topics import newest_traffic

    if replay and replay_last:
        raise typer.BadParameter("give either --replay or --replay-last")
    if labels and not (replay or replay_last):
        raise typer.BadParameter("--labels needs outputs: add --replay or --replay-last")
    if replay == labels == Path("-"):
        raise typer.BadParameter("only one of --replay and --labels can be standard input")
    config, plan = ConfigTopic(settings), settings.topic_plan
    before, after = map(config.resolve, (None, first) if second is None else (first, second))
    traffic = None
    if replay:
        traffic = Traffic(file_source(replay, "outputs", table, enveloped=records))
    elif replay_last:
        traffic = newest_traffic(config.cluster, replay_last)
    if traffic and labels:
        traffic = Traffic(traffic.outputs, file_source(labels, "labels", table, enveloped=records))
    replayed = replaying.replay(before, after, settings, traffic) if traffic else None
    report = replayed.report if replayed else None
    previews, mismatches = (replayed.overrides, replayed.mismatches) if replayed else ([], [])
    if as_json:
        if report and after.overrides:
            report["overrides"] = [each._asdict() for each in previews]
            report["mismatches"] = [each.to_data() for each in mismatches]
        say_json(preview.diff_report(before, after, plan) | {"replay": report})
    else:
        say(preview.diff_lines(before, after, plan))
        if report:
            say(preview.move_lines(report))
            say(preview.override_lines(previews, mismatches))
            say(preview.figure_lines(report))
    for hazard in (
        *hidden_hazards(after),
        *unmatched_hazards(previews),
        *changed_share(before, after),
    ):
        warn(f"{hazard}.")
    if replayed and report:
        note_intake(replayed.outputs, replayed.labels)
        for caution in replayed.cautions:
            warn(f"{caution}.")
        # On a topic, what cannot be read is already a dead letter.
        bad_rows = report["rejected_labels"] if labels else 0
        bad_rows += report["rejected_by_both"] if replay else 0
        refuse_omissions(replayed.omissions, allow_partial=allow_partial, bad_rows=bad_rows)
