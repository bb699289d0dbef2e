"""The audit can fail: each safeguard that is taken out shows as the harm that it prevents."""

import json

import pytest

from taxoroute.policy import Policy
from tests.faults.audit import Findings, audit, audit_delivery, audit_metrics, compare_delivery
from tests.faults.load import install_and_load
from tests.faults.progress import wait_until_routing
from tests.faults.saboteur import sabotaged, strike


def test_an_aborted_batch_is_routed_again(system, load):
    worker = system.start_worker(program=sabotaged("abort:flushed"))
    strike(wait_until_routing(worker))
    audit(system, load)

    counted = worker.metrics()
    assert counted.sum("transactions_total", result="aborted") == 1
    assert counted.sum("decisions_total") == load.sent - len(load.bad)
    assert counted.sum("dead_letters_total") == len(load.bad)


def test_without_the_rewind_an_aborted_batch_is_lost(system, load):
    worker = system.start_worker(program=sabotaged("no-rewind", "abort:flushed"))
    strike(wait_until_routing(worker))
    wait_until_routing(worker, more=load.rate)

    assert audit_delivery(system, load).lost > 0
    with pytest.raises(AssertionError, match="count"):
        audit_metrics(system, load, timeout=1)


def test_without_transactions_a_kill_doubles_a_batch(system, load):
    worker = system.start_worker(program=sabotaged("no-transactions", "kill:flushed"))
    strike(wait_until_routing(worker))
    system.start_worker(wait=False)

    findings = audit_delivery(system, load)
    assert findings.doubled > 0
    assert findings.lost == 0


def test_an_order_that_is_lost_doubled_or_misplaced_and_a_stray_copy_are_found(system):
    with install_and_load(system, people=True, limit=300) as load:
        system.start_worker("--role", "router")
        system.wait_for(lambda: load.sent == 300 and load.orders)
        load.orders.append((0, None))
        system.produce("dept.hardware", [{"id": -1, "reassigned": {"note": "0"}}])
        system.produce("audit", [{"id": -1}])
        findings = audit_delivery(system, load)
    orders = {"orders_lost": 1, "orders_doubled": 1, "orders_misplaced": 1}
    assert findings == Findings(**orders, audit_copies_wrong=1)


def test_overrides_pass_the_audit_across_a_change_of_policy(system):
    traffic = {"people": True, "overrides": True, "pause": 0, "rate": 10_000, "labelled": 1}
    with install_and_load(system, limit=1500, **traffic) as load:
        worker = system.start_worker()
        system.wait_for(lambda: system.read("dept.berlin"))
        load.publish_next_policy()
        second = Policy(load.policies[1]).id
        system.wait_for(lambda: worker.metrics().sum("policy_info", policy=second))
        load.limit = 3000
        system.wait_for(lambda: load.sent == load.limit)
        audit(system, load)
    assert system.read("dept.vienna")
    assert str(worker.status()["verdict"]).count("the budget allows") == 2

    # Each of these leaves the model's figures as they are.
    overrides = {each["name"]: each for each in load.policies[0]["overrides"]}
    overrides["large-customers"]["budget"]["max_error"] = 0.015
    with pytest.raises(AssertionError, match=r"the budget allows 1\.5%"):
        audit_metrics(system, load, timeout=0)
    overrides["abroad"]["when"]["/lang"] = "fr"
    with pytest.raises(AssertionError, match="abroad"):
        audit_metrics(system, load, timeout=0)


def test_a_wrong_node_topic_or_list_of_overrides_and_a_move_that_ignores_them_are_found(system):
    with install_and_load(system, people=True, overrides=True, limit=300) as load:
        system.start_worker("--role", "router")
        system.wait_for(lambda: load.sent == 300 and load.orders)
        assert audit_delivery(system, load) == Findings()

    german = system.read("dept.berlin")
    messages = [json.loads(record.value()) for record in german]
    routed = next(each for each in messages if not {"reassigned", "audit"} & set(each))
    moved = next(each for each in messages if "reassigned" in each)
    faults = {"node": "Web"}, {"overrides": []}, {"policy": Policy(load.policies[1]).id}
    system.produce("dept.berlin", [routed | fault for fault in faults])
    system.produce("dept.hardware", [routed, moved])
    findings = compare_delivery(system, load)
    assert findings == Findings(doubled=4, misrouted=4, orders_doubled=1, orders_misplaced=1)


def test_an_output_that_is_on_the_input_twice_must_be_routed_twice(system, load):
    wait_until_routing(system.start_worker("--role", "router"))
    first = system.read("model-outputs")[0]
    system.produce("model-outputs", [first.value()], key=first.key())
    assert audit_delivery(system, load) == Findings()
    assert len(system.read(*system.destinations(), "dead-letters")) == load.sent + 1
