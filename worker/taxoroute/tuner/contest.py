"""Whether a refit beats the calibration in force, on labels that neither has seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from taxoroute.hierarchy.arrays import Floats
from taxoroute.tuner.refit import Predictions
from taxoroute.tuner.training_set import LabelledOutput
from taxoroute.tuning.holding.answers import weights

# A smaller gain is not worth a matrix on the config topic: of the loss, or about one ticket.
_LEAST_SHARE, _LEAST_GAIN = 0.02, 1.0


class _Gain(NamedTuple):
    """In the sum of the Brier scores."""

    total: float
    doubt: float
    """Its standard error."""
    least: float
    by_audit: float

    @property
    def is_clear(self) -> bool:
        """The audit labels alone can veto."""
        return self.total > max(self.doubt, self.least) and self.by_audit >= 0


def beats(
    new: Predictions,
    old: Predictions,
    fresh: Sequence[LabelledOutput],
    changed: Sequence[LabelledOutput],
    trust: float,
) -> bool:
    """Clearly on the `fresh` outputs, where answers count as far as `trust`.

    The labels of a few classes that have `changed` would drown among those. So it is enough to
    be clearly better on them, and not clearly worse on all.
    """
    fresh, changed = ([e for e in own if e.key in new and e.key in old] for own in (fresh, changed))
    is_fair = np.array([each.is_fair for each in fresh], np.bool_)
    if not is_fair.any():
        return False
    in_triage = np.array([each.was_triage for each in fresh], np.bool_)
    audited, answered = weights(int((in_triage & is_fair).sum()), int((~is_fair).sum()), trust)
    overall = _gain(new, old, fresh, np.where(is_fair, np.where(in_triage, audited, 1), answered))
    is_mended = bool(changed) and _gain(new, old, changed, np.ones(len(changed))).is_clear
    return overall.is_clear or (is_mended and overall.total >= -overall.doubt)


def _gain(
    new: Predictions, old: Predictions, outputs: Sequence[LabelledOutput], weight: Floats
) -> _Gain:
    before, after = (np.array([side[each.key].loss for each in outputs]) for side in (old, new))
    gains = weight * (before - after)
    return _Gain(
        gains.sum(),
        float(np.linalg.norm(gains - weight * gains.sum() / weight.sum())),
        max(_LEAST_SHARE * float(weight @ before), _LEAST_GAIN),
        (before - after)[[each.is_fair for each in outputs]].sum(),
    )
