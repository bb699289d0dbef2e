"""Inductive Venn-Abers prediction (Vovk, Petej and Fedorova 2015)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from pydantic import model_validator

from taxoroute.calibration.examples import Examples, Flags, Floats, Ints, rounded
from taxoroute.calibration.isotonic import Chance, Score, require_rising
from taxoroute.calibration.one_against_rest import Curve, OneAgainstRest

# A stored format: changing any of these changes what existing policies mean.
_GRID_CELLS = 256
_GRID_REACH = 4.3
_MOST_EXACT_SCORES = 127


@dataclass(frozen=True)
class Cells:
    """Divides the scores from 0 to 1 into cells, within which all count as tied.

    A few distinct scores each get a cell, as does each gap between them, which is exact. More
    are rounded to a fixed grid. That bounds time and size and keeps Venn-Abers valid, since the
    rounded score is just another model's score.
    """

    exact: tuple[float, ...]

    @classmethod
    def covering(cls, scores: Floats) -> Self:
        distinct = np.unique(scores[: 4 * _MOST_EXACT_SCORES])  # These often settle it.
        if len(distinct) <= _MOST_EXACT_SCORES:
            distinct = np.unique(scores)
        return cls(tuple(distinct.tolist()) if len(distinct) <= _MOST_EXACT_SCORES else ())

    def __len__(self) -> int:
        return 2 * len(self.exact) + 1 if self.exact else _GRID_CELLS

    def find(self, scores: Floats) -> Ints:
        if self.exact:
            edges = np.column_stack([self.exact, np.nextafter(self.exact, 2)]).ravel()
            return np.searchsorted(edges, scores, side="right")
        # Even in asinh of the log odds: 0.008 wide at a half, yet reaching 1e-16 at both ends.
        with np.errstate(divide="ignore"):
            spread = np.arcsinh(np.log(scores / np.maximum(1 - scores, 0)))
        position = (spread + _GRID_REACH) * (_GRID_CELLS / 2 / _GRID_REACH)
        cells: Ints = np.clip(position, 0, _GRID_CELLS - 1).astype(np.intp)
        return cells


class VennAbersCurve(Curve):
    """A chance for each cell: those of `scores` and their gaps, or without it the fixed grid's."""

    scores: tuple[Score, ...] = ()
    chances: tuple[Chance, ...]

    @model_validator(mode="after")
    def _has_a_chance_for_each_cell(self) -> Self:
        if len(self.chances) != (cells := len(Cells(self.scores))):
            raise ValueError(f"chances must have {cells} entries")
        require_rising(self.scores, self.chances)
        return self

    @classmethod
    def fit(cls, scores: Floats, hits: Flags, folds: Sequence[Flags | slice]) -> Self:
        """Merge the intervals that each fold of the examples gives."""
        cells = Cells.covering(scores)
        chances = merge([intervals(cells, scores[fold], hits[fold]) for fold in folds])
        return cls(scores=cells.exact, chances=tuple(map(rounded, chances)))

    def __call__(self, scores: Floats) -> Floats:
        return np.array(self.chances, np.float64).take(Cells(self.scores).find(scores))


class VennAbers(OneAgainstRest[VennAbersCurve]):
    """Isotonic regression that allows for the new output's own label being either."""

    method: ClassVar[str] = "venn-abers"

    @classmethod
    def _fit_curve(cls, examples: Examples) -> VennAbersCurve:
        return VennAbersCurve.fit(examples.scores, examples.hits, folds=[slice(None)])


def intervals(cells: Cells, scores: Floats, hits: Flags) -> Floats:
    """Rows p0 and p1: each cell's isotonic fit, had it held one more miss, or one more hit.

    An isotonic fit is the greatest, over the starts of a run of cells around the point, of the
    least mean over the run's ends. Running minima give that for all cells at once.
    """
    found = cells.find(scores)
    # Empty cells that lie side by side get the same fit, so they are worked out as one.
    is_used = np.bincount(found, minlength=len(cells)) > 0
    merged = np.cumsum(is_used | np.r_[True, is_used[:-1]]) - 1

    def by_run(weights: Flags | None) -> Floats:
        own = np.bincount(merged[found], weights, minlength=merged[-1] + 1)
        running = own.cumsum(dtype=np.float64)
        totals: Floats = np.maximum(running - (running - own)[:, None], 0)
        return totals

    means = (by_run(hits) + np.array([0, 1])[:, None, None]) / (by_run(None) + 1)
    least = np.minimum.accumulate(means[:, :, ::-1], axis=2)[:, :, ::-1]
    fits: Floats = np.triu(least).max(axis=1)[:, merged]
    return fits


def merge(intervals_by_fold: Sequence[Floats]) -> Floats:
    """The one chance with the least regret in log loss. For one fold it is p1 / (1 - p0 + p1)."""
    p0, p1 = np.stack(intervals_by_fold, axis=1)
    true, false = np.exp(np.log(p1).mean(axis=0)), np.exp(np.log1p(-p0).mean(axis=0))
    chances: Floats = true / (true + false)
    return chances
