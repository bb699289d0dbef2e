"""The state folder: one worker's, with a store for each ledger partition that it has owned."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from taxoroute.errors import TaxorouteError
from taxoroute.figures.windows import tick_length
from taxoroute.ledger.join import Lifetimes
from taxoroute.logs import log
from taxoroute.scorer.database import DiskFullError, StoreError, store_errors
from taxoroute.scorer.store import Checkpoint, Store
from taxoroute.settings import spelling

_KEPT_UNOWNED_SECONDS = 3600
_LOCK_WAIT_SECONDS = 1  # The scorer's process ends a moment after a worker that was killed.


class StateFolder:
    def __init__(self, path: Path, lifetimes: Lifetimes) -> None:
        self._path = path
        self._lifetimes = lifetimes
        self._last_owned: dict[Path, float] = {}
        self._lock: int | None = None
        with suppress(DiskFullError):  # Routing goes on, and `open` tries again.
            self._lock = _lock(path)

    def open(self, partition: int, ledger_id: str, now: int) -> tuple[Store, Checkpoint]:
        """The partition's store, made anew unless it can be carried on with."""
        if self._lock is None:
            self._lock = _lock(self._path)
        clock = now // tick_length(self._lifetimes)
        fresh = Checkpoint(ledger_id, self._lifetimes, clock)
        try:
            with ExitStack() as unless_kept:  # RocksDB refuses a path that is still open.
                store = unless_kept.enter_context(closing(Store(self._folder(partition))))
                checkpoint = store.checkpoint() or fresh
                if not (cause := self._misfit(checkpoint, ledger_id)):
                    unless_kept.pop_all()
                    return store, checkpoint
        except DiskFullError:
            raise
        except StoreError as error:
            cause = f"it cannot be opened: {error}"
        self.discard(partition, cause)
        return Store(self._folder(partition)), fresh

    def discard(self, partition: int, cause: str) -> None:
        log.warning("store discarded, to be rebuilt", partition=partition, cause=cause)
        shutil.rmtree(self._folder(partition), ignore_errors=True)

    def tidy(self, owned: Iterable[int]) -> None:
        """Delete the stores of partitions that left, once they are unlikely to come back."""
        now = time.monotonic()
        self._last_owned.update((self._folder(partition), now) for partition in owned)
        for marker in list(self._path.glob("partition-*/FORMAT")):
            if now - self._last_owned.setdefault(marker.parent, now) > _KEPT_UNOWNED_SECONDS:
                shutil.rmtree(marker.parent, ignore_errors=True)

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)

    def _folder(self, partition: int) -> Path:
        return self._path / f"partition-{partition}"

    def _misfit(self, checkpoint: Checkpoint, ledger_id: str) -> str | None:
        if checkpoint.ledger_id != ledger_id:
            return "it was made from another ledger: the topic was created again, or renamed"
        if checkpoint.lifetimes != self._lifetimes:
            return "it was made with another label horizon or label wait"
        return None


def _lock(path: Path) -> int:
    """Lock the folder itself, which needs no room on the disk."""
    setting = spelling("state_dir")
    try:
        with store_errors(OSError):
            path.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(path, os.O_RDONLY)
    except DiskFullError:
        raise
    except StoreError as error:
        raise TaxorouteError(f"cannot use the state folder: {error}. Change {setting}") from None
    try:
        if not os.access(path, os.W_OK):
            raise TaxorouteError(f"the state folder {path} is read-only. Change {setting}")
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while not _take_lock(descriptor):
            if time.monotonic() > deadline:
                raise TaxorouteError(
                    f"the state folder {path} is in use by another worker. "
                    f"Give each its own with {setting}"
                )
            time.sleep(0.02)
    except TaxorouteError:
        os.close(descriptor)
        raise
    return descriptor


def _take_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
