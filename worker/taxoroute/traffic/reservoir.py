"""A fair choice of ids in bounded memory, which does not depend on the order that they come in."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from taxoroute.hierarchy.arrays import Bools
from taxoroute.messages import id_hashes

Lots = NDArray[np.uint64]

_MIXERS = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB  # Those of SplitMix64.


def lots_of(ids: Sequence[str]) -> Lots:
    """A CRC of each id from either end, mixed so that serial or audited ids do not cluster."""
    halves = id_hashes(ids), id_hashes([id_[::-1] for id_ in ids])
    lots: Lots = np.column_stack(halves).astype("<u4").view("<u8").ravel()
    for factor in _MIXERS:
        lots = (lots ^ (lots >> 31)) * np.uint64(factor)
    return lots


class Reservoir:
    """The lowest lots, as many as fit in `capacity`.

    So two reservoirs keep the same ones as far as the smaller one reaches.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._lots: Lots = np.empty(0, np.uint64)
        self._sizes = np.empty(0, np.int32)
        self._limit: np.uint64 | None = None

    def holds(self, lots: Lots) -> Bools:
        if not len(self._lots):
            return np.zeros(len(lots), np.bool_)
        order = lots.argsort()  # Each search then starts from the last, in memory that is cached.
        holds, ordered = np.empty(len(lots), np.bool_), lots[order]
        holds[order] = self._lots.take(self._lots.searchsorted(ordered), mode="clip") == ordered
        return holds

    def past(self, lots: Lots) -> Bools:
        """For which of them there is no room."""
        return np.zeros(len(lots), np.bool_) if self._limit is None else lots >= self._limit

    def offer(self, lots: Lots, size: int = 1) -> None:
        """One that is held may still be pushed out by a later one."""
        if not len(lots := np.unique(lots[~self.past(lots)])):
            return
        at, is_held = self._lots.searchsorted(lots), self.holds(lots)
        self._sizes[at[is_held]] = np.maximum(self._sizes[at[is_held]], size)
        self._lots = np.insert(self._lots, at[~is_held], lots[~is_held])
        self._sizes = np.insert(self._sizes, at[~is_held], size)
        if (excess := int(self._sizes.sum()) - self._capacity) > 0:
            dropped = 1 + int(self._sizes[::-1][:excess].cumsum().searchsorted(excess))
            self._limit = self._lots[-dropped]
            self._lots, self._sizes = self._lots[:-dropped], self._sizes[:-dropped]
