"""A run fails when the worker gets worse, and only then. `make bench ARGS=--smoke` runs these."""

import shutil
from dataclasses import replace
from itertools import combinations

import pytest

from benchmarks.__main__ import conclude
from benchmarks.limits import ANSWERS, LEAST_ANSWER_MS, LIMITS, breaches, read_limits, reset_limits
from benchmarks.plan import FULL, PARTS, QUICK
from benchmarks.report import PAGE, page_with
from benchmarks.results import Results


@pytest.fixture
def recorded():
    return Results.load()


def run_of(plan):
    """The recorded figures that a run of this plan would give."""
    results = Results.load()
    for case, contenders in list(results.cases.items()):
        results.cases[case] = {n: each for n, each in contenders.items() if plan.covers(case, n)}
        if not results.cases[case]:
            del results.cases[case]
    return results


def worsen(results, case, contender, figure, times):
    factor = 1 / times if figure.endswith("per_second") else times
    rounds = results.rounds(case, contender, figure)
    rounds[:] = [value * factor for value in rounds]


def test_the_recorded_results_pass_though_goals_are_missed(recorded, capsys):
    assert conclude(recorded, FULL) == 0
    assert "\nmissed " in capsys.readouterr().out


def test_the_page_shows_the_recorded_results(recorded):
    assert PAGE.read_text(encoding="utf-8") == page_with(recorded), "run benchmarks.report"


@pytest.mark.parametrize("case", QUICK.workloads)
@pytest.mark.parametrize("figure", ["cpu_us", "per_second", "peak_mb"])
def test_a_quick_run_fails_once_the_worker_is_half_as_bad_again(case, figure, capsys):
    results = run_of(QUICK)
    assert conclude(results, QUICK) == 0
    worsen(results, case, "worker", figure, 1.5)
    assert conclude(results, QUICK) == 1
    assert f"\n{case}, worker: {figure} " in capsys.readouterr().out


def test_a_quick_run_passes_on_a_machine_that_is_slower_for_the_floor_too():
    results = run_of(QUICK)
    for case in QUICK.workloads:
        for contender in QUICK.contenders:
            worsen(results, case, contender, "cpu_us", 3)
            worsen(results, case, contender, "per_second", 3)
    assert conclude(results, QUICK) == 0


def test_a_quick_run_passes_on_any_of_the_recorded_rounds():
    for chosen in combinations(range(FULL.rounds), QUICK.rounds):
        results = run_of(QUICK)
        for contenders in results.cases.values():
            for figures in contenders.values():
                figures |= {name: [each[n] for n in chosen] for name, each in figures.items()}
        assert breaches(results, QUICK, read_limits()) == []


def test_no_limit_lets_its_figure_become_four_times_worse(recorded):
    for limit in read_limits():
        value = limit.value(recorded)
        worse = value / 4 if limit.more_is_better else 4 * value or 1
        if limit.figure.endswith(ANSWERS):
            worse += LEAST_ANSWER_MS
        assert not limit.allows(worse), f"{limit} is too loose: set it again"


@pytest.mark.parametrize("contender", QUICK.contenders)
def test_a_missing_figure_fails(contender):
    results = run_of(QUICK)
    del results.cases["150"][contender]["cpu_us"]
    assert breaches(results, QUICK, read_limits()) == [
        "150, worker: cpu_us over that of 150, floor was not measured"
    ]


def test_each_part_that_measures_nothing_fails_for_its_own_figures():
    limits, nothing = read_limits(), Results("")
    found = [
        line for part in PARTS for line in breaches(nothing, replace(FULL, parts=(part,)), limits)
    ]
    assert sorted(found) == sorted(f"{limit} was not measured" for limit in limits)


def test_a_figure_without_a_limit_fails(recorded):
    recorded.add("7", "worker", {"start_seconds": 1})
    assert breaches(recorded, FULL, read_limits()) == ["7, worker: start_seconds has no limit"]


def test_a_run_that_checks_no_limit_fails():
    plan = replace(QUICK, contenders=("floor",))
    assert conclude(run_of(plan), plan) == 1


def test_only_the_named_limits_are_set_again_and_a_looser_one_is_told(recorded, tmp_path):
    file = shutil.copyfile(LIMITS, tmp_path / LIMITS.name)
    reset_limits(recorded, ["7", "150"], file)
    for case in ("7", "150"):
        worsen(recorded, case, "worker", "cpu_us", 2)
    [change] = reset_limits(recorded, ["7"], file)
    assert change.startswith("LOOSER  7, worker: cpu_us")
    [left] = breaches(recorded, FULL, read_limits(file))
    assert left.startswith("150, worker: cpu_us")


def test_a_run_without_the_floor_does_not_pass_as_checked(capsys):
    plan = replace(QUICK, contenders=("worker",))
    assert conclude(run_of(plan), plan) == 2
    assert "NOT CHECKED" in capsys.readouterr().out
