"""JSON whose long lists and maps of floats are still packed, as they came in Avro or Protobuf.

Writing a thousand floats as text and parsing them again costs more than all else in routing. So
they are written only if someone needs the text.
"""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray

from taxoroute.hierarchy.arrays import Floats

PackedFloats = NDArray[np.float32] | NDArray[np.float64]
SINGLE, DOUBLE = np.dtype("<f4"), np.dtype("<f8")

FENCE = b"\t"
"""Stands on both sides of a mark. orjson writes no white space, so it stands nowhere else."""

_FENCE = orjson.Fragment(FENCE)
_N = ord("n")  # Looking for a number is several times as quick as for bytes.
_CELLS_AT_ONCE = 16_384  # The work on so many stays in the processor's cache.
# By a float32's sign and exponent: 1 over the least power of ten that exceeds its spacing.
_SPACINGS = 2.0 ** (np.arange(512) % 256).clip(1) / 2.0**150
_SCALES = 10.0 ** -(np.floor(np.log10(_SPACINGS)) + 1)
_MOST_EXACT = 2.0**23  # From here on, a scale is a fraction that no double holds exactly.


@dataclass(frozen=True)
class Packing:
    """What the bytes of some floats stand for: a list, or the values of a map with these keys."""

    dtype: np.dtype[Any]
    count: int
    keys: tuple[str, ...] = ()

    def text(self, floats: bytes) -> bytes:
        text = to_list(np.ndarray(self.count, self.dtype, floats))
        if not self.keys:
            return text
        return text.replace(b",", b"%b")[1:-1].join((b"%b", b"}")) % self._before_numbers

    def matrix(self, rows: Iterable[bytes]) -> PackedFloats:
        return np.frombuffer(b"".join(rows), self.dtype).reshape(-1, self.count)

    @cached_property
    def _before_numbers(self) -> tuple[bytes, ...]:
        return tuple(orjson.dumps(dict.fromkeys(self.keys, _FENCE)).split(FENCE)[:-1])


packing_of = lru_cache(maxsize=16)(Packing)
"""Records that share one are compared by identity, and its keys are written once."""


class Packed(msgspec.Struct, gc=False):
    outline: bytes
    """Valid JSON, with a mark in the place of each list or map."""
    floats: dict[bytes, tuple[Packing, bytes]]
    """By mark."""

    def text(self) -> bytes:
        parts = self.outline.split(FENCE)
        for at in range(1, len(parts), 2):
            packing, floats = self.floats[parts[at]]
            parts[at] = packing.text(floats)
        return b"".join(parts)


def mark(number: int) -> bytes:
    """A number as orjson would never write it, so that no field's own value is taken for a mark."""
    return b"%dE0" % number


def to_list(numbers: PackedFloats) -> bytes:
    text = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)
    if _N in text:  # Of `null`, which orjson writes for an infinity too.
        return orjson.dumps(list(map(finite, numbers)), option=orjson.OPT_SERIALIZE_NUMPY)
    return text


def finite(number: Any) -> Any:
    """An infinity is the largest number, so the logarithm of zero still means no probability."""
    return math.copysign(sys.float_info.max, number) if math.isinf(number) else number


def as_written(matrix: PackedFloats) -> Floats:
    """The doubles that parsing `to_list` would give: a 32-bit 0.7 is 0.7, and not 0.699999988.

    Numbers under 1e-14 may differ from those in their last bit.
    """
    if matrix.dtype == np.float64:
        return matrix.astype(np.float64, copy=False)
    singles, doubles = matrix.ravel(), np.empty(matrix.size)
    with np.errstate(over="ignore"):
        for start in range(0, matrix.size, _CELLS_AT_ONCE):
            part = slice(start, start + _CELLS_AT_ONCE)
            _write_shortest(singles[part], doubles[part])
    if singles.max() >= _MOST_EXACT or singles.min() <= -_MOST_EXACT:
        large = np.abs(singles) >= _MOST_EXACT
        doubles[large] = orjson.loads(to_list(singles[large]))
    return doubles.reshape(matrix.shape)


def _write_shortest(singles: PackedFloats, doubles: Floats) -> None:
    """At most one multiple of the next larger power of ten rounds to a float.

    If there is one, it is the shortest decimal. Else the nearest multiple of a tenth of it is.
    """
    scales, wide = _SCALES.take(singles.view(np.uint32) >> 23), singles.astype(np.float64)
    _round(wide, scales, doubles)
    scales *= (1 + 9 * (doubles.astype(np.float32) != singles).view(np.uint8)).astype(np.float64)
    _round(wide, scales, doubles)


def _round(numbers: Floats, scales: Floats, rounded: Floats) -> None:
    np.rint(np.multiply(numbers, scales, out=rounded), out=rounded)
    rounded /= scales
