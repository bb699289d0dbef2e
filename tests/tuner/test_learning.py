"""The tuner under `learn`, on a simulated model that mistakes two classes for each other."""

import copy
from concurrent.futures import Future

import numpy as np
import pytest

from taxoroute.hierarchy import ROOT, Scores
from taxoroute.messages.ids import audited
from taxoroute.policy.calibrations import calibration_of
from tests.tuner.rehearsal import INTERVAL, Rehearsal, held, traffic
from tests.tuning.simulated import LEAVES

LEARNING = held(0.9, learn=True) | {"audit_rate": 0.25}


def truthful(name):
    return name


class Desk(Rehearsal):
    """People label the audit sample, and answer every ticket in triage."""

    def __init__(self, document=LEARNING, swapped=("Printer", "Payroll"), **options):
        super().__init__(document, **options)
        self.swap(*swapped)

    def swap(self, *names):
        pair = [LEAVES.index(name) for name in names]
        self.order = np.array(self.order)
        self.order[pair] = self.order[pair[::-1]]

    def work(self, count, *, answer=truthful, audit=truthful, model="default"):
        for _ in range(count // INTERVAL):
            ids, places, truths = self.decide("clear", INTERVAL, model)
            rows = list(zip(ids, places, truths, audited(ids, 0.25), strict=True))
            blind = [(id_, audit(name)) for id_, _, name, is_audited in rows if is_audited]
            answers = [(id_, answer(name)) for id_, place, name, _ in rows if place == ROOT]
            self.label([each for each in blind if each[1]], source="audit")
            self.label([each for each in answers if each[1]], source="triage")
            self.review()
        return self

    def outcome(self, *, rename=truthful, model="default"):
        """The triage, the error, and by class the share on its own leaf, for new tickets."""
        scores, columns = traffic("clear").draw(4000, seed=10**9)
        nodes = np.array([self.policy.names.find(leaf) for leaf in LEAVES])
        places = self.policy.model(model).decide(Scores(scores[:, self.order], nodes)).place
        names = [rename(LEAVES[column]) for column in columns]
        outcomes = np.array(
            [self.policy.judge.verdict(*e).outcome for e in zip(places, names, strict=True)]
        )
        on_leaf = (outcomes == "correct") & self.policy.tree.is_leaf[places]
        by_class = {name: on_leaf[np.array(names) == name].mean() for name in set(names)}
        return (
            (places == ROOT).mean(),
            (outcomes != "correct").sum() / max((places != ROOT).sum(), 1),
            by_class,
        )

    @property
    def calibration(self):
        return calibration_of(self.policy.document, "default")

    @property
    def lessons(self):
        return [each.note for each in self.moves if "Learned" in each.note]


@pytest.fixture
def taught():
    return Desk().work(3000)


def test_learning_mends_what_thresholds_cannot_and_says_so(taught):
    triage, error, on_leaf = taught.outcome()
    alone = Desk(held(0.9) | {"audit_rate": 0.25}).work(3000)
    assert (alone.calibration, alone.lessons) == (None, [])
    assert triage < 0.25 * alone.outcome()[0]
    assert error < 0.06
    assert min(on_leaf["Printer"], on_leaf["Payroll"]) > 0.5
    assert "'Printer' is often 'Payroll'" in taught.lessons[0]
    learned = taught.review().to_data()["learning"]["learned"]
    assert learned["triage"] == pytest.approx(triage, abs=0.05)
    assert learned["triage_alone"] > 0.5


def test_a_calibration_that_is_no_better_is_seldom_published(taught):
    settled = len(taught.work(2000).lessons)
    assert len(taught.work(5000).lessons) <= settled + 1
    assert not any("forgot" in note for note in taught.lessons)


def test_labels_outside_the_audit_sample_and_triage_teach_nothing():
    noisy, plain = Desk(), Desk().work(2000)
    for _ in range(20):
        ids, places, truths = noisy.decide("clear", INTERVAL)
        rows = list(zip(ids, places, truths, audited(ids, 0.25), strict=True))
        noisy.label([(id_, name) for id_, _, name, blind in rows if blind], source="audit")
        noisy.label([(id_, name) for id_, at, name, _ in rows if at == ROOT], source="triage")
        noisy.label([(id_, "Web") for id_, at, _, blind in rows if at != ROOT and not blind])
        noisy.label([(id_, "Web") for id_ in ids], complaint=True)
        noisy.review()
    assert noisy.policy.id == plain.policy.id


def test_labels_that_come_all_at_once_with_triage_first_show_no_drift():
    desk = Desk(LEARNING | {"audit_rate": 1}, swapped=("Web", "Web"))
    ids, places, truths = desk.decide("overconfident", 3000)
    rows = sorted(zip(places, ids, truths, strict=True))
    desk.label([(id_, name) for _, id_, name in rows], source="audit")
    review = desk.review()
    assert (review.labels, review.drifted_at) == (3000, None)


def test_the_brake_watches_from_the_moment_that_a_calibration_goes_out():
    desk = Desk()
    while not desk.lessons:
        desk.work(INTERVAL)
    desk.work(INTERVAL)
    desk.play("foreign", 500, label=lambda *_: None)
    assert "The scores shifted" in desk.moves[-1].note


def test_a_department_with_few_labels_does_not_keep_the_others_from_learning():
    document = LEARNING | {"budget": LEARNING["budget"] | {"departments": {"Software": 0.002}}}
    assert Desk(document).work(2500).outcome()[2]["Printer"] > 0.5


def test_answers_alone_publish_nothing():
    assert Desk().work(3000, audit=lambda _: None).moves == []


def test_a_tuner_that_has_lost_its_state_goes_on_with_all_its_labels(taught):
    before, policy = taught.review(), taught.policy
    taught.restart()
    after = taught.review()
    assert (after.labels, after.caution, taught.policy) == (before.labels, None, policy)
    assert after.advice[0].error == pytest.approx(before.advice[0].error, abs=0.005)


def test_two_classes_that_swap_later_are_mended_and_only_their_labels_forgotten(taught):
    taught.swap("Web", "Leave")
    _, error, on_leaf = taught.work(2500).outcome()
    assert error < 0.06
    assert min(on_leaf["Web"], on_leaf["Leave"], on_leaf["Printer"]) > 0.5
    assert any("forgot" in note for note in taught.lessons)


def test_after_a_new_model_under_the_old_name_the_old_labels_are_forgotten(taught):
    taught.order = np.roll(taught.order, 4)
    triage, error, _ = taught.work(4000).outcome()
    assert (triage < 0.3, error < 0.06) == (True, True)
    assert taught.calibration["learned"]["labels"] < taught.now * 0.45


@pytest.mark.parametrize("careless", [0.3, 1])
def test_a_careless_reviewer_does_not_break_the_budget(careless):
    random = np.random.default_rng(0)
    desk = Desk().work(
        5000, answer=lambda name: LEAVES[random.integers(9)] if random.random() < careless else name
    )
    assert desk.outcome()[1] < 0.06
    assert desk.review().learning.trust < 0.6


def test_a_wrong_bulk_move_is_set_aside():
    desk, moved = Desk().work(800), iter(range(500))
    desk.work(3000, answer=lambda name: name if next(moved, None) is None else "Hiring")
    triage, error, _ = desk.outcome()
    assert (triage < 0.3, error < 0.06) == (True, True)
    assert "does not bear out, which name 'Hiring'" in desk.review().summary()


def test_answers_that_agree_with_the_audit_are_worth_audit_labels():
    desk = Desk(LEARNING | {"thresholds": 0.999999})
    reviews = [desk.work(INTERVAL).review().learning for _ in range(25)]
    assert max(each.labels_saved for each in reviews) > 50


def test_a_persons_publish_wins_until_there_are_new_labels(taught):
    taught.publish(LEARNING)
    count = len(taught.moves)
    assert (taught.work(600).calibration, len(taught.moves)) == (None, count)
    assert taught.work(2500).calibration["learned"]["labels"] > 1000  # It has kept the old ones.


def test_a_split_leaf_is_learned_though_the_model_has_no_score_for_its_parts(taught):
    document = copy.deepcopy(taught.policy.document)
    document["taxonomy"]["edges"]["Laptop"] = ["Screen", "Battery"]
    taught.publish(document)
    assert taught.review().labels > 600

    def part(name):
        return "Screen" if name == "Laptop" else name

    _, error, on_leaf = taught.work(2500, answer=part, audit=part).outcome(rename=part)
    assert error < 0.06
    assert min(on_leaf["Screen"], on_leaf["Printer"]) > 0.5


def test_a_renamed_leaf_keeps_its_labels(taught):
    document, known = copy.deepcopy(taught.policy.document), taught.review().learning.labels
    document["taxonomy"]["edges"]["People"] = ["Hiring", "Salary", "Leave"]
    taught.publish(document | {"aliases": {"Payroll": "Salary"}})
    assert taught.review().learning.labels == known
    assert taught.work(1500).outcome()[2]["Payroll"] > 0.5


def test_a_class_that_is_out_of_scope_is_learned_to_stay_in_triage():
    def other(name):
        return "spam" if name == "OS" else name

    desk = Desk(LEARNING | {"out_of_scope": ["spam"]}).work(4000, answer=other, audit=other)
    triage, error, _ = desk.outcome(rename=other)
    assert (0.1 < triage < 0.4, error < 0.06) == (True, True)
    assert "'OS' is often out of scope" in desk.lessons[0]


def test_each_model_learns_from_its_own_outputs_and_a_new_kind_starts_again():
    desk = Desk(LEARNING | {"input": {"model": "/model"}, "models": {"v2": {}}})
    document = desk.work(2500, model="v2").policy.document
    assert desk.calibration is None
    assert desk.outcome(model="v2")[2]["Printer"] > 0.5
    assert desk.reviews["v2"].learning.labels > 600
    desk.publish(document | {"models": {"v2": {"kind": "independent"}}})
    desk.review()
    assert desk.reviews["v2"].learning.labels == 0


def test_the_budget_is_held_while_a_fit_takes_its_time():
    desk = Desk(run=lambda _: Future()).work(3000)
    assert (desk.lessons, bool(desk.moves)) == ([], True)
    assert desk.outcome()[0] > 0.5


def test_the_budget_is_held_when_a_fit_fails():
    def failing(_):
        future = Future()
        future.set_exception(MemoryError())
        return future

    desk = Desk(run=failing).work(2000)
    assert (desk.lessons, bool(desk.moves)) == ([], True)
    assert "The last fit failed with MemoryError" in desk.review().summary()
