"""The promise, seen from outside: every message exactly once and in order, and exact metrics."""

import json
from collections import Counter
from typing import NamedTuple

import orjson

from tests.faults.load import DEPARTMENTS, POLICY, TARGETS
from tests.support.figures import wait_until_scored
from tests.support.offsets import wait_until_routed
from tests.support.waiting import wait_until_equal


class Findings(NamedTuple):
    lost: int = 0
    doubled: int = 0
    out_of_order: int = 0
    misplaced: int = 0  # a good output among the dead letters, or a bad one routed
    orders_lost: int = 0
    orders_doubled: int = 0
    orders_misplaced: int = 0
    audit_copies_wrong: int = 0  # missing, doubled, or of no message that is marked `audit`


def audit(system, load, timeout=90):
    """End the load, let the workers catch up, and assert the whole promise."""
    findings = audit_delivery(system, load, timeout)
    assert findings == Findings(), f"of {load.sent:,} outputs: {findings}"
    audit_metrics(system, load, timeout)


def audit_delivery(system, load, timeout=90):
    load.stop()
    assert load.sent, "nothing was sent"
    wait_until_routed(system, timeout)
    dead_letters = system.topic("dead-letters")
    copies, latest = Counter(), {}
    # Under a newer policy a retry may reach another topic, and so be read before its original.
    last_retry = {number: turn for turn, number in load.retries.items()}
    out_of_order = misplaced = 0
    moves, audited = [], Counter()
    for record in system.scan(*system.destinations(), dead_letters):
        message = orjson.loads(record.value())
        if order := message if "to" in message else message.get("reassigned"):
            moves.append((int(order["note"]), message["id"], record.topic()))
            continue
        number = message.get("message", message)["number"]
        if "audit" in message:
            audited[record.value()] += 1
        copies[number] += 1
        misplaced += (record.topic() == dead_letters) != (number in load.bad)
        # A key has one input partition, and its outputs were numbered in rising order.
        stream = record.topic(), record.key()
        turn = last_retry.get(number, number)
        out_of_order += copies[number] == 1 and turn < latest.get(stream, 0)
        latest[stream] = max(number, latest.get(stream, 0))
    numbers = (load.retries.get(number, number) for number in range(load.sent))
    sent = _as_sent(system, "model-outputs", "number", numbers, copies)
    return Findings(
        lost=(sent - copies).total(),
        doubled=(copies - sent).total(),
        out_of_order=out_of_order,
        misplaced=misplaced,
        **(_audit_people(system, load, moves, audited) if load.people else {}),
    )


def _as_sent(system, topic, field, numbers, found):
    """How often each number is on an input topic.

    When a leader dies, even an idempotent producer may begin a new epoch and send a batch again.
    """
    produced = Counter(numbers)
    if found == produced:
        return produced
    return produced | Counter(int(orjson.loads(each.value())[field]) for each in system.scan(topic))


def _audit_people(system, load, moves, audited):
    """`moves` has the position, the ticket and the topic of each order that was found."""
    assert load.orders, "nothing was reassigned"
    assert audited, "nothing was audited"
    homes = {None: "triage", TARGETS[-1]: "dead-letters"}
    for department, leaves in DEPARTMENTS.items():
        homes |= dict.fromkeys([department, *leaves], f"dept.{department.lower()}")
    due = {(at, number, system.topic(homes[to])) for at, (number, to) in enumerate(load.orders)}
    seen = Counter(at for at, _, _ in moves)
    sent = _as_sent(system, "reassignments", "note", range(len(load.orders)), seen)
    copies = Counter(record.value() for record in system.scan("audit"))
    return {
        "orders_lost": (sent - seen).total(),
        "orders_doubled": (seen - sent).total(),
        "orders_misplaced": len(set(moves) - due),
        "audit_copies_wrong": ((copies - audited) + (audited - copies)).total(),
    }


def audit_metrics(system, load, timeout=90):
    """The files hold no reassignment, so the figures must be as they would be without any."""
    files = (load.outputs_file, "--labels", load.labels_file)
    evaluated = system.cli("evaluate", *files, "--policy", system.policy_file(POLICY), "--json")
    report = json.loads(evaluated.stdout)
    assert report["rows"]["outputs"]["read"] == load.sent - len(load.bad)
    assert report["count"] == sum(map(len, load.nodes.values()))
    assert report["scored"]
    wait_until_scored(system, report, timeout)
    moved = {ticket for ticket, to in load.orders if to != TARGETS[-1]}

    def complaints():
        return system.metrics().sum("complaints", window="all")

    decisions = sum(len(load.nodes[ticket]) for ticket in moved)
    wait_until_equal(complaints, decisions, timeout=timeout, interval=0.5)
