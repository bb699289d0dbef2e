"""What the worker must achieve. A figure is named by (case, contender, figure)."""

import math
import operator
from typing import NamedTuple

from benchmarks.results import number
from benchmarks.workloads import WORKLOADS

RELATIONS = {"≤": operator.le, "<": operator.lt, "≥": operator.ge}
TITLES = {
    "7": "7 leaves",
    "150": "150 leaves",
    "1000": "1,000 leaves",
    "top5": "top 5 of 1,000",
    "objects": "top 5 as objects",
    "vector": "vector of 1,000",
    "tensor": "tensor of 1,000",
    "avro": "Avro, 1,000 floats, `emit: original`",
    "protobuf": "Protobuf, 1,000 floats, `emit: original`",
    "calibrated": "150 leaves, calibrated",
    "whole": "whole job, 7 leaves",
    "whole-one-process": "whole job, 7 leaves, `--processes 1`",
    "whole-150": "whole job, 150 leaves",
    "latency": "1,000 outputs/s",
    "idle": "idle",
    "store-2m": "2 million stored",
    "store-20m": "20 million stored",
    "library": "150 leaves, in memory",
}
FAR_MS = 40
NETWORK_RACES = {f"network-{n}-{ms}ms": (n, ms) for n in ("7", "150") for ms in (2, 10, FAR_MS)}
LIMIT_TITLES = {
    **{case: f"{TITLES[n]}, {ms} ms away" for case, (n, ms) in NETWORK_RACES.items()},
    "network-departments": f"200 departments at 300 outputs a second, {FAR_MS} ms away",
    "network-evaluate": f"`evaluate --from-kafka` at 150 leaves, {FAR_MS} ms away",
    "network-compressed": f"a backlog compressed a hundredfold, {FAR_MS} ms away",
    "network-turns-compressed": f"a plain backlog that turns so compressed, {FAR_MS} ms away",
    "versions": "5,000 policy versions",
    "graph-yaml": "`policy check` of a graph of 75,000 nodes, in YAML",
    "graph-json": "`policy check` of that graph in JSON",
    "graph-live": "that graph, published to a worker at 1,000 outputs a second",
    "policies-1": "decisions under 1 policy",
    "policies-150": "decisions under 150 policies",
    "policies-5000": "decisions under 5,000 policies",
    "many-ids": "a million ids",
    "one-id": "one id a million times",
    "id-models": "one id from a million models",
    "model-names-1": "one undeclared model",
    "model-names-all": "a new model in every output",
    "evaluate-300k": "`evaluate` on 300,000 outputs",
    "evaluate-1m": "`evaluate` on a million outputs",
    "explain-1m": "`explain` of an id sent a million times",
    "mistakes-1m": "`mistakes` over a million labelled decisions",
    "mistakes-1m-singly": "`mistakes` over as many, each in a ledger record of its own",
    **{
        f"{what}-{leaves}-{case}": f"{title}, {leaves} leaves, {word} `hold`"
        for what, title in (("step", "router's step alone"), ("router", "router"))
        for leaves in ("7", "150")
        for case, word in (("fixed", "without"), ("held", "with"))
    },
    **{
        f"{what}-{leaves}-{case}": f"{title}, {leaves} leaves, {traffic}"
        for what, title in (("step", "router's step alone"), ("router", "router"))
        for leaves in ("7", "150")
        for case, traffic in (("plain", "no triage or audit"), ("people", "10% triage, 10% audit"))
    },
    "step-small-fixed": "router's step alone, batches of 15, without `hold`",
    "step-small-held": "router's step alone, batches of 15, with `hold`",
    **{
        f"{encoding.lower()}-{leaves}": f"{encoding}, {form}, routed as JSON"
        for leaves, form in (("7", "map of 7"), ("150", "map of 150"), ("1000", "1,000 floats"))
        for encoding in ("Avro", "Protobuf")
    },
    "console-paused": "console, ten reviewers who pause for half a second",
    "console-unpaused": "console, ten reviewers who never pause",
    "console-rebuild": "console, rebuilding from a deleted folder",
    "scrapes-idle": "200 departments and 20 models, before any traffic",
    "scrapes-filled": "200 departments and 20 models, with every outcome at every depth",
    "all-roles": "router, scorer and tuner in one worker",
    "backtest": "`backtest` of 200,000 outputs at 150 leaves",
}
CONSOLE_ANSWERS = {
    "review_p95_ms": "a review and the next ticket",
    "filter_p95_ms": "a filtered queue",
    "search_p95_ms": "a search for a node",
    "overview_p95_ms": "the overview",
    "policy_p95_ms": "the policy page",
}


def title_of(case):
    return TITLES.get(case) or LIMIT_TITLES.get(case, case)


class Target(NamedTuple):
    """A bound on the ratio of two medians. Without a `base`, on the worst round."""

    what: str
    figure: tuple
    base: tuple | None
    relation: str
    limit: float

    def judge(self, results):
        """A row of text, or None if a figure was not measured."""
        if not all(results.rounds(*figure) for figure in (self.figure, self.base) if figure):
            return None
        if self.base:
            base = results.median(*self.base)
            value = results.median(*self.figure) / base if base else math.inf
        else:
            value = max(results.rounds(*self.figure))
        verdict = "held" if RELATIONS[self.relation](value, self.limit) else "MISSED"
        title = f"{title_of(self.figure[0])}: {self.what}"
        return title, number(value), f"{self.relation} {self.limit}", verdict


def _versus(rival, case, figure, relation, limit, *, rival_case=None):
    name = {"per_second": "throughput", "p99_ms": "p99"}.get(figure, "CPU")
    base = (rival_case or case, rival, figure)
    return Target(f"{name} / {rival}", (case, "worker", figure), base, relation, limit)


def _growth(what, figure, limit):
    larger, smaller = (("store-20m", "worker", figure), ("store-2m", "worker", figure))
    return Target(f"{what} / that at 2 million", larger, smaller, "≤", limit)


def _memory(case, limit):
    return _at_most("peak MB", case, "peak_mb", limit)


def _at_most(what, case, figure, limit):
    return Target(what, (case, "worker", figure), None, "≤", limit)


def _times(what, case, usual, figure, limit):
    return Target(what, (case, "worker", figure), (usual, "worker", figure), "≤", limit)


TARGETS = [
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
    _versus("streams", "whole", "cpu_us", "≤", 0.9),
    Target("CPU / 7 leaves", ("top5", "worker", "cpu_us"), ("7", "worker", "cpu_us"), "≤", 1.5),
    *(_versus("streams", c, "per_second", "≥", 1) for c in ("7", "150", "1000", "top5", "whole")),
    _versus("streams", "calibrated", "per_second", "≥", 1, rival_case="150"),
    _versus("streams", "latency", "core_percent", "≤", 0.8),
    _versus("streams", "latency", "p99_ms", "≤", 0.5),
    _versus("floor", "latency", "p99_ms", "≤", 1.5),
    Target("% of a core", ("idle", "worker", "core_percent"), None, "<", 2),
    *(_memory(case, 250) for case in WORKLOADS),
    *(_memory(case, 500) for case in ("whole", "whole-150", "graph-live")),
    *(
        Target("seconds", (f"graph-{c}", "worker", "seconds"), None, "<", 5)
        for c in ("yaml", "json")
    ),
    Target("seconds", ("graph-live", "worker", "takeover_seconds"), None, "<", 5),
    _memory("store-20m", 500),
    _growth("memory", "peak_mb", 1.2),
    _growth("label CPU", "label_us", 2),
    _growth("scrape time", "scrape_ms", 1.5),
    Target(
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
        Target(what, (case, "worker", figure), None, "<", limit)
        for case in ("mistakes-1m", "mistakes-1m-singly")
        for what, figure, limit in (("seconds", "seconds", 30), ("peak MB", "peak_mb", 500))
    ),
    *(
        _times("CPU / that without", f"router-{n}-held", f"router-{n}-fixed", "cpu_us", 1.05)
        for n in ("7", "150")
    ),
    *(
        _times("CPU / that without", f"router-{n}-people", f"router-{n}-plain", "cpu_us", 1.1)
        for n in ("7", "150")
    ),
    _memory("all-roles", 500),
    *(_versus("floor", f"network-{n}-{FAR_MS}ms", "per_second", "≥", 0.9) for n in ("7", "150")),
    *(_memory(case, 250) for case in (*NETWORK_RACES, "network-evaluate")),
    *(_memory(case, 500) for case in ("network-compressed", "network-turns-compressed")),
    _at_most("aborted transactions", "network-departments", "aborted", 0),
    Target("p99, ms", ("network-departments", "worker", "p99_ms"), None, "<", 5000),
    *(_memory(f"{each}-{n}", 250) for each in ("avro", "protobuf") for n in ("7", "150", "1000")),
    _at_most("seconds", "backtest", "seconds", 60),
    _times("memory / that on 300,000", "evaluate-1m", "evaluate-300k", "peak_mb", 1.2),
    *(
        _at_most(f"p95 of {what}, ms", "console-paused", figure, 200)
        for figure, what in CONSOLE_ANSWERS.items()
    ),
    *(
        Target(what, (f"scrapes-{case}", "worker", figure), None, "<", limit)
        for case in ("idle", "filled")
        for what, figure, limit in (
            ("a scrape, MB", "scrape_mb", 1),
            ("a scrape, ms", "scrape_ms", 500),
            ("`/status.json` among scrapes, ms", "status_ms", 1000),
            ("the page among scrapes, ms", "page_ms", 1000),
        )
    ),
    *(
        Target("peak MB", (f"console-{case}", "worker", "peak_mb"), None, "<", 500)
        for case in ("paused", "unpaused", "rebuild")
    ),
]
FAMILIES = {
    "sparse: ": [("peak MB", "peak_mb", 250)],
    "file: ": [("seconds", "seconds", 2), ("peak MB", "peak_mb", 250)],
    # Kubernetes gives a probe one second.
    "port: ": [("slowest probe, ms", "slowest_probe_ms", 1000)],
}
"""Bounds on the worst of all the cases whose names start alike."""


def judge(results):
    """(title, value, bound, verdict) for each target that was measured."""
    targets = [*TARGETS, *_worst_of_each_family(results)]
    return [row for target in targets if (row := target.judge(results))]


def _worst_of_each_family(results):
    for start, bounds in FAMILIES.items():
        if cases := [case for case in results.cases if case.startswith(start)]:
            for what, figure, limit in bounds:
                _, worst = max((max(results.rounds(c, "worker", figure)), c) for c in cases)
                yield _at_most(f"{what}, the worst of its kind", worst, figure, limit)
