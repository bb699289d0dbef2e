"""Kafka forgets a group that has had no members for seven days. The ledger does not."""

import json

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from taxoroute.ledger import LabelRecord, unpack
from taxoroute.router.bookmarks import Stop
from tests.router.samples import POLICY, ids_on, route, start_router, unready_because
from tests.support.coordinators import delete_group
from tests.support.messages import output
from tests.support.offsets import assignments, ends, wait_until_routed

LONG_AGO = 1_600_000_000_000
SUMMARY = "taxoroute.summary"


def forget(system):
    delete_group(system.bootstrap, f"{system.app_id}.router")


def send(system, ids, **record):
    for partition in (0, 1):
        system.produce(
            "model-outputs", map(output, ids[partition::2]), partition=partition, **record
        )


def order(system, ids, **record):
    orders = [{"id": id_, "path": ["IT"], "message": {}, "to": "Web"} for id_ in ids]
    system.produce("reassignments", orders, **record)


def expire(system, name):
    places = [TopicPartition(*place, end) for place, end in ends(system, name).items()]
    for deleted in system.admin.delete_records(places).values():
        deleted.result()


def lost(system, name="model-outputs"):
    return system.metrics().sum("input_lost_total", topic=system.topic(name))


@pytest.fixture
def stopped(system):
    """It has routed 100 outputs and 5 orders, and each input ended in a dead letter."""
    system.install(POLICY)
    worker = start_router(system)
    send(system, range(100))
    order(system, range(5))
    for name in ("model-outputs", "labels", "reassignments"):
        system.produce(name, [b"not JSON"], partition=0)
    wait_until_routed(system)
    assert worker.stop() == 0
    return system


@pytest.mark.parametrize("start", ["earliest", "latest", None])
def test_routing_resumes_where_it_stopped_whatever_start_says(stopped, start):
    send(stopped, range(100, 150))
    order(stopped, [5], timestamp=LONG_AGO)  # From a slow clock.
    forget(stopped)
    assert "the router is 50 offsets behind" in stopped.cli("doctor", status=None).stdout

    start_router(stopped, start=start)
    wait_until_routed(stopped)

    assert ids_on(stopped, "dept.hardware") == list(range(150))
    assert ids_on(stopped, "dept.software") == list(range(6))
    assert len(stopped.read("dead-letters")) == 3
    assert stopped.metrics().sum("input_lost_total") == 0


def test_input_that_expired_meanwhile_is_counted_once(stopped):
    send(stopped, range(100, 150))
    expire(stopped, "model-outputs")
    forget(stopped)
    assert "50 offsets of" in stopped.cli("doctor", status=1).stdout

    for worker in [start_router(stopped, start=None, wait=False) for _ in range(2)]:
        worker.wait_until_ready()
    route(stopped, [output(150)])

    assert lost(stopped) == 50
    assert ids_on(stopped, "dept.hardware") == [*range(100), 150]


@pytest.mark.parametrize("forgotten", [False, True])
def test_a_topic_that_was_created_again_is_read_whole_and_counts_as_a_loss(stopped, forgotten):
    stopped.delete_topic("model-outputs")
    stopped.create_topic("model-outputs", 2)
    send(stopped, range(100, 300))  # Past the old offsets.
    if forgotten:
        forget(stopped)
    assert "was created again" in stopped.cli("doctor", status=1).stdout

    start_router(stopped, start="latest")
    wait_until_routed(stopped)

    assert ids_on(stopped, "dept.hardware") == list(range(300))
    assert (lost(stopped), lost(stopped, "reassignments")) == (1, 0)


def test_a_running_router_counts_a_topic_that_is_created_again(system):
    system.install(POLICY)
    start_router(system)
    route(system, [output(1)])
    system.delete_topic("model-outputs")
    system.create_topic("model-outputs", 2)
    route(system, [output(2)])
    assert (ids_on(system, "dept.hardware"), lost(system)) == ([1, 2], 1)


def test_a_start_holds_though_nothing_was_routed_and_added_partitions_are_read_whole(system):
    system.install(POLICY)
    send(system, range(10))
    assert start_router(system, start="latest").stop() == 0
    topic = system.topic("model-outputs")
    system.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    system.wait_for(lambda: system.topics()[topic] == 3)
    send(system, [10, 11])
    system.produce("model-outputs", [output(12)], partition=2)
    forget(system)

    start_router(system, start="earliest")
    wait_until_routed(system)
    assert ids_on(system, "dept.hardware") == [10, 11, 12]


def test_a_start_holds_if_the_group_is_forgotten_before_the_first_policy(system):
    system.cli("topics", "create", "--policy", system.policy_file(POLICY), "--partitions", 2)
    send(system, range(10))
    worker = start_router(system, start="latest", wait=False)
    system.wait_for(lambda: unready_because(worker, "router: waiting for a policy"))
    send(system, [10, 11])
    forget(system)

    system.produce("config", [POLICY])
    wait_until_routed(system)
    assert ids_on(system, "dept.hardware") == [10, 11]


@pytest.mark.parametrize(
    ("by_marks", "ledger_id", "days", "offsets"),
    [(False, "l", 30, {}), (True, "l", 1, {}), (True, "l", 7, {0: 5}), (True, "new", 1, {0: 5})],
)
def test_a_new_mark_shows_a_new_topic_unless_it_may_have_expired(
    by_marks, ledger_id, days, offsets
):
    later = Stop("new", 1, {}, ledger_id, days * 86_400_000)
    assert Stop("old", 1, {0: 5}, "l", 0).then(later, by_marks=by_marks).offsets == offsets


def test_a_group_that_is_forgotten_while_its_router_is_stalled_doubles_nothing(stopped):
    worker = start_router(stopped)
    stopped.delete_topic("dead-letters")
    stopped.wait_for(lambda: assignments(stopped, "router", "model-outputs") == [])
    assert unready_because(worker, "dead-letters does not exist")
    forget(stopped)
    send(stopped, range(100, 150))

    stopped.create_topic("dead-letters")
    wait_until_routed(stopped)
    assert ids_on(stopped, "dept.hardware") == list(range(150))


def test_where_the_ledger_has_expired_too_a_person_must_say_where_to_go_on(stopped):
    expire(stopped, "ledger")
    for name in ("model-outputs", "reassignments"):
        expire(stopped, name)
    send(stopped, range(100, 150))
    forget(stopped)

    refusal = stopped.cli("run", "--role", "router", "--start", "latest", http_port=0, status=1)
    assert "the ledger does not say where it stopped" in refusal.stderr
    assert "the ledger does not say" in stopped.cli("doctor", status=1).stdout
    assert "--topic" in stopped.cli("offsets", "reset", "--to", "1h", status=1).stderr  # No orders.
    _, *remedy = refusal.stderr.split("`")[-4].replace("TIME", "1h").split()
    stopped.cli(*remedy)

    start_router(stopped, start=None)
    wait_until_routed(stopped)
    assert ids_on(stopped, "dept.hardware") == list(range(150))


def test_the_bookmarks_of_a_copied_ledger_are_not_believed(stopped):
    records = [record for record in stopped.read("ledger") if record.headers()]
    stopped.delete_topic("ledger")
    stopped.create_topic("ledger", 2)
    for record in records:
        stopped.produce("ledger", [record.value()], headers=record.headers(), partition=0)
    forget(stopped)

    refusal = stopped.cli("run", "--role", "router", "--start", "earliest", http_port=0, status=1)
    assert "taxoroute offsets reset" in refusal.stderr


def test_a_summary_keeps_what_older_bookmarks_said_of_a_topic_that_is_no_longer_read(stopped):
    worker = start_router(stopped, reassignments_topic=stopped.topic("other-orders"))

    def summary_starts():
        route(stopped, [b"not JSON"])
        headers = (dict(record.headers() or ()) for record in stopped.read("ledger"))
        return [json.loads(each[SUMMARY])[0] for each in headers if SUMMARY in each]

    began = ends(stopped, "ledger")[stopped.topic("ledger"), 0] - 2  # Less its first bookmark.
    before = stopped.wait_for(lambda: next((at for at in summary_starts() if at >= began), None))
    worker.stop()
    place = TopicPartition(stopped.topic("ledger"), 0, before)
    stopped.admin.delete_records([place])[place].result()
    order(stopped, [5])
    forget(stopped)

    start_router(stopped)
    wait_until_routed(stopped)
    assert ids_on(stopped, "dept.software") == list(range(6))


def test_a_reset_routes_a_topic_again_and_outlasts_the_group(stopped):
    send(stopped, range(100, 110))
    reset = ("offsets", "reset", "--to", "earliest")
    told = (
        f"{stopped.topic('model-outputs')}: 111 offsets to route, 101 of them for the second time"
    )
    assert told in stopped.cli(*reset, "--dry-run").stdout
    assert "and 10 passed over" in stopped.cli(*reset[:-1], "latest", "--dry-run").stdout
    assert "is no input" in stopped.cli(*reset, "--topic", "other", status=1).stderr
    assert told in stopped.cli(*reset).stdout
    forget(stopped)

    worker = start_router(stopped, start=None)
    wait_until_routed(stopped)
    assert "stop them all" in stopped.cli(*reset, status=1).stderr
    worker.stop()
    forget(stopped)
    start_router(stopped)
    route(stopped, [output(110)])

    assert ids_on(stopped, "dept.hardware") == sorted([*range(100), *range(111)])
    assert ids_on(stopped, "dept.software") == list(range(5))


def test_a_bookmark_is_a_record_without_labels_that_has_the_offsets_in_a_header(stopped):
    last = [record for record in stopped.read("ledger") if record.partition() == 0][-1]
    record, [(name, text), *_] = unpack(last.value()), last.headers()
    assert (type(record), record.labels, name) == (LabelRecord, [], "taxoroute.offsets")
    group, _, topics = json.loads(text)
    assert group == f"{stopped.app_id}.router"
    for topic, (_, partitions, offsets) in topics.items():
        assert partitions == 2
        assert offsets.items() <= {(str(n), end) for (_, n), end in ends(stopped, topic).items()}


@pytest.mark.parametrize("days_remembered", [7, 0], ids=["young", "old"])
def test_a_replay_whose_group_is_forgotten_sends_no_letter_twice(
    system, monkeypatch, days_remembered
):
    def replay(ids):
        system.delete_topic("dept.hardware")
        system.wait_for(lambda: not system.metrics().sum("destination_available", topic=hardware))
        route(system, map(output, ids), partition=0)
        system.create_topic("dept.hardware")
        printed = system.cli("dead-letters", "replay").stdout
        wait_until_routed(system)
        return printed, ids_on(system, "dept.hardware")

    system.install(POLICY)
    start_router(system)
    hardware = system.topic("dept.hardware")
    assert replay([1, 2]) == ("topic_unavailable: 2 replayed\n", [1, 2])
    delete_group(system.bootstrap, f"{system.app_id}.replay.topic_unavailable")
    assert "2 (2 replayed)" in system.cli("dead-letters", "list").stdout

    monkeypatch.setattr("taxoroute.router.replay_progress.MEMORY_DAYS", days_remembered)
    assert replay([3]) == ("topic_unavailable: 1 replayed\n", [3])
