"""The probability of every place, for each output of a batch."""

from abc import ABC, abstractmethod

import numpy as np

from taxoroute.hierarchy.arrays import Bools, Floats, Ints
from taxoroute.hierarchy.tree import ROOT, Tree

TIE = 1e-9
"""Probabilities this close tie, and the first declared place wins."""


class Probabilities(ABC):
    def __init__(self, tree: Tree, count: int) -> None:
        self.tree = tree
        self.rows: Ints = np.arange(count)

    @abstractmethod
    def among(self, rows: Ints, first: Ints, count: Ints) -> tuple[Ints, Floats]:
        """For each row, `count` places from `first` on, in order, and their probabilities.

        Places without probability may be left out. Short rows are padded with `first` and zero.
        """

    def leaves(self, rows: Ints) -> tuple[Ints, Floats]:
        """Places, in one row for all or in a row for each, and a new matrix of probabilities.

        It has every leaf that has any probability. All else in it is zero.
        """
        tree = self.tree
        first = np.full_like(rows, tree.leaves[0])
        places, found = self.among(rows, first, tree.size - first)
        return places, found * tree.is_leaf.take(places)

    def at(self, places: Ints) -> Floats:
        """Each row's probability of its own place."""
        _, found = self.among(self.rows, places, np.ones_like(places))
        return np.where(places == ROOT, 1.0, found[:, 0])

    def level(self, depth: int) -> tuple[Ints, Floats]:
        """The places at a depth and their probabilities, as `among` gives them."""
        return self._in_every_row(self.tree.level(depth))

    def only(self, wanted: Bools) -> tuple[Ints, Floats]:
        """As `among`, in a new matrix. A place that is not wanted is left out, or has -1."""
        places, found = self._in_every_row(range(self.tree.size))
        return places, np.where(wanted[places], found, -1.0)

    def top_leaf(self) -> tuple[Ints, Floats]:
        return most_probable(*self.only(self.tree.is_leaf))

    def best_child(self, rows: Ints, parents: Ints) -> tuple[Ints, Floats]:
        """The most probable child of each row's parent, which must not be a leaf."""
        first = self.tree.first_child[parents]
        child, found = most_probable(*self.among(rows, first, self.tree.child_count[parents]))
        # Next to nothing ties with a first child that was left out.
        first_wins = (found <= TIE) & (child != first)
        return np.where(first_wins, first, child), np.where(first_wins, 0.0, found)

    def _in_every_row(self, places: range) -> tuple[Ints, Floats]:
        first, count = np.full_like(self.rows, places.start), np.full_like(self.rows, len(places))
        return self.among(self.rows, first, count)


def most_probable(places: Ints, probabilities: Floats) -> tuple[Ints, Floats]:
    """Each row's first place that ties with its best. A negative probability rules a place out."""
    rows = np.arange(len(places))
    best = probabilities[rows, probabilities.argmax(axis=1)]
    column = (probabilities >= (best - TIE)[:, None]).argmax(axis=1)
    return places[rows, column], np.maximum(probabilities[rows, column], 0.0)


class DenseProbabilities(Probabilities):
    """For outputs that score much of the tree: a matrix, and the column of each place in it."""

    def __init__(self, tree: Tree, matrix: Floats, columns: Ints) -> None:
        super().__init__(tree, len(matrix))
        self._matrix = np.ascontiguousarray(matrix)
        self._columns = columns

    def among(self, rows: Ints, first: Ints, count: Ints) -> tuple[Ints, Floats]:
        steps = np.arange(count.max(initial=1))
        real = steps < count[:, None]
        places = first[:, None] + steps * real
        cells = self._columns.take(places) + (rows * self._matrix.shape[1])[:, None]
        return places, self._matrix.take(cells) * real

    def only(self, wanted: Bools) -> tuple[Ints, Floats]:
        places = np.flatnonzero(wanted)
        found = self._matrix.take(self._columns.take(places), axis=1)
        return np.broadcast_to(places, found.shape), found

    def leaves(self, rows: Ints) -> tuple[Ints, Floats]:
        places = self.tree.leaves
        return places, self._matrix.take(rows, axis=0).take(self._columns.take(places), axis=1)


class SparseProbabilities(Probabilities):
    """For top-k outputs: only the places that have a score, by `row * tree.size + place`."""

    def __init__(self, tree: Tree, count: int, cells: Ints, values: Floats) -> None:
        super().__init__(tree, count)
        # One cell past the last row gives padding something to read.
        self._cells = np.append(cells, count * tree.size)
        self._values = np.append(values, 0.0)

    def among(self, rows: Ints, first: Ints, count: Ints) -> tuple[Ints, Floats]:
        origin = rows * self.tree.size
        start = self._cells.searchsorted(origin + first)
        listed = self._cells.searchsorted(origin + first + count) - start
        steps = np.arange(listed.max(initial=1))
        real = steps < listed[:, None]
        entries = start[:, None] + steps * real
        places = np.where(real, self._cells.take(entries) - origin[:, None], first[:, None])
        return places, self._values.take(entries) * real
