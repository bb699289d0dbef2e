"""The fields of a record: finding one by JSON Pointer, key or header, and copying some."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any, Protocol

import msgspec
import orjson

from taxoroute.messages.encodings import JSON_ONLY
from taxoroute.messages.framing import Headers

MISSING: Any = object()
MAX_EXACT_FLOAT = 2**53
"""From here on, several integers become the same float."""

_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw]).decode


class Pointer:
    """A JSON Pointer (RFC 6901)."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.steps = [step.replace("~1", "/").replace("~0", "~") for step in text.split("/")[1:]]

    def __str__(self) -> str:
        return self.text or "the message itself"

    def get(self, document: Any) -> Any:
        """The value, or MISSING."""
        for step in self.steps:
            document = member(document, step)
        return document

    def value(self, document: Any) -> Any:
        """The value, or None."""
        return None if (found := self.get(document)) is MISSING else found

    def cut(self, text: bytes) -> bytes | None:
        """The value's own text. Parsing and writing it again would change long numbers."""
        for step in self.steps:
            if (found := member(members(text), step)) is MISSING:
                return None
            text = bytes(found)
        return text


def member(document: Any, step: str) -> Any:
    if isinstance(document, dict):
        return document.get(step, MISSING)
    if isinstance(document, list) and (index := as_index(step)) is not None:
        return document[index] if index < len(document) else MISSING
    return MISSING


def members(text: bytes) -> Any:
    """The text of each member of an object or a list; MISSING for anything else."""
    try:
        return _decode_members(text)
    except msgspec.ValidationError:
        return MISSING


def as_index(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else None


def position_reader(*names: Iterable[str]) -> Callable[[str], int | None]:
    """07 is the position 7, unless some of these names are codes with a leading zero too."""
    if any(map(_is_code, chain(*names))):
        return lambda name: None if _is_code(name) else as_index(name)
    return as_index


def _is_code(name: str) -> bool:
    return len(name) > 1 and name[0] == "0" and name.isdigit()


def is_number(value: Any) -> bool:
    return type(value) in (float, int)


def whole(value: Any) -> Any:
    """7.0 as 7, since some producers have only floats. Anything else is given back."""
    exact = type(value) is float and value.is_integer() and abs(value) < MAX_EXACT_FLOAT
    return int(value) if exact else value


class KeyDecoder(Protocol):
    def key(self, data: bytes, headers: Headers | None) -> Any: ...

    def whole_key(self, data: bytes, headers: Headers | None) -> Any: ...


class Location:
    """A pointer, `key`, `key:` and a pointer into the key, or `header:NAME`."""

    def __init__(self, text: str, keys: KeyDecoder = JSON_ONLY) -> None:
        self.text = text
        self.keys = keys
        self._header = text.removeprefix("header:") if text.startswith("header:") else None
        self.key_pointer = Pointer(text.removeprefix("key:")) if text.startswith("key:") else None
        self.pointer = None if text.startswith("key") or self._header else Pointer(text)

    def get(self, document: Any, key: bytes | None, headers: Headers | None) -> Any:
        """The value, or None. A header, or a whole key that is plain text, comes as bytes."""
        if self.pointer is not None:
            found = self.pointer.get(document)
        elif self._header is not None:
            found = header(headers, self._header)
        elif key is None:
            found = None
        elif self.key_pointer is not None:
            found = self.key_pointer.get(self.keys.key(key, headers))
        else:
            found = self.keys.whole_key(key, headers)
        return None if found is MISSING else found


def header(headers: Headers | None, name: str) -> bytes | None:
    """The last header of this name, as Kafka's own clients take it."""
    return dict(headers).get(name) if headers else None


class Forwarding:
    """All of the input or, under a policy's `forward`, only the fields that it names."""

    def __init__(self, forward: list[str] | None) -> None:
        self.is_everything = forward is None or "" in forward
        wanted = forward or []
        self._pointers = [
            Pointer(text)
            for text in wanted
            if not any(text.startswith(f"{outer}/") for outer in wanted)
        ]

    def keeps(self, field: str) -> bool:
        """Whether a routed message has all of this field. No key or header is in it."""
        if field[:1] not in ("", "/"):
            return False
        return self.is_everything or any(
            f"{field}/".startswith(f"{kept.text}/") for kept in self._pointers
        )

    def body(self, text: bytes) -> bytes:
        """Each field keeps its place and its text. One that is missing is left out."""
        if self.is_everything:
            return text
        body: dict[str, Any] = {}
        for pointer in self._pointers:
            if (found := pointer.cut(text)) is not None:
                parent = body
                for step in pointer.steps[:-1]:
                    parent = parent.setdefault(step, {})
                parent[pointer.steps[-1]] = orjson.Fragment(found)
        return orjson.dumps(body)
