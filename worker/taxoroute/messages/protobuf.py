"""Protobuf as JSON, from descriptors alone.

Protobuf's own JSON renames fields, writes large integers as text and leaves out zeros, among them
a score of 0 and class 0. Here fields keep their names, numbers stay numbers, and zeros are written.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError

from taxoroute.messages import json_forms as forms
from taxoroute.messages.packed import DOUBLE, SINGLE, Packed, finite, packing_of
from taxoroute.messages.stencils import ListStencil, MapStencil, Stencil, Stencils, varint

_Form = Callable[[Any], Any]
_Fields = list[tuple[str, bool, _Form | None]]  # Each one's name, whether it is optional, and form.
_FLOAT, _DOUBLE = FieldDescriptor.TYPE_FLOAT, FieldDescriptor.TYPE_DOUBLE
_FRACTIONS: dict[int, np.dtype[Any]] = {_FLOAT: SINGLE, _DOUBLE: DOUBLE}
_VALUE_TAGS = {SINGLE: b"\x15", DOUBLE: b"\x11"}  # Of field 2, by its width.
_DEEPEST_TYPE = 32
_FIRST_TYPE = (0,), 1  # What `_message_indexes` gives for a count of 0.
_LOWEST_TAG = 8  # Of a field, since their numbers start at 1.
_WRAPPERS = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")


class ProtobufReader:
    """Raises `ValueError`, with the cause, for a schema or a payload that cannot be read."""

    def __init__(self, files: Iterable[FileDescriptorProto]) -> None:
        """Each file comes after those that it imports, and the last holds the messages."""
        pool = descriptor_pool.DescriptorPool()
        added: dict[str, FileDescriptorProto] = {}
        try:
            for file in files:
                # A file that only passes on another, with `import public`, has that one's types.
                if file.message_type or len(file.public_dependency) != 1:
                    self._file = file
                else:
                    self._file = added.get(file.dependency[file.public_dependency[0]], file)
                added[file.name] = self._file
                pool.Add(file)
        except (IndexError, TypeError) as error:
            raise ValueError(str(error)) from None
        self._pool = pool
        self._by_name = {each.name.encode(): at for at, each in enumerate(self._file.message_type)}
        self._types: dict[tuple[int, ...], _MessageReader] = {}
        self._forms: dict[str, _Form] = {}
        self._writer = forms.Writer()

    def to_json(self, payload: bytes) -> bytes | Packed:
        """The payload begins with the indexes, or the name, of its message in the file."""
        indexes, start = (
            _FIRST_TYPE
            if payload[:1] == b"\0"
            else self._named_type(payload) or _message_indexes(payload)
        )
        if indexes not in self._types:
            found = self._message_type(indexes)
            self._forms = {}  # A failure leaves some unfinished.
            self._types[indexes] = _MessageReader(found, self._form(found), self._writer)
        self._writer.begin()
        try:
            return self._writer.finish(self._types[indexes].read(payload[start:]))
        except (DecodeError, RecursionError, TypeError) as error:
            raise ValueError(str(error)) from None

    def _named_type(self, payload: bytes) -> tuple[tuple[int, ...], int] | None:
        """Apicurio's serialiser writes a length, then a message whose one field is the name."""
        if payload[1:2] != b"\n" or len(payload) < 4 or payload[0] != payload[2] + 2:
            return None
        end = payload[0] + 1
        if (name := payload[3:end]) not in self._by_name:
            if name.isascii() and name.decode().isidentifier():
                raise ValueError(f"the schema has no message {name.decode()} at its top level")
            return None
        if payload[end : end + 1] and payload[end] < _LOWEST_TAG:  # It can send the indexes too.
            end += _message_indexes(payload[end:])[1]
        return (self._by_name[name],), end

    def _message_type(self, indexes: tuple[int, ...]) -> Descriptor:
        choices: Sequence[Any] = self._file.message_type
        names = [self._file.package] if self._file.package else []
        for index in indexes:
            if index < len(choices) and choices[index].options.map_entry:
                # No one sends an entry, so the sender counted the types of the `.proto` text.
                choices = [each for each in choices if not each.options.map_entry]
            if index >= len(choices):
                raise ValueError(f"the schema has no message at the indexes {list(indexes)}")
            names.append(choices[index].name)
            choices = choices[index].nested_type
        found: Descriptor = self._pool.FindMessageTypeByName(".".join(names))
        return found

    def _form(self, kind: Any) -> _Form:
        if kind.full_name not in self._forms:
            fields: _Fields = []
            written = [each.name for each in kind.fields if not _is_optional(each)]
            size = forms.least_size(written if len(kind.fields) > 1 else ())  # Wrappers name none.
            as_map = partial(_as_map, fields, self._writer, size)
            # Known before its fields are, since one of them may be of this type again.
            self._forms[kind.full_name] = _well_known(kind.full_name, as_map, self._writer)
            fields += ((each.name, _is_optional(each), self._of(each)) for each in kind.fields)
        return self._forms[kind.full_name]

    def _of(self, field: Any) -> _Form | None:
        """None for a value that is JSON's already."""
        if field.message_type and field.message_type.GetOptions().map_entry:
            value = field.message_type.fields_by_name["value"]
            if kind := _FRACTIONS.get(value.type):
                return partial(_float_map, kind, self._writer)
            return partial(_map_field, self._of_many(value))
        return self._of_many(field) if field.is_repeated else self._of_one(field)

    def _of_many(self, field: Any) -> _Form:
        if kind := _FRACTIONS.get(field.type):
            return partial(_float_list, kind, self._writer)
        form = self._of_one(field)
        return list if form is None else lambda values: list(map(form, values))

    def _of_one(self, field: Any) -> _Form | None:
        if field.message_type:
            return self._form(field.message_type)
        if field.enum_type:
            if field.enum_type.full_name == "google.protobuf.NullValue":
                return lambda _: None
            names = {each.number: each.name for each in reversed(field.enum_type.values)}
            return partial(_enum_name, names, self._writer)
        return {_FLOAT: forms.single, _DOUBLE: finite}.get(field.type)


class _MessageReader:
    """Reads the payloads of one type, and a map or list of floats at its top level by a stencil."""

    def __init__(self, kind: Any, form: _Form, writer: forms.Writer) -> None:
        self._parse: Any = message_factory.GetMessageClass(kind).FromString
        self._form, self._writer = form, writer
        self._fields = [(each.name, each, Stencils()) for each in kind.fields if _has_floats(each)]

    def read(self, payload: bytes) -> Any:
        for name, _, known in self._fields:
            for stencil in known:
                if (fields := self._read_around(stencil, name, payload)) is not None:
                    return fields
        message = self._parse(payload)
        for name, field, known in self._fields:
            if (found := getattr(message, name)) and field.message_type:
                known.missed(partial(_map_stencil, field, payload, found), found)
            elif len(found) >= forms.LEAST_PACKED:
                known.missed(partial(_list_stencil, field, len(found)))
        return self._form(message)

    def _read_around(self, stencil: Stencil, name: str, payload: bytes) -> dict[str, Any] | None:
        at = payload.find(stencil.start)
        if at < 0 or not (floats := stencil.floats(payload, at)):
            return None
        try:  # What comes before parses only if the stencil's bytes are not inside another field.
            message = self._parse(payload[:at])
            if rest := payload[at + stencil.size :]:
                message.MergeFromString(rest)
        except DecodeError:
            return None
        if getattr(message, name):
            return None
        fields: dict[str, Any] = self._form(message)
        fields[name] = self._writer.floats(stencil.packing, floats)
        return fields


def _has_floats(field: Any) -> bool:
    """Whether it is a list of them, or a map of them by name."""
    if not (field.message_type and field.message_type.GetOptions().map_entry):
        return bool(field.is_repeated and field.type in _FRACTIONS)
    key, value = field.message_type.fields
    return bool(key.type == FieldDescriptor.TYPE_STRING and value.type in _FRACTIONS)


def _list_stencil(field: Any, count: int) -> ListStencil:
    kind = _FRACTIONS[field.type]
    start = varint(field.number << 3 | 2) + varint(count * kind.itemsize)
    return ListStencil(packing_of(kind, count), start)


def _map_stencil(field: Any, payload: bytes, keys: Iterable[str]) -> MapStencil:
    """Of a map whose entries lie side by side, each a key and then its value."""
    kind, before = _FRACTIONS[field.message_type.fields[1].type], {}
    tag = varint(field.number << 3 | 2)
    for key in (keys := tuple(sorted(keys))):
        entry = b"\n%b%b%b" % (varint(len(key.encode())), key.encode(), _VALUE_TAGS[kind])
        before[key] = tag + varint(len(entry) + kind.itemsize) + entry
    in_order = sorted(before.items(), key=lambda each: payload.find(each[1]))
    return MapStencil(packing_of(kind, len(keys), keys), dict(in_order))


def _is_optional(field: Any) -> bool:
    return bool(field.has_presence and not field.has_default_value)


def _enum_name(names: dict[int, str], writer: forms.Writer, number: int) -> str | int:
    writer.take(len(names.get(number, "")))
    return names.get(number, number)


def _as_map(fields: _Fields, writer: forms.Writer, size: int, message: Any) -> dict[str, Any]:
    writer.take(size)
    values = {}
    for name, optional, form in fields:
        if not optional or message.HasField(name):
            values[name] = getattr(message, name) if form is None else form(getattr(message, name))
    return values


def _sorted_entries(entries: Any) -> tuple[tuple[str, ...], list[Any]]:
    """Sorted, since Protobuf's own order differs from one process to the next."""
    keys = sorted(entries)
    values = list(map(entries.__getitem__, keys))
    if keys and not isinstance(keys[0], str):
        keys = [str(key).lower() for key in keys]
    return tuple(keys), values


def _map_field(form: _Form, entries: Any) -> dict[str, Any]:
    keys, values = _sorted_entries(entries)
    return dict(zip(keys, form(values), strict=True))


def _float_map(kind: np.dtype[Any], writer: forms.Writer, entries: Any) -> Any:
    if not entries:
        return {}
    keys, values = _sorted_entries(entries)
    return writer.floats(packing_of(kind, len(keys), keys), np.array(values, kind).tobytes())


def _float_list(kind: np.dtype[Any], writer: forms.Writer, numbers: Any) -> Any:
    if not numbers:
        return []
    return writer.floats(packing_of(kind, len(numbers)), np.asarray(numbers, kind).tobytes())


def _well_known(name: str, as_map: _Form, writer: forms.Writer) -> _Form:
    """The types that stand for a plainer value are written as that value."""
    short = name.removeprefix("google.protobuf.") if name.startswith("google.protobuf.") else ""
    if name == "confluent.type.Decimal":
        return lambda decimal: forms.decimal(decimal.value, decimal.scale, writer)
    if short == "Timestamp":
        return lambda at: forms.timestamp(at.seconds * 10**9 + at.nanos, 9) or as_map(at)
    if short in ("Struct", "ListValue", "Value") or short.removesuffix("Value") in _WRAPPERS:
        return lambda wrapper: next(iter(as_map(wrapper).values()), None)
    return as_map


def _message_indexes(payload: bytes) -> tuple[tuple[int, ...], int]:
    """A count, then as many indexes, and where they end. A count of 0 means the first message."""
    numbers: list[int] = []
    number = shift = 0
    for end, byte in enumerate(payload[: 3 * _DEEPEST_TYPE], 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            if number & 1:  # Negative, in zigzag.
                break
            numbers.append(number >> 1)
            number = shift = 0
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]) or (0,), end
    raise ValueError("it does not begin with the indexes of a message type")
