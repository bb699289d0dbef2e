"""The flags of `tune`, some of which other commands share."""

from contextlib import suppress
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from taxoroute.settings import parse_duration

DEFAULT_PERIOD = timedelta(days=7), timedelta(days=1)
PERIOD_IS_FOR_TOPICS = (
    "--since and --settle choose among a topic's records. All of the file is used."
)
_LIVE = "From the live topics"


class Method(StrEnum):
    """Spelled out here, since `taxoroute.calibration` loads NumPy and `--help` must not."""

    AUTO = "auto"
    NONE = "none"
    TEMPERATURE = "temperature"
    PLATT = "platt"
    BETA = "beta"
    ISOTONIC = "isotonic"
    VENN_ABERS = "venn-abers"
    CROSS_VENN_ABERS = "cross-venn-abers"
    DIRICHLET = "dirichlet"


class ErrorKind(StrEnum):
    NODE = "node"
    DEPARTMENT = "department"


def _share(value: float) -> float:
    if not 0 < value < 1:
        raise typer.BadParameter("write a share between 0 and 1, such as 0.05 for 5%")
    return value


class OwnBudget(NamedTuple):
    name: str
    max_error: float


def own_budget(text: str) -> OwnBudget:
    """A name may have `=` in it, and a number never does."""
    name, _, number = text.rpartition("=")
    with suppress(ValueError):
        if name.strip() and 0 < float(number) < 1:
            return OwnBudget(name, float(number))
    raise typer.BadParameter(
        f"{text!r} is not NAME=ERROR, with a share between 0 and 1. For 1%, write Security=0.01",
        param_hint="--department",
    )


def check_source(
    file: Path | None,
    labels: Path | None,
    policy: Path | None,
    period: tuple[timedelta, timedelta],
    *,
    records: bool,
    live: bool,
) -> None:
    by_default = ", which is 1d unless set" if period[1] == DEFAULT_PERIOD[1] else ""
    faults = {
        "give FILE, --labels and --policy, or else --from-kafka": (
            not live and not (file and labels and policy)
        ),
        "--from-kafka takes no FILE, --labels or --records": live and (file or labels or records),
        "FILE and --labels cannot both be standard input": str(file) == str(labels) == "-",
        f"--since must be longer ago than --settle{by_default}": period[0] <= period[1],
    }
    if fault := next((text for text, found in faults.items() if found), None):
        raise typer.BadParameter(fault)


def age(text: str) -> timedelta:
    try:
        return timedelta(0) if text.rstrip("smhdw") == "0" else parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


Outputs = Annotated[
    Path | None, typer.Argument(metavar="FILE", help="The model's outputs, or - for stdin.")
]
Labels = Annotated[Path | None, typer.Option(help="Their true classes.")]
PolicyFile = Annotated[
    Path | None,
    typer.Option("--policy", help="The policy to tune. With --from-kafka, the one in force."),
]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", help="Where to write the tuned policy.")
]
MaxError = Annotated[
    float, typer.Option(callback=_share, help="The share of routed decisions that may be wrong.")
]
Confidence = Annotated[
    float, typer.Option(callback=_share, help="The chance that the budget really holds.")
]
Calibration = Annotated[
    Method,
    typer.Option(
        metavar="METHOD", help=f"One of {', '.join(Method)}. auto chooses by held-out results."
    ),
]
Error = Annotated[
    ErrorKind, typer.Option(help="Whether any wrong node counts, or only a wrong department.")
]
PerDepartment = Annotated[
    bool, typer.Option("--per-department", help="Keep the budget in every department.")
]
Departments = Annotated[
    list[str] | None,
    typer.Option(
        "--department",
        metavar="NAME=ERROR",
        help="A department's own budget. Repeat it for more. --max-error is then for the others.",
    ),
]
ModelName = Annotated[str, typer.Option(metavar="NAME", help="The model to tune.")]
Seed = Annotated[int, typer.Option(min=0, help="Of the split into fitting and certifying rows.")]
FromKafka = Annotated[
    bool,
    typer.Option("--from-kafka", help="Read outputs and labels from there.", rich_help_panel=_LIVE),
]
Since = Annotated[
    timedelta,
    typer.Option(
        parser=age, metavar="AGE", help="Use outputs newer than this.", rich_help_panel=_LIVE
    ),
]
Settle = Annotated[
    timedelta,
    typer.Option(
        parser=age,
        metavar="AGE",
        help="Use outputs older than this, so that slow labels are in.",
        rich_help_panel=_LIVE,
    ),
]
Publish = Annotated[
    bool, typer.Option("--publish", help="Put the tuned policy in force.", rich_help_panel=_LIVE)
]
AllowCoverageDrop = Annotated[
    bool,
    typer.Option(
        "--allow-coverage-drop",
        help="Publish even if coverage falls by over 10 points.",
        rich_help_panel=_LIVE,
    ),
]
AllowShift = Annotated[
    bool,
    typer.Option(
        "--allow-shift",
        help="Certify even if the traffic changed within the period.",
        rich_help_panel=_LIVE,
    ),
]
