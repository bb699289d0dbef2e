"""Labelled outputs of one model, held for tuning."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from taxoroute.evaluation import Truth
from taxoroute.hierarchy import UNKNOWN, Scores
from taxoroute.hierarchy.arrays import Bools, Ints


@dataclass(frozen=True)
class Sample:
    """The rows of `groups`, one after another, go with `truths`."""

    groups: Sequence[Scores]
    """Probabilities before calibration: a matrix for each width."""
    truths: Sequence[Truth]
    matches: Bools | None = None
    """Under a policy with overrides, each row's `Outputs.matches`."""

    def __len__(self) -> int:
        return len(self.truths)

    def __add__(self, other: Self) -> Self:
        given = [each.matches for each in (self, other) if each and each.matches is not None]
        matches = np.concatenate(given) if given else None
        return type(self)([*self.groups, *other.groups], [*self.truths, *other.truths], matches)

    @cached_property
    def nodes(self) -> Ints:
        """Every node that some output scores."""
        listed = np.concatenate([[UNKNOWN], *(group.nodes.ravel() for group in self.groups)])
        return np.unique(listed[listed != UNKNOWN])

    def by_group(self) -> list[tuple[Scores, slice]]:
        """Each matrix, and which rows of the sample it holds."""
        ends = np.cumsum([len(group.values) for group in self.groups]).tolist()
        return list(zip(self.groups, map(slice, [0, *ends], ends), strict=False))

    def select(self, rows: Bools) -> Self:
        groups = [group.take(rows[own]) for group, own in self.by_group() if rows[own].any()]
        matches = None if self.matches is None else self.matches[rows]
        return type(self)(groups, list(compress(self.truths, rows)), matches)

    def split(self, share: float, random: np.random.Generator) -> tuple[Self, Self]:
        """A random `share` of the rows, rounded up, and the rest."""
        chosen = random.permutation(len(self)) < share * len(self)
        return self.select(chosen), self.select(~chosen)
