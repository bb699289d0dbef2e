"""A group's offsets, kept in the ledger too: Kafka forgets a group that is idle for a week.

Each transaction that commits offsets ends with a bookmark, a record in the ledger's first partition
that holds no entries and has those offsets in a header. This is a stored format (docs/formats.md).
"""

from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import msgspec
from confluent_kafka import Message, TopicPartition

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


class TopicOffsets(NamedTuple):
    id: str
    partitions: int
    offsets: dict[int, int]


class Bookmark(NamedTuple):
    group: str
    topics: dict[str, TopicOffsets]
    at: int
    ids_hold: bool = True
    """Whether its topics' ids can be compared with those of today."""


_decode = msgspec.json.Decoder(tuple[str, str, dict[str, TopicOffsets]]).decode


@dataclass
class Recalled:
    """Where the bookmarks say that a group stopped in one topic."""

    offsets: dict[int, int] = field(default_factory=dict)
    replaced: bool = False
    """It read an earlier topic of this name. A partition without an offset is unread."""
    whole: bool = False
    """No earlier bookmark could add to it."""

    def add_earlier(self, mark: Bookmark, topic: Topic) -> bool:
        """Say whether that makes it whole."""
        id_, partitions, offsets = mark.topics[topic.name]
        if mark.ids_hold and id_ != topic.id:
            self.replaced = self.whole = True
        elif not self.whole:
            self.offsets = offsets | self.offsets
            self.whole = self.offsets.keys() >= set(range(partitions))
        return self.whole


def bookmark(
    group: str,
    offsets: Iterable[TopicPartition],
    topics: Mapping[str, Topic],
    ledger: Topic,
    hashed_by: int,
    policy_id: str = "",
) -> Outgoing:
    """To a reader that knows nothing of bookmarks, it is a record without labels."""
    marked: dict[str, TopicOffsets] = {}
    for each in offsets:
        topic = topics[each.topic]
        own = marked.setdefault(topic.name, TopicOffsets(topic.id, topic.partitions, {}))
        own.offsets[each.partition] = each.offset
    value = pack(LabelRecord(policy_id, next(iter(marked)), hashed_by, []))
    text = msgspec.json.encode((group, ledger.id, marked))
    return Outgoing([ledger.name], [value], [None], [[(HEADER, text)]], [_HOME])


def recall(cluster: Cluster, topics: Iterable[Topic]) -> dict[str, Recalled]:
    """Where the router's group stopped, by topic, leaving out those that have no bookmark."""
    sought, found = {topic.name: topic for topic in topics}, dict[str, Recalled]()
    if not sought:
        return found
    with closing(newest_first(cluster)) as marks:
        for mark in marks:
            if mark.group == cluster.settings.router_group:
                for name in sought.keys() & mark.topics.keys():
                    if found.setdefault(name, Recalled()).add_earlier(mark, sought[name]):
                        del sought[name]
            if not sought:
                break
    return found


def newest_first(cluster: Cluster, *, every: bool = False) -> Generator[Bookmark, None, None]:
    """The bookmarks of the stretch in which a router's newest lie, or `every` one."""
    ledger = cluster.topic(cluster.settings.ledger_topic)
    if not (ledger.exists or ledger.hidden):
        return
    if obstacle := ledger.obstacle("Read"):
        raise BrokerError(obstacle)
    first = cluster.offsets(ledger, "earliest")[_HOME]
    end = cluster.offsets(ledger, "latest")[_HOME]
    first, span = max(first, 0 if every else end - _MOST_SEARCHED), _FIRST_SEARCHED
    while end > first:
        start = max(first, end - span)
        batches = read_topic(cluster, ledger.name, offsets={_HOME: start}, before={_HOME: end})
        for ledger_id, mark in reversed([*filter(None, map(_read, chain.from_iterable(batches)))]):
            if ledger_id == ledger.id:
                yield mark
            elif ledger.lacks_id:  # The marks that stand in for ids were forgotten too.
                yield mark._replace(ids_hold=False)
            else:
                return  # The ledger is a copy, and these are another cluster's offsets.
        end, span = start, min(8 * span, _MOST_SEARCHED)


def _read(record: Message) -> tuple[str, Bookmark] | None:
    if not (text := header(headers_of(record), HEADER)):
        return None
    try:
        group, ledger_id, topics = _decode(text)
    except ValueError:  # Somebody else's record.
        return None
    return ledger_id, Bookmark(group, topics, record.timestamp()[1])
