"""Drafts beside a tuner that learns."""

import numpy as np
import pytest
from playwright.sync_api import expect

from taxoroute.hierarchy.scores import Scores, nodes_of
from taxoroute.policy import Policy
from taxoroute.policy.edits.kinds import (
    AddNode,
    MergeNode,
    MoveNode,
    RemoveNode,
    RenameNode,
    SetBudget,
)
from taxoroute.policy.edits.rebase import rebase
from taxoroute.policy.edits.tree_editor import EditError
from tests.changes.learned import LEARNING, LEAVES, as_tuner, config_of, learned
from tests.console.drafting import PLAN, edited, published
from tests.console.looks import assert_usable
from tests.console.test_editing import press, says
from tests.support.console import Console

HOLDING = LEARNING | {"budget": {"max_error": 0.05, "hold": True}}


@pytest.mark.parametrize(
    ("edit", "node"),
    [
        (RenameNode("Printer", "Printers"), "Printers"),
        (RenameNode("Network", "VPN"), "Printer"),
        (MoveNode("Printer", "Hardware", "Software"), "Printer"),
        (MergeNode("Printer", "Web"), "Web"),
        (RemoveNode("Printer", "Hardware"), "Hardware"),
        (AddNode("+1", "Printer", "Toner", like="Printer"), "Printer"),
    ],
)
def test_what_was_learned_after_a_draft_was_begun_follows_its_edits(edit, node):
    """The model says Network where it is Printer."""
    in_force = learned(300)
    policy = edited(LEARNING, edit, in_force=in_force)
    for key in ("calibration", "reliability", "thresholds"):
        assert policy.document[key] == in_force[key]
    scores = Scores(np.array([[0.84, 0.04, 0.04, 0.04, 0.04]]), nodes_of(LEAVES, policy.names))
    [place], *_ = policy.model("default").decide(scores)
    assert policy.tree.key(place) == node


def test_learning_needs_the_tuner_and_to_stop_that_collides_with_starting_it():
    with pytest.raises(EditError, match="only if it may move the thresholds"):
        edited(LEARNING, SetBudget("hold", False), SetBudget("learn", True))
    [collision] = rebase((SetBudget("hold", False),), Policy(HOLDING), Policy(LEARNING), PLAN)
    assert str(collision) == "They changed the same thing."


def test_learning_is_turned_on_and_off_in_a_browser(system, open_page):
    system.install(LEARNING | {"budget": {"max_error": 0.05}}, partitions=1)
    page = open_page(Console(system).link("first", "/policy/limits"))

    def draft(label, *, is_on):
        press(page, "Budget and audit")
        page.get_by_label(label).set_checked(is_on)
        press(page, "Add to draft")

    def publish(*sentences):
        press(page, "Review and publish")
        for sentence in sentences:
            expect(page.locator("#changes")).to_contain_text(sentence)
        press(page, "Publish")
        says(page, "Published.")
        return published(system)[-1][2]

    draft("Let it also learn", is_on=True)
    says(page, "Let the tuner move the thresholds. Let the tuner learn from reviews")
    assert_usable(page, "policy-limits-learning")
    assert publish("Let the tuner learn from reviews") == LEARNING

    draft("Let it also learn", is_on=False)
    says(page, "Have the tuner learn no more")
    config = config_of(system)
    for each in (learned(300), learned(300, 0.45)):
        as_tuner(config, each)
    press(page, "History")
    expect(page.locator(".versions li").first).to_contain_text("learned or moved the thresholds 2")
    press(page, "What changed")
    expect(page.locator(".changes")).to_contain_text("what the tuner learned from 300 labels.")
    assert publish("Have the tuner learn no more") == learned(300, 0.45, HOLDING)

    draft("Let it also learn", is_on=True)
    says(page, "Let the tuner learn from reviews")
    draft("Let the tuner move the thresholds", is_on=False)
    says(page, "Stop the tuner.")
    expect(page.get_by_label("Let it also learn")).not_to_be_checked()
    assert publish("Stop the tuner.")["budget"] == {"max_error": 0.05}
