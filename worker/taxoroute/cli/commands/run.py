"""`taxoroute run`"""

import gc
import os
import signal
import sys
from contextlib import ExitStack, closing, suppress
from enum import StrEnum
from typing import Annotated

import typer

from taxoroute.cli.groups import app
from taxoroute.cli.settings_flags import with_settings
from taxoroute.cli.start_flag import METAVAR, TIME_HELP, parse_start
from taxoroute.errors import TaxorouteError
from taxoroute.settings import Settings


class WorkerRole(StrEnum):
    ALL = "all"
    ROUTER = "router"
    SCORER = "scorer"
    TUNER = "tuner"


@app.command()
@with_settings
def run(
    settings: Settings,
    role: Annotated[
        WorkerRole, typer.Option(envvar="TAXOROUTE_ROLE", help="The stages to run.")
    ] = WorkerRole.ALL,
    start: Annotated[
        str | None,
        typer.Option(
            envvar="TAXOROUTE_START",
            metavar=METAVAR,
            help=f"Where to begin an outputs topic that was never read. {TIME_HELP}",
        ),
    ] = None,
    processes: Annotated[
        int | None,
        typer.Option(
            envvar="TAXOROUTE_PROCESSES",
            min=1,
            max=2,
            help="With 2, the role `all` scores in a second process. That is the default on "
            "Linux with two cores or more.",
        ),
    ] = None,
) -> None:
    """Run the worker: route outputs, score labels, hold the budget, and serve metrics."""
    moment = None if start is None else parse_start(start)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        from taxoroute.app import Worker
        from taxoroute.kafka.cluster import Cluster

        scorer = None
        if role == WorkerRole.ALL and _process_count(processes) > 1:
            from taxoroute.scorer.process import ScorerProcess

            gc.freeze()  # Or a collection would copy the pages that the two share.
            scorer = stack.enter_context(closing(ScorerProcess(settings)))
        worker = Worker(Cluster(settings), role.value, moment, scorer)
        gc.freeze()  # The modules live for ever: no collection need look at them again.
        with suppress(KeyboardInterrupt), worker:
            worker.wait()
        stack.close()
        if worker.held_up:
            _abandon(worker.failure)
        worker.check()


def _process_count(asked: int | None) -> int:
    if sys.platform == "linux":
        return asked or len(os.sched_getaffinity(0))
    if asked == 2:  # macOS's own libraries are not safe after a fork.
        raise typer.BadParameter(
            "2 needs Linux. Run `--role router` and `--role scorer` side by side",
            param_hint="--processes",
        )
    return 1


def _abandon(failure: TaxorouteError | None) -> None:
    """Exit without the interpreter's clean-up, which would wait for Kafka's client as well."""
    if failure:
        print(f"error: {failure}", file=sys.stderr, flush=True)
    os._exit(1 if failure else 0)
