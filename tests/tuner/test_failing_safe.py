"""What the tuner must not do. At a threshold of 0.99, calm traffic leaves it room to loosen."""

import copy

import numpy as np
import pytest

from taxoroute.calibration import Temperature
from taxoroute.hierarchy import ROOT
from taxoroute.ledger.join import Lifetimes
from taxoroute.messages.ids import audited
from taxoroute.policy.budgets import BudgetGroup
from taxoroute.tuner.cautions import Caution
from taxoroute.tuning.holding.controller import Situation, advise
from taxoroute.tuning.holding.evidence import JudgedChoice, Labelled, Spans
from tests.tuner.rehearsal import HELD, INTERVAL, Rehearsal, held, traffic
from tests.tuning.simulated import EDGES, LEAVES

STRICT = held(0.99)


def nothing(*_):
    return None


def test_it_loosens_on_200_labels_and_not_on_fewer():
    desk = Rehearsal(STRICT)
    ids, _, truths = desk.decide("calm", 400)
    pairs = list(zip(ids, truths, strict=True))
    desk.label(pairs[:199])
    assert (desk.review().caution, desk.moves) == (Caution.FEW_LABELS, [])
    desk.label(pairs[199:200])
    desk.review()
    assert desk.thresholds() < 0.99


def test_it_uses_no_complaint_and_no_label_from_outside_the_audit_sample():
    desk = Rehearsal(HELD | {"audit_rate": 0.5})
    ids, _, _ = desk.decide("calm", 1000)
    sample = audited(ids, 0.5)
    desk.label([(id_, "Web") for id_, chosen in zip(ids, sample, strict=True) if not chosen])
    desk.label([(id_, "Web") for id_ in ids], complaint=True)
    assert (desk.review().labels, desk.moves) == (0, [])
    desk.label([(id_, "Web") for id_ in ids])
    assert desk.review().labels == sample.sum()
    assert desk.thresholds() == "never"


def test_an_early_label_counts_and_so_do_a_correction_and_a_withdrawal():
    desk = Rehearsal()
    desk.label([(f"t{number}", "Web") for number in range(150)])
    ids, _, truths = desk.decide("calm", 150)
    [advice] = desk.review().advice
    assert advice.wrong > 0.7 * advice.judged > 0
    desk.label(zip(ids, truths, strict=True))
    assert (desk.review().labels, desk.review().advice[0].wrong < 15) == (150, True)
    desk.label([(id_, None) for id_ in ids[:50]])
    assert desk.review().labels == 100


def test_it_says_when_labels_stop_and_loosens_nothing_on_the_old_ones():
    desk = Rehearsal(STRICT)
    ids, _, truths = desk.decide("calm", 500)
    desk.label(zip(ids, truths, strict=True))
    desk.now += 13 * INTERVAL
    assert desk.review().caution == Caution.STALE
    desk.play("calm", 200, label=nothing)
    assert "Labels have stopped" in desk.review().summary()
    assert desk.moves == []
    desk.play("calm", 100)
    assert desk.thresholds() < 0.99


def test_labels_that_never_begin_count_as_stopped():
    desk = Rehearsal(lifetimes=Lifetimes(horizon=2000, wait=100))
    desk.play("calm", 400, label=nothing)
    assert desk.review().caution == Caution.FEW_LABELS
    desk.play("calm", 400, label=nothing)
    assert desk.review().caution == Caution.LABELS_STOPPED


def test_it_loosens_nothing_while_triage_goes_unlabelled():
    desk = Rehearsal(STRICT)
    desk.play("calm", 1000, label=lambda place, name: place != ROOT and name)
    assert (desk.review().caution, desk.moves) == (Caution.TRIAGE_UNLABELLED, [])


def test_it_waits_for_slow_labels_before_it_first_loosens():
    desk = Rehearsal(STRICT)
    ids, _, truths = desk.decide("calm", 500)
    desk.now += 1000
    desk.label(zip(ids, truths, strict=True))
    assert (desk.review().caution, desk.moves) == (Caution.EARLY, [])
    desk.now += 1000
    desk.review()
    assert desk.thresholds() < 0.99


def test_labels_that_name_no_class_are_mistakes_and_the_commonest_are_named():
    desk = Rehearsal()
    ids, _, truths = desk.decide("calm", 1000)
    truths[::10] = ["Fax"] * 70 + ["Loan"] * 30
    desk.label(zip(ids, truths, strict=True))
    desk.review()
    [move] = desk.moves
    assert move.note.startswith("Raised")
    for words in (move.note, desk.review().summary()):
        assert "'Fax', 'Loan'. Give each a new node or an alias, or list it under `out_of" in words


@pytest.mark.parametrize(
    ("remedy", "are_mistakes"),
    [
        ({"aliases": {"Fax": "Printer"}}, False),
        ({"out_of_scope": ["Fax"]}, True),
        ({"taxonomy": {"root": "IT", "edges": EDGES | {"IT": [*EDGES["IT"], "Fax"]}}}, True),
    ],
)
def test_each_remedy_for_an_unknown_class_reaches_the_earlier_labels(remedy, are_mistakes):
    desk = Rehearsal()
    ids, _, truths = desk.decide("calm", 190)
    desk.label(zip(ids, ("Fax" if each == "Printer" else each for each in truths), strict=True))
    assert "'Fax'" in desk.review().summary()
    desk.publish(HELD | remedy)
    review = desk.review()
    assert "Fax" not in review.summary()
    assert (review.advice[0].error > 0.1) == are_mistakes


@pytest.mark.parametrize(
    ("rule", "budget"), [("descend", {}), ("deepest", {}), ("descend", {"min_coverage": 0.99})]
)
def test_others_labels_never_loosen_a_department(rule, budget):
    # The others make no mistakes, so the pooled labels keep 1% at any threshold.
    others = [JudgedChoice(0.5, True, 1, 1, True, False, False)]
    labelled = [Labelled(key, 1, 1, False, others) for key in range(2000)]
    spans = Spans.none().updated(labelled, descend=True, most=2000)
    groups = [BudgetGroup("Security", [1], 0.01), BudgetGroup("Other", [2], 0.05)]
    situation = Situation(
        groups, np.full(2, 0.95), np.zeros(2, int), True, move_as_one=rule == "deepest", **budget
    )
    security, other = (each.threshold for each in advise(spans, situation)[0])
    assert (security, other) == (0.95, 0.95 if rule == "deepest" else 0.5)


def test_min_coverage_loosens_no_department_that_has_no_labels():
    choices = [[JudgedChoice(0.5, True, 1, 1, True, wrong, False)] for wrong in (True, False)]
    labelled = [Labelled(key, 1, 1, False, choices[key % 2]) for key in range(400)]
    spans = Spans.none().updated(labelled, descend=True, most=400)
    groups = [BudgetGroup("Security", [1], 0.01), BudgetGroup("Other", [2], 0.05)]
    situation = Situation(groups, np.full(2, 0.95), np.zeros(2, int), True, min_coverage=0.5)
    assert [each.threshold for each in advise(spans, situation)[0]] == [0.95, 0.5]


@pytest.mark.parametrize("restart", [False, True])
def test_what_a_person_undid_returns_only_on_new_labels(restart):
    desk = Rehearsal()
    ids, _, truths = desk.decide("overconfident", 1000)
    desk.label(zip(ids, truths, strict=True))
    desk.review()
    assert desk.thresholds() > 0.9
    desk.publish(HELD)
    desk.now += INTERVAL
    desk.label(zip(ids, truths, strict=True))  # Sent again, they are still the same evidence.
    if restart:
        desk.restart()
    desk.play("overconfident", 100)
    assert desk.thresholds() == 0.85
    desk.play("overconfident", 200)
    assert desk.thresholds() > 0.9


def test_labels_from_before_the_brake_do_not_release_it_after_a_restart():
    desk = Rehearsal()
    desk.play("calm", 4500)
    desk.play("foreign", 500, label=nothing)
    braked = desk.thresholds()
    assert desk.moves[-1].note.startswith("The scores shifted")
    desk.restart()
    desk.play("foreign", 300, label=nothing)
    assert desk.thresholds() == braked


def test_it_publishes_at_most_once_in_an_interval():
    desk = Rehearsal()
    ids, _, truths = desk.decide("overconfident", 500)
    desk.label(zip(ids, truths, strict=True))
    desk.review()
    desk.label([(id_, "Web") for id_ in ids])
    desk.now += INTERVAL - 1
    assert (desk.review().moves, len(desk.moves)) == (True, 1)
    desk.now += 1
    desk.review()
    assert len(desk.moves) == 2


def test_a_new_calibration_voids_the_labels_of_earlier_decisions():
    desk = Rehearsal()
    ids, _, truths = desk.decide("overconfident", 1000)
    scores, columns = traffic("overconfident").draw(500, seed=1)
    calibration = Temperature.fit(scores, [LEAVES[each] for each in columns], LEAVES).to_data()
    desk.publish(HELD | {"calibration": calibration})
    desk.now += INTERVAL
    desk.label(zip(ids, truths, strict=True))
    assert (desk.review().labels, desk.moves) == (0, [])


def test_it_follows_a_change_of_tree_and_keeps_its_labels():
    desk = Rehearsal(held(per_department=True))
    ids, _, truths = desk.decide("bad hardware", 1500)
    changed = copy.deepcopy(desk.policy.document) | {"aliases": {"Hardware": "Devices"}}
    edges = changed["taxonomy"]["edges"]
    edges |= {"IT": ["Legal", "People", "Software", "Devices"], "Devices": edges.pop("Hardware")}
    desk.publish(changed)
    desk.now += INTERVAL
    desk.label(zip(ids, truths, strict=True))
    desk.review()
    [move] = desk.moves
    assert "Raised the threshold of Devices" in move.note
    assert move.document() | {"thresholds": 0.85} == changed


def test_without_an_audit_sample_it_moves_nothing():
    desk = Rehearsal(HELD | {"audit_rate": 0})
    desk.play("calm", 4500)
    desk.play("foreign", 500)
    assert (desk.review().caution, desk.moves) == (Caution.NO_AUDIT, [])


def test_a_persons_never_is_not_called_out_of_reach_before_labels_say_so():
    review = Rehearsal(held("never")).review()
    assert not review.unreachable
    assert "No threshold holds" not in review.summary()


def test_labels_are_not_called_stopped_before_those_of_new_audits_are_due():
    desk = Rehearsal()
    ids, _, truths = desk.decide("calm", 300)
    desk.now += 1000
    desk.label(zip(ids, truths, strict=True))
    desk.now += 50_000
    desk.decide("calm", 100)
    assert desk.review().caution == Caution.STALE
    desk.now += 2001
    assert desk.review().caution == Caution.LABELS_STOPPED


def test_a_rollback_from_a_slow_clock_is_not_undone_on_the_same_labels():
    desk = Rehearsal()
    ids, _, truths = desk.decide("overconfident", 1000)
    desk.label(zip(ids, truths, strict=True))
    desk.review()
    desk.now -= 500
    desk.publish(HELD)
    desk.now += 500 + INTERVAL
    desk.review()
    assert (desk.thresholds(), len(desk.moves)) == (0.85, 1)


def test_it_says_when_labels_are_too_shallow_for_the_budget():
    def summary(**budget):
        desk = Rehearsal(held(**budget))
        desk.play("calm", 300, label=lambda _, leaf: EDGES["IT"][LEAVES.index(leaf) // 3])
        return desk.review().summary()

    assert "give the budget `error: department`" in summary()
    assert "shallow" not in summary(error="department")


def test_a_department_with_nothing_to_gain_does_not_keep_a_shared_threshold_strict():
    sure = [JudgedChoice(0.999, True, 0, 1, True, False, False)]
    unsure = [JudgedChoice(0.8, True, 1, 1, True, False, False)]
    labelled = [Labelled(key, 1, 1, False, [sure, unsure][key % 2]) for key in range(1000)]
    spans = Spans.none().updated(labelled, descend=False, most=1000)
    groups = [BudgetGroup("Security", [1], 0.02), BudgetGroup("Other", [2], 0.05)]
    situation = Situation(groups, np.full(2, 0.99), np.zeros(2, int), True, move_as_one=True)
    assert [each.threshold for each in advise(spans, situation)[0]] == [0.8, 0.8]
