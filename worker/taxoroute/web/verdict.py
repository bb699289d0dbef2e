"""A worker's verdict on the budgets, from the status of its stages."""

from collections.abc import Iterable, Mapping
from typing import Any

from taxoroute.figures.budgets import VERDICT_WINDOW, BudgetVerdict, judge_budgets
from taxoroute.figures.recent_outputs import RecentOutputs
from taxoroute.figures.scorer_status import ScorerWindow
from taxoroute.policy import Policy


def outage(stages: Mapping[str, Any]) -> str | None:
    """Says so if the router turns most outputs into dead letters."""
    router = stages.get("router")
    return RecentOutputs(**router["recent_outputs"]).outage if router else None


def worker_verdict(
    stages: Mapping[str, Any],
    policy: Policy | None,
    window: str = VERDICT_WINDOW,
    models: Iterable[str] | None = None,
) -> BudgetVerdict:
    if policy is None:
        return BudgetVerdict([], "No policy is in force, so nothing is routed.")
    if scorer := stages.get("scorer"):
        verdict = ScorerWindow(scorer, window).verdict(policy, models)
    else:
        verdict = judge_budgets(policy, {}, {}).with_caveat(
            "This worker runs no scorer. The console and `taxoroute mistakes` count every label."
        )
    return verdict.with_caveat(outage(stages))
