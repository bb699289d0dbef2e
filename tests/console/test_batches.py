"""Many triage tickets sent together, on a real broker."""

import re
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import requests
from playwright.sync_api import expect

from taxoroute.console.review.batches import MOST_IN_BATCH
from tests.console.desk import POLICY, digests, labels, moves, send
from tests.console.looks import assert_usable, wait_until_read
from tests.router.samples import start_router
from tests.support import wire
from tests.support.console import Console, words
from tests.support.messages import unsure
from tests.support.network import Network
from tests.support.offsets import ends, wait_until_routed
from tests.support.waiting import wait_for, wait_until_equal

BATCH = "/review/triage/batch"
# The second of two presses, which a busy machine could not deliver in time from outside.
PRESS_AGAIN = """document.addEventListener(
    "shown", () => setTimeout(() => document.activeElement.click()), {once: true})"""


def test_a_batch_is_confirmed_sent_and_undone_by_keyboard(system, open_page):
    system.install(POLICY, partitions=1)
    router = start_router(system)
    ids = [f"t-{number:02}" for number in range(14)]
    send(system, [unsure(id_, subject=f"<i>VPN</i> is down on floor {id_} " * 4) for id_ in ids])
    console = Console(system)
    second = console.visitor("second")
    page = open_page(console.link("first", "/review/triage/list"))
    expect(page.locator("#rows > li")).to_have_count(len(ids))
    second.act("triage", "settle", "t-00", node="OS")

    def ask(keys):
        wait_until_read(page)
        page.keyboard.type(keys)

    ask("*network")
    page.keyboard.down("Enter")
    expect(page.locator("h1")).to_have_text("Send 13 tickets to Hardware › Network?")
    wait_until_read(page)
    page.keyboard.down("Enter")  # It is still held.
    page.keyboard.up("Enter")
    expect(page.locator("#passed-over")).to_contain_text("t-00 second moved it to Software › OS")
    assert_usable(page, "batch-confirmation")
    page.keyboard.press("Escape")
    expect(page.locator("#ticked")).to_have_text("13 selected")

    page.evaluate(PRESS_AGAIN)
    ask("network\n")
    expect(page.get_by_role("status").filter(has_text="it was ignored")).to_be_visible()
    assert len(system.read("reassignments")) == 1
    second.act("triage", "settle", "t-01", out_of_scope="")
    ask("\n")
    expect(page.locator("#last")).to_contain_text("You moved 12 tickets to Hardware › Network")
    expect(page.locator("#passed-over")).to_contain_text("t-01 second marked it out of scope")
    assert_usable(page, "batch-sent")
    wait_until_routed(system)
    assert moves(system) == [("t-00", "OS", "second"), *((i, "Network", "first") for i in ids[2:])]

    system.cli("reassign", "t-02", "Web", "--by", "script")
    page.goto(f"{console.url}/review/answers")
    expect(page.locator("#recent li")).to_have_count(1)
    page.get_by_role("button", name="Undo all 12 tickets").click()
    expect(page.locator("#last")).to_contain_text("Undone. You sent 11 tickets back to triage")
    expect(page.locator("#stayed")).to_contain_text("t-02 script moved it to Web")
    wait_until_equal(lambda: second.open_tickets()["triage"], 11)
    assert [id_ for id_, node, _ in moves(system) if node == "IT"] == ids[3:]
    assert [each["id"] for each in labels(system) if each["label"] is None] == ids[3:]

    page.keyboard.press("ArrowRight")
    expect(page.locator("#rows > li")).to_have_count(11)
    ask("*0")
    expect(page.locator("h1")).to_have_text("Mark 11 tickets out of scope?")
    ask("\n")
    expect(page.locator("#last")).to_contain_text("You marked 11 tickets out of scope")
    assert [each["id"] for each in labels(system) if each["label"] == "other"] == ["t-01", *ids[3:]]
    wait_until_read(page)
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#last")).to_contain_text("You opened 11 tickets again")

    router.stop()
    system.delete_topic("dept.software")
    sent = second.post(f"{BATCH}/k/send", message=list(digests(system).values()), node="Web")
    start_router(system)
    wait_for(lambda: "11 could not be delivered" in words(second.get(f"{BATCH}/k")))
    assert "You moved 11 tickets" in words(sent)
    assert second.open_tickets()["triage"] == 11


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
