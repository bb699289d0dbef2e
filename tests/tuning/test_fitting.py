"""What `tune` writes into a policy, and when it refuses."""

import re

import numpy as np
import pytest

from taxoroute.calibration import METHODS
from taxoroute.errors import TaxorouteError
from taxoroute.evaluation import OUT_OF_SCOPE, Truth
from taxoroute.hierarchy import ROOT, Scores
from taxoroute.policy import Policy
from taxoroute.tuning import Goal, NotCertifiedError, Sample, tune
from tests.tuning.simulated import DOCUMENT, EDGES, NODES, POLICY, Traffic

TRAFFIC = Traffic()
SAMPLE = TRAFFIC.sample(3000)
UNEVEN = Traffic(noise=(0, 0, 0.3))
GOAL = Goal(0.05)


def quick(document, sample=SAMPLE, goal=GOAL, **options):
    return tune(Policy(DOCUMENT | document), sample, goal, calibration="temperature", **options)


def threshold(policy, name, model="default"):
    return policy.model(model).thresholds[policy.names.find(name)]


def relabelled(sample, truth_of, rows=slice(None)):
    truths = list(sample.truths)
    truths[rows] = map(truth_of, truths[rows])
    return Sample(sample.groups, truths)


def department_of(truth):
    return Truth(int(POLICY.tree.department[truth.node]))


@pytest.mark.parametrize("method", ["none", *METHODS])
def test_every_method_gives_a_policy_near_the_budget_that_expects_its_real_error(method):
    policy = tune(POLICY, TRAFFIC.sample(6000), GOAL, calibration=method).policy
    decisions = policy.model("default").decide(Scores(TRAFFIC.scores, NODES))
    chances = policy.judge.chance_right("default", decisions.confidence[decisions.place != ROOT])
    assert policy.document.get("calibration", {"method": "none"})["method"] == method
    assert 0.035 < TRAFFIC.true_error(policy) < 0.055
    assert 1 - chances.mean() == pytest.approx(TRAFFIC.true_error(policy), abs=0.01)


@pytest.mark.parametrize(("power", "method"), [(1.0, "none"), (3.0, "temperature")])
def test_auto_calibrates_only_a_model_that_needs_it(power, method):
    assert tune(POLICY, Traffic(power).sample(3000), GOAL).method == method


def test_auto_sees_a_bias_that_no_temperature_can_mend():
    ((scores, _),) = SAMPLE.groups
    biased = scores * [1000, 1, 1, 0.001, 1, 1, 1, 1, 1]
    biased /= biased.sum(axis=1, keepdims=True)
    sample = Sample([Scores(np.tile(biased, (3, 1)), NODES)], list(SAMPLE.truths) * 3)
    assert tune(POLICY, sample, GOAL).method not in ("none", "temperature")


def test_the_labels_that_certify_have_no_say_in_the_calibrator():
    positions = Sample([Scores(np.arange(3000.0)[:, None], NODES[:1])], SAMPLE.truths)
    _, certifying = positions.split(0.3, np.random.default_rng(0))
    truths = list(SAMPLE.truths)
    for row in certifying.groups[0].values[:40, 0].astype(int):
        truths[row] = Truth(int(NODES[0]))
    tuned, spoiled = (tune(POLICY, Sample(SAMPLE.groups, t), GOAL) for t in (SAMPLE.truths, truths))
    assert (tuned.fitting_rows, tuned.certifying_rows) == (900, 2100)
    assert spoiled.policy.spec.calibration == tuned.policy.spec.calibration
    assert spoiled.policy.spec.thresholds > tuned.policy.spec.thresholds


def test_the_seed_fixes_the_result():
    assert quick({}, seed=1).policy.id == quick({}, seed=1).policy.id != quick({}, seed=2).policy.id


def test_tuning_again_starts_from_the_raw_scores_and_can_drop_the_calibration():
    once = quick({})
    assert quick(once.policy.document).policy.id == once.policy.id
    assert "calibration" not in tune(once.policy, SAMPLE, GOAL, calibration="none").policy.document


def test_stricter_thresholds_of_the_owner_stay_and_looser_ones_go():
    tuning = quick({"thresholds": {"default": 0.999, "database": 0.99, "Web": 0.1}})
    chosen = tuning.thresholds["Software"]
    assert tuning.policy.spec.thresholds == {"default": chosen, "Database": 0.99}
    assert (tuning.kept, tuning.raised) == ({"Database": 0.99}, {"Web": 0.1})
    assert 0.1 < chosen < 0.99


def test_per_department_tightens_only_the_department_that_needs_it():
    sample = UNEVEN.sample(9000)
    together = quick({}, sample, Goal(0.1))
    apart = quick({}, sample, Goal(0.1, per_department=True)).policy
    assert together.after.worst_department == "People"
    assert UNEVEN.true_error(together.policy, "People") > 0.15
    assert max(UNEVEN.true_error(apart, department) for department in EDGES["IT"]) < 0.1
    assert threshold(apart, "Payroll") == threshold(apart, "People") > threshold(apart, "Network")


def test_tune_does_not_take_its_own_department_thresholds_for_the_owners():
    owners = {"thresholds": {"default": 0.5, "OS": 0.995}}
    strict = quick(owners, goal=Goal(0.04, per_department=True))
    assert len(set(strict.thresholds.values())) > 1
    loose = Goal(0.1, per_department=True)
    again = quick(strict.policy.document, goal=loose)
    assert again.policy.id == quick(owners, goal=loose).policy.id
    assert again.kept == {"OS": 0.995}


@pytest.mark.parametrize(
    "document",
    [
        {"rule": "deepest"},
        {"taxonomy": {"root": "IT", "dag": True, "edges": EDGES | {"Hiring": ["Laptop"]}}},
    ],
)
def test_departments_that_can_take_each_others_tickets_share_one_threshold(document):
    tuning = quick(document, goal=Goal(0.08, per_department=True))
    assert len(set(tuning.thresholds.values())) == 1
    assert tuning.after.worst_error.value < 0.08


def test_a_department_that_the_model_never_scores_does_not_block_the_others():
    ((scores, _),) = SAMPLE.groups
    known = Sample([Scores(scores[:, :6], NODES[:6])], SAMPLE.truths)
    thresholds = quick({}, known, Goal(0.1, per_department=True)).thresholds
    assert thresholds["People"] == 1 > max(thresholds["Hardware"], thresholds["Software"])


def test_department_labels_certify_department_error_but_never_node_error():
    sample = relabelled(TRAFFIC.sample(6000), department_of)
    with pytest.raises(TaxorouteError, match="--error department"):
        tune(POLICY, sample, GOAL)
    tuning = tune(POLICY, sample, Goal(0.02, error="department"))
    assert tuning.policy.spec.calibration["temperature"] == pytest.approx(2, abs=0.25)
    assert 0.01 < TRAFFIC.true_error(tuning.policy, error="department") < 0.022
    assert "reliability" not in tuning.policy.document
    with pytest.raises(TaxorouteError, match="beta calibration needs labels that name"):
        tune(POLICY, sample, Goal(0.02, error="department"), calibration="beta")


def test_department_labels_do_not_make_up_for_too_few_leaf_labels():
    with pytest.raises(NotCertifiedError):
        quick({}, relabelled(SAMPLE, department_of, slice(40, None)))


def test_department_labels_are_enough_where_no_decision_goes_deeper():
    tuning = quick({"max_depth": 1}, relabelled(SAMPLE, department_of))
    assert TRAFFIC.true_error(tuning.policy) < 0.055


def test_out_of_scope_labels_count_as_mistakes():
    with pytest.raises(NotCertifiedError, match="more labels will not help"):
        quick({}, relabelled(SAMPLE, lambda _: OUT_OF_SCOPE, slice(900)))


def test_the_number_of_labels_that_a_refusal_asks_for_is_usually_enough_and_not_lavish():
    def labels_asked_for(rows, seed):
        try:
            quick({}, TRAFFIC.sample(rows, seed), Goal(0.02))
        except NotCertifiedError as error:
            return int(re.search(r"about ([\d,]+) labels in all", str(error))[1].replace(",", ""))
        return None

    asked = dict(enumerate((labels_asked_for(150, seed) for seed in range(10)), start=10))
    assert sum(labels_asked_for(rows, seed) is None for seed, rows in asked.items()) >= 9
    assert sum(labels_asked_for(rows // 10, seed) is None for seed, rows in asked.items()) <= 3


def test_a_refusal_names_only_the_departments_that_fall_short():
    hopeless = Truth(int(NODES[0]))
    people = POLICY.names.find("People")
    sample = relabelled(SAMPLE, lambda t: hopeless if department_of(t).node == people else t)
    with pytest.raises(NotCertifiedError) as refusal:
        quick({}, sample, Goal(0.1, per_department=True))
    assert list(refusal.value.shortfalls) == ["People"]


@pytest.mark.parametrize("rows", [1, 2, 3, 31])
def test_a_tiny_sample_is_refused_in_words(rows):
    with pytest.raises(TaxorouteError, match="certify"):
        tune(POLICY, TRAFFIC.sample(rows), GOAL)


@pytest.mark.parametrize(("tuned", "other"), [("v2", "default"), ("default", "v2")])
def test_tuning_one_model_leaves_the_others_as_they_were(tuned, other):
    document = {"input": {"model": "/model"}, "models": {"v2": {"shadow": True}}}
    policy = quick(document, model=tuned).policy
    assert threshold(policy, "Web", tuned) > 0.5 == threshold(policy, "Web", other)
    assert policy.model(tuned).calibrator is not None
    assert policy.model(other).calibrator is None
    assert policy.model("v2").shadow


def test_a_leaf_that_was_split_is_still_calibrated_from_the_new_labels():
    split = {"root": "IT", "edges": EDGES | {"Web": ["Browser", "Server"]}}
    policy = Policy(DOCUMENT | {"taxonomy": split})
    web, browser = Truth(policy.names.find("Web")), Truth(policy.names.find("Browser"))
    sample = relabelled(SAMPLE, lambda truth: browser if truth == web else truth)
    tuned, whole = (
        tune(p, s, GOAL, calibration="beta") for p, s in [(policy, sample), (POLICY, SAMPLE)]
    )
    assert tuned.policy.spec.calibration == whole.policy.spec.calibration


def test_scores_on_every_node_are_calibrated_one_by_one_and_then_combined():
    ((leaves, _),) = TRAFFIC.sample(6000).groups
    departments = leaves.reshape(-1, 3, 3).sum(axis=2)
    local = np.hstack([departments, leaves / departments.repeat(3, axis=1)])
    sample = Sample([Scores(local, np.arange(1, 13))], TRAFFIC.sample(6000).truths)
    tuning = tune(Policy(DOCUMENT | {"input": {"combiner": "multiply"}}), sample, GOAL)
    assert tuning.method != "none"
    assert tuning.after.report["routed_error"] < 0.05 < tuning.before.report["routed_error"]
    assert tuning.after.report["coverage"] > 0.7
