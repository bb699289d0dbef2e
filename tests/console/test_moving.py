"""Moving a ticket from its page, and a reviewer's recent answers, in a real browser."""

import re

from playwright.sync_api import expect

from tests.console.desk import AUDITED, POLICY, labels, send
from tests.console.looks import assert_usable, wait_until_read
from tests.router.samples import start_router
from tests.support.console import Console, words
from tests.support.messages import output, unsure
from tests.support.offsets import wait_until_routed
from tests.support.waiting import wait_for, wait_until_equal

LONG_ID = "<b>mail</b>/" + "0123456789" * 6


def journeys(system, id_):
    """Each delivered move of a ticket, in the order that they were sent."""
    moved = [each for each in system.routed() if each["id"] == id_ and "reassigned" in each]
    moved.sort(key=lambda each: each["reassigned"]["order"]["offset"])
    return [(e["reassigned"]["from"][-1], e["node"], e["reassigned"]["by"]) for e in moved]


def answers(system, id_):
    return [(each["label"], each["source"]) for each in labels(system) if each["id"] == id_]


def open_ticket(page, console, id_):
    page.goto(f"{console.url}/tickets?id={id_}")
    expect(page.locator("#typed")).to_be_visible()


def move_to(page, name):
    wait_until_read(page)
    page.keyboard.type(f"{name}\n")


def form_of(visitor, id_):
    """The form on a ticket's page as it is now, to be sent later."""
    drawn = wait_for(
        lambda: re.findall('"message" value="([^"]+)', visitor.get("/tickets", id=id_, full=1).text)
    )
    fields = {"ticket": id_.encode().hex(), "message": drawn}
    return lambda **chosen: words(visitor.post("/tickets/move", **fields | chosen))


def test_a_ticket_moves_from_its_page_whatever_was_done_with_it(system, open_page):
    system.install(POLICY, partitions=1)
    router = start_router(system)
    subject = "The printer on the second floor shows a blank web page"
    send(system, [unsure(id_, subject=subject) for id_ in ("answered", "closed", LONG_ID)])
    send(system, [output("routed", "Web", subject=subject), output("raced", "Web")])
    send(
        system, [output("thread", name, subject=f"About the {name}") for name in ("OS", "Network")]
    )
    console = Console(system)
    first, second = console.visitor(), console.visitor("second")
    page = open_page(console.link("first", "/review/answers"))
    expect(page.locator("main")).to_contain_text("You have given no answers lately")
    second.act("triage", "settle", "answered", node="Web")
    second.act("triage", "settle", "closed", out_of_scope="")

    stale = form_of(second, "answered")
    open_ticket(page, console, "answered")
    expect(page.locator("#move")).to_contain_text("It is with Software › Web.")
    move_to(page, "printer")
    expect(page.locator("#last")).to_contain_text("Sent. You moved it to Hardware › Printer")
    expect(page.locator("#moves")).to_contain_text("is now in Hardware › Printer")
    assert_usable(page, "ticket-moved")
    move_to(page, "printer")
    expect(page.locator("#alerts .problem")).to_contain_text("it is there already")
    expect(page.locator("#last:not(.good)")).to_contain_text("Earlier: You moved it")
    expect(page.locator("#move [name=triage]")).to_be_hidden()
    assert "Not sent. first was first, and moved it to Hardware › Printer" in stale(node="OS")
    assert "it is there already" in form_of(second, "answered")(node="Printer")
    assert "Since then, first moved it to" in words(second.get("/review/answers"))

    open_ticket(page, console, "closed")
    expect(page.locator("#move")).to_contain_text("second marked it out of scope")
    move_to(page, "network")
    expect(page.locator("#last")).to_contain_text("You moved it to Hardware › Network")

    open_ticket(page, console, "routed")
    move_to(page, "network")
    expect(page.locator("#last")).to_contain_text("You moved it to Hardware › Network")
    move_to(page, "printer")
    expect(page.locator("#last")).to_contain_text("You moved it to Hardware › Printer")

    open_ticket(page, console, "thread")
    page.get_by_label("About the OS").uncheck()
    assert_usable(page, "ticket-move-messages")
    move_to(page, "printer")
    expect(page.locator("#move label.tick")).to_contain_text(
        ["Software › OS", "Hardware › Printer"]
    )

    stale = form_of(first, "raced")
    system.cli("reassign", "raced", "OS", "--by", "script")
    assert "script was first" in stale(node="Printer")
    twice = form_of(first, "raced")
    assert "Sent." in twice(node="Printer")
    assert "Your earlier answer stands" in twice(node="Printer")

    router.stop()
    open_ticket(page, console, "raced")
    page.get_by_role("button", name="Send it to triage").click()
    expect(page.locator("#last")).to_contain_text("No router has delivered it yet")
    expect(page.locator("#move")).to_contain_text("It is on its way back to triage")
    start_router(system)
    expect(page.locator("#move")).to_contain_text("It is waiting in triage")

    first.act("triage", "settle", LONG_ID, node="OS")
    page.goto(f"{console.url}/review/answers")
    rows = page.locator("#recent li")
    expect(rows).to_contain_text([LONG_ID, "raced", "thread", "routed", "closed", "answered"])
    assert_usable(page, "recent-answers")
    page.get_by_role("button", name=f"Undo {LONG_ID}").press("Enter")
    expect(page.locator("#last")).to_contain_text("is open again")

    wait_until_routed(system)
    assert journeys(system, "answered") == [("IT", "Web", "second"), ("Web", "Printer", "first")]
    assert answers(system, "answered") == [("Web", "triage"), ("Printer", "triage")]
    assert journeys(system, "closed") == [("IT", "Network", "first")]
    assert answers(system, "closed") == [("other", "triage"), ("Network", "triage")]
    assert journeys(system, "routed") == [
        ("Web", "Network", "first"),
        ("Network", "Printer", "first"),
    ]
    assert answers(system, "routed") == []
    assert journeys(system, "thread") == [("Network", "Printer", "first")]
    assert [to for _, to, _ in journeys(system, "raced")] == ["OS", "Printer", "IT"]
    assert [to for _, to, _ in journeys(system, LONG_ID)] == ["OS", "IT"]
    assert first.open_tickets()["triage"] == 2


def test_a_wrong_audit_move_is_no_dead_end_and_no_move_unblinds(system, open_page):
    system.install(AUDITED, partitions=1)
    router = start_router(system)
    send(system, [output("t-1", "Web", subject="It prints only stripes")])
    console = Console(system)
    visitor = console.visitor()
    visitor.act("audit", "settle", "t-1", node="Network")
    visitor.act("audit", "move", "t-1")
    stale = form_of(visitor, "t-1")

    page = open_page(console.link("first", "/review/answers"))
    page.get_by_role("button", name="Undo t-1").click()
    expect(page.locator("#last")).to_contain_text("Its label is withdrawn")
    blind = stale(node="Network"), words(visitor.get("/tickets", id="t-1", full=1, did="late"))
    assert all("its audit" in each and "Network" not in each for each in blind)
    assert "Web" not in words(visitor.get("/review/answers"))
    move_to(page, "printer")
    expect(page.locator("#last")).to_contain_text("Hardware › Network")
    page.goto(f"{console.url}/review/answers")
    page.get_by_role("button", name="Move it to Printer").click()
    expect(page.locator("#last")).to_contain_text("you moved it to Hardware › Printer")

    open_ticket(page, console, "t-1")
    move_to(page, "os")
    expect(page.locator("#last")).to_contain_text("You moved it to Software › OS")
    assert "Move it to" not in words(visitor.get("/review/answers"))
    wait_until_routed(system)
    assert [each[:2] for each in journeys(system, "t-1")] == [
        ("Web", "Network"),
        ("Network", "Printer"),
        ("Printer", "OS"),
    ]
    assert answers(system, "t-1") == [("Network", "audit"), (None, "audit"), ("Printer", "review")]

    router.stop()
    system.delete_topic("dept.hardware")
    form_of(visitor, "t-1")(node="Network")
    start_router(system)
    wait_until_equal(visitor.open_tickets, {"triage": 1, "audit": 0})
    assert "It was not delivered. It is open in triage" in words(visitor.get("/review/answers"))
