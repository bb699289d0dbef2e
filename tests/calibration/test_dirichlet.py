"""Dirichlet calibration in the library, on simulated outputs."""

import base64
import json

import numpy as np
import pytest
from scipy.special import softmax

from taxoroute.calibration import Dirichlet, Temperature, load_calibrator
from taxoroute.calibration.dirichlet import MOST_CLASSES
from taxoroute.calibration.learned import Learned


def outputs(count, width=6, seed=0, clarity=2.0):
    """Over-confident scores, the true probabilities, and labels drawn from those."""
    random = np.random.default_rng(seed)
    logits = random.normal(0, clarity, (count, width))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return softmax(2 * logits, axis=1), softmax(logits, axis=1), labels


def mixed(scores):
    """Each class's logit takes in most of its neighbour's, which no curve can undo."""
    return softmax(np.log(scores) + 0.7 * np.roll(np.log(scores), 1, axis=1), axis=1)


SCORES, _, LABELS = outputs(3000)
NEW, TRUE, NEW_LABELS = outputs(1000, seed=1)


@pytest.fixture(scope="module")
def calibrator():
    return Dirichlet.fit(mixed(SCORES), LABELS, range(6))


def test_it_undoes_a_mixing_of_the_classes(calibrator):
    scaled = Temperature.fit(mixed(SCORES), LABELS, range(6)).apply(mixed(NEW))
    assert np.abs(calibrator.apply(mixed(NEW)) - TRUE).mean() < np.abs(scaled - TRUE).mean() / 4


def test_with_few_labels_it_is_about_temperature_scaling():
    scores, _, labels = outputs(100, width=40)
    new = outputs(500, width=40, seed=1)[0]
    mapped, scaled = (m.fit(scores, labels, range(40)).apply(new) for m in (Dirichlet, Temperature))
    assert (
        np.abs(mapped - scaled).sum(axis=1).mean() < 0.1 < np.abs(new - scaled).sum(axis=1).mean()
    )


@pytest.mark.parametrize(
    ("each", "swap"), [(3, [1, 0]), (0, [0, 1])], ids=["swapped", "unlabelled"]
)
def test_two_classes_with_next_to_no_labels_go_to_the_right_leaves(each, swap):
    scores, _, labels = outputs(2000, width=30, clarity=8)
    new, _, true = outputs(2000, width=30, clarity=8, seed=1)
    few = [np.flatnonzero(labels == label)[:each] for label in (0, 1)]
    rows, order = np.concatenate([*few, np.flatnonzero(labels > 1)]), [*swap, *range(2, 30)]
    found = Dirichlet.fit(scores[rows][:, order], labels[rows], range(30)).apply(new[:, order])
    right, at_best = (found.argmax(axis=1) == true), (new.argmax(axis=1) == true)
    assert right[true < 2].mean() > 0.9 * at_best[true < 2].mean()


def test_it_learns_a_leaf_that_has_no_score_and_what_is_none_of_these():
    def known(scores):
        """The last two classes show only in what they take from the first two."""
        logs = np.log(scores)
        return softmax(logs[:, :4] - np.pad(logs[:, 4:], [(0, 0), (0, 2)]), axis=1)

    found = Dirichlet.fit(known(SCORES), LABELS, range(4), leaves=range(5)).apply(known(NEW))
    for label, chance in ((4, found[:, 4]), (5, 1 - found.sum(axis=1))):
        assert chance.mean() == pytest.approx(1 / 6, abs=0.03)
        assert chance[label == NEW_LABELS].mean() > 1.5 * chance[label != NEW_LABELS].mean()


def test_it_is_the_same_after_a_trip_through_json_and_after_another_fit(calibrator):
    learned = Learned(labels=3000, until=1, triage=0.1, triage_alone=0.2)
    marked = calibrator.model_copy(update={"learned": learned})
    loaded = load_calibrator(json.loads(json.dumps(marked.to_data())))
    assert np.array_equal(loaded.apply(NEW), marked.apply(NEW))
    assert loaded == marked
    assert Dirichlet.fit(mixed(SCORES), LABELS, range(6)) == calibrator


def test_scores_may_come_in_any_order_and_unlisted_classes_share_what_is_left(calibrator):
    whole = calibrator.apply([[0.025, 0.6, 0.025, 0.3, 0.025, 0.025]])
    shuffled = calibrator.apply([[0.3, 0.025, 0.6, 0.025, 0.025, 0.025]], [3, 0, 1, 5, 4, 2])
    assert shuffled == pytest.approx(whole, rel=1e-4)
    assert calibrator.apply([[0.3, 0.6]], [[3, 1]]) == pytest.approx(whole, rel=1e-4)


def test_it_makes_up_no_opinion(calibrator):
    scores = [[1, 0, 0], [0, 0, 0], [0.009, 0, 0], [0.2, 0, 0.8]]
    sums = calibrator.apply(scores, [0, 1, -1]).sum(axis=1)
    assert sums == pytest.approx([1, 0, 0.01, 0.2], rel=1e-4)
    assert calibrator.apply(np.empty((0, 6))).shape == (0, 6)


@pytest.mark.parametrize(
    ("scores", "labels"),
    [
        ([[0.7, 0.3]], ["a"]),
        ([[1, 0], [0, 1]] * 20, ["a", "b"] * 20),
        ([[0.5, 0.5]] * 10, ["a", "none of these"] * 5),
        ([[0, 0]] * 4, ["a"] * 4),
        ([[1, 1e-300]] * 4, ["a"] * 4),
    ],
    ids=["one row", "always right", "all tied", "all zero", "tiny"],
)
@pytest.mark.filterwarnings("error")
def test_degenerate_samples_give_a_usable_calibrator(scores, labels):
    found = load_calibrator(Dirichlet.fit(scores, labels, "ab").to_data()).apply(
        [[1, 0], [0.6, 0.4]]
    )
    assert (found[:, 0] >= found[:, 1]).all()
    assert ((found > 0) & (found.sum(axis=1, keepdims=True) < 1.001)).all()


def test_damaged_weights_are_refused(calibrator):
    data = calibrator.to_data()
    flipped = bytearray(base64.b64decode(data["weights"]))
    flipped[-10] ^= 1
    for damage in (
        {"weights": base64.b64encode(flipped).decode()},
        {"weights": data["weights"][:-8]},
        {"weights": "naïve"},
        {"weights": ""},
        {"classes": data["classes"][1:]},
        {"out_of_scope": True},
        {"rank": 2},
    ):
        with pytest.raises(ValueError, match=r"weights are damaged.*taxoroute tune"):
            load_calibrator(data | damage)


def test_it_says_what_it_cannot_fit():
    wide = np.eye(2, MOST_CLASSES + 1)
    with pytest.raises(ValueError, match="up to 1,000 classes, and these are 1,001"):
        Dirichlet.fit(wide, [0, 1], range(MOST_CLASSES + 1))
    with pytest.raises(ValueError, match="one label a row"):
        Dirichlet.fit(SCORES, SCORES > 0.5, range(6))
    with pytest.raises(ValueError, match="one entry for each of the 3000 rows"):
        Dirichlet.fit(SCORES, LABELS[1:], range(6), leaves=range(7))
