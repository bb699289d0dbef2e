"""Searching the outputs topics for ids that a policy would leave to shadow models alone."""

import time
from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from confluent_kafka import Message

from taxoroute.kafka.cluster import Cluster, Moment, Topic
from taxoroute.kafka.follower import position
from taxoroute.kafka.reading import as_records, read_topic
from taxoroute.messages import Records
from taxoroute.policy import DEFAULT_MODEL, Policy
from taxoroute.publishing.shadow_answers import Answers, Horizon, Unrouted
from taxoroute.publishing.shares import parts_of_ids

# Enough to find a rare canary, and few enough that a rollback takes seconds.
MOST_OUTPUTS = 200_000
_MOST_BYTES = 200_000_000
_WAITS, _WAIT_SECONDS = 4, 0.5

_Offsets = dict[tuple[str, int], int]  # By topic and partition.


class Search(NamedTuple):
    unrouted: Unrouted | None
    models: set[str]
    """Those that were seen."""


def may_leave_unrouted(policy: Policy) -> bool:
    """Whether it has a shadow model or a share, and yet is not meant to be shadow as a whole."""
    shadows = [model.shadow for model in policy.models.values()]
    if policy.spec.input.model is None:
        return policy.model(DEFAULT_MODEL).shadow and not all(shadows)
    return (any(shadows) or bool(policy.judge.canary)) and not policy.shadow


def silenced_models(before: Policy, after: Policy) -> list[str]:
    """The models that may give answers which `before` routes, and `after` keeps in the shadow."""
    renamed, parts = before.spec.input.model != after.spec.input.model, parts_of_ids(before, after)
    lost = set[str]().union(
        *((set(after.models) if renamed else old) - new for _, old, new in parts)
    )
    return [name for name in after.models if name in lost]


def existing_outputs(cluster: Cluster) -> list[Topic]:
    """The outputs topics that may hold records: a missing one has none, but a hidden one may."""
    found = cluster.topics(cluster.settings.outputs_topics)
    return [topic for _, topic in sorted(found.items()) if topic.exists or topic.hidden]


def search_unrouted(cluster: Cluster, policy: Policy, sample: Records) -> Search:
    """`sample` shows how large outputs are. Raises `BrokerError` if any cannot be read.

    The topics are searched as one, since an id's answers may lie on several.
    """
    topics, answers = existing_outputs(cluster), Answers(policy)
    for topic in topics:
        topic.require("Read")
    size = sum(len(value or b"") for value in sample.values) // len(sample.values)
    earliest, ends = _offsets(cluster, topics, "earliest"), _offsets(cluster, topics, "latest")
    starts = _starts(earliest, ends, min(MOST_OUTPUTS, _MOST_BYTES // (size + 1)))
    offsets = dict(starts)
    oldest: dict[tuple[str, int], int] = {}
    for name, batch in _read_on(cluster, offsets):
        answers.add(
            as_records(batch, cluster.decoder), [message.timestamp()[1] for message in batch]
        )
        oldest = {(name, position(m)[0]): m.timestamp()[1] for m in reversed(batch)} | oldest
    horizon = Horizon(
        unread=max((at for n, at in oldest.items() if starts[n] > earliest[n]), default=-inf),
        deleted=max((at for n, at in oldest.items() if earliest[n] > 0), default=-inf),
    )
    # A shadow model may be the quicker one, so the live ones are given a moment.
    newest_live = answers.newest_live
    for _ in range(_WAITS):
        # Whether an answer is overdue is judged only when the wait is over.
        if not answers.has_lone_ids():
            break
        time.sleep(_WAIT_SECONDS)
        for _name, batch in _read_on(cluster, offsets):
            timestamps = [message.timestamp()[1] for message in batch]
            answers.add(as_records(batch, cluster.decoder), timestamps, only_live=True)
    flowing = answers.newest_live > newest_live
    found = answers.unrouted(horizon, answers.newest_live if flowing else time.time() * 1000)
    return Search(found, set(answers.models))


def _starts(earliest: _Offsets, ends: _Offsets, most: int) -> _Offsets:
    """Where to begin each partition. What a short one leaves of its share goes to the others."""
    starts = {}
    for done, key in enumerate(sorted(ends, key=lambda key: ends[key] - earliest[key])):
        starts[key] = max(earliest[key], ends[key] - most // (len(ends) - done))
        most -= ends[key] - starts[key]
    return starts


def _offsets(cluster: Cluster, topics: list[Topic], at: Moment) -> _Offsets:
    return {
        (topic.name, number): offset
        for topic in topics
        for number, offset in cluster.offsets(topic, at).items()
    }


def _read_on(cluster: Cluster, offsets: _Offsets) -> Iterator[tuple[str, list[Message]]]:
    """Read each topic to its present end, and move `offsets` along."""
    for name in dict.fromkeys(topic for topic, _ in offsets):
        own = {number: offset for (topic, number), offset in offsets.items() if topic == name}
        # Uncommitted too, so that a producer's open transaction cannot hold up a rollback.
        for batch in read_topic(cluster, name, offsets=own, uncommitted=True):
            offsets.update(((name, number), at + 1) for number, at in map(position, batch))
            yield name, batch
