"""Where `tune` refuses: a budget for no department, a remnant of its input, changed traffic."""

import time

import numpy as np
import typer

from taxoroute.cli.tune_flags import Method, OwnBudget
from taxoroute.cli.views.intake import note, note_intake, refuse_omissions, warn
from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy.arrays import Bools
from taxoroute.messages import Rank
from taxoroute.policy import Policy
from taxoroute.policy.budgets import budget_groups
from taxoroute.policy.tree_map import too_many_leaves
from taxoroute.prose import counted, moment, percent
from taxoroute.traffic.intake import omissions
from taxoroute.traffic.sample import Drawn
from taxoroute.tuning import Goal, NotCertifiedError, Tuning, UnplacedLabelsError, tune
from taxoroute.tuning.holding.controller import LEAST_LABELS
from taxoroute.tuning.leaning_threshold import fewest_decisions
from taxoroute.tuning.shift import Shift, last_shift

_UNITS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000}
_LOST_TO_ROUNDING = 0.05
# Some labels fit the calibrator, some are of triage, and some show mistakes.
_LABELS_PER_DECISION = 4


def by_department(budgets: list[OwnBudget], policy: Policy) -> dict[str, float]:
    """Refuse a name that is no department's, and two budgets for one."""
    found: dict[str, float] = {}
    try:
        for name, max_error in budgets:
            budget_groups(policy.names, max_error, {name: max_error}, per_department=False)
            if (key := policy.tree.key(policy.names.require(name))) in found:
                raise ValueError(f"{key!r} is given two budgets. Keep one")
            found[key] = max_error
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--department") from None
    return found


def check_method(calibration: str, policy: Policy) -> None:
    """Before any traffic is read."""
    if calibration == Method.DIRICHLET and (excess := too_many_leaves(policy.tree)):
        raise TaxorouteError(f"{excess}. Use --calibration auto")


def enough_blind_labels(goal: Goal) -> int:
    """It is fixed beforehand: a second try on other labels would weaken the guarantee."""
    fewest = fewest_decisions(goal.max_error, 1 - goal.confidence)
    return max(LEAST_LABELS, _LABELS_PER_DECISION * fewest)


def check_intake(drawn: Drawn, *, same_period: bool, allow_partial: bool) -> None:
    note_intake(drawn.outputs, drawn.labels)
    found = omissions(drawn.outputs, drawn.labels, same_period=same_period)
    if saw_route := drawn.tickets[Rank.SAW_ROUTE]:
        text = (
            f"{counted(saw_route, 'label')} cannot help to certify, as {drawn.untrusted.fault}. "
            f"For fair labels, {drawn.untrusted.remedy}"
        )
        if not (drawn.sample or drawn.unplaced):
            raise TaxorouteError(f"not certified: {text}")
        note(text)
    if drawn.rank is Rank.BLIND and (trusted := drawn.tickets[Rank.TRUSTED]):
        blind = counted(drawn.tickets[Rank.BLIND], "blind label")
        note(f"going by the {blind} alone, which outrank the {trusted:,} that are only trusted")
    if not drawn.sample:
        causes = ". Also, ".join(found) or "there are no labels to tune on. Label a fair sample"
        raise TaxorouteError(causes)
    refuse_omissions(found, allow_partial=allow_partial)
    if drawn.bias:
        warn(f"{drawn.bias}.")


def tune_steady_traffic(
    policy: Policy,
    drawn: Drawn,
    goal: Goal,
    *,
    model: str,
    calibration: str,
    seed: int,
    live: bool,
    allow_shift: bool,
) -> Tuning:
    """A file's order may not be that of time, so a shift within a file is only a warning."""

    sample, unplaced = drawn.sample, drawn.unplaced

    def check_steady(under: Policy, rows: Bools, *, refuse: bool) -> None:
        # As mistakes, since a class that is new to the traffic is a change too.
        times = np.concatenate([drawn.timestamps, drawn.unplaced_timestamps])
        rows = np.append(rows, np.ones(len(unplaced), np.bool_))
        if shift := last_shift(under.model(model), sample + unplaced, times, goal, rows):
            finding = _on_topics(shift, int(times.max())) if live else _in_a_file(shift)
            if refuse:
                raise TaxorouteError(
                    f"not certified, as {finding}. If the whole period is like what is to come, "
                    "add --allow-shift"
                )
            warn(f"{finding}.")

    try:
        tuned = tune(
            policy, sample, goal, model=model, calibration=calibration, seed=seed, unplaced=unplaced
        )
    except NotCertifiedError:
        check_steady(policy, np.ones(len(sample), np.bool_), refuse=False)
        if unplaced:
            warn(
                f"the taxonomy lacks the label of {counted(len(unplaced), 'output')}, so they "
                f"cannot help to certify. {_unknown_names(drawn)}."
            )
        raise
    except UnplacedLabelsError as error:
        raise TaxorouteError(f"not certified: {error}. {_unknown_names(drawn)}") from None
    check_steady(tuned.policy, ~tuned.memorised, refuse=live and not allow_shift)
    if unplaced:
        warn(
            f"{counted(len(unplaced), 'output')} with a label that the taxonomy lacks had to be "
            f"certified as mistakes. {_unknown_names(drawn)}."
        )
    return tuned


def _unknown_names(drawn: Drawn) -> str:
    return (
        f"The commonest are {drawn.labels.commonest_unknown()}. Give each a new node, or add it to "
        '`aliases`, or to `out_of_scope` if it means "none of these"'
    )


def _on_topics(shift: Shift, newest: int) -> str:
    return (
        f"the traffic changed by {moment(shift.since)}: {_change(shift)}. To tune on the "
        f"{counted(shift.rows_since, 'labelled output')} since then, repeat with --since "
        f"{since_flag(shift, newest, round(time.time() * 1000))}"
    )


def _in_a_file(shift: Shift) -> str:
    return (
        f"the outputs change by line {shift.since:,}: {_change(shift)}. If the file is in order of "
        "time, the budget may not hold for what is to come. Then leave out the outputs above that "
        "line, or use --from-kafka with --since"
    )


def _change(shift: Shift) -> str:
    return f"the {shift.figure} went from {percent(shift.earlier)} to {percent(shift.later)}"


def since_flag(shift: Shift, newest: int, now: int) -> str:
    """The roundest --since that leaves out all before the shift, and little after it."""
    # From the middle of a pause in the traffic, so that it still serves a while later.
    most = now - (shift.until + shift.since) // 2
    least = now - shift.since - _LOST_TO_ROUNDING * (newest - shift.since)
    for unit, length in _UNITS.items():
        if (count := most // length) > 0 and count * length > least:
            return f"{count}{unit}"
    return f"{max(most, 1) / 1000}s"
