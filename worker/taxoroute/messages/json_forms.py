"""The forms in JSON of what Avro and Protobuf have and JSON lacks. docs/encodings.md lists them."""

import base64
import math
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import orjson

from taxoroute.messages.encodings import MAX_MESSAGE_BYTES
from taxoroute.messages.packed import FENCE, Packed, PackedFloats, finite, mark, to_list
from taxoroute.messages.rejects import BadMessageError, Reason

_EPOCH = datetime(1970, 1, 1)
_MOST_DECIMAL_BYTES = 128  # About 300 digits, past which no double holds it.
_MOST_SCALE = 300
_LEAST_PACKED = 32  # A shorter list is read as fast from its text.


class Room:
    """What is left of the size limit while one value is read.

    A byte or two of payload can stand for an object with many fields. Counting their names on the
    way stops such a value before it fills the memory.
    """

    def __init__(self) -> None:
        self.renew()

    def renew(self) -> None:
        self._left = MAX_MESSAGE_BYTES

    def take(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise BadMessageError(
                Reason.TOO_LARGE,
                f"as JSON, the record is over the limit of {MAX_MESSAGE_BYTES:,} bytes. "
                "Send a link in place of large content",
            )


def least_size(names: Iterable[str]) -> int:
    """Of an object with these fields."""
    return 1 + sum(len(name) + len('"":0,') for name in names)


class _Unwritten:
    __slots__ = ("numbers",)

    def __init__(self, numbers: PackedFloats) -> None:
        self.numbers = numbers


def to_json(value: Any) -> bytes | Packed:
    """Bytes become base64, and NaN becomes null. Raises `TypeError` if nested too deeply."""
    arrays: dict[bytes, PackedFloats] = {}

    def other_form(found: Any) -> Any:
        if type(found) is not _Unwritten:
            return base64.b64encode(found).decode()
        arrays[own := mark(len(arrays))] = found.numbers
        return orjson.Fragment(FENCE + own + FENCE)

    text = orjson.dumps(value, default=other_form, option=orjson.OPT_SERIALIZE_NUMPY)
    return Packed(_compact(text), arrays) if arrays else _compact(text)


def _compact(text: bytes) -> bytes:
    """orjson keeps many times the room that it has used."""
    return bytes(memoryview(text))


def single(number: float) -> Any:
    """Written in the fewest digits: widened, 0.7 would be 0.699999988 and miss its threshold."""
    return np.float32(number) if math.isfinite(number) else finite(number)


def float_list(numbers: PackedFloats) -> Any:
    if len(numbers) >= _LEAST_PACKED:
        return _Unwritten(numbers)
    return orjson.Fragment(_compact(to_list(numbers)))


def float_map(keys: Iterable[str], numbers: PackedFloats) -> dict[str, Any]:
    """orjson writes a whole array far faster than each of its numbers."""
    return dict(zip(keys, orjson.loads(to_list(numbers)), strict=True))


def decimal(unscaled: bytes, scale: int, room: Room) -> orjson.Fragment:
    """A number with all of its digits."""
    if len(unscaled) > _MOST_DECIMAL_BYTES or abs(scale) > _MOST_SCALE:
        raise ValueError("a decimal has over 300 digits")
    room.take(abs(scale))
    number = int.from_bytes(unscaled, signed=True)
    if scale <= 0:
        return orjson.Fragment(str(number * 10**-scale))
    whole, fraction = divmod(abs(number), 10**scale)
    return orjson.Fragment(f"{'-' * (number < 0)}{whole}.{fraction:0{scale}}")


def timestamp(ticks: int, digits: int, zone: str = "Z") -> str | None:
    """RFC 3339, from ticks of 10^-digits seconds. None outside its years, 1 to 9999."""
    seconds, fraction = divmod(ticks, 10**digits)
    try:
        return f"{(_EPOCH + timedelta(seconds=seconds)).isoformat()}.{fraction:0{digits}}{zone}"
    except OverflowError:
        return None
