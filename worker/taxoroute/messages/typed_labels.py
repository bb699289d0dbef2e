"""The fields of a batch of labels, as columns. What does not fit is left to the general reader."""

from collections.abc import Sequence
from typing import Self

from taxoroute.messages.fields import Location, Pointer
from taxoroute.messages.ids import id_texts
from taxoroute.messages.records import Records
from taxoroute.messages.typed_fields import ID, INTEGER, Field, Steps, TypedFields, without


class TypedLabels:
    def __init__(self, id_: Steps, label: Steps, source: Steps) -> None:
        fields = {
            id_: Field(ID),
            label: Field(str | INTEGER | None),
            source: Field(str | None, None),
        }
        self._typed = TypedFields(fields)
        self._id, self._label, self._source = map(self._typed.column, fields)

    @classmethod
    def at(cls, id_: Location, label: Pointer, source: Location) -> Self | None:
        """None unless all three are different fields of the value."""
        if not (id_.pointer and source.pointer):
            return None
        try:
            return cls(*(tuple(each.steps) for each in (id_.pointer, label, source.pointer)))
        except ValueError:
            return None

    def read(
        self, records: Records
    ) -> tuple[Sequence[int], list[str], list[str | int | None], list[str | None]]:
        """The rows that fit, and each one's id, class and source."""
        texts = records.decoder.json_values(records.values, records.headers)
        found, unfit = self._typed.decode(texts)
        rows, ids = without(range(len(texts)), unfit), id_texts(list(self._id(found)))
        return rows, ids, list(self._label(found)), list(self._source(found))
