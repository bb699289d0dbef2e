"""The spreadsheet, as a file that a browser downloads and uploads again."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path, PureWindowsPath
from typing import IO

from msgspec import Struct

from taxoroute.console.problems import as_clause
from taxoroute.errors import TaxorouteError
from taxoroute.files import InputFile, TableChoices
from taxoroute.inference.class_lists import read_classes
from taxoroute.policy import Document, Policy
from taxoroute.sheets.changes import rows_account
from taxoroute.sheets.outline_reader import read_outline
from taxoroute.sheets.policy_import import STARTING_THRESHOLD, default_threshold, imported_policy
from taxoroute.sheets.sheet_writer import exported_sheet

_POLICY_ID = re.compile(r"policy-([0-9a-f]{12})")
_SUFFIXES = re.compile(r"(\.[a-z]{1,5})?(\.gz)?$", re.IGNORECASE)


class Upload(Struct):
    """What a sheet said. It travels in the form on which the user confirms it."""

    document: Document
    roles: set[str]
    """The columns that it had."""
    origin: str
    """The id of the policy that was in force when it was downloaded, or else uploaded."""
    is_dated: bool
    file_name: str
    notes: list[str]


@dataclass(frozen=True)
class _UploadedFile(InputFile):
    title: str = ""

    @property
    def name(self) -> str:
        return self.title


def download_name(app_id: str, in_force: Policy, suffix: str) -> str:
    return f"{app_id}-policy-{in_force.id}{suffix}"


def origin_in(file_name: str) -> str | None:
    found = _POLICY_ID.search(file_name)
    return found[1] if found else None


def downloaded(policy: Policy, suffix: str) -> bytes:
    try:
        return exported_sheet(policy, "levels", suffix)
    except TaxorouteError:  # Ids and parents can hold any names.
        return exported_sheet(policy, "parents", suffix)


def read_upload(
    stream: IO[bytes], file_name: str, choices: TableChoices, draft: Policy, *, dag: bool
) -> tuple[Policy, set[str], list[str]]:
    """The sheet as a policy, its columns' roles, and what was guessed and left out."""
    notes: list[str] = []
    with _stored(stream, file_name, choices, notes) as source:
        outline = read_outline(source, draft, dag=dag)
    # Without its aliases and the like, which would refuse a sheet that lacks their nodes.
    bare = Policy({"taxonomy": draft.document["taxonomy"], "thresholds": default_threshold(draft)})
    sheet = imported_policy(outline, bare, dag=dag)
    rows = f"Rows: {rows_account(outline.rows_read, outline.dropped)}"
    return sheet, outline.roles, [*notes, rows, *outline.notes]


def read_first_upload(
    stream: IO[bytes], file_name: str, choices: TableChoices, *, dag: bool
) -> tuple[Policy, list[str]]:
    """As `read_upload`, where there is no policy for the sheet to update."""
    notes: list[str] = []
    with _stored(stream, file_name, choices, notes) as source:
        outline = read_outline(source, dag=dag)
    # Without a threshold of the sheet's own, the importer would speak of a flag.
    threshold = None if "threshold" in outline.roles else STARTING_THRESHOLD
    sheet = imported_policy(outline, threshold=threshold, dag=dag)
    return sheet, [*notes, *outline.notes]


def read_typed_classes(text: str) -> list[str]:
    with _stored(BytesIO(text.encode()), "the list of classes", TableChoices(), []) as source:
        return read_classes(source)


@contextmanager
def _stored(
    stream: IO[bytes], file_name: str, choices: TableChoices, notes: list[str]
) -> Iterator[InputFile]:
    """As a file, which is what the commands' readers take."""
    title = PureWindowsPath(file_name).name[-100:] or "the file"
    suffixes = _SUFFIXES.search(title)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"sheet{suffixes[0] if suffixes else ''}")
        with path.open("wb") as file:
            shutil.copyfileobj(stream, file)
        yield _UploadedFile(
            path, note=notes.append, wording=as_clause, choices=choices, title=title
        )
