"""Parquet files, and folders of them as Spark writes, whose rows are read as JSON."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from gzip import GzipFile
from importlib.util import find_spec
from io import BufferedReader
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from urllib.parse import unquote

import orjson

from taxoroute.errors import TaxorouteError
from taxoroute.files.input_file import InputFile
from taxoroute.problems import Command, Problem

EXPORTED = b"taxoroute.export"
"""In a file's metadata, it says that a null stands for a field which the message did not have."""

_Part = tuple[Path, dict[str, Any]]
"""A file, and the columns that its folders name, as `day=7` does."""

_START = re.compile(rb"PAR[1E].*[\0-\x08\x15]", re.DOTALL)  # Not a heading, such as PARENT.
_PROBED_ROWS, _BATCH_ROWS, _BATCH_BYTES = 16, 1000, 1 << 20
_PARTITION = re.compile(r"([^=]+)=(?!__HIVE_DEFAULT_PARTITION__)(.*)")
_NO_PLAIN_FOLDER = {
    "_delta_log": "is a Delta table, whose files hold deleted rows too. Save it as plain Parquet",
    "_temporary": "is unfinished, as it holds _temporary. Wait for its job, or run that again",
}


def require_pyarrow() -> None:
    if find_spec("pyarrow") is None:
        install = Command("install 'taxoroute[parquet]'", program="pip")
        raise TaxorouteError(Problem("Parquet needs pyarrow", ": install the extra with ", install))


def is_parquet(path: Path) -> bool:
    """Whatever its name. A pipe cannot be asked, since that would use its first bytes up."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                return _START.match(stream.read(16)) is not None
        return path.is_dir()
    return False


def first_part(file: InputFile) -> InputFile:
    """A folder's first file, whose bytes tell the kind. Any other file is its own."""
    if not file.path.is_dir():
        return file
    for path, _ in _parts(file.path, {}):
        return InputFile(path)
    raise TaxorouteError(f"{file.name} is a folder with no Parquet files. Name a file.")


def read_rows(file: InputFile, stream: BufferedReader) -> Iterator[bytes]:
    if file.path.is_dir():
        yield from _folder_rows(list(_parts(file.path, {})))
    elif stream.seekable() and not isinstance(stream.raw, GzipFile):
        yield from _rows(file.name, stream, {})
    else:  # Parquet is read from its end.
        with TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            yield from _rows(file.name, copy, {})


def _folder_rows(parts: list[_Part]) -> Iterator[bytes]:
    """Each row has the columns of all parts."""
    blank: dict[str, Any] = {}
    for path, partition in parts:
        with InputFile(path).open() as stream, _opened(str(path), stream) as part:
            blank |= dict.fromkeys([*part.schema_arrow.names, *partition])
    for path, partition in parts:
        with InputFile(path).open() as stream:
            yield from _rows(str(path), stream, blank | partition)


def _parts(folder: Path, partition: dict[str, Any]) -> Iterator[_Part]:
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise TaxorouteError(f"cannot read {folder}: {error.strerror}.") from error
    for path in paths:
        if fault := _NO_PLAIN_FOLDER.get(path.name):
            raise TaxorouteError(f"{folder} {fault}.")
    for path in (each for each in paths if not each.name.startswith(("_", "."))):
        if not is_parquet(path):
            raise TaxorouteError(f"{path} is no Parquet file, and only those are read by folder.")
        if not path.is_dir():
            yield path, partition
        elif named := _PARTITION.fullmatch(path.name):
            text = unquote(named[2])
            value = int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) else text
            yield from _parts(path, partition | {unquote(named[1]): value})
        else:
            yield from _parts(path, partition)


def _rows(name: str, stream: IO[bytes], given: dict[str, Any]) -> Iterator[bytes]:
    with _opened(name, stream) as file:
        from taxoroute.files.arrow_values import rows_of

        is_export = EXPORTED in (file.schema_arrow.metadata or {})
        # Not by the columns' metadata: pyarrow aborts the process if that is encrypted.
        first = next(file.iter_batches(_PROBED_ROWS, use_threads=False), None)
        row_bytes = first.nbytes // len(first) if first else 0
        size = min(_BATCH_ROWS, 1 + _BATCH_BYTES // (row_bytes + 1))
        missing = file.metadata.num_rows
        for at in range(file.num_row_groups):
            for batch in file.iter_batches(size, [at], use_threads=False):
                missing -= len(batch)
                for row in rows_of(batch):
                    kept = {k: v for k, v in row.items() if v is not None} if is_export else row
                    yield bytes(memoryview(orjson.dumps(given | kept)))  # Without its spare room.
        if missing:
            raise ValueError(f"it does not hold the {file.metadata.num_rows:,} rows that it lists")


@contextmanager
def _opened(name: str, stream: IO[bytes]) -> Iterator[Any]:
    stream.seek(0)
    if stream.read(4) == b"PARE":
        raise _encrypted(name)
    require_pyarrow()
    from pyarrow import ArrowException
    from pyarrow.parquet import ParquetFile

    try:
        yield ParquetFile(
            stream, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
        )
    except (ArrowException, OSError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())[:200].rstrip(".")
        if "crypt" in cause:
            raise _encrypted(name) from error
        raise TaxorouteError(
            f"{name}: the Parquet file is damaged or cut short ({cause}). Copy or write it again."
        ) from error


def _encrypted(name: str) -> TaxorouteError:
    return TaxorouteError(f"{name} is an encrypted Parquet file. Save a copy without encryption.")
