"""A reviewer at the keyboard, in a real browser."""

from playwright.sync_api import expect

from tests.console.desk import AUDITED, LIKELY_SOFTWARE, POLICY, labels, moves, send
from tests.console.looks import assert_usable, wait_until_read
from tests.router.samples import start_router
from tests.support.console import Console
from tests.support.messages import output, unsure
from tests.support.offsets import wait_until_routed
from tests.support.waiting import wait_until_equal

HOSTILE = '<img src=x onerror="throw 1"></dd><script>throw 2</script>'
BODY = "Since the update the printer on the second floor shows a blank web page.\nPlease help."


def shows(page, id_):
    expect(page.locator("#ticket-id")).to_have_text(id_)
    wait_until_read(page)


def test_the_triage_queue_is_worked_by_keyboard_alone(system, open_page):
    system.install(POLICY, partitions=1)
    start_router(system)
    console = Console(system)
    page = open_page(console.link("first", "/review/triage"))
    expect(page.locator("main")).to_contain_text("Nothing is waiting")
    assert_usable(page, "triage-empty")

    tickets = [unsure(f"t-{n}", subject="Printer shows a blank page", body=BODY) for n in range(4)]
    send(system, [*tickets, unsure(f"t-4{HOSTILE}", LIKELY_SOFTWARE, **{HOSTILE: HOSTILE})])
    shows(page, "t-0")
    expect(page.locator("#ticket")).to_contain_text(BODY)
    expect(page.locator(".choices button")).to_have_text(
        ["1 Hardware › Printer 45.0%", "2 Software › Web 35.0%", "3 Software › OS 20.0%"]
    )
    page.keyboard.press("2")
    shows(page, "t-1")
    expect(page.locator("#last")).to_contain_text("Sent. t-0: you moved it to Software › Web")

    page.keyboard.press("ArrowLeft")
    expect(page.locator("#last")).to_contain_text("t-0 is open again")
    shows(page, "t-0")
    page.keyboard.type("wi-f")
    expect(page.get_by_role("option", name="Network")).to_be_visible()
    assert_usable(page, "triage")
    page.keyboard.press("Enter")
    shows(page, "t-1")
    page.keyboard.press("ArrowRight")
    shows(page, "t-2")
    page.keyboard.press("0")
    shows(page, "t-3")

    console.visitor("second").act("triage", "settle", "t-3", node="OS")
    page.keyboard.press("1")
    expect(page.locator("#last")).to_contain_text("Not sent. second was first with t-3")
    shows(page, "t-1")  # The other reviewer has just been given the next one.
    page.keyboard.press("ArrowRight")
    shows(page, f"t-4{HOSTILE}")
    expect(page.locator("#ticket dd")).to_have_text(HOSTILE)

    page.get_by_label("Likeliest department").select_option("Hardware")
    page.get_by_role("button", name="Filter").press("Enter")
    shows(page, "t-1")
    expect(page.locator("#open")).to_have_text("1 open with these filters")

    console.kill()
    page.keyboard.press("1")
    expect(page.get_by_role("alert")).to_contain_text("Not confirmed: the console does not answer")
    expect(page.locator("#trouble")).to_be_visible()
    shows(page, "t-1")
    assert_usable(page, "triage-failed")
    console.start().wait_until_ready()
    page.keyboard.press("1")
    expect(page.locator("main")).to_contain_text("No open ticket fits these filters")

    page.goto(f"{console.url}/review/triage?id=t-2")
    expect(page.locator("#answer")).to_contain_text("first marked it out of scope")

    wait_until_routed(system)
    assert moves(system) == [
        ("t-0", "IT", "first"),
        ("t-0", "Network", "first"),
        ("t-0", "Web", "first"),
        ("t-1", "Printer", "first"),
        ("t-3", "OS", "second"),
    ]
    [returned] = [each for each in system.routed() if each["node"] == "IT" and "reassigned" in each]
    assert returned["reassigned"]["from"] == ["IT", "Software", "Web"]
    assert {each["source"] for each in labels(system)} == {"triage"}
    assert sorted(((each["id"], each["label"]) for each in labels(system)), key=lambda p: p[0]) == [
        ("t-0", "Web"),
        ("t-0", None),
        ("t-0", "Network"),
        ("t-1", "Printer"),
        ("t-2", "other"),
        ("t-3", "OS"),
    ]


def test_an_audit_ticket_is_labelled_blind_and_then_moved(system, open_page):
    system.install(AUDITED)
    system.start_worker()
    send(system, [output("t-1", "Web", predicted="Web", subject="It prints only stripes")])
    page = open_page(Console(system).link("first", "/review/audit"))
    shows(page, "t-1")
    assert not {"Web", "Software"} & set(page.locator(".review").inner_text().split())
    assert "Web" not in page.content()
    assert_usable(page, "audit")

    def scored():
        found = system.metrics().named("scored", window="all")
        return [each.labels["outcome"] for each in found if each.value]

    page.keyboard.type("web\n")
    expect(page.locator("#last")).to_contain_text("you labelled it Software › Web")
    expect(page.get_by_role("button", name="Move it")).to_have_count(0)
    wait_until_equal(scored, ["correct"])
    page.keyboard.press("ArrowLeft")
    shows(page, "t-1")
    wait_until_equal(scored, [])

    page.keyboard.type("printer\n")
    expect(page.locator("#last")).to_contain_text("It had gone to Software › Web")
    # That no move was offered had told them where it went.
    assert [each["source"] for each in labels(system)] == ["audit", "audit", "review"]
    assert_usable(page, "audit-offer")
    wait_until_read(page)
    page.keyboard.press("+")
    expect(page.locator("#last")).to_contain_text("you moved it to Hardware › Printer")
    wait_until_routed(system)
    assert moves(system) == [("t-1", "Printer", "first")]
    wait_until_equal(scored, ["wrong_department"])
