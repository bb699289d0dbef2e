"""What any other threshold would have decided for an output, in a few numbers.

An output has a *level choice* for each depth: the place that the rule would choose there, and its
probability. Under a threshold, the decision is the deepest choice that clears. Under `descend`, the
choices above it must clear too.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from taxoroute.hierarchy.arrays import Floats, Ints
from taxoroute.hierarchy.probabilities import Probabilities, most_probable
from taxoroute.hierarchy.rules import Rule, decide
from taxoroute.hierarchy.tree import ROOT

LEVEL_CHOICE = np.dtype([("row", "<u4"), ("place", "<u4"), ("probability", "<f4")])
"""The ledger stores choices in this form."""

LevelChoices = NDArray[np.void]
NO_CHOICES: LevelChoices = np.empty(0, LEVEL_CHOICE)


def level_choices(probabilities: Probabilities, rule: Rule, max_depth: int | None) -> LevelChoices:
    """Every output's, in no order. One that no threshold would route has the root alone."""
    deepest = decide(probabilities, np.zeros(probabilities.tree.size), rule, max_depth)
    above = _best_of_each_level if rule == "deepest" else _ancestors
    levels = [(probabilities.rows, deepest.place, deepest.confidence)]
    levels += above(probabilities, deepest.place)
    choices = np.empty(sum(len(rows) for rows, _, _ in levels), LEVEL_CHOICE)
    for name, column in zip(LEVEL_CHOICE.names or (), zip(*levels, strict=True), strict=True):
        choices[name] = np.concatenate(column)
    return choices


def choices_of(choices: LevelChoices, rows: Ints) -> LevelChoices:
    """The choices of some rows, given in rising order, which are numbered anew."""
    if not (len(choices) and len(rows)):
        return NO_CHOICES
    numbers = rows.searchsorted(choices["row"])
    kept = np.flatnonzero(rows.take(numbers, mode="clip") == choices["row"])
    chosen = choices.take(kept)
    chosen["row"] = numbers.take(kept)
    return chosen


def uncertainties(probabilities: Probabilities) -> Floats:
    """For each output, 1 less the probability of its likeliest department."""
    _, found = probabilities.level(1)
    best: Floats = found[probabilities.rows, found.argmax(axis=1)]
    return np.maximum(1 - best, 0)


def _ancestors(probabilities: Probabilities, places: Ints) -> Iterator[tuple[Ints, Ints, Floats]]:
    while (places := probabilities.tree.parent[places]).any():
        rows = np.flatnonzero(places != ROOT)
        yield rows, places[rows], probabilities.at(places)[rows]


def _best_of_each_level(
    probabilities: Probabilities, deepest: Ints
) -> Iterator[tuple[Ints, Ints, Floats]]:
    depths = probabilities.tree.depth[deepest]
    for depth in range(1, depths.max()):
        places, found = most_probable(*probabilities.level(depth))
        rows = np.flatnonzero((depths > depth) & (found > 0))
        yield rows, places[rows], found[rows]
