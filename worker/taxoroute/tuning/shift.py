"""Noticing that traffic changed within a sample, which is then no sample of what is to come."""

import math
from typing import NamedTuple

import numpy as np

from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.arrays import Bools, Floats, Ints
from taxoroute.policy import Model
from taxoroute.tuning.goal import Goal
from taxoroute.tuning.groups import title
from taxoroute.tuning.sample import Sample
from taxoroute.tuning.shares import likelihood_ratio, share
from taxoroute.tuning.trial import Trial

# Every run of these slices is compared with the rest, so an incident that ended is seen too.
_SLICES = 40
# Twice the log-likelihood ratio. Steady traffic reaches it in under one sample in a hundred.
_BEYOND_CHANCE = 21
# How far that figure may be from its best at the true time of a change.
_PLAUSIBLE = 7
_ERROR_RATIO = 1.5
_COVERAGE_GAP = 0.2
_BEST_GUESS = "error of the model's best guess"


class Shift(NamedTuple):
    figure: str
    earlier: float
    later: float
    """The figure just before the last change, and since."""
    until: int
    since: int
    """The timestamps of the last row that may precede the change, and of the next."""
    rows_since: int
    evidence: float


class _Series(NamedTuple):
    """A share over time: of the rows that are `counted`, those that are a `hit`."""

    figure: str
    counted: Bools
    hit: Bools
    least_gap: float
    least_ratio: float
    """A large sample shows differences that are too small to matter."""
    beyond_chance: float = _BEYOND_CHANCE


def last_shift(
    model: Model, sample: Sample, timestamps: Ints, goal: Goal, fair: Bools | None = None
) -> Shift | None:
    """The last time at which the model's error or coverage changed markedly, if it did.

    `fair` marks the rows to go by, where the model has learned the labels of the others.
    """
    order = np.argsort(timestamps, kind="stable")
    times, found = timestamps[order], None
    series = _series(Trial(model, sample), goal)
    if fair is not None:
        series = [
            each._replace(counted=each.counted & fair, hit=each.hit & fair) for each in series
        ]
    start = 0
    while changes := [
        change for each in series if (change := _change(each, order[start:], times[start:]))
    ]:
        found = max(changes, key=lambda change: change.evidence)
        start = len(order) - found.rows_since
    return found


def _series(trial: Trial, goal: Goal) -> list[_Series]:
    """Under strict thresholds a broken model routes little, so its best guess is judged too."""
    thresholds = trial.model.thresholds
    places, guesses = (trial.decide(each).place for each in (thresholds, 0 * thresholds))
    routed, every = places != ROOT, np.ones(len(places), np.bool_)
    wrong, bounds = routed & trial.wrong(places, goal.error), (goal.max_error / 2, _ERROR_RATIO)
    guessed_wrong = trial.wrong(guesses, goal.error)
    series = [
        _Series(goal.figure, routed, wrong, *bounds),
        _Series(_BEST_GUESS, every, guessed_wrong, *bounds),
        _Series("coverage", every, routed, _COVERAGE_GAP, 1),
    ]
    # A change that breaks one group's budget can drown in the figures of all.
    groups = [] if goal.is_pooled else goal.groups(trial.model.names)
    for group in groups:
        # Higher, so that all the groups together add few false alarms.
        bar = _BEYOND_CHANCE + 2 * math.log(2 * len(groups))
        for figure, decided, hit in (
            (goal.figure, places, wrong),
            (_BEST_GUESS, guesses, guessed_wrong),
        ):
            own = np.isin(trial.tree.department[decided], group.departments) & (decided != ROOT)
            name = f"{figure} in {title(group)}"
            series.append(_Series(name, own, own & hit, group.max_error / 2, _ERROR_RATIO, bar))
    return series


def _change(series: _Series, rows: Ints, times: Ints) -> Shift | None:
    """The last edge of the stretch of these rows that differs most from the others."""
    sums = np.pad(np.cumsum([series.counted[rows], series.hit[rows]], axis=1), ((0, 0), (1, 0)))
    if (begin := _start_of_odd_stretch(series, sums, times)) is None:
        return None
    # If the stretch shows no end, it lasts until now, and its start is the change.
    for first in (begin, 0):
        cuts = np.unique(np.searchsorted(times, times))
        cuts, since_first = cuts[cuts > first], sums - sums[:, [first]]
        evidence = likelihood_ratio(since_first[:, cuts], since_first[:, -1:])
        if evidence.max() >= _BEYOND_CHANCE - _PLAUSIBLE:
            break
    # Rather too late than too early, so that nothing from before the change is left in.
    likeliest, cut = cuts[evidence.argmax()], int(cuts[evidence >= evidence.max() - _PLAUSIBLE][-1])
    sides = np.stack([since_first[:, likeliest], sums[:, -1] - sums[:, likeliest]], axis=1)
    (earlier, later), (until, since) = share(sides).tolist(), times[cut - 1 : cut + 1].tolist()
    return Shift(series.figure, earlier, later, until, since, len(times) - cut, evidence.max())


def _start_of_odd_stretch(series: _Series, sums: Ints, times: Ints) -> int | None:
    """Rows of the same time are never parted."""
    quantiles = times[np.arange(_SLICES) * len(times) // _SLICES]
    edges = np.union1d(*(np.searchsorted(times, quantiles, side) for side in ("left", "right")))
    # A stretch that reaches the end is the rest of one that begins at the start.
    edges = edges[edges < len(times)]
    begins, ends = (edges[each] for each in np.triu_indices(len(edges), 1))
    evidence = _evidence(series, sums[:, ends] - sums[:, begins], sums[:, -1:])
    is_odd = evidence.max(initial=0) >= series.beyond_chance
    return int(begins[evidence.argmax()]) if is_odd else None


def _evidence(series: _Series, part: Ints, whole: Ints) -> Floats:
    low, high = np.sort([share(part), share(whole - part)], axis=0)
    matters = (high - low >= series.least_gap) & (high >= series.least_ratio * low)
    return np.where(matters, likelihood_ratio(part, whole), 0)
