"""Shares as people type them, which is in percent."""

from taxoroute.errors import TaxorouteError
from taxoroute.files.cells import number
from taxoroute.hierarchy.thresholds import NEVER, Threshold
from taxoroute.prose import stated_percent


def typed_share(text: str, what: str) -> float | None:
    """None for an empty field."""
    if not (text := text.strip()):
        return None
    share = number(f"{text.removesuffix('%')}%")
    if share is None or not 0 <= share <= 1:
        raise TaxorouteError(f"{what} is “{text[:50]}”. Write a percentage from 0 to 100.")
    return share


def typed_threshold(text: str) -> Threshold | None:
    if text.strip().casefold() == NEVER:
        return NEVER
    return typed_probability(text, "The threshold")


def typed_probability(text: str, what: str) -> float | None:
    """Someone who knows the policy's file may write 0.6 for 60%."""
    share = typed_share(text, what)
    if share and share <= 0.01 and "%" not in text:
        raise TaxorouteError(
            f"{what} {text.strip()} may mean {stated_percent(share)} or "
            f"{stated_percent(100 * share)}. Write it with a % sign."
        )
    return share
