"""Deciding one model's outputs under a policy's overrides."""

import numpy as np

from taxoroute.hierarchy import UNKNOWN, Decisions, Probabilities
from taxoroute.hierarchy.arrays import Bools, Floats, Ints
from taxoroute.hierarchy.rules import as_confidence, decide_each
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
    found = decide_each(probabilities, *table.thresholds(model, limits), model.spec.rule)
    if len(rows := np.flatnonzero(nodes)):
        sent = _sent_to(_Subset(probabilities, rows), table.to[nodes[rows]])
        for column, values in zip(found, sent, strict=True):
            column[rows] = values
    winners["topic"] = table.topic_winners(matches, found.place)
    return found, winners


def _sent_to(probabilities: Probabilities, places: Ints) -> Decisions:
    """The confidence stays the model's, however low."""
    confidence = as_confidence(probabilities.at(places))
    found = Decisions(places, confidence, np.full_like(places, UNKNOWN), np.zeros(len(places)))
    if len(rows := np.flatnonzero(~probabilities.tree.is_leaf[places])):
        child, probability = probabilities.best_child(rows, places[rows])
        found.next_place[rows], found.next_confidence[rows] = child, as_confidence(probability)
    return found


class _Subset(Probabilities):
    """Some rows of a batch."""

    def __init__(self, whole: Probabilities, rows: Ints) -> None:
        super().__init__(whole.tree, len(rows))
        self._whole, self._own = whole, rows

    def among(self, rows: Ints, first: Ints, count: Ints) -> tuple[Ints, Floats]:
        return self._whole.among(self._own[rows], first, count)
