"""How good the probabilities are, seen as a flat classifier at each level of the tree.

A level's classes are the nodes at its depth and the leaves that end above it. So the last level is
the leaves, also in a ragged tree.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from taxoroute.evaluation.outcomes import OUT_OF_SCOPE, Truth
from taxoroute.evaluation.reliability import ReliabilityBins
from taxoroute.hierarchy import UNKNOWN, Probabilities
from taxoroute.hierarchy.probabilities import most_probable

LEVEL_SCORE = np.dtype(
    [("judged", "?"), ("correct", "?"), ("confidence", "f8"), ("log_loss", "f8"), ("brier", "f8")]
)
"""Of one output at one level. `correct` and `confidence` are those of its most probable class."""

LevelScores = NDArray[np.void]

_LEAST_PROBABILITY = np.finfo(np.float64).eps  # as scikit-learn clips it


def score_levels(probabilities: Probabilities, truths: Sequence[Truth | None]) -> LevelScores:
    """A row for each output and a column for each depth from 1.

    A label that stops at an inner node is not judged below it. One that is out of scope makes every
    class wrong, and has no log loss.
    """
    tree, rows = probabilities.tree, probabilities.rows
    out_of_scope = np.array([truth == OUT_OF_SCOPE for truth in truths], np.bool_)
    nodes = np.array([UNKNOWN if truth is None else truth.node for truth in truths], np.intp)
    true_rows, true_places = tree.spread(nodes)
    chances = probabilities.among(true_rows, true_places, np.ones_like(true_rows))[1][:, 0]
    chances = np.minimum(chances, 1.0)

    scores = np.zeros((len(rows), tree.height), LEVEL_SCORE)
    for depth, level in enumerate(scores.T, 1):
        is_class = (tree.depth == depth) | (tree.is_leaf & (tree.depth < depth))
        is_class &= tree.node == np.arange(tree.size)  # in a graph, each node once
        places, found = probabilities.only(is_class)
        top, level["confidence"] = most_probable(places, np.minimum(found, 1.0, out=found))
        is_true = is_class[true_places]
        row, place, chance = true_rows[is_true], true_places[is_true], chances[is_true]
        level["judged"] = out_of_scope | (
            (nodes != UNKNOWN) & (tree.is_leaf[nodes] | (tree.depth[nodes] >= depth))
        )
        level["correct"][row[place == top[row]]] = True
        squares = np.einsum("ij,ij->i", np.maximum(found, 0.0, out=found), found)
        level["brier"] = squares + np.bincount(row, 1 - 2 * chance, len(rows))
        best = np.full(len(rows), _LEAST_PROBABILITY)
        np.maximum.at(best, row, chance)
        level["log_loss"] = np.where(out_of_scope, np.nan, -np.log(best))
    return scores


class LevelTotals:
    """Sums up one column of `score_levels`, a part at a time."""

    def __init__(self) -> None:
        self.reliability = ReliabilityBins()
        self._sums: defaultdict[str, float] = defaultdict(float)
        self._counts: Counter[str] = Counter()

    def add(self, level: LevelScores) -> Self:
        judged = {name: level[name][level["judged"]] for name in LEVEL_SCORE.names or ()}
        self.reliability.add(judged["confidence"], judged["correct"])
        for name in ("correct", "log_loss", "brier"):
            self._sums[name] += float(np.nansum(judged[name]))
            self._counts[name] += int(np.count_nonzero(~np.isnan(judged[name])))
        return self

    def figures(self) -> dict[str, float | None]:
        return {
            "top_accuracy": self._mean("correct"),
            "ece": self.reliability.calibration_error(),
            "log_loss": self._mean("log_loss"),
            "brier": self._mean("brier"),
        }

    def _mean(self, name: str) -> float | None:
        return self._sums[name] / self._counts[name] if self._counts[name] else None
