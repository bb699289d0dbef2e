"""Reads the outputs of one shape as columns, with no Python call for each of them."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import compress, repeat
from typing import Any

import msgspec
import orjson

from taxoroute.messages.encodings import JSON_ONLY, JsonValue, text_of
from taxoroute.messages.fields import Pointer, as_index
from taxoroute.messages.ids import MAX_ID_LENGTH, read_id
from taxoroute.messages.layout import (
    LISTS_OF_PREDICTIONS,
    Layout,
    Predictions,
    all_alike,
    is_batch_shape,
)
from taxoroute.messages.records import Records
from taxoroute.messages.score_forms import LISTS_OF_NAMES
from taxoroute.messages.shape import Shape
from taxoroute.messages.typed_fields import ID, NAME, Field, Steps, TypedFields, sifted, without
from taxoroute.messages.typed_pointers import TypedPointers
from taxoroute.messages.typed_scores import PackedVector, ScoreTable, Vector
from taxoroute.policy import DEFAULT_MODEL

_SCORES_AT_ONCE = 2048  # So many floats are packed and freed while they are in the cache.
_ANY_TEXT = Field(msgspec.Raw, msgspec.Raw(b"null"))
_NO_LIST = Field(str | float | bool | dict[str, msgspec.Raw] | None, None)


class _Columns(dict[str, Any]):
    """Those of the rows that still fit."""

    def drop(self, positions: list[int]) -> None:
        self.update({name: without(column, positions) for name, column in self.items()})

    def add(self, name: str, column: Sequence[Any], refused: list[int]) -> None:
        self.drop(refused)
        self[name] = column

    def of_rows(self, column: Sequence[Any]) -> Sequence[Any]:
        rows = self["rows"]
        return column if len(rows) == len(column) else list(map(column.__getitem__, rows))


class TypedReader:
    """Raises `ValueError` for a shape that no type describes."""

    def __init__(self, layout: Layout, shape: Shape) -> None:
        self._layout, self._form = layout, (form := shape.scores)
        self.has_own_ids, self.has_fixed_classes = shape.has_id, isinstance(form, Vector)
        wanted = _fields_beside_scores(layout, shape)
        fields = form.fields()
        count = len(fields) + len(wanted)
        if len(fields := fields | dict(wanted.values())) < count:
            raise ValueError("one field has two uses")
        lists = _lists_of_names(shape, fields)
        fields |= dict(lists.values())
        wanted |= {name: each for name, each in lists.items() if each[1].type is msgspec.Raw}
        self._typed = TypedFields(fields, form.whole_objects, _lone_lists(shape))
        self._readers = {name: self._typed.column(at) for name, (at, _) in wanted.items()}
        self._readers.pop("no id", None)
        pointers = layout.matcher.pointers
        self._pointers = TypedPointers(pointers, fields, form.whole_objects) if pointers else None
        self._pointed_names = [f"pointed {number}" for number in range(len(pointers))]
        self._with_pointers: TypedFields | None = None
        self._pointer_readers = {}
        if self._pointers and (added := self._pointers.fields):
            # They come last, so the other fields keep their attributes and their readers.
            typed = TypedFields(fields | added, form.whole_objects, _lone_lists(shape))
            self._with_pointers = typed
            self._pointer_readers = {at: typed.column(at) for at in added}
        self._step = 1 + _SCORES_AT_ONCE // max(form.floats_decoded, 1)

    def read(
        self,
        records: Records,
        values: Sequence[JsonValue],
        rows: Sequence[int],
        *,
        with_bodies: bool,
    ) -> tuple[Predictions, Sequence[int]]:
        """Give the predictions that have the shape, and the rows that do not."""
        columns = _Columns(rows=rows)
        if not isinstance(self._form, PackedVector):
            values = records.decoder.written_out(values)
        self._decode(columns, self._form.texts(columns.of_rows(values)))
        for name in [name for name in columns if name.startswith("shape")]:
            columns.drop([at for at, each in enumerate(columns[name]) if is_batch_shape(each)])
        for name in [name for name in columns if name.startswith("names")]:
            self._drop_other_orders(columns, name)
        self._add_models(columns, records)
        self._add_ids(columns, records)
        self._add_bodies(columns, values, with_bodies)
        while columns["rows"]:
            table = self._form.table(columns["scores"], columns.of_rows(values))
            if isinstance(table, ScoreTable):
                taken, ids, models, bodies = map(
                    columns.__getitem__, ("rows", "ids", "models", "bodies")
                )
                left = sorted(set(rows).difference(taken)) if len(taken) < len(rows) else []
                found = Predictions(taken, ids, models, bodies, *table)
                found.pointed = self._pointed(columns, values)
                return found, left
            columns.drop(table)
        return Predictions(), rows

    def _decode(self, columns: _Columns, texts: Sequence[Any]) -> None:
        found: dict[str, list[Any]] = {name: [] for name in ("scores", *self._readers)}
        unfit: list[int] = []
        with_pointers = self._with_pointers
        pointed: dict[Steps, list[Any]] = {at: [] for at in self._pointer_readers}
        for start in range(0, len(texts), self._step):
            part = texts[start : start + self._step]
            messages, refused = (with_pointers or self._typed).decode(part)
            if with_pointers and refused and self._typed.decode([part[at] for at in refused])[0]:
                # What overrides read must not decide whether an output is taken.
                with_pointers, (messages, refused) = None, self._typed.decode(part)
            if with_pointers:
                for at, read in self._pointer_readers.items():
                    pointed[at] += read(messages)
            unfit += map(start.__add__, refused)
            found["scores"] += self._form.take(self._typed, messages)
            for name, read in self._readers.items():
                found[name] += read(messages)
        columns.drop(unfit)
        columns.update(found)
        if with_pointers and self._pointers:
            columns.update(zip(self._pointed_names, self._pointers.follow(pointed), strict=True))

    def _pointed(self, columns: _Columns, values: Sequence[JsonValue]) -> list[list[Any]]:
        """What the overrides' pointers lead to."""
        if self._pointers is None:
            return []
        own: Sequence[Any] = columns.of_rows(values)
        if self._pointed_names[0] not in columns:
            return self._pointers.read_apart(list(map(text_of, own)))
        found = [columns[name] for name in self._pointed_names]
        if isinstance(self._form, PackedVector):
            self._pointers.unpack(found, own)
        return found

    def _drop_other_orders(self, columns: _Columns, name: str) -> None:
        texts, reader = list(map(bytes, columns.pop(name))), self._form.reader
        lists, unparsed = sifted(orjson.loads, distinct := list(set(texts)))
        odd = {distinct[at] for at in unparsed}
        odd.update(compress(without(distinct, unparsed), map(reader.is_other_order, lists)))
        if odd:
            columns.drop([at for at, text in enumerate(texts) if text in odd])

    def _add_models(self, columns: _Columns, records: Records) -> None:
        """Another model's scores may be in another order, or of another kind."""
        layout = self._layout
        if layout.model is None:
            columns["models"] = [DEFAULT_MODEL] * len(columns["rows"])
            return
        if "models" not in columns:
            outside = columns.of_rows(records.keys), columns.of_rows(records.headers)
            columns.add("models", *sifted(layout.model_name, repeat(None), *outside))
        names = columns["models"]
        distinct = names[:1] if all_alike(names) else set(names)
        if unlike := {n for n in distinct if layout.score_reader(n) is not self._form.reader}:
            columns.drop([at for at, name in enumerate(names) if name in unlike])

    def _add_ids(self, columns: _Columns, records: Records) -> None:
        if self.has_own_ids:
            return
        location, keys = self._layout.id, columns.of_rows(records.keys)
        if records.decoder is JSON_ONLY and (location.text == "key" or location.pointer):
            with suppress(TypeError, ValueError):
                ids = list(map(bytes.decode, keys))
                if all(ids) and max(map(len, ids)) <= MAX_ID_LENGTH:
                    columns["ids"] = ids
                    return
        headers = columns.of_rows(records.headers)
        columns.add("ids", *sifted(read_id, repeat(location), repeat(None), keys, headers))

    def _add_bodies(self, columns: _Columns, values: Sequence[JsonValue], wanted: bool) -> None:
        texts: Sequence[Any] = columns.of_rows(values)
        if isinstance(self._form, PackedVector):
            texts = list(map(text_of, texts)) if wanted else [b""] * len(texts)
        if self._layout.forwarding.is_everything or not wanted:
            columns["bodies"] = texts
        else:
            columns.add("bodies", *sifted(self._layout.forwarding.body, texts))


def _fields_beside_scores(layout: Layout, shape: Shape) -> dict[str, tuple[Steps, Field]]:
    """By the name of its column."""
    wanted: dict[str, tuple[Steps, Field]] = {}

    def want(name: str, pointer: Pointer | None, field: Field) -> None:
        steps = tuple(pointer.steps) if pointer else ()
        if pointer and not (shape.is_list and steps and as_index(steps[0]) is None):
            wanted[name] = steps, field

    if shape.has_id:
        want("ids", layout.id.pointer, Field(ID))
    else:
        want("no id", layout.id.pointer, Field(None, None))
    want("models", layout.model.pointer if layout.model else None, Field(NAME, DEFAULT_MODEL))
    for depth, step in enumerate(at := shape.scores.at):
        if step == "data":
            wanted[f"shape {depth}"] = (*at[:depth], "shape"), Field(list[int] | None, None)
    return wanted


def _lists_of_names(shape: Shape, taken: Collection[Steps]) -> dict[str, tuple[Steps, Field]]:
    """Where a message may contradict a vector's order. Those that the shape lacks are no lists."""
    form, parent = shape.scores, shape.scores.reader.names_beside
    if parent is None or not isinstance(form, Vector) or form.is_map:
        return {}
    wanted = {}
    for name in LISTS_OF_NAMES:
        at = (*parent.steps, name)
        if all(steps[: len(at)] != at for steps in taken):
            wanted[f"names {name}"] = at, (_ANY_TEXT if name in shape.lists_beside else _NO_LIST)
    return wanted


def _lone_lists(shape: Shape) -> list[Steps]:
    """The lists above the scores in which a second element could be a second prediction."""
    form, lone = shape.scores, []
    order_at = form.reader.order_at
    for depth in range(len(at := form.at)):
        name = at[depth - 1] if depth else None
        holds_objects = at[depth + 1 :] and as_index(at[depth + 1]) is None
        has_names = order_at and order_at.steps[:-1] == list(at[:-1]) and depth + 1 == len(at)
        has_names = has_names and getattr(form, "class_type", None) is str
        if name in LISTS_OF_PREDICTIONS or not (has_names or (name and holds_objects)):
            lone.append(at[:depth])
    return lone
