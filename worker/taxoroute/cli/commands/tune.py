import typer

from taxoroute.cli import tune_flags as flags
from taxoroute.cli.file_flags import AllowPartial, RecordsFlag, TableFlags, with_table_flags
from taxoroute.cli.groups import app
from taxoroute.cli.publishing_flags import AllowUnrouted
from taxoroute.cli.settings_flags import with_settings
from taxoroute.errors import TaxorouteError
from taxoroute.settings import Settings


@app.command()
@with_settings
@with_table_flags
def tune(
    settings: Settings,
    table: TableFlags,
    max_error: flags.MaxError,
    file: flags.Outputs = None,
    labels: flags.Labels = None,
    policy: flags.PolicyFile = None,
    output: flags.Output = None,
    confidence: flags.Confidence = 0.9,
    calibration: flags.Calibration = flags.Method.AUTO,
    error: flags.Error = flags.ErrorKind.NODE,
    per_department: flags.PerDepartment = False,
    department: flags.Departments = None,
    model: flags.ModelName = "default",
    seed: flags.Seed = 0,
    records: RecordsFlag = False,
    from_kafka: flags.FromKafka = False,
    since: flags.Since = "7d",  # type: ignore[assignment]  # Typer parses defaults too
    settle: flags.Settle = "1d",  # type: ignore[assignment]
    publish: flags.Publish = False,
    allow_coverage_drop: flags.AllowCoverageDrop = False,
    allow_shift: flags.AllowShift = False,
    allow_partial: AllowPartial = False,
    allow_unrouted: AllowUnrouted = False,
) -> None:
    """Fit calibration and the most specific thresholds that keep an error budget."""
    flags.check_source(file, labels, policy, (since, settle), records=records, live=from_kafka)
    if publish and policy:
        raise typer.BadParameter(
            "--publish tunes the policy in force, so it needs --from-kafka and no --policy. "
            "Otherwise use -o, then `taxoroute policy publish`"
        )
    own_budgets = list(map(flags.own_budget, department or ()))

    from rich.console import Console

    from taxoroute.cli.tune_checks import (
        by_department,
        check_intake,
        check_method,
        enough_blind_labels,
        tune_steady_traffic,
    )
    from taxoroute.cli.tune_sources import recorded_traffic, write_policy
    from taxoroute.cli.views.tuning import summary
    from taxoroute.traffic.intake import Dropped
    from taxoroute.traffic.sample import draw_sample
    from taxoroute.tuning import Goal

    given, traffic, live = recorded_traffic(
        settings, file, labels, policy, (since, settle), table, enveloped=records
    )
    check_method(calibration.value, given)
    own = by_department(own_budgets, given)
    goal = Goal(max_error, confidence, error.value, per_department, own)
    goal = goal.with_budgets_of(given, model)
    drawn = draw_sample(given, model, traffic, enough_blind_labels(goal))
    check_intake(drawn, same_period=traffic.same_period, allow_partial=allow_partial)
    tuned = tune_steady_traffic(
        given,
        drawn,
        goal,
        model=model,
        calibration=calibration.value,
        seed=seed,
        live=live is not None,
        allow_shift=allow_shift,
    )
    Console().print(summary(tuned))
    if output:
        write_policy(tuned.policy, output, like=policy)
        print(f"Wrote policy {tuned.policy.id} to {output}.")
    if publish and live:
        if drawn.bias:
            raise TaxorouteError(
                "not published, as the labels are no fair sample. "
                "To publish all the same, use -o, then `taxoroute policy publish`"
            )
        live.publish(tuned, allow_coverage_drop=allow_coverage_drop, allow_unrouted=allow_unrouted)
    elif not output:
        print("Nothing was written: add -o FILE to keep this policy.")
    # On a topic, what cannot be read is already a dead letter.
    if not live and any(each.dropped[Dropped.REJECTED] for each in (drawn.outputs, drawn.labels)):
        raise typer.Exit(1)
