"""The forecast of how soon a doubled error shows, beside the controller on simulated labels."""

from statistics import median

import numpy as np
import pytest

from taxoroute.policy.budgets import BudgetGroup
from taxoroute.tuning.holding.controller import Situation, advise, labels_remembered
from taxoroute.tuning.holding.evidence import JudgedChoice, Labelled, Spans
from taxoroute.tuning.holding.reaction import reaction_to_doubling

HORIZON = 30


def one_budget(max_error):
    return [BudgetGroup("(all)", [1], max_error)]


def days_until_it_tightens(daily, max_error, seed):
    """A calibrated model, whose errors double once the tuner has settled on a full window."""
    random, groups = np.random.default_rng(seed), one_budget(max_error)
    window = min(daily * HORIZON, labels_remembered(groups))
    spans, sent, threshold = Spans.none(), 0, 0.5

    def review(count, factor):
        nonlocal spans, sent
        uncertainties = np.minimum(random.exponential(1.5 * max_error, count), 0.45)
        wrong = random.random(count) < factor * uncertainties
        labelled = [
            Labelled(
                key,
                key,
                key,
                False,
                [JudgedChoice(1 - uncertainty, True, 0, 1, True, mistake, False)],
            )
            for key, (uncertainty, mistake) in enumerate(
                zip(uncertainties, wrong, strict=True), sent + 1
            )
        ]
        spans, sent = spans.updated(labelled, descend=True, most=window), sent + count
        situation = Situation(groups, np.array([threshold]), np.zeros(1, int), True)
        return advise(spans, situation)[0][0].threshold

    for _ in range(8):
        threshold = review(window // 2, 1)
    start = sent
    while sent - start < window and (wanted := review(30, 2)) <= threshold:
        threshold = wanted
    return (sent - start) / daily


@pytest.mark.parametrize(("daily", "max_error"), [(30, 0.03), (50, 0.1)])
def test_the_forecast_is_near_the_median_of_the_controller(daily, max_error):
    forecast = reaction_to_doubling(daily, 0.1, HORIZON, one_budget(max_error), [0.85])
    simulated = median(days_until_it_tightens(daily, max_error, seed) for seed in range(40))
    assert 2 / 3 < simulated / forecast.days < 3 / 2


def test_the_rate_that_is_offered_halves_the_wait_and_none_is_offered_beyond_all():
    def forecast(rate):
        return reaction_to_doubling(300 * rate, rate, HORIZON, one_budget(0.03), [0.85])

    now = forecast(0.1)
    assert forecast(now.halving_rate).days < now.days / 2 < forecast(0.9 * now.halving_rate).days
    assert forecast(0.7).halving_rate is None
    assert forecast(0.01).days is None
    assert forecast(forecast(0.01).halving_rate).days < HORIZON


def test_the_slowest_budget_with_traffic_is_the_one_forecast():
    groups = [BudgetGroup(name, [at], 0.05) for at, name in enumerate("ABC", 1)]
    assert reaction_to_doubling(100, 0.1, HORIZON, groups, [0.8, 0.1, 0]).group.name == "B"
    assert reaction_to_doubling(0, 0.1, HORIZON, groups, [0.8, 0.1, 0])[1:] == (None, None)
    assert reaction_to_doubling(100, 0.1, HORIZON, groups, [0, 0, 0]) is None
