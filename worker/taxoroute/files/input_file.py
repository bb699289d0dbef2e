"""Open a file or standard input, gzipped or not, as bytes or as lines of text."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO, cast

from taxoroute.errors import TaxorouteError
from taxoroute.problems import Command, Part, Problem

STANDARD_INPUT = "-"
LONGEST_LINE = 16_000_000

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_SAMPLE = 8_000
# gzip reaches 1,032. One line repeated for ever stays under 500, so more takes runs of one byte.
_HIGHEST_GZIP_RATIO = 750
_BINARY_FORMATS = {
    b"PAR1\x15": "a Parquet file",
    b"Obj\1": "an Avro file",
    b"ARROW1\0": "an Arrow file",
    b"\x93NUMPY": "a NumPy array",
    b"SQLite format 3\0": "an SQLite database",
    b"PK\3\4": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "an old or locked workbook",
    b"\x28\xb5\x2f\xfd": "packed with zstd",
}


@dataclass(frozen=True)
class TableChoices:
    """What the user has said of a table. The readers work out the rest from its header."""

    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The headings that were named for each role: `--id-column number` is {"id": ["number"]}."""
    sheet: str | None = None
    label_sheet: str | None = None
    separator: str | None = None
    """What stands between the names of a path."""
    na_values: str | None = None
    """The words that stand for an empty cell in a taxonomy, with commas between them."""

    @cached_property
    def empty_words(self) -> set[str]:
        return set(map(str.strip, (self.na_values or "").split(","))) - {""}


@dataclass(frozen=True)
class InputFile:
    """A file to read, and whom to tell about the reading."""

    path: Path
    enveloped: bool = False
    """Whether a line of JSON may hold a key and headers around its message."""
    note: Callable[[str], None] = lambda text: None
    """Is told whatever had to be assumed or left out."""
    watch: Callable[[BinaryIO], AbstractContextManager[BinaryIO]] = nullcontext
    """Wraps the bytes as they are stored, to show progress."""
    choices: TableChoices = field(default_factory=TableChoices)
    wording: Callable[[Problem], str] = str
    """Puts a note that has a remedy into the words of whoever is told."""

    @property
    def name(self) -> str:
        return "standard input" if str(self.path) == STANDARD_INPUT else str(self.path)

    @property
    def suffix(self) -> str:
        """The suffix that says what is inside: `.csv` for both `A.CSV` and `a.csv.gz`."""
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    def advise(self, assumption: str, *advice: Part) -> None:
        """Note an assumption, and how to overrule it."""
        self.note(self.wording(Problem(assumption, *advice)))

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """Yield the unpacked bytes. A fault in reading them becomes a `TaxorouteError`."""
        try:
            with ExitStack() as stack:
                piped = str(self.path) == STANDARD_INPUT
                stream = sys.stdin.buffer if piped else stack.enter_context(self.path.open("rb"))
                start = cast(io.BufferedReader, stream).peek(_GZIP_SAMPLE)[:_GZIP_SAMPLE]
                if packed := start.startswith(_GZIP_MAGIC):
                    self._refuse_bomb(start)
                stream = stack.enter_context(self.watch(stream))
                unpacked: Any = gzip.GzipFile(fileobj=stream) if packed else stream
                yield io.BufferedReader(unpacked)  # A progress bar's stream cannot peek.
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise TaxorouteError(
                f"{self.name}: the gzip data is damaged or cut short ({error}). "
                "Copy or pack the file again."
            ) from error
        except OSError as error:
            raise TaxorouteError(f"cannot read {self.name}: {error.strerror}.") from error

    def lines(
        self, stream: io.BufferedReader, *, errors: str = "strict", newline: str | None = ""
    ) -> Iterator[str]:
        """The lines with their ends. None is held in memory that is over the limit."""
        self._refuse_binary(stream.peek(1)[:1000])
        text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors=errors, newline=newline)
        for number, line in enumerate(iter(partial(text.readline, LONGEST_LINE + 1), ""), 1):
            if len(line) > LONGEST_LINE:
                cause = (
                    f"{self.name}, line {number} is over the limit of {LONGEST_LINE:,} characters. "
                    "Give each row or message a line of its own"
                )
                split = Command("-c '.[]' FILE", program="jq")
                raise TaxorouteError(Problem(cause, "; for a JSON list: ", split))
            yield line

    def _refuse_binary(self, start: bytes) -> None:
        known = (name for magic, name in _BINARY_FORMATS.items() if start.startswith(magic))
        # Text with a damaged line has few control bytes, and UTF-16 has only zeros.
        is_binary = sum(0 < byte < 9 or 13 < byte < 27 for byte in start) > 2 + len(start) / 50
        if what := next(known, is_binary and b"{" not in start[:8] and "a binary file"):
            raise TaxorouteError(
                f"{self.name} is {what}, not text. Save its rows as CSV, unpack it if it is "
                "packed, or correct the end of its name."
            )

    def _refuse_bomb(self, start: bytes) -> None:
        unpacked = zlib.decompressobj(wbits=31).decompress(start)
        if len(unpacked) > max(len(start) * _HIGHEST_GZIP_RATIO, 1_000_000):
            raise TaxorouteError(
                f"{self.name} unpacks to over {_HIGHEST_GZIP_RATIO} times its size, which is the "
                "limit. If you trust the file, unpack it first."
            )


def write_bytes(path: Path, data: bytes) -> None:
    try:
        path.write_bytes(data)
    except OSError as error:
        raise TaxorouteError(f"cannot write {path}: {error.strerror}.") from error
