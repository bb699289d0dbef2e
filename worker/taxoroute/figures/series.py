"""The series that a decision counts in. All have the same keys, with the series as their `model`.

| series | its decisions |
|---|---|
| a model's | All of its answers, but for those that an override's `to` decides. |
| `apart_series` | Those of a model's that were decided under an override with a budget. |
| `override_series` | The delivered ones on which an override took effect. |
| `limits_series` | Those of an override's that were decided under its budget. |
| `DELIVERED` | All that reached a queue, by department. Only the console counts it. |

Only the first kind may be summed: the others count the same decisions again. An override's series
have `ANY_DEPARTMENT` in the place of every node, so their totals do not grow with the taxonomy.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

from taxoroute.figures.follow_ups import followed
from taxoroute.ledger.join import Decision, OverridePositions
from taxoroute.policy.judge import Judge
from taxoroute.policy.override_spec import override_series

ANY_DEPARTMENT = "(any)"
DELIVERED = "(delivered) "

_OVERRIDE, _LIMITS, _APART = override_series(""), "(limits) ", "(apart) "
# No figure has a shadow answer that `to` decided, but its label must still be counted as matched.
_UNDELIVERED = "(undelivered) "


def apart_series(model: str) -> str:
    return _APART + model


def limits_series(series: str) -> str:
    """Of an override's series."""
    return _LIMITS + series


def override_of_limits(series: str) -> str | None:
    """The override's series in a `limits_series`. None for any other."""
    return series.removeprefix(_LIMITS) if series.startswith(_LIMITS) else None


def is_model(series: str) -> bool:
    return not series.startswith((_OVERRIDE, _LIMITS, _APART, _UNDELIVERED, DELIVERED))


def is_of_override(series: str) -> bool:
    """Whether it spans all models, and tells no nodes apart."""
    return series.startswith((_OVERRIDE, _LIMITS, _UNDELIVERED, DELIVERED))


def is_for_budgets(series: str) -> bool:
    return series.startswith((_LIMITS, _APART))


def is_by_rule(winners: OverridePositions | None) -> bool:
    """Whether an override's `to` chose the node, and not the model."""
    return bool(winners and winners[0])


class OverrideSeries(NamedTuple):
    """All that counting needs to know of a policy's overrides."""

    series: tuple[str, ...]
    """In the policy's order."""
    budgeted: frozenset[str]
    by_department: frozenset[str]
    """The `limits_series` of the budgets that tell departments apart."""

    @classmethod
    def of(cls, judge: Judge) -> Self:
        series = tuple(map(override_series, judge.overrides))
        budgets = {each: budget for each in series if (budget := judge.budget(each))}
        divided = (each for each, own in budgets.items() if own.per_department or own.departments)
        return cls(series, frozenset(budgets), frozenset(map(limits_series, divided)))

    def counting(
        self, model: str, winners: OverridePositions | None, is_shadow: bool
    ) -> tuple[str, ...]:
        """Those of a decision, given its model's series."""
        if not winners:
            return (model,)
        found = [] if is_by_rule(winners) else [model]
        limits = self.series[winners[1] - 1] if winners[1] else ""
        if limits in self.budgeted:
            found.append(apart_series(model))
        if not is_shadow:
            found += (self.series[at - 1] for at in sorted(set(winners)) if at)
            found += [limits_series(limits)] if limits in self.budgeted else []
        return tuple(found) or (_UNDELIVERED,)


def follow_up_marks(
    oldest_first: Sequence[Decision],
    series: Sequence[Sequence[str]],
    departments: Sequence[str | None],
) -> list[dict[str, str]]:
    """For each of an id's decisions, its marks by series. Triage has no department."""
    marks: list[dict[str, str]] = [{} for _ in oldest_first]
    for name in {name for own in series for name in own}:
        is_pooled = is_of_override(name)
        routed = [
            (name if is_pooled else each.model, department) if department and name in own else None
            for each, own, department in zip(oldest_first, series, departments, strict=True)
        ]
        for own_marks, mark in zip(marks, followed(routed), strict=True):
            if mark:
                own_marks[name] = mark
    return marks
