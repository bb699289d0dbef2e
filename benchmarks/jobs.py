"""Input topics that are filled once, and the job of routing one into topics of its own."""

import contextlib
import functools
import json
import shutil
import tempfile
from dataclasses import dataclass

from confluent_kafka import KafkaException
from confluent_kafka.admin import NewTopic

from benchmarks.workloads import LABELLED_EVERY, Workload, id_of
from taxoroute.kafka.topics import DEFAULT_PARTITIONS, planned_topics
from taxoroute.policy import Policy, destinations
from taxoroute.settings import Settings
from tests.support import offsets
from tests.support.network import Network
from tests.support.system import System

APP_ID = "{app_id}"
"""In a policy, it stands for the job's. Only topics that begin with that are deleted."""


@dataclass(frozen=True)
class Backlog:
    outputs_topic: str
    outputs: int
    labels_topic: str | None = None
    labels: int = 0
    partitions: int = DEFAULT_PARTITIONS

    @property
    def records(self):
        return self.outputs + self.labels


class Backlogs(System):
    """Keeps each backlog until the run ends. Records are keyed by id."""

    def __init__(self, bootstrap, folder):
        super().__init__(bootstrap, folder)
        self._filled = {}

    def of(self, workload, outputs, *, labelled=False, every=LABELLED_EVERY, batch_bytes=1_000_000):
        key = (workload.sent, outputs, batch_bytes)
        filled = self._once(key, workload.output, range(outputs), batch_bytes)
        if labelled:
            some = range(0, outputs, every)
            filled += self._once((*key, "labels", every), workload.label, some, batch_bytes)
        return Backlog(*filled)

    def _once(self, key, *filling):
        if key not in self._filled:
            self._filled[key] = self._fill(f"backlog-{len(self._filled)}", *filling)
        return self._filled[key]

    def _fill(self, name, value_of, numbers, batch_bytes):
        self.create_topic(name, DEFAULT_PARTITIONS)
        wait_for_leaders(self, [name])
        topic = self.topic(name)
        producer = self.producer(partitioner="murmur2_random", **{"batch.size": batch_bytes})
        for start in range(0, len(numbers), 10_000):
            for number in numbers[start : start + 10_000]:
                producer.produce(topic, value_of(number), id_of(number))
            producer.flush()
        assert sum(offsets.ends(self, name).values()) == len(numbers), f"could not fill {topic}"
        return topic, len(numbers)


class Job(System):
    """One contender's turn. Its topics and its folder are deleted at the end.

    Without a backlog, it reads an empty topic of its own.
    """

    round_trip = None
    """Seconds between the contender and the broker. What watches the contender has no delay."""

    def __init__(self, bootstrap, folder, workload: Workload, backlog: Backlog | None = None):
        super().__init__(bootstrap, tempfile.mkdtemp(dir=folder))
        self.workload = workload
        self.backlog = backlog or Backlog(self.topic("model-outputs"), 0)
        self._document = json.loads(json.dumps(workload.policy).replace(APP_ID, self.app_id))
        self.policy = Policy(self._document)
        inputs = {"outputs_topic": self.backlog.outputs_topic}
        if self.backlog.labels_topic:
            inputs["labels_topic"] = self.backlog.labels_topic
        self.settings |= inputs
        self._settings = Settings(app_id=self.app_id, **inputs)

    def __enter__(self):
        planned = planned_topics(self._settings, self.policy)
        topics = [NewTopic(t.name, t.partitions, config=dict(t.config)) for t in planned]
        for created in self.admin.create_topics(topics).values():
            created.result()
        wait_for_leaders(self, [topic.name for topic in planned])
        self.produce("config", [self._document], key="policy")
        if self.round_trip:
            self._network = Network(self.bootstrap, self.round_trip).__enter__()
            self.settings["bootstrap_servers"] = self._network.bootstrap
        return self

    def __exit__(self, *_):
        super().__exit__()
        if self.round_trip:
            self._network.__exit__()
        shutil.rmtree(self.folder)

    def committed(self):
        """How many input records have been routed. Every contender uses the router's group."""
        places = [
            *((self._settings.outputs_topic, n) for n in range(self.backlog.partitions)),
            *((self._settings.labels_topic, n) for n in range(DEFAULT_PARTITIONS)),
        ]
        return sum(offsets.committed(self, places).values())

    def topic_of(self, path):
        return self._topics[path[-1]]

    @functools.cached_property
    def _topics(self):
        topics = destinations(self.policy, self._settings.topic_plan)
        return {self.policy.tree.name(place): topic for place, topic in enumerate(topics)}

    def describe(self, *, tuned=True):
        """Write all that a rival needs to know, and give the file."""
        paths, edges = self.workload.paths, self.workload.policy["taxonomy"]["edges"]
        places = {name: place for place, name in enumerate(paths)}
        nodes = [
            {
                "topic": self.topic_of(path),
                "fields": self.fields(path),
                "lineage": [places[ancestor] for ancestor in path[1:]],
                "children": [places[child] for child in edges.get(name, ())],
            }
            for name, path in paths.items()
        ]
        description = {
            "bootstrap": self.settings["bootstrap_servers"],
            "group": self._settings.router_group,
            "state": str(self.folder / "state"),
            "outputs": self.backlog.outputs_topic,
            "labels": self.backlog.labels_topic,
            "message_bytes": len(self.workload.output(0)),
            "layout": self.workload.layout.name,
            "classes": self.workload.policy.get("input", {}).get("classes"),
            "original": self.workload.keeps_original,
            "tuned": tuned,
            "policy": self.policy.id,
            "threshold": self.workload.policy["thresholds"],
            "nodes": nodes,
        }
        file = self.folder / "job.json"
        file.write_text(json.dumps(description))
        return file

    def fields(self, path):
        """What a routed message says of its node."""
        return {
            "node": path[-1],
            "path": path,
            "depth": len(path) - 1,
            "is_leaf": path[-1] not in self.workload.policy["taxonomy"]["edges"],
            "department": path[1] if path[1:] else None,
        }


def wait_for_leaders(system, topics):
    """A new topic is listed before its partitions can be used."""

    def usable():
        with contextlib.suppress(KeyError, KafkaException):
            return offsets.ends(system, *topics)

    system.wait_for(usable, "new topics", interval=0.05)
