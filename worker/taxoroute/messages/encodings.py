"""The one place where a record's bytes become values: maps, lists, text, numbers and None.

Every encoding is first made JSON, which is what a routed message carries. Layouts see only that, so
an encoding is added here and nowhere else, and shares their fast path.
"""

import codecs
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

import msgspec
import orjson

from taxoroute.messages.framing import (
    Headers,
    Part,
    refuse_foreign,
    schema_named,
    split_frame,
    without_prefix,
)
from taxoroute.messages.packed import Packed
from taxoroute.messages.rejects import BadMessageError, Reason

MAX_MESSAGE_BYTES = 8 * 1024 * 1024
_MOST_TEXT_FOR_A_PACKED_BYTE = 7

JsonValue = bytes | Packed | BadMessageError | None
"""A record's value as JSON, or why it could not be made so. None is a tombstone."""


class Encoding(Protocol):
    """One way to write values as bytes.

    A `BadMessageError` makes a dead letter of the record. Any other error, such as that of a
    registry which is down, fails the whole batch, so that no good record is given up.
    """

    def to_json(self, data: bytes, part: Part, headers: Headers | None) -> bytes | Packed | None:
        """None unless the framing, or a header, says that the data is in this encoding."""

    def leading_values(
        self, values: list[bytes], every_header: list[Headers | None]
    ) -> Sequence[bytes | Packed]:
        """A fast path: what `to_json` gives for as many of the first values as it likes."""
        return ()


class Decoder:
    """Reads each key and value by the first of `encodings` that claims it, and else as JSON."""

    def __init__(self, encodings: Sequence[Encoding] = ()) -> None:
        self._encodings = encodings

    def json_values(
        self, values: list[bytes | None], every_header: list[Headers | None]
    ) -> Sequence[JsonValue]:
        """The first step of `value`, for a batch. `parse_value` is the second."""
        if not self._encodings:
            return values
        texts: list[JsonValue] = list(self._leading_values(values, every_header))
        done = len(texts)
        return texts + list(map(self._json_value, values[done:], every_header[done:]))

    def written_out(self, values: Sequence[JsonValue]) -> Sequence[JsonValue]:
        """With none of them `Packed`."""
        if not self._encodings:
            return values
        return [each.text() if isinstance(each, Packed) else each for each in values]

    def value(self, data: bytes | None, headers: Headers | None) -> Any:
        text = self._json_value(data, headers) if self._encodings else data
        return parse_value(text, headers)[0]

    def key(self, data: bytes, headers: Headers | None) -> Any:
        """For a pointer into the key."""
        text = self._to_json(data, "key", headers)
        return _parse(data if text is None else text_of(text), "key", headers)

    def whole_key(self, data: bytes, headers: Headers | None) -> Any:
        """A key that no encoding claims is plain text, and stays as it is."""
        text = self._to_json(data, "key", headers)
        return data if text is None else _parse(text_of(text), "key", headers)

    def _leading_values(
        self, values: list[Any], every_header: list[Headers | None]
    ) -> Sequence[bytes | Packed]:
        """None, if any is a tombstone or could be too large."""
        if not (values and all(values)):
            return ()
        room = MAX_MESSAGE_BYTES - _MOST_TEXT_FOR_A_PACKED_BYTE * max(map(len, values))
        texts = self._encodings[0].leading_values(values, every_header) if room > 0 else ()
        outlines = [each.outline if isinstance(each, Packed) else each for each in texts]
        return texts if max(map(len, outlines), default=0) <= room else ()

    def _json_value(self, data: bytes | None, headers: Headers | None) -> JsonValue:
        try:
            text = None if data is None else self._to_json(data, "value", headers)
        except BadMessageError as error:
            return BadMessageError(error.reason, str(error))  # A traceback would hold the payload.
        return data if text is None else text

    def _to_json(self, data: bytes, part: Part, headers: Headers | None) -> bytes | Packed | None:
        if len(data) > MAX_MESSAGE_BYTES:
            return None  # Whoever parses it refuses it.
        for encoding in self._encodings:
            if (text := encoding.to_json(data, part, headers)) is None:
                continue
            if type(text) is Packed and (
                len(text.outline) + _MOST_TEXT_FOR_A_PACKED_BYTE * len(data) <= MAX_MESSAGE_BYTES
            ):
                return text
            _check_size(text := text_of(text), f"{part}, as JSON,")
            return text
        return None


JSON_ONLY = Decoder()


def parse_value(text: JsonValue, headers: Headers | None) -> tuple[Any, bytes]:
    """The value, and its own text: writing that again would change long numbers."""
    if isinstance(text, BadMessageError):
        raise BadMessageError(text.reason, str(text))
    text = b"" if text is None else text_of(text)
    if (document := _parse(text, "value", headers)) is None:
        raise BadMessageError(
            Reason.EMPTY,
            "the value is empty or null. If such tombstones are expected, "
            "set `skip_empty: true` under the policy's `input` or `labels`",
        )
    return document, without_prefix(text)


def text_of(value: bytes | Packed) -> bytes:
    return value.text() if isinstance(value, Packed) else value


def _parse(text: bytes, part: Part, headers: Headers | None) -> Any:
    _check_size(text, part)
    try:
        return orjson.loads(without_prefix(text))
    except orjson.JSONDecodeError as error:
        if not text or text.isspace():
            return None
        if "infinity" in error.msg:
            with suppress(ValueError, RecursionError):
                return _parse_past_doubles(without_prefix(text))
        refuse_foreign(text, part, headers)
        raise _diagnose(text, part, headers, error) from None


def _parse_past_doubles(text: bytes) -> Any:
    """A number such as 1e999 is valid JSON, and does no harm in a field that is only copied."""
    msgspec.json.decode(text, type=msgspec.Raw)  # Python's own parser would take NaN too.
    return json.loads(text.decode(), parse_int=lambda n: float(n) if n[300:] else orjson.loads(n))


def _check_size(data: bytes, what: str) -> None:
    if len(data) > MAX_MESSAGE_BYTES:
        raise BadMessageError(
            Reason.TOO_LARGE,
            f"the {what} has {len(data):,} bytes, over the limit of {MAX_MESSAGE_BYTES:,}. "
            "Send a link in place of large content",
        )


def _diagnose(
    data: bytes, part: Part, headers: Headers | None, error: orjson.JSONDecodeError
) -> BadMessageError:
    text = without_prefix(data)
    frame = split_frame(data, part, headers) if text else None
    if frame and not text.startswith((b'{"', b"[{", b"[[")):
        return BadMessageError(
            Reason.UNSUPPORTED_FORMAT,
            f"the {part} is Avro or Protobuf in Schema Registry framing (schema "
            f"{schema_named(frame[0], part, headers)}). Set TAXOROUTE_SCHEMA_REGISTRY_URL",
        )
    try:
        near = text.decode()[error.pos : error.pos + 20]
    except UnicodeDecodeError as undecodable:
        return BadMessageError(
            Reason.INVALID_UTF8,
            f"byte {undecodable.start} of the {part} is not UTF-8. "
            "Send JSON in UTF-8, or Avro or Protobuf in Schema Registry framing",
        )
    if near.lstrip("-").startswith(("NaN", "Infinity")):
        remedy = "JSON has no NaN or Infinity: send finite numbers"
    elif text.startswith(codecs.BOM_UTF8):
        remedy = "Send it without the byte order mark"
    elif part == "key":
        remedy = "For a key that is plain text, write `key` in the policy, without a pointer"
    elif "depth" in error.msg or "recursion" in error.msg:
        remedy = "Nest the message less deeply"
    else:
        remedy = "Send one JSON document in each record"
    return BadMessageError(
        Reason.INVALID_JSON,
        f"the {part} is not valid JSON at character {error.pos}, {near!r}: {error.msg}. {remedy}",
    )
