"""The topics, offsets and state folder of release 0.2.0, put back on a real broker."""

from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition

from taxoroute.kafka.coordinator import once_elected
from tests.formats.samples import APP_ID, Release, large_output
from tests.router.samples import ids_on, route, start_router
from tests.support.console import Console, words

RELEASE = Release("0.2.0")
# The records keep their times, whatever today's date is.
ANY_TIME = {"retention.ms": "-1", "message.timestamp.after.max.ms": str(2**62)}


@pytest.fixture
def restored(system):
    system.app_id = system.settings["app_id"] = APP_ID
    producer = system.producer(**{"compression.type": "gzip"})
    for name in (file.stem for file in RELEASE.folder.glob("*.jsonl")):
        system.create_topic(name, config=ANY_TIME)
        for each in RELEASE.records(name):
            fields = {"headers": each.headers(), "timestamp": each.timestamp()[1]}
            producer.produce(each.topic(), each.value(), each.key(), **fields)
    assert producer.flush(60) == 0
    return system


def commit(system, group, offsets):
    """The copies have no transaction markers between them, so their offsets are lower."""
    places = []
    for topic, offset in offsets.items():
        records = RELEASE.records(topic.removeprefix(f"{APP_ID}."))
        places.append(TopicPartition(topic, 0, sum(each.offset() < offset for each in records)))
    with closing(Consumer(system.client | {"group.id": group})) as consumer:
        once_elected(lambda: consumer.commit(offsets=places, asynchronous=False))


def test_the_router_and_a_replay_go_on_from_where_they_stopped(restored):
    for group, offsets in RELEASE.groups.items():
        commit(restored, group, offsets)
    queues = ("dept.software", "triage")
    before = len(restored.read(*queues)), len(restored.read("model-outputs"))
    reasons = ("--reason", "invalid_json", "--reason", "too_large")
    replay = restored.cli("dead-letters", "replay", "--include-old", *reasons)
    assert sorted(replay.stdout.splitlines()) == [
        "invalid_json: 1 replayed",  # The release had replayed the other one.
        "too_large: 1 replayed",
    ]
    again = restored.read("model-outputs")[before[1] :]
    assert [each.value() for each in again] == [large_output(), b"not JSON"]

    router = start_router(restored, start=None)
    route(restored, [{"id": "new", "probabilities": {"Network": 1}}])
    router.stop()
    assert len(restored.read(*queues)) == before[0]
    values = [each.value() for each in restored.read("dept.hardware")]
    assert values[:-1] == [each.value() for each in RELEASE.records("dept.hardware")]
    assert ids_on(restored, "dept.hardware").count("new") == 1


def test_a_console_starts_on_the_old_indexes_and_shows_the_same_queues_and_draft(restored):
    visitor = Console(restored, state_dir=RELEASE.state(restored.folder)).visitor("first")
    assert visitor.open_tickets() == {"triage": 2, "audit": 8}
    assert words(visitor.get("/policy/draft")).count("Take back") == 6
