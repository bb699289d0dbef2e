"""Many triage tickets sent together, on a real broker."""

import re
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import requests

from taxoroute.console.review.batches import MOST_IN_BATCH
from taxoroute.console.review.tickets import digest_of
from taxoroute.messages.reassignments import read_routed
from tests.console.desk import POLICY, labels, moves, send
from tests.router.samples import start_router
from tests.support import wire
from tests.support.console import Console, words
from tests.support.messages import unsure
from tests.support.network import Network
from tests.support.offsets import ends, wait_until_routed
from tests.support.waiting import wait_for, wait_until_equal

BATCH = "/review/triage/batch"


def digests(system):
    routed = (read_routed(each.value(), each.headers()) for each in system.read("triage"))
    return {each.id: digest_of(each) for each in routed}


def test_batches_and_single_answers_that_race_on_two_consoles_deliver_each_ticket_once(system):
    system.create_topic("labels", 1, {"max.message.bytes": "1200"})  # Less than a batch's labels.
    system.install(POLICY)
    start_router(system)
    ids = [f"t-{number:03}" for number in range(120)]
    send(system, map(unsure, ids))
    consoles, of = [Console(system), Console(system)], digests(system)
    choices = dict(zip("ABCD", ("Network", "Printer", "OS", "Web"), strict=True))
    ticked = {"A": ids[:70], "B": ids[30:100], "C": ids[50:]}
    together = Barrier(4)

    def review(name):
        visitor = consoles[name == "C"].visitor(name)
        together.wait(60)
        if name == "D":
            return [visitor.act("triage", "settle", id_, node="Web") for id_ in ids[55:60]]
        own = [of[id_] for id_ in ticked[name]]
        return words(visitor.post(f"{BATCH}/{name}/send", message=own, node=choices[name]))

    with ThreadPoolExecutor(4) as people:
        said = dict(zip(choices, people.map(review, choices), strict=True))
    wait_until_routed(system)
    delivered = moves(system)
    assert [id_ for id_, *_ in delivered] == ids
    assert sorted((each["id"], each["label"], each["by"]) for each in labels(system)) == delivered
    for id_, node, first in delivered:
        assert node == choices[first]
        for name in (name for name in ticked if id_ in ticked[name] and name != first):
            assert f"{id_} {first} moved it to" in said[name]

    own = [id_ for id_, _, first in delivered if first == "A"]
    assert consoles[1].visitor("B").post(f"{BATCH}/A/undo").status_code == 404
    elsewhere = consoles[1].visitor("A")
    for _ in range(2):
        assert f"You sent {len(own)} tickets back" in words(elsewhere.post(f"{BATCH}/A/undo"))
    wait_until_equal(lambda: elsewhere.open_tickets()["triage"], len(own))
    assert "Undone" in words(elsewhere.post(f"{BATCH}/A/send", message=of[own[0]], node="OS"))
    wait_until_routed(system)
    assert moves(system) == sorted([*delivered, *((id_, "IT", "A") for id_ in own)])


def test_a_kill_in_the_middle_of_a_batch_loses_and_doubles_nothing(system):
    system.install(POLICY, partitions=1)
    start_router(system)
    ids = [f"t-{number:03}" for number in range(MOST_IN_BATCH)]
    send(system, [unsure(id_, text="The VPN is down. " * 200) for id_ in ids])
    ticked = list(digests(system).values())

    with Network(system.bootstrap) as network, ThreadPoolExecutor(1) as browser:
        console = Console(system, bootstrap_servers=network.bootstrap)
        visitor = console.visitor()
        too_many = visitor.post(BATCH, message=[*ticked, "another"], node="Web")
        assert f"at most {MOST_IN_BATCH} can be sent together" in words(too_many)
        confirmation = visitor.post(BATCH, message=ticked, node="Web").text
        [action] = re.findall(f'action="({BATCH}/[^"]+)', confirmation)
        network.cut_calls([wire.END_TXN])  # So the kill finds orders written, and not committed.
        sending = browser.submit(visitor.post, action, message=ticked, node="Web")
        wait_for(lambda: any(ends(system, "reassignments").values()))
        console.kill()
        with pytest.raises(requests.ConnectionError):
            sending.result()

    visitor = Console(system).visitor()
    assert (moves(system), labels(system)) == ([], [])
    assert visitor.open_tickets()["triage"] == len(ids)
    for _ in range(2):
        answer = visitor.post(action, message=ticked, node="Web")
        assert f"Sent. You moved {len(ids)} tickets to Software › Web" in words(answer)
    wait_until_routed(system)
    assert moves(system) == [(id_, "Web", "first") for id_ in ids]
    assert sorted(each["id"] for each in labels(system)) == ids
    assert visitor.open_tickets()["triage"] == 0
