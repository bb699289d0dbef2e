"""Each override's figures, which are counted as a model's are."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from taxoroute.evaluation import Ratio
from taxoroute.figures.budgets import BudgetCheck, BudgetState, ModelBudget
from taxoroute.figures.counts import CountTree
from taxoroute.figures.key_cache import KeyCache, PolicyFamily
from taxoroute.figures.series import DELIVERED, is_by_rule
from taxoroute.hierarchy import ROOT
from taxoroute.ledger.join import Decision
from taxoroute.policy import DEFAULT_MODEL, Policy
from taxoroute.policy.override_spec import override_of, override_series

BY_RULE = override_series("")
"""The series of all that `to` decided and delivered. No override has an empty name."""


class OverviewKeys(KeyCache):
    """The scorer's, but with `BY_RULE`, `DELIVERED`, and each override's counts by department."""

    def series(self, family: PolicyFamily, decision: Decision) -> tuple[str, ...]:
        own = super().series(family, decision)
        if decision.is_shadow:
            return own
        own = (*own, BY_RULE) if is_by_rule(decision.overrides) else own
        return (*own, DELIVERED) if self.is_live(decision.policy) else own

    def _locate(
        self, family: PolicyFamily, series: str, place: int
    ) -> tuple[str, int, tuple[str, ...]]:
        department, depth, path = super()._locate(family, series, place)
        if place != ROOT and (series == DELIVERED or override_of(series) is not None):
            path = path[0], self.department(family, place)
        return department, depth, path


class OverrideFigures(NamedTuple):
    name: str
    coverage: Ratio
    check: BudgetCheck
    """For its error, which is of its own budget's kind or else of the policy's."""
    budget: BudgetCheck | None
    """Of its own, on the tickets whose limits it gave. Of several parts, the worst."""
    decides: bool
    is_gone: bool

    def urgency(self) -> tuple[bool, float]:
        """Sorts the worst first."""
        is_broken = self.budget is not None and self.budget.state == BudgetState.BROKEN
        return not is_broken, -self.check.error.numerator


def override_figures(
    policy: Policy, counts: Mapping[str, CountTree], departments: Mapping[str, CountTree]
) -> list[OverrideFigures]:
    """Those of the policy in its order, and then earlier ones that have counts.

    Both mappings are by series. `departments` is what the verdict goes by.
    """
    in_force = {each.series: each for each in policy.overrides}
    found = []
    for series in dict.fromkeys([*in_force, *sorted(counts.keys() - {BY_RULE})]):
        own, override = counts.get(series, CountTree()), in_force.get(series)
        has_budget = policy.judge.budget(series) is not None
        found.append(
            OverrideFigures(
                override_of(series) or "",
                Ratio(own.whole.routed, own.whole.decided),
                ModelBudget(policy, series if has_budget else DEFAULT_MODEL, own).check(own),
                ModelBudget.among(policy, series, departments).worst() if has_budget else None,
                decides=override is not None and override.to is not None,
                is_gone=override is None,
            )
        )
    return found


def within(counts: CountTree, is_wanted: Callable[[str], bool]) -> CountTree:
    """Only what went to some departments."""
    return CountTree(
        (path, key, amount)
        for path, own in counts.by_node.items()
        if path and is_wanted(path[0])
        for key, amount in own.items()
    )
