"""Debezium's change events, as the rows before and after a change."""

import re
from base64 import b64decode
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

from taxoroute.messages.rejects import BadMessageError, Reason

_PLACEHOLDER = "__debezium_unavailable_value"
UNCHANGED = (_PLACEHOLDER, [_PLACEHOLDER], list(_PLACEHOLDER.encode()))
"""For a large text, or array of texts or integers, that an update neither touched nor holds."""

_ZERO = re.compile(r"|0(\.0+)?|AA==")
_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_MOST_DECIMAL_CHARACTERS, _MOST_SCALE = 172, 300
# Up to five bytes. A longer one may be an id that is base64 for the model too.
_SHORT_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})?[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=")
_ABOVE_THE_ROW = re.compile(r"^(/payload)?/after(?=/)|(?<=^key:)/payload(?=/)")


class RowChange(NamedTuple):
    before: dict[str, Any]
    """Often only the primary key, or nothing."""
    after: dict[str, Any] | None
    """None for a delete."""


def in_row(location: str) -> str:
    """Pointers start at the row, but `/after/id` plainly means `/id`."""
    return _ABOVE_THE_ROW.sub("", location)


def payload(document: Any) -> Any:
    """A key or a value without the envelope of Kafka Connect's `schemas.enable`."""
    if isinstance(document, dict) and document.keys() - {"schema"} == {"payload"}:
        return _with_decimals(document["payload"], document.get("schema"))
    return document


def is_left_out(column: Any) -> bool:
    """Whether an old row may lack this column. Debezium fills one that is NOT NULL with a zero."""
    value = column.get("value") if isinstance(column, dict) else column
    return column is None or _ZERO.fullmatch(str(value)) is not None


def id_in(column: Any) -> Any:
    """An id from a NUMERIC column, which is base64 unless the connector is told otherwise."""
    if isinstance(column, dict) and column.keys() == {"scale", "value"}:
        number = _decimal(column["value"], column["scale"])
        return column if isinstance(number, str) else number
    if isinstance(column, str) and _SHORT_BASE64.fullmatch(column):
        raise BadMessageError(
            Reason.INVALID_ID,
            f"the id {column!r} looks like a NUMERIC in base64, whose scale the event does not "
            "give. Set `decimal.handling.mode=string` on the connector",
        )
    return column


def is_event(document: Any) -> bool:
    event = payload(document)
    if not isinstance(event, dict):
        return False
    if "op" not in event:
        return isinstance(event.get("after"), dict)
    return "before" in event or "after" in event or event["op"] in ("t", "m")


def read_change(document: Any) -> RowChange | None:
    """None for a tombstone or a logical decoding message, which change no row."""
    event = payload(document)
    if event is None:
        return None
    if not is_event(event):  # flattened by ExtractNewRecordState
        row = _row(event)
        return (
            RowChange(row, None) if row.get("__deleted") in ("true", True) else RowChange({}, row)
        )
    operation = event.get("op")
    if operation == "m":
        return None
    if operation == "t":
        raise BadMessageError(
            Reason.INVALID_LABEL,
            "the table was truncated, and the event names no row, so its labels still count. "
            "To withdraw them, empty the table with DELETE. To keep them, leave `t` in the "
            "connector's `skipped.operations`",
        )
    before = _row(event.get("before") or {})
    return RowChange(before, None if operation == "d" else _row(event.get("after")))


def _with_decimals(value: Any, schema: Any, depth: int = 2) -> Any:
    """Only the schema tells a decimal from text. Columns lie at most two structs deep."""
    match schema, value:
        case {"name": name, "parameters": {"scale": scale}}, str() if name == _DECIMAL:
            return _decimal(value, scale)
        case {"fields": list(fields)}, dict() if depth:
            return value | {
                name: _with_decimals(value[name], field, depth - 1)
                for field in fields
                if isinstance(field, dict) and (name := str(field.get("field"))) in value
            }
    return value


def _decimal(text: Any, scale: Any) -> Any:
    """What is no decimal stays as it is, since it may be in a column that is not read."""
    with suppress(TypeError, ValueError, OverflowError):
        if len(text) <= _MOST_DECIMAL_CHARACTERS and abs(scale := int(scale)) <= _MOST_SCALE:
            unscaled = int.from_bytes(b64decode(text, validate=True), signed=True)
            number = unscaled / Fraction(10) ** scale
            return int(number) if number.denominator == 1 else float(number)
    return text


def _row(row: Any) -> dict[str, Any]:
    if not isinstance(row, dict):
        raise BadMessageError(
            Reason.INVALID_LABEL,
            "the change event holds no row as an object. "
            "For MongoDB, add the ExtractNewDocumentState transformation to the connector",
        )
    return row
