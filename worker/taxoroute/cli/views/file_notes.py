"""What a command says on standard error while it reads a file: progress, notes and bad rows."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import BinaryIO

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from taxoroute.files import InputFile, Kind, TableChoices
from taxoroute.messages import Reject
from taxoroute.traffic import FileSource


def input_file(
    path: Path, table: TableChoices, *, enveloped: bool = False, progress: bool = True
) -> InputFile:
    """A file whose reading is shown to the user."""
    with_bar = progress and sys.stderr.isatty() and path.is_file()
    note = partial(_note, InputFile(path).name)
    return InputFile(path, enveloped, note, partial(_bar, path) if with_bar else nullcontext, table)


def file_source(path: Path, kind: Kind, table: TableChoices, *, enveloped: bool) -> FileSource:
    """A file as recorded traffic, whose bad rows are printed."""
    file = input_file(path, table, enveloped=enveloped)
    return FileSource(file, kind, RejectPrinter(file))


class RejectPrinter:
    """Prints one line for each rejected record, and counts them."""

    def __init__(self, file: InputFile) -> None:
        self._name = file.name
        self.count = 0

    def __call__(self, line: int, reject: Reject) -> None:
        self.count += 1
        print(f"{self._name}, line {line}: {reject.reason}: {reject.detail}", file=sys.stderr)


def _note(name: str, text: str) -> None:
    print(f"note: {name}: {text}", file=sys.stderr)


@contextmanager
def _bar(path: Path, stream: BinaryIO) -> Iterator[BinaryIO]:
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        DownloadColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        yield bar.wrap_file(stream, path.stat().st_size, description=path.name)
