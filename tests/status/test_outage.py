"""Both pages and the verdict, while outputs become dead letters and after."""

import json

import pytest
from confluent_kafka import TopicPartition
from playwright.sync_api import expect

from taxoroute.figures.recent_outputs import OutputCounts, RecentOutputs, newest_counts
from tests.console.desk import POLICY
from tests.router.samples import route, start_router
from tests.support.console import Console, words
from tests.support.messages import label, output
from tests.support.offsets import ends
from tests.support.waiting import wait_for, wait_until_equal


@pytest.mark.parametrize(
    ("oldest_first", "start"),
    [
        ([(0, 19)], None),
        ([(5000, 0), (0, 100)], "Nothing"),
        ([(5000, 0), (0, 100), *[(0, 0)] * 200], "Nothing"),
        ([(5000, 0), (0, 99)], None),
        ([(5000, 0), (10, 60), (10, 60)], "Most"),
        ([(0, 5000), (100, 0)], None),
    ],
)
def test_only_the_newest_outputs_count(oldest_first, start):
    outage = RecentOutputs.of(newest_counts([OutputCounts(*each) for each in oldest_first])).outage
    assert (outage and outage.split()[0]) == start


def test_nothing_is_green_while_nothing_is_routed(system, page):
    layout = POLICY.get("input", {}) | {"model": "/model"}
    shadow = {"input": layout, "models": {"v2": {"shadow": True}}}
    system.install(POLICY | shadow | {"budget": {"max_error": 0.05}})
    worker, visitor = system.start_worker(), Console(system).visitor()

    def state():
        return worker.status()["verdict"]["state"]

    system.produce("model-outputs", [output(n, "Printer") for n in range(150)])
    system.produce("labels", [label(n, "Printer") for n in range(150)])
    wait_for(lambda: state() == "holds" and "The budget holds" in words(visitor.get("/")))
    assert 'taxoroute_verdict{state="holds"} 1' in worker.get("/metrics")[1]

    system.produce(
        "model-outputs",
        [
            each
            for n in range(3000, 5000)
            for each in (b"not JSON", *[output(n, "Web", model="v2")] * 2)
        ],
    )
    wait_for(lambda: state() == "unsure")
    assert "Nothing is routed" in worker.status()["verdict"]["reasons"][0]
    assert "taxoroute_mostly_dead_letters 1" in worker.get("/metrics")[1]
    assert 'taxoroute_verdict{state="unsure"} 1' in worker.get("/metrics")[1]
    assert worker.get("/readyz")[0] == 200
    page.goto(worker.url)
    expect(page.locator("#stages")).to_contain_text("router not routing")
    expect(page.locator("#outage")).to_contain_text("Nothing is routed")
    expect(page.locator("#budget h2")).to_contain_text("not known to hold")
    said = wait_for(lambda: "were dead letters" in (text := words(visitor.get("/"))) and text)
    assert "Routing needs attention" in said
    assert "The budget holds" not in said
    assert json.loads(system.cli("mistakes", "--json").stdout)["verdict"]["state"] == "unsure"

    system.produce("model-outputs", [output(n, "Printer") for n in range(150, 2300)])
    wait_for(lambda: state() == "holds" and "The budget holds" in words(visitor.get("/")))


@pytest.fixture
def stopped_in_an_outage(system):
    """The budget held, and then 120 outputs were dead letters. No worker is running."""
    system.install(POLICY | {"budget": {"max_error": 0.05}})
    router = start_router(system)
    system.produce("labels", [label(n, "Printer") for n in range(150)])
    route(system, [output(n, "Printer") for n in range(150)])
    route(system, [b"not JSON"] * 120)
    router.stop()
    return system


def verdict_of(system, *command):
    return json.loads(system.cli(*command, "--json").stdout)["verdict"]


def test_mistakes_needs_no_dead_letter_to_see_an_outage(stopped_in_an_outage):
    stopped_in_an_outage.delete_topic("dead-letters")
    verdict = verdict_of(stopped_in_an_outage, "mistakes")
    assert verdict["state"] == "unsure"
    assert "the last 120 outputs were dead letters" in verdict["reasons"][0]


def test_workers_that_start_during_an_outage_know_of_it(stopped_in_an_outage):
    system = stopped_in_an_outage
    router, scorer = start_router(system), system.start_worker("--role", "scorer")
    said = "Nothing is routed: the last 120 outputs were dead letters."
    wait_until_equal(lambda: scorer.status()["verdict"]["reasons"][:1], [said])
    assert 'taxoroute_verdict{state="unsure"} 1' in scorer.get("/metrics")[1]
    wait_for(lambda: "taxoroute_mostly_dead_letters 1" in router.get("/metrics")[1])

    route(system, [output(n, "Printer") for n in range(150, 300)])
    wait_until_equal(lambda: scorer.status()["verdict"]["state"], "holds")
    wait_for(lambda: "taxoroute_mostly_dead_letters 0" in router.get("/metrics")[1])


def test_the_console_needs_no_dead_letter_to_see_an_outage(stopped_in_an_outage):
    stopped_in_an_outage.delete_topic("dead-letters")
    visitor = Console(stopped_in_an_outage).visitor()
    said = wait_for(lambda: "were dead letters" in (text := words(visitor.get("/"))) and text)
    assert "The budget holds" not in said


def test_evaluate_does_not_hold_while_nothing_is_or_would_be_routed(stopped_in_an_outage):
    system, command = stopped_in_an_outage, ("evaluate", "--from-kafka")
    verdict = verdict_of(system, *command)
    assert verdict["state"] == "unsure"
    assert "the last 120 outputs were dead letters" in verdict["reasons"][0]

    trial = system.policy_file(POLICY | {"budget": {"max_error": 0.04}})
    verdict = verdict_of(system, *command, "--policy", trial)
    assert verdict["state"] == "unsure"
    assert "cannot read 100 of the newest 100 outputs" in verdict["reasons"][0]
    system.produce("model-outputs", [output(n, "Printer") for n in range(150, 300)])
    assert verdict_of(system, *command, "--policy", trial)["state"] == "holds"


def test_a_summary_keeps_the_outage_that_older_bookmarks_told_of(stopped_in_an_outage):
    system, ledger = stopped_in_an_outage, stopped_in_an_outage.topic("ledger")
    before = ends(system, "ledger")[ledger, 0]
    start_router(system)

    def is_summed_up():
        system.produce("labels", [label(0, "Printer")])
        headers = (dict(record.headers() or ()) for record in system.read("ledger"))
        summaries = filter(None, (each.get("taxoroute.summary") for each in headers))
        return any(json.loads(each)[0] >= before for each in summaries)

    wait_for(is_summed_up)
    place = TopicPartition(ledger, 0, before)
    system.admin.delete_records([place])[place].result()
    reasons = verdict_of(system, "mistakes", "--allow-partial")["reasons"]
    assert "Nothing is routed: the last 120 outputs were dead letters." in reasons
