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
    share = typed_share(text, "The threshold")
    if share and share <= 0.01 and "%" not in text:
        raise TaxorouteError(
            f"The threshold {text.strip()} may mean {stated_percent(share)} or "
            f"{stated_percent(100 * share)}. Write it with a % sign."
        )
    return share
