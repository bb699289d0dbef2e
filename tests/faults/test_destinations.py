"""Topics that vanish, refuse writes or lose records beneath a running router."""

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from taxoroute.policy import policy_id
from tests.router import secure
from tests.router.samples import (
    POLICY,
    delete_outputs_before,
    headers,
    ids_on,
    ledger,
    ledger_ids,
    policy_in_force,
    route,
    start_router,
    unready_because,
)
from tests.support.messages import output
from tests.support.offsets import wait_until_routed


def both_departments(ids):
    """Even ids are for hardware, odd ones for software."""
    return [output(id_, "Web" if id_ % 2 else "Network") for id_ in ids]


def set_config(system, name, key, value):
    entry = ConfigEntry(key, str(value), incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource("topic", system.topic(name), incremental_configs=[entry])
    system.admin.incremental_alter_configs([topic])[topic].result()
    describe = system.admin.describe_configs
    system.wait_for(lambda: describe([topic])[topic].result()[key].value == str(value))


def failed_transactions(worker):
    return worker.metrics().sum("transactions_total", result="aborted")


def check_software_is_set_aside(system, worker, harm, remedy):
    route(system, both_departments(range(2)))
    harm()
    route(system, both_departments(range(2, 200)))
    assert ids_on(system, "dept.hardware") == list(range(0, 200, 2))
    assert ids_on(system, "dead-letters") == list(range(3, 200, 2))
    assert failed_transactions(worker) <= 1
    assert worker.ready()

    remedy()
    system.cli("dead-letters", "replay")
    wait_until_routed(system)
    assert [id_ for id_ in ids_on(system, "dept.software") if id_ != 1] == list(range(3, 200, 2))
    assert ledger_ids(system) == sorted(map(str, range(200)))
    assert worker.metrics().sum("decisions_total") == 200
    return {headers(letter)["taxoroute.detail"] for letter in system.read("dead-letters")}


def test_a_deleted_department_topic_costs_the_others_one_transaction(system):
    system.install(POLICY)
    [detail] = check_software_is_set_aside(
        system,
        start_router(system),
        harm=lambda: system.delete_topic("dept.software"),
        remedy=lambda: system.create_topic("dept.software"),
    )
    assert "dept.software does not exist" in detail


def test_a_forbidden_department_topic_costs_the_others_one_transaction(
    secure_broker, secure_system, tmp_path
):
    server, system = secure_broker, secure_system
    system.install(POLICY)
    for grant in (secure.grant_topics, secure.grant_groups, secure.grant_transactions):
        grant(server, system)
    rule = ("write", "topic", system.topic("dept.software"))
    [detail] = check_software_is_set_aside(
        system,
        start_router(system, **secure.login(server, tmp_path)),
        harm=lambda: server.revoke(*rule),
        remedy=lambda: server.allow(*rule),
    )
    assert "dept.software is forbidden" in detail


def test_a_size_limit_below_a_message_costs_the_others_one_transaction(system):
    system.install(POLICY)
    details = check_software_is_set_aside(
        system,
        start_router(system),
        harm=lambda: set_config(system, "dept.software", "max.message.bytes", 200),
        # Above any message, but far below a batch of them.
        remedy=lambda: set_config(system, "dept.software", "max.message.bytes", 1000),
    )
    assert all("raise its max.message.bytes" in detail for detail in details)


def test_routing_waits_while_the_dead_letters_or_the_ledger_refuse_writes(system):
    system.install(POLICY)
    worker = start_router(system)

    system.delete_topic("dead-letters")
    system.produce("model-outputs", [{"id": 2}, output(1)], partition=0)
    system.wait_for(lambda: unready_because(worker, "dead-letters does not exist"))
    assert not system.routed()
    system.create_topic("dead-letters")
    wait_until_routed(system)
    worker.wait_until_ready()

    set_config(system, "ledger", "max.message.bytes", 100)
    system.produce("model-outputs", [output(3)])
    system.wait_for(
        lambda: unready_because(worker, f"too large for topic {system.topic('ledger')}")
    )
    system.wait_for(lambda: worker.metrics().sum("consumer_lag", stage="router") == 1)
    assert ids_on(system, "dept.hardware") == [1]
    assert worker.healthy()
    set_config(system, "ledger", "max.message.bytes", 1_000_000)
    wait_until_routed(system)
    worker.wait_until_ready()
    assert (ids_on(system, "dept.hardware"), ids_on(system, "dead-letters")) == ([1, 3], [2])


def test_the_last_good_policy_rules_after_a_restart_however_the_config_topic_ends(system):
    system.install(POLICY)
    good = POLICY | {"thresholds": 0.95}
    system.produce("config", [good, POLICY | {"thresholds": 2}, b"\xff", None], key="policy")
    system.produce("model-outputs", [output(1)])
    worker = start_router(system)
    wait_until_routed(system)
    assert policy_in_force(worker) == policy_id(good)
    assert ids_on(system, "triage") == [1]
    assert worker.metrics().sum("policy_rejections_total") == 3


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_input_deleted_past_the_committed_offset_is_logged_and_counted(system, protocol):
    system.install(POLICY, partitions=1)
    worker = start_router(system, kafka_group_protocol=protocol)
    route(system, [output(0)])
    worker.stop()
    system.produce("model-outputs", map(output, range(1, 10)))
    topic = system.topic("model-outputs")
    delete_outputs_before(system, 8)

    worker.start()
    wait_until_routed(system)
    assert ids_on(system, "dept.hardware") == [0, 8, 9]
    assert worker.metrics().sum("input_lost_total", topic=topic) == 7
    assert "input was deleted before it was routed" in worker.log


def test_an_input_topic_made_anew_is_read_from_its_beginning(system):
    system.install(POLICY, partitions=1)
    worker = start_router(system)
    route(system, map(output, range(3)))
    system.delete_topic("model-outputs")
    system.create_topic("model-outputs")
    route(system, map(output, range(3, 10)))
    assert ids_on(system, "dept.hardware") == list(range(10))
    assert "an input topic was deleted" in worker.log


def test_ids_stay_hashed_by_the_ledgers_first_partition_count_until_it_is_made_anew(system):
    system.install(POLICY, partitions=2)
    worker, topic = start_router(system), system.topic("ledger")
    route(system, map(output, range(20)))
    system.admin.create_partitions([NewPartitions(topic, 5)])[topic].result()
    system.wait_for(lambda: "partition count has grown" in worker.log)
    worker.stop()
    worker.start()
    route(system, map(output, range(20, 40)))
    assert {record.partitions for record in ledger(system)} == {2}

    system.delete_topic("ledger")
    system.create_topic("ledger", 3)
    system.wait_for(lambda: "the ledger was deleted and created again" in worker.log)
    route(system, map(output, range(40, 60)))
    assert {record.partitions for record in ledger(system)} == {3}
    assert ledger_ids(system) == sorted(map(str, range(40, 60)))
