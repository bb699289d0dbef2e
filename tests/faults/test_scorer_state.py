"""The scorer's counts through faults of its state folder and of the ledger."""

import resource
import shutil
import time
from functools import partial

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster
from taxoroute.policy import Policy
from taxoroute.router.destinations import DestinationMonitor
from taxoroute.settings import Settings
from tests.scorer.books import DOCUMENT, POLICY
from tests.support.messages import label, ledger_values, scored
from tests.support.offsets import ends, wait_until_routed
from tests.support.waiting import wait_for, wait_until_equal

LEDGER = {"message.timestamp.type": "LogAppendTime", "retention.ms": "-1"}
REBUILD = "rebuilding a partition"


def outputs(start, stop):
    return [scored(number, Web=1) for number in range(start, stop)]


def labels(start, stop):
    return [label(number, "Web") for number in range(start, stop)]


def send(system, start, stop):
    system.produce("model-outputs", outputs(start, stop))
    system.produce("labels", labels(start, stop))


def ledger_only(system, partitions=1, config=LEDGER):
    """Topics for a scorer alone, whose ledger the test writes as a router would."""
    system.create_topic("config", config={"retention.ms": "-1"})
    system.create_topic("ledger", partitions, config)
    system.produce("config", [DOCUMENT])


def write(system, messages, partitions=1, policy=POLICY, producer=None, **record):
    producer = producer or system.producer(**{"enable.idempotence": False})
    for partition, value in ledger_values(messages, range(len(messages)), policy, partitions):
        producer.produce(system.topic("ledger"), value, partition=partition, **record)
    assert producer.flush(30) == 0


def counts(source, window="all"):
    """Ready partitions, decisions and correct ones, from a worker or summed over a system."""
    metrics = source.metrics()
    return (
        metrics.sum("scorer_partition_ready"),
        metrics.sum("decided", window=window),
        metrics.sum("scored", window=window, outcome="correct"),
    )


def expect(source, *expected):
    wait_until_equal(partial(counts, source), expected)


def logged(worker, event):
    return [each for each in worker.events() if each["event"].startswith(event)]


def wait_until_unready(worker, cause):
    wait_for(lambda: cause in worker.get("/readyz")[1], f"/readyz to say {cause!r}")
    assert not worker.ready()
    assert worker.healthy()


def stopped_after_ten_decisions(system):
    ledger_only(system)
    write(system, outputs(0, 10))
    worker = system.start_worker("--role", "scorer")
    expect(worker, 1, 10, 0)
    assert worker.stop() == 0
    return worker


def test_a_state_folder_that_is_deleted_stale_or_corrupt_gives_the_same_counts(system):
    system.install(DOCUMENT, partitions=4)
    state, backup = system.folder / "state", system.folder / "backup"
    worker = system.start_worker(state_dir=state)
    send(system, 0, 1000)
    expect(worker, 4, 1000, 1000)
    assert worker.stop() == 0
    shutil.copytree(state, backup)
    send(system, 1000, 2000)
    expect(worker.start(), 4, 2000, 2000)
    assert worker.stop() == 0

    for partition in (0, 1):
        shutil.rmtree(state / f"partition-{partition}")
    shutil.copytree(backup / "partition-1", state / "partition-1")
    (state / "partition-2" / "CURRENT").write_text("garbage")
    # This one opens, and fails only when the damaged block is read.
    with max(state.glob("partition-3/*.sst"), key=lambda f: f.stat().st_size).open("r+b") as table:
        table.write(b"\xff" * 4000)
    system.produce("labels", [label(number, "Printer") for number in range(500)])
    expect(worker.start(), 4, 2000, 1500)
    assert sorted(each["partition"] for each in logged(worker, REBUILD)[4:]) == [0, 2, 3]


def test_routing_goes_on_while_the_disk_is_full_and_the_counts_return(system):
    system.install(DOCUMENT, partitions=1)
    worker = system.start_worker()
    # Writes past this size fail in the worker, as they do on a full disk.
    limit_files = partial(resource.prlimit, worker.processes()[-1].pid, resource.RLIMIT_FSIZE)
    limit_files((100_000, resource.RLIM_INFINITY))
    send(system, 0, 5000)
    wait_until_unready(worker, "TAXOROUTE_STATE_DIR")
    assert counts(worker) == (0, 0, 0)
    send(system, 5000, 5100)
    wait_until_routed(system)
    assert len(system.routed()) == 5100

    shutil.rmtree(worker.environment["TAXOROUTE_STATE_DIR"])
    limit_files((resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    expect(worker, 1, 5100, 5100)
    worker.wait_until_ready()


def test_partitions_spread_evenly_and_one_that_returns_is_brought_up_to_date(system):
    ledger_only(system, partitions=4)
    write(system, outputs(0, 400), 4)
    first = system.start_worker("--role", "scorer")
    expect(first, 4, 400, 0)
    second = system.start_worker("--role", "scorer")
    wait_until_equal(lambda: (counts(first)[0], counts(second)[0]), (2, 2))
    write(system, labels(0, 300), 4)
    expect(system, 4, 400, 300)
    assert second.stop() == 0
    expect(first, 4, 400, 300)
    assert len(logged(first, REBUILD)) == 4


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_with_an_instance_id_a_restart_moves_and_rebuilds_nothing(system, protocol):
    ledger_only(system, partitions=2)
    write(system, outputs(0, 100), 2)
    start = partial(system.start_worker, "--role", "scorer", kafka_group_protocol=protocol)
    workers = [start(instance_id=name, wait=False) for name in ("a", "b")]
    wait_until_equal(lambda: [counts(each)[0] for each in workers], [1, 1])
    rebuilds = [len(logged(each, REBUILD)) for each in workers]
    assignments = logged(workers[1], "partitions assigned")

    assert workers[0].stop() == 0
    write(system, labels(0, 100), 2)
    workers[0].start()
    expect(system, 2, 100, 100)
    assert [len(logged(each, REBUILD)) for each in workers] == rebuilds
    assert logged(workers[1], "partitions assigned") == assignments


def test_a_second_worker_with_the_same_instance_id_ends_the_first(system):
    ledger_only(system)
    first = system.start_worker("--role", "scorer", instance_id="a")
    second = system.start_worker("--role", "scorer", instance_id="a")
    assert first.process.wait(30) == 1
    assert "TAXOROUTE_INSTANCE_ID" in first.log
    expect(second, 1, 0, 0)


def test_sigterm_during_a_rebuild_exits_cleanly_and_keeps_the_progress(system):
    ledger_only(system)
    [(_, value)] = ledger_values(outputs(0, 250), range(250), POLICY)
    records = 500  # Many turns of the scorer, which stops only between two.
    system.produce("ledger", [value] * (records - 1))
    # The last is in an open transaction, so no machine is fast enough to finish before the signal.
    last = system.producer(
        **{"transactional.id": f"{system.app_id}.test", "transaction.timeout.ms": 300_000}
    )
    last.init_transactions(30)
    last.begin_transaction()
    write(system, outputs(0, 250), producer=last)
    worker = system.start_worker("--role", "scorer", wait=False)
    wait_for(lambda: 0 < worker.metrics().sum("consumer_lag") < records, interval=0.01)
    assert counts(worker) == (0, 0, 0)
    assert worker.stop(timeout=10) == 0
    assert not logged(worker, "a stage did not stop")
    last.commit_transaction(30)
    expect(worker.start(), 1, 250, 0)
    [resumed] = logged(worker, "resuming")
    assert 0 < resumed["offset"] < records


def test_markers_and_aborted_records_are_passed_and_an_open_transaction_is_awaited(system):
    ledger_only(system)
    producer = system.producer(**{"transactional.id": f"{system.app_id}.test"})
    producer.init_transactions(30)
    for start, end in enumerate([producer.commit_transaction, producer.abort_transaction, None]):
        producer.begin_transaction()
        write(system, outputs(start * 10, start * 10 + 10), producer=producer)
        if end:
            end(30)
    write(system, labels(0, 30))
    worker = system.start_worker("--role", "scorer")
    wait_until_equal(lambda: worker.metrics().sum("consumer_lag"), 2)
    assert counts(worker) == (0, 0, 0)
    producer.abort_transaction(30)
    expect(worker, 1, 10, 10)
    wait_until_equal(lambda: worker.metrics().sum("consumer_lag"), 0)


def test_a_gap_or_a_foreign_record_is_reported_and_the_rest_is_scored(system):
    worker = stopped_after_ten_decisions(system)
    write(system, outputs(10, 20))
    [(place, end)] = ends(system, "ledger").items()
    for deleted in system.admin.delete_records([TopicPartition(*place, end)]).values():
        deleted.result()
    system.produce("ledger", [b"a secret", None])
    write(system, outputs(20, 25))
    expect(worker.start(), 1, 5, 0)
    assert worker.metrics().sum("ledger_gaps_total") == 3
    assert worker.status()["losses"]["ledger_gaps"] == 3
    assert logged(worker, "gap in the ledger")
    assert logged(worker, "ledger record skipped")
    assert "a secret" not in worker.log


def test_an_unseen_policy_or_a_newer_format_holds_only_its_partition(system):
    ledger_only(system, partitions=2)
    unseen = Policy(DOCUMENT | {"thresholds": 0.5, "audit_rate": 0.5})
    [(home, _)] = ledger_values(outputs(0, 1), [0], POLICY, partitions=2)
    write(system, outputs(0, 1), 2, policy=unseen)
    write(system, outputs(1, 20), 2)
    worker = system.start_worker("--role", "scorer", wait=False)
    wait_until_unready(worker, f"partition {home}: the ledger names policy {unseen.id}")
    wait_until_equal(lambda: counts(worker)[0], 1)
    assert unseen.id in logged(worker, "partition not scored")[0]["cause"]
    system.produce("config", [unseen.document])
    expect(worker, 2, 20, 0)
    worker.wait_until_ready()

    system.produce("ledger", [b"TXL\x02"], partition=home)
    wait_until_unready(worker, "format 2")
    assert counts(worker)[0] == 1


def test_a_ledger_that_grows_or_is_recreated_under_a_worker_is_never_misjoined(system):
    system.install(DOCUMENT, partitions=2)
    worker = system.start_worker()
    system.produce("model-outputs", outputs(0, 100))
    expect(worker, 2, 100, 0)
    for grown in system.admin.create_partitions(
        [NewPartitions(system.topic("ledger"), 3)]
    ).values():
        grown.result()
    wait_for(lambda: logged(worker, "the ledger's partition count has grown"))
    system.produce("labels", labels(0, 100))
    expect(worker, 3, 100, 100)

    write(system, labels(0, 100), partitions=3)  # As a router that had not known the first count.
    wait_until_unready(worker, "hashed over 2 and 3 partitions")

    system.delete_topic("ledger")
    wait_until_unready(worker, "scorer: topic")
    system.create_topic("ledger", 4, LEDGER)
    worker.wait_until_ready()
    send(system, 100, 130)
    expect(worker, 4, 30, 30)
    assert worker.metrics().sum("ledger_partitions") == 4
    assert logged(worker, "the ledger was deleted and created again: its counts")


def test_a_transaction_is_given_up_if_the_ledger_that_it_hashed_for_was_replaced(system):
    system.create_topic("ledger", 2, LEDGER)
    monitor = DestinationMonitor(Cluster(Settings(**system.settings)))

    def hashed_by():
        monitor.doubt()
        return monitor.check(frozenset([system.topic("ledger")]), frozenset()).ledger_partitions

    assert hashed_by() == 2
    system.delete_topic("ledger")
    system.create_topic("ledger", 4, LEDGER)
    with pytest.raises(BrokerError, match="now has 4 partitions"):
        hashed_by()
    assert hashed_by() == 4


def test_a_ledger_recreated_while_the_worker_was_down_discards_its_stores(system):
    worker = stopped_after_ten_decisions(system)
    system.delete_topic("ledger")
    system.create_topic("ledger", 1, LEDGER)
    for start in (10, 11, 12):  # Past the old offset, which therefore looks valid.
        write(system, outputs(start, start + 1))
    expect(worker.start(), 1, 3, 0)
    assert "another ledger" in logged(worker, "store discarded")[0]["cause"]


def test_records_stamped_years_ahead_or_at_zero_count_in_the_order_of_their_partition(system):
    system.create_topic("labels", config={"message.timestamp.after.max.ms": str(2**62)})
    system.create_topic("model-outputs", config={"message.timestamp.after.max.ms": str(2**62)})
    system.install(DOCUMENT, partitions=1)
    ahead = int(time.time() + 10 * 365 * 86_400) * 1000
    send(system, 0, 10)
    system.produce("model-outputs", outputs(10, 11), timestamp=ahead)
    system.produce("model-outputs", outputs(11, 12), timestamp=1)  # To the client, 0 means now.
    system.produce("labels", labels(10, 12), timestamp=ahead)
    system.produce("labels", [label(0, "Printer"), label(10, "Printer")], timestamp=1)
    worker = system.start_worker()
    wait_until_routed(system)
    wait_until_equal(lambda: worker.metrics().sum("labels_read_total"), 14)
    expect(worker, 1, 12, 10)
    assert counts(worker, "1h") == counts(worker, "24h") == (1, 12, 10)


def test_decisions_and_labels_expire_by_the_wall_clock_when_nothing_flows(system):
    ledger_only(system)
    worker = system.start_worker("--role", "scorer", label_horizon="4s", label_wait="1s")
    write(system, outputs(0, 10))
    write(system, labels(5, 12))
    expect(worker, 1, 10, 5)
    assert worker.metrics().sum("label_delay_seconds_count") == 5
    expect(worker, 1, 0, 0)
    states = {each.labels["state"]: each.value for each in worker.metrics().named("labels")}
    assert states == {"matched": 0, "unknown": 0, "waiting": 0, "expired": 2}
