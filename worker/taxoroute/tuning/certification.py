"""Certifying one budget's thresholds, on the labelled outputs that are under that budget."""

from typing import NamedTuple, Self

import numpy as np

from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.arrays import Floats, Ints
from taxoroute.policy import Policy
from taxoroute.prose import percent
from taxoroute.tuning.coverage_floor import require_coverage
from taxoroute.tuning.goal import Goal
from taxoroute.tuning.groups import of_groups, title
from taxoroute.tuning.sample import Sample
from taxoroute.tuning.shortfall import NotCertifiedError
from taxoroute.tuning.thresholds import Choice, choose_thresholds
from taxoroute.tuning.trial import Trial


class UnplacedLabelsError(TaxorouteError):
    """What could be certified is only a remnant of the labelled traffic."""


class Trials(NamedTuple):
    """One calibration, on each part of the labelled outputs."""

    guide: Trial
    """Those that fitted it. They only say where to start."""
    placed: Trial
    """The others."""
    unplaced: Trial
    """Those whose labels the taxonomy lacks."""
    proof: Trial
    """`placed`, with as large a share of the `unplaced`."""

    def by_thresholds(self, policy: Policy) -> dict[str, Self]:
        """By the series whose thresholds an output goes by. What `to` decides is in none."""
        own = self.guide.model.series
        if not policy.overrides:
            return {own: self}
        positions: dict[str, list[int]] = {own: [0]}
        for each in policy.overrides:
            is_apart = each.has_own_thresholds
            if each.sets_limits:
                positions.setdefault(each.series if is_apart else own, []).append(each.position)
        limits = [_limits_winners(policy, trial) for trial in self]
        return {
            series: type(self)._make(
                _limited(policy, *each, of) for each in zip(self, limits, strict=True)
            )
            for series, of in positions.items()
        }

    def in_effect(self, choice: Choice, kept: Floats) -> Floats:
        """By place."""
        return np.asarray(np.maximum(choice.thresholds[self.proof.tree.department - 1], kept))

    def certify(self, kept: Floats, goal: Goal, min_coverage: float | None) -> Choice:
        """`kept` are the owner's thresholds, by place. It raises as `tune` does."""

        def coverage(choice: Choice) -> float:
            return float((self.proof.decide(self.in_effect(choice, kept)).place != ROOT).mean())

        def coverage_under(goal: Goal) -> float:
            try:
                return coverage(self.certify(kept, goal, None))
            except (NotCertifiedError, UnplacedLabelsError):
                return 0

        if self.unplaced.sample:
            alone = choose_thresholds(self.guide, self.placed, kept, goal)
            self._refuse_remnant(self.in_effect(alone, kept), goal)
        choice = choose_thresholds(self.guide, self.proof, kept, goal)
        if min_coverage:
            require_coverage(coverage(choice), min_coverage, goal, coverage_under)
        return choice

    def _refuse_remnant(self, thresholds: Floats, goal: Goal) -> None:
        groups, trials = (
            goal.groups(self.proof.model.names),
            (self.guide, self.placed, self.unplaced),
        )
        counts = [of_groups(each.counts(thresholds, goal.error), groups) for each in trials]
        judged, wrong = np.sum(counts, axis=0)
        error = wrong / np.maximum(judged, 1)
        excess = np.where(counts[-1].judged > 0, error - [group.max_error for group in groups], 0)
        if excess[worst := int(excess.argmax())] > 0:
            where = "" if goal.is_pooled else f" in {title(groups[worst])}"
            count = len(self.unplaced.sample)
            labels = "1 label names a class" if count == 1 else f"{count:,} labels name classes"
            raise UnplacedLabelsError(
                f"{labels} that the taxonomy lacks. If their "
                f"outputs are mistakes, the {goal.figure}{where} is {percent(error[worst])}, "
                "which is over the budget"
            )


def _limits_winners(policy: Policy, trial: Trial) -> Ints:
    """For each row, the position of the override that sets its limits, 0, or -1 under `to`."""
    table, matches = policy.override_table, trial.sample.matches
    found, first = [np.empty(0, np.intp)], 0
    for part in trial.probabilities:
        assert matches is not None
        fields = matches[first : (first := first + len(part.rows))]
        met = table.with_probabilities(fields, part, is_stopped=trial.model.is_stopped)
        nodes = table.node_winners(met)
        found.append(np.where(nodes, -1, table.limits_winners(met, nodes)))
    return np.concatenate(found)


def _limited(policy: Policy, trial: Trial, winners: Ints, positions: list[int]) -> Trial:
    """The rows whose limits are set at these positions, under the thresholds of the first."""
    sample, depths = Sample([], []), []
    models = [policy.limited(trial.model, policy.override_at(each)) for each in positions]
    for position, model in zip(positions, models, strict=True):
        sample += (own := trial.sample.select(winners == position))
        depths += [model.max_depth] * len(own.groups)
    return Trial(models[0], sample, depths)
