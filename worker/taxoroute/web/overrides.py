"""The overrides of the policy in force, each with its figures and the check of its budget."""

from typing import NamedTuple

from taxoroute.evaluation import Ratio
from taxoroute.figures.budgets import BudgetCheck, ModelBudget
from taxoroute.figures.scorer_status import ScorerWindow
from taxoroute.policy import Policy
from taxoroute.policy.override_spec import override_series


class OverrideRow(NamedTuple):
    name: str
    coverage: Ratio
    error: Ratio
    check: BudgetCheck | None
    """Of its own budget. Where that has several parts, of one in the worst state."""


def override_rows(policy: Policy, scored: ScorerWindow) -> list[OverrideRow]:
    return [
        OverrideRow(
            name,
            scored.override_ratio(name, "coverage"),
            scored.override_ratio(name, "routed_error"),
            _check(policy, override_series(name), scored),
        )
        for name in policy.judge.overrides
    ]


def _check(policy: Policy, series: str, scored: ScorerWindow) -> BudgetCheck | None:
    if not policy.judge.budget(series):
        return None
    return ModelBudget.among(policy, series, scored.counts).worst()
