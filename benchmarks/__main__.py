"""Measure the worker against its rivals. A run with no options rewrites docs/performance.md."""

import argparse
import signal
import sys
import time
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from benchmarks.bench import open_bench
from benchmarks.contenders import BUILD
from benchmarks.plan import FULL, QUICK, SMOKE
from benchmarks.report import PAGE, write_report
from benchmarks.results import Results
from benchmarks.targets import judge

PUBLISHED = Path(__file__).with_name("results.json")
CHOICES = ("parts", "workloads", "contenders")


def main():
    plan, amend = _read_options()
    results = Results(PUBLISHED if amend else None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with open_bench(plan, results) as bench:
        for part in plan.parts:
            began = time.monotonic()
            try:
                import_module(f"benchmarks.parts.{part}").measure(bench)
            finally:
                results.save(BUILD / PUBLISHED.name)
            print(f"{part} took {time.monotonic() - began:.0f} s\n", flush=True)

    publish = amend or plan == FULL
    folder = PAGE.parent if publish else BUILD
    write_report(results, folder)
    if publish:
        results.save(PUBLISHED)
    if not plan.measures:
        print("Everything ran. At this size the figures mean nothing.")
        return 0
    verdicts = judge(results)
    for title, value, bound, verdict in verdicts:
        print(f"{verdict:<8}{value:>6} {bound:<8}{title}")
    print(f"\nThe tables are in {folder / PAGE.name}")
    return int(any(verdict != "held" for *_, verdict in verdicts))


def _read_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--quick", action="store_true", help="the worker against the floor")
    form.add_argument("--smoke", action="store_true", help="only check that everything runs")
    form.add_argument("--amend", action="store_true", help="replace part of the docs' results")
    for name in CHOICES:
        parser.add_argument(f"--{name}", nargs="+", choices=getattr(FULL, name))
    parser.add_argument("--cases", nargs="+", help="of the part `network`, such as 150-40ms")
    parser.add_argument("--rounds", type=int, choices=range(1, 16), metavar="1..15")
    options = parser.parse_args()
    if options.amend and not PUBLISHED.exists():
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
