"""Where a model's calibration is kept, and whose a tuner may change."""

import pytest

from taxoroute.policy import Policy
from taxoroute.policy.calibrations import calibration_of, learning_models, with_calibration
from taxoroute.policy.history import History
from tests.changes.help_desk import PLAN, document

HOLD = {"max_error": 0.05, "hold": True}
LEARN = HOLD | {"learn": True}
LINE = {"confidence": [0, 1], "correct": [0.25, 0.75]}
NAMED = {"input": {"model": "/model"}}


def cooled(temperature):
    return {"method": "temperature", "classes": ["Web"], "temperature": temperature, "floor": 1e-6}


@pytest.mark.parametrize("series", ["default", "v2"])
@pytest.mark.parametrize("top", [{}, {"calibration": cooled(3), "reliability": LINE}])
@pytest.mark.parametrize("own", [{}, {"calibration": cooled(4)}, {"reliability": None}])
def test_a_calibration_is_put_where_the_policy_finds_it_and_reaches_no_other_model(
    series, top, own
):
    before = document(**NAMED, **top, models={"default": own, "v2": own})
    other = "v2" if series == "default" else "default"

    after = with_calibration(before, series, cooled(2), LINE)

    policy = Policy(after)
    assert calibration_of(after, series) == cooled(2)
    assert policy.model(series).calibrator.temperature == 2
    assert policy.judge.chance_right(series, [1.0]) == [0.75]
    assert calibration_of(after, other) == calibration_of(before, other)
    assert calibration_of(before, series) != cooled(2)
    assert Policy(with_calibration(after, series, None, None)).model(series).calibrator is None


@pytest.mark.parametrize(
    ("keys", "learners"),
    [
        ({"budget": HOLD, "models": {"v2": {}}}, []),
        ({"budget": LEARN, "models": {"v2": {}}}, ["default", "v2"]),
        ({"budget": LEARN, "models": {"v2": {"budget": HOLD}}}, ["default"]),
        ({"budget": HOLD, "models": {"v2": {"budget": LEARN}}}, ["v2"]),
        ({"budget": LEARN, "models": {"v2": {}, "default": {"budget": HOLD}}}, []),
    ],
)
@pytest.mark.parametrize("series", ["default", "v2"])
def test_a_new_calibration_is_the_tuners_only_where_the_budget_says_learn(keys, learners, series):
    persons = Policy(document(**NAMED, **keys))
    history = History(PLAN)
    history.append(persons.published(), 1, "ada")
    learned = with_calibration(persons.document, series, cooled(2), LINE) | {"thresholds": 0.3}
    history.append(Policy(learned).published(), 2, "tuner")

    assert learning_models(persons.document) == learners
    assert persons.model(series).learns == (series in learners)
    assert history.persons_version.author == ("ada" if series in learners else "tuner")
