"""A model's scores as matrices, and what makes them invalid."""

import math
import reprlib
import struct
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from taxoroute.hierarchy.arrays import Bools, Floats, Ints
from taxoroute.hierarchy.names import NameIndex
from taxoroute.hierarchy.tree import UNKNOWN

Kind = Literal["probabilities", "percent", "independent", "logits", "logprobs"]

MAX_SUM = 1.05
"""Rounded scores often sum to a little over 1."""
_LIMIT = MAX_SUM + 1e-9
_MAX_LOGPROB = 1e-4  # above 0 only by rounding

_T = TypeVar("_T")


class Scores(NamedTuple):
    """The scores of outputs that list equally many classes."""

    values: Floats
    """An output a row."""
    nodes: Ints
    """Each score's node, or UNKNOWN: one row for all outputs, or a row for each."""

    def take(self, rows: Ints | Bools) -> "Scores":
        return Scores(self.values[rows], self.nodes if self.nodes.ndim == 1 else self.nodes[rows])


@dataclass(frozen=True)
class Scale:
    """What a model's numbers mean."""

    kind: Kind = "probabilities"
    every_node: bool = False
    """The model scores each node apart, so the scores' sum means nothing."""

    def to_probabilities(self, values: Floats) -> tuple[Floats, Bools]:
        """Give the probabilities, and which rows are valid. Scores are never scaled up."""
        with np.errstate(all="ignore"):
            if self.kind == "logits":
                weights = np.exp(values - values.max(axis=1, keepdims=True))
                finite = np.asarray(np.isfinite(values).all(axis=1))
                several = values.shape[1] > 1  # A softmax makes any lone score certain.
                return weights / weights.sum(axis=1, keepdims=True), finite & several
            if self.kind == "logprobs":
                values = np.where(values <= _MAX_LOGPROB, np.exp(np.minimum(values, 0)), np.nan)
            if self.kind == "percent":
                values = values / 100
            summed = self.kind != "independent" and not self.every_node
            # A NaN fails both comparisons.
            valid = (np.einsum("ij->i", values) if summed else values.max(axis=1)) <= _LIMIT
            if not values.min() >= 0:
                valid &= values.min(axis=1) >= 0
            if self.kind == "independent" and not self.every_node:
                values = values / np.maximum(1, values.sum(axis=1, keepdims=True))
        return values, valid

    def probability(self, score: float) -> float:
        """What one score says by itself, under any kind but logits. It is not checked."""
        if self.kind == "logprobs":
            return math.exp(score) if score <= _MAX_LOGPROB else math.inf
        return score / 100 if self.kind == "percent" else score

    def bad_score(self, classes: Collection[str], values: Collection[object]) -> str | None:
        """Say which score of an invalid output is wrong. None means that only their sum is."""
        for name, value in zip(classes, values, strict=True):
            score = f"the score of {reprlib.repr(name)} is {reprlib.repr(value)}"
            if not math.isfinite(number := _number(value)):
                return f"{score}, which is not a finite number"
            if number > _MAX_LOGPROB and self.kind == "logprobs":
                return f"{score}, but a log-probability is at most 0"
            if number < 0 and self.kind not in ("logits", "logprobs"):
                return f"{score}, which is negative"
        return None


class Runs(Sequence[Sequence[_T]]):
    """Rows that lie end to end in one list. A row is cut out only when it is asked for."""

    def __init__(self, cells: Sequence[_T], widths: Ints) -> None:
        self._cells, self._widths, self._ends = cells, widths, widths.cumsum()

    def __len__(self) -> int:
        return len(self._widths)

    def __getitem__(self, row: Any) -> Any:
        return self._cells[self._ends[row] - self._widths[row] : self._ends[row]]


def stack(
    classes: Sequence[Collection[str]], values: Sequence[Collection[object]], names: NameIndex
) -> list[tuple[Ints, Scores]]:
    """Stack outputs into one matrix per width, each given with its rows' positions.

    No output may be empty. A value that is no number becomes NaN.
    """
    widths = np.fromiter(map(len, values), np.intp, len(values))
    cells: list[Any] = list(chain.from_iterable(values))
    if not set(map(type, cells)) <= {float, int}:
        cells = list(map(_number, cells))
    nodes = nodes_of(list(chain.from_iterable(classes)), names)
    return stack_runs(widths, nodes, np.fromiter(cells, np.float64, len(cells)))


def stack_runs(widths: Ints, nodes: Ints, values: Floats) -> list[tuple[Ints, Scores]]:
    """As `stack`, for outputs that lie end to end."""
    stacks, ends = [], widths.cumsum()
    for width in np.bincount(widths).nonzero()[0].tolist():
        positions = np.flatnonzero(widths == width)
        if len(positions) == len(widths):
            own = Scores(values.reshape(-1, width), nodes.reshape(-1, width))
        else:
            cells = ends[positions, None] + np.arange(-width, 0)
            own = Scores(values[cells], nodes[cells])
        alike = (own.nodes[-1] == own.nodes[0]).all() and (own.nodes == own.nodes[0]).all()
        stacks.append((positions, Scores(own.values, own.nodes[0]) if alike else own))
    return stacks


def floats_of(numbers: list[float]) -> Floats:
    """`struct` takes a third of the time that NumPy does."""
    return np.frombuffer(struct.pack(f"{len(numbers)}d", *numbers))


def nodes_of(classes: Collection[str], names: NameIndex) -> Ints:
    try:
        return np.fromiter(map(names.exact.__getitem__, classes), np.intp, len(classes))
    except KeyError:
        found = map(names.find, classes)
        return np.array([UNKNOWN if node is None else node for node in found], np.intp)


def _number(value: object) -> float:
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
