"""Fitting a Dirichlet calibration from a model's classes to the leaves of its tree."""

from typing import NamedTuple

import numpy as np

from taxoroute.calibration import Dirichlet
from taxoroute.calibration.class_scores import ClassScores
from taxoroute.calibration.linear_map import NO_INPUT
from taxoroute.calibration.softmax_regression import LabelSets
from taxoroute.errors import TaxorouteError
from taxoroute.evaluation import Truth
from taxoroute.hierarchy import ROOT, Scores, Tree
from taxoroute.hierarchy.arrays import Bools, Ints
from taxoroute.policy import Model
from taxoroute.policy.tree_map import leaf_nodes, too_many_leaves
from taxoroute.tuning.sample import Sample


class CrossFit(NamedTuple):
    calibrator: Dirichlet
    """Fitted on all rows, under the penalty that was best out of fold."""
    held_out: Scores
    """Each row's calibrated scores, in the sample's order, from the fit that left its fold out.

    `Model.for_mapped_scores` decides them.
    """


def cross_fit(model: Model, sample: Sample, folds: Ints) -> CrossFit:
    """`folds` has each row's fold, of about `FOLDS`. The model's own calibration plays no part."""
    tree = model.names.tree
    require_dirichlet(model, sample)
    inputs = _inputs(model, sample)
    columns = np.full(tree.size + 1, -1)  # UNKNOWN indexes the spare last entry
    columns[inputs] = np.arange(len(inputs))
    groups = (model.exclusive(scores, inputs) for scores in sample.groups)
    table = ClassScores.joined([ClassScores.of(v, columns[n], len(inputs)) for v, n in groups])

    numbers: dict[Truth, int] = {}
    of_row = np.array([numbers.setdefault(truth, len(numbers)) for truth in sample.truths])
    own = _own_inputs(tree, inputs, {truth.node for truth in numbers} - {ROOT})
    calibrator, held_out = Dirichlet.cross_fit(
        table,
        LabelSets(_left_open(tree, list(numbers), list(own)), of_row),
        tuple(map(tree.key, inputs)),
        tuple(map(tree.key, own)),
        own=np.array(list(own.values())),
        folds=folds,
    )
    return CrossFit(calibrator, Scores(held_out, np.array(list(own))))


def require_dirichlet(model: Model, sample: Sample) -> None:
    if obstacle := dirichlet_obstacle(model, sample):
        raise TaxorouteError(f"{obstacle}. Use --calibration auto")


def dirichlet_obstacle(model: Model, sample: Sample) -> str | None:
    """Why `cross_fit` would refuse."""
    if excess := too_many_leaves(model.names.tree):
        return excess
    if not len(sample) or not (sample.nodes != ROOT).any():
        return "dirichlet calibration needs outputs that score the taxonomy's classes"
    return None


def _ancestors(tree: Tree, nodes: list[int]) -> set[int]:
    return {above for node in nodes for above in tree.lineage(node) if above != node}


def _inputs(model: Model, sample: Sample) -> Ints:
    """In the model's own order, if it has one, so that the router need not sort its scores."""
    nodes = sample.nodes[sample.nodes != ROOT]
    if model.scale.every_node:
        return np.setdiff1d(nodes, list(_ancestors(model.names.tree, nodes.tolist())))
    first = sample.groups[0].nodes
    return first if np.array_equal(np.sort(first), nodes) else nodes


def _own_inputs(tree: Tree, inputs: Ints, labelled: set[int]) -> dict[int, int]:
    """The nodes to map to, each with the column of the nearest score at or above it.

    An inner node is among them if the model scores it beside nodes beneath it: its score then
    means "somewhere here". A leaf is not, if neither a score nor a label bears on it.
    """
    columns = {node: column for column, node in enumerate(inputs.tolist())}
    mixed = _ancestors(tree, list(columns))
    own = {node: at for node, at in columns.items() if tree.is_leaf[node] or node in mixed}
    unreached = labelled - mixed
    for leaf in leaf_nodes(tree).tolist():
        lineage = tree.lineage(leaf)
        nearest = next((columns[node] for node in lineage if node in columns), NO_INPUT)
        if nearest != NO_INPUT or not unreached.isdisjoint(lineage):
            own.setdefault(leaf, nearest)
    return own


def _left_open(tree: Tree, truths: list[Truth], outputs: list[int]) -> Bools:
    """For each label, the outputs at or beneath it, and last whether it is out of scope."""
    beneath: dict[int, list[int]] = {}
    for column, output in enumerate(outputs):
        for node in tree.lineage(output):
            beneath.setdefault(node, []).append(column)
    sets = np.zeros((len(truths), len(outputs) + 1), bool)
    for row, truth in enumerate(truths):
        sets[row, -1 if truth.node == ROOT and truth.below else beneath[truth.node]] = True
    return sets
