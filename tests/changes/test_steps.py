import numpy as np
import pytest

from taxoroute.messages import decide_outputs
from taxoroute.tickets.steps import explain_steps
from tests.changes.help_desk import VPN_IS_DOWN, policy
from tests.support.messages import output, records


def steps(candidate, message):
    [found] = explain_steps(candidate, records([message]))
    return [tuple(step.values()) for step in found]


def test_the_steps_end_with_the_child_that_was_too_low():
    assert steps(policy(), output("t", VPN_IS_DOWN)) == [
        ("Hardware", 0.63, 0.6, True, True),
        ("Network", 0.45, 0.6, False, False),
    ]


def test_a_step_below_max_depth_clears_and_is_not_taken():
    found = steps(policy(max_depth=1), output("t", {"OS": 0.9}))
    assert found[-1] == ("OS", 0.9, 0.6, True, False)


def test_each_model_is_held_to_its_own_thresholds():
    candidate = policy(input={"model": "/model"}, models={"v2": {"thresholds": 0.8}})
    assert steps(candidate, output("t", VPN_IS_DOWN, model="v2")) == [
        ("Hardware", 0.63, 0.8, False, False)
    ]


@pytest.mark.parametrize("rule", ["descend", "climb", "deepest"])
def test_the_steps_taken_are_the_decisions_path_among_rejects_and_mixed_widths(rule):
    random, classes = np.random.default_rng(8), ["Network", "Printer", "OS", "Shop", "Blog", "Web"]
    outputs = []
    for number in range(300):
        listed = random.permutation(classes)[: random.integers(0, 7)].tolist()
        scores = random.dirichlet([0.3] * 6).tolist()
        outputs.append(output(number, dict(zip(listed, scores, strict=False))))
    thresholds = {"default": 0.4, "Software": 0.8}
    candidate = policy(deeper={"Web": ["Shop", "Blog"]}, rule=rule, thresholds=thresholds)

    decided = decide_outputs(candidate, records(outputs))
    found = explain_steps(candidate, records(outputs))

    assert decided.rejects
    for place, confidence, each in zip(decided.place, decided.confidence, found, strict=True):
        taken = [step for step in each if step["taken"]]
        assert [step["node"] for step in taken] == candidate.tree.path(place)[1:]
        assert (taken[-1]["confidence"] if taken else 1) == confidence
        assert len(each) - len(taken) == (not candidate.tree.is_leaf[place])
