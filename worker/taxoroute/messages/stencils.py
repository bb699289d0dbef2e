"""A fast path for maps of floats in Avro and Protobuf, and for Protobuf's lists.

One model writes the same keys in the same order, so its maps differ only in their floats. A map
that equals a known one in all other bytes is read without a look at any key. Like the other fast
paths it only ever accepts.
"""

from collections import deque
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from taxoroute.messages.packed import Packing

_MOST_STENCILS = 6  # Each of a model's processes may have an order of its own.
_MOST_CHARACTERS = 100_000  # Of all keys together.
_MISSES_BETWEEN_LESSONS = 256


class ListStencil:
    """Of floats that lie side by side, after the bytes that give their number."""

    def __init__(self, packing: Packing, start: bytes) -> None:
        self.packing, self.start = packing, start
        self.size = len(start) + packing.count * packing.dtype.itemsize

    def floats(self, data: bytes, at: int) -> bytes | None:
        """`start` stands at this offset."""
        end = at + self.size
        return data[at + len(self.start) : end] if end <= len(data) else None


class MapStencil:
    def __init__(self, packing: Packing, before: Mapping[str, bytes], end: bytes = b"") -> None:
        """`before` has the bytes that precede each key's float, in the payload's order."""
        self.packing, self.start = packing, next(iter(before.values()))
        width = packing.dtype.itemsize
        self._blank = bytes(width).join([*before.values(), end])
        self.size = len(self._blank)
        ends = np.cumsum([len(each) + width for each in before.values()])
        starts = dict(zip(before, ends - width, strict=True))
        self._cells = np.add.outer([starts[key] for key in packing.keys], range(width)).ravel()
        self._mask = np.full(self.size, 0xFF, np.uint8)
        self._mask[self._cells] = 0
        self._scratch = bytearray(self.size)  # Making an array costs more than filling this one.
        self._view = np.frombuffer(self._scratch, np.uint8)

    def floats(self, data: bytes, at: int) -> bytes | None:
        """Those of the map at this offset, in the order of the packing's keys, if it fits."""
        if len(found := data[at : at + self.size]) < self.size:
            return None
        self._scratch[:] = found
        floats = self._view.take(self._cells).tobytes()
        self._view &= self._mask
        return floats if self._scratch == self._blank else None


Stencil = ListStencil | MapStencil


class Stencils(deque[Stencil]):
    """Those of one field's recent values, the newest first."""

    def __init__(self) -> None:
        super().__init__(maxlen=_MOST_STENCILS)
        self._misses = 0

    def missed(self, stencil_of: Callable[[], Stencil], keys: Iterable[str] = ()) -> None:
        """It learns ever more seldom, so maps whose keys always differ pay little."""
        misses = self._misses = self._misses + 1
        is_due = misses.bit_count() == 1 or not misses % _MISSES_BETWEEN_LESSONS
        if is_due and sum(map(len, keys)) <= _MOST_CHARACTERS:
            self.appendleft(stencil_of())


def varint(number: int) -> bytes:
    """Seven bits a byte, the lowest first."""
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)
