"""The forms in JSON of what Avro and Protobuf have and JSON lacks. docs/encodings.md lists them."""

import base64
import math
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

import numpy as np
import orjson

from taxoroute.messages.encodings import MAX_MESSAGE_BYTES
from taxoroute.messages.packed import FENCE, Packed, Packing, finite, mark
from taxoroute.messages.rejects import BadMessageError, Reason

_EPOCH = datetime(1970, 1, 1)
_MOST_DECIMAL_BYTES = 128  # About 300 digits, past which no double holds it.
_MOST_SCALE = 300
LEAST_PACKED = 32  # A shorter list or map is read as fast from its text.


def least_size(names: Iterable[str]) -> int:
    """Of an object with these fields."""
    return 1 + sum(len(name) + len('"":0,') for name in names)


class Writer:
    """Makes JSON of one value after another, and keeps each within the size limit."""

    def __init__(self) -> None:
        self.begin()

    def begin(self) -> None:
        self._room = MAX_MESSAGE_BYTES
        self._packed: dict[bytes, tuple[Packing, bytes]] = {}

    def take(self, size: int) -> None:
        """A byte or two of payload can stand for an object with many fields.

        Counting their names on the way stops such a value before it fills the memory.
        """
        self._room -= size
        if self._room < 0:
            raise BadMessageError(
                Reason.TOO_LARGE,
                f"as JSON, the record is over the limit of {MAX_MESSAGE_BYTES:,} bytes. "
                "Send a link in place of large content",
            )

    def floats(self, packing: Packing, floats: bytes) -> orjson.Fragment:
        if packing.count < LEAST_PACKED:
            return written(packing, floats)
        own, fenced = _marks(len(self._packed))
        self._packed[own] = packing, floats
        return fenced

    def finish(self, value: Any) -> bytes | Packed:
        text = to_json(value)
        return Packed(text, self._packed) if self._packed else text


def written(packing: Packing, floats: bytes) -> orjson.Fragment:
    return orjson.Fragment(_compact(packing.text(floats)))


def to_json(value: Any) -> bytes:
    """Bytes become base64, and NaN becomes null. Raises `TypeError` if nested too deeply."""
    return _compact(orjson.dumps(value, _base64, orjson.OPT_SERIALIZE_NUMPY))


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


@lru_cache(maxsize=16)
def _marks(number: int) -> tuple[bytes, orjson.Fragment]:
    return mark(number), orjson.Fragment(FENCE + mark(number) + FENCE)


def _compact(text: bytes) -> bytes:
    """orjson keeps many times the room that it has used."""
    return memoryview(text).tobytes()


def single(number: float) -> Any:
    """Written in the fewest digits: widened, 0.7 would be 0.699999988 and miss its threshold."""
    return np.float32(number) if math.isfinite(number) else finite(number)


def decimal(unscaled: bytes, scale: int, writer: Writer) -> orjson.Fragment:
    """A number with all of its digits."""
    if len(unscaled) > _MOST_DECIMAL_BYTES or abs(scale) > _MOST_SCALE:
        raise ValueError("a decimal has over 300 digits")
    writer.take(abs(scale))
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
