"""The rules that choose the deepest place that is safe to act on."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from taxoroute.hierarchy.arrays import Bools, Floats, Ints
from taxoroute.hierarchy.probabilities import Probabilities, most_probable
from taxoroute.hierarchy.tree import ROOT, UNKNOWN

Rule = Literal["descend", "climb", "deepest"]
_Thresholds = Callable[[Ints, Ints], Floats]
"""From rows and places to their thresholds."""

SLACK = 1e-7  # a float32 score of 0.63 must clear a threshold of 0.63
_DIGITS = 12  # hides the noise of summing, so 0.45 + 0.18 reads 0.63


class Decisions(NamedTuple):
    place: Ints
    confidence: Floats
    next_place: Ints
    """The most probable child of `place`, or UNKNOWN at a leaf."""
    next_confidence: Floats


def clears(probability: Floats, threshold: Floats) -> Bools:
    return probability >= threshold - SLACK


def decide(
    probabilities: Probabilities,
    thresholds: Floats,
    rule: Rule = "descend",
    max_depth: int | None = None,
) -> Decisions:
    """Decide each output, given the threshold of each place."""
    height = probabilities.tree.height
    lowest = height if max_depth is None else min(max_depth, height)
    return _decide(probabilities, lambda _, places: thresholds[places], rule, lowest)


def decide_each(probabilities: Probabilities, table: Floats, chosen: Ints, rule: Rule) -> Decisions:
    """As `decide`, where each output has chosen its own row of a table of thresholds."""
    height = probabilities.tree.height
    return _decide(probabilities, lambda rows, places: table[chosen[rows], places], rule, height)


def _decide(
    probabilities: Probabilities, thresholds: _Thresholds, rule: Rule, lowest: int
) -> Decisions:
    found = _RULES[rule](probabilities, thresholds, lowest)
    return found._replace(
        confidence=as_confidence(found.confidence),
        next_confidence=as_confidence(found.next_confidence),
    )


def as_confidence(probability: Floats) -> Floats:
    return np.minimum(probability, 1.0).round(_DIGITS)


def _descend(probabilities: Probabilities, thresholds: _Thresholds, lowest: int) -> Decisions:
    """From the root, take the most probable child while it clears."""
    found = _stop_at(probabilities, np.full_like(probabilities.rows, ROOT))
    # An output of nothing but zeros has no opinion, even where the threshold is 0.
    rows = np.flatnonzero(found.next_confidence > 0)
    for _ in range(lowest):
        rows = rows[clears(found.next_confidence[rows], thresholds(rows, found.next_place[rows]))]
        found.place[rows] = found.next_place[rows]
        found.confidence[rows] = found.next_confidence[rows]
        if not len(rows := _look_ahead(probabilities, found, rows)):
            break
    return found


def _climb(probabilities: Probabilities, thresholds: _Thresholds, lowest: int) -> Decisions:
    """From the most probable leaf, go up to the first node that clears."""
    tree = probabilities.tree
    place, confidence = probabilities.top_leaf()
    if (no_leaf := confidence == 0).any():  # only inner nodes have scores: nowhere to start from
        place = np.where(no_leaf, _descend(probabilities, thresholds, lowest).place, place)
    while True:
        needed = thresholds(probabilities.rows, place)
        safe = clears(probabilities.at(place), needed) & (tree.depth[place] <= lowest)
        if (safe | (place == ROOT)).all():
            return _stop_at(probabilities, place)
        place = np.where(safe, place, tree.parent[place])


def _deepest(probabilities: Probabilities, thresholds: _Thresholds, lowest: int) -> Decisions:
    """Take the deepest node anywhere that clears; of several, the most probable."""
    place = np.full_like(probabilities.rows, ROOT)
    for depth in range(1, lowest + 1):
        places, found = probabilities.level(depth)
        safe = clears(found, thresholds(probabilities.rows[:, None], places)) & (found > 0)
        best, _ = most_probable(places, np.where(safe, found, -1.0))
        place = np.where(safe.any(axis=1), best, place)
    return _stop_at(probabilities, place)


def _stop_at(probabilities: Probabilities, place: Ints) -> Decisions:
    confidence = probabilities.at(place) if place.any() else np.ones(len(place))
    found = Decisions(place, confidence, np.empty_like(place), np.empty_like(confidence))
    _look_ahead(probabilities, found, probabilities.rows)
    return found


def _look_ahead(probabilities: Probabilities, found: Decisions, rows: Ints) -> Ints:
    """Fill in these rows' next step, and give those that have one."""
    found.next_place[rows], found.next_confidence[rows] = UNKNOWN, 0.0
    rows = rows[~probabilities.tree.is_leaf[found.place[rows]]]
    if len(rows):
        child, confidence = probabilities.best_child(rows, found.place[rows])
        found.next_place[rows], found.next_confidence[rows] = child, confidence
    return rows


_RULES: dict[Rule, Callable[[Probabilities, _Thresholds, int], Decisions]] = {
    "descend": _descend,
    "climb": _climb,
    "deepest": _deepest,
}
