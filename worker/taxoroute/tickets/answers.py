"""The model's own answer, beside the one that a Dirichlet calibration made of it."""

from typing import NamedTuple

import numpy as np

from taxoroute.calibration import Dirichlet
from taxoroute.hierarchy import UNKNOWN, Scores, Tree
from taxoroute.hierarchy.arrays import Floats, Ints
from taxoroute.messages import Records, read_outputs
from taxoroute.policy import Model, Policy


class Answer(NamedTuple):
    path: list[str] | None
    """From the root. None for a class that the taxonomy lacks."""
    probability: float


class OwnAndLearned(NamedTuple):
    own: Answer
    """The model's top class, with its score as a probability."""
    learned: Answer
    """The likeliest leaf."""
    out_of_scope: float
    """The learned chance that no leaf is right."""

    @property
    def is_out_of_scope(self) -> bool:
        return self.out_of_scope > self.learned.probability


def gives_learned_answers(model: Model) -> bool:
    return isinstance(model.calibrator, Dirichlet)


def compare_answers(policy: Policy, records: Records, position: int) -> OwnAndLearned | None:
    """For the decision at this position among those of `decide_outputs`."""
    for positions, name, scores in read_outputs(policy, records).groups:
        if position in positions and gives_learned_answers(model := policy.model(name)):
            return _answers(model, scores.take(positions == position))
    return None


def _answers(model: Model, output: Scores) -> OwnAndLearned:
    tree, nodes, scores = model.names.tree, output.nodes.ravel(), output.values[0]
    if model.scale.every_node:  # A department would always outscore its parts.
        scores = np.where(np.isin(nodes, tree.parent[nodes[nodes != UNKNOWN]]), 0, scores)
    learned = model.calibrated(output)
    # Classes that have been merged since the fit share a node.
    leaves, columns = np.unique(learned.nodes.ravel(), return_inverse=True)
    chances = np.bincount(columns, learned.values[0]).astype(np.float64)
    out_of_scope = _out_of_scope(model, output, float(chances.sum()))
    return OwnAndLearned(_best(tree, nodes, scores), _best(tree, leaves, chances), out_of_scope)


def _out_of_scope(model: Model, output: Scores, in_scope: float) -> float:
    """The leaves also fall short of 1 where the calibration distrusts unusually low scores."""
    calibrator = model.calibrator
    if not (isinstance(calibrator, Dirichlet) and calibrator.out_of_scope):
        return 0.0
    is_read = (output.nodes.ravel() != UNKNOWN) | calibrator.reads_other
    trusted = min(float(output.values[0, is_read].sum()) / calibrator.least_mass, 1.0)
    return max(trusted - in_scope, 0.0)


def _best(tree: Tree, nodes: Ints, chances: Floats) -> Answer:
    node = int(nodes[chances.argmax()])
    return Answer(None if node == UNKNOWN else tree.path(node), min(float(chances.max()), 1))
