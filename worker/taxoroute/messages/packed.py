"""JSON whose long lists of floats are still packed, as they came in Avro or Protobuf.

Writing a thousand floats as text and parsing them again costs more than all else in routing. So
they are written only if someone needs the text.
"""

import math
import sys
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from taxoroute.hierarchy.arrays import Floats

PackedFloats = NDArray[np.float32] | NDArray[np.float64]

FENCE = b"\t"
"""Stands on both sides of a mark. orjson writes no white space, so it stands nowhere else."""

_CELLS_AT_ONCE = 8192  # The work on so many stays in the processor's cache.
# By a float32's sign and exponent: 1 over the least power of ten that exceeds its spacing.
_SPACINGS = 2.0 ** (np.arange(512) % 256).clip(1) / 2.0**150
_SCALES = 10.0 ** -(np.floor(np.log10(_SPACINGS)) + 1)
_MOST_EXACT = 2.0**23  # From here on, a scale is a fraction that no double holds exactly.


class Packed(NamedTuple):
    outline: bytes
    """Valid JSON, with a mark in the place of each list."""
    arrays: dict[bytes, PackedFloats]
    """By mark."""

    def text(self) -> bytes:
        parts = self.outline.split(FENCE)
        parts[1::2] = (to_list(self.arrays[mark]) for mark in parts[1::2])
        return b"".join(parts)


def mark(number: int) -> bytes:
    """A number as orjson would never write it, so that no field's own value is taken for a mark."""
    return b"%dE0" % number


def to_list(numbers: PackedFloats) -> bytes:
    values: Any = numbers if np.isfinite(numbers).all() else list(map(finite, numbers))
    return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)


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
    coarse = np.rint(wide * scales) / scales
    scales *= 1 + 9 * (coarse.astype(np.float32) != singles).view(np.uint8)
    np.divide(np.rint(wide * scales), scales, out=doubles)
