"""The shape of a batch's outputs, as a few samples show it, so that a decoder can be compiled."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from taxoroute.messages.encodings import JsonValue, parse_value
from taxoroute.messages.fields import MISSING, is_number, member
from taxoroute.messages.layout import Layout
from taxoroute.messages.long_vectors import LongVector
from taxoroute.messages.packed import Packed
from taxoroute.messages.records import Records
from taxoroute.messages.rejects import BadMessageError
from taxoroute.messages.score_forms import HOLDERS_OF_SCORES, LISTS_OF_NAMES, ScoreReader
from taxoroute.messages.spellings import Spellings
from taxoroute.messages.typed_scores import (
    AnyMap,
    Entries,
    FixedMap,
    Form,
    OneObject,
    PackedVector,
    TwoLists,
    Vector,
)

_SAMPLES_FOR_FIXED_KEYS = 3  # With fewer, the keys may be alike by chance.


class Shape(NamedTuple):
    scores: Form
    has_id: bool
    """Whether the id is in the message itself."""
    is_list: bool
    lists_beside: tuple[str, ...]
    """Those of `LISTS_OF_NAMES` that stand beside a vector."""


def shape_of(
    layout: Layout, records: Records, values: Sequence[JsonValue], rows: list[int]
) -> Shape | None:
    """That of the first row. None if it is bad, or in a form that only `Layout` reads."""
    key, headers, value = records.keys[rows[0]], records.headers[rows[0]], values[rows[0]]
    try:
        document, _ = parse_value(value, headers)
        reader = layout.score_reader(layout.model_name(document, key, headers))
        classes, _ = reader.read(document)
    except BadMessageError:
        return None
    scores = reader.at.get(document)
    if isinstance(scores, list):
        form = _list_form(reader, document, tuple(classes), value)
    else:
        others = [_keys(reader, values[row]) for row in rows[1:]]
        fixed = others.count(list(scores)) + 1 >= _SAMPLES_FOR_FIXED_KEYS
        form = _object_form(reader, scores, classes, has_fixed_keys=fixed)
        if isinstance(form, FixedMap) and not form.is_flat:
            form = _packed_form(reader, form.classes, form.keys, value) or form
    pointer = layout.id.pointer
    has_id = pointer is not None and pointer.get(document) not in (None, MISSING)
    parent = reader.names_beside.get(document) if reader.names_beside else None
    beside = tuple(name for name in LISTS_OF_NAMES if isinstance(member(parent, name), list))
    return Shape(form, has_id, isinstance(document, list), beside) if form else None


def _list_form(
    reader: ScoreReader, document: Any, classes: tuple[str, ...], value: JsonValue
) -> Form | None:
    first = reader.at.get(document)[0]
    if reader.order_at:
        name = (reader.order_at.get(document) or [None])[0]
        if not is_number(first) or type(name) not in (str, int):
            return None
        return TwoLists(
            reader, Spellings.like(reader, name), type(name), tuple(reader.order_at.steps)
        )
    if is_number(first):
        if packed := _packed_form(reader, classes, (), value):
            return packed
        long = LongVector(reader, classes)
        return long if long.finds(reader.at.get(document), value) else Vector(reader, classes)
    if isinstance(first, list | dict):
        name = first[0] if isinstance(first, list) else first[reader.spec.class_field]
        if type(name) in (str, int):
            spellings, are_pairs = Spellings.like(reader, name), isinstance(first, list)
            absent = _signs_of_a_prediction(reader, first) if isinstance(first, dict) else ()
            return Entries(reader, spellings, type(name), are_pairs, absent)
    return None


def _packed_form(
    reader: ScoreReader, classes: tuple[str, ...], keys: tuple[str, ...], value: JsonValue
) -> Form | None:
    for packing, _ in value.floats.values() if isinstance(value, Packed) else ():
        if (packing.count, packing.keys) == (len(classes), keys):
            return PackedVector(reader, classes, packing)
    return None


def _signs_of_a_prediction(reader: ScoreReader, entry: dict[str, Any]) -> tuple[str, ...]:
    """It takes both an id and scores of its own, so one of them is enough to rule out."""
    signs = HOLDERS_OF_SCORES if reader.id_field in entry else (reader.id_field,)
    taken = reader.spec.class_field, reader.spec.score_field
    return tuple(field for field in signs if field not in taken)


def _object_form(
    reader: ScoreReader, scores: dict[str, Any], classes: Collection[str], *, has_fixed_keys: bool
) -> Form | None:
    if reader.order_at:
        return None
    spec = reader.spec
    fields = {key: value for key, value in scores.items() if key not in reader.no_scores}
    if reader.is_one_object(scores, reader.order):
        name, pair = scores[spec.class_field], {spec.class_field, spec.score_field}
        if type(name) not in (str, int) or reader.no_scores & pair:
            return None
        others = tuple(key for key in fields if key not in pair)
        return OneObject(reader, Spellings.like(reader, name), type(name), others)
    if not has_fixed_keys:
        spellings = Spellings.like(reader, next(iter(scores)), only_known=reader.is_flat)
        return AnyMap(reader, spellings, str)
    keys = reader.classes_among(fields, reader.order) if reader.is_flat else scores
    others = tuple(key for key in fields if key not in keys)
    if any(is_number(scores[key]) for key in others):
        return None  # Whether such a number is a score depends on its size.
    return FixedMap(reader, tuple(classes), tuple(keys), others, reader.is_flat)


def _keys(reader: ScoreReader, value: JsonValue) -> list[str] | None:
    with suppress(BadMessageError):
        if isinstance(scores := reader.at.get(parse_value(value, None)[0]), dict):
            return list(scores)
    return None
