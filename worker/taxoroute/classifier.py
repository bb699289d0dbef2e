"""The library's front: the worker's decisions and figures, for scores already in memory."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from taxoroute.evaluation import tally_decisions
from taxoroute.evaluation.outcomes import Truth
from taxoroute.hierarchy import UNKNOWN, NameIndex, Rule, Scores, Taxonomy, decide, roll_up
from taxoroute.hierarchy.arrays import Floats, Ints
from taxoroute.hierarchy.scores import MAX_SUM, Scale, nodes_of, stack
from taxoroute.hierarchy.thresholds import DEFAULT, Thresholds, thresholds_by_place

Samples = Iterable[Mapping[str, float]] | ArrayLike

# Rows of a large matrix are decided this many scores at a time, to stay in the processor's cache.
_CHUNK_SCORES = 150_000


class HierarchicalClassifier:
    """Turns a flat model's probabilities into the deepest node that clears its threshold.

    `threshold` is one number, or a map of node to number in which `default` covers the rest.
    """

    def __init__(
        self,
        taxonomy: Taxonomy,
        threshold: Thresholds = 0.0,
        *,
        rule: Rule = "descend",
        max_depth: int | None = None,
    ) -> None:
        if rule not in get_args(Rule):
            raise ValueError(f"the rule is {rule!r}. Use one of {', '.join(get_args(Rule))}")
        self.taxonomy = taxonomy
        self.threshold = threshold
        self.rule = rule
        self.max_depth = max_depth
        self._thresholds(threshold)

    def predict(
        self,
        leaf_probabilities: Mapping[str, float],
        threshold: Thresholds | None = None,
        return_path: bool = False,
    ) -> Any:
        """Give the node's name, or the root-first path to it. Invalid scores are a `ValueError`."""
        return self.predict_batch([leaf_probabilities], threshold, return_path)[0]

    def predict_batch(
        self,
        samples: Samples,
        threshold: Thresholds | None = None,
        return_path: bool = False,
        *,
        classes: Iterable[str] | None = None,
    ) -> list[Any]:
        """As `predict`, for many dicts, or for a matrix whose columns are `classes`."""
        tree = self.taxonomy.tree()
        places = self._places(_read(samples, classes, self.taxonomy.index()), threshold)
        return list(map(tree.path if return_path else tree.key, places))

    def evaluate(self, y_true: Iterable[str], y_pred: Iterable[str]) -> dict[str, Any]:
        """Judge predicted nodes against true ones. A ratio with nothing to divide by is 0.0."""
        places = map(self.taxonomy.index().require, map(str, y_pred))
        return _report(self.taxonomy, y_true, list(places))

    def _places(self, groups: list[tuple[Ints, Scores]], threshold: Thresholds | None) -> list[int]:
        tree = self.taxonomy.tree()
        thresholds = self._thresholds(self.threshold if threshold is None else threshold)
        places = np.empty(sum(len(positions) for positions, _ in groups), np.intp)
        for positions, scores in groups:
            decisions = decide(roll_up(tree, scores), thresholds, self.rule, self.max_depth)
            places[positions] = decisions.place
        return list(places.tolist())

    def _thresholds(self, threshold: Thresholds) -> Floats:
        if isinstance(threshold, Mapping) and DEFAULT not in threshold:
            warnings.warn("the thresholds have no 'default', so other nodes use 0", stacklevel=3)
        return thresholds_by_place(threshold, self.taxonomy.index())


def threshold_curve(
    taxonomy: Taxonomy,
    samples: Samples,
    y_true: Iterable[str],
    thresholds: Iterable[Thresholds],
    *,
    classes: Iterable[str] | None = None,
    rule: Rule = "descend",
) -> list[dict[str, Any]]:
    """Give the report at each threshold, to show what caution buys and what it costs."""
    classifier = HierarchicalClassifier(taxonomy, rule=rule)
    groups, labels = _read(samples, classes, taxonomy.index()), list(y_true)
    return [
        {"threshold": threshold, **_report(taxonomy, labels, classifier._places(groups, threshold))}
        for threshold in thresholds
    ]


def hierarchical_prf(
    taxonomy: Taxonomy, y_true: Iterable[str], y_pred: Iterable[str]
) -> dict[str, float]:
    """Hierarchical precision, recall and F (Kiritchenko et al. 2006)."""
    report = HierarchicalClassifier(taxonomy).evaluate(y_true, y_pred)
    return {figure: report[figure] for figure in ("hP", "hR", "hF")}


def _report(taxonomy: Taxonomy, y_true: Iterable[str], places: list[int]) -> dict[str, Any]:
    truths = [Truth(taxonomy.index().require(str(label))) for label in y_true]
    if len(truths) != len(places):
        raise ValueError(f"there are {len(truths)} labels for {len(places)} predictions")
    return tally_decisions(taxonomy.tree(), places, truths).report(undefined=0.0)


def _read(
    samples: Any, classes: Iterable[str] | None, names: NameIndex
) -> list[tuple[Ints, Scores]]:
    if classes is None:
        rows = list(samples)
        for position, row in enumerate(rows):
            if not isinstance(row, Mapping) or not row:
                raise ValueError(
                    f"sample {position} has no named scores. "
                    "Pass a dict of class to probability, or a matrix with `classes=`"
                )
        listed: Sequence[list[str]] = [list(map(str, row)) for row in rows]
        values = [row.values() for row in rows]
        groups = stack(listed, values, names)
    else:
        columns, values = list(map(str, classes)), samples
        listed = [columns] * len(samples)
        groups = list(_chunks(np.asarray(samples), nodes_of(columns, names)))

    for positions, scores in groups:
        unknown = np.atleast_2d(scores.nodes == UNKNOWN)
        for row, column in np.argwhere(unknown).tolist():
            names.refuse_ambiguous(listed[positions[row]][column])
        for position in positions[np.flatnonzero(unknown.all(axis=1))]:
            raise ValueError(f"sample {position}: the taxonomy has none of its classes")
        for position in positions[~Scale().to_probabilities(scores.values)[1]]:
            row = values[position] if classes is None else np.asarray(samples)[position].tolist()
            cause = Scale().bad_score(listed[position], row) or f"the scores sum to over {MAX_SUM}"
            raise ValueError(f"sample {position}: {cause}. Pass probabilities")
    return groups


def _chunks(matrix: np.ndarray[Any, Any], nodes: Ints) -> Iterator[tuple[Ints, Scores]]:
    if len(matrix) and (matrix.shape[1:] != nodes.shape or matrix.dtype.kind not in "fiu"):
        raise ValueError(
            f"expected numbers in {len(nodes)} columns, one per class, "
            f"but the matrix holds {matrix.dtype} in the shape {matrix.shape}"
        )
    step = max(1, _CHUNK_SCORES // max(1, len(nodes)))
    for start in range(0, len(matrix), step):
        values = matrix[start : start + step].astype(np.float64, copy=False)
        yield np.arange(start, start + len(values)), Scores(values, nodes)
