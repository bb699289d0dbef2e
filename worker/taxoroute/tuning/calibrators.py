"""Fitting a calibrator on a sample, and choosing the method by held-out results."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from taxoroute.calibration import FOLDS, METHODS, Calibrator, Dirichlet, Examples, Temperature
from taxoroute.errors import TaxorouteError
from taxoroute.evaluation.levels import score_levels
from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.arrays import Bools, Floats, Ints
from taxoroute.policy import Model
from taxoroute.tuning.cross_fit import cross_fit
from taxoroute.tuning.sample import Sample

AUTO, NONE = "auto", "none"
_FOLDS = 3
# With fewer rows, held-out results are noise.
FEWEST_TO_CHOOSE = 30


def fit_calibrator(
    method: str, model: Model, sample: Sample, *, required: bool = True
) -> Calibrator | None:
    if method == NONE:
        return None
    if method == Dirichlet.method:
        return cross_fit(model, sample, np.arange(len(sample)) % FOLDS).calibrator
    if examples := _examples(model, sample, as_whole_rows=method == Temperature.method):
        return METHODS[method].fit_examples(examples)
    if required:
        raise TaxorouteError(
            f"{method} calibration needs labels that name the model's classes, and these name "
            "only nodes above them. Use --calibration auto, temperature or none"
        )
    return None


def choose_method(model: Model, sample: Sample, random: np.random.Generator) -> str:
    """The simplest method whose held-out Brier score is within a standard error of the best.

    It is one that calibrates score by score. `fitting` then tries a Dirichlet calibration.
    """
    if len(sample) < FEWEST_TO_CHOOSE:
        return NONE
    fold = random.permutation(len(sample)) % _FOLDS
    by_fold = [
        dict(_held_out_losses(model, sample.select(fold != k), sample.select(fold == k)))
        for k in range(_FOLDS)
    ]
    fitted = (method for method in by_fold[0] if all(method in each for each in by_fold))
    losses = {method: np.concatenate([each[method] for each in by_fold]) for method in fitted}
    best = min(losses.values(), key=np.mean)
    excess = {method: loss - best for method, loss in losses.items()}
    return next(m for m, gap in excess.items() if gap.mean() <= gap.std() / np.sqrt(len(gap)))


def _held_out_losses(model: Model, rest: Sample, held: Sample) -> Iterator[tuple[str, Floats]]:
    """Of each method that can be fitted, the simplest first."""
    yield NONE, brier(replace(model, calibrator=None), held)
    examples_for = lru_cache(maxsize=1)(partial(_examples, model, rest))
    for method in (each for each in METHODS if each != Dirichlet.method):
        if examples := examples_for(as_whole_rows=method == Temperature.method):
            calibrator = METHODS[method].fit_examples(examples)
            yield method, brier(replace(model, calibrator=calibrator), held)


def brier(model: Model, sample: Sample) -> Floats:
    """Of each output, summed over the levels that its label reaches."""
    levels = np.concatenate(
        [
            score_levels(model.probabilities(scores), sample.truths[rows])
            for scores, rows in sample.by_group()
        ]
    )
    losses: Floats = (levels["brier"] * levels["judged"]).sum(axis=1)
    return losses


def _examples(model: Model, sample: Sample, *, as_whole_rows: bool) -> Examples | None:
    """None if no label says enough."""
    tree, exclusive = model.names.tree, not model.scale.every_node
    rows, nodes, scores = _entries(sample)
    labels = np.array([truth.node for truth in sample.truths])[rows]

    def related(relation: Iterator[tuple[int, int]], nodes: Ints) -> Bools:
        """For each score, whether its row's label and this node are a pair of the relation."""
        base = tree.size + 1
        return np.isin(labels * base + nodes, [label * base + node for label, node in relation])

    true = related(_true_classes(model, sample), nodes)
    beneath = related(_classes_beneath(model, sample), nodes)
    if as_whole_rows and exclusive:
        # A row can teach "one of the classes beneath this node". One class's score cannot.
        true, usable = true | beneath, np.ones_like(true)
    elif model.spec.input.combiner == "multiply":
        # The product is a probability if each factor is a node's chance given its parent.
        parents = tree.node[tree.parent[nodes]]
        usable = (related(_true_classes(model, sample), parents) | (parents == ROOT)) & ~beneath
    else:
        usable = ~np.isin(rows, rows[beneath])
    if not true[usable].any():
        return None
    columns = np.full(tree.size + 1, -1)  # UNKNOWN indexes the spare last entry
    columns[sample.nodes] = np.arange(len(sample.nodes))
    classes = tuple(map(tree.key, sample.nodes))
    examples = Examples(classes, rows, columns[nodes], np.minimum(scores, 1), true, exclusive)
    return examples if usable.all() else examples.select(usable)


def _entries(sample: Sample) -> Iterator[np.ndarray]:
    """The row, the node and the value of every score."""
    columns = (
        np.broadcast_arrays(np.arange(rows.start, rows.stop)[:, None], nodes, values)
        for (values, nodes), rows in sample.by_group()
    )
    return (np.concatenate(parts, axis=None) for parts in zip(*columns, strict=True))


def _true_classes(model: Model, sample: Sample) -> Iterator[tuple[int, int]]:
    """Each label with the nearest class at or above it; with a combiner, with all of those."""
    scored = set(sample.nodes.tolist())
    for label in {truth.node for truth in sample.truths} - {ROOT}:
        above = [(label, node) for node in model.names.tree.lineage(label) if node in scored]
        yield from above if model.scale.every_node else above[:1]


def _classes_beneath(model: Model, sample: Sample) -> Iterator[tuple[int, int]]:
    """Each label that names an inner node, with the classes that it leaves open."""
    labels = {truth.node for truth in sample.truths if not truth.below}
    for node in sample.nodes.tolist():
        for label in model.names.tree.lineage(node).keys() & labels - {node}:
            yield label, node
