"""The limits that guard against regressions. Runs read them from limits.csv, and never write it.

As a program, this sets them from results.json and a margin for noise, and prints what changed.
"""

import argparse
import csv
from pathlib import Path
from typing import NamedTuple

from benchmarks.plan import OVERRIDES
from benchmarks.results import Results

LIMITS = Path(__file__).with_name("limits.csv")
RIVALS = ("floor", "streams", "quix", "recursive", "release", "script")

# How many times worse than its recorded median a figure may be.
SIZE_MARGIN = 1.15
MEMORY_MARGIN = 1.25
RATIO_MARGIN, NOISY_RATIO_MARGIN = 1.25, 1.5
TIME_MARGIN = 2  # A time with no base also varies with the host.
ANSWER_MARGIN, LEAST_ANSWER_MS = 3, 50  # One late turn of the scheduler can decide an answer.

STEADY_ROUNDS, STEADY_SPREAD = 3, 1.5
"""A figure is noisy with fewer rounds, or if its highest is more times its lowest."""

SIZES = ("_mb", "_bytes", "records_per_output", "aborted")
ANSWERS = ("_p95_ms", "_delay_ms", "_probe_ms", "slowest_ms", "scrape_ms", "status_ms", "page_ms")
WAITS = ("p50_ms", "p99_ms")  # Mostly the router's own wait, which no base has.
BASES = {
    "calibrated": ("150", "floor"),
    "whole": ("whole", "streams"),
    "whole-one-process": ("whole", "streams"),
    "whole-150": ("whole-150", "streams"),
    "library": ("library", "recursive"),
    **{
        f"history-{command}-{form}": (f"history-{command}-jsonl", "script")
        for command in ("evaluate", "route")
        for form in ("jsonl", "parquet")
    },
    "store-20m": ("store-2m", "worker"),
    "policies-150": ("policies-1", "worker"),
    "policies-5000": ("policies-1", "worker"),
    "model-names-all": ("model-names-1", "worker"),
    **{
        f"overrides-{leaves}-{count}": (f"overrides-{leaves}-0", "worker")
        for leaves, (_, *counts) in OVERRIDES.items()
        for count in counts
    },
    "step-small-held": ("step-small-fixed", "worker"),
    **{
        f"{what}-{leaves}-{case}": (f"{what}-{leaves}-{usual}", "worker")
        for what in ("step", "router")
        for leaves in ("7", "150")
        for case, usual in (("held", "fixed"), ("people", "plain"))
    },
}
"""For a case that has no floor of its own: the case and contender that take turns with it."""


class Limit(NamedTuple):
    """A bound on a median, or on its ratio to the same figure of a base in the same run."""

    case: str
    contender: str
    figure: str
    base_case: str
    base_contender: str
    bound: float

    def __str__(self):
        base = f" over that of {self.base_case}, {self.base_contender}" if self.base_case else ""
        return f"{self.case}, {self.contender}: {self.figure}{base}"

    @property
    def key(self):
        return self.case, self.contender, self.figure

    @property
    def more_is_better(self):
        return self.figure.endswith("per_second")

    @property
    def sources(self):
        """Each case and contender whose figure it needs."""
        own, base = (self.case, self.contender), (self.base_case, self.base_contender)
        return [own, base] if self.base_case else [own]

    def value(self, results):
        """None if a figure is missing, or if the base is zero."""
        own = results.median(*self.key)
        if own is None or not self.base_case:
            return own
        base = results.median(self.base_case, self.base_contender, self.figure)
        return own / base if base else None

    def allows(self, value):
        return value >= self.bound if self.more_is_better else value <= self.bound

    def applies(self, results, plan):
        return self.value(results) is not None or all(plan.covers(*each) for each in self.sources)


def unchecked(results, plan, limits):
    """A line for each figure that was measured without the one that its limit is a ratio to."""
    measured = (limit for limit in limits if results.median(*limit.key) is not None)
    return [str(limit) for limit in measured if not limit.applies(results, plan)]


def breaches(results, plan, limits):
    """A line for each figure that is past its limit, is missing, or has no limit."""
    applying = [limit for limit in limits if limit.applies(results, plan)]
    found = [] if applying else ["no limit applies to what this run measured"]
    for limit in applying:
        if (value := limit.value(results)) is None:
            found.append(f"{limit} was not measured")
        elif not limit.allows(value):
            found.append(f"{limit} is {value:.4g}, and its limit is {limit.bound:g}")
    guarded = {limit.key for limit in limits}
    unguarded = (key for key in _own_figures(results) if key not in guarded)
    return found + [f"{case}, {who}: {figure} has no limit" for case, who, figure in unguarded]


def limits_from(results):
    return [_limit(results, *key) for key in _own_figures(results)]


def _own_figures(results):
    for case, contenders in results.cases.items():
        for contender, figures in contenders.items():
            if contender not in RIVALS:
                yield from ((case, contender, figure) for figure in figures)


def _limit(results, case, contender, figure):
    base = BASES.get(case, (case, "floor"))
    if figure.endswith(SIZES + ANSWERS + WAITS) or not results.rounds(*base, figure):
        base = ("", "")
    limit = Limit(case, contender, figure, *base, bound=0)
    value, margin = limit.value(results), _margin(results, limit)
    bound = value / margin if limit.more_is_better else value * margin
    if figure.endswith(ANSWERS):
        bound = max(bound, LEAST_ANSWER_MS)
    return limit._replace(bound=float(f"{bound:.3g}"))


def _margin(results, limit):
    if limit.figure.endswith(SIZES):
        return MEMORY_MARGIN if limit.figure == "peak_mb" else SIZE_MARGIN
    if limit.base_case:
        steady = all(_is_steady(results.rounds(*each, limit.figure)) for each in limit.sources)
        return RATIO_MARGIN if steady else NOISY_RATIO_MARGIN
    return ANSWER_MARGIN if limit.figure.endswith(ANSWERS) else TIME_MARGIN


def _is_steady(rounds):
    return len(rounds) >= STEADY_ROUNDS and max(rounds) <= STEADY_SPREAD * min(rounds)


def read_limits(file=LIMITS):
    with file.open(encoding="utf-8", newline="") as lines:
        return [Limit(**row | {"bound": float(row["bound"])}) for row in csv.DictReader(lines)]


def reset_limits(results, cases, file=LIMITS):
    """Set the limits of these cases from the results, and return a line for each change."""
    old = {limit.key: limit for limit in read_limits(file)}
    new = {key: limit for key, limit in old.items() if limit.case not in cases}
    new |= {limit.key: limit for limit in limits_from(results) if limit.case in cases}
    with file.open("w", encoding="utf-8", newline="") as lines:
        csv.writer(lines, lineterminator="\n").writerows([Limit._fields, *sorted(new.values())])
    changed = (key for key in sorted(old | new) if old.get(key) != new.get(key))
    return [_change(old.get(key), new.get(key)) for key in changed]


def _change(old, new):
    if not new:
        return f"REMOVED {old}"
    if not old or old.sources != new.sources:
        return f"new     {new}, {new.bound:g}"
    word = "tighter" if old.allows(new.bound) else "LOOSER "
    return f"{word} {new}, from {old.bound:g} to {new.bound:g}"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.limits", description=__doc__)
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--cases", nargs="+", help="as results.json names them")
    which.add_argument("--all", action="store_true")
    options, results = parser.parse_args(), Results.load()
    known = {*results.cases, *(limit.case for limit in read_limits())}
    if unknown := set(options.cases or ()) - known:
        parser.error(f"results.json has no case {min(unknown)!r}: measure it with --amend first")
    print("\n".join(reset_limits(results, options.cases or known)) or "No limit changed.")


if __name__ == "__main__":
    main()
