"""The totals of a period and of the one before it.

They are counted by the scorer's `Contributions`. So a decision is in the period of its own ledger
time, and its outcome is in that of the decision or the label, whichever came later.
"""

from collections import defaultdict

from taxoroute.figures.contributions import Contributions
from taxoroute.figures.key_cache import KeyCache
from taxoroute.figures.keys import CONFUSIONS, SOURCES, UNKNOWN_NAMES, decode_key
from taxoroute.figures.running_totals import Amounts
from taxoroute.figures.summary import TotalsSummary
from taxoroute.figures.windows import Lookback
from taxoroute.ledger.join import Decision, HeldLabel

NOW, BEFORE = "now", "before"

MOST_NAMES = 10_000  # They come from messages, so there can be as many as there are ids.


class PeriodTotals:
    """The scorer's totals, with the two periods in the place of its windows."""

    def __init__(self, keys: KeyCache, window: Lookback) -> None:
        self._start, self._previous_start = window.start, window.previous_start
        self._now, self._before, self._earlier = (defaultdict[bytes, int](int) for _ in range(3))
        self._count = Contributions(keys, window.lifetimes, self._between)

    def add(
        self,
        decisions: tuple[Decision, ...],
        label: HeldLabel | None,
        ids: int,
        others: tuple[HeldLabel, ...],
    ) -> None:
        for each in decisions:
            self._count.decision(each, ids)
        if label and decisions:
            _, confused = self._count.matched(decisions, label, ids)
            self._count.compared(decisions, label, others, ids, confused)

    def forget_rare_names(self) -> None:
        for amounts in (self._now, self._before, self._earlier):
            names = [key for key in amounts if key.startswith((UNKNOWN_NAMES, SOURCES))]
            for key in sorted(names, key=amounts.__getitem__)[:-MOST_NAMES]:
                del amounts[key]

    def summary(self) -> TotalsSummary:
        now, before = self._now, self._before
        keys = (key for key in now | before if not key.startswith(CONFUSIONS))
        totals = ((decode_key(key), [now.get(key, 0), before.get(key, 0)]) for key in keys)
        return TotalsSummary(totals, (NOW, BEFORE))

    def _between(self, event: int, expiry: int) -> Amounts:
        if event > self._start:
            return self._now
        return self._before if event > self._previous_start else self._earlier
