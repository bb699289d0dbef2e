"""Shares as people type them, which is in percent."""

from taxoroute.errors import TaxorouteError
from taxoroute.files.cells import number
from taxoroute.hierarchy.thresholds import NEVER, Threshold
from taxoroute.prose import stated_percent


def typed_share(text: str, what: str) -> float | None:
    """None for an empty field. Someone who knows the policy's file may write 0.6 for 60%."""
    if not (text := text.strip()):
        return None
    share = number(f"{text.removesuffix('%')}%")
    if share is None or not 0 <= share <= 1:
        raise TaxorouteError(f"{what} is “{text[:50]}”. Write a percentage from 0 to 100.")
    if 0 < share <= 0.01 and "%" not in text:
        raise TaxorouteError(
            f"{what} {text} may mean {stated_percent(share)} or {stated_percent(100 * share)}. "
            "Which is it? Write it with a % sign."
        )
    return share


def typed_budget(text: str, what: str) -> float | None:
    """Nobody means a budget of 100%, so 1 is in no doubt."""
    return typed_share("1%" if text.strip() == "1" else text, what)


def typed_threshold(text: str) -> Threshold | None:
    if text.strip().casefold() == NEVER:
        return NEVER
    return typed_share(text, "The threshold")
