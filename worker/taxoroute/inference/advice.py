"""How to mend a policy that misreads its outputs. Each change is first tried on them."""

import json
import re
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy.paths import SEPARATOR
from taxoroute.inference.columns import ID_WORDS, head, parsed, words
from taxoroute.inference.naming import known_classes
from taxoroute.inference.questions import NONE, RivalReadingsError
from taxoroute.inference.search import FoundLayout, find_layout
from taxoroute.messages import Decided, Reason, Records, decide_outputs
from taxoroute.messages.fields import Pointer
from taxoroute.messages.layout import ID_AND_SCORES, layout_of
from taxoroute.messages.remedies import only_a_list
from taxoroute.policy import DEFAULT_MODEL, Document, Policy
from taxoroute.policy.layout_spec import InputSpec
from taxoroute.policy.yaml_text import read_yaml
from taxoroute.problems import Command, Part, PolicyKey, Problem

_KEYS = ("preset", "each", "id", "scores", "classes", "class_field", "score_field")
_KEYS_OF_VALUES = ("strip_prefix", "kind")
_MOST_REJECTED = 0.2
_OF_THE_LAYOUT = {
    *(Reason.NO_ID, Reason.INVALID_ID, Reason.NO_SCORES, Reason.INVALID_SCORES),
    *(Reason.SUM_TOO_LARGE, Reason.WRONG_LENGTH, Reason.SEVERAL_PREDICTIONS, Reason.NO_KNOWN_CLASS),
}

Changes = dict[tuple[str, ...], Any]
"""By the path of a key. None removes it."""


def layout_advice(policy: Policy, records: Records) -> Problem | None:
    """Nothing, unless another layout reads more of these outputs, or reads them more truly."""
    records = head(records)
    before = decide_outputs(policy, records)
    is_rejected = any(reject.reason in _OF_THE_LAYOUT for reject in before.rejects)
    if not is_rejected and not _may_misread(policy, records):
        return None
    try:
        found = _find(policy, records)
    except RivalReadingsError as error:
        if 2 * len(before.rejects) < len(records.values):
            return None
        cause = f"no other layout is certain, since {error.question}"
        return Problem(cause, ". ", Command("init"), " shows the choices")
    if found is None or not (changes := _changes(policy, found)):
        return None
    try:
        after = decide_outputs(Policy(_changed(policy.document, changes)), records)
    except TaxorouteError:
        return None
    if len(after.rejects) > _MOST_REJECTED * len(records.values):
        return None
    if len(after.rejects) < len(before.rejects):
        cause = f"the outputs have {found.reading}"
    elif len(after.rejects) > len(before.rejects) or not (
        cause := _contradiction(changes, before, after)
    ):
        return None
    read = len(records.values) - len(after.rejects)
    outcome = f". Tried on {len(records.values):,} of them, that reads {read:,}"
    at, own = changes.get(("input", "classes")), policy.spec.input.classes
    if isinstance(at, str) and isinstance(own, list) and found.reading.has_fixed_order:
        outcome += f". {only_a_list(at, policy.model(DEFAULT_MODEL))}"
    return Problem(cause, ". ", *_spelled(changes), outcome)


def _may_misread(policy: Policy, records: Records) -> bool:
    """Whether the first message has names beside a bare vector, or ids in its list of classes."""
    first = Records(records.values[:1], records.keys[:1], records.headers[:1], records.decoder)
    layout = layout_of(policy, records.decoder)
    for message in parsed(first) if layout.each is None else ():
        if not (isinstance(scores := layout.scores.get(message.document), list) and scores):
            return False
        if isinstance(scores[0], dict):
            return any(words(field) & ID_WORDS for field in scores[0])
        parent = Pointer(layout.scores.text.rpartition("/")[0]).get(message.document)
        beside = parent.values() if isinstance(parent, dict) else ()
        if not isinstance(own := policy.spec.input.classes, list):
            return False
        paths = [name for name in own if SEPARATOR in name]  # as `only_a_list` advises
        return any(
            isinstance(each, list)
            and len(each) == len(scores)
            and isinstance(each[0], str)
            and all(path in each for path in paths[:1])
            for each in beside
        )
    return False


def _find(policy: Policy, records: Records) -> FoundLayout | None:
    """With the policy's own id, if the outputs have one there."""
    spec = policy.spec.input
    known = known_classes(spec.classes if isinstance(spec.classes, list) else None, policy.names)
    choices = {"model": spec.model or NONE}
    for id_ in dict.fromkeys([spec.id or ID_AND_SCORES[spec.preset][0], "key", None]):
        try:
            return find_layout(records, known, choices | ({"id": id_} if id_ else {}))
        except RivalReadingsError:
            raise
        except TaxorouteError:
            continue
    return None


def _changes(policy: Policy, found: FoundLayout) -> Changes:
    own, defaults = policy.spec.input, InputSpec().model_dump()
    defaults["id"], defaults["scores"] = ID_AND_SCORES[found.input.get("preset")]
    wanted = dict(found.input)
    if found.id == "key" and (own.id or defaults["id"]).startswith("/"):
        wanted["id"] = own.id or defaults["id"]  # The key stands in for a field that is missing.
    if isinstance(own.classes, list) and "classes" not in wanted:
        wanted["classes"] = own.classes
    changes: Changes = {}
    for key in (*_KEYS, *_KEYS_OF_VALUES):
        given = defaults[key] if getattr(own, key) is None else getattr(own, key)
        if given != wanted.get(key, defaults[key]):
            changes["input", key] = wanted.get(key)
    usual = found.reading.keys["kind"]
    for name in found.models:
        kind, spec = found.reading.model_kinds.get(name, usual), policy.spec.models.get(name)
        if kind != ((spec and spec.kind) or usual):
            changes["models", name, "kind"] = kind
    return changes


def _changed(document: Document, changes: Changes) -> Document:
    changed = document | {key: deepcopy(document.get(key) or {}) for key, *_ in changes}
    for (*path, key), value in changes.items():
        section = changed
        for name in path:
            section = section.setdefault(name, {})
        section[key] = value
        if value is None:
            del section[key]
    return changed


def _contradiction(changes: Changes, before: Decided, after: Decided) -> str:
    if len(after.ids) > len(before.ids) and ("input", "each") in changes:
        return "each message holds several tickets' predictions, which are read as one ticket's"
    is_alike = before.place.tolist() == after.place.tolist()
    if isinstance(changes.get(("input", "classes")), str) and not is_alike:
        return "the outputs name their classes, in another order than the policy's"
    return ""


def _spelled(changes: Changes) -> Iterator[Part]:
    settings = {".".join(path): value for path, value in changes.items()}
    kept = [PolicyKey(f"{key}: {_as_yaml(v)}") for key, v in settings.items() if v is not None]
    removed = [PolicyKey(key) for key, value in settings.items() if value is None]
    for verb, keys in (("Set ", kept), (", and remove " if kept else "Remove ", removed)):
        for at, key in enumerate(keys):
            yield from (" and " if at else verb, key)


def _as_yaml(value: Any) -> str:
    is_plain = isinstance(value, str) and re.fullmatch(r"[/A-Za-z_][\w/]*", value)
    return (
        value if is_plain and read_yaml(value) == value else json.dumps(value, ensure_ascii=False)
    )
