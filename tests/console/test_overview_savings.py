"""Reviews saved by learning, and the marks of new calibrations, without a broker."""

from itertools import count

import pytest

from taxoroute.console.overview.changes import PolicyChanges, by_kind
from taxoroute.console.overview.figures import read_figures
from taxoroute.console.overview.savings import Saving
from taxoroute.figures.windows import DAY, HOUR
from taxoroute.policy import Policy
from tests.figures.readers import Overview
from tests.scorer.books import DOCUMENT, LIFETIMES, START, fresh_scoring, history_of
from tests.support.learned import calibration, saying
from tests.support.messages import scored

BUDGET = {"max_error": 0.05, "hold": True, "learn": True}
LEARNING = DOCUMENT | {"budget": BUDGET}
IDS = count()


def learned(triage=0.1, **keys):
    return Policy(LEARNING | {"calibration": calibration(triage=triage)} | keys)


def outputs(routed, triaged=0, model="default"):
    leaves = ["Printer"] * routed + ["Web"] * triaged
    return [scored(next(IDS), model, **saying(leaf)) for leaf in leaves]


@pytest.fixture
def overview(tmp_path):
    with fresh_scoring() as scoring:
        scoring.publish(Policy(LEARNING))
        yield Overview(scoring, LIFETIMES, tmp_path)


def saving(overview, period="all", model="default"):
    overview.catch_up()
    return read_figures(overview.ledger, model, overview.ledger.periods[period], ()).saving


def send(overview, messages, policy):
    """The tuner publishes a policy that has a calibration."""
    overview.scoring.history.append(policy.published(), at=1, author="tuner")
    overview.scoring.send(*messages, policy=policy)


@pytest.mark.parametrize(
    ("triaged", "alone", "reviews"),
    [(50, 534, 430), (300, 534, 230), (534, 534, 0), (700, 534, -170), (50, 110, 0)],
)
def test_the_real_triage_lowers_the_estimate_and_never_raises_it(triaged, alone, reviews):
    assert Saving(1000, triaged, 100, alone).reviews == reviews


def test_each_calibration_counts_for_its_own_outputs_once_and_within_the_period(overview):
    send(overview, outputs(50), Policy(LEARNING))
    overview.scoring.wait(2 * HOUR)
    send(overview, outputs(70, 30), learned(triage=0.2))
    overview.scoring.wait(2 * HOUR)
    twice = outputs(190, 10)
    send(overview, twice, learned())
    send(overview, twice, learned())
    assert saving(overview, "1h") == pytest.approx((200, 10, 20, 100))
    assert saving(overview, "24h") == pytest.approx((300, 40, 40, 150))
    overview.scoring.wait(31 * DAY)
    assert saving(overview) == Saving()
    assert overview.ledger.index.rows("SELECT * FROM savings") == []


def test_nothing_is_saved_in_shadow_or_under_another_budget(overview):
    send(overview, outputs(9), learned(shadow=True))
    send(overview, outputs(9), learned(budget=BUDGET | {"max_error": 0.2}))
    trial = {"v2": {"shadow": True, "calibration": calibration()}}
    send(overview, outputs(9, model="v2"), learned(models=trial))
    assert saving(overview) == saving(overview, model="v2") == Saving()


def test_only_a_calibration_that_the_tuner_has_just_learned_is_marked_for_its_model():
    first = LEARNING | {"calibration": calibration(until=1)}
    second = first | {"models": {"default": {"calibration": calibration(until=2)}}}
    history = history_of(Policy(first))  # It is older than the horizon.
    for author, document in [
        ("tuner", first | {"thresholds": 0.7}),
        ("tuner", second),
        ("owner", first),
        ("tuner", first | {"models": {"v2": {"calibration": calibration()}}}),
    ]:
        history.append(Policy(document).published(), at=START, author=author)
    changes = PolicyChanges(history, DAY)
    changes.read_on(START)
    found = changes.since(0)
    assert [set(each.learned) for each in found] == [set(), {"default"}, set(), {"v2"}]
    assert list(map(len, by_kind(found, "default"))) == [1, 2, 1]
