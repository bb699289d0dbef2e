"""A simulated graph the size of WordNet: checked from a file, and taken over by a worker."""

import numpy as np
import orjson

from benchmarks.commands import run_capped
from benchmarks.parts.latency import PER_SECOND, steady_stream
from benchmarks.workloads import HELP_DESK, number_of, seven
from taxoroute.policy import policy_id, save_policy

NODES = 75_000
WITH_TWO_PARENTS = 0.02
MOST_SECONDS = 60


def measure(bench):
    policy = _graph(bench.plan.count(NODES))
    for kind in ("yaml", "json") if bench.plan.measures else ("yaml",):
        save_policy(policy, file := bench.folder / f"graph.{kind}")
        for _ in range(bench.plan.rounds):
            done, figures = run_capped(bench.folder, ["policy", "check", file.name], MOST_SECONDS)
            assert policy_id(policy) in done.stdout, done.stderr
            bench.results.add(f"graph-{kind}", "worker", figures)
    for _ in range(bench.plan.rounds):
        bench.results.add("graph-live", "worker", _take_over(bench, policy))


def _graph(count):
    """The help desk, with nodes at random beneath its departments, so its outputs still fit."""
    random, edges = np.random.default_rng(0), {name: [*below] for name, below in HELP_DESK.items()}
    names = [*edges][1:]
    for number in range(count):
        parents = 1 + (random.random() < WITH_TWO_PARENTS)
        # Only the older half has children, which makes most nodes leaves.
        for parent in set(random.integers(max(3, len(names) // 2), size=parents).tolist()):
            edges.setdefault(names[parent], []).append(f"concept_{number:05}.n.01")
        names.append(f"concept_{number:05}.n.01")
    return seven().policy | {"taxonomy": seven().policy["taxonomy"] | {"edges": edges, "dag": True}}


def _take_over(bench, policy):
    """From the publication until an output is routed under it, and a second more."""
    step, value, new = bench.plan.count(PER_SECOND), orjson.dumps(policy), policy_id(policy)
    with steady_stream(bench, "worker") as stream:
        job = stream.job
        stream.send(step)
        first = len(stream.delays)
        job.produce("config", [value], key="policy")
        while not any(new.encode() in each for each in stream.latest):
            assert len(stream.delays) < MOST_SECONDS * PER_SECOND, "the policy never took over"
            stream.send(step)
        stream.send(step)
        taken = min(number_of(each["id"]) for each in job.routed() if each["policy"] == new)
        return {
            "takeover_seconds": stream.due[taken] + stream.delays[taken] - stream.due[first],
            "longest_delay_ms": 1000 * max(stream.delays[n] for n in stream.delays if n >= first),
            "peak_mb": stream.process.peak_megabytes(),
        }
