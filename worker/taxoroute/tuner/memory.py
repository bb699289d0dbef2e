"""What the tuner must remember of who moved the thresholds, and when. The history says it all."""

from collections.abc import Callable
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

import numpy as np

from taxoroute.hierarchy.arrays import Floats, Ints
from taxoroute.policy import DEFAULT_MODEL, Document, Judge
from taxoroute.policy.calibrations import calibration_of
from taxoroute.policy.history import History
from taxoroute.policy.override_spec import override_of
from taxoroute.policy.thresholds import thresholds_of
from taxoroute.policy.version import Version
from taxoroute.tuning.holding.thresholds import GroupThresholds, meaning_of_scores, scale_of

_MOST_VERSIONS_COMPARED = 100


class LastMoves(NamedTuple):
    thresholds: Floats
    """In force, by group."""
    tightened_at: Ints
    """When each last rose under one calibration. Any publish by a person counts as that."""
    raised_at: int | None
    """When the tuner last raised any, unless a person has published since."""


def last_moves(history: History, thresholds: GroupThresholds) -> LastMoves:
    persons = history.persons_version
    assert persons is not None
    since = takewhile(lambda each: each is not persons, history.accepted())
    run = [*islice(since, _MOST_VERSIONS_COMPARED), persons][:_MOST_VERSIONS_COMPARED][::-1]
    documents = [version.document() for version in run]
    values = list(map(thresholds.read, documents))
    fitted = [_calibrations(each, thresholds.series) for each in documents]
    tightened_at = np.full(len(values[0]), _time(history, run[0]))
    raised_at = None
    for before, after in pairwise(range(len(run))):
        if (rose := values[after] > values[before]).any() and fitted[after] == fitted[before]:
            tightened_at[rose] = raised_at = run[after].timestamp
    return LastMoves(values[-1], tightened_at, raised_at)


def set_by_person_at(history: History, series: str) -> int:
    """When a person last chose other thresholds than those in force, or another calibration."""
    return _last_change(
        history, lambda each: (thresholds_of(each, series), _calibrations(each, series))
    )


def calibrated_at(history: History, series: str) -> int:
    """When a person last chose another calibration."""
    return _last_change(history, lambda each: calibration_of(each, series))


def held_since(history: History, series: str) -> int:
    """Since when this model has been held, with scores that mean what they do now."""

    def terms(document: Document) -> object:
        budget = Judge(document).budget(series)
        # Under `learn` the ledger has the scores, which any calibration and rule can decide again.
        scale = meaning_of_scores if budget and budget.learn else scale_of
        return bool(budget and budget.hold), scale(document, series)

    return _last_change(history, terms)


def _calibrations(document: Document, series: str) -> list[Document | None]:
    """An override's thresholds go with those of every model."""
    models = [DEFAULT_MODEL, *document.get("models", {})] if override_of(series) else [series]
    return [calibration_of(document, name) for name in models]


def _last_change(history: History, aspect: Callable[[Document], object]) -> int:
    for version in history.by_people():
        before = history.before(version)
        if before is None or aspect(before.document()) != aspect(version.document()):
            return _time(history, version)
    return next(each for each in history.versions if each.is_accepted).timestamp


def _time(history: History, version: Version) -> int:
    """A person's clock may be slow, but the version came after the move that it replaced."""
    before = history.before(version)
    return max(version.timestamp, before.timestamp if before and before.by_tuner else 0)
