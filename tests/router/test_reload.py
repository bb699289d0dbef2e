"""Policies that arrive while workers run."""

import signal

from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.config_topic import publish_policy, read_history
from taxoroute.kafka.topics import topic_hazards
from taxoroute.policy import Policy, policy_id
from taxoroute.settings import Settings
from tests.router.samples import (
    POLICY,
    headers,
    ids_on,
    ledger_ids,
    policy_in_force,
    route,
    start_router,
)
from tests.support.messages import output


def put_in_force(system, policy):
    system.produce("config", [policy])
    wanted = {policy_id(policy)}
    system.wait_for(lambda: set(map(policy_in_force, system.workers)) == wanted)


def test_a_policy_takes_effect_on_every_worker_and_a_bad_one_on_none(system):
    system.install(POLICY)
    workers = [start_router(system, wait=False) for _ in range(2)]
    for worker in workers:
        worker.wait_until_ready()
    strict = POLICY | {"thresholds": 0.95}
    put_in_force(system, strict)
    system.produce("config", [POLICY | {"routes": {"Web": system.topic("ledger")}}])
    system.wait_for(lambda: system.metrics().sum("policy_rejections_total") == 2)

    for partition in range(2):
        route(system, [output(partition)], partition=partition)
    assert ids_on(system, "triage") == [0, 1]
    for worker in workers:
        [info] = worker.metrics().named("policy_info")
        assert info.labels == {"policy": policy_id(strict)}
        assert worker.metrics().sum("policy_refused") == 1
        assert "one of the worker's own topics" in worker.log
        assert worker.ready()


def test_messages_for_a_missing_topic_are_dead_letters_until_it_exists(system):
    system.install(POLICY)
    worker = start_router(system)
    put_in_force(system, POLICY | {"routes": {"Web": system.topic("web")}})

    route(system, [output(1, "Web"), output(2)])
    [letter] = system.read("dead-letters")
    assert headers(letter)["taxoroute.reason"] == "topic_unavailable"
    assert system.topic("web") in headers(letter)["taxoroute.detail"]
    assert system.topic("web") not in system.topics()
    assert ledger_ids(system) == ["2"]

    system.create_topic("web")
    route(system, [output(3, "Web")])
    assert ids_on(system, "web") == [3]
    assert worker.metrics().sum("transactions_total", result="aborted") == 0


def test_a_shadow_run_routes_nothing_and_going_live_routes_only_what_is_new(system):
    system.install(POLICY | {"shadow": True})
    worker = start_router(system)
    route(system, [output(1), b"bad"])
    assert not system.read(*system.destinations(), "dead-letters")
    assert worker.metrics().sum("shadow") == 1
    assert "nothing is routed" in worker.log

    put_in_force(system, POLICY)
    route(system, [output(2)])
    assert ids_on(system, *system.destinations(), "dead-letters") == [2]
    assert ledger_ids(system) == ["1", "2"]
    assert worker.metrics().sum("shadow") == 0


def test_a_config_topic_that_can_lose_or_reorder_policies_is_reported_at_start(system):
    system.create_topic("config", 2, {"retention.ms": "86400000"})
    system.install(POLICY)
    log = start_router(system).log
    assert "can reorder policies" in log
    assert "finite retention" in log


def test_the_newest_policy_rules_when_the_config_topic_is_restored_under_a_worker(system):
    system.install(POLICY)
    worker = start_router(system)
    restored = [POLICY | {"thresholds": threshold} for threshold in (0.7, 0.8, 2)]
    # Frozen, it cannot see the topic empty, and reads on from its old offset.
    worker.process.send_signal(signal.SIGSTOP)
    system.delete_topic("config")
    system.create_topic("config", config={"retention.ms": "86400000"})
    system.produce("config", restored)
    worker.process.send_signal(signal.SIGCONT)

    system.wait_for(lambda: "finite retention" in worker.log)  # It reads the new topic afresh.
    system.produce("config", [b"{"])
    system.wait_for(lambda: "not valid JSON" in worker.log)
    assert policy_in_force(worker) == policy_id(restored[1])
    assert worker.metrics().sum("policy_rejections_total") == 2


def test_a_policy_larger_than_its_topics_limit_is_published_compressed(system):
    cluster = Cluster(Settings(**system.settings))
    system.create_topic("config", 1, {"max.message.bytes": "100000", "retention.ms": "-1"})
    paths = [f"Department > A class with quite a long name, number {n}" for n in range(5000)]
    large = Policy({"taxonomy": {"root": "All", "paths": paths}, "thresholds": 0.5})
    publish_policy(cluster, large, author="Zoë", note="more classes")
    system.produce("config", [b"{"])

    good, bad = read_history(cluster).versions
    assert (good.policy_id, good.author, good.note) == (large.id, "Zoë", "more classes")
    assert (good.is_accepted, bad.is_accepted) == (True, False)
    assert "not valid JSON" in bad.refusal
    assert read_history(cluster).ruling.policy_id == large.id
    assert not topic_hazards(cluster)
