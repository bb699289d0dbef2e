"""Recovery, the time that a drift would take to show, and the agreement of sources."""

import json
import time

import pytest
from playwright.sync_api import expect

from taxoroute.console.overview.outlook import reaction, recovered_since
from taxoroute.figures.counts import CountTree
from taxoroute.figures.windows import DAY, HOUR, MINUTE
from taxoroute.policy import Policy
from tests.console.desk import POLICY
from tests.console.looks import assert_usable
from tests.scorer.books import DOCUMENT
from tests.support.console import Console, words
from tests.support.messages import label, ledger_values, output, unsure
from tests.support.waiting import wait_for

HELD = {"audit_rate": 0.1, "budget": {"max_error": 0.05, "hold": True}}


@pytest.mark.parametrize(
    ("wrong_by_hour", "moves", "since"),
    [
        ([1, 9, 9, 1, 1, 1, 1], [2], 3),
        ([1, 9, 9, 1, 1, 1, 1], [], None),
        ([1, 9, 9, 1, 1, 1, 1], [6], None),
        ([1, 9, 9, 0, 0, 0, 9], [2], None),
        ([1, 1, 9, 9, 9, 9, 0], [2], None),
    ],
)
def test_the_error_has_recovered_once_enough_labels_after_a_move_say_so(
    wrong_by_hour, moves, since
):
    points = {
        hour: [(("Hardware",), "correct", 50 - wrong), (("Hardware",), "wrong_within", wrong)]
        for hour, wrong in enumerate(wrong_by_hour)
    }
    times = [hour * HOUR for hour in moves]
    found = recovered_since(Policy(DOCUMENT | HELD), "default", points, HOUR, times)
    assert found == (since and since * HOUR)


def test_few_labels_mean_days_until_a_doubling_shows():
    policy, counts = Policy(DOCUMENT | HELD), CountTree([(("Hardware",), 1, 800), ((), 0, 200)])
    said = reaction(policy, "default", counts, 30, 30 * DAY)
    assert "days to show. An audit rate of 0." in said
    assert "would not show" in reaction(policy, "default", counts, 0, 30 * DAY)


def test_the_overview_and_mistakes_show_a_source_that_lets_wrong_routes_stand(system, open_page):
    system.install(POLICY | HELD | {"audit_rate": 1})
    system.start_worker("--role", "router")
    truths = ["Web"] * 10 + ["Printer"] * 90
    system.produce("model-outputs", [output(n, "Printer") for n in range(100)])
    audits = [label(n, name, source="audit") for n, name in enumerate(truths)]
    closings = [label(n, "Web" if n < 4 else "Printer", source="agent") for n in range(100)]
    system.produce("labels", audits + closings)
    page = open_page(Console(system).link())
    row = page.locator("#sources tbody td")
    expect(row).to_have_text(["agent", "40.0% of 10", "94.0% of 100"])
    expect(page.locator("#budget")).to_contain_text("That is by blind labels alone")
    expect(page.locator("#reaction")).to_contain_text("would typically take")
    assert_usable(page, "overview-sources")
    assert "40.0% of 10" in system.cli("mistakes").stdout

    # With much in triage and enough audit labels, the page points to learning.
    expect(page.locator("#triage .beside")).to_have_count(0)
    system.produce("model-outputs", map(unsure, range(100, 1000)))
    system.produce("labels", [label(n, "Web", source="audit") for n in range(100, 1000)])
    expect(page.locator("#try-learning")).to_contain_text("taxoroute backtest --from-kafka")
    assert_usable(page, "overview-try-learning")


def test_a_drift_that_was_answered_within_the_hour_shows_as_recovered(system):
    before, after = Policy(POLICY | HELD), Policy(POLICY | HELD | {"thresholds": 0.7})
    drift = int(time.time() * 1000) - 6 * MINUTE
    system.create_topic("ledger", 1)  # It keeps the given times.
    system.cli("topics", "create", "--policy", system.policy_file(POLICY), "--partitions", 1)
    for minute, policy, author, wrong in ((0, before, "lead", 60), (3, after, "tuner", 0)):
        at, ids = drift + minute * MINUTE, [f"{author}-{n}" for n in range(120)]
        headers, document = {"taxoroute.author": author}, json.dumps(policy.document).encode()
        system.produce("config", [document], headers=headers, timestamp=at)
        truths = [label(id_, "Web" if n < wrong else "Printer") for n, id_ in enumerate(ids)]
        for messages in ([output(id_, "Printer") for id_ in ids], truths):
            values = [value for _, value in ledger_values(messages, [at] * 120, policy)]
            system.produce("ledger", values, timestamp=at)
    visitor = Console(system).visitor()
    said = wait_for(lambda: "1 move" in (text := words(visitor.get("/"))) and text)
    assert "The budget is broken" in said
    assert "this model's error has been within its budget since" in said
