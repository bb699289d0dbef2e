"""Past a limit comes a refusal, and short of it work goes on, both under a memory cap."""

import json

import pytest

from tests.faults.policies import POLICY
from tests.support.offsets import wait_until_routed
from tests.support.system import TAXOROUTE
from tests.support.waiting import wait_until_equal

MEGABYTE = 1 << 20
# 1 GiB of heap and thread stacks. BLAS would otherwise reserve a share of it for every core.
CAPPED = ("sh", "-c", 'ulimit -d 1048576 && OPENBLAS_NUM_THREADS=1 exec "$@"', "sh", *TAXOROUTE)
GOOD = {"id": "good", "probabilities": {"Web": 1}}


@pytest.fixture
def worker(system):
    roomy = {"max.message.bytes": 64 * MEGABYTE}
    system.create_topic("model-outputs", config=roomy)
    system.create_topic("config", config=roomy | {"retention.ms": -1})
    system.install(POLICY)
    return system.start_worker(program=CAPPED)


def policy_of(edges, **taxonomy):
    return {"taxonomy": {"root": "0", "edges": edges, **taxonomy}, "thresholds": 0.5}


def chain(depth):
    return policy_of({str(n): [str(n + 1)] for n in range(depth)})


def wide(departments, leaves):
    edges = {f"d{d}": [f"d{d}-{n}" for n in range(leaves)] for d in range(departments)}
    return policy_of({"0": list(edges), **edges})


def diamonds(count):
    """A graph of few nodes, with 2 ** count paths."""
    edges = {str(n): [f"left-{n}", f"right-{n}"] for n in range(count)}
    edges |= {f"{side}-{n}": [str(n + 1)] for n in range(count) for side in ("left", "right")}
    return policy_of(edges, dag=True)


def test_outputs_past_a_limit_become_dead_letters_and_the_rest_go_on(system, worker):
    past_limits = [
        ("too_large", GOOD | {"body": "x" * 40 * MEGABYTE}),
        ("invalid_json", b"[" * 4 * MEGABYTE),
        ("invalid_id", GOOD | {"id": "x" * 100_000}),
        *[("too_large", GOOD | {"body": "x" * 9 * MEGABYTE})] * 10,
    ]
    system.produce("model-outputs", [GOOD, *(value for _, value in past_limits), GOOD])
    wait_until_routed(system)

    reasons = [dict(r.headers())["taxoroute.reason"].decode() for r in system.scan("dead-letters")]
    assert sorted(reasons) == sorted(reason for reason, _ in past_limits)
    assert [message["id"] for message in system.routed()] == ["good", "good"]
    assert worker.ready()


def test_policies_past_a_limit_are_refused_and_the_last_good_one_stays(system, worker):
    past_limits = [
        json.dumps(POLICY).encode() + b" " * 20 * MEGABYTE,
        b"[" * 4 * MEGABYTE,
        chain(100_000),
        wide(10, 30_000),
        diamonds(64),
    ]
    for count, policy in enumerate(past_limits, 1):
        system.produce("config", [policy])
        wait_until_equal(lambda: worker.metrics().sum("policy_rejections_total"), count)

    system.produce("model-outputs", [GOOD])
    wait_until_routed(system)
    assert [message["node"] for message in system.routed()] == ["Web"]
    assert "MemoryError" not in worker.log


@pytest.mark.parametrize(
    ("policy", "leaf"), [(chain(1000), "1000"), (wide(10, 5000), "d9-4999")], ids=["deep", "wide"]
)
def test_a_very_large_taxonomy_is_routed_and_scored(system, policy, leaf):
    system.install(policy)
    system.produce("model-outputs", [{"id": n, "probabilities": {leaf: 0.9}} for n in range(5000)])
    system.produce("labels", [{"id": n, "label": leaf} for n in range(5000)])
    worker = system.start_worker(program=CAPPED)
    wait_until_routed(system)

    assert [message["node"] for message in system.routed()] == [leaf] * 5000
    wait_until_equal(lambda: worker.metrics().sum("scored", window="all", outcome="correct"), 5000)
