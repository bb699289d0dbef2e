"""A model's calibration as its policy spells it, and which calibrations are the tuner's."""

from taxoroute.policy.document import Document
from taxoroute.policy.model import DEFAULT_MODEL

FITTED_KEYS = ("calibration", "reliability")
"""Their numbers mean nothing to a reader, so they are compared whole."""


def calibration_of(document: Document, series: str) -> Document | None:
    """A calibration fits one model's errors, so only the default model takes the top-level one."""
    own: Document | None = _section(document, series).get("calibration")
    return document.get("calibration") if own is None and series == DEFAULT_MODEL else own


def with_calibration(
    document: Document, series: str, calibration: Document | None, reliability: Document | None
) -> Document:
    """A copy in which a declared model has these, where its own are kept. None removes one."""
    top, own = dict(document), dict(_section(document, series))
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


def learning_models(document: Document) -> list[str]:
    """Of a valid policy, the models whose budget says `learn`."""
    usual = ({"budget": document.get("budget")} | _section(document, DEFAULT_MODEL))["budget"]
    declared = {DEFAULT_MODEL: {}} | document.get("models", {})
    return [
        name for name, own in declared.items() if (own.get("budget") or usual or {}).get("learn")
    ]


def _section(document: Document, series: str) -> Document:
    section: Document = document.get("models", {}).get(series, {})
    return section
