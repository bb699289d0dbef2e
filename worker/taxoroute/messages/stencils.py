"""A fast path for maps of floats in Avro and Protobuf.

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


class Stencil:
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

    def floats(self, data: bytes, at: int) -> bytes | None:
        """Those of the map at this offset, in the order of the packing's keys, if it fits."""
        if at + self.size <= len(data):
            found = np.frombuffer(data, np.uint8, self.size, at)
            if (found & self._mask).tobytes() == self._blank:
                return found.take(self._cells).tobytes()
        return None


class Stencils(deque[Stencil]):
    """Those of one field's recent maps, the newest first."""

    def __init__(self) -> None:
        super().__init__(maxlen=_MOST_STENCILS)
        self._misses = 0

    def missed(self, keys: Iterable[str], stencil_of: Callable[[Iterable[str]], Stencil]) -> None:
        """It learns ever more seldom, so maps whose keys always differ pay little."""
        misses = self._misses = self._misses + 1
        is_due = misses.bit_count() == 1 or not misses % _MISSES_BETWEEN_LESSONS
        if is_due and sum(map(len, keys)) <= _MOST_CHARACTERS:
            self.appendleft(stencil_of(keys))


def varint(number: int) -> bytes:
    """Seven bits a byte, the lowest first."""
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)
