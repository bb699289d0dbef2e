"""How a record names its schema: Schema Registry's framings, and others that are refused."""

from collections.abc import Iterable
from itertools import chain, repeat
from operator import itemgetter
from typing import Literal
from uuid import UUID

from taxoroute.messages.rejects import BadMessageError, Reason

Headers = list[tuple[str, bytes | None]]
Part = Literal["key", "value"]
SchemaId = int | UUID

SCHEMA_HEADERS: dict[Part, str] = {"key": "__key_schema_id", "value": "__value_schema_id"}
_PREFIX_BYTES = {b"\0": 5, b"\1": 17}  # A magic byte, then an id or a GUID.
_USE_CONFLUENTS = "Write it with a Confluent-compatible serialiser, or as plain JSON"


class TopicHeaders(Headers):
    """Headers that know their record's topic, since a schema's id may mean another on the next.

    They go wherever the record goes, so a batch may mix topics.
    """

    __slots__ = ("topic",)

    def __init__(self, headers: Headers | None, topic: str) -> None:
        super().__init__(headers or ())
        self.topic = topic


def split_frame(data: bytes, part: Part, headers: Headers | None) -> tuple[bytes, bytes] | None:
    """The prefix that names a schema, and the payload. The header wins, and leaves the data bare.

    In Protobuf the payload begins with the message indexes, wherever they stood.
    """
    if headers and (header := _schema_header(part, headers)) is not None:
        end = _PREFIX_BYTES.get(header[:1], 0)
        return header[:end], header[end:] + data
    end = _PREFIX_BYTES.get(data[:1], 0)
    return (data[:end], data[end:]) if end else None


def split_frames(
    values: list[bytes], every_header: list[Headers | None]
) -> tuple[bytes, Iterable[bytes]]:
    """The prefix of the first value, and the payloads, if all have that prefix and no header."""
    names = map(itemgetter(0), chain.from_iterable(filter(None, every_header)))
    prefix = values[0][: _PREFIX_BYTES.get(values[0][:1], 0)]
    if SCHEMA_HEADERS["value"] in names or not all(map(bytes.startswith, values, repeat(prefix))):
        return b"", ()
    return prefix, map(itemgetter(slice(len(prefix), None)), values)


def schema_named(prefix: bytes, part: Part, headers: Headers | None) -> SchemaId:
    if len(prefix) != _PREFIX_BYTES.get(prefix[:1]):
        has_header = _schema_header(part, headers) is not None
        where = f"the header {SCHEMA_HEADERS[part]}" if has_header else f"the {part}"
        raise BadMessageError(
            Reason.UNSUPPORTED_FORMAT, f"{where} holds no whole schema id. {_USE_CONFLUENTS}"
        )
    return UUID(bytes=prefix[1:]) if prefix[0] else int.from_bytes(prefix[1:])


def without_prefix(data: bytes) -> bytes:
    """JSON needs no schema to be read."""
    return data[_PREFIX_BYTES.get(data[:1], 0) :]


def refuse_foreign(data: bytes, part: Part, headers: Headers | None) -> None:
    """Name the framing of data that could not be read, if it is a known one."""
    given = dict(headers or ())
    remedy = _USE_CONFLUENTS
    if data.startswith((b"\3\0", b"\3\5")) and len(data) >= 18:
        framing = f"in AWS Glue's framing (schema version {UUID(bytes=data[2:18])})"
    elif any(name.startswith(f"apicurio.{part}.") for name in given):
        framing = "in Apicurio's framing, with the schema's id in an `apicurio.` header"
    elif data.startswith(bytes(5)) and any(data[5:9]) and len(data) > 9:
        framing = "in Apicurio's framing, with a schema id of 8 bytes"
    elif part == "value" and (given.get("content-type") or b"").startswith(b"avro/binary+"):
        framing = "in the framing of Azure's Schema Registry"
    elif data.startswith(b"\xc3\1"):
        framing = "in Avro's single-object framing"
    elif data.startswith(b"Obj\1"):
        framing, remedy = "a whole Avro container file", "Send its rows with `taxoroute send`"
    else:
        return
    raise BadMessageError(
        Reason.UNSUPPORTED_FORMAT, f"the {part} is {framing}, which is not read. {remedy}"
    )


def _schema_header(part: Part, headers: Headers | None) -> bytes | None:
    return dict(headers).get(SCHEMA_HEADERS[part]) if headers else None
