"""How many partitions one transaction may touch, so that it commits well within its timeout.

A request carries one partition's records, and a producer has five in flight to each broker. So a
transaction takes a fifth of a round trip for each partition, however few records it holds.
"""

import math
import time
from collections import Counter
from collections.abc import Iterable, Mapping

from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.outgoing import Outgoing
from taxoroute.kafka.properties import MOST_IN_FLIGHT
from taxoroute.kafka.transactions import Transactions

_REQUEST_SECONDS = 0.001  # A broker serves one connection's requests in turn.
_MARGIN = 3
_STEP_SECONDS, _LONGEST_TIMEOUT_SECONDS = 5, 45
_REMEMBERED_SECONDS = 600


class Breadth:
    """Narrow transactions would never catch up with traffic that is spread over many partitions.

    So where a batch does not fit, the next transactions get a longer timeout, up to a limit.
    """

    def __init__(self, cluster: Cluster, transactions: Transactions) -> None:
        self._cluster, self._transactions = cluster, transactions
        self._partitions: Mapping[str, int] = {}
        self._records: Counter[str] = Counter()  # In the open transaction, by topic.
        self._most = math.inf
        self._needed_seconds, self._needed_until = 0, 0.0

    def begin_transaction(self, partitions: Mapping[str, int]) -> None:
        """`partitions` has the count of each topic that may be written."""
        if time.monotonic() > self._needed_until:
            self._needed_seconds = 0
        timeout = min(self._transactions.allow(self._needed_seconds), _LONGEST_TIMEOUT_SECONDS)
        most = timeout / self._allowance()
        self._most = most if most < sum(partitions.values()) else math.inf
        self._partitions, self._records = partitions, Counter()

    def admits(self, outgoing: Iterable[Outgoing]) -> bool:
        """Whether the transaction has time for these records too."""
        if self._most == math.inf and not self._needed_seconds:
            return True
        for records in outgoing:
            self._records.update(records.topics)
        touched = sum(min(count, self._partitions[name]) for name, count in self._records.items())
        needed = _STEP_SECONDS * math.ceil(touched * self._allowance() / _STEP_SECONDS)
        if (needed := min(needed, _LONGEST_TIMEOUT_SECONDS)) >= self._needed_seconds:
            self._needed_seconds = needed
            self._needed_until = time.monotonic() + _REMEMBERED_SECONDS
        return touched <= self._most

    def _allowance(self) -> float:
        """The seconds of the timeout that each partition takes."""
        each = self._cluster.round_trip / MOST_IN_FLIGHT + _REQUEST_SECONDS
        return _MARGIN * each / self._cluster.brokers
