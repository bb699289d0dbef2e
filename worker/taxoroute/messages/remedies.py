"""What to tell the sender of an output that cannot be read.

Advice is worked out from the message at hand, so that a policy which follows it reads that message.
"""

import json
import re
import reprlib
from collections import deque
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from taxoroute.hierarchy.scores import MAX_SUM, Kind
from taxoroute.messages.fields import MISSING, Pointer, as_index, is_number
from taxoroute.messages.rejects import Reason
from taxoroute.policy import Model
from taxoroute.policy.forms import MAX_NAME_LENGTH

# A flood of large, bad messages must not slow the router.
_MOST_VALUES_SEARCHED = 100
_MOST_FIELDS_SEARCHED = 30

_MOST_CHARACTERS = 200
_NUMBER = r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?"
_NUMBERS = re.compile(rf"\s*{_NUMBER}(\s*,\s*{_NUMBER})+\s*")

_KINDS: dict[Kind, str] = {
    "probabilities": "probabilities",
    "logprobs": "log-probabilities",
    "percent": "percentages",
    "independent": "independent (sigmoid) scores",
    "logits": "raw scores",
}


def key(model: Model, name: str, value: str | None = None) -> str:
    """The policy key that rules this model: its own, if it has one."""
    own = getattr(model.spec.models.get(model.series), name, None)
    section = "input" if own is None else f"models.{model.series}"
    setting = "" if value is None else f": {_as_yaml(value)}"
    return f"`{section}.{name}{setting}`"


def no_scores(document: Any, at: Pointer, model: Model) -> str:
    given = at.get(document)
    found = "nothing" if given is MISSING else reprlib.repr(given)
    if isinstance(given, str) and given.lstrip().startswith(("{", "[")):
        remedy = "It is JSON inside a text: parse it before sending"
    elif (elsewhere := _find_scores(document, model)) not in (None, at.text):
        remedy = f"Set {key(model, 'scores', elsewhere)}"
    else:
        remedy = "Send them there, or point `input.scores` at them"
    return f"found {found} at {at}, where a map or a list of scores belongs. {remedy}"


def scores_in_text(text: str) -> str | None:
    """What to do, if this text holds numbers or JSON."""
    if text.lstrip().startswith(("{", "[")):
        return "It is JSON inside a text: parse it before sending"
    if _NUMBERS.fullmatch(text[:_MOST_CHARACTERS].rstrip("-+eE,; ")):
        return (
            "These are comma-separated numbers inside a text: send them as a list, "
            """as jq's `split(",") | map(tonumber)` makes one"""
        )
    return None


def no_pair(entry: Any, at: Pointer, model: Model) -> str:
    """For an object that should hold a class and its score."""
    spec = model.spec.input
    cause = f"{reprlib.repr(entry)} lacks {spec.class_field!r} or {spec.score_field!r}"
    if remedy := object_fields(entry, model):
        return f"{cause}. {remedy}"
    if (inner := _find_scores(entry, model)) is not None:
        return f"{cause}. If it is a prediction, {each(at.text, inner, model)}"
    return f"{cause}. Send both, or name them in `input.class_field` and `input.score_field`"


def object_fields(entry: Any, model: Model) -> str | None:
    """The keys to set, if this looks like one class with its score."""
    if not isinstance(entry, dict):
        return None
    spec, fields = model.spec.input, dict(islice(entry.items(), _MOST_FIELDS_SEARCHED))
    classes = [name for name, value in fields.items() if _is_class(value, model)]
    scores = [name for name, value in fields.items() if type(value) is float]
    scores.sort(key=lambda name: not re.search("(?i)score|conf|prob", name))
    wanted = {"class_field": classes, "score_field": scores}
    wanted = {name: found for name, found in wanted.items() if getattr(spec, name) not in entry}
    if not wanted or not all(wanted.values()):
        return None
    return "Set " + " and ".join(key(model, name, found[0]) for name, found in wanted.items())


def each(predictions: str, scores: str, model: Model) -> str:
    """How to route every element of a list, given where one element has its scores."""
    listed = (model.spec.input.each or "") + predictions
    keys = [key(model, "each", listed), key(model, "scores", scores)]
    if isinstance(model.classes, str) and model.classes.startswith(f"{predictions}/"):
        inner = re.sub("^/[^/]*", "", model.classes.removeprefix(predictions))
        keys.append(key(model, "classes", inner))
    return f"set {' and '.join(keys)}, with an id in each element or in the record's key"


def texts_for_scores(scores: list[Any]) -> str:
    cause = f"the scores are the texts {reprlib.repr(scores)}"
    if re.fullmatch(r"[-+.\de]+:\d+(:.*)?", scores[0]):
        return f"{cause}. For Triton's classification, set `input.preset: triton`"
    return f"{cause}. Send a number for each class, without quotes"


def bad_scores(
    classes: Collection[str], values: Collection[Any], model: Model
) -> tuple[Reason, str]:
    """Why these are no scores of the model's kind."""
    scale, reason = model.scale, Reason.INVALID_SCORES
    cause = scale.bad_score(classes, values)
    scores = dict(zip(classes, values, strict=True))
    known = [value for name, value in scores.items() if model.names.knows(name)]
    if not known and (remedy := object_fields(scores, model)):
        return reason, f"no field is named after a class. {remedy}"
    if cause is None and scale.kind == "logits":
        cause = "a softmax would make a lone score certain"
        if max(values) > 0:  # No other kind is likely, though one may fit by chance.
            return reason, f"{cause}. Send a logit for each class, or else probabilities"
    elif cause is None and (scale.kind == "independent" or scale.every_node):
        cause = f"a score is {max(values):g}"
    elif cause is None:
        what = "probabilities" if scale.kind == "logprobs" else "scores"
        total = sum(map(scale.probability, values) if scale.kind == "logprobs" else values)
        limit = MAX_SUM * (100 if scale.kind == "percent" else 1)
        cause = f"the {what} sum to {total:g}, over the limit of {limit:g}"
        reason = Reason.SUM_TOO_LARGE
    remedy = other_kinds(values, model, whole=True)
    if len(known) < len(scores) and _are(scale.kind, known, model):
        stranger = reprlib.repr(next(name for name in scores if not model.names.knows(name)))
        remedy = f"{stranger} is no class: if it is no score, send it outside the scores. {remedy}"
    elif not all(map(is_number, values)):
        remedy = "Send each score as a plain number, and leave out a class that has none"
    return reason, f"{cause}. {remedy.strip() or 'Send probabilities, from 0 to 1'}"


def other_kinds(values: Collection[Any], model: Model, *, whole: bool = False) -> str:
    """Only the kinds under which these scores are valid. Logits must be the `whole` vector."""
    kinds = [kind for kind in _KINDS if kind != model.scale.kind and _are(kind, values, model)]
    if "percent" in kinds and max(values) <= MAX_SUM:
        kinds.remove("percent")
    if "logits" in kinds and not whole:
        kinds.remove("logits")
    return ". ".join(f"For {_KINDS[kind]}, set {key(model, 'kind', kind)}" for kind in kinds)


def no_known_class(classes: Collection[str], model: Model) -> str:
    first = next(iter(classes))
    starts = (mark.end() for mark in re.finditer(r"[\W_]+", first[:_MOST_FIELDS_SEARCHED]))
    prefix = next((first[:at] for at in starts if model.names.knows(first[at:])), None)
    order = f"the model's order in {key(model, 'classes')}"
    if prefix:
        remedy = f"Set {key(model, 'strip_prefix', model.spec.input.strip_prefix + prefix)}"
    elif re.fullmatch(r"LABEL_\d+", first):
        remedy = f"Set `input.strip_prefix: LABEL_`, and give {order}"
    elif model.classes is None and as_index(first) is not None:
        remedy = f"If they are positions, give {order}"
    else:
        remedy = "Add them to it or to `aliases`, or set `input.no_known_class: triage`"
    return f"the taxonomy has none of the classes {reprlib.repr(list(classes))}. {remedy}"


def _are(kind: Kind, values: Collection[Any], model: Model) -> bool:
    scale = replace(model.scale, kind=kind)
    if not values or not all(map(is_number, values)) or (kind == "logits" and scale.every_node):
        return False
    return bool(scale.to_probabilities(np.array([list(values)], np.float64))[1][0])


def _find_scores(document: Any, model: Model) -> str | None:
    """The pointer to the shallowest value that looks like scores."""
    queue = deque([("", document)])
    for _ in range(_MOST_VALUES_SEARCHED):
        if not queue:
            break
        pointer, value = queue.popleft()
        if _are_scores(value, model):
            return pointer
        inner = value.items() if isinstance(value, dict) else enumerate(_first(value))
        queue += (
            (f"{pointer}/{str(step).replace('~', '~0').replace('/', '~1')}", member)
            for step, member in islice(inner, _MOST_FIELDS_SEARCHED)
            if isinstance(member, dict | list)
        )
    return None


def _are_scores(value: Any, model: Model) -> bool:
    if isinstance(value, dict):
        fields = islice(value.items(), _MOST_FIELDS_SEARCHED)
        named = any(is_number(score) and _is_class(name, model) for name, score in fields)
        return named or _is_pair(value, model)
    return any(type(entry) is float or _is_pair(entry, model) for entry in _first(value))


def _is_pair(entry: Any, model: Model) -> bool:
    if not isinstance(entry, dict | list):
        return False
    parts = list(
        islice(entry.values() if isinstance(entry, dict) else entry, _MOST_FIELDS_SEARCHED)
    )
    return float in map(type, parts) and any(_is_class(part, model) for part in parts)


def _first(value: Any) -> list[Any]:
    return value[:1] if isinstance(value, list) else []


def _is_class(value: Any, model: Model) -> bool:
    if not isinstance(value, str) or len(value) > MAX_NAME_LENGTH:  # such as a ticket's text
        return False
    return model.names.knows(value.removeprefix(model.spec.input.strip_prefix))


def _as_yaml(text: str) -> str:
    return text if re.fullmatch(r"[/A-Za-z_][\w/]*", text) else json.dumps(text)
