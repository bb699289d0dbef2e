"""Sliding windows as running totals: what is counted now is also booked to leave later."""

from collections import defaultdict
from typing import NamedTuple

from taxoroute.figures.windows import WINDOWS

Amounts = dict[bytes, int]
"""By the encoded key of a total."""
Sums = dict[bytes, list[int]]
"""Likewise, for each window."""
Flow = list[tuple[int, Amounts]]
"""Amounts that enter or leave windows, each with its window's position in `WINDOWS`."""


class Movements(NamedTuple):
    arrivals: Flow
    departures: dict[int, Flow]
    """By the tick at which they are due."""


def due_tick(event: int, expiry: int, length: int | None, tick: int) -> int:
    """When amounts leave a window of this length, given the ticks of their span."""
    return min(event + length // tick, expiry) if length else expiry


class Pending:
    """Amounts that are not yet in the totals. A negative one takes back an earlier count."""

    def __init__(self, tick: int) -> None:
        self.tick, self._round_up = tick, tick - 1
        self._spans: defaultdict[tuple[int, int], Amounts] = defaultdict(lambda: defaultdict(int))

    def between(self, event: int, expiry: int) -> Amounts:
        """Add here what is windowed by the time `event`, and leaves every window at `expiry`."""
        tick, round_up = self.tick, self._round_up
        return self._spans[(event + round_up) // tick, (expiry + round_up) // tick]

    def take_spans(self) -> dict[tuple[int, int], Amounts]:
        """Empty this. Amounts are by the ticks of their event and their expiry."""
        spans = dict(self._spans)
        self._spans.clear()
        return spans

    def take(self, clock: int) -> Movements:
        """Empty this, leaving out of each window what is already too old at the tick `clock`."""
        movements = Movements([], {})
        for (event, expiry), span in self.take_spans().items():
            amounts = {key: amount for key, amount in span.items() if amount}
            for window, length in enumerate(WINDOWS.values()):
                if amounts and (due := due_tick(event, expiry, length, self.tick)) > clock:
                    movements.arrivals.append((window, amounts))
                    movements.departures.setdefault(due, []).append((window, amounts))
        return movements


def net(flow: Flow, sums: Sums | None = None) -> Sums:
    """Each key's sum in each window, added to `sums` if they are given."""
    sums = sums or defaultdict(lambda: [0] * len(WINDOWS))
    for window, amounts in flow:
        for key, amount in amounts.items():
            sums[key][window] += amount
    return sums
