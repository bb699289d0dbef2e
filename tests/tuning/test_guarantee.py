"""The promise of `tune`, against a simulator whose true error is known."""

import numpy as np
import pytest

from taxoroute.evaluation import Truth
from taxoroute.hierarchy import Scores
from taxoroute.policy import Policy
from taxoroute.tuning import Goal, NotCertifiedError, Sample, tune
from taxoroute.tuning.learn_then_test import loosest_certified
from taxoroute.tuning.trial import Counts
from tests.tuning.simulated import DOCUMENT, EDGES, NODES, POLICY, Traffic


def tuned_policies(traffic, goal, draws, rows):
    for seed in range(draws):
        try:
            yield tune(POLICY, traffic.sample(rows, seed), goal, calibration="temperature").policy
        except NotCertifiedError:
            continue


def test_over_200_draws_the_budget_is_missed_about_as_rarely_as_promised():
    traffic = Traffic(size=5000)
    policies = tuned_policies(traffic, Goal(0.05, confidence=0.9), draws=200, rows=1000)
    errors = np.array([traffic.true_error(policy) for policy in policies])
    assert (errors > 0.05).sum() <= 30
    # Refusing, or routing next to nothing, would keep any budget.
    assert len(errors) >= 195
    assert np.median(errors) > 0.03


def test_it_holds_where_auto_takes_a_dirichlet_calibration_and_moves_the_split():
    traffic = Traffic(size=5000)
    traffic.scores = traffic.scores[:, [3, 1, 2, 0, 4, 5, 6, 7, 8]]
    goal = Goal(0.1, confidence=0.8)
    tunings = [tune(POLICY, traffic.sample(500, seed), goal) for seed in range(30)]
    errors = np.array([traffic.true_error(each.policy) for each in tunings])
    assert sum(each.method == "dirichlet" and each.fitting_rows > 150 for each in tunings) >= 25
    assert (errors > 0.1).sum() <= 9
    assert np.median(errors) > 0.06


@pytest.mark.parametrize("rule", ["descend", "deepest"])
def test_all_the_budgets_that_are_claimed_hold_together_about_as_often_as_promised(rule):
    traffic, policy = Traffic(size=5000), Policy(DOCUMENT | {"rule": rule})
    budgets = {"Hardware": 0.06, "Software": 0.08, "People": 0.1}
    goal = Goal(0.1, confidence=0.8, departments={"Hardware": 0.06, "Software": 0.08})
    worst = []
    for seed in range(40):
        tuning = tune(policy, traffic.sample(1500, seed), goal, calibration="none")
        claimed = budgets.keys() - map(policy.tree.name, tuning.leaning)
        worst.append(max(traffic.true_error(tuning.policy, d) / budgets[d] for d in claimed))
    assert sum(share > 1 for share in worst) <= 8
    assert np.median(worst) > 0.5


def test_the_risk_is_shared_out_between_groups_and_not_between_departments():
    columns = np.arange(243) % 9
    sample = Sample([Scores(np.eye(9)[columns], NODES)], [Truth(int(n)) for n in NODES[columns]])
    flawless = tune(POLICY, sample, Goal(0.2), calibration="none").after.counts.judged[0]
    # These decisions prove Hardware's 5% with half of this risk, and not with a third.
    risk = 2.5 * 0.95**flawless

    def is_certified(**others):
        goal = Goal(0.2, confidence=1 - risk, departments={"Hardware": 0.05, **others})
        return not tune(POLICY, sample, goal, calibration="none").leaning

    assert is_certified()
    assert not is_certified(Software=0.2)


def test_the_risk_is_shared_out_between_departments_so_that_the_confidence_is_joint():
    # Some 57 flawless decisions a department prove 5% at a risk of 0.1 (45 do), not 0.1 / 3 (67).
    columns = np.arange(243) % 9
    sample = Sample([Scores(np.eye(9)[columns], NODES)], [Truth(int(n)) for n in NODES[columns]])
    tune(POLICY, sample, Goal(0.05, confidence=0.7, per_department=True), calibration="none")
    with pytest.raises(NotCertifiedError) as refusal:
        tune(POLICY, sample, Goal(0.05, confidence=0.9, per_department=True), calibration="none")
    assert list(refusal.value.shortfalls) == EDGES["IT"]


@pytest.mark.parametrize("judged", [45, 200, 5000])
def test_a_candidate_passes_exactly_when_its_binomial_test_does(judged):
    from scipy.stats import binom

    def certified(wrong):
        counts = Counts(np.array([judged]), np.array([wrong]))
        return loosest_certified(lambda _: counts, 0.5, max_error=0.05, risk=0.1) is not None

    most = max(wrong for wrong in range(300) if binom.cdf(wrong, judged, 0.05) <= 0.1)
    assert certified(most)
    assert not certified(most + 1)


def test_the_search_ends_at_the_first_failure_though_looser_candidates_would_pass():
    def counts_at(candidate):
        return Counts(np.array([1000]), np.array([100 if candidate == 0.7 else 0]))

    assert loosest_certified(counts_at, 0.9, max_error=0.05, risk=0.1) == 0.705
