"""A Dirichlet calibration on a tree: fitting it, choosing it, and changing the tree under it."""

import gzip

import numpy as np
import pytest
from scipy.special import softmax

from taxoroute.calibration import FOLDS
from taxoroute.calibration.dirichlet import MOST_CLASSES
from taxoroute.errors import PolicyError, TaxorouteError
from taxoroute.evaluation import OUT_OF_SCOPE, Truth
from taxoroute.hierarchy import ROOT, UNKNOWN, Scores
from taxoroute.hierarchy.scores import nodes_of
from taxoroute.policy import Policy
from taxoroute.tuning import Goal, Sample, tune
from taxoroute.tuning.cross_fit import cross_fit
from tests.tuning.simulated import DOCUMENT, EDGES, LEAVES, NODES, POLICY, Traffic

SCORES, LABELS = Traffic().draw(3000, seed=0)
NAMES = np.array(LEAVES)[LABELS]
SWAP = [3, 1, 2, 0, 4, 5, 6, 7, 8]
SURE = np.eye(9) * 0.9991 + 0.0001
"""An output for each class."""
GOAL = Goal(0.05)


def policy_with(edges=None, **keys):
    return Policy(DOCUMENT | {"taxonomy": {"root": "IT", "edges": EDGES | (edges or {})}} | keys)


def sample_of(policy, scores=SCORES, classes=LEAVES, labels=NAMES):
    nodes = nodes_of(list(np.ravel(classes)), policy.names).reshape(np.shape(classes))
    return Sample([Scores(scores, nodes)], [policy.judge.truth(label) for label in labels])


def fitted(policy, sample):
    return cross_fit(policy.model("default"), sample, np.arange(len(sample)) % FOLDS)


def routes(policy, calibrator, scores=SURE, classes=LEAVES):
    model = Policy(policy.document | {"calibration": calibrator.to_data()}).model("default")
    (group,) = sample_of(policy, scores, classes, []).groups
    return list(map(policy.tree.name, model.decide(group).place))


def flat(count, **keys):
    leaves = [f"a leaf with a rather long name {number}" for number in range(count)]
    return Policy({"taxonomy": {"root": "all", "paths": leaves}, "thresholds": 0.5} | keys)


@pytest.fixture(scope="module")
def unswapping():
    return fitted(POLICY, sample_of(POLICY, SCORES[:, SWAP])).calibrator


def test_a_rows_held_out_scores_do_not_know_its_label():
    random = np.random.default_rng(0)
    policy, scores = flat(40), softmax(random.normal(size=(200, 40)), axis=1)
    nodes, labels = policy.tree.leaves, random.integers(40, size=200)
    # Each output stands twice in its fold, and the labels are noise: only memory could help.
    truths = [Truth(int(node)) for node in nodes[labels]] * 2
    _, held_out = fitted(policy, Sample([Scores(scores, nodes)] * 2, truths))
    assert held_out.values[np.arange(200), labels].mean() < 1.2 / 40


def test_coarse_labels_teach_the_department_and_leave_its_leaves_to_the_model():
    departments = np.array(EDGES["IT"])[LABELS // 3]
    calibrator, _ = fitted(POLICY, sample_of(POLICY, SCORES[:, SWAP], labels=departments))
    found = routes(POLICY, calibrator, SURE[:, SWAP])
    assert [found[at] for at in (1, 2, 4, 5, 6)] == [LEAVES[at] for at in (1, 2, 4, 5, 6)]
    assert found[0] in ["Hardware", *EDGES["Hardware"]]
    assert found[3] in ["Software", *EDGES["Software"]]


def test_the_parts_of_a_split_share_its_score_until_labels_tell_them_apart():
    policy = policy_with({"Web": ["Browser", "Server"]}, thresholds=0.7)
    assert routes(policy, fitted(policy, sample_of(policy)).calibrator)[5] == "Web"
    parts = np.where(SCORES[:, 3] > SCORES[:, 4], "Server", "Browser")
    sample = sample_of(policy, labels=np.where(NAMES == "Web", parts, NAMES))
    rows = (NAMES == "Web") & (SCORES[:, 5] > 0.99)
    found = routes(policy, fitted(policy, sample).calibrator, SCORES[rows])
    right, undecided = found == parts[rows], np.equal(found, "Web")
    assert right.mean() > 0.5
    assert (right | undecided).mean() > 0.98


def test_a_score_on_an_inner_node_stays_there():
    classes = [*LEAVES[:8], "People"]
    policy = policy_with({"People": ["Payroll", "Leave"]})
    sample = sample_of(policy, classes=classes, labels=np.array(classes)[LABELS])
    assert routes(policy, fitted(policy, sample).calibrator, classes=classes) == classes


@pytest.mark.parametrize("known", [True, False], ids=["a class", "a class that the tree lacks"])
def test_what_is_out_of_scope_goes_to_triage(known):
    policy = policy_with(None if known else {"People": ["Payroll", "Leave"]}, out_of_scope=["no"])
    sample = sample_of(policy, labels=np.where(NAMES == "Hiring", "no", NAMES))
    assert OUT_OF_SCOPE in sample.truths
    assert routes(policy, fitted(policy, sample).calibrator) == [*LEAVES[:8], "IT"]


def test_top_k_outputs_of_several_widths_and_rows_of_zeros_keep_their_order():
    best = np.argsort(-SCORES[:, SWAP], axis=1)
    scores, classes = np.take_along_axis(SCORES[:, SWAP], best, 1), np.array(LEAVES)[best]
    scores[0] = 0
    parts = [
        sample_of(POLICY, scores[rows, :width], classes[rows, :width], NAMES[rows])
        for rows, width in ((slice(1500), 3), (slice(1500, None), 1))
    ]
    calibrator, held_out = fitted(POLICY, parts[0] + parts[1])
    assert not held_out.values[0].any()
    right = held_out.nodes[held_out.values.argmax(axis=1)] == NODES[LABELS]
    assert right.mean() == pytest.approx((SCORES.argmax(axis=1) == LABELS).mean(), abs=0.01)
    assert routes(POLICY, calibrator, np.array([[0.99], [0]]), ["Database"]) == ["Network", "IT"]


@pytest.mark.parametrize("combiner", ["multiply", "arithmetic", "geometric"])
def test_it_maps_what_a_combiner_gives(combiner):
    def on_every_node(leaves):
        departments = leaves.reshape(-1, 3, 3).sum(axis=2)
        return np.hstack([departments, leaves / departments.repeat(3, axis=1)])

    policy, classes = policy_with(input={"combiner": combiner}), [*EDGES["IT"], *LEAVES]
    sample = sample_of(policy, on_every_node(SCORES[:, SWAP]), classes)
    calibrator, held_out = fitted(policy, sample)
    found = routes(policy, calibrator, on_every_node(SCORES[:, SWAP]), classes)
    places = policy.model("default").for_mapped_scores().decide(held_out).place
    assert (found == NAMES).mean() > 0.7
    assert (np.array(found) == list(map(policy.tree.name, places))).mean() > 0.95


WITHOUT_NETWORK = {"Hardware": ["Printer", "Laptop"]}


@pytest.mark.parametrize(
    ("edges", "aliases", "network", "database"),
    [
        ({}, {}, "Database", "Network"),
        ({"Hardware": ["LAN", "Printer", "Laptop"]}, {"Network": "LAN"}, "Database", "LAN"),
        ({"Hardware": ["LAN", "Printer", "Laptop"]}, {}, "IT", "IT"),
        (WITHOUT_NETWORK, {}, "IT", "IT"),
        (WITHOUT_NETWORK, {"Network": "Database"}, "Database", "Database"),
        (WITHOUT_NETWORK, {"Network": "Hardware"}, "Database", "Hardware"),
        (WITHOUT_NETWORK, {"Network": "IT"}, "Database", "IT"),
        ({"Network": ["Wired", "Wireless"]}, {}, "Database", "Network"),
    ],
    ids=["same", "alias", "renamed", "removed", "merged", "into parent", "into root", "split"],
)
def test_a_change_of_the_tree_misroutes_nothing(unswapping, edges, aliases, network, database):
    found = routes(policy_with(edges, aliases=aliases), unswapping)
    assert found == [network, *LEAVES[1:3], database, *LEAVES[4:]]


def test_a_class_that_the_fit_never_saw_keeps_its_score(unswapping):
    policy = policy_with({"People": [*EDGES["People"], "Pension"]})
    scores = np.column_stack([SURE[:2] * [[0.1], [0.99]], [0.9, 0.01]])
    assert routes(policy, unswapping, scores, [*LEAVES, "Pension"]) == ["Pension", "Printer"]
    top = np.array([[0.9], [0.999]])
    assert routes(policy, unswapping, top, [["Pension"], ["Printer"]]) == ["Pension", "Printer"]
    assert routes(POLICY, unswapping, scores, [*LEAVES, "Pension"]) == ["IT", "Printer"]


def test_auto_takes_it_for_swapped_classes_and_gives_it_more_rows():
    tuning = tune(POLICY, sample_of(POLICY, SCORES[:, SWAP]), GOAL)
    assert (tuning.method, tuning.fitting_rows, tuning.certifying_rows) == ("dirichlet", 1950, 1050)
    assert {text.partition(" (")[0] for text in tuning.corrections[:2]} == {
        "what looked like 'Network' is often 'Database'",
        "what looked like 'Database' is often 'Network'",
    }
    unswapped = tune(POLICY, sample_of(POLICY), GOAL, calibration="temperature")
    assert tuning.after.report["coverage"] > unswapped.after.report["coverage"] - 0.03


def test_the_rows_that_certify_have_no_say_in_the_method_the_split_or_the_weights():
    sample = sample_of(POLICY, SCORES[:, SWAP])
    tuned = tune(POLICY, sample, Goal(0.1))
    truths = list(sample.truths)
    for row in np.flatnonzero(~tuned.memorised)[::30]:
        truths[row] = Truth(int(NODES[8]))
    spoiled = tune(POLICY, Sample(sample.groups, truths), Goal(0.1))
    assert spoiled.policy.spec.calibration == tuned.policy.spec.calibration
    assert spoiled.policy.spec.thresholds > tuned.policy.spec.thresholds


def test_a_department_that_only_the_map_reaches_is_certified_too():
    # The model takes each of the People classes for a mixture of two others.
    scores = SCORES[:, :6] + np.tile(SCORES[:, 6:], 2) / 2
    sample = sample_of(POLICY, scores, LEAVES[:6])
    tuning = tune(POLICY, sample, Goal(0.3, per_department=True), calibration="dirichlet")
    assert tuning.thresholds["People"] < 1


def test_at_the_limit_a_policy_fits_a_record_and_keeps_the_models_opinion():
    policy, random = flat(MOST_CLASSES), np.random.default_rng(0)
    scores, nodes = softmax(random.normal(0, 8, (300, MOST_CLASSES)), axis=1), policy.tree.leaves
    best = nodes[scores.argmax(axis=1)]
    sample = Sample([Scores(scores[:200], nodes)], [Truth(int(node)) for node in best[:200]])
    tuned = Policy(policy.document | {"calibration": fitted(policy, sample).calibrator.to_data()})
    assert len(gzip.compress(tuned.published())) < len(tuned.published()) < 700_000
    assert (tuned.model("default").decide(Scores(scores, nodes)).place == best)[200:].mean() > 0.9


def test_past_the_limit_it_is_refused_or_passed_over():
    policy = flat(MOST_CLASSES + 1)
    nodes = policy.tree.leaves[np.arange(300) % 7]
    sample = Sample([Scores(np.ones((300, 1)), nodes[:, None])], [Truth(int(n)) for n in nodes])
    with pytest.raises(TaxorouteError, match=r"up to 1,000 leaves.* 1,001. Use --calibration auto"):
        tune(policy, sample, GOAL, calibration="dirichlet")
    assert tune(policy, sample, GOAL).method != "dirichlet"
    with pytest.raises(PolicyError, match=r"budget\.learn: .* 1,001\. Remove `learn`"):
        flat(MOST_CLASSES + 1, budget={"max_error": 0.05, "hold": True, "learn": True})


def test_outputs_that_score_nothing_in_the_tree_are_refused():
    sample = Sample([Scores(SCORES[:, :2], np.array([UNKNOWN, ROOT]))], sample_of(POLICY).truths)
    with pytest.raises(TaxorouteError, match="needs outputs that score the taxonomy's classes"):
        fitted(POLICY, sample)
