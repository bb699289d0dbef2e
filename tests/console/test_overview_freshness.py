"""The overview and the status page through a first day's changes and outages, in a browser."""

import re
import time
from itertools import count, groupby, islice

import pytest
from playwright.sync_api import expect

from tests.console.desk import send
from tests.console.looks import assert_usable
from tests.router.samples import POLICY as PLAIN
from tests.status.reading import row
from tests.support.console import Console
from tests.support.messages import label, output
from tests.support.network import Network
from tests.support.offsets import wait_until_routed
from tests.support.system import System
from tests.support.waiting import wait_for

POLICY = PLAIN | {"budget": {"max_error": 0.05}}
EDGES = {"IT": ["Devices", "Software"], "Devices": ["Network", "Copier"], "Software": ["OS", "Web"]}
RENAMED = POLICY | {
    "taxonomy": {"root": "IT", "edges": EDGES},
    "aliases": {"Hardware": "Devices", "Printer": "Copier"},
}
IDS = count()


def route(system, leaf, tickets, labelled=None):
    ids = list(islice(IDS, tickets))
    send(system, [output(id_, leaf) for id_ in ids])
    if labelled:
        system.produce("labels", [label(id_, labelled) for id_ in ids])
        wait_until_routed(system)


@pytest.fixture(scope="module")
def desk(broker, tmp_path_factory):
    """The console has a link to Kafka of its own, which a test can cut."""
    with Network(broker) as network, System(broker, tmp_path_factory.mktemp("desk")) as system:
        system.install(POLICY)
        worker = system.start_worker()
        yield system, worker, Console(system, bootstrap_servers=network.bootstrap), network


def test_first_minutes_show_a_drift_and_a_rename_keeps_one_row_in_a_sorted_table(desk, open_page):
    system, worker, console, _ = desk
    for truth in ("Printer", "Web", "Printer"):
        route(system, "Printer", 20, truth)
        after = time.time() // 2 * 2 + 2  # Each gets a point of its own.
        wait_for(lambda after=after: time.time() > after)
    page, status = open_page(console.link()), open_page(worker.url)
    expect(page.locator("#error")).to_contain_text("20 of 60")
    errors = page.locator("#error-table td:last-child").all_text_contents()
    shares = re.findall(r"[\d.]+%", " ".join(errors))
    assert [share for share, _ in groupby(shares)] == ["0.0%", "100.0%", "0.0%"]
    expect(page.locator("#error .plot circle, #error .plot .beyond").nth(2)).to_be_attached()

    system.produce("config", [RENAMED | {"routes": {"Devices": system.topic("dept.hardware")}}])
    expect(row(status, "Devices").locator(".reached")).to_have_text("60")
    route(system, "Copier", 10)
    route(system, "Web", 80)
    names = page.locator("#parts tbody a")
    expect(page.locator("#parts tbody td:first-of-type")).to_contain_text(["70", "80", "0"])
    expect(names).to_have_text(["Devices", "Software"])
    expect(row(status, "Copier").locator(".reached, .errors")).to_have_text(["70", "20"])
    expect(status.locator("main")).not_to_contain_text("since moved")

    departments = status.locator(".row.inner a")
    for each, heading, rows in ((page, "Tickets", names), (status, "Traffic", departments)):
        each.get_by_role("link", name=heading, exact=True).press("Enter")
        expect(each.locator("[aria-sort=descending] a")).to_be_focused()
        expect(rows).to_have_text(["Software", "Devices"])
        rows.first.focus()
    route(system, "Copier", 20)
    for rows in (names, departments):
        expect(rows).to_have_text(["Devices", "Software"])
        expect(rows.last).to_be_focused()
    page.locator("[aria-sort] a").press("Enter")
    expect(page.locator("[aria-sort=ascending]")).to_contain_text("Tickets")
    expect(names).to_have_text(["Software", "Devices"])
    assert_usable(page, "overview-first-minutes")
    assert_usable(status, "status-sorted")

    page.goto(f"{console.url}/overview/place?path=Hardware")
    expect(page.locator("h1")).to_have_text("Devices 90 tickets")
    expect(page.locator("#formerly")).to_contain_text("Hardware")
    expect(page.locator("#coverage .value + span")).to_have_text("90 of 170")
    assert sum(map(int, page.locator("#coverage td:first-of-type").all_text_contents())) == 90
    names.get_by_text("Copier").click()
    expect(page.locator("h1")).to_have_text("Copier 90 tickets")
    page.get_by_role("link", name="20 tickets").click()
    expect(page.locator("#mistakes tbody tr")).to_have_count(20)


def test_no_page_stays_green_when_the_console_the_worker_or_kafka_is_gone(desk, open_page):
    system, worker, console, network = desk
    route(system, "Web", 5)
    page, status = open_page(console.link()), open_page(worker.url)
    headline = page.locator("#health h2")
    expect(headline).to_contain_text("Routing is healthy")
    page.context.set_offline(True)
    expect(headline).to_contain_text("It is not known how routing is doing")
    expect(page.locator("#health .good")).to_have_count(0)
    page.context.set_offline(False)
    expect(headline).to_contain_text("Routing is healthy")

    department = open_page(console.link(path="/overview/place?path=Software"))
    network.cut_calls(range(100), silently=False)
    for each in (page.locator("#health"), department.locator("#routing")):
        expect(each).to_contain_text("Kafka does not answer the console.")
    expect(headline).to_contain_text("Routing needs attention")
    expect(page.locator("#health .good")).to_have_count(0)
    technical = re.compile(r"TAXOROUTE_|Local:|KafkaError|\['")
    for each in (page, department):
        assert not technical.search(each.locator("body").inner_text())
    department.locator("#routing summary").first.press("Enter")
    expect(department.locator("#routing")).to_contain_text(technical, use_inner_text=True)
    assert_usable(department, "overview-department-outage")
    network.mend()
    expect(headline).to_contain_text("Routing is healthy")

    page.locator("h1").select_text()
    traffic = row(status, "Software").locator(".reached")
    expect(traffic).not_to_have_text("0")
    last = traffic.inner_text()
    worker.process.terminate()
    while worker.running:
        status.evaluate("refresh()")
    expect(status.locator("#stale")).to_be_visible()
    assert traffic.inner_text() == last
    expect(status.locator("#stages")).to_have_text("not answering")
    expect(status).to_have_title(re.compile("^Not answering"))
    expect(headline).to_contain_text("Routing needs attention")
    assert page.evaluate("String(getSelection())").strip() == "Overview"
    expect(department.locator("#routing")).to_contain_text("No router is running.")
    expect(department).to_have_title(re.compile(r"^\(!\) Software"))
