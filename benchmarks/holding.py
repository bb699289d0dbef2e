"""The figures of docs/tuning.md: how well the tuner holds a budget on simulated streams.

    python -m benchmarks.holding DATA

DATA is a folder of CLINC150 outputs, as for `benchmarks.calibration`. The figures do not depend
on the machine or its load. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks.drifts import (
    BUDGET,
    DRIFT_BEGINS,
    OTHER,
    OUTPUTS,
    SETTLED,
    World,
    outputs_of,
)
from taxoroute.hierarchy import ROOT
from taxoroute.policy import DEFAULT_MODEL, Policy
from taxoroute.tuner.backtest import Backtest
from taxoroute.tuning.holding.brake import Brake
from tests.tuning.held_out import is_wrong

INTERVAL = 500
LABEL_DELAYS = (2000, 10_000)
STEADY_OUTPUTS = 10_000_000
FOREIGN = "18% out of scope"
PLOTTED_PERIOD = 5000

world_of = cache(World)


class Run(NamedTuple):
    fixed_error: float
    error: float
    coverage: float
    worst_department: float
    policies: int
    recovery: float
    """Labels from the drift's start until a policy keeps the budget on the drifted traffic."""
    over_time: np.ndarray
    """The fixed and the held policy's error and coverage, in each period."""


def run(data, model, name, seed, *, per_department):
    world, random = world_of(data, model), np.random.default_rng(seed)
    stream, tree = world.streams[name], world.policy.tree
    population, rows = world.draw(stream, random)
    budget = world.policy.document["budget"] | {"hold": True, "per_department": per_department}
    policy = Policy(world.policy.document | {"budget": budget})
    labels = np.array([OTHER, *map(tree.key, range(1, tree.size))], object)[population.truths]
    delays = iter(random.integers(*LABEL_DELAYS, OUTPUTS).tolist())
    places, sent = [], []
    with closing(Backtest(policy, label_delays=delays, interval=INTERVAL)) as backtest:
        for first in range(0, OUTPUTS, INTERVAL):
            chosen = rows[first : first + INTERVAL]
            outputs = outputs_of(f"{seed}-", first, population.scores.take(chosen))
            places.append(backtest.route(outputs, labels[chosen].tolist()).decided.place)
            sent.append(backtest.labels_sent)
    truths, held = population.truths[rows], np.concatenate(places)
    fixed = policy.model(DEFAULT_MODEL).decide(population.scores).place[rows]
    wrong = [is_wrong(tree, each, truths) for each in (fixed, held)]
    routed = [each != ROOT for each in (fixed, held)]
    departments = tree.department[held[SETTLED:]]
    by_department = np.bincount(departments, wrong[1][SETTLED:]) / np.bincount(departments).clip(1)
    recovered = (
        sent[move.timestamp // INTERVAL - 1] - sent[DRIFT_BEGINS // INTERVAL - 1]
        for move in backtest.moves
        if move.timestamp > DRIFT_BEGINS
        and stream.drifted.error_under(Policy(move.document())) <= BUDGET
    )
    sums = np.reshape([*wrong, *routed], (4, -1, PLOTTED_PERIOD)).sum(axis=2)
    return Run(
        *(
            w[SETTLED:].sum() / max(r[SETTLED:].sum(), 1)
            for w, r in zip(wrong, routed, strict=True)
        ),
        routed[1][SETTLED:].mean(),
        by_department.max(),
        len(backtest.moves),
        next(recovered, np.inf) if name == FOREIGN else np.nan,
        np.concatenate([sums[:2] / sums[2:].clip(1), sums[2:] / PLOTTED_PERIOD]),
    )


def false_alarms(world):
    _, uncertainties = world.policy.model(DEFAULT_MODEL).decide_with_uncertainties(
        world.calm.scores
    )
    uncertainties, random = uncertainties.astype(np.float16), np.random.default_rng(0)
    brake, alarms = Brake(), 0
    for at in range(0, STEADY_OUTPUTS, INTERVAL):
        brake.watch(random.choice(uncertainties, INTERVAL), at)
        alarms, brake.alarm = alarms + bool(brake.alarm), None
    return alarms


def verdicts(name, pooled, apart, best):
    errors, short = [each.error for each in pooled], best - median(e.coverage for e in pooled)
    yield "median error", 100 * median(errors), 5
    yield "worst seed's error", 100 * max(errors), 5.5
    yield "points of coverage given up", 100 * short, 1 if name == "steady" else 3
    yield "most policies", max(each.policies for each in pooled), 20
    if apart:
        yield "worst department", 100 * median(each.worst_department for each in apart), 5.5
    if name == FOREIGN:
        yield "slowest recovery, in labels", max(each.recovery for each in pooled), 1000


def table_row(name, pooled, apart, best):
    def middle(runs, figure, form=".1%"):
        return format(median(getattr(each, figure) for each in runs), form) if runs else ""

    return [
        name,
        middle(pooled, "fixed_error"),
        f"{middle(pooled, 'error')} ({max(each.error for each in pooled):.1%})",
        f"{middle(pooled, 'coverage')} ({best:.1%})",
        f"{middle(pooled, 'policies', '.0f')} ({max(each.policies for each in pooled)})",
        middle(pooled, "worst_department"),
        middle(apart, "worst_department"),
        middle(apart, "coverage"),
        middle(apart, "policies", ".0f"),
    ]


HEADS = [
    *("stream", "fixed error", "held error (worst seed)", "coverage (best fixed)"),
    *("policies (most)", "worst department"),
    *("by department: worst", "by department: coverage", "by department: policies"),
]


def plot(runs, file):
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure(figsize=(2.1 * len(runs), 4), layout="constrained")
    panels = figure.subplots(2, len(runs), sharex=True, sharey="row")
    thousands = (np.arange(OUTPUTS // PLOTTED_PERIOD) + 0.5) * PLOTTED_PERIOD / 1000
    for (name, pooled), column in zip(runs.items(), panels.T, strict=True):
        lines = np.median([each.over_time for each in pooled], axis=0).reshape(2, 2, -1)
        for axes, (fixed, held) in zip(column, lines, strict=True):
            axes.plot(thousands, fixed, color="#999999", label="fixed")
            axes.plot(thousands, held, color="#0072b2", label="held")
            axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
            axes.spines[["top", "right"]].set_visible(False)
        column[0].axhline(BUDGET, color="#d55e00", linestyle=":", label="budget")
        column[0].set_title(name, fontsize="medium")
    panels[0, 0].set(ylabel="routed error", ylim=0)
    panels[1, 0].set(ylabel="coverage")
    panels[0, 0].legend(frameon=False)
    figure.supxlabel("thousands of simulated outputs; medians over the seeds", fontsize="medium")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "taxoroute"}):
        figure.savefig(file, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.holding", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="logreg")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--one-budget", action="store_true", help="skip the runs by department")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg")
    options = parser.parse_args()
    world, runs, judged = world_of(options.data, options.model), {}, []
    print(f"| {' | '.join(HEADS)} |\n|{'---|' * len(HEADS)}")
    with ProcessPoolExecutor() as pool:
        for name in world.streams:
            one, seeds = partial(run, options.data, options.model, name), range(options.seeds)
            pooled = runs[name] = list(pool.map(partial(one, per_department=False), seeds))
            seeds = () if options.one_budget else seeds
            apart = list(pool.map(partial(one, per_department=True), seeds))
            figures = name, pooled, apart, world.best_coverage(name)
            print(f"| {' | '.join(table_row(*figures))} |", flush=True)
            judged += [(f"{name}: {what}", *rest) for what, *rest in verdicts(*figures)]
    judged.append((f"false alarms in {STEADY_OUTPUTS:,} steady outputs", false_alarms(world), 0))
    if FOREIGN in runs:
        print(f"\nMedian recovery: {median(each.recovery for each in runs[FOREIGN]):.0f} labels")
    for what, value, bound in judged:
        print(f"{'held' if value <= bound else 'MISSED':<8}{value:>8.3g} ≤ {bound:<6}{what}")
    if options.plot:
        plot(runs, options.plot)
    return int(any(value > bound for _, value, bound in judged))


if __name__ == "__main__":
    sys.exit(main())
