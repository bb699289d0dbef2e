"""Deciding one model's outputs under a policy's overrides."""

import numpy as np

from taxoroute.hierarchy import UNKNOWN, Decisions, Probabilities
from taxoroute.hierarchy.arrays import Bools, Floats, Ints
from taxoroute.hierarchy.rules import as_confidence
from taxoroute.policy.model import Model
from taxoroute.policy.overrides import WINNERS, Winners
from taxoroute.policy.policy import Policy


def choose_with_overrides(
    policy: Policy, model: Model, probabilities: Probabilities, matches: Bools
) -> tuple[Decisions, Winners]:
    """`matches` says which overrides each output meets, `probability` included."""
    table, winners = policy.override_table, np.empty(len(matches), WINNERS)
    winners["node"] = nodes = table.node_winners(matches)
    winners["limits"] = limits = table.limits_winners(matches, nodes)
    found = _choose(policy, model, probabilities, limits)
    if len(rows := np.flatnonzero(nodes)):
        _put(found, rows, _sent_to(_Subset(probabilities, rows), table.to[nodes[rows]]))
    winners["topic"] = table.topic_winners(matches, found.place)
    return found, winners


def _choose(policy: Policy, model: Model, probabilities: Probabilities, limits: Ints) -> Decisions:
    found = model.choose(probabilities)
    for position in np.unique(limits[limits > 0]).tolist():
        rows = np.flatnonzero(limits == position)
        limited = policy.limited(model, policy.override_at(position))
        _put(found, rows, limited.choose(_Subset(probabilities, rows)))
    return found


def _sent_to(probabilities: Probabilities, places: Ints) -> Decisions:
    """The confidence stays the model's, however low."""
    confidence = as_confidence(probabilities.at(places))
    found = Decisions(places, confidence, np.full_like(places, UNKNOWN), np.zeros(len(places)))
    if len(rows := np.flatnonzero(~probabilities.tree.is_leaf[places])):
        child, probability = probabilities.best_child(rows, places[rows])
        found.next_place[rows], found.next_confidence[rows] = child, as_confidence(probability)
    return found


def _put(found: Decisions, rows: Ints, own: Decisions) -> None:
    for column, values in zip(found, own, strict=True):
        column[rows] = values


class _Subset(Probabilities):
    """Some rows of a batch."""

    def __init__(self, whole: Probabilities, rows: Ints) -> None:
        super().__init__(whole.tree, len(rows))
        self._whole, self._own = whole, rows

    def among(self, rows: Ints, first: Ints, count: Ints) -> tuple[Ints, Floats]:
        return self._whole.among(self._own[rows], first, count)
