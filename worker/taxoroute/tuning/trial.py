"""Trying thresholds on a sample: what would be routed, and how much of that would be wrong."""

from collections.abc import Sequence
from functools import cache
from itertools import repeat
from typing import NamedTuple

import numpy as np

from taxoroute.evaluation import OUT_OF_SCOPE, Outcome, Truth, judge
from taxoroute.hierarchy import ROOT, UNKNOWN, Decisions, Probabilities, Remembered, Tree, decide
from taxoroute.hierarchy.arrays import Bools, Floats, Ints
from taxoroute.policy import Model
from taxoroute.tuning.goal import Error
from taxoroute.tuning.sample import Sample

_NO_MISTAKE, _WITHIN, _DEPARTMENT = range(3)
_MISTAKES = {Outcome.WRONG_WITHIN: _WITHIN, Outcome.WRONG_DEPARTMENT: _DEPARTMENT}
_NO_DECISIONS = Decisions(np.empty(0, np.intp), np.empty(0), np.empty(0, np.intp), np.empty(0))


class Counts(NamedTuple):
    """Of routed decisions. The last axis is by department, in declared order."""

    judged: Ints
    wrong: Ints

    def of(self, columns: list[int] | slice) -> "Counts":
        return Counts(self.judged[..., columns], self.wrong[..., columns])


class Trial:
    """One model, with its calibration, on one sample."""

    def __init__(
        self, model: Model, sample: Sample, max_depths: Sequence[int | None] | None = None
    ) -> None:
        """`max_depths` has one for each group of the sample, in place of the model's."""
        self.model = model
        self.sample = sample
        self.tree = model.names.tree
        self.probabilities: list[Probabilities] = []
        """Of the sample's rows, in parts."""
        self._max_depths: list[int | None] = []
        numbers: dict[Truth, int] = {}
        self._truth = np.array([numbers.setdefault(t, len(numbers)) for t in sample.truths], int)
        self._truths = list(numbers)
        self.decisive: Bools = np.empty(len(sample), np.bool_)
        for (scores, rows), depth in zip(
            sample.by_group(), max_depths or repeat(model.max_depth), strict=False
        ):
            for _, part in model.in_parts(scores):
                self.probabilities.append(Remembered(part))
                self._max_depths.append(depth)
            decisive = np.array([is_decisive(self.tree, depth, each) for each in numbers], bool)
            self.decisive[rows] = decisive[self._truth[rows]]
        self._mistake = cache(self._judge)
        self._last_places = np.full(len(self._truth), UNKNOWN)
        self._last_mistakes = np.zeros(len(self._truth), np.int8)

    def decide(self, thresholds: Floats) -> Decisions:
        parts = zip(self.probabilities, self._max_depths, strict=True)
        found = [decide(each, thresholds, self.model.spec.rule, depth) for each, depth in parts]
        return Decisions(*map(np.concatenate, zip(_NO_DECISIONS, *found, strict=True)))

    def wrong(self, places: Ints, error: Error) -> Bools:
        """Only the rows that moved since the last call are judged: a near threshold moves few."""
        moved = np.flatnonzero(places != self._last_places)
        pairs = self._truth[moved] * self.tree.size + places[moved]
        self._last_places[moved] = places[moved]
        self._last_mistakes[moved] = list(map(self._mistake, pairs.tolist()))
        return self._last_mistakes >= (_WITHIN if error == "node" else _DEPARTMENT)

    def counts(self, thresholds: Floats, error: Error) -> Counts:
        """For node error, a label that stops at an inner node counts only when it shows a mistake.

        It cannot vouch for a node. Nor can it be dropped, as it may be all that a ticket in the
        wrong department ever gets.
        """
        places = self.decide(thresholds).place
        wrong = self.wrong(places, error)
        judged = (wrong | self.decisive | (error == "department")) & (places != ROOT)
        department, size = self.tree.department[places] - 1, len(self.tree.children(ROOT))
        return Counts(*(np.bincount(department[rows], minlength=size) for rows in (judged, wrong)))

    def _judge(self, pair: int) -> int:
        truth, place = divmod(pair, self.tree.size)
        return _MISTAKES.get(judge(self.tree, place, self._truths[truth]).outcome, _NO_MISTAKE)


def is_decisive(tree: Tree, max_depth: int | None, truth: Truth) -> bool:
    """Whether the label goes as deep as any decision can."""
    deep_enough = max_depth is not None and tree.depth[truth.node] >= max_depth
    return bool(truth == OUT_OF_SCOPE or tree.is_leaf[truth.node] or deep_enough)
