"""The verdict on the budgets, for given counts."""

import pytest

from taxoroute.dashboard.nodes import NodeView
from taxoroute.figures.budgets import ModelBudget
from taxoroute.figures.counts import CountTree, outcome_key
from taxoroute.figures.verdict import judge_budgets
from taxoroute.messages import Rank
from taxoroute.policy import Policy
from tests.scorer.books import DOCUMENT

ONE = {"max_error": 0.05}
OWN = ONE | {"departments": {"Hardware": 0.01}}
EACH = ONE | {"per_department": True}


def labelled(**departments):
    """Each has its number of wrong decisions, and of labelled ones."""
    return CountTree(
        ((name,), key, count)
        for name, (wrong, labels) in departments.items()
        for key, count in ((1, labels), ("correct", labels - wrong), ("wrong_within", wrong))
    )


def judged(budget, counts, **more):
    policy = Policy(DOCUMENT | ({"budget": budget} if budget else {}) | more)
    return judge_budgets(policy, counts, {})


@pytest.mark.parametrize(
    ("budget", "hardware", "software", "state", "faults"),
    [
        (None, (0, 500), (0, 500), "none", []),
        (ONE, (0, 0), (0, 0), "unsure", [None]),
        (ONE, (0, 50), (0, 49), "unsure", [None]),
        (ONE, (50, 50), (0, 49), "unsure", [None]),
        (ONE, (9, 100), (1, 100), "holds", []),
        (ONE, (9, 100), (2, 100), "broken", [None]),
        (ONE | {"error": "department"}, (9, 100), (9, 100), "holds", []),
        (EACH, (9, 100), (0, 900), "broken", ["Hardware"]),
        (EACH, (30, 60), (30, 60), "broken", [None, "Hardware", "Software"]),
        (OWN, (2, 100), (0, 900), "broken", ["Hardware"]),
        (OWN, (0, 99), (0, 900), "unsure", ["Hardware"]),
        (OWN, (0, 0), (0, 900), "holds", []),
        (OWN, (3, 300), (35, 700), "holds", []),
        (OWN, (0, 900), (6, 100), "broken", ["the other departments"]),
    ],
)
def test_it_holds_only_with_enough_labels_and_in_every_department_that_has_its_own(
    budget, hardware, software, state, faults
):
    verdict = judged(budget, {"default": labelled(Hardware=hardware, Software=software)})
    assert (verdict.state, [each.departments for each in verdict.faults]) == (state, faults)
    assert verdict.reasons


def test_a_department_whose_tickets_have_no_label_cannot_be_told():
    counts = CountTree([(("Hardware",), 1, 40), (("Software",), "correct", 900)])
    assert judged(OWN, {"default": counts}).to_data() == {
        "state": "unsure",
        "reasons": ["In Hardware, there are too few labels to tell: 0, where a verdict takes 100."],
    }


@pytest.mark.parametrize(
    ("blind", "trusted", "saw_route", "state", "words"),
    [
        ((9, 100), (0, 900), (0, 900), "broken", "That is by blind labels alone."),
        ((1, 100), (0, 0), (90, 900), "holds", "(1 of 100)"),
        ((4, 60), (1, 40), (90, 900), "holds", "That is by blind and trusted labels."),
        ((0, 0), (0, 0), (90, 900), "broken", "That is by all labels"),
        ((0, 0), (0, 0), (0, 900), "unsure", "`labels.trust`"),
        ((0, 50), (0, 49), (0, 900), "unsure", "audit sample"),
    ],
)
def test_it_goes_by_the_best_rank_that_has_enough_labels(blind, trusted, saw_route, state, words):
    counts = CountTree(
        (("Hardware", "Printer"), outcome_key(outcome, rank), count)
        for rank, (wrong, labels) in zip(Rank, (blind, trusted, saw_route), strict=False)
        for outcome, count in (("correct", labels - wrong), ("wrong_within", wrong))
    )
    verdict = judged(ONE, {"default": counts})
    assert verdict.state == state
    assert words in " ".join(verdict.reasons)
    budget = ModelBudget(Policy(DOCUMENT | {"budget": ONE}), "default", counts)
    assert budget.check(counts.at(("Hardware", "Printer"))) == verdict.findings[0].check


@pytest.mark.parametrize("is_shadow_run", [False, True])
def test_every_live_model_counts_and_no_shadow_or_idle_one(is_shadow_run):
    good, bad = labelled(Hardware=(0, 100)), labelled(Hardware=(50, 100))
    more = {"models": {"v2": {"shadow": True}, "v3": {}, "idle": {}}, "shadow": is_shadow_run}
    assert judged(ONE, {"default": good, "v2": bad, "v3": good}, **more).state == "holds"
    assert judged(ONE, {"v2": good}, **more).state == "unsure"
    for model, name in (("v3", "model v3"), ("(other)", "undeclared models")):
        assert judged(ONE, {"default": good, model: bad}, **more).reasons[:1] == [
            f"In {name}, 50.0% went wrong (50 of 100), and the budget allows 5%. "
            "That is by blind and trusted labels."
        ]


@pytest.mark.parametrize("budget", [OWN, EACH])
def test_a_department_that_is_gone_keeps_its_row_and_its_mistakes(budget):
    policy = Policy(DOCUMENT | {"budget": budget})
    counts = labelled(Devices=(50, 100), Hardware=(0, 9000))
    parts = NodeView(policy.tree, ModelBudget(policy, "default"), counts).parts()
    assert [(each.path, each.place is None, each.check.state) for each in parts] == [
        (("Hardware",), False, "holds"),
        (("Software",), False, "unsure"),
        (("Devices",), True, "broken"),
    ]
    assert judged(budget, {"default": counts}).state == "broken"


def test_a_renamed_department_takes_its_mistakes_to_its_own_budget():
    counts = {"default": labelled(Devices=(4, 100), Software=(0, 900))}
    verdict = judged(OWN, counts, aliases={"Devices": "Hardware"})
    assert (verdict.state, [each.group for each in verdict.faults]) == ("broken", ["Hardware"])


def test_undeclared_models_are_never_known_to_hold():
    verdict = judged(ONE, {"(other)": labelled(Hardware=(54, 1200))})
    assert verdict.state == "unsure"
    assert "Declare each under `models`" in verdict.reasons[1]


@pytest.mark.parametrize(("wrong", "is_told"), [(55, False), (400, True)])
def test_it_says_when_the_labels_that_were_passed_over_show_a_breach(wrong, is_told):
    counts = CountTree(
        (("Hardware",), outcome_key(outcome, rank), count)
        for outcome, rank, count in [
            ("correct", Rank.BLIND, 100),
            ("correct", Rank.SAW_ROUTE, 1000 - wrong),
            ("wrong_within", Rank.SAW_ROUTE, wrong),
        ]
    )
    verdict = judged(ONE, {"default": counts})
    assert verdict.state == "holds"
    assert ("audit is still running" in verdict.reasons[-1]) == is_told
