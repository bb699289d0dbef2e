"""The steps of a decision: each node's probability beside its threshold."""

from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from taxoroute.hierarchy import UNKNOWN, Scores, clears
from taxoroute.messages import Records, read_outputs
from taxoroute.messages.decided import decide_all
from taxoroute.policy import Model, Policy
from taxoroute.policy.overrides import WINNERS

_MOST_SCORES = 1_000_000  # a combiner fills a row as wide as the tree


class DecisionStep(TypedDict):
    node: str
    confidence: float
    """After calibration."""
    threshold: float
    clears: bool
    taken: bool
    """False for the last step of a decision above a leaf: the best child, which was not taken."""


def explain_steps(policy: Policy, records: Records) -> list[list[DecisionStep]]:
    """The steps below the root of each decision that `decide_outputs` makes, in its order.

    One whose node an override set has none.
    """
    outputs = read_outputs(policy, records)
    found: dict[int, list[DecisionStep]] = {}
    winners = decide_all(policy, outputs).overrides if policy.overrides else None
    winners = np.zeros(len(outputs.ids), WINNERS) if winners is None else winners
    for positions, name, scores in outputs.groups:
        limits, by_model = winners["limits"][positions], winners["node"][positions] == 0
        for winner in np.unique(limits[by_model]).tolist():
            model = policy.limited(policy.model(name), policy.override_at(winner))
            own = np.flatnonzero(by_model & (limits == winner))
            for rows in np.array_split(own, -(-len(own) * policy.tree.size // _MOST_SCORES)):
                steps = _steps(model, scores.take(rows))
                found.update(zip(positions[rows].tolist(), steps, strict=True))
    return [found.get(position, []) for position in range(len(outputs.ids))]


def _steps(model: Model, scores: Scores) -> Iterator[list[DecisionStep]]:
    tree, decisions = model.names.tree, model.decide(scores)
    probabilities = model.probabilities(scores)
    places = np.where(decisions.next_place == UNKNOWN, decisions.place, decisions.next_place)
    upwards = []
    while places.any():
        found, thresholds = probabilities.at(places), model.thresholds[places]
        shown = np.minimum(found, 1.0).round(12)
        columns = (places, shown, thresholds, clears(found, thresholds))
        upwards.append(zip(*(column.tolist() for column in columns), strict=True))
        places = tree.parent[places]
    for untaken, *levels in zip(decisions.next_place.tolist(), *reversed(upwards), strict=True):
        yield [
            DecisionStep(
                node=tree.name(at), confidence=p, threshold=t, clears=ok, taken=at != untaken
            )
            for at, p, t, ok in levels
            if at
        ]
