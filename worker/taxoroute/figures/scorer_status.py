"""One window of a scorer's status, read back for the status page and the demo."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from taxoroute.evaluation import Ratio
from taxoroute.figures.counts import CountTree, count_trees
from taxoroute.figures.verdict import BudgetVerdict, judge_budgets
from taxoroute.policy import Policy


def share_caveat(ready: int, partitions: int) -> str | None:
    """Says so if a scorer has counted only some of the ledger's partitions."""
    if 0 < partitions == ready:
        return None
    return (
        f"This worker has counted {ready} of {partitions} ledger partitions. "
        "The console and `taxoroute mistakes` count them all."
    )


def _ratio(counts: Mapping[str, Any] | None, figure: str) -> Ratio:
    if counts is None:
        return Ratio(0, 0)
    parts = counts["figures"][figure]
    return Ratio(parts["numerator"], parts["denominator"])


class ScorerWindow:
    def __init__(self, status: Mapping[str, Any], window: str) -> None:
        in_window = status["recent"].get(window, status)
        self._nodes = [*in_window["nodes"], *in_window["budget_nodes"]]
        self._unknown_names = in_window["unknown_names"]
        self.labels: Mapping[str, int] = in_window["labels"]
        self.by_model: Mapping[str, Any] = status["windows"][window]
        self.by_override: Mapping[str, Any] = status["overrides"][window]
        self.partitions: int = status["ledger_partitions"]
        self.ready: int = sum(each["ready"] for each in status["partitions"])

    @property
    def is_whole(self) -> bool:
        return share_caveat(self.ready, self.partitions) is None

    @cached_property
    def counts(self) -> dict[str, CountTree]:
        """By model, and by the series that budgets need."""
        return count_trees(self._nodes)

    def ratio(self, model: str, figure: str) -> Ratio:
        return _ratio(self.by_model.get(model), figure)

    def override_ratio(self, name: str, figure: str) -> Ratio:
        return _ratio(self.by_override.get(name), figure)

    def verdict(self, policy: Policy, models: Iterable[str] | None = None) -> BudgetVerdict:
        verdict = judge_budgets(policy, self.counts, self._unknown_names, models)
        return verdict.with_caveat(share_caveat(self.ready, self.partitions))
