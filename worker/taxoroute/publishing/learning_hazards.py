"""Checks on publishing over a calibration that a tuner learned.

Thresholds hold a budget only on the calibration that they were chosen for, so the two go together.
"""

from collections.abc import Iterator

import numpy as np

from taxoroute.hierarchy.thresholds import Thresholds
from taxoroute.policy import DEFAULT_MODEL, Document, Policy
from taxoroute.policy.calibrations import calibration_of, dropped_learning, labels_learned_from
from taxoroute.policy.history import History
from taxoroute.policy.override_spec import override_of
from taxoroute.policy.thresholds import thresholds_of
from taxoroute.problems import Command, PolicyKey, Problem
from taxoroute.prose import counted

_SHOW = Command("policy show --yaml")
_CONFIDENCES = np.linspace(0, 1, 21)


def learning_hazards(history: History, policy: Policy) -> Iterator[Problem]:
    if history.ruling is None:
        return
    before = history.ruling.policy
    dropped = dropped_learning(before.document, policy.document)
    for series in (name for name in before.models if name in policy.models):
        if series in dropped:
            yield _dropped(before, policy, series, dropped[series])
        elif _is_learned(before.document, series):
            yield from _of_kept(history, before, policy, series)


def learned_calibration(series: str, labels: int) -> str:
    """As it stands in a sentence."""
    whose = "" if series == DEFAULT_MODEL else f" for model {series}"
    return f"the calibration that the tuner learned{whose} from {counted(labels, 'label')}"


def _dropped(before: Policy, after: Policy, series: str, labels: int) -> Problem:
    cause = f"this drops {learned_calibration(series, labels)}"
    if _is_learned(after.document, series):
        cause += ", for another that it learned"
    elif any(_levels(before, own) == _levels(after, own) for own in _owners(before, after, series)):
        cause += (
            ", but keeps the thresholds that were chosen for it. "
            "Without it they mean something else, and may break the budget"
        )
    elif after.model(series).learns:
        cause += ". It will learn another once it has new labels"
    return Problem(cause, ". To keep it, make your change in the policy that ", _SHOW, " prints")


def _of_kept(history: History, before: Policy, after: Policy, series: str) -> Iterator[Problem]:
    calibration = calibration_of(after.document, series)
    labels = labels_learned_from(calibration)
    assert labels is not None
    kept = f"this keeps {learned_calibration(series, labels)}"
    for owner in _owners(before, after, series):
        if _levels(before, owner) == _levels(after, owner):
            continue
        thresholds = _written(after.document, owner)
        earlier = (version.document() for version in history.by_people())
        alike = [each for each in earlier if _written(each, owner) == thresholds]
        are_older = alike and all(calibration_of(each, series) != calibration for each in alike)
        if are_older and not history.accepted_with_id(after.id):  # The tuner may have kept them.
            yield Problem(
                f"{kept}, but goes back to thresholds from before it. "
                "With it they mean something else, and may break the budget",
                ". Take both from the policy that ",
                _SHOW,
                " prints",
            )
            break
    old, new = (each.judge.chance_right(series, _CONFIDENCES) for each in (before, after))
    if (old != new).any():
        yield Problem(
            f"{kept}, but not the reliability that goes with it, so the expected error may be off",
            ". Take ",
            PolicyKey("reliability"),
            " from the policy that ",
            _SHOW,
            " prints",
        )


def _is_learned(document: Document, series: str) -> bool:
    return labels_learned_from(calibration_of(document, series)) is not None


def _owners(before: Policy, after: Policy, series: str) -> list[str]:
    """The series whose thresholds were chosen for a model's calibration, and that remain."""
    held = (each for each in before.held_overrides if each.thresholds is not None)
    return [series, *(each.series for each in held if each.name in after.judge.overrides)]


def _written(document: Document, series: str) -> Thresholds | None:
    if (name := override_of(series)) is None:
        return thresholds_of(document, series)
    own = (each for each in document.get("overrides", ()) if each["name"] == name)
    return next((each.get("thresholds") for each in own), None)


def _levels(policy: Policy, series: str) -> set[float]:
    """A model's or an override's own thresholds, whatever the nodes are called."""
    own = {each.series: each.thresholds for each in policy.overrides}
    thresholds = own.get(series, policy.model(series).thresholds)
    return set() if thresholds is None else set(thresholds[1:].tolist())
