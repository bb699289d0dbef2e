"""Overrides and a canary on the overview and the ticket's page, in a browser on a real broker."""

import json
import re

from playwright.sync_api import expect

from taxoroute.policy import Policy
from tests.console.desk import POLICY, moves, send
from tests.console.looks import assert_usable
from tests.router.samples import ids_on, start_router
from tests.support.console import Console, words
from tests.support.messages import label, output, unsure
from tests.support.offsets import wait_until_routed
from tests.support.waiting import wait_for, wait_until_equal


def answers(number):
    """Of every ten, the old model gets two wrong and is unsure of one. The new one is right."""
    fields = {"tier": "gold" if number % 2 else "free", "text": "The printer is on fire"}
    old = output(number, "Web" if number % 10 in (1, 3) else "Printer", **fields)
    return unsure(number, **fields) if number % 10 == 0 else old, output(
        number, "Printer", model="v2", **fields
    )


def test_a_lead_judges_overrides_and_a_canary_and_delivers_a_lost_ticket(system, open_page):
    french = system.topic("dept.fr")
    document = POLICY | {
        "input": {"model": "/model"},
        "models": {"v2": {"share": 0.25}},
        "budget": {"max_error": 0.05},
        "audit_rate": 0.1,
        "overrides": [
            {"name": "fraud", "when": {"probability": {"Network": 0.2}}, "to": "Network"},
            {"name": "gold", "when": {"/tier": "gold"}, "budget": {"max_error": 0.02}},
            {"name": "french", "when": {"/lang": "fr", "/iban": {"prefix": "FR"}}, "topic": french},
        ],
    }
    system.create_topic(french)
    system.install(document, partitions=1)
    router = start_router(system)
    is_shadowed = Policy(document).judge.is_shadowed
    lost, risky, desk = [
        next(each for n in range(99) if not is_shadowed("default", each := f"{name}-{n}"))
        for name in ("lost", "risky", "desk")
    ]
    foreign = {"lang": "fr", "iban": "FR76 3000"}
    send(system, [each for number in range(300) for each in answers(number)])
    send(system, [output(risky, {"Network": 0.3, "Web": 0.7}, **foreign), unsure(desk, **foreign)])
    send(system, [output(lost, "OS", model="v2", **foreign)])
    system.produce("labels", [label(number, "Printer", source="audit") for number in range(300)])
    console = Console(system, label_wait="10s", console_fields="/lang,/text")
    visitor, page = console.visitor(), open_page(console.link())

    expect(page.locator("#budget h2")).to_contain_text("The budget is broken in override gold")
    rows = page.locator("#overrides tbody tr")
    expect(rows).to_have_text(
        [
            re.compile(r"fraud chooses the place\s+1\s+100.0%"),
            re.compile(r"gold\s+150\s+100.0%.* of 150\s+Broken\s+own 2%", re.DOTALL),
            re.compile(r"french\s+2\s+50.0%"),
        ]
    )
    expect(page.locator("#by-rule")).to_contain_text("the place of 1 ticket")
    comparison = page.locator(".comparison")
    expect(comparison.locator(".error")).to_contain_text(re.compile(r"60 of 270\s+0.0% 0 of 300"))
    for text in (
        "v2 now routes 25% of the tickets",
        "v2 is wrong less often than default",
        "v2 sends fewer tickets to triage",
        "Both answered 300 tickets. They chose the same place for 70.0%",
    ):
        expect(comparison).to_contain_text(text)
    expect(page.locator("#health")).to_contain_text("1 ticket reached no queue")
    assert_usable(page, "overview-canary")

    # A shadow answer opens nothing, and an audited id is one item.
    audited = ids_on(system, "audit")
    assert len(audited) == len(set(audited)) > 10
    triaged = sum(not is_shadowed("default", str(number)) for number in range(0, 300, 10))
    wait_until_equal(visitor.open_tickets, {"triage": triaged, "audit": 0})

    page.get_by_role("link", name="List them").click()
    expect(page.locator("#unrouted tbody th")).to_have_text([lost])
    assert_usable(page, "overview-unrouted")
    page.get_by_role("link", name=lost).click()
    expect(page.locator("#why")).to_contain_text("The model was 90% sure")
    assert_usable(page, "ticket-unrouted")
    router.stop()
    system.produce("model-outputs", [output("late", "OS", model="v2")])
    refusal = visitor.post("/tickets/deliver", ticket=lost.encode().hex())
    assert (refusal.status_code, "the router is behind" in words(refusal)) == (503, True)
    system.produce("model-outputs", [output("late", "OS")])
    start_router(system)
    wait_until_routed(system)
    page.get_by_role("button", name="Deliver it to OS").click()
    visitor.post("/tickets/deliver", ticket=lost.encode().hex()).raise_for_status()
    expect(page.locator("#moves")).to_contain_text(
        re.compile(
            f"first delivered it to Software › OS.\\s+The override french sent it to {french}"
        )
    )
    visitor.post("/tickets/deliver", ticket=lost.encode().hex()).raise_for_status()
    wait_until_routed(system)
    assert moves(system) == [(lost, "OS", "first")]
    assert lost in (json.loads(each.value())["id"] for each in system.read(french))
    wait_for(lambda: "reached no queue" not in words(visitor.get("/")))
    assert lost not in words(visitor.get("/overview/unrouted"))

    assert f"It went to {french}, undecided" in words(visitor.get("/tickets", id=desk))
    page.goto(f"{console.url}/tickets?id={risky}")
    why = page.locator("#why")
    expect(why).to_contain_text(re.compile(r"fraud\s+chose its place.\s+Because the probability"))
    expect(why).to_contain_text(re.compile(r"“fr”.\s+Because of a field that is not shown to you"))
    expect(page.locator("main")).not_to_contain_text("FR76")
    assert_usable(page, "ticket-overrides")
