"""Noticing labels that favour easy outputs, as when nobody labels what went to triage."""

import math
from collections.abc import Iterable

import numpy as np

from taxoroute.hierarchy.arrays import Floats
from taxoroute.prose import percent

# A gap must be both beyond chance and large enough to matter.
_STANDARD_ERRORS = 3
_SHARE_OF_UNCERTAINTY = 0.1


class Fairness:
    """Compares the model's uncertainty, 1 less its top score, on labelled outputs and on all."""

    def __init__(self) -> None:
        self._moments = np.zeros(3)

    def add_outputs(self, scores: Floats) -> None:
        """Take in outputs, whether labelled or not."""
        self._moments += (_uncertainty(scores)[:, None] ** np.arange(3)).sum(axis=0)

    def bias(self, labelled: Iterable[Floats]) -> str | None:
        """Why the labels of these outputs are no fair sample, if that shows."""
        _, usual, square = self._moments / self._moments[0]
        uncertainties = np.concatenate(list(map(_uncertainty, labelled)))
        count, seen = len(uncertainties), uncertainties.mean()
        chance = _STANDARD_ERRORS * math.sqrt(max(square - usual**2, 0) / count)
        if usual - seen <= max(chance, _SHARE_OF_UNCERTAINTY * abs(usual)):
            return None
        return (
            f"the labels favour easy outputs: their mean top score is {percent(1 - seen)}, against "
            f"{percent(1 - usual)} for all. So the real error may be far over the budget. "
            "Label a fair sample, with triage in it"
        )


def _uncertainty(scores: Floats) -> Floats:
    top: Floats = scores[np.arange(len(scores)), scores.argmax(axis=1)]  # Quicker than `max`.
    return 1 - top
