"""A fair choice of ids in bounded memory, which does not depend on the order that they come in."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from taxoroute.hierarchy.arrays import Bools

Lots = NDArray[np.uint64]


def lots_of(ids: Iterable[str]) -> Lots:
    # Not the CRC that picks the audit sample, whose ids would all be alike to it.
    digests = [blake2b(id_.encode(), digest_size=8).digest() for id_ in ids]
    return np.frombuffer(b"".join(digests), ">u8").astype(np.uint64)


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
        return np.equal(self._lots.take(self._lots.searchsorted(lots), mode="clip"), lots)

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
