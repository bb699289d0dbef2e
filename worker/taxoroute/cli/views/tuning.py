"""What `tune` prints."""

from collections.abc import Iterator, Mapping

from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from taxoroute.evaluation import Ratio
from taxoroute.hierarchy.thresholds import NEVER
from taxoroute.prose import percent, quoted
from taxoroute.tuning.groups import claim
from taxoroute.tuning.performance import Performance
from taxoroute.tuning.tuned_policy import Tuning

_FIGURES = {
    "routed_error": "Routed error",
    "department_error": "Department error",
    "coverage": "Coverage",
    "leaf_rate": "Leaf rate",
    "hR": "Hierarchical recall",
}
_MOST_NAMED = 12


def summary(tuning: Tuning) -> Group:
    table = Table(
        "",
        Column("Before", justify="right"),
        Column("After", justify="right"),
        box=None,
        padding=(0, 2),
    )
    sides = tuning.before, tuning.after
    for figure, title in _FIGURES.items():
        # Labels that name only departments can show mistakes, but no success.
        if figure != "routed_error" or tuning.inner_labels < tuning.certifying_rows:
            table.add_row(title, *(percent(side.report[figure], "-") for side in sides))
    table.add_row("Worst department", *map(_worst, sides))
    lines = [Text(line) for line in _choices(tuning)]
    budgets: list[Table | str] = [_budgets(tuning), ""] if tuning.goal.departments else []
    return Group(*_verdict(tuning), *lines, "", table, "", *budgets)


def _verdict(tuning: Tuning) -> Iterator[Text]:
    if tuning.certified:
        yield Text(f"Certified: {tuning.certified}.", "bold")
    for place, shortfall in tuning.leaning.items():
        name = tuning.policy.tree.name(place)
        yield Text(f"Not certified: {name}, as {shortfall.describe()}.", "bold")
    for override, goal, thresholds, error, coverage, doubt in tuning.overrides:
        asked = claim(goal, goal.groups(tuning.policy.names))
        lead = f"Not certified: the override {override.name!r}, as {doubt}."
        yield Text(
            lead if doubt else f"Certified for the override {override.name!r}: {asked}.", "bold"
        )
        chosen = " to ".join(dict.fromkeys(map(_threshold, (thresholds.min(), thresholds.max()))))
        yield Text(
            f"Its threshold is {chosen}, its error {_error(error)} and its coverage "
            f"{percent(coverage.value, '-')}. The table below is of the other tickets."
        )
    if tuning.untuned:
        yield Text(
            f"The thresholds of {quoted(tuning.untuned)} stay, though the calibration may change "
            "what they mean. No claim or figure here covers those tickets."
        )
        if (tuning.with_untuned.value or 0) > tuning.goal.max_error:
            yield Text(
                f"But they count in this budget, and break it: {_error(tuning.with_untuned)} are "
                "wrong in all. Raise those thresholds, or give the override a `budget`.",
                "bold",
            )
    if tuning.leaning:
        yield Text(
            "A department that is not certified leans on the pooled labels of all departments, "
            "which never loosen it, and may be over its budget. So the policy states no confidence."
        )


def _budgets(tuning: Tuning) -> Table:
    figures = (Column(name, justify="right") for name in ("Budget", "Threshold", "Before", "After"))
    table = Table("", *figures, "", box=None, padding=(0, 2))
    tree = tuning.policy.tree
    for group in tuning.goal.groups(tuning.policy.names):
        first, *others = group.departments
        key = tree.key(first)
        chosen = tuning.thresholds[key]
        table.add_row(
            "The others" if others else Text(group.name),
            f"{group.max_error * 100:g}%",
            _threshold(chosen if others else tuning.kept.get(key, chosen)),
            *(_error(side.error_in(group)) for side in (tuning.before, tuning.after)),
            "leans" if first in tuning.leaning else "certified",
        )
    return table


def _choices(tuning: Tuning) -> Iterator[str]:
    yield (
        f"Labelled outputs: {tuning.fitting_rows:,} to fit, "
        f"and {tuning.certifying_rows:,} to certify and compare."
    )
    if tuning.inner_labels and tuning.goal.error == "node":
        yield f"{tuning.inner_labels:,} labels name inner nodes: they count only as mistakes."
    yield f"Calibration: {tuning.method}."
    if tuning.corrections:
        yield f"It learned that {'; '.join(tuning.corrections)}."
    distinct = set(tuning.thresholds.values())
    if len(distinct) == 1:
        yield f"Threshold: {distinct.pop():.7g}."
    elif not tuning.goal.departments:
        yield f"Thresholds: {_listed(tuning.thresholds)}."
    if tuning.kept:
        yield f"Your stricter thresholds stay: {_listed(tuning.kept)}."
    if tuning.raised:
        yield f"Your looser thresholds are replaced: {_listed(tuning.raised)}."


def _listed(thresholds: Mapping[str, float]) -> str:
    named = [f"{name} {_threshold(value)}" for name, value in thresholds.items()]
    more = f" and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
    return ", ".join(named[:_MOST_NAMED]) + more


def _worst(side: Performance) -> Text:
    if side.worst_department is None or not side.worst_error.numerator:
        return Text("-")
    return Text(f"{side.worst_department}\n{_error(side.worst_error)}")


def _error(error: Ratio) -> str:
    return f"{percent(error.value, '-')} of {error.denominator:,}" if error.denominator else "-"


def _threshold(value: float) -> str:
    return NEVER if value > 1 else f"{value:.7g}"
