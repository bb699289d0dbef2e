"""What a calibration says of each labelled output, and how far that is from the label."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from taxoroute.evaluation import Truth
from taxoroute.evaluation.levels import score_levels
from taxoroute.hierarchy import Probabilities, Scores
from taxoroute.hierarchy.level_choices import level_choices, uncertainties
from taxoroute.policy import Model

_CELLS_AT_ONCE = 200_000


class Prediction(NamedTuple):
    choices: list[tuple[int, float]]
    """The level choices' places and probabilities, from the top down."""
    guess: int
    probability: float
    """The likeliest leaf, or the node above where the scores end, and its chance."""
    left_out: float
    """The chance that no department has."""
    uncertainty: float
    """As the ledger has it: 1 less the chance of the likeliest department."""
    of_label: float
    """The chance of the label, where that names a leaf or is out of scope."""
    loss: float
    """The Brier score, summed over the levels that the label reaches."""


def predict(
    model: Model,
    probabilities_of: Callable[[Scores], Probabilities],
    scores: Scores,
    truths: Sequence[Truth | None],
) -> Iterator[Prediction]:
    tree, count = model.names.tree, len(truths)
    for first in range(0, count, step := 1 + _CELLS_AT_ONCE // tree.size):
        found = probabilities_of(scores.take(np.arange(first, min(first + step, count))))
        choices: list[list[tuple[int, float]]] = [[] for _ in found.rows]
        for row, *choice in sorted(level_choices(found, model.spec.rule, model.max_depth).tolist()):
            choices[row].append(tuple(choice))
        guesses, chances = found.top_leaf()
        for row, own in enumerate(choices):
            if not own[-1][1]:  # A leaf was split, and the model has no scores for its parts.
                guesses[row], chances[row] = next((e for e in reversed(own) if e[1]), own[0])
        levels = score_levels(found, truths[first : first + step])
        losses = (levels["brier"] * levels["judged"]).sum(axis=1)
        left_out, log_loss = 1 - found.level(1)[1].sum(axis=1), levels["log_loss"][:, -1]
        of_label = np.where(np.isnan(log_loss), left_out, np.exp(-log_loss))
        columns = tree.node[guesses], chances, left_out, uncertainties(found), of_label, losses
        yield from map(Prediction, choices, *(each.tolist() for each in columns))
