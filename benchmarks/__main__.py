"""Measure the worker against its rivals. The exit status is 1 if it breaks a limit."""

import argparse
import signal
import sys
import time
from dataclasses import replace
from importlib import import_module

from benchmarks.bench import open_bench
from benchmarks.contenders import BUILD
from benchmarks.goals import judge_goals
from benchmarks.limits import breaches, read_limits, unchecked
from benchmarks.plan import FULL, QUICK, SMOKE
from benchmarks.report import PAGE, write_report
from benchmarks.results import RECORDED, Results, this_machine

CHOICES = ("parts", "workloads", "contenders")


def main():
    plan, amend = _read_options()
    results = _measure(plan)
    if amend:
        recorded = Results.load()
        recorded.amend(results)
        _publish(recorded)
    elif plan == FULL:
        _publish(results)
    else:
        write_report(results, BUILD)
        print(f"The tables are in {BUILD / PAGE.name}")
    if not plan.measures:
        print("Everything ran. At this size the figures mean nothing.")
        return 0
    return conclude(results, plan)


def conclude(results, plan):
    """Print the goals and the broken limits, and return the exit status."""
    print("\nGoals, which fail no run:")
    for title, value, bound, verdict in judge_goals(results):
        print(f"{verdict:<8}{value:>6} {bound:<8}{title}")
    limits = read_limits()
    if found := breaches(results, plan, limits):
        print(
            "\nThe run FAILED its limits. benchmarks/README.md says what to do.", *found, sep="\n"
        )
        return 1
    if left := unchecked(results, plan, limits):
        print("\nNOT CHECKED, since the run left out what they are compared with:", *left, sep="\n")
        return 2
    checked = sum(limit.applies(results, plan) for limit in limits)
    print(f"\nAll {checked} limits that apply to this run hold, of {len(limits)} in all.")
    return 0


def _measure(plan):
    results = Results(this_machine())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with open_bench(plan, results) as bench:
        for part in plan.parts:
            began = time.monotonic()
            try:
                import_module(f"benchmarks.parts.{part}").measure(bench)
            finally:
                results.save(BUILD / RECORDED.name)
            print(f"{part} took {time.monotonic() - began:.0f} s\n", flush=True)
    return results


def _publish(results):
    results.save(RECORDED)
    write_report(results, PAGE.parent)
    print(f"The tables are in {PAGE}. Check the headline figures of docs/performance.md by them.")


def _read_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--quick", action="store_true", help="the worker against the floor")
    form.add_argument("--smoke", action="store_true", help="only check that everything runs")
    form.add_argument("--amend", action="store_true", help="replace part of results.json")
    for name in CHOICES:
        parser.add_argument(f"--{name}", nargs="+", choices=getattr(FULL, name))
    parser.add_argument("--cases", nargs="+", help="of the part `network`, such as 150-40ms")
    parser.add_argument("--rounds", type=int, choices=range(1, 16), metavar="1..15")
    options = parser.parse_args()
    if options.amend and not RECORDED.exists():
        parser.error("there are no results to amend: run with no options first")

    plan = QUICK if options.quick else SMOKE if options.smoke else FULL
    chosen = {name: tuple(value) for name in CHOICES if (value := getattr(options, name))}
    if options.cases:
        chosen |= {"cases": tuple(options.cases), "parts": ("network",)}
    if options.workloads:
        chosen.setdefault("parts", ("routing",))
    return replace(plan, rounds=options.rounds or plan.rounds, **chosen), options.amend


if __name__ == "__main__":
    sys.exit(main())
