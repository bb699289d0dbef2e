"""Choosing the loosest thresholds that the budgets allow."""

from functools import partial
from typing import NamedTuple

import numpy as np

from taxoroute.evaluation import Ratio
from taxoroute.hierarchy.arrays import Floats
from taxoroute.policy.budgets import ALL, BudgetGroup, departments_interact
from taxoroute.tuning.goal import Goal
from taxoroute.tuning.groups import OTHERS, Sweep, claim, of_group, of_groups, title
from taxoroute.tuning.leaning_threshold import is_shown_over, leaning_threshold
from taxoroute.tuning.learn_then_test import CANDIDATES, best_start, loosest_certified, passes
from taxoroute.tuning.shortfall import NotCertifiedError, Shortfall
from taxoroute.tuning.trial import Counts, Trial


class Choice(NamedTuple):
    thresholds: Floats
    """By department."""
    leaning: dict[int, Shortfall]
    """By place, the departments that are not certified, and lean on the pooled labels."""


def choose_thresholds(fitting: Trial, certifying: Trial, kept: Floats, goal: Goal) -> Choice:
    """A threshold for each department, tested together with the owner's `kept` ones, by place.

    The fitting rows only say where to start. Raises `NotCertifiedError`.
    """
    groups = _groups_to_test(fitting, certifying, kept, goal)
    interact = departments_interact(fitting.tree, fitting.model.spec.rule)
    # One search for all needs no correction: it errs only if the group that is over passes.
    together = goal.is_pooled or (interact and not goal.departments)
    # Otherwise each group has a search, and where all must agree on a threshold, one in each way.
    searches = 1 if together else len(groups) * (2 if interact else 1)
    seen, tested = Sweep(fitting, kept, goal), Sweep(certifying, kept, goal)
    search = _Search(seen, tested, goal, risk=(1 - goal.confidence) / searches)
    if together:
        if (shared := search.loosest(groups, groups[0].max_error)) is None:
            raise search.refusal(groups)
        return Choice(np.full(len(seen.departments), shared), {})

    found = [search.loosest([group], group.max_error) for group in groups]
    leaning = [group for group, own in zip(groups, found, strict=True) if own is None]
    # A department that the model never scores stays shut to all but certainty.
    chosen, failed = np.ones(len(seen.departments)), []
    for group, own in zip(groups, found, strict=True):
        # Others' labels may tighten a department, and never loosen it.
        present = fitting.model.thresholds[np.isin(fitting.tree.department, group.departments)]
        if (threshold := search.lean(group, float(present.min())) if own is None else own) is None:
            failed.append(group)
        else:
            chosen[np.subtract(group.departments, 1)] = threshold
    if interact and not failed:
        chosen[:] = shared = max(float(chosen[group.departments[0] - 1]) for group in groups)
        leaning = [g for g in groups if g in leaning or not search.holds_up_to(g, shared)]
        failed = [group for group in leaning if not search.may_lean_at(group, shared)]
    if failed:
        raise search.refusal(failed)
    return Choice(chosen, {group.departments[0]: search.shortfall(group) for group in leaning})


def _groups_to_test(
    fitting: Trial, certifying: Trial, kept: Floats, goal: Goal
) -> list[BudgetGroup]:
    """A group that is never routed to makes no mistakes, and so takes no share of the risk."""
    tree, names = fitting.tree, fitting.model.names
    scored_nodes = np.union1d(fitting.sample.nodes, certifying.sample.nodes)
    scored = set(tree.department[tree.spread(scored_nodes)[1]].tolist())
    # The owner of a budget of its own is told that no label bears on it.
    scored |= set(map(names.require, goal.departments))
    in_reach = np.flatnonzero(kept <= 1)
    # Only `descend` must pass the department's own node on its way to those beneath.
    entries = in_reach if fitting.model.spec.rule == "descend" else tree.department[in_reach]
    reached, groups = scored.intersection(entries.tolist()), goal.groups(names)
    return [group for group in groups if reached.intersection(group.departments)] or groups


class _Search:
    """The tests of one sample, each at this `risk`."""

    def __init__(self, seen: Sweep, tested: Sweep, goal: Goal, risk: float) -> None:
        self._seen, self._tested, self._goal, self._risk = seen, tested, goal, risk
        self._table = seen.table()
        self._own = set(map(seen.trial.model.names.require, goal.departments))
        self._labels = len(seen.trial.sample) + len(tested.trial.sample)

    def loosest(self, groups: list[BudgetGroup], max_error: float) -> float | None:
        """The loosest threshold that is certified in all of these groups at once."""
        start = best_start(of_groups(self._table, groups), max_error)
        return loosest_certified(
            lambda at: of_groups(self._tested.at(at), groups), start, max_error, self._risk
        )

    def holds_up_to(self, group: BudgetGroup, threshold: float) -> bool:
        """Whether a group that passed at its start also does at each stricter one, up to this."""
        start = best_start(of_group(self._table, group), group.max_error)
        return all(
            passes(of_group(self._tested.at(candidate), group), group.max_error, self._risk)
            for candidate in CANDIDATES[(start < CANDIDATES) & (threshold >= CANDIDATES)].tolist()
        )

    def lean(self, group: BudgetGroup, at_least: float = 0) -> float | None:
        """The threshold of a department that could not be certified, if it may have one."""
        if not self._can_lean(group):
            return None
        budget = group.max_error
        pooled = self.loosest([BudgetGroup(ALL, self._seen.departments, budget)], budget)
        if pooled is None:
            return None
        least = max(pooled, at_least)
        return leaning_threshold(partial(self._error, group), least, budget, self._risk)

    def may_lean_at(self, group: BudgetGroup, threshold: float) -> bool:
        if (loosest := self.lean(group)) is None or loosest > threshold:
            return False
        return not is_shown_over(self._error(group, threshold), group.max_error, self._risk)

    def shortfall(self, group: BudgetGroup) -> Shortfall:
        counts = of_group(Counts(*np.add(self._table, self._tested.table())), group)
        share = (len(self._tested.trial.sample) or 1) / (self._labels or 1)
        return Shortfall.of(counts, group.max_error, self._risk, self._labels, share)

    def refusal(self, failed: list[BudgetGroup]) -> NotCertifiedError:
        goal, names = self._goal, self._seen.trial.model.names
        shortfalls = {self._heading(group): self.shortfall(group) for group in failed}
        flags = {"--department" if g.departments[0] in self._own else "--max-error" for g in failed}
        asked = claim(goal, goal.groups(names))
        return NotCertifiedError(asked, self._labels, shortfalls, " and ".join(sorted(flags)))

    def _heading(self, group: BudgetGroup) -> str | None:
        if self._goal.is_pooled:
            return None
        return title(group) if len(group.departments) == 1 else OTHERS.capitalize()

    def _can_lean(self, group: BudgetGroup) -> bool:
        """Without budgets of their own, departments are certified or refused."""
        alone = group.departments[0] in self._own or (self._goal.per_department and bool(self._own))
        return alone and not self.shortfall(group).hopeless

    def _error(self, group: BudgetGroup, candidate: float) -> Ratio:
        """Over all the labels, or over those that certify, and are printed, if that is worse."""
        seen, tested = (of_group(each.at(candidate), group) for each in (self._seen, self._tested))
        judged, wrong = np.hstack([np.add(seen, tested), tested]).tolist()
        return max(map(Ratio, wrong, judged), key=lambda error: error.value or 0)
