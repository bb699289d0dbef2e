"""Runs `backtest`: plays the traffic, writes the routed messages, and gathers the report."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import compress, repeat
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import Any, BinaryIO

from taxoroute.cli.views.intake import warn
from taxoroute.errors import TaxorouteError
from taxoroute.messages import Rank, RoutedEncoder
from taxoroute.messages.decided import decide_all
from taxoroute.policy import Policy
from taxoroute.policy.thresholds import thresholds_of
from taxoroute.prose import counted
from taxoroute.traffic.intake import omissions
from taxoroute.traffic.playback import Playback
from taxoroute.tuner.backtest import Backtest
from taxoroute.tuner.comparison import Comparison
from taxoroute.tuning.holding.controller import LEAST_LABELS
from taxoroute.tuning.label_ranks import best_rank


def run_backtest(
    fixed: Policy,
    playback: Playback,
    delay: int,
    interval: int,
    routed: BinaryIO | None,
    *,
    files: bool,
) -> tuple[dict[str, Any], list[str]]:
    """The report, and the reasons why it may stand for little of the input."""
    with closing(Backtest(fixed, label_delays=repeat(delay), interval=interval)) as backtest:
        first = backtest.policy
        # Which rank has enough labels is known only at the end.
        comparisons: defaultdict[Rank, Comparison] = defaultdict(lambda: Comparison(first))
        for played in playback.play(interval):
            policy, held = backtest.route(played.outputs, played.labels, played.provenances)
            alone = decide_all(fixed, played.outputs)
            for rank in playback.ranks or [Rank.TRUSTED]:
                comparisons[rank].add(alone, held, played.labels_up_to(rank), backtest.outputs)
            if routed is not None:
                live = (not policy.judge.is_shadowed(model) for model in held.models)
                messages = RoutedEncoder(policy).encode(held, played.sources)
                routed.writelines(message + b"\n" for message in compress(messages, live))
    worst = max(+playback.used_by_rank or playback.ranks or [Rank.TRUSTED])
    rank = min(best_rank(playback.used_by_rank, LEAST_LABELS), worst)
    if not rank.is_fair:
        untrusted = playback.untrusted
        warn(f"the real error may be higher, as {untrusted.fault}. To see it, {untrusted.remedy}.")
    models = comparisons[rank].report()
    standing = {each.series: {"summary": each.summary()} for each in backtest.reviews}
    report = {
        "policy": fixed.id,
        "outputs": backtest.outputs,
        "label_delay": delay,
        "label_rank": int(rank),
        "audit_labels": backtest.labels_sent,
        "models": {name: figures | standing[name] for name, figures in models.items()},
        "policies": [
            {
                "after": move.timestamp,
                "policy": move.policy_id,
                "note": move.note,
                "thresholds": {name: thresholds_of(move.document(), name) for name in models},
            }
            for move in backtest.moves
        ],
        "rows": {"outputs": playback.outputs.to_data(), "labels": playback.labels.to_data()},
    }
    found = omissions(playback.outputs, playback.labels, same_period=files)
    return report, found or list(_nothing_to_show(backtest, compared=bool(models)))


def _nothing_to_show(backtest: Backtest, *, compared: bool) -> Iterator[str]:
    few = (
        f"{counted(backtest.labels_sent, 'label')} of audited outputs came in time, and the tuner "
        f"goes by no fewer than {LEAST_LABELS}. Give it more traffic, a higher `audit_rate` or a "
        "shorter --label-delay"
    )
    if not compared:
        yield "no output is from a model whose budget is held. Check `input.model` and `models`"
    elif not backtest.labels_sent:
        yield few
    elif backtest.labels_sent < LEAST_LABELS:
        warn(f"only {few}.")


@contextmanager
def spool() -> Iterator[BinaryIO]:
    """For the routed messages, so that a run that fails leaves an earlier run's file as it was."""
    try:
        with TemporaryFile() as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TaxorouteError(
            f"cannot write a temporary file: {error.strerror}. Make room, or set TMPDIR"
        ) from error


def save(routed: BinaryIO, path: Path) -> None:
    routed.seek(0)
    try:
        with path.open("wb") as file:
            copyfileobj(routed, file)
    except OSError as error:
        raise TaxorouteError(f"cannot write {path}: {error.strerror}.") from error
