"""What to tell the sender of an output that cannot be read.

One message cannot show what a policy's layout should be. So a reject names its cause and the key
at fault, and leaves that key's value to `init`, which tries it on many.
"""

import re
import reprlib
from collections.abc import Collection
from typing import Any

import numpy as np

from taxoroute.hierarchy.paths import join_path
from taxoroute.hierarchy.scores import MAX_SUM
from taxoroute.messages.fields import MISSING, Pointer, as_index, is_number
from taxoroute.messages.rejects import Reason
from taxoroute.policy import Model

SEE_INIT = "`taxoroute init` finds the layout from a sample"

_MOST_CHARACTERS = 200  # A flood of large, bad messages must not slow the router.
_NUMBER = r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?"
_JSON = re.compile(r"""\s*(?=[\[{])[\[{\s]*("|(?<=\[)\s*-?\d[-+.\deE]*\s*[,\]])""")
_PRINTED = re.compile(rf"""\s*(\w+\()?[\[{{(][\[{{(\s]*('[^']*'[:,]|np\.|{_NUMBER}[\s,]+-?\.?\d)""")
_NUMBERS = re.compile(rf"\s*{_NUMBER}(\s*,\s*{_NUMBER})+\s*")


def key(model: Model, name: str, value: str | None = None) -> str:
    """The policy key that rules this model: its own, if it has one."""
    own = getattr(model.spec.models.get(model.series), name, None)
    section = "input" if own is None else f"models.{model.series}"
    return f"`{section}.{name}{'' if value is None else f': {value}'}`"


def without_init(detail: str) -> str:
    """A reject's detail as `init` itself shows it."""
    return detail.rpartition(". ")[0] if detail.endswith(SEE_INIT) else detail


def other_order(at: str, names: list[str], model: Model) -> str:
    return (
        f"{at} names the classes in another order than the policy: {reprlib.repr(names)}. "
        f"If the scores are in that order, set {key(model, 'classes', at)}. "
        + only_a_list(at, model)
    )


def only_a_list(at: str, model: Model) -> str:
    """A path makes the policy's list another than the message's, so the two are not compared."""
    names, prefix = model.names, model.spec.input.strip_prefix
    nodes = (names.find(name.removeprefix(prefix)) for name in model.classes or ())
    path = next((f", as in {join_path(names.tree.path(node))!r}" for node in nodes if node), "")
    return (
        f"If they are in the policy's order, and {at} only lists the classes, stop sending it, "
        f"or write one of {key(model, 'classes')} as its path{path}"
    )


def no_scores(document: Any, at: Pointer) -> str:
    given = at.get(document)
    found = "nothing" if given is MISSING else reprlib.repr(given)
    remedy = scores_in_text(given) if isinstance(given, str) else None
    remedy = remedy or f"Send them there, or mend `input.scores`: {SEE_INIT}"
    return f"found {found} at {at}, where a map or a list of scores belongs. {remedy}"


def scores_in_text(text: str) -> str | None:
    """What to do, if this text holds numbers or JSON."""
    start = text[:_MOST_CHARACTERS]
    if _JSON.match(start):
        return "It is JSON inside a text: parse it before sending"
    if _PRINTED.match(start):
        return (
            "It is a list or a map that was printed into a text, as by NumPy's or Python's `str`: "
            "send the numbers themselves as JSON, which an array's `tolist()` allows"
        )
    if _NUMBERS.fullmatch(start.rstrip("-+eE, ")):
        return (
            "These are comma-separated numbers inside a text: send them as a list, "
            """as jq's `split(",") | map(tonumber)` makes one"""
        )
    return None


def spark_vector(vector: dict[str, Any], at: Pointer) -> str:
    if "indices" in vector:
        return (
            f"{at} is a sparse Spark vector, whose `values` leave classes out. "
            "Send it through `vector_to_array`"
        )
    cause = f"{at} is a Spark vector, whose numbers are in `values`"
    return f"{cause}. Set `input.scores: {at.text}/values`"


def no_pair(entry: Any, model: Model) -> str:
    """For an object that should hold a class and its score."""
    spec = model.spec.input
    return (
        f"{reprlib.repr(entry)} lacks {spec.class_field!r} or {spec.score_field!r}. "
        f"Send both, or mend `input`: {SEE_INIT}"
    )


def no_field_is_a_class() -> str:
    return f"no field is named after a class. Mend `input`: {SEE_INIT}"


def several_predictions(cause: str) -> str:
    return f"{cause}. To route them all, the policy needs `input.each`: {SEE_INIT}"


def texts_for_scores(scores: list[Any]) -> str:
    cause = f"the scores are the texts {reprlib.repr(scores)}"
    if re.fullmatch(r"[-+.\de]+:\d+(:.*)?", scores[0]):
        return f"{cause}, as in Triton's classification. Mend `input.preset`: {SEE_INIT}"
    return f"{cause}. Send a number for each class, without quotes"


def bad_scores(
    classes: Collection[str], values: Collection[Any], model: Model
) -> tuple[Reason, str]:
    """Why these are no scores of the model's kind."""
    scale, reason = model.scale, Reason.INVALID_SCORES
    cause = scale.bad_score(classes, values)
    scores = dict(zip(classes, values, strict=True))
    known = [value for name, value in scores.items() if model.names.knows(name)]
    if not known and str in map(type, values):
        return reason, no_field_is_a_class()
    remedy = f"Send probabilities, from 0 to 1, or {mend_kind(model)}"
    if scale.kind not in ("probabilities", "independent"):
        remedy = f"Send scores of the kind `{scale.kind}`, or {mend_kind(model)}"
    if cause is None and scale.kind == "logits":
        cause = "a softmax would make a lone score certain"
        remedy = f"Send a logit for each class, or {mend_kind(model)}"
    elif cause is None and (scale.kind == "independent" or scale.every_node):
        cause = f"a score is {max(values):g}"
    elif cause is None:
        what = "probabilities" if scale.kind == "logprobs" else "scores"
        total = sum(map(scale.probability, values) if scale.kind == "logprobs" else values)
        limit = MAX_SUM * (100 if scale.kind == "percent" else 1)
        cause = f"the {what} sum to {total:g}, over the limit of {limit:g}"
        reason = Reason.SUM_TOO_LARGE
    if len(known) < len(scores) and _are_valid(known, model):
        stranger = reprlib.repr(next(name for name in scores if not model.names.knows(name)))
        remedy = f"{stranger} is no class: if it is no score, send it outside the scores. {remedy}"
    elif not all(map(is_number, values)):
        remedy = "Send each score as a plain number, and leave out a class that has none"
    return reason, f"{cause}. {remedy}"


def mend_kind(model: Model) -> str:
    return f"mend {key(model, 'kind')}: {SEE_INIT}"


def no_known_class(classes: Collection[str], model: Model) -> str:
    cause = f"the taxonomy has none of the classes {reprlib.repr(list(classes))}"
    if model.classes is None and as_index(next(iter(classes))) is not None:
        return f"{cause}. If they are positions, give the model's order in {key(model, 'classes')}"
    return (
        f"{cause}. Add them to it or to `aliases`, or set `input.no_known_class: triage`. "
        f"If they are misread, {SEE_INIT}"
    )


def _are_valid(values: Collection[Any], model: Model) -> bool:
    if not values or not all(map(is_number, values)):
        return False
    return bool(model.scale.to_probabilities(np.array([list(values)], np.float64))[1][0])
