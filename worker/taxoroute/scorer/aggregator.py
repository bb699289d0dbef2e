"""The state of one ledger partition: a function of its records and the clock, however batched."""

from collections import defaultdict

from taxoroute.figures.key_cache import KeyCache
from taxoroute.figures.running_join import RunningJoin
from taxoroute.figures.running_totals import Sums, net
from taxoroute.figures.windows import MINUTE, tick_length
from taxoroute.ledger import LedgerRecord
from taxoroute.scorer.database import StoreError
from taxoroute.scorer.store import Checkpoint, Store

# RocksDB holds the GIL while it writes, so a longer write would hold up the router.
_STATES_PER_WRITE = 8192
_TOTALS_PER_WRITE = 32_768
_TICKS_PER_TURN = 20
_CLOCK_SLACK = 5 * MINUTE


class Aggregator:
    """After an exception other than `LedgerError`, close the store: it is as of the last `save`."""

    def __init__(self, store: Store, checkpoint: Checkpoint, keys: KeyCache) -> None:
        self.store = store
        self.checkpoint = checkpoint
        self._lifetimes = checkpoint.lifetimes
        self._tick = tick_length(self._lifetimes)
        self._join = RunningJoin(store, keys, self._lifetimes)
        self._saved_offset = checkpoint.offset
        self._added_since_sweep = 0

    def add(self, record: LedgerRecord, at: int, offset: int) -> list[int]:
        """Join the record that has this ledger time and offset.

        Gives the time from decision to label for each id that now has both for the first time.
        """
        delays = self._join.add(record, at)
        self.checkpoint.partition_counts[record.partitions] = at
        self.skip_to(offset + 1)
        if len(self._join.unsaved) >= _STATES_PER_WRITE:
            self.save()
        return delays

    def skip_to(self, offset: int) -> None:
        self.checkpoint.offset = max(offset, self.checkpoint.offset or 0)

    def mixed_partition_counts(self, now: int) -> list[int]:
        """The partition counts that living ids were hashed by, if there are several."""
        counts = self.checkpoint.partition_counts
        alive = sorted(count for count, at in counts.items() if at + max(self._lifetimes) > now)
        return alive if len(alive) > 1 else []

    def save(self) -> None:
        """Write states, totals and the offset at once."""
        if (offset := self.checkpoint.offset) is not None and offset != self._saved_offset:
            self._write(offset)

    def _write(self, offset: int) -> None:
        store, join = self.store, self._join
        arrivals, departures = join.pending.take(self.checkpoint.clock)
        self._added_since_sweep += len(join.unsaved)
        store.put_states(join.unsaved)
        store.add_to_totals(net(arrivals), 1)
        for tick, flow in departures.items():
            store.put_departures(tick, offset, flow)
        expiries: defaultdict[int, list[str]] = defaultdict(list)
        for tick, ids in join.expiries.items():
            expiries[max(tick, self.checkpoint.swept + 1)] += ids
        for tick, ids in expiries.items():
            store.put_expiries(tick, offset, ids)
        store.commit(self.checkpoint)
        join.unsaved, self._saved_offset = {}, offset
        join.expiries.clear()

    def advance(self, now: int) -> bool:
        """Move the windows towards `now`, and say whether they got there."""
        checkpoint, target = self.checkpoint, now // self._tick
        if (checkpoint.clock - target) * self._tick > _CLOCK_SLACK:
            raise StoreError("the clock was set back, and what left the windows cannot return")
        for _ in range(_TICKS_PER_TURN):
            if checkpoint.clock >= target:
                return True
            self.save()
            due = self.store.next_departure(checkpoint.clock, target)
            if due is None:
                checkpoint.clock = target
            else:
                self._depart(due)
        return False

    def _depart(self, tick: int) -> None:
        """In several writes if need be: a backlog can put a million confusions into one tick."""
        store, leaving = self.store, Sums()
        for flow in store.take_departures(tick):
            if len(leaving := net(flow, leaving)) >= _TOTALS_PER_WRITE:
                store.add_to_totals(leaving, -1)
                store.commit(self.checkpoint)
                leaving = {}
        self.checkpoint.clock = tick
        store.add_to_totals(leaving, -1)
        store.commit(self.checkpoint)

    def sweep(self, settled: int) -> None:
        """Delete some of what expired before `settled`, which no record to come may precede.

        Each call can delete more than was added since the last, so the store stops growing.
        """
        checkpoint, store = self.checkpoint, self.store
        target = settled // self._tick - 1  # One tick spare, for clocks that differ a little.
        if checkpoint.swept >= target:
            return
        self.save()
        allowance, self._added_since_sweep = _STATES_PER_WRITE + 2 * self._added_since_sweep, 0
        while allowance > 0:
            if not (row := store.take_expiries(checkpoint.swept, target)):
                checkpoint.swept = target
                store.free_disk()
                return
            tick, ids = row
            # A later decision or label may have given an id a later expiry, in another row.
            found = store.states(ids).items()
            store.delete_states({id_: s for id_, s in found if self._join.expiry_tick(s) <= target})
            checkpoint.swept = tick - 1
            store.commit(checkpoint)
            allowance -= len(ids) + 10
