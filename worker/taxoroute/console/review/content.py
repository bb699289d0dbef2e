"""A ticket's message as titled fields that a person can read."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import orjson

from taxoroute.messages.fields import MISSING, Pointer, is_number
from taxoroute.messages.layout import ID_AND_SCORES
from taxoroute.policy import Policy

_MOST_FIELDS, _MOST_CHARACTERS, _MOST_DEPTH = 40, 20_000, 4
_DEEPEST_SEARCH, _WIDEST_SEARCH = 20, 200
_PROSE = 60


class ContentField(NamedTuple):
    title: str
    text: str

    @property
    def is_prose(self) -> bool:
        return len(self.text) > _PROSE or "\n" in self.text


class Content(NamedTuple):
    fields: list[ContentField]
    shortened: bool


def chosen_fields(message: Any, pointers: Mapping[str, str]) -> Content:
    """The operator's choice, in that order. One that this ticket lacks is left out."""
    values = ((title, Pointer(pointer).get(message)) for title, pointer in pointers.items())
    return _content((title, value) for title, value in values if value is not MISSING)


def all_fields(message: Any, policy: Policy, *, blind: bool) -> Content:
    """All but the scores and what the page shows anyway.

    `blind` also leaves out whatever names a class, since that may be the model's answer.
    """
    layout = policy.spec.input
    id_at, scores_at = ID_AND_SCORES[layout.preset]
    scores_at = scores_at if layout.scores is None else layout.scores
    places = (layout.id or id_at, layout.model, layout.classes, scores_at)
    known = [Pointer(at).steps for at in places if isinstance(at, str) and at.startswith("/")]

    def names_a_class(value: Any, depth: int = 0) -> bool:
        """What is too deep or too long to look through might."""
        if isinstance(value, list | dict):
            inner = [*value, *getattr(value, "values", list)()]
            if depth > _DEEPEST_SEARCH or len(inner) > _WIDEST_SEARCH:
                return True
            return any(names_a_class(each, depth + 1) for each in inner)
        return isinstance(value, str) and len(value) < 1024 and policy.names.knows(value)

    def is_shown(steps: list[str], value: Any) -> bool:
        if any(steps[: len(each)] == each for each in known):
            return False
        is_score = is_number(value) and bool(steps) and names_a_class(steps[-1])
        return not (is_score or (blind and names_a_class(value)))

    leaves = (pair for pair in _leaves(message, []) if is_shown(*pair))
    return _content((" › ".join(steps) or "message", value) for steps, value in leaves)


def _leaves(value: Any, steps: list[str]) -> Iterator[tuple[list[str], Any]]:
    nested = isinstance(value, list) and any(isinstance(each, dict | list) for each in value)
    if len(steps) < _MOST_DEPTH and (nested or isinstance(value, dict)):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, [*steps, str(step)])
    elif value not in (None, "", []):
        yield steps, value


def _content(values: Iterator[tuple[str, Any]]) -> Content:
    whole = [ContentField(title, _text(value)) for title, value in islice(values, _MOST_FIELDS + 1)]
    shown = [
        ContentField(title[:200], text[:_MOST_CHARACTERS]) for title, text in whole[:_MOST_FIELDS]
    ]
    return Content(shown, shortened=shown != whole)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return ", ".join(value)
    try:
        return orjson.dumps(value).decode()
    except orjson.JSONEncodeError:  # It reads deeper than it writes.
        return "(too deeply nested to show)"
