"""Triage answers that the audit sample does not bear out, such as those of a wrong bulk move."""

from collections import Counter
from collections.abc import Hashable
from typing import TypeVar

from scipy.special import bdtr

_T = TypeVar("_T", bound=Hashable)

# For each class. A false alarm only sets its answers aside until more of them are audited.
_RISK = 0.002


def disputed(answers: Counter[_T], audit: Counter[_T]) -> list[_T]:
    """The classes that answers name far more often than the audit of the same queue does."""
    audited = audit.total() / max(audit.total() + answers.total(), 1)
    return [
        name
        for name, count in answers.most_common()
        if bdtr(audit[name], audit[name] + count, audited) < _RISK
    ]
