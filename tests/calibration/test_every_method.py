"""What the methods promise that calibrate score by score."""

import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import softmax

from taxoroute.calibration import (
    METHODS,
    Beta,
    CrossVennAbersEnsemble,
    Examples,
    Isotonic,
    Temperature,
    load_calibrator,
)
from taxoroute.policy import Policy

CLASSES = list("abcde")


def outputs(count, width=5, power=2.0, seed=0):
    """Over-confident scores, the true probabilities, and labels drawn from those."""
    random = np.random.default_rng(seed)
    logits = random.normal(0, 2, (count, width))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return softmax(power * logits, axis=1), softmax(logits, axis=1), labels


@pytest.fixture(scope="module", params=[name for name in METHODS if name != "dirichlet"])
def method(request):
    return METHODS[request.param]


@pytest.fixture(scope="module")
def calibrator(method):
    scores, _, labels = outputs(2000)
    return method.fit(scores, np.array(CLASSES)[labels], CLASSES)


def test_it_comes_nearer_to_the_true_probabilities(calibrator):
    scores, true, _ = outputs(2000, seed=1)
    assert np.abs(calibrator.apply(scores) - true).mean() < np.abs(scores - true).mean() / 2.5


def test_it_is_the_same_after_a_trip_through_json(calibrator):
    scores, *_ = outputs(200, seed=1)
    loaded = load_calibrator(json.loads(json.dumps(calibrator.to_data())))
    assert np.array_equal(loaded.apply(scores), calibrator.apply(scores))
    assert loaded == calibrator


def test_each_row_keeps_its_sum_up_to_one(calibrator):
    scores = [[0.3, 0.1], [0.9, 0.14], [0, 0], [1e-200, 0]]
    sums = calibrator.apply(scores, [1, 3]).sum(axis=1)
    assert sums == pytest.approx([0.4, 1, 0, 1e-200], rel=1e-9, abs=0)


@pytest.mark.parametrize("normalise", [True, False])
def test_exact_zero_and_one_leave_every_class_possible(calibrator, normalise):
    scores = [[1, 0, 0, 0, 0], [0, 0, 1.04, 0, 0], [0, 0, 0, 1e-300, 1]]
    found = calibrator.apply(scores, normalise=normalise)
    assert ((found > 0) & (found <= 1)).all()
    assert found.argmax(axis=1).tolist() == [0, 2, 4]


def test_a_score_follows_its_class_to_any_column(calibrator):
    scores, *_ = outputs(50, seed=1)
    columns = np.random.default_rng(0).permuted(np.tile(np.arange(5), (50, 1)), axis=1)
    found = calibrator.apply(np.take_along_axis(scores, columns, 1), columns)
    assert found == pytest.approx(np.take_along_axis(calibrator.apply(scores), columns, 1))


def test_an_empty_batch_gives_an_empty_result(calibrator):
    assert calibrator.apply(np.empty((0, 5))).shape == (0, 5)


def test_rare_unseen_and_added_classes_are_calibrated_alike_and_ties_stay(method):
    scores, _, labels = outputs(400)
    keep = (labels < 3) | (np.cumsum(labels == 3) == 1) & (labels == 3)
    calibrator = method.fit(scores[keep], labels[keep], range(5))
    (found,) = calibrator.apply([[0.3, 0.3, 0.3, 0.01]], [3, 4, -1, 0])
    assert found[0] == found[1] == found[2] > found[3] > 0


def test_a_class_with_enough_examples_has_its_own_bias_mended():
    _, true, labels = outputs(5000)
    biased = true * [5, 1, 1, 1, 1]
    biased /= biased.sum(axis=1, keepdims=True)
    own = Beta.fit(biased, labels, range(5)).apply(biased, normalise=False)
    shared = Beta.fit(biased, labels, range(5), min_examples=5000).apply(biased, normalise=False)
    assert abs(own[:, 0].mean() - 0.2) < 0.02 < abs(shared[:, 0].mean() - 0.2)


@pytest.mark.parametrize(
    ("scores", "labels"),
    [
        ([[0.7, 0.3]], ["a"]),
        ([[1, 0], [0, 1]] * 20, ["a", "b"] * 20),
        ([[1, 0], [0, 1]] * 20, ["b", "a"] * 20),
        ([[0.5, 0.5]] * 10, ["a", "none of these"] * 5),
        ([[0, 0]] * 4, ["a"] * 4),
    ],
    ids=["one row", "always right", "always wrong", "all tied", "all zero"],
)
def test_degenerate_samples_give_a_usable_calibrator(method, scores, labels):
    calibrator = load_calibrator(method.fit(scores, labels, "ab").to_data())
    found = calibrator.apply([[1, 0], [0.6, 0.4]])
    assert (found[:, 0] >= found[:, 1]).all()
    assert (found > 0).all()
    assert found.sum(axis=1) == pytest.approx(1)


def test_it_fits_on_top_k_outputs_that_may_miss_the_label(method):
    scores, true, labels = outputs(3000, width=8)
    columns = np.argsort(-scores, axis=1)[:, :3]
    top, true = np.take_along_axis(scores, columns, 1), np.take_along_axis(true, columns, 1)
    hits, rows = columns == labels[:, None], np.arange(3000).repeat(3)
    examples = Examples(tuple("abcdefgh"), rows, columns.ravel(), top.ravel(), hits.ravel())
    found = method.fit_examples(examples).apply(top, columns)
    assert found.sum(axis=1) == pytest.approx(top.sum(axis=1))
    assert np.abs(found - true)[:, 0].mean() < 0.7 * np.abs(top - true)[:, 0].mean()


@pytest.mark.parametrize("method", [Temperature, Beta])
def test_the_floor_is_fitted_so_that_a_zero_gets_its_real_chance(method):
    _, true, labels = outputs(6000, width=10)
    votes = np.random.default_rng(0).multinomial(20, true) / 20
    found = method.fit(votes, labels, range(10)).apply(votes)
    assert found[votes == 0].mean() == pytest.approx(true[votes == 0].mean(), rel=0.25)


def test_a_policy_of_150_leaves_fits_in_a_record_with_a_curve_for_each(method):
    # 127 distinct scores a class, at full precision, is the most that Venn-Abers stores.
    leaves = [f"a class with a rather long name {number}" for number in range(150)]
    random = np.random.default_rng(0)
    scores = random.random((127, 150)).repeat(4, axis=0)
    calibrator = method.fit(scores, random.random(scores.shape) < scores, leaves)
    taxonomy = {"root": "root", "edges": {"root": leaves}}
    policy = Policy({"taxonomy": taxonomy, "thresholds": 0.5, "calibration": calibrator.to_data()})
    assert method is Temperature or len(calibrator.own) == 150
    assert len(policy.published()) < 900_000


def test_an_isotonic_curve_stays_small_however_many_steps_the_data_has():
    scores = (np.arange(200) / 200).repeat(200)
    hits = np.tile(np.arange(200) / 200, 200) < scores
    calibrator = Isotonic.fit(scores[:, None], hits[:, None], ["a"])
    assert len(calibrator.shared.scores) <= 160
    assert calibrator.apply(scores[:, None], normalise=False)[:, 0] == pytest.approx(
        scores, abs=0.01
    )


def test_loading_and_applying_need_no_scipy():
    scores, _, labels = outputs(50)
    fitted = [method.fit(scores, labels, range(5)).to_data() for method in METHODS.values()]
    program = (
        "import json, sys; from taxoroute.calibration import load_calibrator\n"
        "for data in json.load(sys.stdin): load_calibrator(data).apply([[0.2] * 5])\n"
        "assert 'scipy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], input=json.dumps(fitted), text=True, check=True)


LINE = {"scores": [0, 1], "chances": [0.1, 0.9]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"method": "magic"}, "method: 'magic' is not one of temperature, platt"),
        ({"method": "temperature", "temperature": 0, "floor": 0.01}, "temperature: .* greater"),
        ({"method": "temperature", "temperature": float("nan"), "floor": 0.01}, "temperature: "),
        ({"method": "beta", "shared": {"a": 1, "b": 1, "c": 0}}, "shared.floor: Field required"),
        ({"method": "isotonic", "shared": LINE | {"scores": [1, 0]}}, "shared: scores must rise"),
        ({"method": "isotonic", "shared": LINE | {"chances": [0, 1]}}, "shared.chances.0: "),
        ({"method": "isotonic", "shared": LINE, "own": {"z": LINE}}, "'z', which is not in"),
        ({"method": "isotonic", "shared": LINE, "own": {"a": LINE | {"x": 1}}}, "own.a.x: "),
        ({"method": "isotonic", "shared": LINE, "classes": ["a", "a"]}, "classes: .* twice"),
        ({"method": "venn-abers", "shared": LINE}, "shared: chances must have 5 entries"),
    ],
)
def test_damaged_data_is_refused_with_its_place(data, message):
    with pytest.raises(ValueError, match=message):
        load_calibrator({"classes": ["a"]} | data)


@pytest.mark.parametrize(
    ("scores", "labels", "message"),
    [
        ([[0.5, 0.3, 0.2]], ["a"], "one column for each of the 2 classes"),
        ([[0.5, 0.5]], ["a", "b"], "one entry for each of the 1 rows"),
        ([[0.5, 0.5]], [0], "give labels as class names"),
        ([[2.5, -1]], ["a"], "must be probabilities"),
        ([[np.nan, 0.5]], ["a"], "must be probabilities"),
        (np.empty((0, 2)), [], "at least one labelled output"),
    ],
)
def test_fitting_refuses_what_cannot_be_labelled_probabilities(scores, labels, message):
    with pytest.raises(ValueError, match=message):
        Beta.fit(scores, labels, ["a", "b"])


def test_an_ensemble_of_fold_models_comes_nearer_to_the_true_probabilities():
    powers = (1.8, 2.0, 2.5)
    folds = [outputs(1000, power=power, seed=seed)[::2] for seed, power in enumerate(powers, 2)]
    new, true = [outputs(500, power=power)[0] for power in powers], outputs(500)[1]
    found = CrossVennAbersEnsemble(folds, range(5)).apply(new)
    assert found.sum(axis=1) == pytest.approx(1)
    assert np.abs(found - true).mean() < np.abs(new[0] - true).mean() / 2
