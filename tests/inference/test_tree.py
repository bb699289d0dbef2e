"""A tree from scores alone."""

from bisect import bisect_left

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import softmax

from taxoroute.hierarchy import ROOT, Scores, decide, roll_up
from taxoroute.inference.tree import propose_tree
from taxoroute.policy import Policy, destinations
from taxoroute.policy.destinations import department_slug
from tests.scorer.books import PLAN
from tests.tuning.held_out import is_wrong, stream

CLASSES = ["card_lost", "cardStolen", "PIN", "loan rate", "loan-term", "Mortgage"]


def scores_with(groups, rows=600):
    """Each output shares its probability among the classes of one group."""
    random, groups = np.random.default_rng(0), np.array(groups)
    return softmax(
        8 * (groups == random.choice(groups, (rows, 1))) + random.normal(size=(rows, len(groups))),
        axis=1,
    )


def policy_of(edges):
    policy = Policy({"taxonomy": {"root": next(iter(edges)), "edges": edges}, "thresholds": 0.5})
    destinations(policy, PLAN)
    return policy


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_classes_that_share_probability_make_a_department_named_by_their_words(form):
    assert propose_tree(form(scores_with([0, 0, 0, 1, 1, 1])), CLASSES, 2) == {
        "All": ["Card and lost", "Loan and rate"],
        "Card and lost": CLASSES[:3],
        "Loan and rate": CLASSES[3:],
    }


def test_where_each_output_has_one_class_the_labels_tell_and_failing_those_the_names():
    scores, classes = np.eye(4), ["card lost", "card stolen", "loan rate", "loan term"]
    by_name, by_label = (propose_tree(scores, classes, 2, each) for each in (None, classes[::-1]))
    assert list(by_name.values())[1] == ["card lost", "card stolen"]
    assert list(by_label.values())[1] == ["card lost", "loan term"]


@pytest.mark.parametrize(("count", "departments"), [(60, 10), (60, 1), (7, 5), (2, None), (3, 9)])
def test_no_department_is_far_over_its_share_and_the_policy_is_valid(count, departments):
    classes = ["all", "department", *map(str, range(count - 2))]
    groups = np.maximum(np.arange(count) - count * 3 // 4, 0)  # Most are alike.
    tree = policy_of(propose_tree(scores_with(groups), classes, departments)).tree
    sizes = np.bincount(tree.department[tree.leaves])[1:]
    assert sorted(map(tree.name, tree.leaves)) == sorted(classes)
    assert len(sizes) == min(departments or 1, count)
    assert sizes.max() <= 2.5 * count / len(sizes)


@pytest.mark.parametrize("model", ["zero-shot", "few-shot"])
def test_on_real_outputs_it_leaves_about_as_little_triage_as_the_tree_that_people_made(
    shared_data, model
):
    own, scores, truths = stream(shared_data / "learning", model)
    classes, labels = (list(map(own.tree.key, each)) for each in (scores.nodes, truths))

    def triage(policy):
        """At an error of 5%, on the outputs that the tree was not proposed from."""
        nodes, true = (np.array(list(map(policy.names.find, each))) for each in (classes, labels))
        rolled_up = roll_up(policy.tree, Scores(scores.values[4000:], nodes))

        def places(threshold):
            return decide(rolled_up, np.full(policy.tree.size, threshold)).place

        def holds(threshold):
            found = places(threshold)
            return is_wrong(policy.tree, found, true[4000:]).sum() <= 0.05 * (found != ROOT).sum()

        grid = np.linspace(0, 1, 1000)
        return (places(grid[bisect_left(grid, True, key=holds)]) == ROOT).mean()

    assert triage(policy_of(propose_tree(scores.values[:4000], classes, 10))) <= 1.1 * triage(own)


@pytest.mark.parametrize("accent", ["É", "E\N{COMBINING ACUTE ACCENT}"])
def test_names_keep_their_acronyms_and_give_topics_that_can_be_read(accent):
    classes = ["DNS", "DNS réseau", f"{accent}cran", "mouse", "Größe"]
    policy = policy_of(propose_tree(scores_with([0, 0, 1, 1, 2]), classes, 3))
    names = list(map(policy.tree.name, policy.tree.children(ROOT)))
    assert names == ["DNS and reseau", "Ecran and mouse", "Grosse"]
    assert all(each.lower().replace(" ", "-") == department_slug(each) for each in names)
