"""A worker's verdict on the budgets, from its status."""

from collections.abc import Iterable, Mapping
from typing import Any

from taxoroute.figures.recent_outputs import RecentOutputs
from taxoroute.figures.scorer_status import ScorerWindow
from taxoroute.figures.verdict import VERDICT_WINDOW, BudgetVerdict, judge_budgets
from taxoroute.policy import Policy


def worker_verdict(
    status: Mapping[str, Any],
    policy: Policy | None,
    window: str = VERDICT_WINDOW,
    models: Iterable[str] | None = None,
) -> BudgetVerdict:
    if policy is None:
        return BudgetVerdict([], "No policy is in force, so nothing is routed.")
    if scorer := status["stages"].get("scorer"):
        verdict = ScorerWindow(scorer, window).verdict(policy, models)
    else:
        verdict = judge_budgets(policy, {}, {}).with_caveat(
            "This worker runs no scorer. The console and `taxoroute mistakes` count every label."
        )
    return verdict.with_caveat(RecentOutputs(**status["recent_outputs"]).caveat)
