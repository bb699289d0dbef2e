"""One owned ledger partition: closed, then catching up, then ready. Any fault closes it again."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from threading import Lock
from typing import TypeVar

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Message
from prometheus_client import Counter

from taxoroute.figures.confusions import Example
from taxoroute.figures.key_cache import KeyCache
from taxoroute.figures.keys import TotalKey
from taxoroute.figures.windows import MINUTE
from taxoroute.kafka.cluster import Topic
from taxoroute.kafka.follower import Follower
from taxoroute.ledger import LedgerError, NewerLedgerError
from taxoroute.ledger.reader import Logged, unpack_all
from taxoroute.logs import BoundedLog, log
from taxoroute.metrics.series import BatchHistogram
from taxoroute.policy.history import UnknownPolicyError
from taxoroute.scorer.aggregator import Aggregator
from taxoroute.scorer.database import DiskFullError, StoreError
from taxoroute.scorer.folder import StateFolder
from taxoroute.scorer.store import Checkpoint, NewerStoreError, Store
from taxoroute.settings import spelling

_T = TypeVar("_T")

_LONGEST_PAUSE_SECONDS = 60
_LONGEST_WAIT_FOR_ROOM_SECONDS = 8


@dataclass(frozen=True)
class PartitionContext:
    """What the partitions of one ledger share."""

    ledger: Topic
    follower: Follower
    folder: StateFolder
    keys: KeyCache
    gaps: Counter
    delays: BatchHistogram


class Partition:
    """Another thread may use only the attributes, and the methods that go through `_read`."""

    def __init__(self, number: int, context: PartitionContext) -> None:
        self.number = number
        self.fault: str | None = None
        self.offset = 0
        self.end = 0
        self.is_ready = False
        self._context, self._key = context, (context.ledger.name, number)
        self._aggregator: Aggregator | None = None
        self._target = 0  # The end at opening: with it read, the partition has caught up.
        self._settled = 0  # No record to come is from before this ledger time.
        self._may_retry: Callable[[], bool] = lambda: True
        self._pause = 1.0
        self._unreadable: StoreError | None = None
        self._closing = Lock()
        self._log = BoundedLog(60)

    @property
    def lag(self) -> int:
        return max(self.end - self.offset, 0)

    def survey(self, end: int, now: int) -> None:
        """Learn where the ledger ended at the time `now`, and open the store if it is closed."""
        self.end = end
        with self._faults():
            if self._aggregator is None and self._may_retry():
                self._open(now)
            if self._aggregator and self.offset >= end:
                self._settled = now

    def take(self, messages: Iterable[Message], now: int) -> None:
        if (aggregator := self._aggregator) is None:
            return  # They were fetched before a fault closed the store.
        with self._faults():
            for each in unpack_all(messages, self._pass_over):
                self._join(aggregator, each, now)

    def keep_up(self) -> None:
        """Go where the follower is: past transaction markers, and aborted or damaged records."""
        if self._aggregator and (offset := self._context.follower.positions[self._key]) >= 0:
            self.offset = offset
            self._aggregator.skip_to(offset)

    def tend(self, now: int) -> None:
        """Save, move the windows and delete what has expired."""
        if (aggregator := self._aggregator) is None:
            return
        with self._faults():
            if self._unreadable:
                raise self._unreadable
            aggregator.save()
            current = aggregator.advance(now)
            aggregator.sweep(self._settled)
            if mixed := aggregator.mixed_partition_counts(now):
                self.is_ready = False
                self._report(
                    f"ids were hashed over {' and '.join(map(str, mixed))} partitions, so labels "
                    "can miss their decisions: stop the workers, delete the ledger topic and "
                    "create it again, or wait for the label horizon to pass"
                )
            elif current and not self.is_ready and self.offset >= self._target:
                self.is_ready, self.fault, self._pause = True, None, 1.0
                log.info("partition caught up", partition=self.number, offset=self.offset)

    def totals(self, *prefixes: bytes) -> list[tuple[TotalKey, list[int]]] | None:
        return self._read(lambda store, _: [row for each in prefixes for row in store.totals(each)])

    def counts(self, prefix: bytes, window: str) -> dict[bytes, int] | None:
        return self._read(lambda store, _: store.counts(prefix, window))

    def examples(self, confusion: bytes, window: str, most: int) -> list[Example] | None:
        return self._read(
            lambda store, checkpoint: list(
                islice(store.examples(confusion, window, checkpoint), most)
            )
        )

    def _read(self, read: Callable[[Store, Checkpoint], _T]) -> _T | None:
        """None unless the partition is ready."""
        with self._closing:
            if not (self._aggregator and self.is_ready):
                return None
            try:
                return read(self._aggregator.store, self._aggregator.checkpoint)
            except StoreError as error:
                self._unreadable = error
                return None

    def release(self) -> None:
        with self._faults():
            if self._aggregator:
                self._aggregator.save()
        self._close()

    def _open(self, now: int) -> None:
        context = self._context
        store, checkpoint = context.folder.open(self.number, context.ledger.id, now)
        self._aggregator = Aggregator(store, checkpoint, context.keys)
        self.offset, self._target, self._settled = checkpoint.offset or 0, self.end, 0
        start = OFFSET_BEGINNING if checkpoint.offset is None else checkpoint.offset
        context.follower.assign(context.ledger, {self.number: start}, {self.number: self.end})
        event = "rebuilding a partition" if checkpoint.offset is None else "resuming a partition"
        log.info(event, partition=self.number, offset=self.offset, end=self.end)

    def _close(self) -> None:
        with self._closing:
            aggregator, self._aggregator, self.is_ready, self._unreadable = (
                self._aggregator,
                None,
                False,
                None,
            )
        if aggregator:
            aggregator.store.close()
            self._context.follower.unassign(self._key)

    def _join(self, aggregator: Aggregator, logged: Logged, now: int) -> None:
        _, offset, at, record = logged
        try:
            delays = aggregator.add(record, at, offset)
        except LedgerError as error:
            self._pass_over(self.number, offset, error)
            return
        if at <= now:  # A record from the future must not make others expire.
            self._settled = at
        if delays and now - at < MINUTE:  # A rebuild would count the older ones again.
            self._context.delays.observe(np.divide(delays, 1000))

    def _pass_over(self, partition: int, offset: int, error: LedgerError) -> None:
        self._context.gaps.inc()
        self._log.error(
            "ledger record skipped", partition=partition, offset=offset, cause=str(error)
        )

    def restart_after_gap(self) -> None:
        self._context.gaps.inc()
        log.error(
            "gap in the ledger: records were deleted before they were scored. "
            "The counts now cover what is left; check the ledger's retention",
            partition=self.number,
            offset=self.offset,
        )
        self._close()
        self._context.folder.discard(self.number, "the ledger no longer has its offset")

    @contextmanager
    def _faults(self) -> Iterator[None]:
        """Close the store as of its last save, and set the condition for opening it again."""
        try:
            yield
        except UnknownPolicyError as error:
            policy = error.policy
            self._hold(str(error), lambda: self._context.keys.history.knows(policy))
        except (NewerLedgerError, NewerStoreError) as error:
            self._hold(str(error), self._after_a_pause())
        except DiskFullError as error:
            self._hold(
                f"the disk under {spelling('state_dir')} is full ({error}). The store is kept, and "
                "scoring resumes by itself: free some space, or enlarge the volume",
                self._after_a_pause(_LONGEST_WAIT_FOR_ROOM_SECONDS),
            )
        except StoreError as error:
            remedy = f"check the disk under {spelling('state_dir')}"
            self._hold(f"the store failed: {remedy} ({error})", self._after_a_pause())
            self._context.folder.discard(self.number, str(error))
        except BaseException:
            self._close()  # Or the way out would save half a record.
            raise

    def _hold(self, cause: str, may_retry: Callable[[], bool]) -> None:
        self._close()
        self._may_retry = may_retry
        self._report(cause)

    def _report(self, cause: str) -> None:
        if cause != self.fault:
            log.error("partition not scored", partition=self.number, cause=cause)
        self.fault = cause

    def _after_a_pause(self, longest: float = _LONGEST_PAUSE_SECONDS) -> Callable[[], bool]:
        due = time.monotonic() + min(self._pause, longest)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        return lambda: time.monotonic() >= due
