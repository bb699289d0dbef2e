"""How a policy turns one model's scores into decisions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from taxoroute.calibration import Calibrator, Dirichlet
from taxoroute.hierarchy import (
    ROOT,
    Decisions,
    NameIndex,
    Probabilities,
    Scores,
    combine,
    decide,
    roll_up,
)
from taxoroute.hierarchy.arrays import Floats, Ints
from taxoroute.hierarchy.level_choices import LevelChoices, level_choices, uncertainties
from taxoroute.hierarchy.scores import Scale
from taxoroute.policy.spec import PolicySpec
from taxoroute.policy.tree_map import TreeMap, leaf_nodes

DEFAULT_MODEL = "default"
OTHER_MODEL = "(other)"
"""Stands in series for every model that the policy does not declare."""

# A combiner or a Dirichlet map fills a row as wide as the tree, however few nodes an output lists.
_MOST_COMBINED_CELLS = 1_000_000


@dataclass(frozen=True, eq=False)
class Model:
    series: str
    shadow: bool
    held: bool
    """Whether a tuner moves its thresholds."""
    learns: bool
    """Whether that tuner refits its calibration. Undeclared models have none."""
    classes: list[str] | str | None
    scale: Scale
    thresholds: Floats
    """By place."""
    max_depth: int | None
    """The model's own, else the policy's."""
    calibrator: Calibrator | None
    names: NameIndex
    spec: PolicySpec

    def calibrated(self, scores: Scores) -> Scores:
        if self.calibrator is None:
            return scores
        if self._map is not None:
            return self._map.apply(self.exclusive(scores, self._map.inputs))
        columns = self._calibrator_columns[scores.nodes]
        values = self.calibrator.apply(scores.values, columns, normalise=not self.scale.every_node)
        return Scores(values, scores.nodes)

    def probabilities(self, scores: Scores) -> Probabilities:
        """Calibrate, then roll up or combine."""
        scores = self.calibrated(scores)
        return self._on_tree(scores) if self._map is None else roll_up(self.names.tree, scores)

    def for_mapped_scores(self) -> "Model":
        """Decides scores that a Dirichlet calibration gave: it only rolls them up."""
        return replace(self, calibrator=None, scale=Scale())

    def exclusive(self, scores: Scores, deepest: Ints) -> Scores:
        """Scores that share one probability, as a Dirichlet calibration reads them.

        Under a combiner they are the combined ones of the leaves and of the `deepest` scored nodes.
        """
        if not self.scale.every_node:
            return scores
        tree, combined = self.names.tree, self._on_tree(scores)
        nodes = np.union1d(deepest[deepest > ROOT], leaf_nodes(tree))
        is_scored = np.zeros((len(combined.rows), tree.size + 1), bool)
        is_scored[combined.rows[:, None], scores.nodes] = True
        by_place = np.hstack([combined.level(depth)[1] for depth in range(tree.height + 1)])
        values = by_place[:, nodes] * is_scored[:, nodes]
        return Scores(values / np.maximum(values.sum(axis=1, keepdims=True), 1), nodes)

    def decide(self, scores: Scores) -> Decisions:
        return _joined([self.choose(part) for _, part in self.in_parts(scores)])

    def decide_with_uncertainties(self, scores: Scores) -> tuple[Decisions, Floats]:
        found = [(self.choose(part), uncertainties(part)) for _, part in self.in_parts(scores)]
        return _joined([each for each, _ in found]), np.concatenate([each for _, each in found])

    def level_choices(self, scores: Scores) -> LevelChoices:
        return self.level_choices_to(self.max_depth, scores)

    @property
    def is_stopped(self) -> bool:
        """By `max_depth: 0`. No override then routes a ticket on its word."""
        return self.max_depth == 0

    def level_choices_to(self, max_depth: int | None, scores: Scores) -> LevelChoices:
        found = []
        for first, part in self.in_parts(scores):
            found.append(level_choices(part, self.spec.rule, max_depth))
            found[-1]["row"] += first
        return np.concatenate(found)

    def choose(self, probabilities: Probabilities) -> Decisions:
        return decide(probabilities, self.thresholds, self.spec.rule, self.max_depth)

    def in_parts(self, scores: Scores) -> Iterator[tuple[int, Probabilities]]:
        """Each part with its first row."""
        count, step = len(scores.values), 1 + _MOST_COMBINED_CELLS // self.names.tree.size
        if count <= step or not (self.scale.every_node or self._map):
            yield 0, self.probabilities(scores)
            return
        for first in range(0, count, step):
            yield first, self.probabilities(scores.take(np.arange(first, min(first + step, count))))

    def _on_tree(self, scores: Scores) -> Probabilities:
        tree, layout = self.names.tree, self.spec.input
        if layout.combiner is None or not self.scale.every_node:
            return roll_up(tree, scores)
        return combine(tree, scores, layout.combiner, normalise_levels=layout.normalise_levels)

    @cached_property
    def _map(self) -> TreeMap | None:
        found = self.calibrator
        return TreeMap(found, self.names) if isinstance(found, Dirichlet) else None

    @cached_property
    def _calibrator_columns(self) -> Ints:
        """By node, its column in the calibrator, or -1. UNKNOWN indexes the spare last entry."""
        columns = np.full(self.names.tree.size + 1, -1)
        for column, name in enumerate(self.calibrator.classes if self.calibrator else ()):
            if (node := self.names.find(name)) is not None:
                columns[node] = column
        return columns


def _joined(parts: list[Decisions]) -> Decisions:
    return Decisions(*map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]
