"""A node's probability is its own score plus those of the distinct nodes beneath it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from taxoroute.hierarchy.arrays import Ints
from taxoroute.hierarchy.probabilities import (
    DenseProbabilities,
    Probabilities,
    SparseProbabilities,
)
from taxoroute.hierarchy.scores import Scores
from taxoroute.hierarchy.tree import Tree

# A matrix pays while the outputs score at least one place in this many.
_DENSE_SHARE = 8


def roll_up(tree: Tree, scores: Scores) -> Probabilities:
    if scores.nodes.ndim == 1 and len(scores.nodes) * _DENSE_SHARE >= tree.size:
        return _roll_up_columns(tree, scores)
    return _roll_up_cells(tree, scores)


class _Sums(NamedTuple):
    """How one order of classes adds up. A place with a single score reads it where it is.

    Scores that add to the same places, as siblings do, are summed first. So each is read once.
    """

    order: Ints | None
    """What puts such scores side by side, unless they are so already."""
    group_starts: Ints
    terms: Ints
    """The groups that make up each sum in turn."""
    starts: Ints
    columns: Ints


def _roll_up_columns(tree: Tree, scores: Scores) -> Probabilities:
    sums = _plan_sums(tree, scores.nodes.tobytes())
    count, width = scores.values.shape
    values = scores.values if sums.order is None else scores.values.take(sums.order, axis=1)
    groups = np.add.reduceat(values, sums.group_starts, axis=1)
    matrix = np.empty((count, width + len(sums.starts) + 1))
    matrix[:, :width] = scores.values
    matrix[:, -1] = 0
    np.add.reduceat(groups.take(sums.terms, axis=1), sums.starts, axis=1, out=matrix[:, width:-1])
    return DenseProbabilities(tree, matrix, sums.columns)


@lru_cache(maxsize=8)
def _plan_sums(tree: Tree, packed_nodes: bytes) -> _Sums:
    nodes = np.frombuffer(packed_nodes, np.intp)
    scores, places = tree.spread(nodes)
    alone = np.bincount(places, minlength=tree.size)[places] == 1
    columns = np.full(tree.size, -1)
    columns[places[alone]] = scores[alone]
    scores, places = scores[~alone], places[~alone]

    numbers: dict[bytes, int] = {}
    reaches = np.split(places, scores.searchsorted(np.arange(1, len(nodes))))
    group = np.array([numbers.setdefault(each.tobytes(), len(numbers)) for each in reaches])
    order = np.argsort(group, kind="stable")
    group_starts = group[order].searchsorted(np.arange(len(numbers)))

    pairs = np.sort((places * len(numbers) + group[scores])[np.isin(scores, order[group_starts])])
    places, terms = np.divmod(pairs, len(numbers))
    starts = np.flatnonzero(np.diff(places, prepend=-1))
    columns[places[starts]] = len(nodes) + np.arange(len(starts))
    columns[columns < 0] = len(nodes) + len(starts)  # The column of zeros.
    is_in_order = (np.diff(group) >= 0).all()
    return _Sums(None if is_in_order else order, group_starts, terms, starts, columns)


def _roll_up_cells(tree: Tree, scores: Scores) -> Probabilities:
    count, width = scores.values.shape
    terms, places = tree.spread(np.broadcast_to(scores.nodes, (count, width)).ravel())
    cells = terms // width * tree.size + places
    order = np.argsort(cells, kind="stable")  # five times as fast, as the rows are in order
    cells = cells.take(order)
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    values = np.add.reduceat(scores.values.take(terms.take(order)), starts)
    return SparseProbabilities(tree, count, cells.take(starts), values)
