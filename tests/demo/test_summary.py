from collections import Counter

import pytest

from taxoroute.cli.views.policy_tree import draw
from taxoroute.demo.help_desk import HELD
from taxoroute.demo.summary import DemoStage, Snapshot, lesson, outcome
from taxoroute.evaluation import Ratio
from taxoroute.policy import Policy
from taxoroute.settings import Settings


def stage(name, wrong, judged, moves=0, overruled=False, routed=700, is_learned=True):
    figures = {"routed_error": Ratio(wrong, judged), "coverage": Ratio(routed, 1000)}
    counts = Snapshot(Counter(), Counter(), 0, judged, figures)
    return DemoStage(name, counts, moves, overruled, is_learned)


OVER = stage("drift", 30, 200)


@pytest.mark.parametrize(
    ("stages", "said"),
    [
        ([stage("cautious", 0, 200)], "ended before the drift"),
        ([stage("drift", 9, 50), stage("after", 0, 200, 1)], "Too few were labelled"),
        ([stage("drift", 4, 200), stage("after", 0, 200, 1)], "stayed within"),
        ([OVER], "ended before labels could show more"),
        ([OVER, stage("after", 0, 50, 1)], "ended before labels could show more"),
        ([OVER, stage("after", 11, 200, 1)], "still over, at 5.5%"),
        ([OVER, stage("after", 8, 200)], "4.0%, with the same thresholds"),
        ([OVER, stage("after", 8, 200, 1, overruled=True)], "Someone published a policy"),
    ],
)
def test_it_claims_no_recovery_that_the_figures_do_not_show(stages, said):
    assert said in outcome(stages)
    assert "came back" not in outcome(stages)


@pytest.mark.parametrize(
    ("learned", "said"),
    [
        (stage("learned", 8, 200, routed=900, is_learned=False), "published no calibration"),
        (stage("learned", 8, 200, routed=720), "from 30.0% to 28.0%, which does not show a gain"),
        (stage("learned", 0, 20, routed=900), "does not show a gain"),
        (stage("learned", 12, 200, routed=900), "but the error was over, at 6.0%"),
    ],
)
def test_it_claims_no_gain_by_learning_that_the_figures_do_not_show(learned, said):
    assert said in lesson([stage("after", 8, 200), learned])


def test_policy_show_states_each_budget_and_that_it_is_held():
    budget = HELD.document["budget"] | {"departments": {"Network": 0.01}}
    lines = list(draw(Policy(HELD.document | {"budget": budget}), Settings().topic_plan))
    assert lines[1] == (
        "Model default: node error budget 1% in Network and 5% in the other departments, "
        "held by the tuner"
    )
