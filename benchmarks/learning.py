"""The figures of docs/learning.md.

    python -m benchmarks.learning DATA

DATA holds the folders `learning` and `clinc150`. Only the part `speed` and the seconds of `year`
depend on the machine and its load. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import learning_tune
from benchmarks.drifts import BUDGET
from benchmarks.learning_streams import play
from benchmarks.learning_topic import simulated_year
from benchmarks.learning_year import DAYS, maps_and_moves

MOST_TRIAGE = {"zero-shot": 0.2, "few-shot": 0.75}
PLOTTED_PERIOD = 1000


class Row(NamedTuple):
    figure: str
    measured: str
    target: str = ""
    is_met: bool = True


def streams(options, pool):
    plotted = {}
    for model, most in MOST_TRIAGE.items():
        one = partial(play, options.data / "learning", model)
        held, learning, swapped = (
            list(pool.map(partial(one, **how), range(options.seeds)))
            for how in ({"learn": False}, {}, {"swap": True})
        )
        plotted[model] = held, learning
        before, after = (median(each.triage for each in runs) for runs in (held, learning))
        measured = f"{after / before:.2f} ({after:.1%} against {before:.1%})"
        figure = f"{model}: triage, over that with `hold` alone"
        yield Row(figure, measured, f"at most {most}", after <= most * before)
        errors = [each.error for each in learning]
        is_met = median(errors) <= BUDGET and max(errors) <= 0.06
        measured = f"{median(errors):.1%} ({max(errors):.1%})"
        yield Row(f"{model}: routed error (worst)", measured, "5% (6%)", is_met)
        counts = (median(each.labels for each in runs) for runs in (learning, held))
        yield Row(
            f"{model}: tickets that people labelled", "{:,.0f} against {:,.0f}".format(*counts)
        )
        first, last = (median(each.worth[at] for each in learning) for at in (0, -1))
        figure = f"{model}: audit labels that answers add, at the first and the last calibration"
        yield Row(figure, f"{first:.0%} and {last:.0%}")
        mended, usual = ([each.on_their_leaf for each in runs] for runs in (swapped, learning))
        measured = f"{median(mended):.0%} ({min(mended):.0%}); unswapped {median(usual):.0%}"
        figure = f"{model}: two swapped classes on their leaf after 1,000 labels (worst)"
        yield Row(figure, measured, "at least 80%", median(mended) >= 0.8)
        alarms = sum("forgot" in note for each in learning for _, note in each.notes)
        yield Row(f"{model}: false alarms of a change, in all unswapped streams", str(alarms))
    if options.plot:
        plot(plotted, options.plot)


def tuning(options, pool):
    for found in pool.map(partial(_for_model, options.data), learning_tune.STREAMS):
        [(model, figures)] = found.items()
        own, rival = figures["triage"], figures["rival_triage"]
        figure = f"{model}: triage after `tune` on 6,000 labels"
        yield Row(figure, f"{own:.1%}", f"scikit-learn's {rival:.1%}", own <= rival)
    compare, models = learning_tune.against_simple_methods, learning_tune.MODELS
    tables = pool.map(partial(compare, options.data), [[model] for model in models])
    ratios = [figures["ratio"] for table in tables for figures in table.values()]
    figure = "triage after `tune` on 500 to 3,000 labels, over that without Dirichlet"
    yield Row(figure, f"{min(ratios):.2f} to {max(ratios):.2f}", "at most 1.1", max(ratios) <= 1.1)


def _for_model(data, model):
    return learning_tune.against_logistic_regression(data, [model])


def year(options, _):
    maps, moves = maps_and_moves(options.data / "learning")
    yield topic_after(maps, moves)
    yield topic_after(maps, DAYS)  # As if a threshold had moved every day.


def topic_after(maps, moves):
    found = simulated_year(maps, moves)
    return Row(
        f"the config topic after a simulated year: {maps} calibrations and {moves} moves",
        f"{found.bytes_with_references / 1e6:.1f} MB, read in {found.seconds_to_start:.2f} s",
    )


def speed(options, _):
    fit = learning_tune.large_fit(options.data)
    is_met = fit["seconds"] < 10 and fit["peak_mb"] < 300
    measured = f"{fit['seconds']:.1f} s, {fit['peak_mb']:.0f} MB"
    yield Row("a fit of 20,000 rows of 150 classes", measured, "under 10 s and 300 MB", is_met)
    for layout, figures in learning_tune.router_cpu().items():
        figure = f"the router's CPU at 150 leaves, over that without calibration, on a {layout}"
        yield Row(figure, f"{figures['ratio']:.2f}", "at most 1.25", figures["ratio"] <= 1.25)


def plot(runs, file):
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure(figsize=(8, 4.4), layout="constrained")
    panels = figure.subplots(2, len(runs), sharex=True)
    for (model, sides), (triage, error) in zip(runs.items(), panels.T, strict=True):
        for side, label, colour in zip(sides, ("hold", "learn"), ("#999", "#0072b2"), strict=True):
            flags = [(each.routed, each.wrong) for each in side]
            sums = np.reshape(flags, (len(side), 2, -1, PLOTTED_PERIOD)).sum(axis=3)
            routed, wrong = sums.swapaxes(0, 1)
            thousands = (np.arange(routed.shape[1]) + 0.5) * PLOTTED_PERIOD / 1000
            for axes, shares in (
                (triage, 1 - routed / PLOTTED_PERIOD),
                (error, wrong / routed.clip(1)),
            ):
                axes.plot(thousands, np.median(shares, axis=0), color=colour, label=label)
        error.axhline(BUDGET, color="#d55e00", linestyle=":", label="budget")
        triage.set_title(model, fontsize="medium")
        for axes, name in ((triage, "triage"), (error, "routed error")):
            axes.set(ylabel=name, ylim=0)
            axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
            axes.spines[["top", "right"]].set_visible(False)
    panels[1, 0].legend(frameon=False)
    figure.supxlabel("thousands of outputs; medians over the audit samples", fontsize="medium")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "taxoroute"}):
        figure.savefig(file, metadata={"Date": None})


PARTS = {part.__name__: part for part in (streams, tuning, year, speed)}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.learning", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--plot", type=Path, metavar="FILE.svg")
    options, is_met = parser.parse_args(), True
    print("| figure | measured | target |\n|---|---|---|")
    with (
        threadpool_limits(1),
        ProcessPoolExecutor(initializer=threadpool_limits, initargs=[1]) as pool,
    ):
        for name in options.parts:
            for row in PARTS[name](options, pool):
                missed = "" if row.is_met else ", **missed**"
                print(f"| {row.figure} | {row.measured} | {row.target}{missed} |", flush=True)
                is_met &= row.is_met
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
