import json
import time
from collections import Counter

from tests.faults.audit import Findings, audit_delivery
from tests.faults.load import DEPARTMENTS, POLICY, install_and_load
from tests.faults.progress import wait_until_routing
from tests.support.waiting import wait_until_equal

WEB_IN_HARDWARE = {"Hardware": [*DEPARTMENTS["Hardware"], "Web"], "Software": ["Database", "OS"]}
MOVED = POLICY | {
    "taxonomy": {"root": "IT", "edges": POLICY["taxonomy"]["edges"] | WEB_IN_HARDWARE}
}
OUTCOMES = ("correct", "wrong_within", "wrong_department")


def outcome_of_web(message, department_of_web):
    if message["department"] not in (None, department_of_web):
        return "wrong_department"
    return "wrong_within" if message["is_leaf"] and message["node"] != "Web" else "correct"


def test_a_moved_leaf_is_routed_anew_at_once_and_older_decisions_keep_their_tree(system):
    with install_and_load(system, pause=0, labelled=0) as load:
        worker = wait_until_routing(system.start_worker(), more=load.rate)
        old = policy_in_force(worker)
        system.cli("policy", "publish", system.policy_file(MOVED))
        # The record's own time is earlier: it is stamped before its producer has an id to send it.
        published = time.time() * 1000
        system.wait_for(lambda: policy_in_force(worker) != old)
        wait_until_routing(worker, more=load.rate)
        assert audit_delivery(system, load) == Findings()

    routed = system.routed()
    home = {old: "Software", policy_in_force(worker): "Hardware"}
    assert {(m["policy"], m["topic"]) for m in routed if m["node"] == "Web"} == {
        (policy, system.topic(f"dept.{department.lower()}")) for policy, department in home.items()
    }
    assert last_routed_under(system, old) < published + 1000

    messages_of = Counter(message["id"] for message in routed)
    single = [message for message in routed if messages_of[message["id"]] == 1]
    assert {message["policy"] for message in single} == set(home)
    system.produce("labels", [{"id": message["id"], "label": "Web"} for message in single])
    expected = Counter(outcome_of_web(message, home[message["policy"]]) for message in single)
    wait_until_equal(lambda: outcomes(worker), expected)


def policy_in_force(worker):
    [policy] = [s.labels["policy"] for s in worker.metrics().named("policy_info") if s.value]
    return policy


def last_routed_under(system, policy):
    records = system.scan(*system.destinations())
    return max(r.timestamp()[1] for r in records if json.loads(r.value())["policy"] == policy)


def outcomes(worker):
    metrics = worker.metrics()
    return {outcome: metrics.sum("scored", window="all", outcome=outcome) for outcome in OUTCOMES}
