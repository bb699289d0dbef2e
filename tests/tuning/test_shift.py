"""Finding where traffic changed, in simulated traffic."""

import numpy as np
import pytest

from taxoroute.cli.tune_checks import since_flag
from taxoroute.policy import Policy
from taxoroute.settings import parse_duration
from taxoroute.tuning import Goal
from taxoroute.tuning.shift import Shift, last_shift
from tests.tuning.simulated import DOCUMENT, Traffic

MODEL = Policy(DOCUMENT | {"thresholds": 0.85}).model("default")
CALM, OVERCONFIDENT, TIMID = (Traffic(power, size=5000) for power in (1, 6, 0.2))
HOUR = 3_600_000


def shift_in(*parts, seed=0, timestamps=None):
    first, *rest = (each.sample(count, 9 * seed + n) for n, (each, count) in enumerate(parts))
    sample = sum(rest, first)
    times = np.arange(len(sample)) if timestamps is None else timestamps
    return last_shift(MODEL, sample, times, Goal(0.05))


@pytest.mark.parametrize("rows", [1, 2, 50, 1500])
def test_steady_traffic_seldom_shows_a_shift(rows):
    assert sum(shift_in((CALM, rows), seed=seed) is not None for seed in range(100)) <= 2


@pytest.mark.parametrize(
    "parts",
    [
        [(CALM, 2000), (OVERCONFIDENT, 1000)],
        [(OVERCONFIDENT, 1000), (CALM, 2000)],
        [(CALM, 1500), (OVERCONFIDENT, 700), (CALM, 1500)],
        [(OVERCONFIDENT, 800), (CALM, 1500), (OVERCONFIDENT, 800)],
        [(CALM, 1000), (TIMID, 300)],
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_the_last_change_is_placed_at_or_soon_after_its_time(parts, seed):
    change = sum(count for _, count in parts[:-1])
    assert change - 10 <= shift_in(*parts, seed=seed).since <= change + 200


def test_rows_are_compared_by_their_time_and_not_by_their_order():
    parts = (CALM, 1000), (OVERCONFIDENT, 1000)
    shift = shift_in(*parts, timestamps=np.repeat([9, 2], 1000))
    assert (shift.until, shift.since, shift.rows_since) == (2, 9, 1000)
    assert shift.earlier > shift.later + 0.2
    assert shift_in(*parts, timestamps=np.zeros(2000, int)) is None


@pytest.mark.parametrize(
    ("until", "since", "newest", "flag"),
    [
        (120, 48, 48, "3d"),
        (60.3, 60.2, 24, "60h"),
        (25.7, 25.6, 24, "1539m"),
        (2e-4, 0, 0, "0.36s"),
    ],
)
def test_the_offered_since_is_round_and_loses_little(until, since, newest, flag):
    now = 1000 * HOUR
    until, since, newest = (now - round(hours * HOUR) for hours in (until, since, newest))
    assert since_flag(Shift("", 0, 0, until, since, 1, 0), newest, now) == flag
    assert now - parse_duration(flag).total_seconds() * 1000 > until


def test_an_incident_in_one_department_is_seen_where_that_has_a_budget_of_its_own():
    noisy = Traffic(1, noise=(0, 0, 0.12), size=5000)
    sample, times = CALM.sample(4000) + noisy.sample(4000, seed=1), np.arange(8000)
    assert last_shift(MODEL, sample, times, Goal(0.1)) is None
    shift = last_shift(MODEL, sample, times, Goal(0.1, departments={"People": 0.04}))
    assert shift.figure.endswith("in People")
    assert 3900 < shift.since < 5000


def test_many_budgets_add_few_false_alarms():
    goal, times = Goal(0.05, per_department=True), np.arange(1500)
    found = [last_shift(MODEL, CALM.sample(1500, seed), times, goal) for seed in range(100)]
    assert len(list(filter(None, found))) <= 2


def test_rows_whose_labels_the_model_has_learned_are_left_out():
    sample = CALM.sample(3000, 0) + OVERCONFIDENT.sample(3000, 1)
    times = np.arange(6000)
    assert last_shift(MODEL, sample, times, Goal(0.05), fair=times < 3000) is None
    found = last_shift(MODEL, sample, times, Goal(0.05), fair=times % 3 == 0)
    assert found.rows_since == pytest.approx(3000, abs=300)
