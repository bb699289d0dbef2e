"""The overview in a real browser, on a real broker, beside a real scorer."""

import re
from contextlib import closing
from types import SimpleNamespace

from confluent_kafka import TopicPartition
from playwright.sync_api import expect

from taxoroute.console.overview import watch
from taxoroute.kafka.cluster import Cluster
from taxoroute.settings import Settings
from tests.console.desk import AUDITED, POLICY, send
from tests.console.looks import assert_usable, wait_until_read
from tests.console.past import install_past
from tests.router.secure import login
from tests.support.console import Console, words
from tests.support.messages import output, unsure
from tests.support.offsets import wait_until_routed
from tests.support.waiting import wait_for, wait_until_equal

HOSTILE = '<img src=x onerror="throw 1">&path=/?#'


def follow(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name).first.press("Enter")


def numbers(text):
    return [int(each.replace(",", "")) for each in re.findall(r"(?<![\d.,])[\d,]+(?![\d.%])", text)]


def says(visitor, path, text, /, **query):
    return wait_for(lambda: text in (said := words(visitor.get(path, **query))) and said, text)


def test_a_lead_goes_from_a_broken_budget_to_a_ticket_and_sees_the_scorers_figures(
    system, open_page
):
    install_past(system, days=3, per_hour=60, moves=300)
    scorer = system.start_worker("--role", "scorer")
    console = Console(system)
    page = open_page(console.link(), timezone_id="Asia/Tokyo")
    expect(page.locator("#budget h2")).to_contain_text("The budget is broken in Accounts")
    expect(page.locator("#health")).to_contain_text("No router is running.")
    expect(page.locator("#health")).to_contain_text("No tuner is running.")
    expect(page.locator("footer")).to_contain_text("Times are in Asia/Tokyo")
    expect(page).to_have_title(re.compile(r"\(!\) Overview"))
    expect(page.locator("#over-time")).to_contain_text(re.compile(r"1 policy change\s+300 moves"))
    assert_usable(page, "overview")

    visitor = console.visitor()

    def differences():
        found = []
        for window, counts in scorer.status()["stages"]["scorer"]["windows"].items():
            said, figures = words(visitor.get("/", period=window)), counts["default"]["figures"]
            for name in ("routed_error", "coverage"):
                text = "{ratio:.1%} {numerator:,} of {denominator:,}".format_map(figures[name])
                found.append(None if text in said else (window, text))
        return found

    wait_for(lambda: scorer.metrics().sum("scorer_partition_ready") == 2)
    wait_until_equal(differences, [None] * 6)

    follow(page, "Pause it")
    page.locator("#error-table summary").press("Enter")
    cells = page.locator("#error-table tbody td").all_inner_texts()
    added_up = [sum(numbers(" ".join(cells[column::3]))) for column in (0, 1)]
    assert added_up == numbers(page.locator("#error .value + span").inner_text())
    moves = re.findall(r"(\d+) tuner moves?", page.locator("#error-table").inner_text())
    assert sum(map(int, moves)) == 300
    follow(page, "All 301 changes")
    follow(page, "Leave out the tuner's")
    expect(page.locator("#changes li")).to_have_text([re.compile("owner")])
    assert_usable(page, "overview-changes")
    follow(page, "Overview")

    follow(page, "Last 30 days")
    follow(page, "Accounts")
    expect(page.locator("footer")).to_contain_text("This period is everything since")
    expect(page.locator("#period-all")).to_have_attribute("aria-current", "true")
    assert_usable(page, "overview-department")
    follow(page, "Password")
    count = page.locator("#confusions td.figure").first.inner_text()
    follow(page, count)
    expect(page.locator("#mistakes h2")).to_contain_text(f"{count} went to Accounts › Password")
    expect(page.locator("#mistakes tbody tr")).to_have_count(numbers(count)[0])
    follow(page, re.compile("^past-"))
    expect(page.locator("#why")).to_contain_text(re.compile(r"\d+% sure of Password"))
    expect(page.locator("#why")).to_contain_text("The single steps cannot be shown")
    expect(page.locator("#label")).to_contain_text("The decision was for the")
    expect(page.locator("#text")).to_contain_text("Its text cannot be shown")

    page.goto(f"{console.url}/overview/mix-ups?period=all")
    follow(page, "Next")
    assert_usable(page, "overview-mix-ups")
    assert "No more mix-ups" in words(visitor.get("/overview/mix-ups", skip="9" * 30))
    assert "no such place" in words(visitor.get("/overview/place", path=HOSTILE, model="x"))
    assert visitor.get("/overview/mix-up", path="Accounts").status_code == 404

    console.kill()
    for file in console.state_dir.glob("*/overview.sqlite*"):
        file.unlink()
    first = TopicPartition(system.topic("ledger"), 0, 100)
    system.admin.delete_records([first])[first].result()
    console.start().wait_until_ready()
    says(visitor, "/", "may be incomplete", period="all")
    assert "may be incomplete" not in words(visitor.get("/", period="1h"))


def test_a_ticket_is_explained_once_its_audit_is_done_and_trouble_is_told(system, open_page):
    console = Console(system, wait=False)
    wait_for(console.healthy)
    page, visitor = open_page(console.link()), console.visitor()
    expect(page.locator("#without-figures")).to_contain_text("Waiting for a policy")
    policy = AUDITED | {"input": {"model": "/model"}, "models": {"v2": {"shadow": True}}}
    system.install(policy | {"budget": {"max_error": 0.05}})
    system.start_worker()
    expect(page.locator("#no-tickets")).to_contain_text("No tickets in the last 24 hours")
    assert_usable(page, "overview-empty")

    scores = {"Web": 0.55, "OS": 0.25, "Printer": 0.2}
    ticket = {"id": HOSTILE, "probabilities": scores, "subject": "It prints only stripes"}
    send(system, [ticket, output(HOSTILE, "Printer", model="v2"), unsure("7.0")])
    expect(page.locator("#health h2")).to_contain_text("Routing is healthy")
    expect(page.locator("#health")).to_contain_text("Running: 1 router and 1 scorer.")
    expect(page.locator("#budget h2")).to_contain_text("No labels to judge by")

    page.get_by_label("Ticket id").fill(HOSTILE)
    page.keyboard.press("Enter")
    expect(page.locator("#blind")).to_contain_text("waiting for its audit")
    assert not re.search("Software|Printer", visitor.get("/tickets", id=HOSTILE, full=1).text)
    assert_usable(page, "ticket-blind")
    follow(page, "Label it now")
    wait_until_read(page)
    page.keyboard.type("printer\n")
    expect(page.locator("#last")).to_contain_text("It had gone to Software")
    wait_until_read(page)
    page.keyboard.press("+")
    says(visitor, "/tickets", "is now in Hardware › Printer", id=HOSTILE)
    says(visitor, "/", "Too few labels to tell")
    mix_up = {"path": "Software", "label": ["Hardware", "Printer"]}
    says(visitor, "/overview/mix-up", "It prints only stripes", **mix_up)
    page.goto(console.url)
    follow(page, "1 ticket")
    assert_usable(page, "overview-mix-up")
    follow(page, HOSTILE)
    expect(page.locator("#why p")).to_have_text(
        "The model was 80% sure of Software, and 60% is enough. "
        "Beneath it, the best guess was Web, but it was only 55% sure, and that takes 60%."
    )
    expect(page.locator("#decision")).to_contain_text("v2 would have sent it to Hardware › Printer")
    expect(page.locator("#label")).to_contain_text("The decision was for the wrong department.")
    expect(page.locator("#moves")).to_contain_text("first moved it from Software to Hardware")
    expect(page.locator("#text")).to_contain_text("It prints only stripes")
    assert_usable(page, "ticket")

    page.goto(console.url)
    follow(page, "v2 (shadow)")
    expect(page.locator("main")).to_contain_text("This model runs in shadow now.")
    expect(page.locator("#budget")).to_contain_text("0.0% went wrong")

    # While no router hears of the undo, the label still counts, but the audit is open again.
    system.workers[-1].stop()
    assert visitor.act("audit", "undo", HOSTILE).ok
    said = words(visitor.get("/overview/mix-up", **mix_up))
    assert "Not listed: 1 ticket" in said
    assert HOSTILE not in said
    system.workers[-1].start()
    says(visitor, "/overview/mix-up", "0 tickets went to", **mix_up)

    says(visitor, "/", "Running: 1 router")
    page.clock.install()
    page.goto(console.url)
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true}) && null")
    expect(page).to_have_title(re.compile("^Overview"))
    system.produce("config", [POLICY, {"taxonomy": "none"}])
    says(visitor, "/", "The newest policy was refused, so the one before it stays.")
    page.clock.fast_forward("01:00")
    expect(page).to_have_title(re.compile(r"^\(!\) Overview"))
    send(system, [output("t-2", "Web", subject="Not in any queue"), b"not JSON"])
    system.produce("labels", [{"id": "t-2", "label": "Toaster"}])
    wait_until_routed(system)
    says(visitor, "/", "1 ticket could not be routed in the last 24 hours. Set aside as dead")
    says(visitor, "/", "1 label named no known place")
    assert "Not in any queue" in words(visitor.get("/tickets", id=" t-2 ", full=1))
    page.goto(f"{console.url}/review/triage?id=t-3")
    follow(page, "see where it went")
    expect(page.locator("#no-ticket")).to_contain_text("No ticket of the last 30 days has this id")

    system.produce("ledger", [b"TXL\x09"], partition=0)
    page.goto(console.url)
    expect(page.locator("#stale")).to_contain_text("has stopped following new decisions")
    expect(page.locator("#stale")).to_contain_text("upgrade taxoroute")
    assert_usable(page, "overview-trouble")


def watching(system, **settings):
    environ = system.environment(**settings)
    own = {name: text for name, text in environ.items() if name.startswith("TAXOROUTE_")}
    feed = SimpleNamespace(current=None)
    return watch.Watch(Cluster(Settings.load({}, (), own)), feed)


def test_a_waiting_record_is_a_stall_and_a_transactions_marker_is_none(system, monkeypatch):
    monkeypatch.setattr(watch, "LATE_SECONDS", 0)
    system.install(POLICY, partitions=1)
    system.produce("model-outputs", [output("t-1")])
    with closing(system.producer(**{"transactional.id": system.app_id})) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.produce(system.topic("labels"), b"{}")
        producer.flush()
        producer.abort_transaction()
    survey = watching(system).survey()
    assert survey.members == {"router": 0, "scorer": 0}
    assert survey.backlogs[system.topic("model-outputs")] == watch.Backlog(1, 0, is_stalled=True)
    assert survey.backlogs[system.topic("labels")] == watch.Backlog()


def test_each_right_that_the_console_lacks_is_named(secure_broker, secure_system, tmp_path):
    server, system = secure_broker, secure_system
    system.install(POLICY)
    server.allow("read", "topic", system.topic("config"))
    server.allow("describe", "group", f"{system.app_id}.router")
    server.allow("describe", "topic", system.topic("labels"))
    survey = watching(system, **login(server, tmp_path)).survey()
    lacks = "its Kafka login lacks Describe on the"
    assert survey.members == {"router": 0, "scorer": (f"{lacks} group {system.app_id}.scorer",)}
    outputs = system.topic("model-outputs")
    assert survey.backlogs[outputs] == (f"{lacks} topic {outputs}",)
    assert survey.backlogs[system.topic("labels")] == watch.Backlog()
