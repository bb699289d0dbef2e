"""The tuner holds a budget. Errors are exact, over the simulated model's whole population."""

import json

import pytest

from taxoroute.policy import Policy
from tests.tuner.rehearsal import HELD, Rehearsal, held, traffic


def test_it_tightens_in_a_drift_and_loosens_when_the_drift_ends():
    desk = Rehearsal()
    assert desk.error("overconfident") > 0.09
    desk.play("overconfident", 2500)
    assert 0.035 < desk.error("overconfident") < 0.055
    assert desk.error("calm") < 0.01
    assert "of them wrongly" in desk.moves[0].note

    desk.play("calm", 3500)
    assert 0.035 < desk.error("calm") < 0.055
    assert len(desk.moves) <= 12
    for move in desk.moves:
        assert move.document() | {"thresholds": 0.85} == HELD


def test_it_says_that_the_error_has_recovered_only_while_later_labels_show_that():
    desk = Rehearsal()
    while not desk.moves:
        desk.play("overconfident", 100)
    assert desk.review().recovered_since is None
    desk.play("overconfident", 300)
    assert desk.review().recovered_since == desk.moves[0].timestamp
    desk.play("hopeless", 200)
    assert desk.review().recovered_since is None


def test_a_department_keeps_its_own_budget_and_the_others_theirs():
    desk = Rehearsal(held(0.5, departments={"People": 0.02}))
    desk.play("calm", 5000)
    assert 0.005 < desk.error("calm", "People") < 0.023
    assert 0.03 < desk.error("calm", "Hardware") < 0.055
    assert any("threshold of People" in move.note for move in desk.moves)


def test_only_the_department_that_errs_is_tightened():
    desk = Rehearsal(held(per_department=True))
    desk.play("bad hardware", 3000)
    thresholds = dict(
        zip(["Hardware", "Software", "People"], desk.review().thresholds, strict=True)
    )
    assert thresholds["Hardware"] > 0.95 > max(thresholds["Software"], thresholds["People"])


def test_a_department_with_few_labels_leans_on_the_pooled_ones_and_says_so():
    desk = Rehearsal(held(per_department=True))
    desk.play("overconfident", 2000, label=lambda at, name: at not in (3, 10, 11, 12) and name)
    review = desk.review()
    assert [each.leans for each in review.advice] == [False, False, True]
    assert "lean on the pooled: People" in review.summary()
    assert desk.error("overconfident", "People") < 0.06


def test_where_departments_interact_they_share_the_strictest_threshold():
    desk = Rehearsal(held(0.5, departments={"People": 0.02}) | {"rule": "deepest"})
    desk.play("calm", 2500)
    assert isinstance(desk.thresholds(), float)
    assert desk.error("calm", "People") < 0.025


def test_a_budget_on_the_department_ignores_mistakes_within_one():
    desk = Rehearsal(held(0.9, error="department"))
    desk.play("bad hardware", 1000)
    assert 0.03 < traffic("bad hardware").true_error(desk.policy, error="department") < 0.055
    assert desk.error("bad hardware") > 0.08


def test_a_persons_stricter_threshold_stays_as_a_floor():
    desk = Rehearsal(held({"default": 0.85, "Payroll": 0.95}))
    desk.play("overconfident", 1000)
    assert desk.thresholds() > 0.95
    desk.play("calm", 2500)
    assert desk.thresholds()["Payroll"] == 0.95
    assert desk.thresholds()["default"] < 0.9


def test_each_model_has_its_own_budget_and_undeclared_ones_share_one():
    models = {
        "v2": {"budget": {"max_error": 0.2, "hold": True}},
        "v3": {"budget": {"max_error": 0}},
    }
    desk = Rehearsal(HELD | {"input": {"model": "/model"}, "models": models})
    for model in ("v2", "v3", "stranger"):
        desk.play("overconfident", 600, model=model)
    assert desk.thresholds("v2") < 0.85 == desk.thresholds("v3") == desk.thresholds("default")
    assert desk.thresholds("stranger") > 0.9
    assert desk.moves[0].note.startswith("Model v2: Lowered")


def test_the_brake_tightens_on_foreign_traffic_with_no_label_and_labels_loosen_it():
    desk = Rehearsal(held(0.85))
    desk.play("calm", 6000, label=lambda *_: None)
    assert not desk.moves
    desk.play("foreign", 500, label=lambda *_: None)
    [brake] = desk.moves
    assert brake.note.startswith("The scores shifted")
    assert desk.error("foreign") < traffic("foreign").true_error(Policy(HELD)) / 2

    desk.restart()
    desk.play("foreign", 3000, label=lambda *_: None)
    assert desk.moves == [brake]
    desk.play("calm", 1500)
    assert 0.03 < desk.error("calm") < 0.055


def test_the_brake_keeps_min_coverage():
    desk = Rehearsal(held(0.5, min_coverage=0.6))
    desk.play("calm", 4500, label=lambda *_: None)
    desk.play("foreign", 500, label=lambda *_: None)
    assert desk.thresholds() > 0.5
    assert desk.coverage("foreign") > 0.55


def test_where_no_threshold_holds_the_budget_all_goes_to_triage_until_one_does():
    desk = Rehearsal()
    desk.play("hopeless", 600)
    assert (desk.thresholds(), desk.coverage("hopeless")) == ("never", 0)
    assert "No threshold holds the budget" in desk.moves[-1].note
    assert desk.review().unreachable
    desk.play("calm", 1200)
    assert 0.03 < desk.error("calm") < 0.055
    assert not desk.review().unreachable


@pytest.mark.parametrize("start", [0.5, 0.99999])
def test_it_rather_breaks_the_budget_than_routes_less_than_min_coverage(start):
    desk = Rehearsal(held(start, max_error=0.002, min_coverage=0.85))
    desk.play("overconfident", 2000)
    assert 0.83 < desk.coverage("overconfident") < 0.89
    assert desk.review().unreachable
    assert "cannot be held while at least 85% is routed" in desk.review().summary()
    assert len(desk.moves) <= 4


@pytest.mark.parametrize("at_once", [False, True])
def test_a_department_that_errs_at_any_score_cannot_hide_behind_the_pooled_labels(at_once):
    desk = Rehearsal(held(departments={"Hardware": 0.02}))
    if at_once:
        ids, _, truths = desk.decide("bad hardware", 1500)
        desk.label(zip(ids, truths, strict=True))
    desk.play("bad hardware", 200 if at_once else 2000)
    status = json.loads(json.dumps(desk.review().to_data()))
    assert (status["groups"][0]["threshold"], status["unreachable"]) == ("never", True)
    assert "No threshold holds the budget of Hardware" in status["summary"]
