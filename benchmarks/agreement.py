"""The check that a contender did the job that it was timed on."""

import math
from collections import Counter
from contextlib import closing

import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from benchmarks.workloads import LABELLED_EVERY, id_of, number_of
from tests.support import offsets

SAMPLED_PER_PARTITION = 50
OTHER_FIELDS = {"id", "confidence", "policy", "model", "next", "source"}
DECISION_HEADER = "taxoroute.decision"
TOLERANCE = 1e-6  # A rival widens 32-bit floats as they are, and adds in another order.


def check_written(job, routed):
    """A quick, rough check: its topics grew by at least what it read, with no dead letters."""
    written = sum(offsets.ends(job, *job.destinations()).values())
    assert written >= routed, f"{routed} outputs were committed, but {written} written"
    assert not any(offsets.ends(job, "dead-letters").values()), "there are dead letters"


def check_each_once(job):
    """A `read_committed` reader finds every output of the backlog, and none twice."""
    routed = (_decision(job, record)["id"] for record in job.scan(*job.destinations()))
    assert sorted(map(number_of, routed)) == list(range(job.backlog.outputs)), "not each once"


def check_decisions(job):
    """The first messages of every partition are the contract's, and say what the reference does."""
    places = dict.fromkeys(offsets.ends(job, *job.destinations()), OFFSET_BEGINNING)
    sources = {}
    for record in _read(job, places, dict.fromkeys(places, SAMPLED_PER_PARTITION)):
        message = _decision(job, record)
        number = number_of(message["id"])
        if job.workload.keeps_original:
            assert record.value() == job.workload.output(number), f"output {number} has changed"
        else:
            assert message.pop("message") == job.workload.document(number)
        _check_node(job, number, message, record.topic())
        _check_confidences(job.workload.expected(number), message)
        source = message["source"]
        assert source.keys() == {"topic", "partition", "offset"}, f"a wrong source: {source}"
        sources[source["topic"], source["partition"], source["offset"]] = id_of(number)
    assert sources, "nothing was routed"
    _check_sources(job, sources)


def _decision(job, record):
    if job.workload.keeps_original:
        return orjson.loads(dict(record.headers())[DECISION_HEADER])
    return orjson.loads(record.value())


def _check_node(job, number, message, topic):
    path = job.workload.expected_path(number)
    fields = job.fields(path)
    spared = {"candidates"} if len(path) == 1 else set()  # The rivals are spared this work.
    assert message.keys() - spared == fields.keys() | OTHER_FIELDS, f"fields: {list(message)}"
    found = {name: message[name] for name in fields}
    assert found == fields, f"output {number} went to {found}, not to {fields}"
    assert topic == job.topic_of(path), f"output {number} is on {topic}"


def _check_confidences(expected, message):
    def close(first, second):
        return math.isclose(first, second, abs_tol=TOLERANCE)

    fault = f"{message} is not {expected}"
    assert close(message["confidence"], expected.confidence), fault
    assert (message["next"] is None) == (expected.next is None), fault
    if expected.next:
        assert close(message["next"]["confidence"], expected.next["confidence"]), fault
        assert message["next"] | {"confidence": 0} == expected.next | {"confidence": 0}, fault


def _check_sources(job, ids):
    """Each `source` is where the record with that id stands in the backlog."""
    firsts, counts = {}, {}
    for topic, partition, offset in sorted(ids):
        counts[topic, partition] = offset - firsts.setdefault((topic, partition), offset) + 1
    assert {topic for topic, _ in firsts} == {job.backlog.outputs_topic}, f"sources: {firsts}"
    found = {
        place: record.key()
        for record in _read(job, firsts, counts)
        if (place := (record.topic(), record.partition(), record.offset())) in ids
    }
    assert found == ids, f"wrong sources: {sorted(ids.items() - found.items())[:3]}"


def check_outcomes(job, outcomes):
    """Every label was joined, and judged as the reference does."""
    labelled = range(0, job.backlog.outputs, LABELLED_EVERY)
    expected = Counter(map(job.workload.expected_outcome, labelled))
    assert Counter(outcomes) == expected, f"counted {outcomes}, not {dict(expected)}"


def _read(job, firsts, counts):
    """From each partition's first offset, as many records as its count, or up to its end."""
    properties = {
        "group.id": f"{job.app_id}.check",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "fetch.wait.max.ms": 10,
        "fetch.queue.backoff.ms": 10,
    }
    wanted = dict(counts)
    with closing(Consumer(job.client | properties)) as consumer:
        consumer.assign([TopicPartition(*place, first) for place, first in firsts.items()])
        while wanted:
            record = consumer.poll(60)
            assert record is not None, f"could not read {list(wanted)}"
            place, error = (record.topic(), record.partition()), record.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            if place in wanted:
                wanted[place] -= 1
                if error or not wanted[place]:
                    del wanted[place]
                    consumer.incremental_unassign([TopicPartition(*place)])
                if not error:
                    yield record
