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
from taxoroute.messages.packed import Packed, finite

_Form = Callable[[Any], Any]
_Fields = list[tuple[str, bool, _Form | None]]  # Each one's name, whether it is optional, and form.
_FLOAT, _DOUBLE = FieldDescriptor.TYPE_FLOAT, FieldDescriptor.TYPE_DOUBLE
_FRACTIONS = {_FLOAT: np.float32, _DOUBLE: np.float64}
_DEEPEST_TYPE = 32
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
        self._types: dict[tuple[int, ...], tuple[Any, _Form]] = {}
        self._forms: dict[str, _Form] = {}
        self._room = forms.Room()

    def to_json(self, payload: bytes) -> bytes | Packed:
        """The payload begins with the indexes, or the name, of its message in the file."""
        indexes, start = self._named_type(payload) or _message_indexes(payload)
        if indexes not in self._types:
            found, self._forms = (
                self._message_type(indexes),
                {},
            )  # A failure leaves some unfinished.
            self._types[indexes] = message_factory.GetMessageClass(found), self._form(found)
        kind, form = self._types[indexes]
        self._room.renew()
        try:
            return forms.to_json(form(kind.FromString(payload[start:])))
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
            as_map = partial(_as_map, fields, self._room, size)
            # Known before its fields are, since one of them may be of this type again.
            self._forms[kind.full_name] = _well_known(kind.full_name, as_map, self._room)
            fields += ((each.name, _is_optional(each), self._of(each)) for each in kind.fields)
        return self._forms[kind.full_name]

    def _of(self, field: Any) -> _Form | None:
        """None for a value that is JSON's already."""
        if field.message_type and field.message_type.GetOptions().map_entry:
            value = field.message_type.fields_by_name["value"]
            return partial(_map_field, _FRACTIONS.get(value.type), self._of_many(value))
        return self._of_many(field) if field.is_repeated else self._of_one(field)

    def _of_many(self, field: Any) -> _Form:
        if kind := _FRACTIONS.get(field.type):
            return lambda numbers: forms.float_list(np.asarray(numbers, kind))
        form = self._of_one(field)
        return list if form is None else lambda values: list(map(form, values))

    def _of_one(self, field: Any) -> _Form | None:
        if field.message_type:
            return self._form(field.message_type)
        if field.enum_type:
            if field.enum_type.full_name == "google.protobuf.NullValue":
                return lambda _: None
            names = {each.number: each.name for each in reversed(field.enum_type.values)}
            return partial(_enum_name, names, self._room)
        return {_FLOAT: forms.single, _DOUBLE: finite}.get(field.type)


def _is_optional(field: Any) -> bool:
    return bool(field.has_presence and not field.has_default_value)


def _enum_name(names: dict[int, str], room: forms.Room, number: int) -> str | int:
    room.take(len(names.get(number, "")))
    return names.get(number, number)


def _as_map(fields: _Fields, room: forms.Room, size: int, message: Any) -> dict[str, Any]:
    room.take(size)
    return {
        name: getattr(message, name) if form is None else form(getattr(message, name))
        for name, optional, form in fields
        if not optional or message.HasField(name)
    }


def _map_field(fraction: Any, form: _Form, entries: Any) -> dict[str, Any]:
    """Sorted, since Protobuf's own order differs from one process to the next."""
    keys = sorted(entries)
    values = list(map(entries.__getitem__, keys))
    if keys and not isinstance(keys[0], str):
        keys = [str(key).lower() for key in keys]
    if fraction:
        return forms.float_map(keys, np.array(values, fraction))
    return dict(zip(keys, form(values), strict=True))


def _well_known(name: str, as_map: _Form, room: forms.Room) -> _Form:
    """The types that stand for a plainer value are written as that value."""
    short = name.removeprefix("google.protobuf.") if name.startswith("google.protobuf.") else ""
    if name == "confluent.type.Decimal":
        return lambda decimal: forms.decimal(decimal.value, decimal.scale, room)
    if short == "Timestamp":
        return lambda at: forms.timestamp(at.seconds * 10**9 + at.nanos, 9) or as_map(at)
    if short in ("Struct", "ListValue", "Value") or short.removesuffix("Value") in _WRAPPERS:
        return lambda wrapper: next(iter(as_map(wrapper).values()), None)
    return as_map


def _message_indexes(payload: bytes) -> tuple[tuple[int, ...], int]:
    """A count, then as many indexes, and where they end. A count of 0 means the first message."""
    if payload.startswith(b"\0"):
        return (0,), 1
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
