"""Recovery, the time that a drift would take to show, and the agreement of sources."""

import pytest
from playwright.sync_api import expect

from taxoroute.console.overview.outlook import reaction, recovered_since
from taxoroute.figures.counts import CountTree
from taxoroute.figures.windows import DAY, HOUR
from taxoroute.policy import Policy
from tests.console.desk import POLICY
from tests.console.looks import assert_usable
from tests.scorer.books import DOCUMENT
from tests.support.console import Console
from tests.support.messages import label, output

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
