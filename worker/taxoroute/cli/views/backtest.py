"""What `backtest` prints."""

from taxoroute.cli.views.report import print_tables
from taxoroute.cli.views.text import say
from taxoroute.evaluation.reports import backtest_tables as tables
from taxoroute.evaluation.reports.tables import Report
from taxoroute.policy import DEFAULT_MODEL
from taxoroute.prose import counted


def print_backtest(report: Report) -> None:
    for name, model in report["models"].items():
        title = "" if list(report["models"]) == [DEFAULT_MODEL] else name
        print_tables(title, [tables.over_time(model), tables.departments(model)])
    print_tables("", [tables.policies(report)])
    labels, verb = counted(report["audit_labels"], "label"), "moved thresholds"
    if "triage_answers" in report:
        labels += f" and {counted(report['triage_answers'], 'triage answer')}"
        verb = "published"
    say(
        [
            f"The tuner got {labels}, each "
            f"{counted(report['label_delay'], 'output')} late, and {verb} "
            f"{counted(len(report['policies']), 'time')}.",
            *(model["summary"] for model in report["models"].values()),
        ]
    )
