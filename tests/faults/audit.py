"""The promise, seen from outside: every message exactly once and in order, and exact metrics."""

import json
from collections import Counter, defaultdict
from functools import partial
from typing import NamedTuple

import orjson
import pytest

from taxoroute.policy import Policy
from tests.faults.load import TARGETS, fields_of
from tests.faults.policies import PATHS, ROOT, decide, topic_after_move
from tests.support.figures import wait_until_scored
from tests.support.offsets import wait_until_routed
from tests.support.waiting import wait_until_equal

OVERRIDE_RATIOS = ("coverage", "routed_error", "department_error")


class Findings(NamedTuple):
    lost: int = 0
    doubled: int = 0
    out_of_order: int = 0
    misplaced: int = 0  # a good output among the dead letters, or a bad one routed
    misrouted: int = 0  # under overrides: its node, topic or `overrides` is not its policy's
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
    return compare_delivery(system, load)


def compare_delivery(system, load):
    """What is on the topics now, against what the load sent."""
    dead_letters = system.topic("dead-letters")
    copies, latest = Counter(), {}
    # Under a newer policy a retry may reach another topic, and so be read before its original.
    last_retry = {number: turn for turn, number in load.retries.items()}
    out_of_order = misplaced = 0
    routings = []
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
        if load.overrides and record.topic() != dead_letters and number not in load.bad:
            found = message["node"], record.topic(), message.get("overrides", [])
            routings.append((number, message["policy"], found))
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
        misrouted=_misrouted(system, load, routings) if load.overrides else 0,
        **(_audit_people(system, load, moves, audited) if load.people else {}),
    )


def _outputs(load):
    """The good ones, in the order in which they were sent."""
    return map(orjson.loads, load.outputs_file.read_bytes().splitlines())


def _misrouted(system, load, routings):
    """`routings` has each routed message's number and policy, and what was decided."""
    policies = {Policy(each).id: each for each in load.policies}
    outputs = {output["number"]: output for output in _outputs(load)}
    return sum(
        policy not in policies or found != decide(system, policies[policy], outputs[number])[:3]
        for number, policy, found in routings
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
    # A moved message does not say which policy was in force at the move, so any may have been.
    due = {
        (at, ticket, _home(system, policy, ticket, to))
        for at, (ticket, to) in enumerate(load.orders)
        for policy in load.policies[: load.published + 1]
    }
    seen = Counter(at for at, _, _ in moves)
    sent = _as_sent(system, "reassignments", "note", range(len(load.orders)), seen)
    copies = Counter(record.value() for record in system.scan("audit"))
    return {
        "orders_lost": (sent - seen).total(),
        "orders_doubled": (seen - sent).total(),
        "orders_misplaced": len(set(moves) - due),
        "audit_copies_wrong": ((copies - audited) + (audited - copies)).total(),
    }


def _home(system, policy, ticket, to):
    if to == TARGETS[-1]:
        return system.topic("dead-letters")
    return topic_after_move(system, policy, fields_of(ticket), to or ROOT)


def audit_metrics(system, load, timeout=90):
    """The files hold no reassignment, so the figures must be as they would be without any.

    Under overrides it leaves only one worker running.
    """
    policy, files = load.policies[0], (load.outputs_file, "--labels", load.labels_file)
    evaluated = system.cli("evaluate", *files, "--policy", system.policy_file(policy), "--json")
    report = json.loads(evaluated.stdout)
    decisions = ((output["id"], decide(system, policy, output)) for output in _outputs(load))
    newest = {(ticket, each.node): each for ticket, each in decisions}
    assert report["rows"]["outputs"]["read"] == load.sent - len(load.bad)
    assert report["count"] == sum(each.is_models for each in newest.values())
    assert report["scored"]
    wait_until_scored(system, report, timeout)

    def complaints():
        return system.metrics().sum("complaints", window="all")

    wait_until_equal(complaints, _complaints(load, newest), timeout=timeout, interval=0.5)
    if load.overrides:
        counts = {name: each["count"] for name, each in report["by_override"].items()}
        assert counts == Counter(name for each in newest.values() for name in each.overrides)
        assert len(counts) == len(policy["overrides"]), "some override never took effect"
        audit_overrides(system, report["by_override"], timeout)
        audit_verdict(system, report["verdict"], timeout)


def _complaints(load, newest):
    """How many of the model's decisions are the furthest from where their ticket last moved."""
    moved = {ticket: to or ROOT for ticket, to in load.orders if to != TARGETS[-1]}
    by_ticket = defaultdict(list)
    for (ticket, node), decision in newest.items():
        if ticket in moved:
            steps = zip(PATHS[node], PATHS[moved[ticket]], strict=False)
            is_wrong = any(taken != right for taken, right in steps)
            by_ticket[ticket].append(((is_wrong, node != moved[ticket]), decision.is_models))
    return sum(
        is_models and distance == max(own)[0]
        for own in by_ticket.values()
        for distance, is_models in own
    )


def audit_overrides(system, by_override, timeout=90):
    """Summed over workers, as a dashboard would."""
    expected = {
        (name, figure): figures[figure]
        for name, figures in by_override.items()
        for figure in ("count", *OVERRIDE_RATIOS)
        if figures.get(figure) is not None
    }

    def measure():
        metrics, figures = system.metrics(), {}
        for name in {sample.labels["override"] for sample in metrics.named("override_decided")}:
            total = partial(metrics.sum, window="all", override=name)
            figures[name, "count"] = total("override_decided")
            for ratio in OVERRIDE_RATIOS:
                if denominator := total(f"override_{ratio}_denominator"):
                    figures[name, ratio] = total(f"override_{ratio}_numerator") / denominator
        return figures

    wait_until_equal(measure, pytest.approx(expected, abs=1e-9), timeout=timeout, interval=0.5)


def audit_verdict(system, verdict, timeout=90):
    """A worker's verdict is whole only once it has every ledger partition, so the others stop."""
    last, *others = (worker for worker in system.workers if worker.running)
    for worker in others:
        worker.stop()
    wait_until_equal(lambda: last.status()["verdict"], verdict, timeout=timeout, interval=0.5)
