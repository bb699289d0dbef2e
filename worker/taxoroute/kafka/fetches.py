"""Fetches that are as large as the link needs, and as the records' compression allows.

A consumer reads one fetch from each broker in a round trip, and inflates all of it at once. So it
begins with small fetches, and measures what they inflate to before it asks for more.
"""

from collections import deque

import msgspec

from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.properties import Properties, small_fetches
from taxoroute.policy import Policy

_BYTES_PER_SECOND = 200 << 20  # More than a process can work through.
_MOST_INFLATED_BYTES = 32 << 20
# Over all brokers. It bounds memory where the next records compress far better than the last.
_MOST_BYTES = 2 << 20
_RECORD_OVERHEAD = 400  # What the client keeps beside each record.
_FETCHES_PER_SAMPLE = 4  # The newest fetch may be counted before it is inflated.
_SAMPLES = 100


class _Statistics(msgspec.Struct):
    """A consumer's totals, as librdkafka names them."""

    name: str = ""
    age: int = 0  # In microseconds.
    rx_bytes: int = 0
    rxmsgs: int = 0
    rxmsg_bytes: int = 0

    @property
    def inflated(self) -> int:
        return self.rxmsg_bytes + _RECORD_OVERHEAD * self.rxmsgs


class FetchSizer:
    """For one consumer after another, since a consumer's properties are fixed for its life."""

    def __init__(self, cluster: Cluster, sample_seconds: float = 1) -> None:
        self._cluster = cluster
        self._watch = {"statistics.interval.ms": int(1000 * sample_seconds), "stats_cb": self._note}
        self._least = self._share = 0  # Of one fetch from one broker, in bytes.
        self._sampled = _Statistics()
        self._inflations: deque[float] = deque(maxlen=_SAMPLES)

    @property
    def has_grown(self) -> bool:
        return self._share > self._least

    def properties(self, policy: Policy | None = None) -> Properties:
        """Once they differ from those of the present consumer, it is time for a new one."""
        small = small_fetches(self._cluster.settings, self._cluster.brokers, policy)
        if "fetch.max.bytes" not in small:  # The user has chosen.
            return small
        self._least = small["fetch.max.bytes"]
        return {"fetch.max.bytes": max(self._least, self._share), **self._watch}

    def _note(self, text: str) -> None:
        now = msgspec.json.decode(text, type=_Statistics)
        before = self._sampled if now.name == self._sampled.name else _Statistics()
        received, share = now.rx_bytes - before.rx_bytes, max(self._least, self._share)
        if received < _FETCHES_PER_SAMPLE * share:
            return
        self._sampled = now
        self._inflations.append(max(1, (now.inflated - before.inflated) / received))
        round_trip, brokers = self._cluster.round_trip, self._cluster.brokers
        room = min(_MOST_BYTES, _MOST_INFLATED_BYTES / max(self._inflations)) / brokers
        wanted = min(room, _BYTES_PER_SECOND * round_trip)
        round_trips = (now.age - before.age) / 1e6 / max(round_trip, 1e-6)
        is_held_back = received > share * round_trips / 4
        # A new consumer costs a group a rebalance, so only a large step is worth one.
        if room < share / 2 or (is_held_back and wanted > 2 * share):
            self._share = int(wanted)
