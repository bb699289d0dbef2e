"""A node's probability is its own score plus those of the distinct nodes beneath it."""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from taxoroute.hierarchy.arrays import Ints
from taxoroute.hierarchy.probabilities import (
    DenseProbabilities,
    Probabilities,
    SparseProbabilities,
)
from taxoroute.hierarchy.scores import Scores
from taxoroute.hierarchy.tree import Tree

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A matrix pays while the outputs score at least one place in this many.
_DENSE_SHARE = 8
_CELLS_AT_ONCE = 65_536  # SciPy makes a transposed copy, which should stay in the cache.


def roll_up(tree: Tree, scores: Scores) -> Probabilities:
    if scores.nodes.ndim == 1 and len(scores.nodes) * _DENSE_SHARE >= tree.size:
        return _roll_up_columns(tree, scores)
    return _roll_up_cells(tree, scores)


class _Sums(NamedTuple):
    """How one order of classes adds up. A place with a single score reads it where it is."""

    terms: "csr_array[np.float64]"
    """A row for each sum, with a 1 for each of its scores. The last row is empty, and gives 0."""
    columns: Ints
    """By place, among the scores and then the sums."""


def _roll_up_columns(tree: Tree, scores: Scores) -> Probabilities:
    terms, columns = _plan_sums(tree, scores.nodes.tobytes())
    count, width = scores.values.shape
    matrix = np.empty((count, width + terms.shape[0]))
    for first in range(0, count, step := 1 + _CELLS_AT_ONCE // width):
        values, rows = scores.values[first : first + step], matrix[first : first + step]
        rows[:, :width], rows[:, width:] = values, (terms @ values.T).T
    return DenseProbabilities(tree, matrix, columns)


@lru_cache(maxsize=8)
def _plan_sums(tree: Tree, packed_nodes: bytes) -> _Sums:
    from scipy.sparse import csr_array  # It takes 13 MB, and most commands never decide.

    nodes = np.frombuffer(packed_nodes, np.intp)
    scores, places = tree.spread(nodes)
    alone = np.bincount(places, minlength=tree.size)[places] == 1
    summed, rows = np.unique(places[~alone], return_inverse=True)
    columns = np.full(tree.size, len(nodes) + len(summed))
    columns[places[alone]] = scores[alone]
    columns[summed] = len(nodes) + np.arange(len(summed))
    ones = np.ones(len(rows)), (rows, scores[~alone])
    return _Sums(csr_array(ones, shape=(len(summed) + 1, len(nodes))), columns)


def _roll_up_cells(tree: Tree, scores: Scores) -> Probabilities:
    count, width = scores.values.shape
    terms, places = tree.spread(np.broadcast_to(scores.nodes, (count, width)).ravel())
    cells = terms // width * tree.size + places
    order = np.argsort(cells, kind="stable")  # five times as fast, as the rows are in order
    cells = cells.take(order)
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    values = np.add.reduceat(scores.values.take(terms.take(order)), starts)
    return SparseProbabilities(tree, count, cells.take(starts), values)
