"""Moving tickets on a real broker, from an upgrade that lacks the new topics onwards."""

import json
import re

from taxoroute.messages.reassignments import routed_fields
from tests.doctor.patient import section
from tests.router.samples import POLICY, ids_on, policy_in_force, route
from tests.support.messages import output
from tests.support.offsets import wait_until_routed

AUDITED = POLICY | {"audit_rate": 1}
UNSURE = {"id": "é-1", "probabilities": {"Network": 0.5, "Web": 0.4}}


def moves_on(system, topic):
    found = (routed_fields(record.value(), record.headers()) for record in system.read(topic))
    moves = [
        (each["id"], each["node"], each["reassigned"]) for each in found if "reassigned" in each
    ]
    orders = [
        (each.topic(), each.partition(), each.offset()) for each in system.read("reassignments")
    ]
    for _, _, reassigned in moves:
        assert tuple(reassigned.pop("order").values()) in orders
    return moves


def test_an_upgrade_routes_without_the_new_topics_and_moves_tickets_once_it_has_them(system):
    system.install(AUDITED)
    for name in ("audit", "reassignments"):
        system.delete_topic(name)
    worker = system.start_worker()
    route(system, [UNSURE, output(2)])
    assert worker.ready()
    assert worker.status()["stages"]["router"]["unavailable_topics"] == {}
    system.wait_for(
        lambda: worker.metrics().sum("audit_copies_total", result="topic_unavailable") == 2
    )
    assert "audit copies were not written" in worker.log
    assert worker.metrics().sum("reassignments_readable") == 0
    page = " ".join(re.sub("<[^>]*>", " ", worker.get("/")[1]).split())
    assert f"reassignments are not read: topic {system.topic('reassignments')} does not" in page
    assert f"The audit sample is not copied: topic {system.topic('audit')} does not" in page
    assert "audit copies not written 2" in page
    lacks = section(system, "Audit and reassignments")
    assert "warning: audit does not exist" in lacks
    assert "warning: reassignments does not exist" in lacks
    assert "topics create" in system.cli("reassign", 2, "Web", status=1).stderr

    # The first order is there before the router can have found the topic.
    [in_triage] = system.read("triage")
    system.cli("topics", "create", "--policy", system.policy_file(AUDITED), "--partitions", 2)
    system.produce("reassignments", [json.loads(in_triage.value()) | {"to": "LAN", "by": "a"}])
    system.produce("labels", [{"id": 2, "label": "Network"}])
    wait_until_routed(system)
    assert "unknown_node: 1" in system.cli("dead-letters", "list").stdout

    system.cli("policy", "publish", system.policy_file(AUDITED | {"aliases": {"LAN": "Network"}}))
    system.wait_for(lambda: policy_in_force(worker) != json.loads(in_triage.value())["policy"])
    assert "warning" not in system.cli("dead-letters", "replay").stderr
    first = ("é-1", "Network", {"from": ["IT"], "by": "a", "note": None})
    system.wait_for(lambda: moves_on(system, "dept.hardware") == [first])

    said = system.cli("reassign", "é-1", "web", "--note", "not\x1b ours", "--by", "b").stdout
    assert "from Hardware > Network to Software > Web" in said
    system.cli("reassign", 2, "triage")
    wait_until_routed(system)
    second = {"from": ["IT", "Hardware", "Network"], "by": "b", "note": "not\x1b ours"}
    assert moves_on(system, "dept.software") == [("é-1", "Web", second)]
    assert [each[:2] for each in moves_on(system, "triage")] == [(2, "IT")]

    moves = json.loads(system.cli("explain", "é-1", "--json").stdout)["moves"]
    assert [(m["from"][-1], m["to"][-1], m["by"], m["topic"]) for m in moves] == [
        ("IT", "Network", "a", system.topic("dept.hardware")),
        ("Network", "Web", "b", system.topic("dept.software")),
    ]
    told = {" ".join(line.split()) for line in system.cli("explain", "é-1").stdout.splitlines()}
    assert {"from triage", "to Software > Web", "by b", "note not\\x1b ours"} <= told

    system.wait_for(lambda: worker.metrics().sum("complaints", window="all") == 2)
    counted = worker.metrics()
    assert counted.sum("reassignments_total") == 3
    assert counted.sum("reassignments_total", department="(triage)") == 1
    assert counted.sum("decisions_total") == counted.sum("decided", window="all") == 2
    assert (
        counted.sum("scored", window="all")
        == counted.sum("scored", window="all", outcome="correct")
        == 1
    )
    assert counted.sum("labels_read_total") == 1
    assert worker.status()["stages"]["scorer"]["labels"]["unknown"] == 0

    system.wait_for(lambda: not worker.status()["stages"]["router"]["audit_obstacle"])
    route(system, [output(3)])
    assert ids_on(system, "audit") == [3]
    assert worker.metrics().sum("reassignments_readable") == 1
    assert not re.search("are not read|is not copied", worker.get("/")[1])
    assert "warning" not in section(system, "Audit and reassignments")
    assert "near 'Network'" in system.cli("reassign", 3, "Netwrok", status=1).stderr
    assert "holds nothing about" in system.cli("reassign", 4, "Web", status=1).stderr


def test_reassign_finds_a_ticket_in_its_queue_or_makes_it_again_from_its_output(system):
    policy = {"emit": "original", "input": {"model": "/model"}, "models": {"v2": {"shadow": True}}}
    system.install(POLICY | policy, partitions=1)
    system.start_worker("--role", "router")
    sent = [output(1), output(1, "OS", model="v2"), output(11), output("lone", model="v2")]
    route(system, sent, key=b"k", headers=[("trace", b"1")])

    def move(id_, node):
        system.cli("reassign", id_, node)
        wait_until_routed(system)

    move("lone", "Web")  # No queue ever had it.
    move(1, "triage")
    system.delete_topic("triage")
    move(1, "Web")
    system.delete_topic("model-outputs")
    system.create_topic("model-outputs")
    move(11, "OS")

    records = system.read("dept.software")
    assert [json.loads(record.value()) for record in records] == [sent[3], sent[0], sent[2]]
    assert {(record.key(), record.headers()[0]) for record in records} == {(b"k", ("trace", b"1"))}
    origins = [reassigned["from"][-1] for _, _, reassigned in moves_on(system, "dept.software")]
    assert origins == ["Network", "IT", "Network"]

    system.delete_topic("dept.software")
    lost = system.cli("reassign", 11, "Network", status=1).stderr
    assert "dept.software does not exist" in lost
    assert "has expired" in lost


def test_a_new_group_delivers_the_orders_that_still_wait_and_no_other(system):
    def order(id_):
        system.produce("reassignments", [{"id": id_, "path": ["IT"], "message": {}, "to": "Web"}])

    system.install(POLICY, partitions=1)
    order("before any router")
    worker = system.start_worker("--role", "router", start="latest")
    wait_until_routed(system)
    worker.stop()
    group = f"{system.app_id}.router"  # As Kafka forgets it, after a week without members.
    system.admin.delete_consumer_groups([group])[group].result()

    order("meanwhile")
    worker = system.start_worker("--role", "router", start="latest")
    wait_until_routed(system)
    assert ids_on(system, "dept.software") == ["before any router", "meanwhile"]
