"""What a calibrator learns from: scores, and whether each one's class was true."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Examples:
    """One entry for each score of each labelled output, so outputs may list different classes.

    `columns` index `classes`, with -1 for any other class. `exclusive` says that an output's
    classes share one probability; it is false where every node has a classifier of its own.
    """

    classes: tuple[str, ...]
    rows: Ints
    columns: Ints
    scores: Floats
    hits: Flags
    exclusive: bool = True
    _by_class: dict[int, Self] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not len(self.scores):
            raise ValueError("a calibrator needs at least one labelled output")
        if not ((self.scores >= 0) & (self.scores <= 1)).all():
            raise ValueError("scores must be probabilities, from 0 to 1")

    @classmethod
    def of(cls, scores: ArrayLike, labels: ArrayLike, classes: Sequence[object]) -> Self:
        """Read a matrix with a column for each class, and its rows' labels.

        A label that is not in `classes` means "none of these". For scores on every node,
        `labels` is a boolean matrix instead, which marks the nodes on each true path.
        """
        matrix, truth = np.asarray(scores, dtype=np.float64), np.asarray(labels)
        names = tuple(str(name) for name in classes)
        if matrix.ndim != 2 or matrix.shape[1] != len(names):
            raise ValueError(f"scores need one column for each of the {len(names)} classes")
        if truth.shape not in (matrix.shape, matrix.shape[:1]):
            raise ValueError(f"labels need one entry for each of the {len(matrix)} rows")
        exclusive = truth.ndim == 1
        hits = truth.astype(str)[:, None] == np.array(names) if exclusive else truth.astype(bool)
        if len(hits) and not hits.any():
            raise ValueError("no label is one of the classes: give labels as class names")
        rows, columns = np.indices(matrix.shape).reshape(2, -1)
        return cls(names, rows, columns, matrix.ravel(), hits.ravel(), exclusive)

    def of_class(self, column: int) -> Self:
        """It is kept, since one method after another is fitted on the same examples."""
        if column not in self._by_class:
            self._by_class[column] = self.select(np.flatnonzero(self.columns == column))
        return self._by_class[column]

    def select(self, entries: Ints | Flags) -> Self:
        return type(self)(
            self.classes,
            self.rows[entries],
            self.columns[entries],
            self.scores[entries],
            self.hits[entries],
            self.exclusive,
        )


def rounded(value: float) -> float:
    """Keep five significant digits: more than any sample supports, and short in a policy."""
    return float(f"{value:.5g}")
