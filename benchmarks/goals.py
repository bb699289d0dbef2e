"""What the worker aims for. A figure is named by (case, contender, figure).

A missed goal is reported, and stays here. It fails no run: that is what `limits.py` is for.
"""

import math
import operator
from typing import NamedTuple

from benchmarks.plan import FAR_MS, NETWORK_RACES
from benchmarks.results import number
from benchmarks.titles import CONSOLE_ANSWERS, CONSOLE_LISTS, HISTORY_COMMANDS, title_of
from benchmarks.workloads import WORKLOADS

RELATIONS = {"≤": operator.le, "<": operator.lt, "≥": operator.ge}


class PerformanceGoal(NamedTuple):
    """A bound on the ratio of two medians. Without a `base`, on the worst round."""

    what: str
    figure: tuple
    base: tuple | None
    relation: str
    bound: float

    def judge(self, results):
        """A row of text, or None if a figure was not measured."""
        if not all(results.rounds(*figure) for figure in (self.figure, self.base) if figure):
            return None
        if self.base:
            base = results.median(*self.base)
            value = results.median(*self.figure) / base if base else math.inf
        else:
            value = (min if self.relation == "≥" else max)(results.rounds(*self.figure))
        verdict = "met" if RELATIONS[self.relation](value, self.bound) else "missed"
        title = f"{title_of(self.figure[0])}: {self.what}"
        return title, number(value), f"{self.relation} {self.bound}", verdict


def _versus(rival, case, figure, relation, bound, *, rival_case=None):
    name = {"per_second": "throughput", "p99_ms": "p99", "seconds": "time"}.get(figure, "CPU")
    base = (rival_case or case, rival, figure)
    return PerformanceGoal(f"{name} / {rival}", (case, "worker", figure), base, relation, bound)


def _growth(what, figure, bound):
    larger, smaller = (("store-20m", "worker", figure), ("store-2m", "worker", figure))
    return PerformanceGoal(f"{what} / that at 2 million", larger, smaller, "≤", bound)


def _memory(case, bound):
    return _at_most("peak MB", case, "peak_mb", bound)


def _at_most(what, case, figure, bound):
    return PerformanceGoal(what, (case, "worker", figure), None, "≤", bound)


def _times(what, case, usual, figure, bound):
    return PerformanceGoal(what, (case, "worker", figure), (usual, "worker", figure), "≤", bound)


GOALS = [
    _versus("floor", "7", "cpu_us", "≤", 1.6),
    _versus("streams", "7", "cpu_us", "<", 1),
    _versus("floor", "150", "cpu_us", "≤", 1.35),
    _versus("streams", "150", "cpu_us", "≤", 0.75),
    _versus("floor", "1000", "cpu_us", "≤", 1.2),
    _versus("streams", "1000", "cpu_us", "≤", 0.55),
    _versus("floor", "calibrated", "cpu_us", "≤", 1.35, rival_case="150"),
    _versus("streams", "calibrated", "cpu_us", "≤", 0.75, rival_case="150"),
    *(_versus("floor", case, "cpu_us", "≤", 2.2) for case in ("top5", "objects")),
    *(_versus("floor", case, "cpu_us", "≤", 1.3) for case in ("vector", "tensor")),
    *(
        _times("CPU / the JSON vector", case, "vector", "cpu_us", 0.3)
        for case in ("avro", "protobuf", "avro-1000", "protobuf-1000")
    ),
    *(_versus("streams", case, "cpu_us", "≤", 1.7) for case in ("avro", "protobuf")),
    *(
        goal
        for case in ("avro-150", "protobuf-150")
        for goal in (
            _times("CPU / the JSON map", case, "150", "cpu_us", 1.7),
            _versus("streams", case, "cpu_us", "<", 1),
        )
    ),
    _versus("streams", "whole", "cpu_us", "≤", 0.9),
    _versus("streams", "whole-150", "cpu_us", "≤", 0.95),
    *(_versus("release", f"history-{each}", "seconds", "≤", 0.5) for each in HISTORY_COMMANDS),
    *(
        _times("time / the worker's", f"history-{each}", "history-made", "seconds", 1)
        for each in HISTORY_COMMANDS
    ),
    *(
        _versus("script", f"history-{each}-jsonl", "cpu_us", "≤", 0.7)
        for each in ("evaluate", "route")
    ),
    PerformanceGoal(
        "CPU / 7 leaves", ("top5", "worker", "cpu_us"), ("7", "worker", "cpu_us"), "≤", 1.5
    ),
    *(_versus("streams", c, "per_second", "≥", 1) for c in ("7", "150", "1000", "top5", "whole")),
    _versus("streams", "calibrated", "per_second", "≥", 1, rival_case="150"),
    _versus("streams", "latency", "core_percent", "≤", 0.8),
    _versus("streams", "latency", "p99_ms", "≤", 0.5),
    _versus("floor", "latency", "p99_ms", "≤", 1.5),
    PerformanceGoal("% of a core", ("idle", "worker", "core_percent"), None, "<", 2),
    *(_memory(case, 250) for case in WORKLOADS),
    *(_memory(case, 500) for case in ("whole", "whole-150", "graph-live")),
    *(
        PerformanceGoal("seconds", (f"graph-{c}", "worker", "seconds"), None, "<", 5)
        for c in ("yaml", "json")
    ),
    PerformanceGoal("seconds", ("graph-live", "worker", "takeover_seconds"), None, "<", 5),
    _memory("store-20m", 500),
    _growth("memory", "peak_mb", 1.2),
    _growth("label CPU", "label_us", 2),
    _growth("scrape time", "scrape_ms", 1.5),
    PerformanceGoal(
        "recursive roll-up / predict_batch",
        ("library", "recursive", "row_us"),
        ("library", "predict_batch", "row_us"),
        "≥",
        50,
    ),
    _times("label CPU / that under 1", "policies-150", "policies-1", "label_us", 1.5),
    _memory("versions", 250),
    _at_most("`policy history`, s", "versions", "history_seconds", 10),
    _times("CPU / that with one", "model-names-all", "model-names-1", "cpu_us", 2),
    _times("decision CPU / that of many ids", "one-id", "many-ids", "decision_us", 1),
    _times("label CPU / that of many ids", "one-id", "many-ids", "label_us", 1),
    _memory("explain-1m", 250),
    *(
        PerformanceGoal(what, (case, "worker", figure), None, "<", bound)
        for case in ("mistakes-1m", "mistakes-1m-singly")
        for what, figure, bound in (("seconds", "seconds", 30), ("peak MB", "peak_mb", 500))
    ),
    *(
        _times("CPU / that without", f"router-{n}-held", f"router-{n}-fixed", "cpu_us", 1.05)
        for n in ("7", "150")
    ),
    *(
        _times("CPU / that without", f"router-{n}-people", f"router-{n}-plain", "cpu_us", 1.1)
        for n in ("7", "150")
    ),
    *(
        _times("CPU / that with none", f"overrides-{n}-{count}", f"overrides-{n}-0", "cpu_us", most)
        for n, count, most in (("7", 10, 1.3), ("7", 200, 2), ("150", 10, 1.1))
    ),
    _memory("all-roles", 500),
    *(_versus("floor", f"network-{n}-{FAR_MS}ms", "per_second", "≥", 0.9) for n in ("7", "150")),
    *(_memory(case, 250) for case in (*NETWORK_RACES, "network-evaluate")),
    *(_memory(case, 500) for case in ("network-compressed", "network-turns-compressed")),
    _at_most("aborted transactions", "network-departments", "aborted", 0),
    PerformanceGoal("p99, ms", ("network-departments", "worker", "p99_ms"), None, "<", 5000),
    *(_memory(f"{each}-{n}", 250) for each in ("avro", "protobuf") for n in ("7", "1000")),
    _at_most("seconds", "backtest", "seconds", 60),
    _times("memory / that on 300,000", "evaluate-1m", "evaluate-300k", "peak_mb", 1.2),
    *(
        _at_most(f"p95 of {what}, ms", "console-paused", figure, 200)
        for figure, what in CONSOLE_ANSWERS.items()
    ),
    *(
        _at_most(f"p95 of {what}, ms", "console-search-paused", figure, 200)
        for figure, what in CONSOLE_LISTS.items()
    ),
    PerformanceGoal("seconds", ("console-batch", "worker", "batch_seconds"), None, "<", 3),
    _at_most("p95, ms", "console-report", "report_p95_ms", 200),
    *(
        PerformanceGoal(
            "decisions a CPU second", (case, "worker", "counted_per_second"), None, "≥", 100_000
        )
        for case in ("overview-7", "overview-top5")
    ),
    *(
        PerformanceGoal(what, (f"scrapes-{case}", "worker", figure), None, "<", bound)
        for case in ("idle", "filled")
        for what, figure, bound in (
            ("a scrape, MB", "scrape_mb", 1),
            ("a scrape, ms", "scrape_ms", 500),
            ("`/status.json` among scrapes, ms", "status_ms", 1000),
            ("the page among scrapes, ms", "page_ms", 1000),
        )
    ),
    *(
        PerformanceGoal("peak MB", (f"console-{case}", "worker", "peak_mb"), None, "<", 500)
        for case in ("paused", "unpaused", "search-paused", "search-unpaused", "batch", "rebuild")
    ),
]
FAMILIES = {
    "sparse: ": [("peak MB", "peak_mb", 250)],
    "file: ": [("seconds", "seconds", 2), ("peak MB", "peak_mb", 250)],
    # Kubernetes gives a probe one second.
    "port: ": [("slowest probe, ms", "slowest_probe_ms", 1000)],
}
"""Bounds on the worst of all the cases whose names start alike."""


def judge_goals(results):
    """(title, value, bound, verdict) for each goal that was measured."""
    goals = [*GOALS, *_worst_of_each_family(results)]
    return [row for goal in goals if (row := goal.judge(results))]


def _worst_of_each_family(results):
    for start, bounds in FAMILIES.items():
        if cases := [case for case in results.cases if case.startswith(start)]:
            for what, figure, bound in bounds:
                _, worst = max((max(results.rounds(c, "worker", figure)), c) for c in cases)
                yield _at_most(f"{what}, the worst of its kind", worst, figure, bound)
