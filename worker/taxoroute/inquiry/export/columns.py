"""An export's lines as Parquet, with a column for each field."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec
import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from taxoroute.files.json_lines import RECORD_MARK
from taxoroute.files.parquet import EXPORTED
from taxoroute.messages.fields import MAX_EXACT_FLOAT

_GROUP_BYTES = 8 << 20
_Integer = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_Double = Annotated[float, msgspec.Meta(gt=-MAX_EXACT_FLOAT, lt=MAX_EXACT_FLOAT)]
# A column gets the first type that holds all of its values, and JSON holds any.
_TYPES = [
    (pa.string(), msgspec.json.Decoder(str | None).decode),
    (pa.bool_(), msgspec.json.Decoder(bool | None).decode),
    (pa.int64(), msgspec.json.Decoder(_Integer | None).decode),
    (pa.float64(), msgspec.json.Decoder(_Double | None).decode),
    (pa.list_(pa.string()), msgspec.json.Decoder(list[str] | None).decode),
    (pa.list_(pa.int64()), msgspec.json.Decoder(list[_Integer] | None).decode),
    (pa.list_(pa.float64()), msgspec.json.Decoder(list[_Double] | None).decode),
    (pa.map_(pa.string(), pa.float64()), msgspec.json.Decoder(dict[str, _Double] | None).decode),
    (pa.json_(), lambda text: bytes(text).decode()),
]
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def write_parquet(lines: Path, path: Path) -> None:
    """The lines are read twice, since the last may be the one that rules out a type."""
    fitting: dict[str, list[Any]] = {}
    for group in _groups(lines):
        for row in group:
            for name, text in row.items():
                fitting[name] = [each for each in fitting.get(name, _TYPES) if _fits(each[1], text)]
    columns = {name: types[0] for name, types in fitting.items()} or {"id": _TYPES[0]}
    schema = pa.schema([(name, kind) for name, (kind, _) in columns.items()], {EXPORTED: b""})
    with (
        path.open("wb") as file,
        ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer,
    ):
        for group in _groups(lines):
            arrays = [
                pa.array([decode(row[name]) if name in row else None for row in group], kind)
                for name, (kind, decode) in columns.items()
            ]
            writer.write_batch(pa.record_batch(arrays, schema))


def _fits(decode: Any, text: msgspec.Raw) -> bool:
    with suppress(msgspec.DecodeError):
        decode(text)
        return True
    return False


def _groups(path: Path) -> Iterator[list[dict[str, msgspec.Raw]]]:
    """A message that is no object goes into a record, whose `value` is then its column."""
    record = b'{"%b":true,"value":%%b}' % RECORD_MARK.encode()
    with path.open("rb") as file:
        while lines := file.readlines(_GROUP_BYTES):
            yield [_decode_fields(each if each[:1] == b"{" else record % each) for each in lines]
