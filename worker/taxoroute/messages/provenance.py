"""How far a label can be trusted, by its `source`."""

from collections.abc import Collection
from enum import IntEnum
from typing import Any, Literal, NamedTuple

AUDIT, TRIAGE, COMPLAINT = "audit", "triage", "complaint"
CHANGE_STREAM = "change-stream"
"""The source of a row of a change stream that names none."""

_LONGEST_SOURCE = 64


class Rank(IntEnum):
    """The lower, the better. The numbers are a stored format."""

    BLIND = 1
    """Made without seeing the route, as the console's audit queue makes it."""
    TRUSTED = 2
    """It has no source, or one that the policy trusts as a fair sample."""
    SAW_ROUTE = 3
    """Made by someone who saw the route, and who may have let a wrong one stand."""
    TRIAGE = 4
    """The answer of whoever settled the ticket in triage. It feeds no figure."""

    @property
    def is_fair(self) -> bool:
        return self <= Rank.TRUSTED


class Provenance(NamedTuple):
    complaint: bool
    rank: Rank
    source: str


def read_provenance(
    given: Any, trust: Collection[str] | Literal["all"] = (), unnamed: str = ""
) -> Provenance:
    """`given` is what a label has at `labels.source`. If that is blank, it is `unnamed`."""
    text = given.decode(errors="replace") if isinstance(given, bytes) else given
    word = "other" if isinstance(text, dict | list) else "" if text is None else str(text)
    source = source_name(word) or unnamed
    if source == COMPLAINT:
        return Provenance(True, Rank.TRUSTED, "")
    is_trusted = not source or trust == "all" or source in map(source_name, trust)
    other = Rank.TRUSTED if is_trusted else Rank.SAW_ROUTE
    return Provenance(False, {AUDIT: Rank.BLIND, TRIAGE: Rank.TRIAGE}.get(source, other), source)


def source_name(text: str) -> str:
    return text.strip().lower()[:_LONGEST_SOURCE]
