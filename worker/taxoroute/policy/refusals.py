"""Saying where and why a policy is refused."""

import difflib
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from taxoroute.errors import PolicyError
from taxoroute.policy.document import Document
from taxoroute.policy.forms import UNION_TAGS
from taxoroute.policy.override_spec import MAX_OVERRIDE_NAME_LENGTH
from taxoroute.policy.references import refuse_reference
from taxoroute.policy.spec import PolicySpec

_MOST_FAULTS_SHOWN = 5

_REMEDIES = {
    "bool_type": "true or false",
    "dict_type": "a map of `key: value`",
    "model_type": "a map of `key: value`",
    "list_type": "a list, such as [A, B]",
    "string_type": "text; put it in quotes",
    "float_type": "a number with a decimal point and no quotes, such as 0.6",
}


@contextmanager
def refusing(place: str) -> Iterator[None]:
    """Turn a `ValueError` into a refusal that names its place."""
    try:
        yield
    except ValueError as error:
        raise PolicyError(f"{place}: {error}") from None


def check_form(document: Document) -> PolicySpec:
    try:
        spec = PolicySpec.model_validate(document)
    except ValidationError as error:
        faults = [_describe(fault, document) for fault in error.errors()[:_MOST_FAULTS_SHOWN]]
        if more := error.error_count() - len(faults):
            faults.append(f"and {more} more")
        raise PolicyError("; ".join(faults)) from None
    refuse_reference("calibration", spec.calibration)
    for name, own in spec.models.items():
        refuse_reference(f"models.{name}.calibration", own.calibration)
    return spec


def _describe(fault: ErrorDetails, document: Document) -> str:
    steps = [str(step) for step in fault["loc"] if step not in (*UNION_TAGS, "[key]")]
    match fault["loc"]:
        case ("overrides", int(index), *_):
            steps[1] = _override_name(document["overrides"][index], index)
    place = ".".join(step if step.isprintable() else repr(step) for step in steps)
    return f"{place or 'the policy'}: {_cause(fault)}"


def _override_name(written: object, index: int) -> str:
    name = written.get("name") if isinstance(written, dict) else None
    is_sound = isinstance(name, str) and name.strip() and len(name) <= MAX_OVERRIDE_NAME_LENGTH
    return str(name) if is_sound else f"(number {index + 1})"


def _cause(fault: ErrorDetails) -> str:
    found = reprlib.repr(fault["input"])
    match fault["type"]:
        case "missing":
            return "this key is required. Add it"
        case "extra_forbidden":
            close = difflib.get_close_matches(str(fault["loc"][-1]).lower(), _known_keys(), n=1)
            if close == [fault["loc"][-1]]:
                return "this key belongs in another section. Move it, or check its indentation"
            return "unknown key. " + (f"Did you mean {close[0]!r}?" if close else "Remove it")
        case "value_error":
            return str(fault["ctx"]["error"])
        case "less_than_equal" | "greater_than_equal" if "max_depth" not in fault["loc"]:
            return f"{found} is outside 0–1. Use a number from 0 to 1, such as 0.6 for 60%"
        case kind if kind in _REMEDIES:
            return f"found {found}, but expected {_REMEDIES[kind]}"
    return f"found {found}. {fault['msg']}"


def _known_keys() -> set[str]:
    schema = PolicySpec.model_json_schema()
    return {key for section in (schema, *schema["$defs"].values()) for key in section["properties"]}
