"""A group's offsets, kept in the ledger too: Kafka forgets a group that is idle for a week.

Each transaction that commits offsets ends with a bookmark, a record in the ledger's first partition
that holds no entries and has those offsets in a header. This is a stored format (docs/formats.md).
"""

from collections.abc import Generator, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field

import msgspec
from confluent_kafka import TopicPartition

from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.kafka.outgoing import Outgoing
from taxoroute.kafka.reading import headers_of, read_topic
from taxoroute.ledger import LabelRecord
from taxoroute.ledger.records import pack
from taxoroute.messages.fields import header

HEADER = "taxoroute.offsets"
RENEW_SECONDS = 60
"""A router bookmarks even its quiet partitions this often, so that none lies far back."""

_HOME = 0
_FIRST_SEARCHED, _MOST_SEARCHED = 500, 200_000  # Offsets of the ledger.


class _TopicOffsets(msgspec.Struct, array_like=True):
    id: str
    partitions: int
    offsets: dict[int, int]


class _Bookmark(msgspec.Struct, array_like=True):
    group: str
    ledger_id: str
    topics: dict[str, _TopicOffsets]


@dataclass
class Recalled:
    """Where the bookmarks say that a group stopped in one topic."""

    offsets: dict[int, int] = field(default_factory=dict)
    replaced: bool = False
    """It read an earlier topic of this name. A partition without an offset is unread."""
    whole: bool = False
    """No partition's bookmark can be missing."""


def bookmark(
    group: str,
    offsets: Iterable[TopicPartition],
    topics: Mapping[str, Topic],
    ledger: Topic,
    hashed_by: int,
    policy_id: str = "",
) -> Outgoing:
    """To a reader that knows nothing of bookmarks, it is a record without labels."""
    marked: dict[str, _TopicOffsets] = {}
    for each in offsets:
        topic = topics[each.topic]
        own = marked.setdefault(topic.name, _TopicOffsets(topic.id, topic.partitions, {}))
        own.offsets[each.partition] = each.offset
    value = pack(LabelRecord(policy_id, next(iter(marked)), hashed_by, []))
    text = msgspec.json.encode(_Bookmark(group, ledger.id, marked))
    return Outgoing([ledger.name], [value], [None], [[(HEADER, text)]], [_HOME])


def recall(
    cluster: Cluster, wanted: Iterable[tuple[str, Topic]], since: int | None = None
) -> dict[tuple[str, str], Recalled]:
    """By group and topic name, leaving out those that have no bookmark.

    It searches the ledger back to the time `since`, or else the stretch that a router's lie in.
    """
    sought = {(group, topic.name): topic for group, topic in wanted}
    found: dict[tuple[str, str], Recalled] = {}
    if not sought:
        return found
    ledger = cluster.topic(cluster.settings.ledger_topic)
    with closing(_newest_first(cluster, ledger, since)) as bookmarks:
        for mark in bookmarks:
            # Where marks stand in for ids, they are forgotten along with the group.
            ids_hold = mark.ledger_id == ledger.id
            if not (ids_hold or ledger.lacks_id):
                break  # The ledger is a copy, and these are another cluster's offsets.
            for name, marked in mark.topics.items():
                if (topic := sought.get(key := (mark.group, name))) is None:
                    continue
                recalled = found.setdefault(key, Recalled())
                if ids_hold and marked.id != topic.id:
                    recalled.replaced = recalled.whole = True
                else:
                    recalled.offsets = marked.offsets | recalled.offsets
                    recalled.whole = recalled.offsets.keys() >= set(range(marked.partitions))
                if recalled.whole:
                    del sought[key]
            if not sought:
                break
    return found


def _newest_first(
    cluster: Cluster, ledger: Topic, since: int | None
) -> Generator[_Bookmark, None, None]:
    if not (ledger.exists or ledger.hidden):
        return
    if obstacle := ledger.obstacle("Read"):
        raise BrokerError(obstacle)
    end = cluster.offsets(ledger, "latest")[_HOME]
    first = cluster.offsets(ledger, "earliest" if since is None else since)[_HOME]
    first, span = max(first, end - _MOST_SEARCHED if since is None else 0), _FIRST_SEARCHED
    while end > first:
        start = max(first, end - span)
        batches = read_topic(cluster, ledger.name, offsets={_HOME: start}, before={_HOME: end})
        texts = [header(headers_of(record), HEADER) for batch in batches for record in batch]
        for text in filter(None, reversed(texts)):
            with suppress(ValueError):  # Somebody else's record, which the scorer reports.
                yield msgspec.json.decode(text, type=_Bookmark)
        end, span = start, min(8 * span, _MOST_SEARCHED)
