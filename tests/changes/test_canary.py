"""No publish leaves tickets to shadow models alone, unless it is told to."""

import json
import time
from math import inf

import pytest

from taxoroute.publishing import unrouted
from taxoroute.publishing.shadow_answers import Answers, Horizon
from tests.changes.help_desk import VPN_IS_DOWN, document, policy, write_lines
from tests.router.samples import policy_in_force
from tests.router.secure import grant_groups, login
from tests.support.messages import output, records

SHADOW, TRIAGE, BY_NAME = {"shadow": True}, {"max_depth": 0}, {"model": "/model"}
CANARY_TRAFFIC = [
    output(n, VPN_IS_DOWN, model="v2") if n % 10 == 0 else output(n, VPN_IS_DOWN)
    for n in range(100)
]


def with_models(input=BY_NAME, **models):
    return document(input=input, models=models)


@pytest.fixture(autouse=True)
def short_wait(monkeypatch):
    monkeypatch.setattr(unrouted, "_WAIT_SECONDS", 0)


@pytest.fixture
def canary(system):
    system.install(with_models(v2={}))
    system.produce("model-outputs", CANARY_TRAFFIC)


def test_stopping_a_canary_is_refused_and_both_remedies_work(canary, cli, publish, system):
    worker = system.start_worker("--role", "router")
    system.wait_for(lambda: len(system.routed()) == 100)
    refusal = publish(with_models(v2=SHADOW), status=1)
    assert "10 of 100 recent ids would be routed by no model" in refusal
    assert "give v2 `max_depth: 0` in place of `shadow: true`" in refusal
    assert len(system.read("config")) == 1

    assert "10 (10.0%) would change queue" in publish(with_models(v2=TRIAGE))
    system.wait_for(lambda: policy_in_force(worker) == policy(**with_models(v2=TRIAGE)).id)
    system.produce(
        "model-outputs", [output("new", VPN_IS_DOWN, model="v2"), output("other", VPN_IS_DOWN)]
    )
    system.wait_for(lambda: len(system.routed()) == 102)
    assert [json.loads(each.value())["id"] for each in system.read("triage")] == ["new"]
    [decision] = json.loads(cli("explain", "new", "--json"))["decisions"]
    assert decision["max_depth"] == 0
    assert "Model v2: max_depth 0 (all to triage)" in cli("policy", "show")

    assert "repeat with --allow-unrouted" in refusal
    printed = publish(with_models(v2=SHADOW), "--allow-unrouted")
    assert ("warning: 11 of 102 recent ids" in printed, "Published" in printed) == (True, True)
    assert "already in force" in publish(with_models(v2=SHADOW))

    cli("policy", "rollback")
    assert "11 of 102" in cli("policy", "rollback", status=1)
    cli("policy", "rollback", "--allow-unrouted")


def test_every_way_to_silence_a_model_is_refused(canary, publish):
    def refusal(candidate):
        return publish(candidate, "--dry-run", "--allow-topic-change", status=1)

    assert "90 of 100" in refusal(with_models(default=SHADOW, v2={}))
    assert "90 of 100" in refusal(with_models(default=SHADOW))
    assert "100 of 100" in refusal(with_models({"model": "/name"}, default=SHADOW, v2={}))
    assert "100 of 100" in refusal(with_models({}, default=SHADOW, v2={}))
    assert "10 of 100" in refusal(with_models(v2=SHADOW | TRIAGE))
    for harmless in (with_models(), with_models(v2=SHADOW) | SHADOW):
        assert "by no model" not in publish(harmless, "--dry-run", "--allow-topic-change")


def test_tune_does_not_publish_a_policy_that_leaves_ids_unrouted(cli, system):
    system.install(with_models(v2=SHADOW))
    sure = [output(n, {"Web": 0.99}) for n in range(300)]
    system.produce("model-outputs", [*sure, output("lone", VPN_IS_DOWN, model="v2")])
    system.produce("labels", [{"id": n, "label": "Web"} for n in range(300)])
    tune = "tune", "--from-kafka", "--settle", "0s", "--max-error", 0.1, "--calibration", "none"
    assert "1 of 301 recent ids" in cli(*tune, "--publish", status=1)
    assert "Published" in cli(*tune, "--publish", "--allow-unrouted")


def test_a_rare_canary_is_found_and_a_distant_live_answer_is_too(publish, system):
    system.install(with_models(v2={}, v3={}))
    live = [output(n, VPN_IS_DOWN) for n in range(3000)]
    system.produce("model-outputs", [output("rare", VPN_IS_DOWN, model="v2"), *live], partition=0)
    system.produce("model-outputs", [each | {"model": "v3"} for each in live], partition=1)
    assert "1 of 3,001" in publish(with_models(v2=SHADOW, v3=SHADOW), status=1)
    assert "by no model" not in publish(with_models(v2={}, v3=SHADOW))


def test_answers_that_the_start_of_the_search_parts_are_no_cause(publish, system, monkeypatch):
    monkeypatch.setattr(unrouted, "MOST_OUTPUTS", 200)
    system.install(with_models(v2={}))
    producer, start = system.producer(), int(time.time() * 1000) - 3_600_000
    for n in range(300):  # The shadow model is 20 tickets behind.
        for partition, each in enumerate(
            [output(n, VPN_IS_DOWN), output(n - 20, VPN_IS_DOWN, model="v2")]
        ):
            value, at = json.dumps(each), start + 1000 * n
            producer.produce(system.topic("model-outputs"), value, None, partition, timestamp=at)
    producer.flush()
    assert "by no model" not in publish(with_models(v2=SHADOW))


def test_a_live_answer_that_comes_during_the_check_counts(publish, system, monkeypatch):
    system.install(with_models(v2={}))
    system.produce("model-outputs", [output("t", VPN_IS_DOWN, model="v2")])
    has_lone_ids = Answers.has_lone_ids

    def answer_late(answers):
        if lone := has_lone_ids(answers):
            system.produce("model-outputs", [output("t", VPN_IS_DOWN)])
        return lone

    monkeypatch.setattr(Answers, "has_lone_ids", answer_late)
    assert "by no model" not in publish(with_models(v2=SHADOW))


def test_one_who_cannot_read_outputs_may_add_a_shadow_model_but_not_silence_one(
    secure_broker, secure_system, tmp_path
):
    system = secure_system
    system.install(with_models(v2={}))
    system.produce("model-outputs", CANARY_TRAFFIC)
    for operation in ("read", "write"):
        secure_broker.allow(operation, "topic", system.topic("config"))
    grant_groups(secure_broker, system)
    user = login(secure_broker, tmp_path)

    def publish(candidate, status):
        file = system.policy_file(candidate)
        return system.cli("policy", "publish", file, status=status, **user).stderr

    assert "was not checked" in publish(with_models(v2={}, v3=SHADOW), 0)
    assert "Grant Read on the outputs topic" in publish(with_models(v2=SHADOW), 1)
    secure_broker.allow("read", "topic", system.topic("model-outputs"))
    assert "10 of 100" in publish(with_models(v2=SHADOW), 1)


def lone_ids(timed, horizon=Horizon(), present=inf):  # noqa: B008
    answers = Answers(policy(**with_models(v2=SHADOW)))
    answers.add(records([each for _, each in timed]), [at * 1000 for at, _ in timed])
    found = answers.unrouted(horizon, present * 1000)
    return found.ids if found else 0


def test_a_quicker_shadow_model_is_excused_only_until_the_live_answer_is_overdue():
    timed = [(n, output(n, VPN_IS_DOWN, model="v2")) for n in range(100)]
    timed += [(n + 30, output(n, VPN_IS_DOWN)) for n in range(70)]
    assert (lone_ids(timed, present=100), lone_ids(timed, present=200)) == (0, 30)


def test_live_answers_that_retention_has_deleted_are_no_cause():
    timed = [(n + 10, output(n, VPN_IS_DOWN, model="v2")) for n in range(100)]
    timed += [(n, output(n, VPN_IS_DOWN)) for n in range(10, 100)]
    assert (lone_ids(timed, Horizon(deleted=10_000)), lone_ids(timed)) == (0, 10)


def test_an_id_that_is_a_dead_letter_or_days_old_is_not_counted():
    shadow = (0, output("t", VPN_IS_DOWN, model="v2"))
    assert lone_ids([shadow, (0, output("t", {"Web": 7}))]) == 0
    assert lone_ids([shadow, (0, output("other", {"Web": 7})), (0, "no output")]) == 1
    assert lone_ids([shadow, (2 * 86_400, output("other", VPN_IS_DOWN))]) == 0


def test_a_models_own_depth_rules_in_files_too(run, tmp_path):
    file = tmp_path / "policy.json"
    file.write_text(json.dumps(with_models(v2=TRIAGE, v3={"max_depth": 2}) | {"max_depth": 1}))
    sent = [output("t", {"Web": 0.9}, model=name) for name in ("v2", "other", "v3")]
    outputs = write_lines(tmp_path / "outputs.jsonl", sent)
    routed = run("route", outputs, "--policy", file).splitlines()[:3]
    assert [json.loads(line)["depth"] for line in routed] == [0, 1, 2]
    labels = write_lines(tmp_path / "labels.jsonl", [{"id": "t", "label": "Web"}])
    flags = "--labels", labels, "--policy", file, "--json"
    reports = json.loads(run("evaluate", outputs, *flags))["by_model"]
    assert (reports["v2"]["coverage"], reports["v3"]["leaf_rate"]) == (0, 1)
