"""The audit can fail: each safeguard that is taken out shows as the harm that it prevents."""

import pytest

from tests.faults.audit import Findings, audit, audit_delivery, audit_metrics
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


def test_an_output_that_is_on_the_input_twice_must_be_routed_twice(system, load):
    wait_until_routing(system.start_worker("--role", "router"))
    first = system.read("model-outputs")[0]
    system.produce("model-outputs", [first.value()], key=first.key())
    assert audit_delivery(system, load) == Findings()
    assert len(system.read(*system.destinations(), "dead-letters")) == load.sent + 1
