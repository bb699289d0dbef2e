"""Proposing departments for flat classes. Those that share probability belong together."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import ClusterNode, linkage, to_tree
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform

from taxoroute.hierarchy.arrays import Floats
from taxoroute.inference.department_names import department_names, word_matrix

ROOT_NAME = "All"
MOST_EVEN_SHARES = 2.5
"""One large department would make any tree look good."""
_MOST_BY_DEFAULT = 20
_FAINT = 1e-9
"""What a shared word is worth, so that names decide only where scores say nothing."""


def propose_tree(
    scores: Floats | csr_array,
    classes: Sequence[str],
    departments: int | None = None,
    labels: Sequence[str | None] | None = None,
) -> dict[str, list[str]]:
    """The `edges` of a taxonomy, with the root first.

    `scores` has a row of probabilities for each output and a column for each class, and `labels`
    an entry for each row. A class that is alone in its department is that department.
    """
    count = min(departments or min(round(len(classes) ** 0.5), _MOST_BY_DEFAULT), len(classes))
    groups = [[each] for each in range(len(classes))]
    if len(classes) > 1 and count < len(classes):
        groups = _cluster(_affinity(scores, classes, labels), count)
    members = [[classes[each] for each in sorted(group)] for group in sorted(groups, key=min)]
    root, *names = department_names(members, ROOT_NAME)
    edges = {name: own for name, own in zip(names, members, strict=True) if own != [name]}
    return {root: names, **edges}


def _affinity(
    scores: Floats | csr_array, classes: Sequence[str], labels: Sequence[str | None] | None
) -> Floats:
    """How much probability each two classes share, for their sizes."""
    shared = _dense(scores.T @ scores)
    if labels:
        columns = {name: column for column, name in enumerate(classes)}
        rows = [row for row, name in enumerate(labels) if name in columns]
        cells = rows, [columns[labels[row] or ""] for row in rows]
        mistaken = _dense(csr_array((np.ones(len(rows)), cells), scores.shape).T @ scores)
        shared += (mistaken + mistaken.T) / 2
    words, _ = word_matrix(classes)
    shared += _FAINT * (_dense(words @ words.T) + 0.01)
    np.fill_diagonal(shared, 0)
    sizes = np.sqrt(shared.sum(axis=1))
    return np.asarray(shared / np.outer(sizes, sizes))


def _cluster(affinity: Floats, count: int) -> list[list[int]]:
    """By Ward's method. A cluster that is too large is cut, and the spare parts are merged."""
    distances = -np.log(np.clip(affinity, np.finfo(float).tiny, 1))
    most = MOST_EVEN_SHARES * len(affinity) / count
    clusters: list[ClusterNode] = [to_tree(linkage(squareform(distances, checks=False), "ward"))]
    while len(clusters) < count or max(each.count for each in clusters) > most:
        cut = max(clusters, key=lambda each: (each.count > most, each.count > 1, each.dist))
        assert cut.left is not None
        assert cut.right is not None
        clusters = [*(each for each in clusters if each is not cut), cut.left, cut.right]
    groups: list[list[int]] = [each.pre_order() for each in clusters]
    while len(groups) > count:
        # The two smallest always fit.
        fitting = ((a, b) for a, b in combinations(groups, 2) if len(a) + len(b) <= most)
        one, other = max(fitting, key=lambda pair: affinity[np.ix_(*pair)].mean())
        groups = [*(each for each in groups if each not in (one, other)), one + other]
    return groups


def _dense(matrix: Any) -> Floats:
    return np.array(matrix if isinstance(matrix, np.ndarray) else matrix.toarray(), np.float64)
