"""A Dirichlet calibration on a policy's tree, which may have changed since the fit.

| the tree has | then |
|---|---|
| merged two classes | each reads half of their score, and their chances add up |
| split a leaf | its chance stays at that node |
| lost a name | its chance goes nowhere, and so does the score of any class that the tree lacks |
| a class that the fit never saw | it keeps its score, and the map shares out the rest |
"""

import numpy as np

from taxoroute.calibration.class_scores import ClassScores
from taxoroute.calibration.dirichlet import MOST_CLASSES, Dirichlet
from taxoroute.hierarchy import ROOT, UNKNOWN, NameIndex, Scores, Tree
from taxoroute.hierarchy.arrays import Ints
from taxoroute.hierarchy.scores import nodes_of


class TreeMap:
    def __init__(self, calibrator: Dirichlet, names: NameIndex) -> None:
        self._calibrator = calibrator
        self.inputs = nodes_of(calibrator.classes, names)
        self._outputs = nodes_of(calibrator.outputs, names)
        self._lost = self.inputs == UNKNOWN
        self._columns = np.full(names.tree.size + 1, -1)  # UNKNOWN indexes the spare last entry
        self._columns[self.inputs[~self._lost]] = np.flatnonzero(~self._lost)
        self._sharers = np.bincount(self.inputs + 1)[self.inputs + 1].astype(np.float32)
        self._is_whole = not self._lost.any() and self._sharers.max() == 1
        # A lost class's score cannot be told from those that the fit knew as "other".
        self._reads_other = calibrator.reads_other and not self._lost.any()

    def apply(self, scores: Scores) -> Scores:
        calibrator, columns = self._calibrator, self._columns[scores.nodes]
        table = ClassScores.of(scores.values, columns, len(self.inputs))
        if not self._is_whole:
            shared = table.scores[:, self._columns[self.inputs]] / self._sharers
            table = table._replace(scores=shared)
        unseen = _only(scores, np.unique(scores.nodes[(columns < 0) & (scores.nodes > ROOT)]))
        other = np.maximum(table.other - unseen.values.sum(axis=1), 0) * self._reads_other
        logs = calibrator.logs(table._replace(other=other))
        if self._lost.any() and not self._lost.all():
            # At the floor it would be an outlier. A middling score says the least.
            kept, lost = np.flatnonzero(~self._lost), np.flatnonzero(self._lost)
            logs[:, lost] = logs[:, kept].mean(axis=1, keepdims=True)
        chances = calibrator.chances(logs, table.listed + other, table.other - other)
        if not len(unseen.nodes):
            return Scores(chances, self._outputs)
        return Scores(np.hstack([chances, unseen.values]), np.append(self._outputs, unseen.nodes))


def leaf_nodes(tree: Tree) -> Ints:
    """In a graph, a leaf with several places is there once."""
    return np.unique(tree.node[tree.leaves])


def too_many_leaves(tree: Tree) -> str | None:
    """Why no Dirichlet calibration can be fitted for this tree, if none can."""
    if (count := len(leaf_nodes(tree))) <= MOST_CLASSES:
        return None
    return f"dirichlet calibration takes up to {MOST_CLASSES:,} leaves, and the tree has {count:,}"


def _only(scores: Scores, nodes: Ints) -> Scores:
    """A column for each of these nodes, which are in order."""
    values = np.zeros((len(scores.values), len(nodes)))
    if len(nodes):
        every = np.broadcast_to(scores.nodes, scores.values.shape)
        rows, _ = cells = np.nonzero(np.isin(every, nodes))
        np.add.at(values, (rows, nodes.searchsorted(every[cells])), scores.values[cells])
    return Scores(values, nodes)
