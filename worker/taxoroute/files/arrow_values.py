"""Arrow's columns as values for JSON, in the forms that Avro and Protobuf get."""

import base64
from collections.abc import Callable
from decimal import Decimal
from itertools import pairwise
from typing import Any
from uuid import UUID

import msgspec
import numpy as np
import orjson
import pyarrow as pa
from pyarrow import types

from taxoroute.messages import json_forms
from taxoroute.messages.packed import PackedFloats, finite, packing_of

_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def rows_of(batch: Any) -> list[dict[str, Any]]:
    """Raises `ValueError` if it is not sound."""
    batch.validate(full=True)
    return _objects(batch.schema.names, batch.columns)


def _objects(names: list[str], columns: list[Any]) -> list[dict[str, Any]]:
    if twice := len(set(names)) < len(names) and max(names, key=names.count):
        raise ValueError(f"two columns are named {twice!r}")
    return [dict(zip(names, row, strict=True)) for row in zip(*map(_values, columns), strict=True)]


def _values(array: Any) -> list[Any]:
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        form = _EXTENSIONS.get(kind.extension_name)
        return _each(form, array.storage) if form else _values(array.storage)
    if types.is_dictionary(kind):
        return _values(array.dictionary_decode())
    if types.is_nested(kind):
        pairs = zip(_nested(array), array.is_valid().to_pylist(), strict=True)
        return [value if is_valid else None for value, is_valid in pairs]
    if types.is_floating(kind):
        # Through the shortest decimal: widened, a single's 0.7 would miss a threshold of 0.7.
        doubles = array if types.is_float64(kind) else array.cast("string").cast("double")
        if not doubles.null_count and np.isfinite(numbers := doubles.to_numpy()).all():
            return list(numbers.tolist())
        return _each(finite, doubles)
    if types.is_decimal(kind):
        return _each(_decimal, array)
    if types.is_timestamp(kind):
        digits, zone = _DIGITS[kind.unit], "Z" if kind.tz else ""
        return _each(lambda at: json_forms.timestamp(at, digits, zone) or at, array.cast("int64"))
    if types.is_temporal(kind):
        array = array.cast("int64" if types.is_duration(kind) else "string")
    elif "binary" in str(kind):
        return _each(_base64 if types.is_fixed_size_binary(kind) else _text, array)
    return list(array.to_pylist())


def _nested(array: Any) -> list[Any]:
    kind = array.type
    if types.is_fixed_size_list(kind):
        array = array.cast(pa.list_(kind.value_type))
    elif types.is_list_view(kind) or types.is_large_list_view(kind):
        ends = np.cumsum([0, *array.value_lengths().fill_null(0).to_pylist()])
        array = pa.LargeListArray.from_arrays(ends, array.flatten())
    if alike := _alike_floats(array):
        keys, matrix = alike
        packing = packing_of(matrix.dtype, matrix.shape[1], keys)
        return [json_forms.written(packing, row.tobytes()) for row in matrix]
    if types.is_struct(kind):
        objects = _objects([field.name for field in kind], array.flatten())
        if all(types.is_floating(field.type) for field in kind):
            # pandas saves top-k scores as a struct of all classes, with null for the others.
            return [{k: v for k, v in each.items() if v is not None} for each in objects]
        return objects
    spans = pairwise(array.offsets.to_pylist())
    if types.is_map(kind):
        names, items = _keys(array.keys), _values(array.items)
        return [dict(zip(names[start:end], items[start:end], strict=True)) for start, end in spans]
    items = _values(array.values)
    return [items[start:end] for start, end in spans]


def _alike_floats(array: Any) -> tuple[tuple[str, ...], PackedFloats] | None:
    """The keys, if any, and a row of numbers for each value, if all are as one model's scores."""
    if array.null_count or not len(array):
        return None
    if types.is_struct(array.type):
        keys: tuple[str, ...] = tuple(field.name for field in array.type)
        columns = array.flatten()
        if len(set(keys)) < len(keys) or not _are_floats(columns):
            return None
        return keys, np.column_stack([each.to_numpy() for each in columns])
    offsets = array.offsets.to_numpy()
    width, entries = int(offsets[1] - offsets[0]), array.values[offsets[0] : offsets[-1]]
    if not width or (np.diff(offsets) != width).any():
        return None
    keys = ()
    if types.is_map(array.type):
        names, entries = entries.flatten()
        if types.is_floating(names.type):  # Arrow takes 0 and -0 for one key.
            return None
        keys = tuple(_keys(names[:width]))
        if len(set(keys)) < width or not names[width:].equals(names[:-width]):
            return None
    return (keys, entries.to_numpy().reshape(-1, width)) if _are_floats([entries]) else None


def _keys(array: Any) -> list[str]:
    return list(map(str, array.to_pylist() if types.is_nested(array.type) else _values(array)))


def _are_floats(columns: list[Any]) -> bool:
    kinds = {each.type for each in columns}
    return kinds in ({pa.float32()}, {pa.float64()}) and not any(e.null_count for e in columns)


def _each(form: Callable[[Any], Any], array: Any) -> list[Any]:
    return [None if value is None else form(value) for value in array.to_pylist()]


def _decimal(number: Decimal) -> int | str | orjson.Fragment:
    """A whole one may be an id, which a reader of JSON would round if it had over 64 bits."""
    if number != (whole := int(number)):
        return orjson.Fragment(f"{number:f}")
    return whole if -(2**63) <= whole < 2**64 else str(whole)


def _text(data: bytes) -> str:
    """Hive and Impala do not mark a column as text."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return _base64(data)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _json(text: str) -> orjson.Fragment:
    msgspec.json.decode(text, type=msgspec.Raw)  # Half a value would spill into its neighbours.
    return orjson.Fragment(text)


_EXTENSIONS: dict[str, Callable[[Any], Any]] = {
    "arrow.json": _json,
    "arrow.uuid": lambda data: str(UUID(bytes=data)),
}
