"""Calibrating each class by a curve from its score to its chance of being true."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from taxoroute.calibration.calibrator import PlainData, ScoreByScore
from taxoroute.calibration.examples import Examples, Floats, Ints

# A curve fitted on a handful of examples is worse than no calibration at all.
MIN_EXAMPLES = 100


class Curve(PlainData):
    """A map from one class's score to its chance, which never falls and never reaches 0."""

    @abstractmethod
    def __call__(self, scores: Floats) -> Floats: ...


C = TypeVar("C", bound=Curve)


class OneAgainstRest(ScoreByScore, Generic[C]):
    """One curve fitted on all classes together, and one for each class with enough examples.

    Rare classes, and classes added after fitting, use the shared curve.
    """

    shared: C
    own: dict[str, C] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _own_curves_have_classes(self) -> Self:
        if strangers := self.own.keys() - set(self.classes):
            raise ValueError(f"own has a curve for {min(strangers)!r}, which is not in classes")
        return self

    @classmethod
    def fit(
        cls,
        scores: ArrayLike,
        labels: ArrayLike,
        classes: Sequence[object],
        *,
        min_examples: int = MIN_EXAMPLES,
    ) -> Self:
        """Fit; a class gets its own curve if it was true, and false, `min_examples` times."""
        return cls.fit_examples(Examples.of(scores, labels, classes), min_examples)

    @classmethod
    def fit_examples(cls, examples: Examples, min_examples: int = MIN_EXAMPLES) -> Self:
        own = {
            examples.classes[column]: cls._fit_curve(of_class)
            for column, of_class in well_known_classes(examples, min_examples)
        }
        return cls(classes=examples.classes, shared=cls._fit_curve(examples), own=own)

    @classmethod
    @abstractmethod
    def _fit_curve(cls, examples: Examples) -> C: ...

    @cached_property
    def _curve_by_column(self) -> dict[int, C]:
        return {i: self.own[name] for i, name in enumerate(self.classes) if name in self.own}

    def _chances(self, scores: Floats, columns: Ints) -> Floats:
        if not self.own:
            return self.shared(scores)
        # One call of a curve takes all of a class's scores, which lie together in memory.
        by_class = np.ascontiguousarray(scores.T) if columns.ndim == 1 else scores.ravel()
        chances = np.empty_like(by_class)
        for column, entries in _entries_by_column(columns.ravel()):
            chances[entries] = self._curve_by_column.get(column, self.shared)(by_class[entries])
        return chances.T if columns.ndim == 1 else chances.reshape(scores.shape)


def well_known_classes(examples: Examples, min_examples: int) -> Iterator[tuple[int, Examples]]:
    """The column and the examples of each class that has enough for its own curve."""
    # Column -1, any other class, is counted first and then left out.
    columns, size = examples.columns + 1, len(examples.classes) + 1
    hits = np.bincount(columns[examples.hits], minlength=size)[1:]
    counts = np.bincount(columns, minlength=size)[1:]
    enough = (np.minimum(hits, counts - hits) >= min_examples) & (counts > 0)
    for column in np.flatnonzero(enough).tolist():
        yield column, examples.of_class(column)


def _entries_by_column(columns: Ints) -> Iterator[tuple[int, Ints]]:
    order = np.argsort(columns, kind="stable")
    found, starts = np.unique(columns[order], return_index=True)
    return zip(found.tolist(), np.split(order, starts[1:]), strict=False)
