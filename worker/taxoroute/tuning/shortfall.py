"""Telling the owner why a budget could not be certified, and what would do."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from taxoroute.errors import TaxorouteError
from taxoroute.evaluation import Ratio
from taxoroute.prose import counted, percent
from taxoroute.tuning.leaning_threshold import fewest_decisions, is_shown_over
from taxoroute.tuning.learn_then_test import growth_needed
from taxoroute.tuning.trial import Counts

# The threshold that looks best on a small sample flatters itself, and the search may miss it.
_MARGIN = 3


class Shortfall(NamedTuple):
    labels: float | None
    """How many in all would probably do. None if nothing is routed, or more would not help."""
    least_error: Ratio
    """At the best threshold."""
    over: bool
    """No threshold is seen to keep the budget, so `labels` supposes half the allowed error."""
    fewest: int
    """How many routed outputs would do, if none were wrong."""
    hopeless: bool
    """The labels are over the budget, and too many for a department to lean on others'."""

    @classmethod
    def of(cls, counts: Counts, max_error: float, risk: float, labels: int, share: float) -> Self:
        """From the counts of one group over all the `labels`, of which a `share` certify."""
        judged, wrong = (each[counts.judged > 0] for each in counts)
        fewest = int(np.ceil(fewest_decisions(max_error, risk) / share))
        if not len(judged):
            return cls(None, Ratio(0, 0), over=False, fewest=fewest, hopeless=False)
        best = (wrong / judged).argmin()
        least = Ratio(int(wrong[best]), int(judged[best]))
        growth, shown = (
            growth_needed(counts, max_error, risk),
            is_shown_over(least, max_error, risk),
        )
        if (over := growth is None) and not shown:
            hoped = counts._replace(wrong=counts.judged * max_error / 2)
            growth = growth_needed(hoped, max_error, risk)
        needed = None if growth is None else labels * _MARGIN * max(growth / share, 1)
        return cls(needed, least, over, fewest, over and (shown or int(judged.max()) >= fewest))

    def describe(self) -> str:
        wrong, judged = self.least_error
        if not judged:
            return (
                f"it needs at least {counted(self.fewest, 'labelled output')} routed there, "
                "and has none at any threshold"
            )
        best = f"the error is {percent(wrong / judged)} at best"
        if self.labels is None:
            return f"{best}, so more labels will not help"
        needs = f"it needs about {float(f'{self.labels:.2g}'):,.0f} labels in all"
        if self.over:
            return f"{best} ({wrong:,} of {judged:,}), which may be chance. If so, {needs}"
        return needs


class NotCertifiedError(TaxorouteError):
    """The labels do not show that any threshold keeps the budget."""

    def __init__(
        self, claim: str, labels: int, shortfalls: Mapping[str | None, Shortfall], flags: str
    ) -> None:
        """`shortfalls` is by group, or under None for all together. `flags` set their budgets."""
        self.shortfalls = shortfalls
        lines = [
            f"{labels:,} labelled outputs cannot certify {claim}. Nothing was written.",
            *(
                f"  {name or 'All departments together'}: {shortfall.describe()}."
                for name, shortfall in shortfalls.items()
            ),
            f"A higher {flags} or a lower --confidence is easier to certify.",
        ]
        super().__init__("\n".join(lines))
