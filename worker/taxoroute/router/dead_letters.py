"""A dead letter: the original record, with headers that say why and from where."""

from dataclasses import dataclass
from typing import Self

from confluent_kafka import Message

from taxoroute.kafka.outgoing import Outgoing, stored_size
from taxoroute.kafka.reading import first_timestamp, headers_of
from taxoroute.messages import Headers, Reject
from taxoroute.messages.fields import header
from taxoroute.messages.records import FIRST_REFUSED, FIRST_SENT
from taxoroute.router.batches import TopicRecords

REASON = "taxoroute.reason"
DETAIL = "taxoroute.detail"
TOPIC = "taxoroute.topic"
PARTITION = "taxoroute.partition"
OFFSET = "taxoroute.offset"
TIMESTAMP = FIRST_SENT
TRUNCATED = "taxoroute.truncated"
_OWN = frozenset((REASON, DETAIL, TOPIC, PARTITION, OFFSET, TIMESTAMP, TRUNCATED, FIRST_REFUSED))

SUPERSEDED = ".superseded"
"""Ends the reason of an order that a replay left out, since its ticket has a newer move."""
_MOST_FIRST_REFUSED_BYTES = 64  # Anyone can send the header, and a truncated letter must fit.


def dead_letters(
    consumed: TopicRecords, rejects: list[Reject], topic: str, limit: int, partitions: int
) -> Outgoing:
    """One for each reject. One too large for `limit` keeps only the headers that explain it.

    Those of one input partition stay together, so that a replay meets them in their order.
    """
    records, origins = consumed.records, consumed.origins
    values, keys, headers, numbers = [], [], [], []
    for reject in sorted(rejects, key=lambda reject: reject.row):
        row = reject.row
        facts = {
            REASON: reject.reason,
            DETAIL: reject.detail,
            TOPIC: consumed.topic,
            PARTITION: origins.partitions[row],
            OFFSET: origins.offsets[row],
            TIMESTAMP: first_timestamp(records.headers[row], origins.timestamps[row]),
        }
        own: Headers = [(name, str(fact).encode(errors="replace")) for name, fact in facts.items()]
        if first := header(records.headers[row], FIRST_REFUSED):
            own.append((FIRST_REFUSED, first[:_MOST_FIRST_REFUSED_BYTES]))
        value, key = records.values[row], records.keys[row]
        kept = senders_headers(records.headers[row]) + own
        if stored_size(value, key, kept) > limit:
            value, key, kept = None, None, [*own, (TRUNCATED, b"true")]
        values.append(value)
        keys.append(key)
        headers.append(kept)
        numbers.append(int(origins.partitions[row]) % partitions)
    return Outgoing([topic] * len(values), values, keys, headers, numbers)


def senders_headers(headers: Headers | None) -> Headers:
    """Without those that an earlier stay among the dead letters added."""
    return [each for each in headers or () if each[0] not in _OWN]


def first_refusal(letter: Message, cause: "Rejection") -> tuple[str, bytes]:
    """The header by which a replayed record keeps its turn."""
    own = b"%d,%d,%d" % (cause.partition, cause.offset, letter.timestamp()[1])
    return FIRST_REFUSED, header(headers_of(letter), FIRST_REFUSED) or own


def as_superseded(headers: Headers) -> Headers:
    """A dead letter's headers, with a reason of its own, which is replayed only on request."""
    suffix = SUPERSEDED.encode()
    return [(name, (text or b"") + suffix if name == REASON else text) for name, text in headers]


@dataclass(frozen=True)
class Rejection:
    """The headers of a dead letter, read back."""

    reason: str
    detail: str
    topic: str
    partition: int
    offset: int
    timestamp: int
    truncated: bool

    @property
    def source(self) -> str:
        return f"{self.topic}[{self.partition}] offset {self.offset}"

    @property
    def superseded(self) -> bool:
        return self.reason.endswith(SUPERSEDED)

    @classmethod
    def read(cls, headers: Headers) -> Self | None:
        """None for a record that is not a dead letter."""
        facts = {name: (text or b"").decode(errors="replace") for name, text in headers}
        try:
            numbers = (int(facts[PARTITION]), int(facts[OFFSET]), int(facts[TIMESTAMP]))
            return cls(facts[REASON], facts[DETAIL], facts[TOPIC], *numbers, TRUNCATED in facts)
        except (KeyError, ValueError):
            return None
