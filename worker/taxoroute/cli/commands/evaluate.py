"""`taxoroute evaluate`"""

import json
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from taxoroute.cli import tune_flags as flags
from taxoroute.cli.file_flags import AllowPartial, RecordsFlag, TableFlags, with_table_flags
from taxoroute.cli.groups import app
from taxoroute.cli.settings_flags import with_settings
from taxoroute.settings import Settings

# The scorer does not wait for slow labels, and these figures are to be its own.
_DEFAULT_PERIOD = flags.DEFAULT_PERIOD[0], timedelta(0)


@app.command()
@partial(with_settings, only_with="from_kafka")
@with_table_flags
def evaluate(
    settings: Settings,
    table: TableFlags,
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE",
            help="Outputs: JSON Lines or CSV, plain or gzip, or xlsx. - is standard input.",
        ),
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(help="The true classes, in any format that FILE takes.")
    ] = None,
    policy_file: Annotated[
        Path | None,
        typer.Option(
            "--policy", help="The policy to measure. With --from-kafka, the one in force."
        ),
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, help="Try this one for every node and model.")
    ] = None,
    curve: Annotated[
        bool, typer.Option("--curve", help="Sweep the threshold, beside flat thresholding.")
    ] = False,
    page: Annotated[
        Path | None,
        typer.Option("--report", metavar="FILE.html", help="Also write a page with charts."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    records: RecordsFlag = False,
    from_kafka: flags.FromKafka = False,
    since: flags.Since = "7d",  # type: ignore[assignment]  # Typer parses defaults too
    settle: flags.Settle = "0",  # type: ignore[assignment]
    allow_partial: AllowPartial = False,
) -> None:
    """Measure a policy on outputs and their labels, from files or from the topics."""
    if str(file) == str(labels) == "-":
        raise typer.BadParameter("outputs and labels cannot both come from standard input")
    flags.check_source(file, labels, policy_file, (since, settle), records=records, live=from_kafka)

    from taxoroute.cli.views.file_notes import file_source
    from taxoroute.cli.views.intake import note_intake, refuse_omissions, warn
    from taxoroute.cli.views.progress import shown_progress
    from taxoroute.cli.views.report import print_report
    from taxoroute.files.input_file import write_bytes
    from taxoroute.policy import load_policy
    from taxoroute.traffic import Join, Traffic, evaluation
    from taxoroute.traffic.intake import omissions

    if page:  # before the work, since it fails without matplotlib
        from taxoroute.evaluation.reports.page import report_page

    policy, outage = load_policy(policy_file) if policy_file else None, None
    with ExitStack() as stack:
        if policy and file and labels:
            if (since, settle) != _DEFAULT_PERIOD:
                warn(flags.PERIOD_IS_FOR_TOPICS)
            outputs = file_source(file, "outputs", table, enveloped=records)
            traffic = Traffic(outputs, file_source(labels, "labels", table, enveloped=records))
        else:
            from taxoroute.cli.tune_sources import LiveTopics  # Loads Kafka's client.

            live = LiveTopics(
                settings, policy, since, settle, stack.enter_context(shown_progress())
            )
            policy, traffic, outage = live.policy, live.traffic, live.outage()
        policy = policy if threshold is None else policy.with_one_threshold(threshold)
        join = stack.enter_context(Join.of(policy, traffic))
        report = evaluation.evaluate(join, curve=curve or page is not None, caveat=outage)
    note_intake(join.outputs, join.labels)
    if page:  # first, since printing ends the command if its reader has gone
        html = report_page(report, Path(traffic.outputs.name).name)
        write_bytes(page, html.encode(errors="replace"))
    if as_json:
        typer.echo(json.dumps(report, indent=2))
    else:
        print_report(report, curve=curve)
    found = omissions(join.outputs, join.labels, same_period=traffic.same_period)
    if from_kafka and join.outputs.read and not join.labels.read:
        found.append(f"{join.labels.source} has no label for this period. Label a fair sample")
    # On a topic, what cannot be read is already a dead letter.
    bad_rows = 0 if from_kafka else report["rejected"]
    refuse_omissions(found, allow_partial=allow_partial, bad_rows=bad_rows)
