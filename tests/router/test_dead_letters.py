"""Bad input on a real broker, and its way back."""

import json
import random
import time

from tests.faults.test_destinations import set_config
from tests.router.samples import POLICY, delete_outputs_before, headers, ids_on, route, start_router
from tests.support.messages import output
from tests.support.offsets import wait_until_routed

BAD = [
    (b"{not json, but a confidential body", "invalid_json"),
    (b'{"id":"\xff"}', "invalid_utf8"),
    (b"", "empty"),
    (None, "empty"),
    (b'{"probabilities":{"Web":1}}', "no_id"),
    (b'{"id":1,"probabilities":{"Web":NaN}}', "invalid_json"),
    (b'{"id":1,"probabilities":{"Web":null}}', "invalid_scores"),
    (b'{"id":1,"probabilities":{"Web":-0.1}}', "invalid_scores"),
    (b'{"id":1,"probabilities":{"Web":true}}', "invalid_scores"),
    (b'{"id":1,"probabilities":{"Web":"0.5"}}', "invalid_scores"),
    (b'{"id":1,"probabilities":{"Web":0.6,"OS":0.5}}', "sum_too_large"),
    (b'{"id":1,"probabilities":{"Plumbing":1}}', "no_known_class"),
]


def produce_oversized(system, id_):
    """Compressed, it fits the input topic. No topic with Kafka's default limit can hold it."""
    producer = system.producer(**{"compression.type": "gzip"})
    value = json.dumps(output(id_, body="x" * 2_000_000))
    producer.produce(system.topic("model-outputs"), value, b"key", headers={"trace": "1"})
    assert producer.flush(30) == 0


def test_each_bad_record_is_one_dead_letter_and_the_rest_go_on(system):
    system.install(POLICY, partitions=1)
    mixed = [value for at, (bad, _) in enumerate(BAD) for value in (bad, output(at))]
    system.produce("model-outputs", mixed, headers={"trace": "1"}, timestamp=1_700_000_000_000)
    system.produce("labels", [{"id": 1, "label": {"a": 1}}, {"id": 1, "label": "Web"}], key="k")
    worker = start_router(system)
    wait_until_routed(system)

    assert ids_on(system, "dept.hardware") == list(range(len(BAD)))
    letters = system.read("dead-letters")
    [label] = (letter for letter in letters if letter.key() == b"k")
    assert headers(label)["taxoroute.reason"] == "invalid_label"
    letters.remove(label)
    for at, (letter, (value, reason)) in enumerate(zip(letters, BAD, strict=True)):
        found = headers(letter)
        assert found.pop("taxoroute.detail")
        assert letter.value() == value
        assert letter.timestamp()[1] > 1_700_000_000_000
        assert found == {
            "trace": "1",
            "taxoroute.reason": reason,
            "taxoroute.topic": system.topic("model-outputs"),
            "taxoroute.partition": "0",
            "taxoroute.offset": str(2 * at),
            "taxoroute.timestamp": "1700000000000",
        }
    metrics = worker.metrics()
    assert metrics.sum("dead_letters_total") == len(BAD) + 1
    assert metrics.sum("decisions_total", department="Hardware", depth=2) == len(BAD)
    assert metrics.named("decisions_total", department="(triage)", depth=0)[0].value == 0
    assert metrics.sum("labels_read_total") == 1
    assert "confidential" not in worker.log
    listed = system.cli("dead-letters", "list").stdout
    assert listed.startswith("invalid_scores: 4 (0 replayed)")
    assert "model-outputs[0] offset 20: " in listed


def test_a_replay_sends_each_chosen_letter_once_and_fetches_a_truncated_one(system):
    for name in ("dept.hardware", "dead-letters"):
        system.create_topic(name, 2)
    system.install(POLICY)
    worker = start_router(system)
    produce_oversized(system, "big")
    route(system, [output("new", "Tablet"), b"bad"], partition=1, timestamp=1_700_000_000_000)
    [big] = (each for each in system.read("dead-letters") if each.value() is None)
    assert (big.key(), headers(big)["taxoroute.reason"]) == (None, "too_large")
    assert "taxoroute.truncated" in headers(big)
    assert "trace" not in headers(big)

    system.produce("config", [POLICY | {"forward": ["/id"], "aliases": {"Tablet": "Printer"}}])
    system.wait_for(lambda: worker.log.count("policy in force") == 2)
    first = system.cli("dead-letters", "replay", "--reason", "no_known_class")
    assert first.stdout == "no_known_class: 1 replayed\n"
    both = ("dead-letters", "replay", "--reason", "no_known_class", "--reason", "too_large")
    assert system.cli(*both).stdout == "too_large: 1 replayed\n"
    assert system.cli(*both).stdout == "nothing to replay\n"

    wait_until_routed(system)
    routed = {record.key(): headers(record) for record in system.read("dept.hardware")}
    assert ids_on(system, "dept.hardware") == ["big", "new"]
    assert routed[b"key"]["trace"] == "1"
    assert routed[b"new"] == {"taxoroute.timestamp": "1700000000000"}
    assert len(system.read("dead-letters")) == 3


def test_a_replay_says_what_it_cannot_vouch_for(system):
    for name in ("model-outputs", "dead-letters"):
        system.create_topic(name, config={"retention.ms": "-1"})
    system.produce("model-outputs", [output(1)])
    delete_outputs_before(system, 1)
    facts = {"reason": "too_large", "detail": "", "truncated": "true", "timestamp": "1"}
    facts |= {"topic": system.topic("model-outputs"), "partition": "0", "offset": "0"}
    system.produce(
        "dead-letters",
        [None],
        headers={f"taxoroute.{name}": fact for name, fact in facts.items()},
        timestamp=int(time.time() - 8 * 86_400) * 1000,
    )
    assert "--include-old" in system.cli("dead-letters", "replay", status=1).stderr
    result = system.cli("dead-letters", "replay", "--include-old", status=1)
    assert "offset 0: not replayed" in result.stderr


def test_new_letters_can_be_replayed_without_those_whose_replay_is_forgotten(system):
    for name in ("model-outputs", "dead-letters"):
        system.create_topic(name, config={"retention.ms": "-1"})
    facts = {"reason": "empty", "detail": "", "timestamp": "1", "partition": "0", "offset": "0"}
    facts["topic"] = system.topic("model-outputs")
    for value, days in ((b"old", 8), (b"new", 6)):
        system.produce(
            "dead-letters",
            [value],
            headers={f"taxoroute.{name}": fact for name, fact in facts.items()},
            timestamp=int(time.time() - days * 86_400) * 1000,
        )
    assert system.cli("dead-letters", "replay", "--skip-old").stdout == "empty: 1 replayed\n"
    assert [record.value() for record in system.read("model-outputs")] == [b"new"]


def test_a_letter_that_no_longer_fits_its_source_is_named_and_can_still_be_replayed(system):
    system.install(POLICY, partitions=1)
    start_router(system)
    value = random.Random(1).randbytes(100_000) * 15  # The repeats are too far apart for gzip.
    producer = system.producer(**{"compression.type": "zstd"})
    producer.produce(system.topic("model-outputs"), value)
    assert producer.flush(30) == 0
    wait_until_routed(system)

    refusal = system.cli("dead-letters", "replay", status=1).stderr
    assert f"cannot replay {system.topic('model-outputs')}[0] offset 0" in refusal
    assert "raise its max.message.bytes" in refusal
    set_config(system, "model-outputs", "max.message.bytes", 2_000_000)
    assert "1 replayed" in system.cli("dead-letters", "replay").stdout
    assert [record.value() == value for record in system.read("model-outputs")] == [True, True]
