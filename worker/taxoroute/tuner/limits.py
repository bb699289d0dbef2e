"""Under which of today's budgets a decision falls, given the overrides that took effect on it."""

from functools import lru_cache
from typing import NamedTuple

from taxoroute.policy import Policy
from taxoroute.policy.history import History
from taxoroute.policy.override_spec import override_of
from taxoroute.tuner.store import AuditedDecision

_ANSWERS_KEPT = 4096


class Limits(NamedTuple):
    series: str | None
    """Whose thresholds it goes by: its model's, or those of an override with a budget.

    No tuner moves those of one without, and no other ticket is made to pay for them.
    """
    max_depth: int | None
    is_as_deep: bool
    """Whether the override gave that same depth when the router recorded its choices."""


class LimitsToday:
    def __init__(self, today: Policy, history: History) -> None:
        self._today, self._history = today, history
        self._by_name = {each.name: each for each in today.overrides if each.sets_limits}
        self.under = lru_cache(_ANSWERS_KEPT)(self._find)
        """By the id of the policy that decided, the model, and the position of the override."""

    def of(self, id_: str, decision: AuditedDecision) -> Limits | None:
        """None if it is under no budget: `to` decided, or an override's ticket went by another."""
        node, position, _ = decision.overrides or (0, 0, 0)
        if node or (position and not self._history.knows(decision.policy)):
            return None
        limits = self.under(decision.policy, decision.model, position)
        return (
            None if override_of(limits.series or "") and self.is_shadow(id_, decision) else limits
        )

    def is_shadow(self, id_: str, decision: AuditedDecision) -> bool:
        return self._history.judge(decision.policy).is_shadowed(decision.model, id_)

    def _find(self, policy: str, name: str, position: int) -> Limits:
        then = self._history.document(policy)["overrides"][position - 1] if position else {}
        override, model = self._by_name.get(then.get("name", "")), self._today.model(name)
        series: str | None = model.series
        if override and override.has_own_thresholds:
            series = override.series if override.spec.budget else None
        return Limits(
            series,
            self._today.limited(model, override).max_depth,
            then.get("max_depth") == (override and override.spec.max_depth),
        )
