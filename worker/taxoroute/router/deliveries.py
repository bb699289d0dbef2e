"""Routed messages as Kafka records, and which of them their topics can take."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from operator import itemgetter
from typing import TypeVar

import numpy as np
import orjson

from taxoroute.hierarchy.arrays import Ints
from taxoroute.kafka.outgoing import Outgoing, too_large
from taxoroute.messages import Decided, Reason, Reject, RoutedEncoder
from taxoroute.messages.framing import SCHEMA_HEADERS
from taxoroute.messages.records import without_headers
from taxoroute.messages.routed import DECISION_HEADER, with_decisions
from taxoroute.policy import Policy
from taxoroute.policy.destinations import TopicMap
from taxoroute.router.batches import TopicRecords
from taxoroute.router.destinations import Destinations
from taxoroute.settings import Settings

THEN_REPLAY = "then run `taxoroute dead-letters replay`"
WRITTEN = "written"
AUDIT_RESULTS = (WRITTEN, Reason.TOPIC_UNAVAILABLE.value, Reason.TOO_LARGE.value)

_T = TypeVar("_T")


class RoutedWriter:
    """Gives a decision its topic, key, value and headers, as the policy's `emit` has them."""

    def __init__(self, policy: Policy, settings: Settings) -> None:
        self.topics = TopicMap(policy, settings.topic_plan)
        self._encoder = RoutedEncoder(policy)
        self._original = policy.spec.emit == "original"
        # On an envelope, these would tell of the input: another router's decision, and its schema.
        self._stale = {DECISION_HEADER, *([SCHEMA_HEADERS["value"]] if settings.registry else [])}

    def records(self, decided: Decided, outputs: TopicRecords) -> Outgoing:
        records, sources = outputs.records, sources_of(outputs)
        topics = self.topics.topics(decided.place, decided.overrides)
        keys = decided.own(records.keys)
        headers = decided.own(records.headers) if any(records.headers) else None
        if self._original:
            decisions = self._encoder.encode_decisions(decided, sources)
            headers = with_decisions(headers, decisions)
            return Outgoing(topics, decided.own(records.values), keys, headers)
        if not all(keys):
            pairs = zip(keys, decided.ids, strict=True)
            keys = [id_.encode() if key is None else key for key, id_ in pairs]
        names = map(itemgetter(0), chain.from_iterable(filter(None, headers or ())))
        if headers and not self._stale.isdisjoint(names):
            headers = [without_headers(each, *self._stale) for each in headers]
        return Outgoing(topics, self._encoder.encode(decided, sources), keys, headers)


def refusals(
    routed: Outgoing, rows: Ints, destinations: Destinations, *, can_shrink: bool
) -> dict[int, Reject]:
    """The input records, by row, with a routed message that its topic cannot take.

    `can_shrink` says whether `forward` would make a replayed one smaller.
    """
    if not len(rows) or (
        not destinations.obstacles and routed.size_bound <= min(destinations.limits.values())
    ):
        return {}
    refused = {}
    for row, topic, size in zip(rows.tolist(), routed.topics, routed.sizes(), strict=True):
        if topic in destinations.obstacles:
            detail = f"{destinations.obstacles[topic]}; {THEN_REPLAY}"
            refused[row] = Reject(row, Reason.TOPIC_UNAVAILABLE, detail)
        elif size > destinations.limits[topic]:
            cause = too_large(size, topic, destinations.limits[topic])
            if can_shrink:
                cause += ", or copy fewer fields with the policy's `forward`"
            refused[row] = Reject(row, Reason.TOO_LARGE, f"{cause}; {THEN_REPLAY}")
    return refused


def audit_copies(
    routed: Outgoing, positions: list[int], topic: str, limit: int
) -> tuple[Outgoing, Counter[str]]:
    """The copies that fit, and how many do and do not. One that does not holds up no ticket."""
    headers = routed.headers and _at(routed.headers, positions)
    values, keys = _at(routed.values, positions), _at(routed.keys, positions)
    copies = Outgoing([topic] * len(positions), values, keys, headers)
    if routed.size_bound > limit:
        copies = copies.select([size <= limit for size in copies.sizes()])
    written = len(copies.topics)
    return copies, Counter({WRITTEN: written, Reason.TOO_LARGE.value: len(positions) - written})


def _at(column: Sequence[_T], positions: list[int]) -> list[_T]:
    return list(map(column.__getitem__, positions))


def sources_of(consumed: TopicRecords) -> list[bytes]:
    """Each record's `source`, as JSON. All are cut from the text of one list of pairs."""
    start = b'{"topic":%b,"partition":' % orjson.dumps(consumed.topic)
    pairs = orjson.dumps(np.column_stack(consumed.origins[1:]), option=orjson.OPT_SERIALIZE_NUMPY)
    text = pairs[1:-1].replace(b"],", b"}\n").replace(b",", b',"offset":').replace(b"[", start)
    return (text[:-1] + b"}").split(b"\n")
