"""Records on their way to Kafka, and the room that they need there."""

from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress

from taxoroute.messages import Headers

# Upper bounds of what Kafka's format adds to a record that travels alone, and to each header.
_RECORD_FRAMING = 100
_HEADER_FRAMING = 8


def stored_size(value: bytes | None, key: bytes | None, headers: Headers | None) -> int:
    """What a record counts for against a topic's `max.message.bytes`, at most."""
    size = _RECORD_FRAMING + len(value or b"") + len(key or b"")
    for name, text in headers or ():
        size += _HEADER_FRAMING + len(name.encode()) + len(text or b"")
    return size


def too_large(size: int, topic: str, limit: int) -> str:
    return (
        f"a record of {size} bytes is too large for topic {topic}, which takes {limit}: "
        "raise its max.message.bytes (and the client's message.max.bytes, if you set that)"
    )


def _longest(column: Iterable[Sized | None]) -> int:
    return max(set(map(len, filter(None, column))), default=0)  # `max` is slow over many.


@dataclass(frozen=True)
class Outgoing:
    """Columns, with an entry for each record. Without `partitions`, the keys choose them."""

    topics: Sequence[str]
    values: Sequence[bytes | None]
    keys: Sequence[bytes | None]
    headers: Sequence[Headers | None] | None = None
    partitions: Sequence[int] | None = None

    def __post_init__(self) -> None:
        optional = filter(None, (self.headers, self.partitions))
        if set(map(len, (self.values, self.keys, *optional))) != {len(self.topics)}:
            raise ValueError("a short column would leave records unsent")

    def sizes(self) -> list[int]:
        headers = self.headers or [None] * len(self.values)
        return list(map(stored_size, self.values, self.keys, headers))

    @cached_property
    def size_bound(self) -> int:
        """No record is larger. This costs no Python call for each one."""
        size = _RECORD_FRAMING + _longest(self.values) + _longest(self.keys)
        if most := _longest(self.headers or ()):
            names, texts = zip(*chain.from_iterable(filter(None, self.headers or ())), strict=True)
            size += most * (
                _HEADER_FRAMING + _longest(map(str.encode, set(names))) + _longest(texts)
            )
        return size

    def select(self, kept: Sequence[bool]) -> "Outgoing":
        return Outgoing(
            list(compress(self.topics, kept)),
            list(compress(self.values, kept)),
            list(compress(self.keys, kept)),
            self.headers and list(compress(self.headers, kept)),
            self.partitions and list(compress(self.partitions, kept)),
        )
