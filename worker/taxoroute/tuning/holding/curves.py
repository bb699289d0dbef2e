"""A budget group's error at every threshold, and how well that is known."""

import math
from typing import NamedTuple, Self

import numpy as np

from taxoroute.hierarchy.arrays import Floats
from taxoroute.tuning.holding.evidence import Spans

# A group's own labels weigh as much as the pooled ones once its budget allows this many mistakes.
_POOLED_MISTAKES = 2.5
_MARGIN = 0.25
# Answers are weighed and trusted by the audit sample, so this much of its doubt stays with them.
_AUDITS_OWN_DOUBT = 1 / 3


class ErrorCurve(NamedTuple):
    """Each column goes with a grid of thresholds."""

    judged: Floats
    wrong: Floats
    """Both count audit labels alone."""
    depth: Floats
    """The sum of the decisions' depths, which is what a looser threshold gains."""
    error: Floats
    size: Floats
    """How many plain labels would tell the error as well."""
    margin: float = 0
    """In standard errors. Of many groups one is always unlucky, so each keeps further off."""

    @classmethod
    def of(cls, spans: Spans, grid: Floats) -> Self:
        judged, wrong = spans.judged * spans.weight, spans.wrong * spans.weight
        counted = spans.judged & spans.of_audit, spans.wrong & spans.of_audit
        weighted = spans.depth * spans.weight, judged, wrong, wrong * spans.weight
        totals = np.round(spans.totals(grid, *counted, *weighted), 6)  # So that a zero is exact.
        *plain, depth, judged, wrong, squares = totals
        size = effective_size(judged, wrong, squares)
        return cls(plain[0], plain[1], depth, wrong / np.maximum(judged, 1), size)

    def leaning_on(self, pooled: "ErrorCurve", max_error: float) -> Self:
        """Drawn towards the pooled curve, the more so the fewer labels the group has.

        Strict thresholds route few of any group's labels. So that a bad group cannot hide there,
        the pooled curve is raised by as much as the group does worse at the loosest.
        """
        own = self.judged / (self.judged + labels_to_stand_alone(max_error))
        worse = own[0] * max(self.error[0] - pooled.error[0], 0)
        variance = own**2 / np.maximum(self.size, 1) + (1 - own) ** 2 / np.maximum(pooled.size, 1)
        return self._replace(
            error=own * self.error + (1 - own) * np.minimum(pooled.error + worse, 1),
            size=np.where(pooled.size > 0, 1 / variance, 0),
        )

    def excess(self, max_error: float) -> Floats:
        """How far the error is above the budget, in standard errors. 0 where nothing is routed."""
        variance = max(max_error * (1 - max_error), 1e-9)
        found = (self.error - max_error) * np.sqrt(self.size / variance)
        return found + self.margin * (self.size > 0)


def effective_size(judged: Floats, wrong: Floats, squares: Floats) -> Floats:
    """From sums of weights, and of the mistakes' squared weights.

    One mistake of full weight is added, lest a lucky audit sample look better than it is.
    """
    variance = squares + _AUDITS_OWN_DOUBT * (wrong - squares)
    return judged * ((wrong + 1) / (variance + 1))


def margin_among(groups: int) -> float:
    return _MARGIN * math.log(groups)


def labels_to_stand_alone(max_error: float) -> float:
    return _POOLED_MISTAKES / max(max_error, 1e-4)
