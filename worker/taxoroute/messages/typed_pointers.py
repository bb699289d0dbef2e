"""The fields that overrides read, on the fast path. Any of them may be missing, or of any type."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

import msgspec

from taxoroute.messages.encodings import parse_value
from taxoroute.messages.fields import MISSING, Pointer, as_index, member
from taxoroute.messages.packed import Packed
from taxoroute.messages.rejects import BadMessageError
from taxoroute.messages.typed_fields import Field, Steps

_NO_OBJECT = str | int | float | bool | list[Any] | None
_ESCAPED = re.compile(r'["\\\x00-\x1f]')  # msgspec takes no such name for a field.
_MOST_TYPED_STEPS = 8


class _Beneath:
    """A type for a value that pointers go on from, and the way to each one's end."""

    def __init__(self, rests: Collection[Steps], depth: int = 0) -> None:
        self._inner: dict[str, tuple[str, _Beneath]] = {}
        self.type: Any = Any
        if depth < _MOST_TYPED_STEPS and all(rest and _is_name(rest[0]) for rest in rests):
            for number, step in enumerate(dict.fromkeys(rest[0] for rest in rests)):
                own = [rest[1:] for rest in rests if rest[0] == step]
                self._inner[step] = f"_{number}", _Beneath(own, depth + 1)
            members = [(name, inner.type, None) for name, inner in self._inner.values()]
            rename = {name: step for step, (name, _) in self._inner.items()}
            self.type = msgspec.defstruct("Pointed", members, rename=rename, gc=False) | _NO_OBJECT

    def follow(self, values: Iterable[Any], rest: Steps) -> Iterable[Any]:
        if self._inner:
            name, inner = self._inner[rest[0]]
            return inner.follow(map(getattr, values, repeat(name), repeat(None)), rest[1:])
        for step in rest:
            values = map(member, values, repeat(step))
        return (None if each is MISSING else each for each in values) if rest else values


class TypedPointers:
    """Reads them in the pass that reads the scores, where `fields` leave room, and else apart."""

    def __init__(
        self,
        pointers: Sequence[Pointer],
        fields: Collection[Steps],
        whole_objects: Collection[Steps],
    ) -> None:
        self._pointers = pointers
        self._steps = [tuple(each.steps) for each in pointers]
        self._whole = _Beneath(self._steps)
        self._decode_apart = msgspec.json.Decoder(self._whole.type).decode
        starts = [_branch(steps, fields, whole_objects) for steps in self._steps]
        self._starts = starts if all(starts) else []
        rests: dict[Steps, list[Steps]] = {}
        for start, steps in zip(self._starts, self._steps, strict=False):
            rests.setdefault(start, []).append(steps[len(start) :])
        self._beneath = {start: _Beneath(own) for start, own in rests.items()}
        self.fields = {start: Field(each.type, None) for start, each in self._beneath.items()}
        """What to add to the decoder of the scores. Nothing, if they must be read apart."""

    def follow(self, decoded: Mapping[Steps, Sequence[Any]]) -> list[list[Any]]:
        """From a column for each of `fields`, one for each pointer."""
        return [
            list(self._beneath[start].follow(decoded[start], steps[len(start) :]))
            for start, steps in zip(self._starts, self._steps, strict=True)
        ]

    def unpack(self, columns: list[list[Any]], values: Sequence[Packed]) -> None:
        """In an outline, what is packed beside the scores reads as a small float. Mend those."""
        rows = [row for row, value in enumerate(values) if len(value.floats) > 1]
        for column, pointer in zip(columns, self._pointers, strict=True):
            for row in rows:
                found, packed = column[row], values[row]
                is_mark = type(found) is float and found in range(len(packed.floats))
                if is_mark or _may_enter(pointer, packed):
                    column[row] = _cut_out(pointer, packed.text())

    def read_apart(self, texts: Sequence[bytes]) -> list[list[Any]]:
        try:
            messages = list(map(self._decode_apart, texts))
        except (ValueError, RecursionError):
            return [list(map(_cut_out, repeat(each), texts)) for each in self._pointers]
        return [list(self._whole.follow(messages, steps)) for steps in self._steps]


def _may_enter(pointer: Pointer, value: Packed) -> bool:
    last = pointer.steps[-1] if pointer.steps else ""
    return as_index(last) is not None or any(last in each.keys for each, _ in value.floats.values())


def _is_name(step: str) -> bool:
    return as_index(step) is None and not _ESCAPED.search(step)


def _branch(steps: Steps, fields: Collection[Steps], whole_objects: Collection[Steps]) -> Steps:
    """A pointer's steps until it leaves the way to `fields`. Empty if none can be added there."""
    for depth, step in enumerate(steps):
        at = steps[:depth]
        if at in fields or at in whole_objects:
            break
        taken = {field[depth] for field in fields if field[:depth] == at}
        if step not in taken:
            is_object = None in map(as_index, taken)
            return (*at, step) if is_object and _is_name(step) else ()
    return ()


def _cut_out(pointer: Pointer, text: bytes) -> Any:
    """As the general reader has it. What even that cannot read is missing."""
    with suppress(BadMessageError, ValueError, RecursionError):
        return parse_value(pointer.cut(text), None)[0]
    return None
