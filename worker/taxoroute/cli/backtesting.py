"""Runs `backtest`: plays the traffic, writes the routed messages, and gathers the report."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import compress, repeat
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import numpy as np

from taxoroute.calibration import Dirichlet
from taxoroute.cli.views.intake import warn
from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy.arrays import Bools
from taxoroute.messages import Decided, Rank, RoutedEncoder
from taxoroute.messages.decided import decide_all
from taxoroute.policy import Policy
from taxoroute.policy.thresholds import thresholds_of
from taxoroute.prose import counted
from taxoroute.traffic.intake import omissions
from taxoroute.traffic.playback import Playback
from taxoroute.traffic.spool import SeenKeys
from taxoroute.tuner.backtest import Backtest, with_learning
from taxoroute.tuner.comparison import FIXED, HELD, LEARNING, Comparison
from taxoroute.tuning.holding.controller import LEAST_LABELS
from taxoroute.tuning.label_ranks import best_rank


def run_backtest(
    fixed: Policy,
    playback: Playback,
    delay: int,
    interval: int,
    routed: BinaryIO | None,
    *,
    learns: bool,
    files: bool,
) -> tuple[dict[str, Any], list[str]]:
    """The report, and the reasons why it may stand for little of the input.

    The routed messages and the policies are those of the last side.
    """
    tuned = {HELD: with_learning(fixed, learn=False)}
    if learns:
        tuned[LEARNING] = with_learning(fixed, learn=True)
    if any(isinstance(model.calibrator, Dirichlet) for model in fixed.models.values()):
        warn(
            "the policy's calibration does too well on any labels that it was fitted on. "
            "Give later traffic, or remove `calibration` from the policy."
        )
    sides = [FIXED, *tuned]
    # Which rank has enough labels is known only at the end.
    comparisons: defaultdict[Rank, Comparison] = defaultdict(
        lambda: Comparison(tuned[sides[-1]], sides)
    )
    with ExitStack() as stack:
        *_, backtest = backtests = [
            stack.enter_context(closing(Backtest(e, label_delays=repeat(delay), interval=interval)))
            for e in tuned.values()
        ]
        seen = [stack.enter_context(closing(SeenKeys())) for _ in sides]
        for played in playback.play(interval):
            turns = [e.route(played.outputs, played.labels, played.provenances) for e in backtests]
            decisions = [decide_all(fixed, played.outputs), *(each.decided for each in turns)]
            counting = list(zip(decisions, map(_no_repeats, decisions, seen), strict=True))
            for rank in playback.ranks or [Rank.TRUSTED]:
                comparisons[rank].add(counting, played.labels_up_to(rank), backtest.outputs)
            if routed is not None:
                policy, last = turns[-1]
                live = (~last.shadow | policy.shadow).tolist()
                messages = RoutedEncoder(policy).encode(last, played.sources)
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
        **({"triage_answers": backtest.answers_sent} if learns else {}),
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


def _no_repeats(decided: Decided, seen: SeenKeys) -> Bools:
    """As for the scorer, each node that a model sent an id to counts once."""
    keys = map(repr, zip(decided.ids, decided.models, decided.place.tolist(), strict=True))
    return np.array(seen.add(keys), np.bool_)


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
