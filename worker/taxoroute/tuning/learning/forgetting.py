"""Which labels no longer speak of the present.

A drift in all of the traffic shows in the error. A change to two classes of hundreds does not, so
each class is watched by itself too.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from taxoroute.tuning.learning.predictions import Prediction

# The log-likelihood ratio. It takes two like mistakes that seemed impossible, or five near misses.
_BEYOND_CHANCE = 11
_LEAST_CHANCE, _NEAR_MISS = 0.001, 0.1
"""The second is for a class among the model's own best, however sure the calibration was."""
_AFTER_A_CHANGE = 0.97
"""The share of a class's tickets that are then taken to belong elsewhere."""
_FEWEST_FOR_A_SWAP = 3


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
    """One output's prediction, beside the leaf that a fair label names."""

    decided_at: int
    prediction: Prediction
    truth: int
    best: list[int]
    """The model's own best classes."""


class _Run(NamedTuple):
    """The latest mistakes of one kind."""

    evidence: float
    since: int


def changed_nodes(oldest_first: Iterable[Compared]) -> dict[int, int]:
    """The leaves whose tickets now go to one another, each with the time when that began."""
    runs: defaultdict[int, dict[int, _Run]] = defaultdict(dict)  # By predicted and true leaf.
    for at, prediction, truth, best in oldest_first:
        own = runs[prediction.guess]
        if truth != prediction.guess:
            least = _NEAR_MISS if truth in best else _LEAST_CHANCE
            surprise = math.log(_AFTER_A_CHANGE / max(prediction.of_label, least))
            evidence, since = own.get(truth, _Run(0, at))
            own[truth] = _Run(evidence + surprise, since)
        elif own:
            relief = math.log(max(prediction.probability / (1 - _AFTER_A_CHANGE), 1))
            runs[truth] = {
                other: _Run(run.evidence - relief, run.since)
                for other, run in own.items()
                if run.evidence > relief
            }
    changes: dict[int, int] = {}
    for guess, own in runs.items():
        for truth, run in own.items():
            back = runs.get(truth, {}).get(guess, _Run(0, run.since))
            if run.evidence + back.evidence >= _BEYOND_CHANCE:
                changes |= dict.fromkeys((guess, truth), min(run.since, back.since))
    return changes


def swapped_nodes(oldest_first: Iterable[tuple[int, int, int]]) -> dict[int, int]:
    """The same, from each label's time, the model's own top class and the true leaf.

    A calibration blurs a swap, as it reads the other scores too. But in the model's own answers,
    two classes that used to be right are now only ever each other. Triage answers may show this,
    since a wrong bulk move goes one way.
    """
    hits, last_hit = Counter[int](), dict[int, int]()
    crossings: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
    for at, top, truth in oldest_first:
        if top == truth:
            hits[top] += 1
            last_hit[top] = at
        else:
            crossings[top, truth].append(at)
    changes: dict[int, int] = {}
    for (one, other), times in crossings.items():
        back = crossings.get((other, one), [])
        since, fewest = min(times + back), min(hits[one], hits[other], len(times + back))
        if back and fewest >= _FEWEST_FOR_A_SWAP and since >= max(last_hit[one], last_hit[other]):
            changes[one] = since
    return changes
