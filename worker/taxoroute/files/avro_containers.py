"""Avro container files, whose rows are read as they would be from a topic.

The blocks are unpacked here, since fastavro would unpack one of any size, and cannot read a pipe.
"""

import bz2
import json
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from io import BufferedReader, BytesIO
from typing import Any

import cramjam
from fastavro import schemaless_reader

from taxoroute.errors import TaxorouteError
from taxoroute.files.input_file import InputFile
from taxoroute.messages.avro import AvroReader
from taxoroute.messages.encodings import text_of

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LARGEST_BLOCK = 64 << 20
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "deflate": lambda: zlib.decompressobj(-15),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
    "zstandard": zstd.ZstdDecompressor,
}
_CODECS = ("null", "snappy", *_DECOMPRESSORS)
_HEADER = {
    "type": "record",
    "name": "Header",
    "fields": [
        {"name": "magic", "type": {"type": "fixed", "name": "Magic", "size": 4}},
        {"name": "meta", "type": {"type": "map", "values": "bytes"}},
        {"name": "sync", "type": {"type": "fixed", "name": "Sync", "size": 16}},
    ],
}


def read_rows(file: InputFile, stream: BufferedReader) -> Iterator[bytes]:
    """Nothing marks where a row ends, so none after a bad one can be found."""
    read = 0
    try:
        header: Any = schemaless_reader(stream, _HEADER)
        reader = AvroReader(json.loads(header["meta"]["avro.schema"]))
        codec = header["meta"].get("avro.codec", b"null").decode()
        if codec not in _CODECS:
            raise TaxorouteError(
                f"{file.name} is packed with {codec[:40]!r}. Write it with {', '.join(_CODECS)}."
            )
        while stream.peek(1):
            count, block = _block(file, stream, codec, header["sync"])
            rows = BytesIO(block)
            for _ in range(count):
                yield text_of(reader.next_json(rows))
                read += 1
            if rows.read(1):
                raise ValueError("a block has bytes beyond its rows")
    except TaxorouteError:
        raise
    except Exception as error:  # fastavro and each codec have errors of their own.
        raise TaxorouteError(
            f"{file.name}: the Avro file is damaged or cut short after {read:,} rows "
            f"({str(error)[:200] or type(error).__name__}). Copy or write it again."
        ) from error


def _block(file: InputFile, stream: BufferedReader, codec: str, sync: bytes) -> tuple[int, bytes]:
    numbers: list[Any] = [schemaless_reader(stream, "long") for _ in range(2)]
    count, size = numbers
    if 0 <= size <= LARGEST_BLOCK:
        packed = stream.read(size)
        if stream.read(len(sync)) != sync:
            raise ValueError("a block does not end with the file's marker")
        if (block := _unpacked(packed, codec)) is not None:
            if not 0 <= count <= len(block):
                raise ValueError("a block has more rows than bytes")
            return count, block
    raise TaxorouteError(
        f"{file.name} has a block over the limit of {LARGEST_BLOCK >> 20} MiB, or is damaged. "
        "Write it again, with a smaller sync interval."
    )


def _unpacked(packed: bytes, codec: str) -> bytes | None:
    """None if it is over the limit."""
    if codec == "null":
        return packed
    if codec == "snappy":
        if cramjam.snappy.decompress_raw_len(packed[:-4]) > LARGEST_BLOCK:
            return None
        block = bytes(cramjam.snappy.decompress_raw(packed[:-4]))
        if zlib.crc32(block).to_bytes(4) != packed[-4:]:
            raise ValueError("a block fails its checksum")
        return block
    block = _DECOMPRESSORS[codec]().decompress(packed, LARGEST_BLOCK + 1)
    return block if len(block) <= LARGEST_BLOCK else None
