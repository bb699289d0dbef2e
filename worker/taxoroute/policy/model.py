"""How a policy turns one model's scores into decisions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from taxoroute.calibration import Calibrator
from taxoroute.hierarchy import (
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

DEFAULT_MODEL = "default"
OTHER_MODEL = "(other)"
"""Stands in series for every model that the policy does not declare."""

# A combiner fills a row as wide as the tree, however few nodes an output lists.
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
        columns = self._calibrator_columns[scores.nodes]
        values = self.calibrator.apply(scores.values, columns, normalise=not self.scale.every_node)
        return Scores(values, scores.nodes)

    def probabilities(self, scores: Scores) -> Probabilities:
        """Calibrate, then roll up or combine."""
        tree, layout, scores = self.names.tree, self.spec.input, self.calibrated(scores)
        if layout.combiner is None:
            return roll_up(tree, scores)
        return combine(tree, scores, layout.combiner, normalise_levels=layout.normalise_levels)

    def decide(self, scores: Scores) -> Decisions:
        return _joined([self.choose(part) for _, part in self.in_parts(scores)])

    def decide_with_uncertainties(self, scores: Scores) -> tuple[Decisions, Floats]:
        found = [(self.choose(part), uncertainties(part)) for _, part in self.in_parts(scores)]
        return _joined([each for each, _ in found]), np.concatenate([each for _, each in found])

    def level_choices(self, scores: Scores) -> LevelChoices:
        found = []
        for first, part in self.in_parts(scores):
            found.append(level_choices(part, self.spec.rule, self.max_depth))
            found[-1]["row"] += first
        return np.concatenate(found)

    def choose(self, probabilities: Probabilities) -> Decisions:
        return decide(probabilities, self.thresholds, self.spec.rule, self.max_depth)

    def in_parts(self, scores: Scores) -> Iterator[tuple[int, Probabilities]]:
        """Each part with its first row."""
        count, step = len(scores.values), 1 + _MOST_COMBINED_CELLS // self.names.tree.size
        if count <= step or not self.scale.every_node:
            yield 0, self.probabilities(scores)
            return
        for first in range(0, count, step):
            yield first, self.probabilities(scores.take(np.arange(first, min(first + step, count))))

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
