"""What overrides cost the router. The fields that they read are simulated."""

import random
from dataclasses import replace

from benchmarks.jobs import APP_ID
from benchmarks.layouts import MAP
from benchmarks.parts.routing import turn
from benchmarks.plan import OVERRIDES
from benchmarks.workloads import WORKLOADS
from tests.support.offsets import ends

TIERS = ["free", "free", "free", "silver", "gold", "platinum"]


def measure(bench):
    # At a size that measures nothing, one case shows that this runs.
    for name, counts in (OVERRIDES if bench.plan.measures else {"7": (10,)}).items():
        workload = replace(WORKLOADS[name](), layout=replace(MAP, document=_with_fields))
        for number in range(bench.plan.rounds):
            for count in counts[:: -1 if number % 2 else 1]:
                policy = _with_overrides(workload.policy, count)
                own = replace(workload, policy=policy, uncalibrated=workload)
                figures = turn(bench, "worker", own, check=False, also=count and _check_taken)
                bench.results.add(f"overrides-{name}-{count}", "worker", figures)


def _check_taken(job):
    own = [name for name in job.destinations() if "desk-" in name]
    assert any(ends(job, *own).values()), "no override took effect"


def _with_fields(id_, scores):
    """One output in twenty has no customer."""
    draw = random.Random(repr(scores))
    return {
        "lang": f"l{draw.randrange(70)}",
        "amount": round(draw.expovariate(1 / 500), 2),
        "customer": {"tier": draw.choice(TIERS)} if draw.randrange(20) else None,
        **MAP.document(id_, scores),
    }


def _with_overrides(policy, count):
    """Of every ten, one sets the node, three the limits and six the topic."""
    departments = policy["taxonomy"]["edges"][policy["taxonomy"]["root"]]

    def override(number):
        lang, node = f"l{number % 70}", departments[number % len(departments)]
        desk = f"{APP_ID}.dept.desk-{number % 10}"
        if number % 10 == 0:
            return {"when": {"probability": {node: 0.2}, "/lang": lang}, "to": node}
        if number % 10 <= 3:
            amount = {"at_least": 2000 * (1 - number / count)}
            when = {"/customer/tier": ["gold", "platinum"], "/amount": amount}
            return {"when": when, "thresholds": 0.9 - number / 1000}
        if number % 10 <= 6:
            return {"when": {"/lang": lang}, "routes": {node: desk}}
        return {"when": {"/lang": [lang, "other"]}, "topic": desk}

    overrides = [{"name": f"override-{number}"} | override(number) for number in range(count)]
    return policy | ({"overrides": overrides} if count else {})
