"""What every calibration method promises."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, field_validator

from taxoroute.calibration.examples import Examples, Floats, Ints


class PlainData(BaseModel):
    """Fitted numbers that travel in a policy, and are checked when they are read."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Calibrator(PlainData):
    """Turns a model's scores into probabilities that match how often it is right."""

    method: ClassVar[str]
    classes: tuple[str, ...]

    @field_validator("classes")
    @classmethod
    def _distinct(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(classes)) < len(classes):
            raise ValueError("a class is listed twice")
        return classes

    @classmethod
    def fit(cls, scores: ArrayLike, labels: ArrayLike, classes: Sequence[object]) -> Self:
        """Fit on outputs that the model was not trained on. See `Examples.of` for the forms."""
        return cls.fit_examples(Examples.of(scores, labels, classes))

    @classmethod
    @abstractmethod
    def fit_examples(cls, examples: Examples) -> Self:
        """Fit on outputs that need not list the same classes, such as top-k ones."""

    @abstractmethod
    def apply(
        self, scores: ArrayLike, columns: ArrayLike | None = None, *, normalise: bool = True
    ) -> Floats:
        """Calibrate a matrix of scores, one output a row.

        `columns` says which of `classes` each column, or each single score, belongs to; -1 is
        a class that was not there at fitting. Without it, the columns are `classes` in order.
        """

    def to_data(self) -> dict[str, Any]:
        """Plain JSON data, from which `load_calibrator` makes an identical calibrator."""
        return {"method": self.method, **self.model_dump(mode="json", exclude_defaults=True)}

    def _checked(self, scores: ArrayLike, columns: ArrayLike | None) -> tuple[Floats, Ints]:
        matrix = np.asarray(scores, dtype=np.float64)
        indices = np.asarray(range(len(self.classes)) if columns is None else columns, np.intp)
        if matrix.ndim != 2 or indices.shape not in (matrix.shape, matrix.shape[1:]):
            raise ValueError(f"scores of shape {matrix.shape} do not fit {indices.shape} classes")
        return matrix, indices


class ScoreByScore(Calibrator):
    """Gives each listed class a chance from its own score alone."""

    def apply(
        self, scores: ArrayLike, columns: ArrayLike | None = None, *, normalise: bool = True
    ) -> Floats:
        """Each row keeps its sum, up to 1, so the mass that a top-k output leaves out stays out.

        No listed class gets 0, unless the whole row is 0. With `normalise=False` every score
        is calibrated alone, as scores on every node need.
        """
        matrix, indices = self._checked(scores, columns)
        if not normalise:
            return self._chances(matrix, indices)
        return share_out(self._weights(matrix, indices), matrix)

    @abstractmethod
    def _chances(self, scores: Floats, columns: Ints) -> Floats:
        """Each score's own chance of being right, always above 0."""

    def _weights(self, scores: Floats, columns: Ints) -> Floats:
        """Positive numbers, in whose proportions the classes share a row's mass."""
        return self._chances(scores, columns)


def share_out(weights: Floats, scores: Floats) -> Floats:
    """Scale each row of `weights` to the sum of that row of `scores`, at most 1."""
    mass = np.minimum(scores.sum(axis=1, keepdims=True), 1.0)
    shares: Floats = weights * (mass / weights.sum(axis=1, keepdims=True))
    return shares
