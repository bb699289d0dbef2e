"""How far back labels still speak of the present: to the last change in the error, if any."""

import numpy as np

from taxoroute.hierarchy.arrays import Bools, Floats
from taxoroute.tuning.holding.evidence import Spans
from taxoroute.tuning.shares import likelihood_ratio

# Twice the log-likelihood ratio. A false alarm costs only the older labels.
BEYOND_CHANCE = 19
SHORTEST = 200
_LENGTHS = np.unique(np.geomspace(SHORTEST, 10**6, 80).astype(int))


def since_last_change(spans: Spans, thresholds: Floats | float) -> Spans:
    """Under strict thresholds few mistakes show, so the model's best guess is watched too."""
    first = max(_last_change(spans, spans.at(each)) for each in (thresholds, 0.0))
    if not first:
        return spans
    # From the first span of that label.
    return spans.take(slice(int((spans.key[: first + 1] == spans.key[first]).argmax()), None))


def _last_change(spans: Spans, decisions: Bools) -> int:
    rows = np.flatnonzero(decisions & spans.judged & spans.of_audit)[::-1]
    sums = np.stack([np.arange(1, len(rows) + 1), np.cumsum(spans.wrong[rows])])
    kept = len(rows)
    while len(lengths := _LENGTHS[kept - SHORTEST >= _LENGTHS]):
        evidence = likelihood_ratio(sums[:, lengths - 1], sums[:, [kept - 1]])
        if evidence.max() < BEYOND_CHANCE:
            break
        kept = int(lengths[evidence.argmax()])
    return int(rows[kept - 1]) if kept < len(rows) else 0
