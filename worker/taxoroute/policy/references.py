"""The short form of a policy on the config topic (docs/formats.md).

A Dirichlet calibration is a matrix, and a tuner moves thresholds far more often than it fits one.
So its records name a calibration that another record holds, by a digest of the content.
"""

import hashlib
from collections.abc import Container
from typing import Any

from taxoroute.calibration import Dirichlet
from taxoroute.errors import PolicyError
from taxoroute.policy.calibrations import is_dirichlet
from taxoroute.policy.document import Document, canonical_json

_SAME_AS = "same_as"


def digest_of(canonical: bytes) -> str:
    return hashlib.sha256(canonical).hexdigest()


def digest_in(calibration: Any) -> str | None:
    """None unless this is a reference."""
    digest = calibration.get(_SAME_AS) if isinstance(calibration, dict) else None
    return digest if isinstance(digest, str) and calibration == _reference(digest) else None


def digests_of(document: Document) -> set[str]:
    """Of the Dirichlet calibrations in a valid policy."""
    return set(filter(None, map(_digest, (document, *document.get("models", {}).values()))))


def with_references(document: Document, digests: Container[str]) -> Document:
    """A copy of a valid policy, with references in place of the calibrations of these digests."""

    def shortened(section: Document) -> Document:
        if (digest := _digest(section)) and digest in digests:
            return section | {"calibration": _reference(digest)}
        return section

    models = {name: shortened(own) for name, own in document.get("models", {}).items()}
    return shortened(document) | ({"models": models} if models else {})


def refuse_reference(place: str, calibration: Document | None) -> None:
    """One that is left in a document could not be resolved."""
    if digest := digest_in(calibration):
        raise PolicyError(
            f"{place}: it only refers to a calibration ({digest[:12]}) that another record of its "
            "config topic held, and that record is not here. Publish a whole policy: your own "
            "file, or what `taxoroute policy show --yaml` prints where that record still is"
        )


def _digest(section: Document) -> str | None:
    calibration = section.get("calibration") or {}
    return digest_of(canonical_json(calibration)) if is_dirichlet(calibration) else None


def _reference(digest: str) -> Document:
    return {"method": Dirichlet.method, _SAME_AS: digest}
