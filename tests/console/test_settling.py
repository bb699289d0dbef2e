"""Settling tickets on a real broker: once, whatever races, dies or is down."""

import json
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier

import requests

from tests.console.desk import AUDITED, POLICY, labels, moves, send
from tests.router.samples import start_router
from tests.support.console import Console, words
from tests.support.messages import output, unsure
from tests.support.offsets import wait_until_routed
from tests.support.system import System
from tests.support.waiting import wait_for, wait_until_equal


def test_of_four_people_on_two_consoles_one_settles_each_ticket_and_the_others_are_told(system):
    system.install(POLICY)
    start_router(system)
    ids = [f"t-{number}" for number in range(4)]
    send(system, map(unsure, ids))
    consoles = [Console(system), Console(system)]
    choices = dict(zip("ABCD", ("Network", "Printer", "OS", "Web"), strict=True))
    together = Barrier(4)

    def review(name):
        visitor, said = consoles[name in "CD"].visitor(name), {}
        for id_ in ids:
            together.wait(60)
            said[id_] = words(visitor.act("triage", "settle", id_, node=choices[name]))
        return said

    with ThreadPoolExecutor(4) as people:
        said = dict(zip(choices, people.map(review, choices), strict=True))
    wait_until_routed(system)
    delivered = moves(system)
    assert [id_ for id_, *_ in delivered] == ids
    for id_, node, first in delivered:
        assert node == choices[first]
        for name in choices:
            told = f"Sent. {id_}: you moved it" if name == first else f"Not sent. {first} was first"
            assert told in said[name][id_]


def test_a_kill_in_mid_review_and_a_deleted_folder_lose_and_double_nothing(system):
    system.install(POLICY)
    worker = system.start_worker()
    ids = [f"t-{number:02}" for number in range(60)]
    send(system, map(unsure, ids))
    console, confirmed = Console(system), []

    def review(own):
        visitor = console.visitor()
        with suppress(requests.RequestException):
            for id_ in own:
                if "Sent." in words(visitor.act("triage", "settle", id_, node="Web")):
                    confirmed.append(id_)
                if len(confirmed) >= 12:
                    console.process.kill()  # The other reviewers are in the middle of theirs.

    with ThreadPoolExecutor(4) as people:
        list(people.map(review, [ids[start::4] for start in range(4)]))
    console.kill()
    shutil.rmtree(console.state_dir)
    send(system, [output("meanwhile")])
    assert worker.ready()

    visitor = console.start().wait_until_ready().visitor("second")
    wait_until_routed(system)
    before = [id_ for id_, *_ in moves(system)]
    assert set(confirmed) <= set(before) < set(ids)
    assert visitor.open_tickets()["triage"] == len(ids) - len(before)
    for id_ in ids:
        answer = words(visitor.act("triage", "settle", id_, node="OS"))
        assert ("Not sent. first was first" if id_ in before else "Sent.") in answer
    wait_until_routed(system)
    assert moves(system) == [
        (id_, "Web", "first") if id_ in before else (id_, "OS", "second") for id_ in ids
    ]
    wait_until_equal(lambda: system.metrics().sum("decisions_total"), len(ids) + 1)


def test_with_kafka_down_it_says_so_and_the_same_review_works_afterwards(start_broker, tmp_path):
    broker = start_broker({})
    with System(broker.bootstrap, tmp_path) as system:
        system.install(POLICY)
        router = start_router(system)
        send(system, [unsure("t-1")])
        router.stop()
        console = Console(system)
        visitor = console.visitor()
        broker.kill()
        refused = visitor.act("triage", "settle", "t-1", node="Web")
        assert refused.status_code == 503
        assert "Sent." not in words(refused)
        wait_for(lambda: visitor.get("/pulse").json()["trouble"])
        assert visitor.open_tickets()["triage"] == 1
        assert "Nothing was sent" in words(visitor.act("triage", "settle", "t-1", node="Web"))

        broker.start()
        console.wait_until_ready()
        wait_for(lambda: visitor.act("triage", "settle", "t-1", node="Web").ok)
        assert [json.loads(each.value())["to"] for each in system.read("reassignments")] == ["Web"]


def test_reviews_work_whatever_the_layouts_and_beside_other_tools(system):
    layouts = {"emit": "original", "labels": {"preset": "debezium", "label": "/category"}}
    layouts["labels"]["trust"] = ["lab"]
    system.install(AUDITED | layouts)
    system.start_worker()
    send(system, [unsure(7, subject="Nothing prints"), unsure("by hand"), output("a\r\nb", "Web")])
    visitor = Console(system).visitor()
    assert visitor.open_tickets() == {"triage": 2, "audit": 3}
    assert "subjectNothing prints" in words(visitor.get("/review/triage", id="7.0"))

    system.cli("reassign", "by hand", "OS")
    rows = [{"id": 7, "category": "OS"}, {"id": "by hand", "category": "OS", "source": "lab"}]
    system.produce("labels", [{"op": "c", "after": row} for row in rows], key="in order")
    wait_until_equal(visitor.open_tickets, {"triage": 1, "audit": 2})
    assert "Not sent." in words(visitor.act("triage", "settle", "by hand", node="Web"))

    assert "It had gone to Software" in words(
        visitor.act("audit", "settle", "a\r\nb", node="Printer")
    )
    assert "It is waiting in triage" in words(visitor.act("audit", "settle", 7, typed="wi-fi"))
    assert "you moved it to Hardware › Network" in words(visitor.act("audit", "move", 7))
    stands = "Your earlier answer stands. 7: you moved it to Hardware › Network"
    assert stands in words(visitor.act("triage", "settle", 7, node="OS"))
    assert stands in words(visitor.act("audit", "move", 7))
    wait_until_routed(system)

    [delivered] = system.read("dept.hardware")
    assert json.loads(delivered.value()) == unsure(7, subject="Nothing prints")
    assert json.loads(dict(delivered.headers())["taxoroute.decision"])["node"] == "Network"
    assert system.read("dead-letters") == []
    assert {each.get("by") for each in labels(system)} == {None, "first"}

    def outcomes():
        scored = system.metrics().named("scored", window="all")
        return sorted((each.labels["outcome"], each.value) for each in scored if each.value)

    wait_until_equal(outcomes, [("correct", 2), ("wrong_department", 1)])


def test_a_missing_topic_or_a_shadow_run_is_named_and_the_ticket_stays_open(system):
    system.install(AUDITED | {"out_of_scope": []})
    start_router(system)
    send(system, [unsure("t-1")])
    system.delete_topic("reassignments")
    visitor = Console(system).visitor()

    def refusal(queue, **fields):
        answer = visitor.act(queue, "settle", "t-1", **fields)
        assert not answer.ok
        return words(answer)

    assert "reassignments does not exist: create it" in refusal("triage", node="Web")
    assert "Did you mean 'Printer'?" in refusal("triage", typed="Printr")
    assert "Ask a publisher to add one" in refusal("audit", out_of_scope="")
    system.produce("config", [AUDITED | {"shadow": True}], key="policy")
    wait_for(lambda: "shadow run" in refusal("triage", node="Web"))
    assert visitor.open_tickets() == {"triage": 1, "audit": 1}
    assert system.read("labels", "console") == []


def test_odd_ids_nesting_and_times_keep_no_ticket_from_being_settled_once(system):
    system.create_topic("labels", 2, {"message.timestamp.after.max.ms": str(2**63 - 1)})
    system.install(AUDITED)
    start_router(system)
    odd, deep = " a\0b ", json.loads("[" * 300 + "]" * 300)
    send(system, [unsure(odd, deep=deep), output("stamped")])
    system.produce("labels", [{"id": "stamped", "label": "OS"}], timestamp=time.time_ns())
    visitor = Console(system).visitor()
    wait_until_equal(visitor.open_tickets, {"triage": 1, "audit": 1})
    assert "What is it about?" in words(visitor.get("/review/audit"))
    settled = words(visitor.get("/review/audit", id=" stamped "))
    assert re.search(r"labelled it OS (just now|\d+ \w+ ago)", settled)  # Dated by its arrival.
    visitor.act("audit", "settle", odd, node="Web")  # Until then, triage hides what it cannot read.
    assert "too deeply nested" in words(visitor.get("/review/triage", id=odd))
    for node in ("Web", "OS"):
        visitor.act("triage", "settle", odd, node=node)
    assert [json.loads(each.value())["to"] for each in system.read("reassignments")] == ["Web"]
