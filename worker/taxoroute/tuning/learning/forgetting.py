"""Which labels no longer speak of the present.

A drift in all of the traffic shows in the error. A change to two classes of hundreds does not, so
each class is watched by itself too.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from taxoroute.tuning.learning.predictions import Prediction

# The log-likelihood ratio. It takes two like mistakes that seemed impossible, or four usual ones.
_BEYOND_CHANCE = 11
_LEAST_CHANCE = 0.001
_AFTER_A_CHANGE = 0.97
"""The share of a class's tickets that are then taken to belong elsewhere."""


class Forgotten(NamedTuple):
    """Outputs that were decided before these times."""

    since: int
    since_by_node: Mapping[int, int]
    """By the node that the label names."""

    def covers(self, decided_at: int, node: int | None) -> bool:
        own = 0 if node is None else self.since_by_node.get(node, 0)
        return decided_at < max(self.since, own)

    @property
    def last_change(self) -> int:
        return max([self.since, *self.since_by_node.values()])

    def after_drift(self, at: int) -> Self:
        later = {node: since for node, since in self.since_by_node.items() if since > at}
        return type(self)(max(self.since, at), later)

    def after_changes(self, changes: Mapping[int, int], oldest: int) -> Self:
        """A change from before the `oldest` label that is left need not be remembered."""
        recent = {node: since for node, since in self.since_by_node.items() if since >= oldest}
        return type(self)(self.since, recent | dict(changes))


class Compared(NamedTuple):
    """One output's prediction, beside its true leaf."""

    decided_at: int
    prediction: Prediction
    truth: int
    is_fair: bool


class _Run(NamedTuple):
    """The latest mistakes of one kind."""

    evidence: float
    since: int
    least_chance: float


def changed_nodes(oldest_first: Iterable[Compared]) -> dict[int, int]:
    """The leaves whose tickets now go to one another, each with the time when that began.

    Only fair labels can show that. Any can show that two classes have always been confused, and
    then a calibration that is sure of one of them is not taken at its word.
    """
    runs: defaultdict[int, dict[int, _Run]] = defaultdict(dict)  # By predicted and true leaf.
    labels, confused = Counter[int](), Counter[frozenset[int]]()
    for at, prediction, truth, is_fair in oldest_first:
        guess, pair = prediction.guess, frozenset((prediction.guess, truth))
        if is_fair and truth == guess:
            relief = math.log(max(prediction.probability / (1 - _AFTER_A_CHANGE), 1))
            runs[guess] = {
                other: run._replace(evidence=run.evidence - relief)
                for other, run in runs[guess].items()
                if run.evidence > relief
            }
        elif is_fair:
            usual = (confused[pair] - 1) / (labels[guess] + labels[truth] + 1)
            begun = runs[truth].get(guess, _Run(0, at, max(usual, _LEAST_CHANCE)))
            run = runs[guess].get(truth, begun._replace(evidence=0, since=at))
            surprise = math.log(_AFTER_A_CHANGE / max(prediction.of_label, run.least_chance))
            runs[guess][truth] = run._replace(evidence=run.evidence + surprise)
        labels[truth] += 1
        confused[pair] += 1
    changes: dict[int, int] = {}
    for guess, own in runs.items():
        for truth, run in own.items():
            back = runs.get(truth, {}).get(guess, run._replace(evidence=0))
            if run.evidence + back.evidence >= _BEYOND_CHANCE:
                changes |= dict.fromkeys((guess, truth), min(run.since, back.since))
    return changes
