"""The forms of scores as msgspec types, and the way from a batch of each to NumPy.

A form is a value, so a decoder is compiled only once for it. What its classes mean is never worked
out here: `ScoreReader` says that, of a sample or of one name at a time.
"""

import struct
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat, starmap
from operator import attrgetter, contains, itemgetter
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import astuple

from taxoroute.hierarchy import Scores
from taxoroute.hierarchy.arrays import Floats, Ints
from taxoroute.hierarchy.scores import Runs, floats_of, nodes_of, stack_runs
from taxoroute.messages.packed import Packed, Packing, as_written
from taxoroute.messages.score_forms import ScoreReader
from taxoroute.messages.spellings import Spellings
from taxoroute.messages.typed_fields import INTEGER, Field, Steps, TypedFields

_NOT_EMPTY = msgspec.Meta(min_length=1)
_NO_NUMBER = str | bool | list[Any] | dict[str, Any] | None


class ScoreTable(NamedTuple):
    """The scores of a batch, by row and as matrices."""

    classes: Sequence[Collection[str]]
    values: Sequence[Collection[object]] | Floats
    matrices: list[tuple[Ints, Scores]]


@dataclass(frozen=True)
class Form(ABC):
    reader: ScoreReader

    @property
    def at(self) -> Steps:
        return tuple(self.reader.at.steps)

    @property
    def whole_objects(self) -> list[Steps]:
        return []

    @property
    def floats_decoded(self) -> int:
        """For each message, of those that `take` frees again."""
        return 0

    @abstractmethod
    def fields(self) -> dict[Steps, Field]: ...

    def texts(self, values: Sequence[Any]) -> Sequence[Any]:
        return values

    def take(self, typed: TypedFields, messages: list[Any]) -> Iterable[Any]:
        """What to keep of each message."""
        return typed.column(self.at)(messages)

    @abstractmethod
    def table(self, taken: Sequence[Any], values: Sequence[Any]) -> ScoreTable | list[int]:
        """The table, or else the positions of some rows that only `Layout` can judge."""


@dataclass(frozen=True)
class Vector(Form):
    """Numbers in the order of `classes`."""

    classes: tuple[str, ...]

    @property
    def is_map(self) -> bool:
        return False

    @property
    def floats_decoded(self) -> int:
        return len(self.classes)

    def fields(self) -> dict[Steps, Field]:
        exactly = msgspec.Meta(min_length=len(self.classes), max_length=len(self.classes))
        return {self.at: Field(Annotated[tuple[float, ...], exactly])}

    def take(self, typed: TypedFields, messages: list[Any]) -> Iterable[bytes]:
        return self._packed(typed.column(self.at)(messages))

    def table(self, taken: Sequence[Any], values: Sequence[Any]) -> ScoreTable | list[int]:
        return self._of_matrix(np.frombuffer(b"".join(taken)).reshape(len(taken), -1))

    @cached_property
    def _nodes(self) -> Ints:
        return nodes_of(self.classes, self.reader.names)

    def _packed(self, rows: Iterable[tuple[float, ...]]) -> Iterable[bytes]:
        return starmap(struct.Struct(f"{len(self.classes)}d").pack, rows)

    def _of_matrix(self, matrix: Floats) -> ScoreTable:
        scores = Scores(matrix, self._nodes)
        return ScoreTable([self.classes] * len(matrix), matrix, [(np.arange(len(matrix)), scores)])


@dataclass(frozen=True)
class FixedMap(Vector):
    """A map that always has the same keys. It is decoded without a dict, in half the time."""

    keys: tuple[str, ...]
    others: tuple[str, ...]
    """Fields beside flat scores, which are no scores while they are no numbers."""
    is_flat: bool

    @property
    def is_map(self) -> bool:
        return True

    @property
    def whole_objects(self) -> list[Steps]:
        return [self.at]

    def fields(self) -> dict[Steps, Field]:
        scores = {(*self.at, key): Field(float) for key in self.keys}
        return scores | {(*self.at, key): Field(_NO_NUMBER) for key in self.others}

    def take(self, typed: TypedFields, messages: list[Any]) -> Iterable[bytes]:
        rows = map(astuple, typed.column(self.at)(messages))
        return self._packed(map(itemgetter(slice(len(self.keys))), rows) if self.is_flat else rows)


@dataclass(frozen=True)
class MarkedVector(Vector):
    """The decoder sees only a mark in the place of the numbers, which `table` fetches."""

    @property
    def floats_decoded(self) -> int:
        return 0

    def fields(self) -> dict[Steps, Field]:
        return {self.at: Field(msgspec.Raw)}

    def take(self, typed: TypedFields, messages: list[Any]) -> Iterable[bytes]:
        return map(bytes, typed.column(self.at)(messages))


@dataclass(frozen=True)
class PackedVector(MarkedVector):
    """Floats from Avro or Protobuf, which never become text or Python objects."""

    packing: Packing

    @property
    def is_map(self) -> bool:
        return bool(self.packing.keys)

    def texts(self, values: Sequence[Any]) -> Sequence[Any]:
        return [each.outline if type(each) is Packed else None for each in values]

    def table(self, taken: Sequence[Any], values: Sequence[Any]) -> ScoreTable | list[int]:
        found = map(dict.get, map(attrgetter("floats"), values), taken, repeat((None, b"")))
        packings, rows = zip(*found, strict=True)
        if packings.count(packings[0]) < len(packings) or packings[0] != self.packing:
            return [at for at, each in enumerate(packings) if each != self.packing]
        matrix = self.packing.matrix(rows)
        if odd := np.flatnonzero(~np.isfinite(matrix).all(axis=1)).tolist():
            return odd
        return self._of_matrix(as_written(matrix))


@dataclass(frozen=True)
class _Named(Form):
    """Each output names its own classes, as the best few do."""

    spellings: Spellings | None
    """None where each class is written as it is meant."""
    class_type: type[str] | type[int]

    @property
    def _name(self) -> Any:
        return INTEGER if self.class_type is int else str

    def _of_runs(
        self, widths: Ints, written: list[Any], numbers: list[float], *, may_repeat: bool = True
    ) -> ScoreTable | list[int]:
        row_of = np.repeat(np.arange(len(widths)), widths)
        names: list[Any] = written
        if self.spellings and None in (names := self.spellings.meanings(written)):
            return [row_of[at] for at, name in enumerate(names) if name is None]
        if (needed := self.reader.needed_width) and (widths != needed).any():
            return np.flatnonzero(widths != needed).tolist()
        classes, nodes = Runs(names, widths), nodes_of(names, self.reader.names)
        if may_repeat:
            cells = np.sort(row_of * (stride := self.reader.names.tree.size + 1) + nodes + 1)
            suspects = set((cells[1:][cells[1:] == cells[:-1]] // stride).tolist())
            if twice := [row for row in suspects if len(set(classes[row])) < widths[row]]:
                return twice
        return ScoreTable(
            classes, Runs(numbers, widths), stack_runs(widths, nodes, floats_of(numbers))
        )


@dataclass(frozen=True)
class AnyMap(_Named):
    def fields(self) -> dict[Steps, Field]:
        return {self.at: Field(Annotated[dict[str, float], _NOT_EMPTY])}

    def table(self, taken: Sequence[Any], values: Sequence[Any]) -> ScoreTable | list[int]:
        class_field = self.reader.spec.class_field  # Perhaps one class's index, and its score.
        if any(map(contains, taken, repeat(class_field))):
            return [at for at, scores in enumerate(taken) if class_field in scores]
        numbers = _joined(map(dict.values, taken))
        return self._of_runs(_widths(taken), _joined(taken), numbers, may_repeat=False)


@dataclass(frozen=True)
class Entries(_Named):
    """A list of objects, or of pairs, with a class and a score each."""

    are_pairs: bool
    absent: tuple[str, ...]
    """Fields with which an entry may be a prediction, which only `Layout` can judge."""

    def fields(self) -> dict[Steps, Field]:
        spec, pairs = self.reader.spec, self.are_pairs
        absent = {f"_{number}": field for number, field in enumerate(self.absent)}
        entry: Any = msgspec.defstruct(
            "Entry",
            [("name", self._name), ("score", float), *((name, None, None) for name in absent)],
            rename={"name": spec.class_field, "score": spec.score_field, **absent},
            array_like=pairs,
            forbid_unknown_fields=pairs,
            gc=False,
        )
        return {self.at: Field(Annotated[list[entry], _NOT_EMPTY])}

    def table(self, taken: Sequence[Any], values: Sequence[Any]) -> ScoreTable | list[int]:
        entries = _joined(taken)
        names, numbers = [each.name for each in entries], [each.score for each in entries]
        return self._of_runs(_widths(taken), names, numbers)


@dataclass(frozen=True)
class OneObject(_Named):
    """The best class alone. `others` are the object's further fields, of which none is a class."""

    others: tuple[str, ...]

    @property
    def whole_objects(self) -> list[Steps]:
        return [self.at]

    def fields(self) -> dict[Steps, Field]:
        spec = self.reader.spec
        own = {spec.class_field: Field(self._name), spec.score_field: Field(float)}
        own |= dict.fromkeys(self.others, Field(msgspec.Raw, None))
        return {(*self.at, key): field for key, field in own.items()}

    def take(self, typed: TypedFields, messages: list[Any]) -> Iterable[Any]:
        return map(attrgetter("_0", "_1"), typed.column(self.at)(messages))

    def table(self, taken: Sequence[Any], values: Sequence[Any]) -> ScoreTable | list[int]:
        names, numbers = map(list, zip(*taken, strict=True))
        return self._of_runs(np.ones(len(taken), np.intp), names, numbers, may_repeat=False)


@dataclass(frozen=True)
class TwoLists(_Named):
    """Numbers, and elsewhere in the message their classes."""

    classes_at: Steps

    def fields(self) -> dict[Steps, Field]:
        name: Any = self._name
        numbers = Annotated[list[float], _NOT_EMPTY]
        return {self.at: Field(numbers), self.classes_at: Field(list[name])}

    def take(self, typed: TypedFields, messages: list[Any]) -> Iterable[Any]:
        return zip(*(typed.column(at)(messages) for at in (self.classes_at, self.at)), strict=True)

    def table(self, taken: Sequence[Any], values: Sequence[Any]) -> ScoreTable | list[int]:
        names, numbers = zip(*taken, strict=True)
        if uneven := np.flatnonzero((widths := _widths(numbers)) != _widths(names)).tolist():
            return uneven
        return self._of_runs(widths, _joined(names), _joined(numbers))


def _widths(rows: Sequence[Collection[Any]]) -> Ints:
    return np.fromiter(map(len, rows), np.intp, len(rows))


def _joined(rows: Iterable[Iterable[Any]]) -> list[Any]:
    return list(chain.from_iterable(rows))
