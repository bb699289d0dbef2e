"""From the audit sample's labels to the loosest thresholds that hold a budget.

The controller has no memory of its own. It aims a little under the budget, by as much as its labels
leave in doubt, and leaves a threshold alone while the error is within a band below the budget.
"""

from bisect import bisect_left
from collections.abc import Sequence
from enum import StrEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from taxoroute.hierarchy.arrays import Floats, Ints
from taxoroute.hierarchy.thresholds import OUT_OF_REACH
from taxoroute.policy.budgets import BudgetGroup
from taxoroute.tuning.holding.answers import TriageAnswers
from taxoroute.tuning.holding.curves import ErrorCurve, labels_to_stand_alone, margin_among
from taxoroute.tuning.holding.evidence import Spans
from taxoroute.tuning.holding.windows import since_last_change
from taxoroute.tuning.learn_then_test import CANDIDATES

LEAST_LABELS = 200
GRID: Floats = np.append(CANDIDATES[::-1], OUT_OF_REACH)

# The error's distance from the budget, in standard errors.
AIM, _LOOSEN_BELOW, _ALIKE = -0.9, -2.1, 0.5
_FAR_ENOUGH = 0.85
"""Of the budget. On few labels the aim lies far lower, and tightening to it would overshoot."""
_PATIENT_MISTAKES = 30
_LEAST_GAIN = 0.6
"""In depth, over the root of the number of labels. A smaller gain is not worth a policy."""
_MISTAKES_REMEMBERED = 175
_FEWEST_REMEMBERED, _MOST_REMEMBERED = 2000, 20_000


class MoveReason(StrEnum):
    STEADY = "steady"
    OVER_BUDGET = "over_budget"
    ROOM_TO_SPARE = "room_to_spare"
    UNDER_MIN_COVERAGE = "under_min_coverage"


class Advice(NamedTuple):
    """For one budget group."""

    threshold: float
    reason: MoveReason
    judged: int
    wrong: int
    """The group's own labelled decisions under the present threshold, or a new calibration's."""
    error: float | None
    size: float
    """The error under the present threshold, and how many labels that is worth."""
    leans: bool
    """It has so few labels that the pooled ones weigh more than its own."""
    unreachable: bool
    """The budget takes routing nothing, or less than `min_coverage`."""


class Situation(NamedTuple):
    groups: Sequence[BudgetGroup]
    thresholds: Floats
    tightened_at: Ints
    """By group. To loosen it takes labels of outputs that were decided after this."""
    may_loosen: bool
    min_coverage: float = 0
    move_as_one: bool = False
    answers: TriageAnswers | None = None
    margin: float = 0
    """In standard errors, how much further under the budget to keep."""
    recalibrated: bool = False
    """The labels are judged under a new calibration, which the thresholds were not chosen for."""


def labels_remembered(groups: Sequence[BudgetGroup]) -> int:
    """Enough to know each error to within a tenth of its budget. More would lag a slow drift."""
    wanted = sum(_MISTAKES_REMEMBERED / max(group.max_error, 1e-4) for group in groups)
    return int(np.clip(wanted, _FEWEST_REMEMBERED, _MOST_REMEMBERED))


def advise(spans: Spans, situation: Situation) -> tuple[list[Advice], Spans]:
    """Advice for each group, and the labels that it rests on."""
    present = situation.thresholds
    grid = np.union1d(GRID, present)
    spans = since_last_change(spans, present[spans.group])
    pool = _Pool(situation.answers.beside(spans) if situation.answers else spans, grid, situation)
    advice = [pool.advise(number) for number in range(len(present))]
    if situation.move_as_one:
        strictest = max(advice, key=lambda each: each.threshold)
        advice = [
            each._replace(threshold=strictest.threshold, reason=strictest.reason) for each in advice
        ]
    if situation.min_coverage and spans.label_count >= LEAST_LABELS:
        advice = _keeping_coverage(advice, spans, grid, situation)
    return advice, spans


def thresholds_in(advice: list[Advice]) -> Floats:
    return np.array([each.threshold for each in advice])


def coverage(spans: Spans, thresholds: Floats) -> float:
    return int(_routed(spans, thresholds).sum()) / max(spans.label_count, 1)


def keeps_budgets(spans: Spans, thresholds: Floats, groups: list[BudgetGroup]) -> bool:
    """Whether there are enough of these labels, and they show no budget to be broken."""
    judged = spans.at(thresholds[spans.group]) & ~spans.labels & spans.judged
    labels, wrong = (
        np.bincount(spans.group[rows], minlength=len(groups))
        for rows in (judged, judged & spans.wrong)
    )
    limits = np.array([each.max_error for each in groups])
    return bool(labels.sum() >= LEAST_LABELS and (wrong <= limits * labels).all())


def _routed(spans: Spans, thresholds: Floats) -> Ints:
    """By group."""
    routed = spans.at(thresholds[spans.group]) & ~spans.labels
    return np.bincount(spans.group[routed], minlength=len(thresholds))


class _Pool:
    """The labels of all groups."""

    def __init__(self, spans: Spans, grid: Floats, situation: Situation) -> None:
        self._spans, self._grid, self._situation = spans, grid, situation
        self._labels = spans.label_count
        self._enough = self._labels >= LEAST_LABELS
        self._order = np.argsort(spans.group, kind="stable")
        self._starts = spans.group[self._order].searchsorted(range(len(situation.groups) + 1))
        self._pooled = cache(self._pooled_curve)

    def advise(self, number: int) -> Advice:
        situation, grid = self._situation, self._grid
        budget, present = situation.groups[number].max_error, float(situation.thresholds[number])
        own = self._spans.take(self._order[self._starts[number] : self._starts[number + 1]])
        if several := len(situation.groups) > 1:
            own = since_last_change(own, present)

        margin = margin_among(len(situation.groups)) + situation.margin

        def curves(since: int | None = None) -> tuple[ErrorCurve, ErrorCurve]:
            """By the group's own labels, and leaning on those of all."""
            alone = _curve(own, grid, since)._replace(margin=margin)
            if not several:
                return alone, alone
            pooled = self._pooled(since)
            if situation.move_as_one:  # Else a group with nothing to gain would hold back the rest.
                alone = alone._replace(depth=pooled.depth)
            return alone, alone.leaning_on(pooled, budget)

        (alone, known), now = curves(), int(grid.searchsorted(present))
        since = int(situation.tightened_at[number])
        if situation.recalibrated:
            # A group with too few labels of its own keeps its number, if others' ask for no more.
            least = now if alone.size[0] < labels_to_stand_alone(budget) else 0
            now = max(least, *(_aimed_at(e, now, budget) for e in (alone, known, *curves(since))))
        # Others' labels may tighten a group, or hold it back. Only its own can loosen it.
        looser = max(_looser(each, now, budget) for each in (alone, known))
        choice, reason = now, MoveReason.STEADY
        if situation.recalibrated:
            looser = now
        elif self._enough and known.excess(budget)[now] > patience(known.size[now], budget):
            choice, reason = _tighter(known, now, budget), MoveReason.OVER_BUDGET
        elif self._enough and situation.may_loosen and looser < now:
            if (self._spans.labels & (self._spans.decided_at > since)).sum() >= LEAST_LABELS:
                choice = max(looser, *(_loosest(each, budget) for each in curves(since)))
            choice = choice if _gains(known, now, choice, self._labels) else now
            reason = MoveReason.ROOM_TO_SPARE
        own_labels = known.judged[0 if present > 1 else now]
        shut = self._enough and grid[choice] > 1
        return Advice(
            float(grid[choice]),
            MoveReason.STEADY if choice == now else reason,
            int(known.judged[now]),
            int(known.wrong[now]),
            float(known.error[now]) if known.size[now] else None,
            float(known.size[now]),
            leans=bool(several and own_labels < labels_to_stand_alone(budget)),
            unreachable=bool(shut and (choice > now or looser == now)),
        )

    def _pooled_curve(self, since: int | None) -> ErrorCurve:
        return _curve(self._spans, self._grid, since)


def _curve(spans: Spans, grid: Floats, since: int | None) -> ErrorCurve:
    return ErrorCurve.of(spans if since is None else spans.take(spans.decided_at > since), grid)


def _loosest(curve: ErrorCurve, budget: float, first: int = 0, enough: float = -1) -> int:
    """The loosest threshold from `first` on that meets the aim, or has an error under `enough`.

    Of several that decide alike it is the strictest. Failing all, it is the one out of reach.
    """
    meets = (curve.excess(budget) <= AIM) | (curve.error <= enough)
    # A handful of decisions without a mistake shows nothing.
    meets &= curve.size >= labels_to_stand_alone(budget)
    if not len(found := np.flatnonzero(meets[first:]) + first):
        return len(meets) - 1
    return int(found[curve.depth[found] == curve.depth[found[0]]][-1])


def _aimed_at(curve: ErrorCurve, now: int, budget: float) -> int:
    """Where no threshold is seen to meet the aim, the present one is treated as at any review."""
    if (choice := _loosest(curve, budget)) < len(curve.size) - 1:
        return choice
    if curve.excess(budget)[now] > patience(curve.size[now], budget):
        return _tighter(curve, now, budget)
    return now if curve.size[0] >= labels_to_stand_alone(budget) else 0


def _tighter(curve: ErrorCurve, now: int, budget: float) -> int:
    """Coverage is not halved at a stroke on labels that leave room for doubt."""
    choice = _loosest(curve, budget, now, enough=_FAR_ENOUGH * budget)
    excess = curve.excess(budget)[now:][curve.size[now:] >= curve.size[now] / 2]
    surely_over = excess.min() - curve.margin > 2 * patience(curve.size[now], budget)
    if choice < now + len(excess) or surely_over:
        return choice
    return now + int((excess <= excess.min() + _ALIKE).argmax())


def _looser(curve: ErrorCurve, now: int, budget: float) -> int:
    choice = _loosest(curve, budget)
    room = choice < now and curve.excess(budget)[choice : now + 1].min() <= _LOOSEN_BELOW
    return choice if room else now


def _gains(curve: ErrorCurve, now: int, choice: int, labels: int) -> bool:
    gain = curve.depth[choice] - curve.depth[now]
    return bool(gain > curve.depth[choice] * _LEAST_GAIN / labels**0.5)


def patience(labels: float, budget: float) -> float:
    """How many standard errors over the budget to bear: one on few labels, less on many."""
    return _PATIENT_MISTAKES / max(float(labels) * budget, _PATIENT_MISTAKES)


def _keeping_coverage(
    advice: list[Advice], spans: Spans, grid: Floats, situation: Situation
) -> list[Advice]:
    """Put one ceiling on all thresholds, the highest that leaves enough routed."""
    present, least = situation.thresholds, situation.min_coverage
    wanted = thresholds_in(advice)
    margin = (least * (1 - least) / spans.label_count) ** 0.5
    if coverage(spans, wanted) >= least:
        return advice
    short = situation.may_loosen and coverage(spans, present) < least

    def under(ceiling: float) -> Floats:
        return np.asarray(np.minimum(wanted, ceiling if short else np.maximum(present, ceiling)))

    highest = bisect_left(grid, True, key=lambda c: coverage(spans, under(c)) < least + margin) - 1
    chosen = under(grid[max(highest, 0)])
    if not short and abs(coverage(spans, present) - coverage(spans, chosen)) < 2 * margin:
        chosen = np.minimum(present, chosen)
    if not situation.move_as_one:
        # A group whose own labels show no gain in coverage would be loosened for nothing.
        unforced = np.minimum(present, wanted)
        gains = _routed(spans, chosen) > _routed(spans, unforced)
        chosen = np.where(gains, chosen, np.maximum(chosen, unforced))
    return [
        each
        if new == each.threshold
        else each._replace(
            threshold=new,
            reason=_reason(old, new),
            unreachable=each.reason == MoveReason.OVER_BUDGET or each.threshold > 1,
        )
        for each, old, new in zip(advice, present.tolist(), chosen.tolist(), strict=True)
    ]


def _reason(old: float, new: float) -> MoveReason:
    if new == old:
        return MoveReason.STEADY
    return MoveReason.OVER_BUDGET if new > old else MoveReason.UNDER_MIN_COVERAGE
