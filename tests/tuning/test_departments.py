"""Departments with budgets of their own, and what `tune` keeps of the owner's budget."""

import numpy as np
import pytest

from taxoroute.dashboard.nodes import NodeView
from taxoroute.errors import TaxorouteError
from taxoroute.evaluation import OUT_OF_SCOPE, Truth
from taxoroute.figures.budgets import ModelBudget
from taxoroute.figures.counts import CountTree
from taxoroute.policy import Policy
from taxoroute.tuning import Goal, NotCertifiedError, Sample, UnplacedLabelsError, tune
from tests.tuning.simulated import DOCUMENT, NODES, POLICY, Traffic

TRAFFIC = Traffic(size=5000)
SAMPLE = TRAFFIC.sample(4000)
PEOPLE = POLICY.names.find("People")
GOAL = Goal(0.08, departments={"People": 0.03})


def quick(document, sample=SAMPLE, goal=GOAL, **options):
    return tune(Policy(DOCUMENT | document), sample, goal, calibration="temperature", **options)


def is_for_people(sample):
    return sample.groups[0].values[:, 6:].sum(axis=1) > 0.3


def few_for_people(count):
    rows = is_for_people(SAMPLE)
    return SAMPLE.select(~rows | (rows.cumsum() <= count))


def spoiled(sample, every):
    """Of the outputs for People, each so-manyth is labelled as another department's."""
    truths = list(sample.truths)
    for row in np.flatnonzero(is_for_people(sample))[::every]:
        truths[row] = Truth(int(NODES[0]))
    return Sample(sample.groups, truths)


def test_a_department_keeps_its_own_budget_and_the_others_share_theirs():
    tuning = quick({})
    budget, thresholds = tuning.policy.spec.budget, tuning.thresholds
    assert (budget.departments, budget.confidence) == ({"People": 0.03}, 0.9)
    assert budget.tuned == thresholds
    assert thresholds["People"] > thresholds["Hardware"] == thresholds["Software"]
    assert TRAFFIC.true_error(tuning.policy, "People") < 0.03 < TRAFFIC.true_error(tuning.policy)
    assert "3% in People; 8% in the other departments together, with 90%" in tuning.note


@pytest.mark.parametrize("document", [{}, {"rule": "deepest"}])
@pytest.mark.parametrize("labels", [0, 30])
def test_a_department_with_few_labels_leans_and_nothing_is_claimed_for_it(document, labels):
    sample = few_for_people(labels)
    tuning = quick(document, sample)
    pooled = quick(document, sample, Goal(0.03)).thresholds["People"]
    assert list(tuning.leaning) == [PEOPLE]
    assert pooled <= tuning.thresholds["People"] < 1
    assert "confidence" not in tuning.policy.document["budget"]
    assert "People" not in tuning.certified
    assert tuning.note.endswith("not certified, for too few labels: People")


def test_beside_budgets_of_their_own_any_department_that_stands_alone_may_lean():
    sample = few_for_people(30)
    with pytest.raises(NotCertifiedError, match="People: it needs"):
        quick({}, sample, Goal(0.08, per_department=True))
    goal = Goal(0.08, per_department=True, departments={"Hardware": 0.05})
    assert list(quick({}, sample, goal).leaning) == [PEOPLE]


@pytest.mark.parametrize("sample", [spoiled(SAMPLE, 10), spoiled(few_for_people(40), 2)])
def test_a_department_whose_own_labels_break_its_budget_is_refused(sample):
    with pytest.raises(NotCertifiedError, match="A higher --department") as refusal:
        quick({}, sample)
    assert list(refusal.value.shortfalls) == ["People"]


def test_there_is_no_leaning_on_pooled_labels_that_certify_nothing():
    with pytest.raises(NotCertifiedError, match="People: it needs"):
        quick({}, goal=Goal(0.08, departments={"People": 0.0001}))


def test_the_others_together_never_lean():
    with pytest.raises(NotCertifiedError, match="A higher --max-error") as refusal:
        quick({}, goal=Goal(0.0005, departments={"People": 0.05}))
    assert list(refusal.value.shortfalls) == ["The other departments together"]


@pytest.mark.parametrize("goal", [GOAL, Goal(0.08, per_department=True)])
def test_a_department_that_the_owner_shut_stays_shut_and_blocks_nothing(goal):
    tuning = quick({"thresholds": {"default": 0.5, "People": "never"}}, goal=goal)
    assert tuning.policy.spec.thresholds["People"] == "never"
    assert tuning.policy.spec.budget.confidence == 0.9
    assert quick(tuning.policy.document, goal=goal).policy.id == tuning.policy.id


@pytest.mark.parametrize("model", ["default", "v2"])
def test_what_the_owner_wrote_in_the_budget_stays_and_flags_override_by_name(model):
    owners = {"hold": True, "min_coverage": 0.4}
    budget = {"max_error": 0.2, "departments": {"hr": 0.5, "software": 0.06}, **owners}
    document = {"budget": budget, "aliases": {"hr": "People"}, "input": {"model": "/model"}}
    tuning = quick(document, model=model)
    written = tuning.policy.judge.budget(model)
    assert written.departments == {"hr": 0.03, "software": 0.06}
    assert written.model_dump(include=set(owners)) == owners
    again = quick(tuning.policy.document, goal=Goal(0.08), model=model)
    assert again.policy.id == tuning.policy.id


def test_thresholds_that_tune_chose_for_a_department_are_not_taken_for_the_owners():
    looser = Goal(0.08, departments={"People": 0.1})
    assert (
        quick(quick({}).policy.document, goal=looser).policy.id == quick({}, goal=looser).policy.id
    )


def test_a_written_budget_of_zero_is_refused_in_words():
    with pytest.raises(TaxorouteError, match="a budget of 0 for 'Software'"):
        quick({"budget": {"max_error": 0.1, "departments": {"Software": 0}}})


def test_unknown_labels_are_weighed_against_the_budget_of_their_department():
    others = TRAFFIC.sample(200, seed=1)
    groups = others.select(is_for_people(others)).groups
    unplaced = Sample(groups, [OUT_OF_SCOPE] * len(groups[0].values))
    with pytest.raises(UnplacedLabelsError, match="routed error in People is"):
        quick({}, unplaced=unplaced)


def test_before_and_after_are_of_the_same_rows_when_some_labels_are_unknown():
    unplaced = Sample(TRAFFIC.sample(10, seed=1).groups, [OUT_OF_SCOPE] * 10)
    once = quick({}, goal=Goal(0.08), unplaced=unplaced)
    again = quick(once.policy.document, goal=Goal(0.08), unplaced=unplaced)
    assert again.before.report == again.after.report


@pytest.mark.parametrize(
    ("own", "wrong", "statuses"),
    [(0.01, 6, ["holds", "holds", "broken"]), (0.3, 40, ["holds", "holds", "holds"])],
)
def test_the_status_page_judges_a_department_by_its_own_budget(own, wrong, statuses):
    policy = Policy(DOCUMENT | {"budget": {"max_error": 0.05, "departments": {"people": own}}})
    counts = CountTree(
        (tuple(policy.tree.path(policy.names.find(name))[1:]), outcome, count)
        for name, errors in (("Web", 4), ("Leave", wrong))
        for outcome, count in (("wrong_within", errors), ("correct", 200 - errors))
    )
    root = NodeView(policy.tree, ModelBudget(policy, "default"), counts)
    _, software, people = root.parts()
    assert [node.check.state for node in (root, software, people)] == statuses
    assert people.parts()[1].check.state == people.check.state
