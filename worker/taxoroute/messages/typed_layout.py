"""The fast path: a batch is read by a typed decoder that is compiled for its form.

The decoders check the form while they parse, and only ever accept. Whatever they do not take is
left to `Layout`, which reads it or explains it, so both give the same result.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any

import msgspec

from taxoroute.messages.encodings import JsonValue
from taxoroute.messages.ids import id_text
from taxoroute.messages.layout import Layout, Predictions
from taxoroute.messages.records import Records
from taxoroute.messages.shape import Shape, shape_of
from taxoroute.messages.typed_fields import Field, TypedFields, without
from taxoroute.messages.typed_reader import TypedReader

_MOST_SHAPES_IN_A_BATCH = 4
_ELEMENTS = Field(Annotated[list[msgspec.Raw], msgspec.Meta(min_length=1)])


class TypedLayout:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._compiled = lru_cache(maxsize=16)(self._compile)
        self._usual: TypedReader | None = None

    def read(
        self, records: Records, values: Sequence[JsonValue], *, with_bodies: bool
    ) -> tuple[list[Predictions], Sequence[int]]:
        """Give the predictions of each shape, and the rows that are left."""
        every_row = range(len(values))
        requests = self._layout.requests_among(records)
        rows = without(every_row, requests)
        if self._layout.each is None:
            found, left = self._read_shapes(records, values, rows, with_bodies)
        else:
            found, left = self._read_elements(records, values, rows)
        return found, sorted([*left, *requests])

    def _read_shapes(
        self, records: Records, values: Sequence[JsonValue], rows: Sequence[int], with_bodies: bool
    ) -> tuple[list[Predictions], Sequence[int]]:
        found = []
        reader, self._usual = self._usual, None
        for attempt in range(_MOST_SHAPES_IN_A_BATCH):
            if not rows or not (reader := reader or self._reader(records, values, rows, attempt)):
                continue
            predictions, rows = reader.read(records, values, rows, with_bodies=with_bodies)
            found += [predictions] if predictions.rows else []
            if reader.has_fixed_classes and len(predictions.rows) > len(values) / 2:
                self._usual = reader  # Wide samples would cost as much as a small batch.
            reader = None
        return found, rows

    def _read_elements(
        self, records: Records, values: Sequence[JsonValue], rows: Sequence[int]
    ) -> tuple[list[Predictions], Sequence[int]]:
        """Under `input.each`. A record is taken only if all of its elements have one shape."""
        assert self._layout.each is not None
        at = tuple(self._layout.each.steps)
        if not rows or not (outer := _list_decoder(at)):
            return [], rows
        messages, refused = outer.decode(records.decoder.written_out([values[row] for row in rows]))
        lists = dict(zip(without(rows, refused), outer.column(at)(messages), strict=True))
        places = [(row, index) for row, each in lists.items() for index in range(len(each))]
        texts: list[Any] = [bytes(text) for each in lists.values() for text in each]
        keys = [records.keys[row] for row, _ in places]
        headers = [records.headers[row] for row, _ in places]
        elements, everyone = Records(texts, keys, headers, records.decoder), range(len(texts))
        if not texts or not (reader := self._reader(elements, texts, everyone, 0)):
            return [], rows
        found, left = reader.read(elements, texts, everyone, with_bodies=True)
        if spoilt := {places[each][0] for each in left}:
            sound = [each for each in everyone if places[each][0] not in spoilt]
            found, _ = reader.read(elements, texts, sound, with_bodies=True)
        if not reader.has_own_ids:  # The record's id is all of theirs.
            found.ids = [
                f"{id_text(id_)}:{index}" if len(lists[row]) > 1 else id_
                for id_, (row, index) in zip(
                    found.ids, map(places.__getitem__, found.rows), strict=True
                )
            ]
        found.rows = [places[each][0] for each in found.rows]
        return [found] if found.rows else [], [*(rows[each] for each in refused), *spoilt]

    def _reader(
        self, records: Records, values: Sequence[JsonValue], rows: Sequence[int], attempt: int
    ) -> TypedReader | None:
        """Each attempt samples other rows, in case the first were bad."""
        count = len(rows)
        samples = dict.fromkeys(rows[(attempt + part * count // 3) % count] for part in range(3))
        shape = shape_of(self._layout, records, values, list(samples))
        return shape and self._compiled(shape)

    def _compile(self, shape: Shape) -> TypedReader | None:
        with suppress(ValueError):  # As for a field name that JSON would escape.
            return TypedReader(self._layout, shape)
        return None


@lru_cache(maxsize=4)
def _list_decoder(at: tuple[str, ...]) -> TypedFields | None:
    with suppress(ValueError):
        return TypedFields({at: _ELEMENTS})
    return None
