"""Both pages and the verdict, while outputs become dead letters and after."""

import json

import pytest
from playwright.sync_api import expect

from taxoroute.figures.recent_outputs import RecentOutputs
from tests.console.desk import POLICY
from tests.router.samples import route, start_router
from tests.support.console import Console, words
from tests.support.messages import label, output
from tests.support.waiting import wait_for


@pytest.mark.parametrize(
    ("newest_first", "start"),
    [
        ([(9, 0, 19)], None),
        ([(9, 0, 100), (7, 5000, 0)], "Nothing"),
        ([(9, 0, 100), (8, 5000, 0)], None),
        ([(9, 10, 60), (8, 10, 60), (1, 5000, 0)], "Most"),
        ([(9, 100, 0), (7, 0, 5000)], None),
    ],
)
def test_only_the_newest_outputs_count(newest_first, start):
    outage = RecentOutputs.of(newest_first, slack=1).outage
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
