"""Tell the usual ids from the others, in columns and in bounded memory.

The usual id has one output, one label, or one of each that meet in time. Rows are set aside in runs
that are sorted by a hash of the id, and one range of hashes at a time is read from all runs.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from taxoroute.hierarchy.arrays import Ints
from taxoroute.ledger.join import Lifetimes
from taxoroute.traffic.spool import RowFile

NO_LABEL, UNUSUAL = 0, -1
"""What a row may have in place of a label's number, which is higher."""

_ROWS_AT_ONCE = 50_000
# Ids are the same if both of their hashes are, which have 128 bits together.
_ROW = np.dtype([("hash", "i8"), ("check", "i8"), ("at", "i8"), ("label", "i4"), ("turn", "i4")])


class Found(NamedTuple):
    labels: Ints
    """A pair's rows have its label, a lone row `NO_LABEL`, and any other `UNUSUAL`."""
    met_at: Ints
    """For a pair's rows, the later of their arrivals. A lone row has its own."""


class Pairing:
    """Add batches of outputs and of labels, then `pair` them, and then read what was `found`."""

    def __init__(self) -> None:
        self._file = RowFile(_ROW)
        self._waiting = bytearray()
        self._ends: list[list[int]] = [[0]]
        """For each run, the turns at which its batches begin and end."""
        self._runs: list[range] = []

    def add(self, ids: Sequence[str], arrivals: Ints, labels: Ints | int = NO_LABEL) -> None:
        """Outputs, or else labels with their numbers."""
        rows, ends = np.empty(len(ids), _ROW), self._ends[-1]
        rows["hash"] = np.fromiter(map(hash, ids), np.int64, len(ids))
        rows["check"] = np.fromiter(map(hash, map("+".__add__, ids)), np.int64, len(ids))
        rows["at"], rows["label"], rows["turn"] = arrivals, labels, ends[-1] + np.arange(len(ids))
        self._waiting += rows.tobytes()
        ends.append(ends[-1] + len(ids))
        if ends[-1] >= _ROWS_AT_ONCE:
            self._end_run()

    def pair(self, lifetimes: Lifetimes) -> None:
        self._end_run()
        count = 1 + self._runs[-1].stop // _ROWS_AT_ONCE
        bounds = np.array([2**64 * step // count - 2**63 for step in range(1, count)], np.int64)
        cuts = np.array([self._cut(run, bounds) for run in self._runs])
        for starts, stops in pairwise(cuts.T):
            parts = list(map(range, starts.tolist(), stops.tolist()))
            rows = self._file.read(*parts)
            _pair(rows, lifetimes)
            for part, end in zip(parts, accumulate(map(len, parts)), strict=True):
                self._file.write(part.start, rows[end - len(part) : end])

    def found(self) -> Iterator[Found]:
        """For each batch."""
        for run, ends in zip(self._runs, self._ends, strict=False):
            rows, (labels, met_at) = self._file.read(run), np.full((2, ends[-1]), UNUSUAL)
            labels[rows["turn"]], met_at[rows["turn"]] = rows["label"], rows["at"]
            yield from (
                Found(labels[start:end], met_at[start:end]) for start, end in pairwise(ends)
            )

    def close(self) -> None:
        self._file.close()

    def _end_run(self) -> None:
        rows = np.frombuffer(self._waiting, _ROW)
        rows = rows.take(rows["hash"].argsort())
        # Three rows show that an id is unusual. All of them might crowd one range.
        is_needed = np.ones(len(rows), np.bool_)
        is_needed[3:] = rows["hash"][3:] != rows["hash"][:-3]
        rows, start = rows.compress(is_needed), self._runs[-1].stop if self._runs else 0
        self._file.write(start, rows)
        self._runs.append(range(start, start + len(rows)))
        self._ends.append([0])
        self._waiting = bytearray()

    def _cut(self, run: range, bounds: Ints) -> Ints:
        inner = run.start + self._file.read(run)["hash"].searchsorted(bounds)
        return np.concatenate([[run.start], inner, [run.stop]])


def _pair(rows: NDArray[np.void], lifetimes: Lifetimes) -> None:
    """Give the rows what is `Found` of them."""
    order = rows["hash"].argsort()
    _, firsts, sizes = np.unique(rows["hash"][order], return_index=True, return_counts=True)
    labels, found = rows["label"], np.full(len(rows), UNUSUAL)
    lone = order[firsts[sizes == 1]]
    found[lone] = np.minimum(labels[lone], NO_LABEL)

    one, other = (order[firsts[sizes == 2] + step] for step in (0, 1))
    output, label = np.where(labels[one] == NO_LABEL, [one, other], [other, one])
    delay = rows["at"][label] - rows["at"][output]
    meet = (labels[output] == NO_LABEL) & (labels[label] > NO_LABEL)
    meet &= rows["check"][output] == rows["check"][label]
    meet &= (-lifetimes.wait < delay) & (delay < lifetimes.horizon)
    output, label, at = output[meet], label[meet], rows["at"]
    found[output] = found[label] = labels[label]
    at[output] = at[label] = np.maximum(at[output], at[label])
    rows["label"] = found
