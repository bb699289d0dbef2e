"""The newest outputs on the topics, read before there is a policy to say what is in them."""

import math
from collections.abc import Iterator
from contextlib import closing
from itertools import chain

from confluent_kafka import Message

from taxoroute.errors import TaxorouteError
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.follower import position
from taxoroute.kafka.reading import as_records, read_topic
from taxoroute.messages import Records
from taxoroute.policy import Policy
from taxoroute.prose import listed

_SAMPLE, _ALL, _BATCH = 1000, 20_000, 250


class TopicSample:
    """Its `sample` shows the layout, and its `batches` reach further back."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._names = cluster, cluster.settings.outputs_topics
        self._places: list[tuple[str | None, int, int]] = []
        self.name = listed(self._names)
        messages = list(chain.from_iterable(self._newest(_SAMPLE)))
        if not messages:
            raise TaxorouteError(
                f"{self.name} holds no outputs. Point the model at it, or name the topic that has "
                "them with --outputs-topic"
            )
        # Newest first, so that each partition and topic is in whatever part of it is tried.
        ends = {(each.topic(), position(each)[0]): position(each)[1] for each in messages}
        messages.sort(key=lambda each: ends[each.topic(), position(each)[0]] - position(each)[1])
        self.sample = as_records(messages, cluster.decoder)

    def batches(self, policy: Policy) -> Iterator[Records]:
        for batch in self._newest(_ALL, policy):
            self._places += ((each.topic(), *position(each)) for each in batch)
            yield as_records(batch, self._cluster.decoder)

    def place(self, row: int) -> str:
        """Of a record that `batches` has given."""
        topic, partition, offset = self._places[row]
        return f"At offset {offset} of {topic}, partition {partition}"

    def _newest(self, count: int, policy: Policy | None = None) -> Iterator[list[Message]]:
        for name in self._names:
            topic = self._cluster.topic(name)
            topic.require("Read")
            last = math.ceil(count / len(self._names) / topic.partitions)
            with closing(
                read_topic(self._cluster, name, last=last, policy=policy, batch_size=_BATCH)
            ) as batches:
                yield from batches
