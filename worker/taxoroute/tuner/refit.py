"""Fitting a calibration on a training set, with a prediction out of fold for each output."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from taxoroute.calibration import FOLDS, Dirichlet
from taxoroute.hierarchy import roll_up
from taxoroute.hierarchy.arrays import Ints
from taxoroute.hierarchy.packed_scores import unpack_scores
from taxoroute.messages import id_hashes
from taxoroute.policy import Model
from taxoroute.tuner.training_set import LabelledOutput, TrainingSet
from taxoroute.tuning.cross_fit import cross_fit
from taxoroute.tuning.learning.forgetting import Forgotten
from taxoroute.tuning.learning.predictions import Prediction, predict
from taxoroute.tuning.sample import Sample

_MOST_COPIES = 5

Predictions = dict[int, Prediction]
"""By the outputs' keys."""


class Refit(NamedTuple):
    calibrator: Dirichlet
    forgotten: Forgotten
    outputs: list[LabelledOutput]
    """All that are not forgotten."""
    predictions: Predictions
    """Of those, each by a fit that did not see its label."""
    labels: int
    """How many it was fitted on."""


def predict_outputs(model: Model, outputs: Sequence[LabelledOutput]) -> Predictions:
    found: Predictions = {}
    for positions, scores in unpack_scores([each.scores for each in outputs]):
        own = [outputs[at] for at in positions.tolist()]
        predicted = predict(model, model.probabilities, scores, [each.truth for each in own])
        found.update(zip((each.key for each in own), predicted, strict=True))
    return found


def refit(model: Model, training: TrainingSet, forgotten: Forgotten) -> Refit:
    kept = [each for each in training.teaching if not each.is_forgotten(forgotten)]
    teaching = kept + _stand_ins(kept, forgotten)
    positions, groups = zip(*unpack_scores([each.scores for each in teaching]), strict=True)
    teaching = [teaching[at] for at in np.concatenate(positions).tolist()]
    truths = [each.truth for each in teaching if each.truth is not None]
    calibrator, held_out = cross_fit(model, Sample(groups, truths), _folds(teaching))
    predicted = predict(model, partial(roll_up, model.names.tree), held_out, truths)
    found = dict(zip((each.key for each in teaching), predicted, strict=True))
    outputs = [each for each in training.outputs if not each.is_forgotten(forgotten)]
    unseen = [each for each in outputs if each.key not in found]
    found |= predict_outputs(replace(model, calibrator=calibrator), unseen)
    return Refit(calibrator, forgotten, outputs, found, len(kept))


def best_refit(model: Model, training: TrainingSet, ways: Sequence[Forgotten]) -> Refit:
    """Of several ways to forget, the one that does best on the audit labels that all keep."""
    refits = [refit(model, training, forgotten) for forgotten in ways]
    kept = [e.key for e in training.outputs if e.is_fair and not any(map(e.is_forgotten, ways))]
    return min(refits, key=lambda each: sum(each.predictions[key].loss for key in kept))


def _stand_ins(kept: list[LabelledOutput], forgotten: Forgotten) -> list[LabelledOutput]:
    """Copies of a class's newer labels for those that it lost, or it would seem rare."""
    times = np.array([each.decision.at for each in kept])
    copies = {
        node: min(round(len(kept) / max((times >= since).sum(), 1)), _MOST_COPIES) - 1
        for node, since in forgotten.since_by_node.items()
    }
    return [each for each in kept if each.truth for _ in range(copies.get(each.truth.node, 0))]


def _folds(outputs: list[LabelledOutput]) -> Ints:
    """By ticket, so that no output is judged by a fit that has seen its copy or its follow-up.

    A few outputs with the very same scores are taken as one ticket. More are a kind of ticket.
    """
    alike, first_id = Counter(each.scores for each in outputs), dict[bytes, str]()
    tickets = [
        first_id.setdefault(each.scores, each.id) if alike[each.scores] <= _MOST_COPIES else each.id
        for each in outputs
    ]
    return id_hashes(tickets).astype(np.intp) % FOLDS
