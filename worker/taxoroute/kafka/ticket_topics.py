"""How long, and how large, the topics that hold tickets must keep them: more than the inputs do."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import NamedTuple, Self

from taxoroute.kafka.cluster import Cluster
from taxoroute.messages.encodings import MAX_MESSAGE_BYTES
from taxoroute.settings import Settings

Config = Mapping[str, str]

SIZE, RETENTION = "max.message.bytes", "retention.ms"
FOR_EVER = -1
BY_TIME_ALONE = {"cleanup.policy": "delete", "retention.bytes": "-1"}

_MILLISECOND = timedelta(milliseconds=1)
_MARGIN_MS = timedelta(days=7) // _MILLISECOND  # Time for a scorer, or a person, to catch up.
_LONGEST_MS = 2**63 - 1
# For the key, the sender's headers, and what a decision, an order and a dead letter add.
_ADDED_BYTES = 2 << 20
# Kafka's client reads no response of over 100 MB, and the router holds a copy of what it writes.
_MOST_INPUT_BYTES = 64 << 20


class TicketNeeds(NamedTuple):
    """What a topic needs in order to outlive and outsize the inputs."""

    ledger_ms: int
    input_ms: int = 0
    input_bytes: int = 0

    @classmethod
    def of(cls, settings: Settings, configs: Mapping[str, Config]) -> Self:
        """`configs` has the settings of the inputs and of the ledger, as far as they are known."""
        inputs = [configs.get(name, {}) for name in settings.input_topics]
        largest = max(int(config.get(SIZE, 0)) for config in inputs)
        return cls(
            longest_retention([configs.get(settings.ledger_topic, {})], ledger_retention(settings)),
            longest_retention(inputs),
            min(largest, _MOST_INPUT_BYTES),
        )

    @classmethod
    def read(cls, cluster: Cluster) -> Self:
        settings = cluster.settings
        return cls.of(settings, cluster.configs([*settings.input_topics, settings.ledger_topic]))

    @property
    def config(self) -> dict[str, str]:
        """A compressed input holds records far above its own limit, and the router writes them
        inflated. So the size is at least that of the largest message that the router reads.
        """
        retention = max(self.ledger_ms, self.input_ms + _MARGIN_MS)
        if FOR_EVER in (self.ledger_ms, self.input_ms) or retention > _LONGEST_MS:
            retention = FOR_EVER
        size = max(MAX_MESSAGE_BYTES, self.input_bytes) + _ADDED_BYTES
        return {**BY_TIME_ALONE, RETENTION: str(retention), SIZE: str(size)}

    def lasts(self, retention: int) -> bool:
        if FOR_EVER in (retention, self.ledger_ms, self.input_ms):
            return retention == FOR_EVER
        return retention >= self.ledger_ms and retention > self.input_ms

    def holds(self, size: int) -> bool:
        """This asks less than `config` gives, since hosted clusters cap the size at 8 MiB."""
        return size >= max(MAX_MESSAGE_BYTES, self.input_bytes)


def longest_retention(configs: Iterable[Config], at_least: int = 0) -> int:
    """Of the topics that delete by age, and show it."""
    found = [
        int(config[RETENTION])
        for config in configs
        if RETENTION in config and "delete" in config.get("cleanup.policy", "delete")
    ]
    return FOR_EVER if FOR_EVER in found else max([at_least, *found])


def ledger_life(settings: Settings) -> int:
    """For how many milliseconds the scorer needs a ledger record."""
    return (settings.label_horizon + settings.label_wait) // _MILLISECOND


def ledger_retention(settings: Settings) -> int:
    """The `retention.ms` that the ledger is created with."""
    return ledger_life(settings) + _MARGIN_MS
