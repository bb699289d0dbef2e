"""No message is hidden or lost: not by its id, nor by retention, nor by a move that fails."""

import itertools
import json
import shutil

from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import AdminClient
from playwright.sync_api import expect

from tests.console.desk import AUDITED, POLICY, labels, send
from tests.console.looks import assert_usable, wait_until_read
from tests.router.samples import start_router
from tests.router.secure import grant_transactions, login
from tests.support.console import Console, words
from tests.support.messages import output, unsure
from tests.support.offsets import wait_until_routed
from tests.support.waiting import wait_for, wait_until_equal


def delivered(system):
    moved = (each for each in system.routed() if "reassigned" in each)
    return sorted((each["message"]["text"], each["node"]) for each in moved)


def end_retention(system, *names):
    admin = AdminClient({"bootstrap.servers": system.bootstrap})
    ends = [TopicPartition(system.topic(name), 0, OFFSET_END) for name in names]
    for each in admin.delete_records(ends).values():
        each.result()


def with_its_folder_lost(console):
    console.kill()
    shutil.rmtree(console.state_dir)
    return console.start().wait_until_ready().visitor()


def gauges(visitor):
    lines = visitor.get("/metrics").text.splitlines()
    pairs = (line.removeprefix("taxoroute_console_").split() for line in lines if line[0] != "#")
    return {name: float(value) for name, value in pairs}


def test_an_ids_messages_are_all_shown_and_are_sent_together_or_apart(system, open_page):
    system.install(POLICY, partitions=1)
    start_router(system)
    texts = ["my card was cloned", "hello?", "hello?", "hello?", "anyone?"]
    send(system, [unsure("t-1", text=text) for text in texts])
    page = open_page(Console(system).link("first", "/review/triage"))
    expect(page.locator(".message dd")).to_have_text(["my card was cloned", "hello?", "anyone?"])
    expect(page.locator(".message").nth(1)).to_contain_text("3 exact copies")
    expect(page.locator("#open")).to_have_text("3 open")
    assert_usable(page, "triage-messages")

    send(system, [unsure("t-1", text="unseen")])
    expect(page.locator('[data-open="triage"]')).to_have_text("4")
    page.get_by_label("Send this message").first.uncheck()
    wait_until_read(page)
    page.keyboard.press("2")
    expect(page.locator("#last")).to_contain_text("t-1, 2 messages: you moved it to Software › Web")
    expect(page.locator(".message:has(:checked) dd")).to_have_text(["my card was cloned", "unseen"])
    wait_until_read(page)
    page.keyboard.type("network\n")
    expect(page.locator("main")).to_contain_text("Nothing is waiting")
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".message:has(:checked) dd")).to_have_text(["my card was cloned", "unseen"])
    assert delivered(system) == [
        ("anyone?", "Web"),
        ("hello?", "Web"),
        ("my card was cloned", "IT"),
        ("my card was cloned", "Network"),
        ("unseen", "IT"),
        ("unseen", "Network"),
    ]


def test_a_customers_tickets_all_count_and_another_tool_settles_only_the_one_it_moves(system):
    system.install(POLICY, partitions=1)
    start_router(system)
    ids = [*range(121), *[0] * 16, 1]
    send(system, [unsure(f"c-{id_}", text=f"ticket {n}.") for n, id_ in enumerate(ids)])
    visitor = Console(system).visitor()
    assert visitor.open_tickets()["triage"] == 138
    pages = [words(visitor.get("/review/triage", id="c-0", page=n)) for n in (1, 2)]
    assert [each.count("textticket") for each in pages] == [10, 7]
    assert "had not been shown" in words(visitor.act("triage", "settle", "c-0", node="Web"))

    [moved] = [each for each in system.routed() if each["message"]["text"] == "ticket 1."]
    system.produce("reassignments", [json.dumps(moved | {"to": "OS"}, indent=1).encode()])
    wait_until_routed(system)
    wait_until_equal(visitor.open_tickets, {"triage": 137, "audit": 0})
    visitor.act("triage", "settle", "c-1", node="Web")
    wait_until_routed(system)
    assert delivered(system) == [("ticket 1.", "OS"), ("ticket 137.", "Web")]


def test_a_ticket_outlasts_retention_and_the_folder_and_so_does_its_settlement(system):
    system.install(POLICY, partitions=1)
    start_router(system)
    send(system, [unsure(id_, text=f"about {id_}") for id_ in ("waits", "waits", "closed")])
    console = Console(system)
    wait_for(lambda: len({each.key() for each in system.read("console-open")}) == 2)
    console.visitor().act("triage", "settle", "closed", out_of_scope="")
    console.kill()
    end_retention(system, "console")
    assert with_its_folder_lost(console).open_tickets()["triage"] == 1

    end_retention(system, "triage")
    visitor = with_its_folder_lost(console)
    page = words(visitor.get("/review/triage"))
    assert all(text in page for text in ("1 open", "about waits", "2 exact copies"))
    found = gauges(visitor)
    for name in ("oldest_open_seconds", *(f'wait_seconds{{percentile="{p}"}}' for p in (50, 95))):
        assert 0 < found.pop(name) < 600
    assert found == {
        "current": 1,
        "keeping": 1,
        'open{queue="triage"}': 1,
        'open{queue="audit"}': 0,
    }
    visitor.act("triage", "settle", "waits", node="Web")
    wait_until_routed(system)
    assert delivered(system) == [("about waits", "Web")]


def test_a_console_that_cannot_keep_tickets_says_so(system):
    system.install(POLICY)
    system.create_topic("console-open", 1, {"cleanup.policy": "delete"})
    visitor = Console(system).visitor()
    assert "cleanup.policy=delete: set it to compact" in words(visitor.get("/review/triage"))
    assert gauges(visitor)["keeping"] == 0


def test_a_move_that_is_a_dead_letter_is_open_again_and_is_delivered_once(system, open_page):
    system.install(POLICY, partitions=1)
    router = start_router(system)
    send(system, [unsure(id_, text=id_) for id_ in ("replayed", "reviewed")])
    router.stop()
    system.delete_topic("dept.software")
    console = Console(system)
    visitor = console.visitor()
    for id_ in ("replayed", "reviewed"):
        assert "Sent." in words(visitor.act("triage", "settle", id_, node="Web"))
    router = start_router(system)
    wait_until_equal(visitor.open_tickets, {"triage": 2, "audit": 0})
    page = open_page(console.link("first", "/tickets?id=replayed"))
    expect(page.locator("#refused")).to_contain_text("dept.software")
    expect(page.locator("main")).not_to_contain_text("Nobody has moved it")
    page.get_by_role("link", name="open again in triage").click()
    expect(page.locator(".message .notice")).to_contain_text("dept.software")

    visitor.act("triage", "settle", "reviewed", node="Printer")
    wait_until_routed(system)
    router.stop()
    system.create_topic("dept.software", 1)
    system.cli("dead-letters", "replay", status=None)
    wait_until_read(page)
    page.keyboard.press("1")  # The replayed order is still waiting for a router.
    expect(page.locator("#last")).to_contain_text("Not sent.")
    start_router(system)
    wait_until_routed(system)
    assert delivered(system) == [("replayed", "Web"), ("reviewed", "Printer")]
    assert visitor.open_tickets()["triage"] == 0
    assert "not delivered" not in words(visitor.get("/tickets", id="replayed"))


def test_an_audit_label_is_blind_and_judges_no_message_unseen(system, open_page):
    system.install(AUDITED, partitions=1)
    start_router(system)
    send(system, [unsure("t-1", text="first", predicted="Printer")])
    console = Console(system)
    page = open_page(console.link("first", "/review/triage"))
    expect(page.locator("#answer")).to_contain_text("suggestions are hidden")
    assert "Printer" not in page.content()

    page.goto(f"{console.url}/review/audit")
    send(system, [output("t-1", "Web", text="second")])
    wait_for(lambda: "second" in words(console.visitor().get("/review/audit", id="t-1")))
    wait_until_read(page)
    page.keyboard.type("os\n")
    expect(page.locator("#last")).to_contain_text("a message that you had not been shown")
    expect(page.locator(".message dd")).to_have_text(["first", "second"])
    wait_until_read(page)
    page.keyboard.type("os\n")
    expect(page.locator("#last")).to_contain_text("2 of its messages would be moved")
    assert "Printer 45.0%" in words(console.visitor().get("/review/triage"))

    page.keyboard.press("ArrowLeft")
    expect(page.locator("#last")).to_contain_text("Undone")
    wait_until_read(page)
    page.keyboard.type("web\n")
    expect(page.locator("#last")).to_contain_text("you labelled it")
    sent = [(each["label"], each["source"]) for each in labels(system)]
    assert sent == [("OS", "audit"), (None, "audit"), ("Web", "review")]


def test_a_failed_move_from_a_department_opens_in_triage_and_is_delivered_once(system):
    system.install(AUDITED, partitions=1)
    router = start_router(system)
    send(system, [output(id_, "Printer", text=id_) for id_ in ("replayed", "reviewed")])
    router.stop()
    system.delete_topic("dept.software")
    console = Console(system)
    visitor = console.visitor()
    for id_ in ("replayed", "reviewed"):
        visitor.act("audit", "settle", id_, node="Web")
        visitor.act("audit", "move", id_)
    router = start_router(system)
    wait_until_equal(visitor.open_tickets, {"triage": 2, "audit": 0})
    visitor = with_its_folder_lost(console)
    page = words(visitor.get("/review/triage"))
    assert all(each in page for each in ("sent this to Web", "still with Hardware › Printer"))
    assert "Sent." in words(visitor.act("triage", "settle", "reviewed", node="Network"))
    visitor.act("triage", "settle", "replayed", node="Web")
    wait_until_routed(system)
    wait_until_equal(visitor.open_tickets, {"triage": 1, "audit": 0})

    router.stop()
    system.create_topic("dept.software", 1)
    system.cli("dead-letters", "replay", status=None)
    start_router(system)
    wait_until_routed(system)
    assert delivered(system) == [("replayed", "Web"), ("reviewed", "Network")]
    wait_until_equal(visitor.open_tickets, {"triage": 0, "audit": 0})


def test_with_an_earlier_releases_rights_people_review_and_are_told_what_is_lacking(
    secure_broker, secure_system, tmp_path
):
    def allow(operations, *names):
        for operation, name in itertools.product(operations.split(), names):
            server.allow(operation, "topic", system.topic(name))

    server, system = secure_broker, secure_system
    system.install(POLICY, partitions=1)
    system.create_topic("console", 1)
    start_router(system)
    send(system, [unsure(id_, text=id_) for id_ in ("moved", "waits")])
    grant_transactions(server, system)
    server.allow("describe", "group", f"{system.app_id}.", prefixed=True)
    allow("read describe_configs", "triage", "audit", "dead-letters", "ledger", "config", "console")
    allow("write describe_configs", "console", "labels", "reassignments")
    visitor = Console(system, **login(server, tmp_path)).visitor()
    page = words(visitor.act("triage", "settle", "moved", node="Web"))
    assert "Sent." in page
    assert all(system.topic(name) in page for name in ("console-open", "reassignments"))
    wait_until_routed(system)
    assert delivered(system) == [("moved", "Web")]

    system.create_topic("console-open", 1, {"cleanup.policy": "compact"})
    allow("read write describe_configs", "console-open", "reassignments")
    wait_for(lambda: system.app_id not in words(visitor.get("/review/triage")))
    wait_for(lambda: len({each.key() for each in system.read("console-open")}) == 2)
    wait_until_equal(visitor.open_tickets, {"triage": 1, "audit": 0})


def test_a_review_of_a_whole_id_settles_no_message_that_it_hid(system):
    system.install(POLICY, partitions=1)
    start_router(system)
    for text in ("moved earlier", "my card was cloned", "hello?"):
        send(system, [unsure("t-1", text=text)])
    earlier, _, shown = system.read("triage")
    orders = [json.loads(each.value()) | {"to": "Web", "by": "first"} for each in (earlier, shown)]
    system.produce("reassignments", orders)
    upto, path = shown.timestamp()[1], ["IT", "Software", "Web"]
    review = {"action": "moved", "path": path, "upto": upto, "user": "first"}
    entry = {"subject": "triage/t-1", "at": upto + 1, "author": "first", "body": review}
    system.create_topic("console", 1)
    system.produce("console", [entry], key="triage/t-1")  # As 0.2.0 wrote it.

    visitor = Console(system).visitor()
    assert visitor.open_tickets()["triage"] == 1
    visitor.act("triage", "settle", "t-1", node="Printer")
    wait_until_routed(system)
    assert delivered(system) == [
        ("hello?", "Web"),
        ("moved earlier", "Web"),
        ("my card was cloned", "Printer"),
    ]
