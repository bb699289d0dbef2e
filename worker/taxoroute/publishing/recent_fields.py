"""The fields of recent outputs, and the values that they have. All of it is ticket content."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from taxoroute.hierarchy.arrays import Floats
from taxoroute.messages import Headers, Records, read_outputs
from taxoroute.messages.encodings import parse_value
from taxoroute.messages.fields import Location, whole
from taxoroute.messages.layout import layout_of
from taxoroute.messages.rejects import BadMessageError
from taxoroute.policy import Policy
from taxoroute.policy.sentences import MOST_LISTED, field_words, value_words
from taxoroute.prose import listed, percent
from taxoroute.publishing.shares import shadow_answers

_MOST_VALUES, _LONGEST_VALUE = 12, 80
_MOST_FIELDS, _DEEPEST = 200, 4
_TYPES = {str: "text", bool: "true or false", int: "a number", float: "a number", list: "a list"}


class FieldValues(NamedTuple):
    field: str
    """As a key of an override's `when` names it."""
    absent: int
    """How many of the tickets lack it, or have null there."""
    types: dict[str, int]
    """How many have each type, in words, the commonest first."""
    values: list[tuple[str | float | bool, int]]
    """The commonest with their counts. Long texts, lists and objects are left out."""

    @property
    def sentence(self) -> str:
        if not self.types:
            return f"{field_words(self.field)} is missing from all of them."
        kinds = [f"{kind} in {count:,}" for kind, count in self.types.items()]
        kinds += [f"missing in {self.absent:,}"] if self.absent else []
        common = (f"{value_words(value)} ({count:,})" for value, count in self.values[:MOST_LISTED])
        examples = f" Most often: {', '.join(common)}." if self.values else ""
        return f"{field_words(self.field)} is {listed(kinds)}.{examples}"


class Mismatch(NamedTuple):
    """Why an override matches no recent ticket."""

    name: str
    fields: list[FieldValues]
    highest: dict[str, float]
    """The highest probability of each node that it names."""

    @property
    def sentences(self) -> list[str]:
        levels = (f"“{node}” is at most {percent(p)} likely." for node, p in self.highest.items())
        return [*(each.sentence for each in self.fields), *levels]

    def to_data(self) -> dict[str, Any]:
        return self._asdict() | {"fields": [each._asdict() for each in self.fields]}


class OutputFields:
    """The fields of each output that a policy can read in these records, in the same order."""

    def __init__(self, policy: Policy, records: Records) -> None:
        self._layout, self._decoder = layout_of(policy, records.decoder), records.decoder
        self._policy, self._read = policy, read_outputs(policy, records, with_bodies=False)
        self.is_ticket = ~shadow_answers(policy, self._read.models, self._read.ids)
        self._outputs: list[tuple[Any, bytes | None, Headers | None]] = []
        texts, each = (
            records.decoder.json_values(records.values, records.headers),
            self._layout.each,
        )
        for row in dict.fromkeys(self._read.rows.tolist()):
            key, headers = records.keys[row], records.headers[row]
            document, _ = parse_value(texts[row], headers)
            elements = [document] if each is None else each.get(document)
            self._outputs += ((element, key, headers) for element in elements)

    def column(self, field: str) -> list[Any]:
        """Each output's value, or None. A key or a header is given as text."""
        location = Location(field, self._decoder)
        return [_value_at(location, *output) for output in self._outputs]

    def probabilities(self, node: int) -> Floats:
        """Each output's, after calibration. That of a node with several parents is its highest."""
        found = np.zeros(len(self._outputs))
        places = np.flatnonzero(self._policy.tree.node == node)
        for positions, name, scores in self._read.series_groups:
            for first, part in self._policy.model(name).in_parts(scores):
                own = [part.at(np.full_like(part.rows, place)) for place in places]
                found[positions[first + part.rows]] = np.max(own, axis=0)
        return np.minimum(found, 1)

    def values(self, field: str) -> FieldValues:
        """Of the tickets: an id that two models answer counts once."""
        found = list(compress(self.column(field), self.is_ticket))
        present = [value for value in found if value is not None]
        types = Counter(map(type_in_words, present))
        # With the type, since Python takes true for 1.
        short = Counter((value, type(value)) for value in present if _is_short(value))
        common = [(value, count) for (value, _), count in short.most_common(_MOST_VALUES)]
        return FieldValues(field, len(found) - len(present), dict(types.most_common()), common)

    def common(self) -> list[FieldValues]:
        """The fields that a condition could go by, the most usual first. Scores are left out."""
        names: Counter[str] = Counter()
        for document, key, headers in self._outputs:
            names.update(self._pointers(document))
            names.update(f"header:{name}" for name in dict(headers or ()))
            names.update(["key"] if key else [])
        return [self.values(name) for name, _ in names.most_common(_MOST_FIELDS)]

    def _pointers(self, document: Any, pointer: str = "") -> Iterator[str]:
        if pointer == self._layout.scores.text:
            return
        if isinstance(document, str | int | float):
            yield pointer
        elif isinstance(document, dict) and pointer.count("/") < _DEEPEST:
            for name, value in document.items():
                step = name.replace("~", "~0").replace("/", "~1")
                yield from self._pointers(value, f"{pointer}/{step}")


def mismatches(policy: Policy, names: list[str], records: Records) -> list[Mismatch]:
    """What these records have where the overrides of these names look."""
    if not names:
        return []
    fields = OutputFields(policy, records)
    values, highest = (
        cache(fields.values),
        cache(lambda at: fields.probabilities(at)[fields.is_ticket].max(initial=0)),
    )
    return [
        Mismatch(
            each.name,
            list(map(values, each.conditions)),
            {policy.tree.name(node): round(float(highest(node)), 6) for node in each.probability},
        )
        for each in policy.overrides
        if each.name in names
    ]


def type_in_words(value: Any) -> str:
    return _TYPES.get(type(value), "an object")


def _value_at(location: Location, document: Any, key: bytes | None, headers: Headers | None) -> Any:
    try:
        found = location.get(document, key, headers)
    except BadMessageError:
        return None
    return found.decode(errors="replace") if isinstance(found, bytes) else whole(found)


def _is_short(value: Any) -> bool:
    return (
        len(value) <= _LONGEST_VALUE if isinstance(value, str) else isinstance(value, int | float)
    )
