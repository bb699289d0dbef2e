"""RocksDB, tuned for a stream of point writes and look-ups in bounded memory."""

import errno
import os
import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import rocksdict

from taxoroute.errors import TaxorouteError

_MB = 1 << 20
# RocksDB makes writes and flushes wait once 20 files await compaction.
_FILES_NEAR_A_STALL = 16
_STALL_SECONDS = 0.01
_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


class StoreError(TaxorouteError):
    """A local store that cannot be trusted or written. The ledger can always rebuild it."""


class DiskFullError(StoreError):
    """A disk, a quota or a limit on file size leaves no room. The store itself is sound."""


@cache
def _options() -> rocksdict.Options:
    """Shared by every partition, so that their number does not change the memory they take."""
    table = rocksdict.BlockBasedOptions()
    table.set_block_cache(rocksdict.Cache(64 * _MB))
    table.set_bloom_filter(10, False)
    # Indexes and filters grow with the store, so they too are read piecemeal through the cache.
    table.set_cache_index_and_filter_blocks(True)
    table.set_index_type(rocksdict.BlockBasedIndexType.two_level_index_search())
    table.set_partition_filters(True)
    table.set_pin_l0_filter_and_index_blocks_in_cache(True)

    options = rocksdict.Options(raw_mode=True)  # Any other mode would unpickle what it reads.
    options.create_if_missing(True)
    options.set_block_based_table_factory(table)
    options.set_write_buffer_manager(rocksdict.WriteBufferManager(96 * _MB, False))
    options.set_write_buffer_size(12 * _MB)
    options.set_allow_concurrent_memtable_write(False)  # One thread writes.
    options.set_memtable_whole_key_filtering(True)
    options.set_memtable_prefix_bloom_ratio(0.03)
    options.set_compression_type(rocksdict.DBCompressionType.lz4())
    options.add_compact_on_deletion_collector_factory(0, 0, 0.5)
    options.set_max_open_files(128)
    options.set_keep_log_file_num(1)
    options.set_max_log_file_size(_MB)
    options.set_stats_dump_period_sec(0)
    options.set_max_manifest_file_size(4 * _MB)
    return options


@contextmanager
def store_errors(kind: type[Exception] = Exception) -> Iterator[None]:
    """rocksdict raises nothing more specific than `Exception`, so only the text tells the cause."""
    try:
        yield
    except kind as error:
        if cause := next((each for each in _NO_ROOM if each in str(error)), None):
            raise DiskFullError(cause) from None
        raise StoreError(str(error)) from None


class Database:
    """Bytes by key. Every method but `close` raises `StoreError` on any failure.

    None waits inside RocksDB for a compaction. It would hold the GIL, and so stop the router too,
    and on a full disk the compaction never comes.
    """

    def __init__(self, folder: Path) -> None:
        with store_errors():
            self._rocks = rocksdict.Rdict(str(folder), _options())

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        with store_errors():
            return cast(list[bytes | None], self._rocks.get(cast(list[Any], keys)))

    def scan(self, start: bytes, end: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The keys from `start` up to but without `end`, as they were at one moment."""
        with store_errors():
            bounds = rocksdict.ReadOptions()
            bounds.set_iterate_upper_bound(end)
            cursor = self._rocks.iter(bounds)
            cursor.seek(start)
            while cursor.valid() and (key := cursor.key()) < end:
                yield key, cursor.value()
                cursor.next()
            cursor.status()

    def write(self, puts: Mapping[bytes, bytes], deletes: Collection[bytes]) -> None:
        """All or nothing."""
        while not self._write_unless_stalled(puts, deletes):
            # Lack of room is the one failure of a compaction that does not fail the write itself.
            if self._property("background-errors"):
                raise DiskFullError(os.strerror(errno.ENOSPC))
            time.sleep(_STALL_SECONDS)

    def keys_on_disk(self) -> int:
        """An estimate."""
        with store_errors():
            return sum(file["num_entries"] for file in self._rocks.live_files())

    def flush(self) -> None:
        if not self._is_near_a_stall():
            with store_errors():
                self._rocks.flush(wait=False)

    def close(self) -> None:
        with suppress(StoreError), store_errors():
            if self._is_near_a_stall():
                self._rocks.cancel_all_background(True)  # Or closing would flush.
        with suppress(StoreError), store_errors():
            self._rocks.close()

    def _write_unless_stalled(
        self, puts: Mapping[bytes, bytes], deletes: Collection[bytes]
    ) -> bool:
        batch, options = rocksdict.WriteBatch(raw_mode=True), rocksdict.WriteOptions()
        options.no_slowdown = True
        # In order, each key goes in next to the last. Python sorts text faster than bytes.
        keys = sorted(puts, key=bytes.hex)
        deque(map(batch.put, keys, map(puts.__getitem__, keys)), maxlen=0)
        deque(map(batch.delete, deletes), maxlen=0)
        try:
            with store_errors():
                self._rocks.write(batch, options)
        except StoreError as error:
            if "Write stall" not in str(error):
                raise
            return False
        return True

    def _is_near_a_stall(self) -> bool:
        return self._property("num-files-at-level0") >= _FILES_NEAR_A_STALL

    def _property(self, name: str) -> int:
        with store_errors():
            return int(self._rocks.property_value(f"rocksdb.{name}") or 0)
