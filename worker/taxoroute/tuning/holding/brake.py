"""A brake that needs no labels. It watches how sure the model is, whatever the thresholds are."""

import heapq
from collections import deque
from itertools import count
from typing import NamedTuple

import numpy as np

from taxoroute.hierarchy.arrays import Floats, Ints
from taxoroute.tuning.holding.controller import GRID
from taxoroute.tuning.shares import likelihood_ratio

BLOCK = 250
_RECENT_BLOCKS = (1, 2, 4, 8)
_USUAL_BLOCKS, _FEWEST_USUAL_BLOCKS = 80, 8
_UNSURE = np.array([0.03, 0.1, 0.25])
"""The shares of the usual outputs that are called unsure. Each is watched."""
# Twice the log-likelihood ratio. Chance reaches it in under one block in a billion.
_BEYOND_CHANCE = 44
# Real traffic varies by the hour, so a shift must be large as well.
_LEAST_RISE, _LEAST_RATIO = 0.04, 1.8
_MOST_TO_TRIAGE = 0.5
_MOST_UNCERTAINTIES, _MOST_RECORDS = 400_000, 50_000


class Alarm(NamedTuple):
    at: int
    outputs: int
    """How many recent ones it rests on."""
    below: float
    usual_share: float
    recent_share: float
    """Of outputs whose likeliest department had a probability under `below`."""
    usual: Floats
    recent: Floats
    """For each threshold of the grid, the share of outputs that it sends to triage."""

    def tighten(self, thresholds: Floats, min_coverage: float) -> Floats:
        """Send as large a further share of the usual traffic to triage as seems to be foreign."""
        foreign = (self.recent - self.usual).max()
        wanted = self.usual[GRID.searchsorted(thresholds)] + foreign
        chosen = self.usual.searchsorted(wanted)
        bearable = (self.usual <= _MOST_TO_TRIAGE) & (self.recent <= 1 - min_coverage)
        ceiling = max(int(bearable.sum()) - 1, 0)
        return np.asarray(np.maximum(thresholds, GRID[np.minimum(chosen, ceiling)]))


class Brake:
    """Compares the last few hundred outputs with the 20,000 before them."""

    def __init__(self, since: int = 0) -> None:
        """Outputs from before `since` are passed over."""
        self.alarm: Alarm | None = None
        """It stays until the caller clears it."""
        self._waiting: Ints = np.empty(0, np.intp)
        self._sums = deque([np.zeros(len(GRID), int)], _USUAL_BLOCKS + _RECENT_BLOCKS[-1] + 1)
        """After each block, how many outputs so far each threshold would send to triage."""
        self._since, self._serial = since, count()
        self._unordered: list[tuple[int, int, Floats]] = []
        self._unordered_count = 0

    def expect(self, uncertainties: Floats) -> None:
        """Take these as usual, if it has yet to learn what is."""
        if len(self._sums) == 1:
            self._sums.appendleft(self._sums[0] - _sent_to_triage(_missed(uncertainties)))
            self._sums += [self._sums[-1]] * (_FEWEST_USUAL_BLOCKS + _RECENT_BLOCKS[-1])

    def add(self, uncertainties: Floats, at: int) -> None:
        """The ledger's partitions are read unevenly, so the newest wait to be put in order."""
        if at >= self._since:
            heapq.heappush(self._unordered, (at, next(self._serial), uncertainties))
            self._unordered_count += len(uncertainties)
        while self._unordered_count > _MOST_UNCERTAINTIES or len(self._unordered) > _MOST_RECORDS:
            self._unordered_count -= len(heapq.heappop(self._unordered)[-1])

    def catch_up(self) -> None:
        for at, _, uncertainties in sorted(self._unordered):
            self.watch(uncertainties, at)
        self._unordered, self._unordered_count = [], 0

    def watch(self, uncertainties: Floats, at: int) -> None:
        """Take in outputs in the order of their decisions."""
        waiting = np.append(self._waiting, _missed(uncertainties))
        whole = len(waiting) // BLOCK * BLOCK
        for block in waiting[:whole].reshape(-1, BLOCK):
            self._sums.append(self._sums[-1] + _sent_to_triage(block))
            if alarm := self._compare(at):
                # What is usual is learnt anew, so that one shift raises one alarm.
                self.alarm, self._sums = alarm, deque([self._sums[-1]], self._sums.maxlen)
        self._waiting = waiting[whole:]

    def _compare(self, at: int) -> Alarm | None:
        sums, longest = self._sums, _RECENT_BLOCKS[-1]
        if len(sums) <= _FEWEST_USUAL_BLOCKS + longest:
            return None
        usual = sums[-1 - longest] - sums[0]
        cuts = usual.searchsorted(_UNSURE * usual[-1], "right") - 1
        recent = np.array([sums[-1] - sums[-1 - blocks] for blocks in _RECENT_BLOCKS])
        part = np.stack(np.broadcast_arrays(recent[:, -1:], recent[:, np.maximum(cuts, 0)]))
        rest = np.stack(np.broadcast_arrays(usual[-1], usual[np.maximum(cuts, 0)]))[:, None]
        now, before = part[1] / part[0], rest[1] / rest[0]
        large = (now - before >= _LEAST_RISE) & (now >= _LEAST_RATIO * before)
        if not large.any():
            return None
        evidence = np.where(large, likelihood_ratio(part, part + rest), 0)
        if evidence.max() < _BEYOND_CHANCE:
            return None
        window, cut = np.unravel_index(evidence.argmax(), evidence.shape)
        outputs, below = int(recent[window, -1]), float(GRID[max(cuts[cut], 0)])
        shares = float(before[0, cut]), float(now[window, cut])
        return Alarm(at, outputs, below, *shares, usual / usual[-1], recent[window] / outputs)


def _missed(uncertainties: Floats) -> Ints:
    """For each output, the first threshold of the grid that sends it to triage."""
    return np.asarray(GRID.searchsorted(1 - uncertainties.astype(float), "right"))


def _sent_to_triage(missed: Ints) -> Ints:
    return np.bincount(missed, minlength=len(GRID)).cumsum()
