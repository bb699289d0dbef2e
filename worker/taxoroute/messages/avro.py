"""Avro as JSON, by the schema that it was written with.

A schema becomes one function for each of its types, which reads a value in the form that
`json_forms` gives it. fastavro does not do this job, since a corrupt payload can overflow its stack
or fill the memory, and it makes an object of each float. Its only hook is shared by the process.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import BytesIO
from typing import Any
from uuid import UUID

import numpy as np

from taxoroute.messages import json_forms as forms
from taxoroute.messages.packed import DOUBLE, SINGLE, Packed, finite, packing_of
from taxoroute.messages.stencils import MapStencil, Stencils, varint

_Schema = Any
_Decode = Callable[[BytesIO], Any]

_DEBEZIUM_DECIMAL = "io.debezium.data.VariableScaleDecimal"


class AvroReader:
    """Raises `ValueError`, with the cause, for a schema or a payload that cannot be read."""

    def __init__(self, schema: _Schema, references: Iterable[_Schema] = ()) -> None:
        """Each of `references` comes after those that it uses."""
        self._writer = forms.Writer()
        compiler = _SchemaCompiler(self._writer)
        try:
            for each in (*references, schema):
                self._decode = compiler.document(each)
        except KeyError as error:
            raise ValueError(f"a type lacks the key {error}") from None
        except (AttributeError, OverflowError, RecursionError, TypeError) as error:
            raise ValueError(f"a type is malformed: {error}") from None

    def to_json(self, payload: bytes) -> bytes | Packed:
        stream = BytesIO(payload)
        text = self.next_json(stream)
        if left := len(payload) - stream.tell():
            raise ValueError(f"{left:,} of its {len(payload):,} bytes are left over")
        return text

    def next_json(self, stream: BytesIO) -> bytes | Packed:
        self._writer.begin()
        try:
            return self._writer.finish(self._decode(stream))
        except (EOFError, IndexError, struct.error):
            raise ValueError("it ends too early") from None
        except (RecursionError, TypeError, OverflowError) as error:
            raise ValueError(str(error)) from None


class _SchemaCompiler:
    """Looks only at what reading needs, so that a bad default or alias does no harm."""

    def __init__(self, writer: forms.Writer) -> None:
        self._writer = writer
        self._named: dict[str, _Decode] = {}
        self._in_document: set[str] = set()
        self._widthless: set[_Decode] = {_null}  # Types whose values take no bytes.

    def document(self, schema: _Schema) -> _Decode:
        """It may define again a name that an earlier document has."""
        self._in_document.clear()
        return self._compile(schema, "")

    def _compile(self, schema: _Schema, namespace: str) -> _Decode:
        if isinstance(schema, list):
            return _union([self._compile(member, namespace) for member in schema])
        if isinstance(schema, str):
            schema = {"type": schema}
        match kind := schema["type"]:
            case list() | dict():
                return self._compile(kind, namespace)
            case "array":
                return self._array(self._compile(schema["items"], namespace))
            case "map":
                return self._map(self._compile(schema["values"], namespace))
            case "record" | "error" | "enum" | "fixed":
                return self._define(schema, namespace)
            case _ if kind in _PRIMITIVES:
                return _logical(schema, _PRIMITIVES[kind], self._writer)
        # Java also finds a name that has no namespace from within one.
        for name in (_full_name(kind, namespace), kind):
            if name in self._named:
                return self._named[name]
        raise ValueError(f"the type {kind!r} is not defined")

    def _array(self, item: _Decode) -> _Decode:
        if item in _PACKED:
            return partial(_float_array, _PACKED[item], self._writer)
        if item in self._widthless:
            return _empty_array
        return lambda stream: [item(stream) for count in _blocks(stream) for _ in range(count)]

    def _map(self, value: _Decode) -> _Decode:
        if value in _PACKED:
            return partial(_float_map, _PACKED[value], self._writer, Stencils())
        return lambda stream: {
            _string(stream): value(stream) for count in _blocks(stream) for _ in range(count)
        }

    def _define(self, schema: _Schema, namespace: str) -> _Decode:
        name = _full_name(schema["name"], schema.get("namespace", namespace))
        if schema["type"] == "enum":
            self._named[name] = partial(_symbol, list(schema["symbols"]), self._writer)
            return self._named[name]
        if name in self._in_document:
            raise ValueError(f"the type {name!r} is defined twice")
        self._in_document.add(name)
        define = self._fixed if schema["type"] == "fixed" else self._record
        self._named[name] = define(schema, name)
        return self._named[name]

    def _fixed(self, schema: _Schema, _: str) -> _Decode:
        decode = _logical(schema, partial(_exactly, schema["size"]), self._writer)
        if not schema["size"]:
            self._widthless.add(decode)
        return decode

    def _record(self, schema: _Schema, name: str) -> _Decode:
        names = [field["name"] for field in schema["fields"]]
        take_room, size = self._writer.take, forms.least_size(names)
        fields: list[tuple[str, _Decode]] = []

        def record(stream: BytesIO) -> dict[str, Any]:
            take_room(size)
            values = {}
            for field, decode in fields:
                values[field] = decode(stream)
            return values

        self._named[name] = record  # Its own fields may name it.
        inside = name.rpartition(".")[0]
        fields += [(f["name"], self._compile(f["type"], inside)) for f in schema["fields"]]
        if all(decode in self._widthless for _, decode in fields):
            self._widthless.add(record)
        if name == _DEBEZIUM_DECIMAL and {"value", "scale"}.issubset(names):
            return lambda stream: _debezium_decimal(record(stream), self._writer)
        return record


def _full_name(name: str, namespace: str | None) -> str:
    return f"{namespace}.{name}" if namespace and "." not in name else name


def _null(_: BytesIO) -> None:
    return None


def _long(stream: BytesIO) -> int:
    """Seven bits a byte, the lowest first. The very lowest is the sign."""
    number = stream.read(1)[0]
    if number > 0x7F:
        number &= 0x7F
        for shift in range(7, 70, 7):
            byte = stream.read(1)[0]
            number |= (byte & 0x7F) << shift
            if byte <= 0x7F:
                break
        if byte > 0x7F or number >> 64:
            raise ValueError("a number has over 64 bits")
    return (number >> 1) ^ -(number & 1)


def _float(stream: BytesIO) -> Any:
    return forms.single(struct.unpack("<f", stream.read(4))[0])


def _double(stream: BytesIO) -> Any:
    return finite(struct.unpack("<d", stream.read(8))[0])


def _exactly(size: int, stream: BytesIO) -> bytes:
    if len(found := stream.read(size)) != size:
        raise EOFError
    return found


def _bytes(stream: BytesIO) -> bytes:
    return _exactly(_long(stream), stream)


def _string(stream: BytesIO) -> str:
    size = _long(stream)
    if (
        len(found := stream.read(size)) != size
    ):  # Not `_bytes`: a wide map would pay for two more calls.
        raise EOFError
    return found.decode()


_PRIMITIVES: dict[str, _Decode] = {
    "null": _null,
    "boolean": lambda stream: stream.read(1)[0] != 0,
    "int": _long,
    "long": _long,
    "float": _float,
    "double": _double,
    "bytes": _bytes,
    "string": _string,
}
_PACKED: dict[_Decode, np.dtype[Any]] = {_float: SINGLE, _double: DOUBLE}
"""The types of which a whole array or map goes to NumPy at once."""


def _symbol(symbols: list[str], writer: forms.Writer, stream: BytesIO) -> str:
    if not 0 <= (index := _long(stream)) < len(symbols):
        raise ValueError(f"an enum has no member {index}")
    writer.take(len(symbols[index]))
    return symbols[index]


def _union(members: list[_Decode]) -> _Decode:
    def union(stream: BytesIO) -> Any:
        if not 0 <= (index := _long(stream)) < len(members):
            raise ValueError(f"a union has no member {index}")
        return members[index](stream)

    return union


def _blocks(stream: BytesIO) -> Iterator[int]:
    """The number of items in each block of an array or a map."""
    while count := _long(stream):
        if count < 0:  # The block's size in bytes follows.
            _long(stream)
        yield abs(count)


def _empty_array(stream: BytesIO) -> list[None]:
    """Nothing but its count would end an array of such items, and a corrupt count is huge."""
    if _long(stream):
        raise ValueError("an array has items that take no bytes, such as null, which is not read")
    return []


def _float_array(kind: np.dtype[Any], writer: forms.Writer, stream: BytesIO) -> Any:
    width, floats = kind.itemsize, []
    for count in _blocks(stream):  # After a short read, the next count finds the end.
        floats.append(stream.read(count * width))
    whole = b"".join(floats)
    return writer.floats(packing_of(kind, len(whole) // width), whole)


def _float_map(kind: np.dtype[Any], writer: forms.Writer, known: Stencils, stream: BytesIO) -> Any:
    data, at = stream.getvalue(), stream.tell()
    for stencil in known:
        if data.startswith(stencil.start, at) and (floats := stencil.floats(data, at)):
            stream.seek(at + stencil.size)
            return writer.floats(stencil.packing, floats)
    # A short read of a number needs no check: the next key or count then finds the end.
    read, width = stream.read, kind.itemsize
    found = {_string(stream): read(width) for count in _blocks(stream) for _ in range(count)}
    if not found:
        return {}
    known.missed(partial(_stencil, kind, found), found)
    return writer.floats(packing_of(kind, len(found), tuple(found)), b"".join(found.values()))


def _stencil(kind: np.dtype[Any], keys: Iterable[str]) -> MapStencil:
    """Of a map in one block, as Avro's usual writers make it."""
    before = {key: varint(2 * len(key.encode())) + key.encode() for key in keys}
    first = next(iter(before))
    before[first] = varint(2 * len(before)) + before[first]
    return MapStencil(packing_of(kind, len(before), tuple(before)), before, end=b"\0")


def _logical(schema: _Schema, decode: _Decode, writer: forms.Writer) -> _Decode:
    """A logical type that is unknown is read as the type beneath it, as Avro says."""
    both = schema["type"], str(schema.get("logicalType"))
    if both in (("bytes", "decimal"), ("fixed", "decimal")):
        scale = int(schema.get("scale", 0))
        return lambda stream: forms.decimal(decode(stream), scale, writer)
    if form := _LOGICAL_FORMS.get(both):
        return lambda stream: form(decode(stream))
    return decode


def _debezium_decimal(fields: dict[str, Any], writer: forms.Writer) -> Any:
    return forms.decimal(fields["value"], fields["scale"], writer)


def _date(days: int) -> str | int:
    text = forms.timestamp(days * 86_400, 0)
    return text[:10] if text else days


def _time(digits: int, ticks: int) -> str | int:
    text = forms.timestamp(ticks, digits, "") or ""
    return text[11:] if text.startswith("1970-01-01") else ticks


def _timestamp(digits: int, zone: str, ticks: int) -> str | int:
    return forms.timestamp(ticks, digits, zone) or ticks


_LOGICAL_FORMS: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("fixed", "uuid"): lambda raw: str(UUID(bytes=raw)),
    ("int", "date"): _date,
    ("int", "time-millis"): partial(_time, 3),
    ("long", "time-micros"): partial(_time, 6),
    ("long", "time-nanos"): partial(_time, 9),
    ("long", "timestamp-millis"): partial(_timestamp, 3, "Z"),
    ("long", "timestamp-micros"): partial(_timestamp, 6, "Z"),
    ("long", "timestamp-nanos"): partial(_timestamp, 9, "Z"),
    ("long", "local-timestamp-millis"): partial(_timestamp, 3, ""),
    ("long", "local-timestamp-micros"): partial(_timestamp, 6, ""),
    ("long", "local-timestamp-nanos"): partial(_timestamp, 9, ""),
}
