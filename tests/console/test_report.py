"""The report in a real browser, on a real broker, against what was put on the topics."""

import csv
import time
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from taxoroute.figures.windows import DAY, HOUR, MINUTE
from taxoroute.policy import Policy
from tests.console.desk import moves, send
from tests.console.looks import assert_usable
from tests.router.samples import start_router
from tests.support.console import Console, words
from tests.support.messages import label, ledger_values, output, unsure
from tests.support.offsets import wait_until_routed
from tests.support.waiting import wait_until_equal

# It is 10:30 ahead of UTC, and its clocks change by half an hour.
ZONE = ZoneInfo("Australia/Lord_Howe")
FORMULA = '=HYPERLINK("x");@Prüfung'
COUNTS = "Tickets", "Moved in", "Moved out", "Judged", "Wrong", "Came to triage", "Still waiting"


def policy(hardware, **rest):
    edges = {hardware: ["Network", "Printer"], "Software": ["OS", "Web"], FORMULA: ["Fax"]}
    taxonomy = {"root": "IT", "edges": {"IT": list(edges), **edges}}
    return Policy({"taxonomy": taxonomy, "thresholds": 0.6, "budget": {"max_error": 0.05}, **rest})


BEFORE, AFTER = policy("Hardware"), policy("Devices", aliases={"Hardware": "Devices"})


def midnight(day):
    return int(datetime(day.year, day.month, day.day, tzinfo=ZONE).timestamp()) * 1000


def last_change_of_clocks():
    day = datetime.now(ZONE).date() - timedelta(days=10)
    while midnight(day + timedelta(days=1)) - midnight(day) == DAY:
        day -= timedelta(days=1)
    return day


def in_triage(id_, department, leaf):
    candidates = [{"path": ["IT", department, leaf], "confidence": 0.45}]
    source = {"topic": "outputs", "partition": 0, "offset": id_}
    return {"id": id_, "path": ["IT"], "candidates": candidates, "source": source, "message": {}}


def install_past(system, start, end):
    """Tickets within a minute of both ends of a day, and labels that come two days later."""
    for name in ("ledger", "triage", "reassignments"):
        system.create_topic(name, 1, {"retention.ms": "-1"})
    system.install(BEFORE.document, partitions=1)
    start_router(system)
    names = [f"day-{n}" for n in range(120)]
    blind = [label(e, "Web" if n < 6 else "Network", source="audit") for n, e in enumerate(names)]
    for at, messages in (
        (start - 5000, [output("before"), output("fax", "Fax")]),
        (start + 5000, [output(each) for each in names]),
        (end - 5000, [output("late", "Web"), *(unsure(f"waits-{n}") for n in range(4))]),
        (end + 5000, [output("after", "Web"), output("after", "Web")]),
        (end + 2 * DAY, [*blind, label("before", "Web", source="agent")]),
        (int(time.time() * 1000) - 3 * DAY, [output("this-week", "Web")]),
    ):
        [(_, value)] = ledger_values(messages, [at] * len(messages), BEFORE)
        system.produce("ledger", [value], timestamp=at)
    waiting = [in_triage(f"waits-{n}", "Hardware", "Printer") for n in range(4)]
    system.produce("triage", waiting, timestamp=end - 5000)
    for ticket, wait in zip(waiting, (10 * MINUTE, 119 * MINUTE, 5 * HOUR), strict=False):
        system.produce("reassignments", [ticket | {"to": "Printer"}], timestamp=end - 5000 + wait)
    corrected = {"path": ["IT", "Hardware", "Printer"], "to": "Network"}
    system.produce("reassignments", [waiting[1] | corrected], timestamp=end + DAY)


def table(page, name):
    rows = page.locator(f"#{name} :is(tbody, tfoot) tr").all()
    return [[" ".join(c.split()) for c in row.locator("th, td").all_inner_texts()] for row in rows]


def choose(page, first, last, department=""):
    page.get_by_label("From").fill(str(first))
    page.get_by_label("To", exact=True).fill(str(last))
    page.get_by_label("Department").first.select_option(department)
    with page.expect_navigation():
        page.get_by_role("button", name="Show").press("Enter")


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").press("Enter")
    data = Path(download.value.path()).read_bytes()
    assert data.startswith(b"\xef\xbb\xbf")
    return list(csv.DictReader(data.decode("utf-8-sig").splitlines()))


def totals_of(visitor, day):
    sent = visitor.get("/report.csv", to=day + timedelta(days=1)).content.decode("utf-8-sig")
    return next(each for each in csv.DictReader(sent.splitlines()) if each["Row"] == "Total")


def counts(row):
    return [int(row[name]) for name in COUNTS]


def test_a_manager_reads_and_downloads_any_dates_in_their_own_zone(system, open_page):
    changed = last_change_of_clocks()
    eve, morrow = changed - timedelta(days=1), changed + timedelta(days=1)
    start, end, began = midnight(changed), midnight(morrow), datetime.now(ZONE).date()
    system.settings |= {"label_horizon": "250d"}
    install_past(system, start, end)
    wait_until_routed(system)
    system.cli("policy", "publish", system.policy_file(AFTER.document), "--allow-topic-change")
    console = Console(system, wait=False)
    send(system, [output("moved"), output("stays")])
    for each in system.routed():
        if each["id"] in ("moved", "stays") and "reassigned" not in each:
            to = "Web" if each["id"] == "moved" else "Printer"
            system.produce("reassignments", [each | {"to": to}])
    wait_until_routed(system)
    wait_until_equal(lambda: len(moves(system)), 6)
    visitor = console.wait_until_ready().visitor()
    moved = "People moved 4 into a department, and 1 out."
    assert visitor.get("/report").ok
    wait_until_equal(lambda: moved in words(visitor.get("/report")), True)

    page = open_page(console.link(path="/report"), timezone_id=ZONE.key)
    expect(page.locator("footer")).to_contain_text(f"midnight in {ZONE.key}")
    assert len(table(page, "days")) == 7 + 1
    expect(page.locator("#caveats")).to_have_text(
        "Triage still holds 1 ticket from before these days, which no wait here counts."
    )

    choose(page, eve - timedelta(days=2), morrow)
    expect(page.locator("#caveats")).to_contain_text("begins before the first ticket on record")
    *days, total = table(page, "days")
    assert days[0][0].endswith("from 23:59")
    assert days[1][0] == f"{changed:%a %-d %b}"
    assert [each[1] for each in (*days, total)] == ["2", "125", "1", "128"]
    # Blind labels are enough, so an agent's is passed over on every day, as in the verdict.
    assert days[0][4:6] == ["–", "0"]
    assert days[1][4:9] == total[4:9] == ["5.0% 2.3% to 10.5%", "120", "4", "1", "1 h 59 min"]
    assert total[9].startswith(f"at least {(time.time() * 1000 - end + 5000) // DAY:.0f} d")
    assert [each[:2] for each in table(page, "by-department")] == [
        ["Devices", "121"],
        ["Software", "2"],
        [FORMULA, "1"],
        ["Triage", "4"],
    ]
    with page.expect_navigation():
        page.locator("#days").get_by_role("link", name="Tickets").press("Enter")
    assert [each[1] for each in table(page, "days")] == ["125", "2", "1", "128"]
    assert_usable(page, "report")

    rows = downloaded(page)
    assert [(each["Row"], each["From"], counts(each)) for each in rows[:5]] == [
        ("Day", str(eve), [2, 0, 0, 0, 0, 0, 0]),
        ("Day", str(changed), [125, 0, 0, 120, 6, 4, 1]),
        ("Day", str(morrow), [1, 0, 0, 0, 0, 0, 0]),
        ("Total", str(eve), [128, 0, 0, 120, 6, 4, 1]),
        ("Department", str(eve), [121, 0, 0, 120, 6, 4, 1]),
    ]
    assert (rows[0]["Error"], rows[3]["Error"]) == ("", "0.050000")
    assert rows[3]["Median wait (seconds)"] == "7140"
    assert rows[3]["95th percentile is a minimum"] == "yes"
    assert "before the first ticket" in rows[3]["Note"]
    assert rows[-1]["Department"] == "'=HYPERLINK(\"x\");'@Prüfung"

    choose(page, "2001-01-01", began + timedelta(days=9), "Devices")
    expect(page.locator("#caveats")).to_contain_text("The days after today are left out.")
    assert counts(downloaded(page)[-1]) == [123, 3, 1, 120, 6, 4, 1]
    assert "5.0% went wrong" in words(visitor.get("/", period="all")).replace(" of tickets", "")

    found = dict(e.split() for e in visitor.get("/metrics").text.splitlines() if e[0] != "#")
    age = pytest.approx(float(found["taxoroute_console_oldest_open_seconds"]), abs=600)
    assert float(found['taxoroute_console_wait_seconds{percentile="50"}']) == age

    # An answer that is undone leaves the ticket on its day, with all of its wait.
    visitor.act("triage", "settle", "waits-3", node="Printer").raise_for_status()
    wait_until_equal(lambda: counts(totals_of(visitor, changed))[-2:], [4, 0])
    visitor.act("triage", "undo", "waits-3").raise_for_status()
    wait_until_equal(lambda: counts(totals_of(visitor, changed))[-2:], [4, 1])

    page.goto(f"{console.url}/?period=7d")
    expect(page.locator("[aria-label=Period] [aria-current]")).to_have_text("Last 7 days")
    expect(page.locator("#coverage")).to_contain_text("3 of 3")
    for path, query, status, said in (
        ("/", {"period": "week"}, 400, "no period 'week'. Choose 1h, 24h, 7d, all"),
        ("/report", {"from": "31.12.2026"}, 400, "'31.12.2026' is no date"),
        ("/report", {"to": "9999-12-31"}, 400, "is no date"),
        ("/report.csv", {"from": morrow, "to": eve}, 400, "Swap the dates"),
        ("/report", {"department": "Sales"}, 404, "There is no department 'Sales'"),
        ("/report", {"department": "Hardware"}, 200, "Report Devices"),
        ("/report", {"to": "2001-01-01"}, 200, "No figures for these dates"),
    ):
        answer = visitor.get(path, **query)
        assert (answer.status_code, said in words(answer)) == (status, True), words(answer)
