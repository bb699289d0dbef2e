"""A morning with an outage: find its tickets among the others, and send them together."""

import random
from itertools import islice

from playwright.sync_api import expect

from taxoroute.demo.help_desk import tickets
from taxoroute.demo.wording import text_of
from tests.console.desk import LIKELY_SOFTWARE, POLICY, labels, moves, send
from tests.console.looks import assert_usable, wait_until_read
from tests.router.samples import start_router
from tests.support.console import Console, words
from tests.support.messages import unsure
from tests.support.offsets import wait_until_routed
from tests.support.waiting import wait_for

HOSTILE = '<img src=x onerror="throw 1"></li><script>throw 2</script>'
OUTAGE = (
    {"subject": "Lisbon office is offline", "body": "Nothing loads since nine. Is it an outage?"},
    {"subject": "OUTAGE?", "body": "We cannot work. " * 20 + "Everyone in LISBON has the same."},
    {"subject": "停电", "body": "里斯本 (Lísbon) 没有网络, a full outage"},
)
UNTIDY = (
    {"subject": HOSTILE, "body": "x" * 3000},
    {"subject": "الطابعة لا تعمل", "body": "The printer in Lisbon is out of paper."},
    {},
)


def waiting_tickets():
    """80 of the 300 are about the outage. The model is unsure of them in a way of their own."""
    chance = random.Random(0)
    about_it = set(chance.sample(range(len(UNTIDY), 300), 80))
    usual = [*UNTIDY, *(text_of(each, chance) for each in islice(tickets(0), 300))]
    outputs = [
        unsure(f"t-{n}", ("Network", "Web", "OS"), **OUTAGE[n % 3])
        if n in about_it
        else unsure(f"t-{n}", LIKELY_SOFTWARE if n % 2 else ("Printer", "OS", "Web"), **usual[n])
        for n in range(300)
    ]
    return outputs, sorted(f"t-{n}" for n in about_it)


def test_the_80_tickets_of_an_outage_are_sent_with_under_ten_keys(system, open_page):
    system.install(POLICY)
    start_router(system)
    outputs, about_it = waiting_tickets()
    send(system, outputs[: len(UNTIDY)])  # The oldest, so that they are on the first page.
    send(system, outputs[len(UNTIDY) :])
    console = Console(system)
    colleague = console.visitor("second")

    def found(text):
        return words(colleague.get("/review/triage/list", q=text))

    wait_for(lambda: "misses" not in found("outage"))
    page, pressed = open_page(console.link("first", "/review/triage/list")), []
    count, ticked = page.locator("#open"), page.locator("#ticked")

    def press(*keys):
        wait_until_read(page)
        for key in keys:
            page.keyboard.press(key)
        pressed.extend(keys)

    expect(count).to_have_text("300 open")
    expect(page.locator("#rows li", has_text="t-0 ")).to_contain_text(HOSTILE)
    press("ArrowDown", "Space", "Shift+ArrowDown", "Shift+ArrowDown", "ArrowRight")
    expect(ticked).to_have_text("3 selected, 3 on other pages")
    press("0")
    expect(page.locator("h1")).to_have_text("Mark 3 tickets out of scope?")
    press("Escape")
    expect(ticked).to_have_text("3 selected")
    assert_usable(page, "list")

    page.get_by_label("Likeliest department").select_option("Hardware")
    page.get_by_label("Age").select_option("hour")
    page.get_by_role("searchbox").fill("lisbon")
    page.get_by_role("searchbox").press("Enter")
    expect(count).to_have_text("80 found")  # The printer in Lisbon is likelier Software's.
    expect(page.locator("#rows .top")).to_have_text(["Hardware › Network 45.0%"] * 50)
    page.get_by_label("Age").select_option("over-day")
    page.get_by_role("searchbox").press("Enter")
    expect(page.locator(".empty")).to_contain_text("holds all of these words and fits the filters")

    page.goto(f"{console.url}/review/triage/list?q=offline+outage")
    press("ArrowDown", "=")
    expect(count).to_have_text("80 found")
    expect(page.locator("#like")).to_contain_text("These have scores like those of")

    page.goto(f"{console.url}/review/triage/list")
    pressed.clear()
    press("?")
    page.keyboard.type("lisbon outage\n")
    expect(count).to_have_text("80 found")
    expect(ticked).to_have_text("Tick the tickets to send")
    send(system, [unsure("late", **OUTAGE[0])])
    wait_for(lambda: "81 found" in found("lisbon outage"))
    press("*")
    expect(ticked).to_have_text("80 selected, 30 on other pages")
    press(*"net", "Enter")
    expect(page.locator("h1")).to_have_text("Send 80 tickets to Hardware › Network?")
    press("Enter")
    expect(page.locator("#last")).to_contain_text("You moved 80 tickets to Hardware › Network")
    assert len(pressed) < 10

    wait_until_routed(system)
    expected = [(id_, "Network", "first") for id_ in about_it]
    assert moves(system) == expected
    assert sorted((each["id"], each["label"], each["by"]) for each in labels(system)) == expected
    press("ArrowRight")
    expect(page.locator("#rows .summary a")).to_have_text(["late"])

    page.get_by_role("link", name="Settled too").click()
    expect(count).to_have_text("81 found")
    expect(page.locator("#rows li").nth(1)).to_contain_text("first moved it to Hardware › Network")
    assert_usable(page, "found")
