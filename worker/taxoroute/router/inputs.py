"""Batches of outputs, labels and reassignments. One that is not committed comes again."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.kafka.fetches import FetchSizer
from taxoroute.kafka.follower import PartitionKey
from taxoroute.kafka.properties import Properties
from taxoroute.logs import log
from taxoroute.policy import Policy
from taxoroute.router.batches import BatchSizer, InputBatch, extended, next_offsets
from taxoroute.router.bookmarks import RENEW_SECONDS
from taxoroute.router.gaps import OnLost, reposition
from taxoroute.router.membership import ANSWER_SECONDS, RouterMember
from taxoroute.router.offsets import Starts
from taxoroute.router.subscription import Subscription

_CHECK_SECONDS = 3
# The client reads a topic that was made anew from its old position, and passes over what lies
# before. It backs off for half a second first, so no such batch escapes a check this recent.
_BUSY_CHECK_SECONDS = 0.3
_LEADERS_CHECK_SECONDS = 10
_SENDING_SECONDS = 0.002
_HELD_OFFSETS_SECONDS = 25  # By a dead peer's transaction, until the brokers abort it.


class Inputs:
    def __init__(self, cluster: Cluster, on_lost: OnLost, starts: Starts | None = None) -> None:
        self.lag: dict[PartitionKey, int] = {}
        self._cluster = cluster
        self._subscription = Subscription(cluster)
        self._on_lost, self._starts = on_lost, starts
        self._member: RouterMember | None = None
        self._fetch_sizer = FetchSizer(cluster)
        self._fetches: Properties = {}
        self._checked = self._gathered = self._next_leaders_check = self._next_renewal = 0.0
        self._renewing = False
        self._sizer = BatchSizer(may_be_binary=cluster.registry is not None)
        self._uncommitted: Mapping[PartitionKey, range] = {}
        self._rewound: dict[PartitionKey, int] = {}
        self._settled: dict[PartitionKey, int] = {}  # Committed since the last rebalance or rewind.

    @property
    def topics(self) -> Mapping[str, Topic]:
        """Those that the batches come from, as they were when this worker joined the group."""
        return self._subscription.topics

    @property
    def obstacle(self) -> str | None:
        """Why this worker is not a working member of the group, or leaves some outputs unread."""
        if not self._member:
            return "not yet reading the inputs"
        return self._member.admission.obstacle or self._subscription.obstacle

    @property
    def reads_reassignments(self) -> bool:
        """Known once `take` has returned."""
        return self._subscription.reassignments_obstacle is None

    @property
    def is_far(self) -> bool:
        """Whether the round trip has held back a backlog."""
        return self._fetch_sizer.has_grown

    @property
    def retrying(self) -> bool:
        """Whether the records of a failed batch are on their way back."""
        return bool(self._rewound)

    def status(self) -> dict[str, Any]:
        return self._subscription.status(self.lag)

    def take(self, policy: Policy) -> InputBatch | None:
        """A transaction's first batch, after a short wait. What is not settled comes again."""
        fetches = self._fetch_sizer.properties(policy)
        if fetches != self._fetches or (self._member and self._subscription.begun_by_peer()):
            if self._member and (size := fetches.get("fetch.max.bytes")):
                log.info("joining the group again", fetch_bytes=size)
            self.close()  # A consumer's properties are fixed for its life.
            self._fetches = fetches
        if time.monotonic() > self._next_leaders_check or not self._member:
            self._subscription.check_leaders()
            self._next_leaders_check = time.monotonic() + _LEADERS_CHECK_SECONDS
        if self._member and self._member.may_be_stuck and not self.give_up():
            raise BrokerError("the coordinator of the routers' group does not answer")
        member = self._member or self._join()
        if self._uncommitted:
            self._rewind(member)
        self._sizer.begin_transaction(self._cluster.round_trip)
        batch = self._with_renewal(member, self._gather(member))
        is_last = batch and not self._sizer.wants_more  # Else `confirm` comes after the last.
        due = self._gathered - self._checked > (_BUSY_CHECK_SECONDS if is_last else _CHECK_SECONDS)
        if (due or member.reassigned) and self._topics_changed(member):
            self.close()
        elif member.out_of_range:
            reposition(self._cluster, member, self._starts or {}, self._on_lost)
            self.close()  # The client reads such a partition only once it is assigned again.
        elif batch and batch.group_metadata:
            return batch
        return None

    def take_more(
        self, sent: Callable[[float], float], before_revoking: Callable[[], None]
    ) -> InputBatch | None:
        """Another batch for the same transaction, if one is waiting. `sent` is `Transactions`'s."""
        while self._sizer.wants_more and self._sizer.is_full:
            self._sizer.sent(sent(_SENDING_SECONDS))
        if not (self._member and self._sizer.wants_more):
            return None
        with self._member.before_revoking(before_revoking):
            batch = self._gather(self._member)
        return batch if batch and batch.group_metadata else None

    def confirm(self) -> None:
        """Before a commit: raise if a later batch may have come from a topic that was made anew."""
        overdue = self._gathered - self._checked > _BUSY_CHECK_SECONDS
        if overdue and self._member and self._topics_changed(self._member):
            self._checked = 0  # So that the next `take` finds it too.
            raise BrokerError("an input topic has changed, and is opened anew")

    def settle(self, committed: Mapping[PartitionKey, range]) -> None:
        self._cluster.note_commit(next_offsets(committed))
        ends = {key: offsets.stop for key, offsets in committed.items()}
        left = {
            key: range(ends.get(key, offsets.start), offsets.stop)
            for key, offsets in self._uncommitted.items()
        }
        self._uncommitted = {key: offsets for key, offsets in left.items() if offsets}
        self._settled |= ends
        self._rewound = {}
        self._sizer.committed()
        if self._renewing:
            self._renewing, self._next_renewal = False, time.monotonic() + RENEW_SECONDS

    def give_up(self) -> bool:
        """Leave the partitions to the peers, if the coordinator can be told. Else stay awake.

        A member that went unheard would keep them until its session ended, even against itself.
        """
        if not self._member:
            return False
        if not self._member.reaches_coordinator():
            self._sizer.begin_transaction()
            self._gather(self._member)
            return False
        self._sizer.failed()
        self.close()
        return True

    def close(self) -> None:
        """Leave the group. The next `take` joins afresh, and starts from the committed offsets."""
        if self._member:
            self._member.leave()
        self._member = None
        self._uncommitted, self._rewound, self._settled, self.lag = {}, {}, {}, {}

    def _gather(self, member: RouterMember) -> InputBatch | None:
        """A batch has no group metadata if it may not be committed."""
        idle = self._sizer.idle
        messages = member.consume(*self._sizer.request())
        if idle and messages and not (member.revoked or member.reassigned):
            self._sizer.woke(messages[0])
            count, wait = self._sizer.request()
            messages += member.consume(count - 1, wait)
        self._sizer.took(messages)
        self._gathered = time.monotonic()
        if member.reassigned:
            self._renewing, self._next_renewal = False, self._gathered
        if member.revoked:
            self._rewound, self._settled = {}, {}
        markers = self._markers_passed(member) if idle and not messages else {}
        if not (messages or markers):
            return None
        batch = InputBatch.of(messages, self._cluster, self.topics)
        self._uncommitted = extended(self._uncommitted, batch.ranges)  # Markers need no rewind.
        # The broker checks the member, not who owns a partition: stale work would pass.
        group_metadata = None if member.revoked else member.group_metadata()
        return replace(batch, ranges=markers or batch.ranges, group_metadata=group_metadata)

    def _with_renewal(self, member: RouterMember, batch: InputBatch | None) -> InputBatch | None:
        """Now and then a batch commits every partition's offset, to bookmark the quiet ones too."""
        self._renewing = False
        if self._gathered < self._next_renewal or self._rewound or member.revoked:
            return batch
        try:
            committed = member.committed(member.positions(), ANSWER_SECONDS)
        except BrokerError:
            if self._gathered - self._next_renewal > _HELD_OFFSETS_SECONDS:
                raise  # The client cannot begin its partitions without them either.
            return batch
        member.out_of_range |= min(committed.values(), default=0) < 0
        if not committed:
            self._next_renewal = self._gathered + RENEW_SECONDS
            return batch
        self._renewing = True
        batch = batch or InputBatch([], [], {}, member.group_metadata())
        standing = {key: range(offset, offset) for key, offset in committed.items()}
        return replace(batch, ranges={**standing, **batch.ranges})

    def _markers_passed(self, member: RouterMember) -> dict[PartitionKey, range]:
        """A sender's transaction markers take offsets too. Uncommitted, they look like lag."""
        positions = member.positions() if self._settled else {}
        ranges = {key: range(at, positions.get(key, at)) for key, at in self._settled.items()}
        return {key: offsets for key, offsets in ranges.items() if offsets}

    def _rewind(self, member: RouterMember) -> None:
        ranges = self._uncommitted
        resumed = member.rewind(ranges)
        self._rewound = {key: at for key, at in resumed.items() if at < ranges[key].stop}
        self._uncommitted, self._settled = {}, {}
        self._sizer.failed()

    def _join(self) -> RouterMember:
        self._member = RouterMember(self._cluster, self._subscription.choose(), self._fetches)
        return self._member

    def _topics_changed(self, member: RouterMember) -> bool:
        """Whether an input was created, replaced or grown. Measures the lag as well."""
        starts = {key: offsets.start for key, offsets in self._uncommitted.items()}
        self.lag = member.lag(self._rewound | starts)
        changed = self._subscription.outdated()
        self._checked = time.monotonic()
        return changed
