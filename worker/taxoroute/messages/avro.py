"""Avro as JSON, by the schema that it was written with.

fastavro calls a function for each logical type. So the schema is rewritten with logical types of
our own, which give the forms of `json_forms` while the payload is read.
"""

from collections.abc import Callable, Iterable
from functools import partial
from io import SEEK_CUR, BytesIO
from typing import Any
from uuid import UUID

import fastavro
import numpy as np
from fastavro import _read_py
from fastavro.read import LOGICAL_READERS

from taxoroute.messages import json_forms as forms
from taxoroute.messages.packed import Packed, finite

_Schema = Any
_OWN = "taxoroute."
_DIGITS = {"millis": 3, "micros": 6, "nanos": 9}
_SIMPLE = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
_FRACTIONS: dict[str, np.dtype[Any]] = {"float": np.dtype("<f4"), "double": np.dtype("<f8")}
_NO_NAMESPACE = "_."
_DEBEZIUM_DECIMAL = "io.debezium.data.VariableScaleDecimal"
_LONGEST_NUMBER = 10  # In bytes.


class AvroReader:
    """Raises `ValueError`, with the cause, for a schema or a payload that cannot be read."""

    def __init__(self, schema: _Schema, references: Iterable[_Schema] = ()) -> None:
        """Each of `references` comes after those that it uses."""
        self._room, self._floats = forms.Room(), _FloatArrays()
        rewriter, named = _Rewriter(self._room, self._floats), dict[str, Any]()
        try:
            for each in references:
                fastavro.parse_schema(rewriter.rewrite(each), named)
            # Only a record stays parsed from one call to the next.
            field = {"name": "value", "type": rewriter.rewrite(schema)}
            holder = {"type": "record", "name": "_Taxoroute", "fields": [field]}
            self._schema = fastavro.parse_schema(holder, named)
        except Exception as error:  # fastavro's errors have no common base.
            raise ValueError(f"{type(error).__name__}: {error}") from None
        # The compiled reader would overflow the stack on a payload that nests without end.
        self._read: Any = _read_in_python if rewriter.recursive else fastavro.schemaless_reader

    def to_json(self, payload: bytes) -> bytes | Packed:
        stream = BytesIO(payload)
        text = self.next_json(stream)
        if left := len(payload) - stream.tell():
            raise ValueError(f"{left:,} of its {len(payload):,} bytes are left over")
        return text

    def next_json(self, stream: BytesIO) -> bytes | Packed:
        self._room.renew()
        self._floats.stream = stream
        try:
            return forms.to_json(self._read(stream, self._schema)["value"])
        except EOFError:
            raise ValueError("it ends too early") from None
        except IndexError:
            raise ValueError("it ends too early, or a union has no such member") from None
        except (RecursionError, TypeError, OverflowError) as error:
            raise ValueError(str(error)) from None


class _FloatArrays:
    """fastavro is told that such an array is a number, its first count. The rest is read here."""

    def __init__(self) -> None:
        self.stream = BytesIO()

    def read(self, kind: np.dtype[Any], count: int) -> Any:
        blocks = []
        while count:
            if count < 0:  # The block's size in bytes follows.
                self._number()
            blocks.append(self.stream.read(size := abs(count) * kind.itemsize))
            if len(blocks[-1]) < size:
                raise EOFError
            count = self._number()
        return forms.float_list(np.frombuffer(b"".join(blocks), kind))

    def _number(self) -> Any:
        if (first := self.stream.read(1)) == b"\0":
            return 0
        self.stream.seek(-len(first), SEEK_CUR)
        return fastavro.schemaless_reader(self.stream, "long", None)


def _read_in_python(stream: BytesIO, schema: _Schema) -> Any:
    checked: Any = _ShortNumbers(stream)
    return _read_py.schemaless_reader(checked, schema)


class _ShortNumbers:
    """Python's integers never overflow, so a run of 0xff would be one number, and take minutes."""

    def __init__(self, stream: BytesIO) -> None:
        self._stream, self._run = stream, 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self._run = self._run + 1 if size == 1 and data >= b"\x80" else 0
        if self._run > _LONGEST_NUMBER:
            raise ValueError("a number has over 64 bits")
        return data


class _Rewriter:
    """Keeps only what reading needs, so that a bad default or alias does no harm."""

    def __init__(self, room: forms.Room, floats: _FloatArrays) -> None:
        self.recursive = False
        self._room, self._floats = room, floats
        self._enums: dict[str, _Schema] = {}
        self._defined: set[str] = set()
        self._open: set[str] = set()
        self._widthless = {"null"}  # Types whose values take no bytes.

    def rewrite(self, schema: _Schema, namespace: str = "") -> _Schema:
        if isinstance(schema, list):
            return [self.rewrite(member, namespace) for member in schema]
        if isinstance(schema, str):
            schema = {"type": schema}
        kind = schema["type"]
        if not isinstance(kind, str):
            return self.rewrite(kind, namespace)
        if kind in ("array", "map"):
            return self._collection(schema, namespace)
        if kind in ("record", "error", "enum", "fixed"):
            return self._named(schema, namespace)
        if kind not in _SIMPLE:
            name = _full_name(kind, namespace)
            if name not in self._defined and _NO_NAMESPACE + kind in self._defined:
                name = _NO_NAMESPACE + kind  # As Java writes and reads it.
            self.recursive |= name in self._open
            return self._enums.get(name, name)
        if kind in _FRACTIONS:
            return {"type": kind, "logicalType": _OWN + kind}
        return {"type": kind, **logical} if (logical := _logical(schema)) else kind

    def _collection(self, schema: _Schema, namespace: str) -> _Schema:
        kind = schema["type"]
        member = "items" if kind == "array" else "values"
        inner = self.rewrite(schema[member], namespace)
        if isinstance(inner, dict) and inner["type"] in _FRACTIONS:  # One call for all of them.
            if kind == "array":
                read = partial(self._floats.read, _FRACTIONS[inner["type"]])
                return {"type": "long", "logicalType": _OWN + "array", "read_items": read}
            return {"type": kind, member: inner["type"], "logicalType": _OWN + inner["type"]}
        if kind == "array" and self._is_widthless(inner):
            # Nothing but its count would end such an array, and a corrupt count is huge.
            fields = [inner, {"type": "null", "logicalType": _OWN + "refused"}]
            inner = {
                "type": "record",
                "name": f"_Refused{id(schema)}",
                "fields": [{"name": f"_{at}", "type": each} for at, each in enumerate(fields)],
            }
        return {"type": kind, member: inner}

    def _named(self, schema: _Schema, namespace: str) -> _Schema:
        name = _full_name(schema["name"], schema.get("namespace", namespace))
        self.recursive |= name in self._defined  # A second definition could close a circle.
        self._defined.add(name)
        named = {"type": schema["type"], "name": name, "namespace": ""}
        if schema["type"] == "enum":
            # fastavro would take -1 for the last symbol, and refuses letters that Java allows.
            members = list(schema["symbols"])
            self._enums[name] = {"type": "int", "logicalType": _OWN + "enum", "members": members}
            return self._enums[name]
        if schema["type"] == "fixed":
            if not schema["size"]:
                self._widthless.add(name)
            return named | {"size": schema["size"]} | _logical(schema)
        self._open.add(name)
        inside = name.rpartition(".")[0]
        fields = [
            {"name": field["name"], "type": self.rewrite(field["type"], inside)}
            for field in schema["fields"]
        ]
        self._open.discard(name)
        if all(self._is_widthless(field["type"]) for field in fields):
            self._widthless.add(name)
        size = forms.least_size(field["name"] for field in fields)
        logical = _OWN + ("decimal" if name == _DEBEZIUM_DECIMAL else "record")
        own = {"logicalType": logical, "take_room": partial(self._room.take, size)}
        return named | {"type": "record", "fields": fields} | own

    def _is_widthless(self, schema: _Schema) -> bool:
        name = schema.get("name") if isinstance(schema, dict) else schema
        return isinstance(name, str) and name in self._widthless


def _full_name(name: str, namespace: str | None) -> str:
    if "." in name:
        return name
    return f"{namespace}.{name}" if namespace else _NO_NAMESPACE + name


def _logical(schema: _Schema) -> dict[str, Any]:
    """A logical type that is unknown is read as the type beneath it, as Avro says."""
    own = f"{_OWN}{schema.get('logicalType')}"
    if f"{schema['type']}-{own}" not in LOGICAL_READERS or own in (_OWN + "enum", _OWN + "array"):
        return {}
    return {"logicalType": own, "scale": int(schema.get("scale", 0))}


def _date(days: int) -> str | int:
    text = forms.timestamp(days * 86_400, 0)
    return text[:10] if text else days


def _time(ticks: int, digits: int) -> str | int:
    text = forms.timestamp(ticks, digits, "") or ""
    return text[11:] if text.startswith("1970-01-01") else ticks


def _decimal(unscaled: bytes, schema: _Schema, _: _Schema) -> Any:
    return forms.decimal(unscaled, schema["scale"])


def _symbol(index: int, schema: _Schema, _: _Schema) -> Any:
    if not 0 <= index < len(schema["members"]):
        raise ValueError(f"an enum has no member {index}")
    return schema["members"][index]


def _record(fields: dict[str, Any], schema: _Schema, _: _Schema) -> Any:
    schema["take_room"]()
    return fields


def _refuse(_: None) -> None:
    raise ValueError("an array has items that take no bytes, such as null, which is not read")


def _register(kind: str, logical: str, form: Callable[[Any], Any]) -> None:
    LOGICAL_READERS[f"{kind}-{_OWN}{logical}"] = lambda value, *_: form(value)


def _float_array(count: int, schema: _Schema, _: object) -> Any:
    return schema["read_items"](count)


def _float_map(kind: np.dtype[Any], found: dict[str, float]) -> Any:
    return forms.float_map(found, np.fromiter(found.values(), kind, len(found)))


def _register_times(unit: str, digits: int) -> None:
    _register("int" if unit == "millis" else "long", f"time-{unit}", lambda n: _time(n, digits))
    _register("long", f"timestamp-{unit}", lambda n: forms.timestamp(n, digits) or n)
    _register("long", f"local-timestamp-{unit}", lambda n: forms.timestamp(n, digits, "") or n)


_register("float", "float", forms.single)
_register("double", "double", finite)
for _name, _dtype in _FRACTIONS.items():
    _register("map", _name, partial(_float_map, _dtype))
for _unit, _digits in _DIGITS.items():
    _register_times(_unit, _digits)
_register("int", "date", _date)
_register("fixed", "uuid", lambda raw: str(UUID(bytes=raw)))
_register("null", "refused", _refuse)
_register("record", "decimal", lambda fields: forms.decimal(fields["value"], fields["scale"]))
LOGICAL_READERS[f"long-{_OWN}array"] = _float_array
LOGICAL_READERS.update({f"int-{_OWN}enum": _symbol, f"record-{_OWN}record": _record})
LOGICAL_READERS.update({f"{kind}-{_OWN}decimal": _decimal for kind in ("bytes", "fixed")})
