"""Telling deliveries apart, and replaying an order without undoing a newer move."""

import json
import time

import pytest

from taxoroute.messages.reassignments import routed_fields
from tests.router.samples import POLICY, policy_in_force, route, start_router
from tests.support.messages import output
from tests.support.offsets import wait_until_routed

HOUR = 3_600_000
ALIASES = {"aliases": {"LAN": "Network", "Paper": "Printer"}}
OVERRIDE = "--override-newer-moves"


@pytest.fixture
def worker(system):
    system.install(POLICY)
    return start_router(system)


def order(system, to, id_="t", *, partition=0, ahead=0, wait=True, **fields):
    value = {"id": id_, "path": ["IT"], "message": {}, "to": to, **fields}
    sent_at = int(time.time() * 1000) + ahead
    system.produce("reassignments", [value], partition=partition, timestamp=sent_at)
    if wait:
        wait_until_routed(system)


def mend(system, worker, change=ALIASES):
    before = policy_in_force(worker)
    system.produce("config", [POLICY | change])
    system.wait_for(lambda: policy_in_force(worker) != before)


def replay(system, *flags):
    result = system.cli("dead-letters", "replay", *flags)
    wait_until_routed(system)
    return result.stdout + result.stderr


def moves(system, id_="t"):
    """Where the ticket went, in the order of the ledger."""
    told = json.loads(system.cli("explain", id_, "--json").stdout)
    return [move["to"][-1] for move in told["moves"]]


@pytest.mark.parametrize("change", [{}, {"emit": "original"}])
def test_the_same_move_twice_gives_two_deliveries_that_differ(system, change):
    system.install(POLICY | change, partitions=1)
    start_router(system)
    route(system, [output("t", "Printer")])
    for node in ("Web", "Printer", "Web"):
        system.cli("reassign", "t", node)
        wait_until_routed(system)
    first, second = (routed_fields(r.value(), r.headers()) for r in system.read("dept.software"))
    place = {"topic": system.topic("reassignments"), "partition": 0}
    assert first["reassigned"].pop("order") == place | {"offset": 0}
    assert second["reassigned"].pop("order") == place | {"offset": 2}
    assert first == second


@pytest.mark.parametrize("partition", [0, 1])
def test_an_order_is_left_out_for_a_newer_move_until_it_is_asked_for(system, worker, partition):
    order(system, "LAN")
    order(system, "Web", partition=partition, ahead=-2 * HOUR)
    order(system, "LAN", "other")
    mend(system, worker)

    said = replay(system)
    assert (moves(system), moves(system, "other")) == (["Web"], ["Network"])
    assert "offset 0: not replayed: the ticket 't' has a newer move" in said
    assert OVERRIDE in said
    assert "nothing to replay" in replay(system)
    listed = system.cli("dead-letters", "list", "--reason", "unknown_node").stdout
    assert "unknown_node.superseded: 1 (0 replayed)" in listed

    assert "nothing to replay" in replay(system, OVERRIDE, "--reason", "too_large")
    replay(system, OVERRIDE, "--reason", "unknown_node")
    assert "nothing to replay" in replay(system, OVERRIDE)
    assert (moves(system), moves(system, "other")) == (["Web", "Network"], ["Network"])


def test_an_older_move_holds_no_order_back_whatever_its_senders_clock(system, worker):
    order(system, "Web", ahead=HOUR // 2)
    order(system, "LAN", ahead=-HOUR)
    order(system, "Web", "other", partition=1, ahead=HOUR // 2)
    seen = {"order": {"topic": system.topic("reassignments"), "partition": 1, "offset": 0}}
    order(system, "LAN", "other", reassigned=seen)
    mend(system, worker)
    replay(system)
    assert moves(system) == moves(system, "other") == ["Web", "Network"]


def test_a_newer_order_that_still_waits_is_a_move(system, worker):
    order(system, "LAN")
    mend(system, worker)
    worker.stop()
    order(system, "Web", ahead=-HOUR, wait=False)
    assert "'t' has a newer move" in system.cli("dead-letters", "replay").stderr
    start_router(system)
    wait_until_routed(system)
    assert moves(system) == ["Web"]


def test_a_replayed_order_keeps_its_turn(system, worker):
    order(system, "LAN")
    order(system, "Paper")
    mend(system, worker, {"aliases": {"LAN": "Network"}})
    replay(system)
    assert moves(system) == ["Network"]
    mend(system, worker)
    replay(system)
    assert moves(system) == ["Network", "Printer"]
    assert not any(record.headers() for record in system.read("dept.hardware"))


def test_orders_without_a_key_are_replayed_in_turn_from_many_partitions_of_dead_letters(system):
    system.create_topic("dead-letters", 12)
    system.install(POLICY)
    worker = start_router(system)
    for name in ("LAN", "Paper") * 3:
        order(system, name)
    mend(system, worker)
    assert "newer move" not in replay(system)
    assert moves(system) == ["Network", "Printer"] * 3


def test_an_order_that_failed_twice_stays_behind_one_of_the_same_replay(system):
    system.create_topic("dead-letters")
    system.install(POLICY)
    worker = start_router(system)
    order(system, "LAN")
    mend(system, worker, {"shadow": True})
    order(system, "Web")
    replay(system, "--reason", "unknown_node")  # Its second letter comes after that of the other.
    mend(system, worker)
    assert "'t' has a newer move" in replay(system)
    assert moves(system) == ["Web"]


def test_a_move_on_a_topic_that_was_created_again_is_newer(system, worker):
    facts = {"reason": "unknown_node", "detail": "", "topic": system.topic("reassignments")}
    refused_at = int(time.time() * 1000) - HOUR
    facts |= {"partition": "0", "offset": "70", "timestamp": str(refused_at)}
    system.produce(
        "dead-letters",
        [{"id": "t", "path": ["IT"], "message": {}, "to": "OS"}],
        headers={f"taxoroute.{name}": fact for name, fact in facts.items()},
        timestamp=refused_at,
    )
    order(system, "Web")
    assert "'t' has a newer move" in replay(system)
    assert moves(system) == ["Web"]


def test_without_the_ledger_no_order_is_replayed_unasked(system, worker):
    order(system, "LAN")
    worker.stop()
    system.delete_topic("ledger")
    assert OVERRIDE in system.cli("dead-letters", "replay", status=1).stderr
    assert system.cli("dead-letters", "replay", OVERRIDE).stdout == "unknown_node: 1 replayed\n"


def test_of_two_failed_tries_to_move_one_message_only_the_last_is_replayed(system, worker):
    for name in ("LAN", "Paper"):
        order(system, name, source={"topic": "outputs", "partition": 0, "offset": 7})
    mend(system, worker)
    replay(system)
    assert moves(system) == ["Printer"]
