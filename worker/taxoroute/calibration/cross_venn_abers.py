"""Cross Venn-Abers prediction (Vovk, Petej and Fedorova 2015)."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from taxoroute.calibration.calibrator import share_out
from taxoroute.calibration.examples import Examples, Floats
from taxoroute.calibration.one_against_rest import MIN_EXAMPLES, OneAgainstRest, well_known_classes
from taxoroute.calibration.venn_abers import Cells, VennAbersCurve, intervals, merge

FOLDS = 5


class CrossVennAbers(OneAgainstRest[VennAbersCurve]):
    """For one model: folds the labelled rows, and merges the folds' Venn-Abers intervals.

    The result is smoother than `VennAbers`, and more cautious, since each fold has fewer rows.
    With a model for each fold, use `CrossVennAbersEnsemble`.
    """

    method: ClassVar[str] = "cross-venn-abers"

    @classmethod
    def _fit_curve(cls, examples: Examples) -> VennAbersCurve:
        rank = np.cumsum(np.bincount(examples.rows) > 0) - 1  # Of each row among those present.
        fold = (rank % FOLDS)[examples.rows]
        folds = [fold == number for number in range(min(FOLDS, rank[-1] + 1))]
        return VennAbersCurve.fit(examples.scores, examples.hits, folds)


class CrossVennAbersEnsemble:
    """Cross Venn-Abers as published: one model for each fold, trained on the other folds.

    It needs every model's scores for each new output, so it cannot be part of a policy.
    """

    def __init__(
        self,
        folds: Sequence[tuple[ArrayLike, ArrayLike]],
        classes: Sequence[object],
        *,
        min_examples: int = MIN_EXAMPLES,
    ) -> None:
        """Fit on each fold's labels, and the scores of the model that did not see them."""
        self._folds = [
            _Fold(Examples.of(scores, labels, classes), min_examples) for scores, labels in folds
        ]
        self.classes = tuple(str(name) for name in classes)

    def apply(self, scores_by_model: ArrayLike, *, normalise: bool = True) -> Floats:
        """Calibrate the same outputs as scored by each model, in the order of the folds."""
        scores = np.asarray(scores_by_model, dtype=np.float64)
        if scores.ndim != 3 or scores.shape[::2] != (len(self._folds), len(self.classes)):
            raise ValueError(
                f"give {len(self._folds)} matrices, one for each fold's model, "
                f"with {len(self.classes)} columns each"
            )
        chances = merge(
            [fold.intervals(own) for fold, own in zip(self._folds, scores, strict=True)]
        )
        return share_out(chances, scores.mean(axis=0)) if normalise else chances


class _Fold:
    def __init__(self, examples: Examples, min_examples: int) -> None:
        self._tables = [self._table(examples)] * len(examples.classes)
        for column, of_class in well_known_classes(examples, min_examples):
            self._tables[column] = self._table(of_class)

    @staticmethod
    def _table(examples: Examples) -> tuple[Cells, Floats]:
        cells = Cells.covering(examples.scores)
        return cells, intervals(cells, examples.scores, examples.hits)

    def intervals(self, scores: Floats) -> Floats:
        pairs = zip(self._tables, scores.T, strict=True)
        return np.stack([table[:, cells.find(own)] for (cells, table), own in pairs], axis=2)
