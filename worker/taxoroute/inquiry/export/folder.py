"""An export's folder. It has the outputs only when its files are whole and belong together."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Self

from taxoroute.errors import TaxorouteError
from taxoroute.files.parquet import require_pyarrow

MANIFEST, POLICY = "export.json", "policy.json"
OUTPUTS, LABELS = "outputs.jsonl", "labels.jsonl"
LABELS_WITHOUT_OUTPUTS = "labels-without-outputs.jsonl"

# The manifest marks the folder as an export's, and the outputs mark it as whole.
_IN_ORDER = (MANIFEST, POLICY, LABELS, LABELS_WITHOUT_OUTPUTS, OUTPUTS)


def in_format(name: str, *, parquet: bool) -> str:
    return name.replace(".jsonl", ".parquet") if parquet else name


class StagedFolder:
    """Write each file at its `stage`, then `commit`. Until then, an earlier export stays."""

    staging: Path

    def __init__(self, path: Path, *, parquet: bool = False) -> None:
        if parquet:
            require_pyarrow()
        self._path, self._parquet = path, parquet
        self._is_new = False

    def __enter__(self) -> Self:
        try:
            self._refuse_to_overwrite()
            self._is_new = not self._path.exists()
            self._path.mkdir(parents=True, exist_ok=True)
            self.staging = Path(tempfile.mkdtemp(prefix="unfinished-", dir=self._path))
        except OSError as error:
            raise self._cannot_write(error) from None
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        shutil.rmtree(self.staging, ignore_errors=True)
        if self._is_new:
            with suppress(OSError):  # It is not empty.
                self._path.rmdir()
        if isinstance(error, OSError) and not isinstance(error, BrokenPipeError):
            raise self._cannot_write(error) from None

    def stage(self, name: str) -> Path:
        """Under another name, so that nothing finds it if the process is killed."""
        return self.staging / f"unfinished-{name}"

    def commit(self) -> None:
        has_orphans = self.stage(LABELS_WITHOUT_OUTPUTS).stat().st_size
        wanted = [name for name in _IN_ORDER if has_orphans or name != LABELS_WITHOUT_OUTPUTS]
        finished = list(map(self._finish, wanted))
        for name in reversed(self._written_before()):
            if name != MANIFEST:
                (self._path / name).unlink(missing_ok=True)
        for name in finished:
            self.stage(name).replace(self._path / name)

    def _finish(self, staged: str) -> str:
        """Bring a file into its format and onto the disk, and give its name."""
        if (name := in_format(staged, parquet=self._parquet)) != staged:
            from taxoroute.inquiry.export.columns import write_parquet  # Loads pyarrow.

            write_parquet(self.stage(staged), self.stage(name))
            self.stage(staged).unlink()
        with self.stage(name).open("rb+") as file:
            os.fsync(file.fileno())
        return name

    def _refuse_to_overwrite(self) -> None:
        if self._path.is_file():
            raise TaxorouteError(f"{self._path} is a file, and an export is a folder. Name another")
        own = [in_format(name, parquet=self._parquet) for name in _IN_ORDER]
        written = self._written_before()
        if taken := [name for name in own if name not in written and (self._path / name).exists()]:
            raise TaxorouteError(
                f"{self._path / taken[0]} exists, and no export wrote it. Name another folder"
            )

    def _written_before(self) -> list[str]:
        """The names of an earlier export's files. A user may have converted them beside it."""
        with suppress(FileNotFoundError), (self._path / MANIFEST).open("rb") as file:
            if b'"decided_under"' in (start := file.read(4096)):
                return [in_format(name, parquet=b'"parquet"' in start) for name in _IN_ORDER]
        return []

    def _cannot_write(self, error: OSError) -> TaxorouteError:
        return TaxorouteError(
            f"cannot write the export in {self._path}: {error.strerror}. Name a folder that you "
            "may write to, with room for twice the outputs"
        )
