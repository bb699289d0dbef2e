"""How settings stand in a sentence, whether it tells of an edit or of a difference."""

from typing import Any

from taxoroute.hierarchy.thresholds import NEVER, Threshold, as_number
from taxoroute.policy.edits.kinds import BudgetKey
from taxoroute.prose import counted, stated_percent


def in_percent(share: float | None) -> str:
    """As it stands in a field, which has the sign beside it."""
    return "" if share is None else stated_percent(share).removesuffix("%")


def threshold_percent(threshold: Threshold) -> str:
    return NEVER if as_number(threshold) > 1 else stated_percent(as_number(threshold))


def for_model(model: str | None) -> str:
    return "" if model is None else f", for the model “{model}”"


def budget_sentence(key: BudgetKey, value: Any) -> str:
    """Without its full stop."""
    match key:
        case "max_error" if value is None:
            return "Have no error budget"
        case "max_error":
            return f"Let at most {stated_percent(value)} of routed tickets be wrong"
        case "error":
            what = "only a wrong department" if value == "department" else "any wrong category"
            return f"Count {what} as an error"
        case "per_department":
            return f"Let the departments keep the budget {'one by one' if value else 'together'}"
        case "hold":
            return "Let the tuner move the thresholds" if value else "Stop the tuner"
        case "learn" if value:
            return "Let the tuner learn from reviews which categories the model confuses"
        case "learn":
            return "Have the tuner learn no more from reviews"
        case "min_coverage" if value is None:
            return "Let the tuner send any share of the tickets to triage"
        case "min_coverage":
            return f"Have the tuner route at least {stated_percent(value)} of the tickets"


def share_sentence(model: str, share: float) -> str:
    return f"Let the model “{model}” route {stated_percent(share)} of the tickets."


def summary(sentences: list[str], most: int = 3) -> str:
    more = len(sentences) - most
    rest = [f"And {counted(more, 'more change')}."] if more > 0 else []
    return " ".join([*sentences[:most], *rest])
