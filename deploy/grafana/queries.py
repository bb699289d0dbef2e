"""What a panel is, and the PromQL that panels are made of."""

from typing import Literal, NamedTuple


class Panel(NamedTuple):
    title: str
    description: str
    unit: str
    queries: dict[str, str]
    """PromQL by legend."""
    look: Literal["number", "name", "lines", "stack", "bars"] = "lines"
    width: int = 8
    empty: str = "no data"


JOB = 'job="$job"'
MODEL = f'{JOB},model=~"$model"'
WINDOW = f'{MODEL},window="$window"'
DEPARTMENT = 'department=~"$department"'
UNLABELLED = "waiting for labels"
_BY_DEPARTMENT = ("decisions_total", "reassignments_total")


def rate(series: str, selector: str = JOB, by: str = "") -> str:
    counter = f"taxoroute_{series}{{{selector}}}"
    rates = f"rate({counter}[$__rate_interval])"
    if series in _BY_DEPARTMENT:
        rates = f"{_rate_if_new(counter)} or {rates}"
    return f"sum by ({by}) ({rates})"


def _rate_if_new(counter: str) -> str:
    """Under a large policy a series appears with its first count, which `rate()` would miss.

    A series is new if its worker was scraped an interval ago and did not have it.
    """
    earlier = " offset $__rate_interval"
    now, then = (
        f"max by (instance) (timestamp(taxoroute_build_info{{{JOB}}}{at}))" for at in ("", earlier)
    )
    return f"({counter} unless {counter}{earlier}) / on (instance) group_left () ({now} - {then})"


def total(series: str, selector: str = JOB, by: str = "") -> str:
    return f"sum by ({by}) (taxoroute_{series}{{{selector}}})"


def ratio(figure: str, selector: str = WINDOW, by: str = "model") -> str:
    """From summed parts, since a mean of the workers' ratios is wrong. Never across models."""
    numerator, denominator = (
        total(f"{figure}_{part}", selector, by) for part in ("numerator", "denominator")
    )
    return f"{numerator} / ({denominator} > 0)"


def quantiles(histogram: str, *shares: float) -> dict[str, str]:
    buckets = rate(f"{histogram}_bucket", by="le")
    return {f"p{share * 100:g}": f"histogram_quantile({share}, {buckets})" for share in shares}


def scored(outcomes: str, by: str, where: str = DEPARTMENT) -> str:
    return total("scored", f'{WINDOW},{where},outcome=~"{outcomes}"', by)


def error(by: str) -> str:
    below_root = f'{DEPARTMENT},depth!="0"'
    judged = scored("correct|wrong_.*", f"model, {by}", below_root)
    wrong = scored("wrong_.*", f"model, {by}", below_root)
    return f"({wrong} or 0 * {judged}) / ({judged} > 0)"  # A large policy leaves out the zeros.


def headline(title: str, description: str, figure: str, empty: str = UNLABELLED) -> Panel:
    return Panel(
        title, description, "percentunit", {"{{model}}": ratio(figure)}, "number", 6, empty
    )


def tuner(series: str, by: str = "model, department", where: str = "") -> str:
    """Not a sum, since two tuners may report for a moment as one takes over."""
    return f"max by ({by}) (taxoroute_tuner_{series}{{{MODEL}{where}}})"
