"""A msgspec decoder for just the fields that some pointers name. It skips all else."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec

from taxoroute.messages.encodings import MAX_MESSAGE_BYTES
from taxoroute.messages.fields import as_index
from taxoroute.messages.ids import MAX_ID_LENGTH
from taxoroute.messages.rejects import BadMessageError

Steps = tuple[str, ...]
"""Those of a pointer."""

NAME = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID_LENGTH)]
INTEGER = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
ID = NAME | INTEGER

_T = TypeVar("_T")
# ValueError covers msgspec's errors and bad UTF-8, and TypeError is a value without text.
_REFUSALS = (BadMessageError, TypeError, ValueError, RecursionError)
_MOST_SKIPPED_ELEMENTS = 100


class Field(NamedTuple):
    type: Any
    default: Any = msgspec.NODEFAULT


class TypedFields:
    """Raises `ValueError` if no one type can have all these fields.

    A step that is a number goes into a list, unless it is a field of one of the `whole_objects`.
    Those have no other fields, and `lone_lists` have one element.
    """

    def __init__(
        self,
        fields: Mapping[Steps, Field],
        whole_objects: Collection[Steps] = (),
        lone_lists: Collection[Steps] = (),
    ) -> None:
        self._whole_objects, self._lone_lists = whole_objects, lone_lists
        self._attributes: dict[Steps, Steps] = {(): ()}
        self._decode = msgspec.json.Decoder(self._field((), list(fields.items())).type).decode

    def decode(self, texts: Sequence[Any]) -> tuple[list[Any], list[int]]:
        """The messages, and the positions of the texts that are left out for not fitting."""
        with suppress(TypeError):
            if (
                texts
                and all(map(bytes.isascii, texts))
                and max(set(map(len, texts))) <= MAX_MESSAGE_BYTES
            ):
                return sifted(self._decode, texts)
        return sifted(self._check_and_decode, texts)

    def column(self, steps: Steps) -> Callable[[Iterable[Any]], Iterable[Any]]:
        """From messages to their values at a field, or at an object or a list above one."""
        if not steps:
            return iter
        value_of = attrgetter(".".join(self._attributes[steps]))
        return lambda messages: map(value_of, messages)

    def _check_and_decode(self, text: bytes) -> Any:
        """Other fields are skipped unchecked, yet they are copied into the routed message."""
        if len(text) > MAX_MESSAGE_BYTES:
            raise ValueError
        bytes.decode(text)
        return self._decode(text)

    def _field(self, at: Steps, beneath: list[tuple[Steps, Field]]) -> Field:
        if any(steps == at for steps, _ in beneath):
            [(_, field)] = beneath
            return field
        by_step: dict[str, list[tuple[Steps, Field]]] = {}
        for steps, field in beneath:
            by_step.setdefault(steps[len(at)], []).append((steps, field))
        is_list = at not in self._whole_objects and None not in map(as_index, by_step)
        members: dict[str, Any] = {}
        for number, step in enumerate(self._elements(at, by_step) if is_list else by_step):
            self._attributes[*at, step] = (*self._attributes[at], f"_{number}")
            inner = self._field((*at, step), by_step[step]) if step in by_step else Field(Any)
            members[step] = (f"_{number}", *(inner[:1] if is_list else inner))
        return Field(
            msgspec.defstruct(
                "Fields",
                list(members.values()),
                rename={name: step for step, (name, *_) in members.items()},
                array_like=is_list,
                forbid_unknown_fields=at in (self._lone_lists if is_list else self._whole_objects),
                kw_only=True,
                gc=False,
            )
        )

    def _elements(self, at: Steps, wanted: Collection[str]) -> list[str]:
        most = 0 if at in self._lone_lists else _MOST_SKIPPED_ELEMENTS
        steps = list(map(str, range(min(max(map(int, wanted)), most) + 1)))
        if not set(wanted) <= set(steps):
            raise ValueError("a list is too long")
        return steps


def sifted(read: Callable[..., _T], *columns: Iterable[Any]) -> tuple[list[_T], list[int]]:
    """What `read` makes of each row, and the positions of the rows that it refuses."""
    found: list[_T] = []
    refused: list[int] = []
    remaining = map(read, *columns)
    while True:
        try:
            found.extend(remaining)  # After a refusal, it goes on from the next row.
        except _REFUSALS:
            refused.append(len(found) + len(refused))
        else:
            return found, refused


def without(column: Sequence[_T], positions: Collection[int]) -> Sequence[_T]:
    if not positions:
        return column
    gone = set(positions)
    return [each for at, each in enumerate(column) if at not in gone]
