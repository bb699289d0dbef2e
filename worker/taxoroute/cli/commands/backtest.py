"""`taxoroute backtest`"""

from pathlib import Path
from typing import Annotated

import typer

from taxoroute.cli import tune_flags as flags
from taxoroute.cli.file_flags import AllowPartial, RecordsFlag, TableFlags, with_table_flags
from taxoroute.cli.groups import app
from taxoroute.cli.settings_flags import with_settings
from taxoroute.settings import Settings


@app.command()
@with_settings
@with_table_flags
def backtest(
    settings: Settings,
    table: TableFlags,
    file: flags.Outputs = None,
    labels: flags.Labels = None,
    policy: Annotated[
        Path | None, typer.Option(help="The policy to try. With --from-kafka, the one in force.")
    ] = None,
    label_delay: Annotated[
        int, typer.Option(min=0, metavar="N", help="A label comes N outputs after its decision.")
    ] = 2000,
    interval: Annotated[
        int, typer.Option(min=10, max=20_000, metavar="N", help="The tuner acts every N outputs.")
    ] = 500,
    learn: Annotated[
        bool, typer.Option("--learn", help="Try learning too, as if the budget said `learn`.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="ROUTED", help="Write the routed messages here."),
    ] = None,
    page: Annotated[
        Path | None,
        typer.Option("--report", metavar="FILE.html", help="Also write a page with charts."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    records: RecordsFlag = False,
    from_kafka: flags.FromKafka = False,
    since: flags.Since = "7d",  # type: ignore[assignment]  # Typer parses defaults too
    settle: flags.Settle = "1d",  # type: ignore[assignment]
    allow_partial: AllowPartial = False,
) -> None:
    """Replay past traffic as the router and the tuner would, beside the policy left as it is."""
    flags.check_source(file, labels, policy, (since, settle), records=records, live=from_kafka)
    named = [path.resolve() for path in (file, labels, policy, output, page) if path]
    if any(named.count(path.resolve()) > 1 for path in (output, page) if path):
        raise typer.BadParameter("-o and --report must name neither an input nor each other")
    for path in filter(None, (output, page)):
        if path.is_dir() or not path.parent.is_dir():
            raise typer.BadParameter(f"cannot write {path}: name a file in a folder that exists")

    from taxoroute.cli.backtesting import run_backtest, save, spool
    from taxoroute.cli.tune_sources import recorded_traffic
    from taxoroute.cli.views.backtest import print_backtest
    from taxoroute.cli.views.intake import note_intake, refuse_omissions
    from taxoroute.cli.views.text import say_json
    from taxoroute.files.input_file import write_bytes
    from taxoroute.traffic.intake import Dropped
    from taxoroute.traffic.playback import Playback

    if page:  # before the work, since it fails without matplotlib
        from taxoroute.evaluation.reports.page import backtest_page

    given, traffic, live = recorded_traffic(
        settings, file, labels, policy, (since, settle), table, enveloped=records
    )
    learns = learn or any(model.learns for model in given.models.values())
    playback = Playback(given, traffic, with_answers=learns)
    with spool() as routed:
        written = routed if output else None
        report, omissions = run_backtest(
            given, playback, label_delay, interval, written, learns=learns, files=not live
        )
        note_intake(playback.outputs, playback.labels)
        stands = allow_partial or not omissions
        if output and stands:
            save(routed, output)
    if page and stands:
        write_bytes(page, backtest_page(report, traffic.outputs.name).encode(errors="replace"))
    if as_json:
        say_json(report)
    else:
        print_backtest(report)
    # On a topic, what cannot be read is already a dead letter.
    rejected = sum(each.dropped[Dropped.REJECTED] for each in (playback.outputs, playback.labels))
    refuse_omissions(omissions, allow_partial=allow_partial, bad_rows=0 if live else rejected)
