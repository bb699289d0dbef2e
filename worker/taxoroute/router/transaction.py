"""One transaction of the router: its batches, their offsets and their counts, all or nothing."""

from collections.abc import Callable

from confluent_kafka import TopicPartition

from taxoroute.figures.recent_outputs import OutputCounts
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.follower import PartitionKey
from taxoroute.kafka.outgoing import Outgoing
from taxoroute.kafka.transactions import GroupOffsets, Transactions
from taxoroute.router.batches import InputBatch, extended, next_offsets
from taxoroute.router.inputs import Inputs
from taxoroute.router.metrics import PendingCounts, RouterMetrics
from taxoroute.router.routing import RoutedBatch


class OpenTransaction:
    """The batches written so far. It commits when its block ends, or after a failure aborts."""

    def __init__(
        self,
        transactions: Transactions,
        inputs: Inputs,
        metrics: RouterMetrics,
        bookmark: Callable[[list[TopicPartition], OutputCounts], Outgoing],
    ) -> None:
        self._transactions = transactions
        self._inputs = inputs
        self._metrics = metrics
        self._bookmark = bookmark
        self._ranges: dict[PartitionKey, range] = {}
        self._group_metadata = None
        self._pending = PendingCounts()
        self._failure: BrokerError | None = None

    def __enter__(self) -> "OpenTransaction":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is None:
            self.commit()
        if self._ranges:
            self._transactions.close()
            self._metrics.aborted()
        if self._failure:
            raise self._failure

    def write(self, batch: InputBatch, routed: RoutedBatch) -> None:
        self._ranges, self._group_metadata = (
            extended(self._ranges, batch.ranges),
            batch.group_metadata,
        )
        self._transactions.write(routed.outgoing)
        self._pending.add(batch, routed)

    def commit(self) -> None:
        """A failure is raised only at the end: in a rebalance, `consume` would drop its records."""
        if not self._ranges or self._failure:
            return
        ends, outputs = next_offsets(self._ranges), self._metrics.outputs_in(self._pending)
        try:
            self._transactions.write([self._bookmark(ends, outputs)])
            self._inputs.confirm()
            self._transactions.commit([GroupOffsets(ends, self._group_metadata)])
        except BrokerError as failure:
            self._failure = failure
            return
        self._inputs.settle(self._ranges)
        if any(self._ranges.values()):  # A bookmark alone must not pass for progress.
            self._metrics.committed(self._pending)
        self._ranges, self._pending = {}, PendingCounts()
