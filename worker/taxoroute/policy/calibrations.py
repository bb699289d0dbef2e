"""A model's calibration as its policy spells it, and which calibrations are the tuner's."""

from taxoroute.calibration import Calibrator, Dirichlet
from taxoroute.policy.document import Document
from taxoroute.policy.model import DEFAULT_MODEL
from taxoroute.policy.override_spec import override_of

FITTED_KEYS = ("calibration", "reliability")
"""Their numbers mean nothing to a reader, so they are compared whole."""


def is_dirichlet(calibration: object) -> bool:
    return isinstance(calibration, dict) and calibration.get("method") == Dirichlet.method


def names_in(calibrator: Calibrator) -> list[str]:
    """The classes that it reads, and any further leaves that it maps them to."""
    leaves = calibrator.outputs if isinstance(calibrator, Dirichlet) else ()
    return list(dict.fromkeys((*calibrator.classes, *leaves)))


def labels_learned_from(calibration: Document | None) -> int | None:
    """Of a valid calibration. None unless a tuner fitted it."""
    learned = (calibration or {}).get("learned")
    return int(learned["labels"]) if learned else None


def calibration_of(document: Document, series: str) -> Document | None:
    """A calibration fits one model's errors, so only the default model takes the top-level one."""
    own: Document | None = section_of(document, series).get("calibration")
    return document.get("calibration") if own is None and series == DEFAULT_MODEL else own


def with_calibration(
    document: Document, series: str, calibration: Document | None, reliability: Document | None
) -> Document:
    """A copy in which a declared model has these, where its own are kept. None removes one."""
    top, own = dict(document), dict(section_of(document, series))
    for key, value in zip(FITTED_KEYS, (calibration, reliability), strict=True):
        if value is not None:
            (top if series == DEFAULT_MODEL and key not in own else own)[key] = value
            continue
        own.pop(key, None)
        if series == DEFAULT_MODEL:
            top.pop(key, None)
    if series in document.get("models", {}):
        top["models"] = document["models"] | {series: own}
    return top


def dropped_learning(before: Document, after: Document) -> dict[str, int]:
    """By model, the labels behind each learned calibration that the later policy lacks."""
    calibrations = {name: calibration_of(before, name) for name in _declared(before)}
    return {
        name: labels
        for name, calibration in calibrations.items()
        if (labels := labels_learned_from(calibration)) is not None
        and calibration != calibration_of(after, name)
    }


def learning_models(document: Document) -> list[str]:
    """Of a valid policy, the models whose budget says `learn`."""
    usual = ({"budget": document.get("budget")} | section_of(document, DEFAULT_MODEL))["budget"]
    return [
        name
        for name, own in _declared(document).items()
        if (own.get("budget") or usual or {}).get("learn")
    ]


def _declared(document: Document) -> dict[str, Document]:
    return {DEFAULT_MODEL: {}, **document.get("models", {})}


def section_of(document: Document, series: str) -> Document:
    """A model's own keys or an override's, and none if the policy has no such series."""
    if name := override_of(series):
        return next((each for each in document.get("overrides") or () if each["name"] == name), {})
    section: Document = document.get("models", {}).get(series, {})
    return section
