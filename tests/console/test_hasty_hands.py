"""However fast the hands or slow the link, nothing is sent that nobody read.

The page's clock moves only when a test moves it, so a busy machine cannot turn haste into a pause.
"""

from contextlib import contextmanager

from playwright.sync_api import expect

from tests.console.desk import AUDITED, POLICY, labels, moves, send
from tests.console.looks import assert_usable, wait_until_read
from tests.router.samples import start_router
from tests.support.console import Console
from tests.support.messages import output, unsure
from tests.support.network import Network
from tests.support.offsets import wait_until_routed
from tests.support.waiting import wait_for

ROOT = "Information Technology"
EDGES = {
    ROOT: ["Hardware", "Software"],
    "Hardware": ["Network", "Printer"],
    "Software": ["OS", "Web", "Catalog", "Login", "Logging"],
}
GLANCE_MS, PULSE_MS = 450, 3000


def stop_the_clock(page):
    page.clock.install(time=0)
    page.clock.pause_at(10**6)


def shows(page, id_):
    expect(page.locator("body:not([aria-busy]) #ticket-id")).to_have_text(id_)


def reads(page, id_):
    shows(page, id_)
    page.clock.run_for(GLANCE_MS)


def stays(page, id_):
    """An answer would make the page busy at once, and then show another ticket."""
    assert page.locator("body:not([aria-busy]) #ticket-id").all_inner_texts() == [id_]


def has_searched(page):
    expect(page.locator("#matches:not([aria-busy]) li").first).to_be_visible()


@contextmanager
def slow(page, requests):
    """They get through only after the block, the latest first."""
    held = []
    page.route(requests, lambda route: held.append(route))
    yield
    while not held:
        page.evaluate("0")
    for route in reversed(held):
        route.continue_()
    page.unroute(requests)


def twice(page, answer, first, second):
    answer()
    shows(page, second)
    for gap in (150, 300, 300):
        page.clock.run_for(gap)
        answer()
        stays(page, second)
    return [(first, "Printer")]


def middle(page):
    box = page.locator(".choices button").first.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def pressed_twice(page, *ids):
    return twice(page, lambda: page.keyboard.press("1"), *ids)


def clicked_twice(page, *ids):
    return twice(page, lambda: page.mouse.click(*middle(page)), *ids)


def tapped_twice(page, *ids):
    return twice(page, lambda: page.touchscreen.tap(*middle(page)), *ids)


def held_down(page, first, second):
    page.keyboard.down("1")
    reads(page, second)
    page.keyboard.down("1")
    page.keyboard.up("1")
    page.locator(".choices button").first.dispatch_event("click", {"detail": 2})
    stays(page, second)
    return [(first, "Printer")]


def typed_ahead(page, first, second):
    page.keyboard.type("web")
    has_searched(page)
    with slow(page, "**/settle*"):
        page.keyboard.type("\nsoft")
    shows(page, second)
    for key in "ware\n":
        page.clock.run_for(150)
        page.keyboard.type(key)
    expect(page.locator("#typed")).to_have_value("software")
    has_searched(page)
    stays(page, second)
    expect(page.locator(".toast")).to_contain_text("ignored")
    reads(page, second)
    page.keyboard.press("Enter")
    expect(page.locator("#last")).to_contain_text(second)
    return [(first, "Web"), (second, "Software")]


def ambiguous(page, first, second):
    page.keyboard.type("log\n")
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_text(
        ["Software › Login", "Software › Logging", "Software › Catalog"]
    )
    has_searched(page)
    page.keyboard.press("Enter")
    stays(page, first)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    shows(page, second)
    return [(first, "Logging")]


def ahead_of_the_search(page, first, second):
    """Enter is for the text and the choice that it followed, whenever the matches come."""
    for keys in ([*"web", "Enter", "Backspace"], [*"hard", "ArrowDown", "Enter"]):
        with slow(page, "**/nodes*"):
            for key in ["Escape", *keys]:
                page.keyboard.press(key)
        has_searched(page)
        stays(page, first)
    with slow(page, "**/nodes*"):
        page.keyboard.type(" net\n")
    shows(page, second)
    return [(first, "Network")]


def quick_and_honest(page, first, second):
    page.keyboard.press("2")
    reads(page, second)
    page.keyboard.press("2")
    expect(page.locator("body:not([aria-busy]) #last")).to_contain_text(second)
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#last")).to_contain_text("Undone")
    return [(first, "Web"), (second, "Web"), (second, ROOT)]


def skipped(page, first, second):
    page.keyboard.press("3")
    for key, id_ in (("Right", second), ("Right", "z-1"), ("Left", "z-2"), ("Left", "z-1")):
        shows(page, id_)
        page.keyboard.press(f"Arrow{key}")
        expect(page.locator("#last")).to_contain_text(f"Earlier: {first}: you moved it")
        expect(page.get_by_role("button", name="Undo")).to_be_visible()
    shows(page, second)
    page.keyboard.press("ArrowLeft")  # One step back too many is no undo.
    stays(page, second)
    reads(page, second)
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#last")).to_contain_text("Undone")
    return [(first, "OS"), (first, ROOT)]


HABITS = (
    *(pressed_twice, clicked_twice, tapped_twice, held_down),
    *(typed_ahead, ambiguous, ahead_of_the_search, quick_and_honest, skipped),
)


def test_only_what_was_read_and_chosen_is_sent(system, open_page):
    system.install(POLICY | {"taxonomy": {"root": ROOT, "edges": EDGES}}, partitions=1)
    start_router(system)
    pairs = [(f"t-{n}a", f"t-{n}b") for n in range(len(HABITS))]
    ids = [*(id_ for pair in pairs for id_ in pair), "z-1", "z-2"]
    send(system, [unsure(id_, subject="It does not work") for id_ in ids])
    console, meant = Console(system), []
    page = open_page(console.link(), has_touch=True)
    stop_the_clock(page)
    for habit, (first, second) in zip(HABITS, pairs, strict=True):
        page.goto(f"{console.url}/review/triage?id={first}")
        reads(page, first)
        meant += habit(page, first, second)
    wait_until_routed(system)
    assert moves(system) == sorted((id_, node, "first") for id_, node in meant)


def test_an_audit_shows_any_text_and_keeps_its_offer_through_a_skip(system, open_page):
    system.install(AUDITED)
    start_router(system)
    words = ["Printer", "打印机坏了", "Не печатает", "x", "Broken"]
    send(
        system,
        [
            output(f"t-{n}", "Web", guess="Web", subject="Printer", Anliegen=text)
            for n, text in enumerate(words)
        ],
    )
    console = Console(system)
    page = open_page(console.link(path="/review/audit?id=t-0"))
    expect(page.locator("#ticket dd")).to_have_text(["Printer", "Printer"])
    expect(page.locator("#ticket")).to_contain_text("it may be the model's answer: guess")
    assert "Web" not in page.content()
    wait_until_read(page)
    page.keyboard.type("printer\n")
    expect(page.locator("body:not([aria-busy]) #last")).to_contain_text("It had gone to")
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("link", name="Back")).to_be_visible()
    assert_usable(page, "audit-skipped")
    here = page.locator("#ticket-id").inner_text()
    wait_until_read(page)
    page.keyboard.press("+")
    expect(page.locator("#last")).to_contain_text("t-0: you moved it to Hardware › Printer")
    shows(page, here)
    page.keyboard.press("#")
    expect(page.locator("#rows > li")).to_have_count(len(words) - 1)
    assert_usable(page, "audit-list")
    for text, found in (("打印机", ["t-1"]), ("web", ["t-0"])):  # Only that one has its label.
        page.goto(f"{console.url}/tickets?q={text}")
        expect(page.locator("#rows .summary a")).to_have_text(found)
    wait_until_routed(system)
    assert moves(system) == [("t-0", "Printer", "first")]
    assert [(each["id"], each["source"]) for each in labels(system)] == [("t-0", "audit")]


def test_a_ticket_that_arrives_must_be_read_and_an_error_ends_the_good_news(system, open_page):
    system.install(POLICY, partitions=1)
    start_router(system)
    with Network(system.bootstrap) as network:
        console = Console(system, bootstrap_servers=network.bootstrap)
        page = open_page(console.link(path="/review/triage"))
        stop_the_clock(page)
        page.reload()
        page.get_by_role("searchbox").fill("half a wo")
        send(system, [unsure("t-1"), unsure("t-2")])
        visitor = console.visitor()
        wait_for(lambda: visitor.open_tickets()["triage"] == 2)
        page.clock.run_for(PULSE_MS)
        shows(page, "t-1")
        expect(page.locator(":focus")).to_have_value("half a wo")
        page.mouse.click(*middle(page))
        stays(page, "t-1")

        reads(page, "t-1")
        page.keyboard.press("1")
        reads(page, "t-2")
        expect(page.locator("#last.good")).to_contain_text("Sent.")
        network.cut(system, silently=False)
        page.keyboard.press("1")
        expect(page.locator("#alerts .problem")).to_be_visible()
        expect(page.locator("#last:not(.good)")).to_contain_text("Earlier: t-1")
        console.kill()
    wait_until_routed(system)
    assert moves(system) == [("t-1", "Printer", "first")]
