"""Which kind of scores some numbers behave as."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from taxoroute.hierarchy import Kind
from taxoroute.hierarchy.arrays import Bools, Floats
from taxoroute.hierarchy.scores import MAX_SUM

KIND_NAMES: dict[Kind, str] = {
    "probabilities": "probabilities",
    "percent": "percentages",
    "logprobs": "log-probabilities",
    "independent": "independent (sigmoid) scores",
    "logits": "raw scores (logits)",
}
_MOST = 0.8
_STRAYS = 0.02


class Behaviour(NamedTuple):
    kinds: tuple[Kind, ...]
    """Several where the numbers cannot tell."""
    is_whole: bool = False
    """Whether each output's scores add up to certainty, which no other numbers do by chance."""


def behaviour_of(rows: Sequence[Floats], *, same_classes: bool) -> Behaviour:
    """A few rows may be faulty. Logits need every class, so they need the `same_classes`."""
    low, high = np.array([row.min() for row in rows]), np.array([row.max() for row in rows])
    with np.errstate(all="ignore"):
        sums = np.array([row.sum() for row in rows])
        exp_sums = np.array([np.exp(row).sum() for row in rows])
    in_unit, negative = (low >= 0) & (high <= MAX_SUM), high <= 1e-4
    totals: list[tuple[Kind, Bools, Floats]] = [
        ("probabilities", in_unit, sums),
        ("percent", low >= 0, sums / 100),
        ("logprobs", negative, exp_sums),
    ]
    for kind, valid, total in totals:
        if _mostly(valid & (abs(total - 1) <= 0.011)):
            return Behaviour((kind,), is_whole=True)
    if _mostly(in_unit):
        over = (sums[in_unit] > MAX_SUM).mean() > _STRAYS
        return Behaviour(("independent" if over else "probabilities",))
    kinds = [kind for kind, valid, total in totals[1:] if _mostly(valid & (total <= MAX_SUM))]
    # Logits would not keep so close under this bound.
    is_bounded = (exp_sums <= MAX_SUM).mean() >= 1 - _STRAYS and np.median(exp_sums) >= _MOST
    if same_classes and _mostly(low < high) and not (is_bounded and "logprobs" in kinds):
        kinds.append("logits")
    return Behaviour(tuple(kinds))


def _mostly(rows: Bools) -> bool:
    return bool(rows.sum() >= _MOST * len(rows) or (len(rows) > 2 and (~rows).sum() == 1))
