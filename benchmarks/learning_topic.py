"""What a simulated year of a tuner that learns costs on the config topic, and at a worker's start.

    python -m benchmarks.learning_topic MAPS MOVES [LEAVES]

The records go to a real broker, which is started unless TEST_KAFKA_BOOTSTRAP names one. The bytes
do not depend on the machine, and the seconds do.
"""

import argparse
import os
import tempfile
import time
import tracemalloc
import uuid
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

from taxoroute.calibration import Dirichlet
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.policy import DEFAULT_MODEL, policy_id
from taxoroute.policy.calibrations import with_calibration
from taxoroute.policy.history import AUTHOR
from taxoroute.policy.references import digests_of, with_references
from taxoroute.policy.version import TUNER
from taxoroute.settings import Settings
from tests.support.broker import Broker
from tests.support.topics import Topics

DEPARTMENTS = 10
ROWS_PER_LEAF = 10
RELIABILITY_POINTS = 20


class Year(NamedTuple):
    bytes_with_references: int
    """Of the records' values, before any compression by Kafka."""
    bytes_whole: int
    """The same, if every record repeated its calibration."""
    seconds_to_start: float
    """For a new process, once connected, to read the topic and load the policy in force."""
    seconds_to_check_all: float
    """What `policy history` takes on top of that."""
    megabytes: float
    """What the process holds of it all by then, on Python's heap."""


def simulated_year(maps, moves, leaves=150):
    """Of `maps` new calibrations, and `moves` of a threshold that are spread evenly among them."""
    documents = list(_versions(maps, moves, leaves))
    records, held = [], set()
    for document in documents:
        records.append(orjson.dumps(with_references(document, held)))
        held = digests_of(document)
    with _broker() as bootstrap:
        topics = Topics(bootstrap, f"year-{uuid.uuid4().hex[:8]}")
        topics.create_topic("config", config={"max.message.bytes": str(16 << 20)})
        topics.produce("config", records[:1])
        topics.produce("config", records[1:], headers={AUTHOR: TUNER})
        start = bootstrap, topics.app_id, policy_id(documents[-1])
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
            seconds = fresh.submit(_seconds, *start).result()
            megabytes = fresh.submit(_megabytes, *start).result()
        topics.delete_topic("config")
    whole = sum(len(orjson.dumps(each)) for each in documents)
    return Year(sum(map(len, records)), whole, *seconds, megabytes)


def _versions(maps, moves, leaves):
    """A person's policy, and then the tuner's."""
    random, names = np.random.default_rng(0), [f"category {n}" for n in range(leaves)]
    edges = {f"department {n}": names[n::DEPARTMENTS] for n in range(min(DEPARTMENTS, leaves))}
    document = {
        "taxonomy": {"root": "All", "edges": {"All": list(edges), **edges}},
        "thresholds": 0.5,
        "audit_rate": 0.1,
        "budget": {"max_error": 0.05, "hold": True, "learn": True},
    }
    yield document
    # One fit gives every map its size. Their records of learning differ, and so do their digests.
    fitted = _fitted(names, random)
    with_a_map = set(np.linspace(0, maps + moves, maps, endpoint=False).astype(int).tolist())
    for number in range(maps + moves):
        if number in with_a_map:
            record = {"labels": number, "until": number, "triage": 0.05, "triage_alone": 0.4}
            points = np.sort(random.random((2, RELIABILITY_POINTS))).round(4).tolist()
            line = dict(zip(("confidence", "correct"), points, strict=True))
            document = with_calibration(document, DEFAULT_MODEL, fitted | {"learned": record}, line)
        yield document | {"thresholds": round(random.uniform(0.3, 0.9), 4)}


def _fitted(names, random):
    """On a simulated model that often takes a class for the next one."""
    truths = np.arange(ROWS_PER_LEAF * len(names)) % len(names)
    logits = random.normal(size=(len(truths), len(names)))
    logits[np.arange(len(truths)), (truths + truths % 2) % len(names)] += 5
    scores = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    return Dirichlet.fit(scores, np.array(names)[truths], names).to_data()


@contextmanager
def _broker():
    if bootstrap := os.environ.get("TEST_KAFKA_BOOTSTRAP"):
        yield bootstrap
        return
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder) / "kafka") as broker:
        yield broker.bootstrap


def _connected(bootstrap, app_id):
    settings = Settings(bootstrap_servers=bootstrap, app_id=app_id)
    return ConfigTopic(settings, Cluster(settings))


def _load(config, expected):
    """The seconds until the policy is in force, and those more until every version is checked."""
    began = time.perf_counter()
    assert config.in_force().id == expected
    started = time.perf_counter()
    assert all(version.is_accepted for version in config.history.versions)
    return started - began, time.perf_counter() - started


def _seconds(bootstrap, app_id, expected):
    return _load(_connected(bootstrap, app_id), expected)


def _megabytes(bootstrap, app_id, expected):
    """Apart from the timing, which tracing would slow."""
    config = _connected(bootstrap, app_id)
    tracemalloc.start()
    _load(config, expected)
    return tracemalloc.get_traced_memory()[0] / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("maps", type=int)
    parser.add_argument("moves", type=int)
    parser.add_argument("leaves", type=int, nargs="?", default=150)
    for name, figure in simulated_year(**vars(parser.parse_args()))._asdict().items():
        print(f"{name:22} {round(figure, 2):,}")


if __name__ == "__main__":
    main()
