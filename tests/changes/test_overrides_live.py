"""Overrides and shares are published, explained and mended on a real broker."""

import json

import pytest

from taxoroute.cli import unrouted as delivery
from taxoroute.publishing import unrouted
from tests.changes.help_desk import VPN_IS_DOWN, document, policy
from tests.doctor.patient import section
from tests.router.samples import policy_in_force
from tests.support.messages import output
from tests.support.offsets import wait_until_routed


def with_v2(**v2):
    return document(input={"model": "/model"}, models={"v2": v2})


def answers(ids, model):
    scores = {"OS": 0.9} if model == "v2" else VPN_IS_DOWN
    return [output(id_, scores, model=model) for id_ in ids]


@pytest.fixture(autouse=True)
def short_wait(monkeypatch):
    monkeypatch.setattr(unrouted, "_WAIT_SECONDS", 0)


def test_overrides_are_guarded_created_explained_and_kept_by_a_move(cli, publish, system):
    desk, vip = system.topic("desk.de"), system.topic("vip")
    overrides = [
        {"name": "risky", "when": {"probability": {"Web": 0.3}}, "to": "Web"},
        {"name": "large", "when": {"/amount": {"at_least": 1000}}, "thresholds": 0.4},
        {"name": "german", "when": {"/lang": "de"}, "routes": {"Hardware": desk}},
        {"name": "vip", "when": {"/tier": "gold"}, "topic": vip},
    ]
    system.install(document())
    sent = [
        output("a", VPN_IS_DOWN, lang="de", amount=1200),
        output("b", {"Network": 0.65, "Web": 0.35}, lang="de", tier="Gold"),
    ]
    system.produce("model-outputs", sent)
    refusal = publish(document(overrides=overrides), status=1)
    assert f"it would add {desk}, {vip}" in refusal
    assert "Most often: “Gold” (1)" in refusal
    assert f"send triage tickets to {vip}" in refusal
    assert f"Created topic {desk}" in publish(document(overrides=overrides), "--allow-topic-change")
    assert f"abandon {vip}" in publish(document(overrides=overrides[:3]), status=1)
    assert "all 10 topics exist" in section(system, "Topics")
    assert "override 'vip' matches none" in section(system, "Recent outputs")
    with_triage = system.policy_file(document(overrides=[overrides[3] | {"topic": desk}]))
    assert f"{desk} keeps records for" in cli("doctor", "--policy", with_triage, status=None)

    system.start_worker("--role", "router")
    wait_until_routed(system)
    [decision] = json.loads(cli("explain", "a", "--json"))["decisions"]
    assert (decision["topic"], decision["threshold"]) == (desk, 0.4)
    assert [(step["node"], step["threshold"]) for step in decision["steps"]] == [
        ("Hardware", 0.4),
        ("Network", 0.4),
    ]
    assert [
        (o["name"], o["effects"], o["conditions"][0]["value"]) for o in decision["overrides"]
    ] == [
        ("large", ["limits"], 1200),
        ("german", ["topic"], "de"),
    ]
    told = cli("explain", "b")
    assert "risky set the node" in told
    assert "the probability of “Web” is 35.0%, against at least 30%" in told
    assert "threshold" not in told

    assert f"will deliver it to {desk}." in cli("reassign", "b", "Printer")
    system.wait_for(lambda: len(system.read("desk.de")) == 2)
    [move] = system.wait_for(lambda: json.loads(cli("explain", "b", "--json"))["moves"])
    assert (move["topic"], move["override"]) == (desk, "german")


def test_a_share_is_refused_until_its_model_answers_the_ids(publish, system):
    system.install(with_v2(shadow=True))
    system.produce("model-outputs", answers(range(50), "default"))
    refusal = publish(with_v2(share=0.5), status=1)
    assert "recent ids would be routed by no model" in refusal
    assert "`share` needs both v2 and the old model to answer every id" in refusal

    system.produce(
        "model-outputs", answers(range(50, 80), "v2") + answers(range(50, 80), "default")
    )
    assert "warning: 50% of the ids change model" in publish(with_v2(share=0.5))

    system.produce("model-outputs", answers(range(80, 120), "v2"))
    assert "answered only by v2" in publish(with_v2(shadow=True), status=1)


def test_tickets_between_their_answers_when_the_share_changes_are_listed_and_delivered(
    cli, publish, system, monkeypatch
):
    ids, before, after = [f"t-{n}" for n in range(12)], with_v2(share=0.2), with_v2(share=0.6)
    old, new = (policy(**each).judge.shadowed("v2", ids) for each in (before, after))
    lost = {id_ for id_, was, now in zip(ids, old, new, strict=True) if was and not now}
    assert 1 < len(lost) < len(ids)

    def delivered():
        topics = system.read("dept.hardware", "dept.software")
        return sorted(json.loads(each.value())["id"] for each in topics)

    system.install(before)
    worker = system.start_worker("--role", "router")
    system.produce("model-outputs", answers(ids, "v2"))
    wait_until_routed(system)
    assert "0 tickets" in cli("reassign", "--unrouted")  # Their live answers are yet to come.
    publish(after, "--allow-unrouted")
    system.wait_for(lambda: policy_in_force(worker) == policy(**after).id)
    system.produce("model-outputs", answers(ids, "default"))
    wait_until_routed(system)
    assert delivered() == sorted(set(ids) - lost)

    finding = section(system, "Unrouted tickets")
    assert finding.startswith(f"problem: {len(lost)} tickets")
    assert {id_ for id_ in ids if repr(id_) in finding} == lost
    decisions = json.loads(cli("explain", min(lost), "--json"))["decisions"]
    assert [(d["model"], d["shadow"], d["share"]["has_id"]) for d in decisions] == [
        ("v2", True, False),
        ("default", True, True),
    ]

    worker.stop()
    remedy = finding.rpartition("`taxoroute ")[2].rstrip("`").split()
    system.produce("model-outputs", answers([min(lost)], "v2"))
    monkeypatch.setattr(delivery, "_WAIT_SECONDS", 0)
    for command in (remedy, ["reassign", min(lost), "OS"]):
        assert "It would then be delivered twice" in cli(*command, status=1)
    assert "live answers are waiting" in cli(*remedy, "--dry-run")
    assert not system.read("reassignments")
    worker = system.start_worker("--role", "router")
    wait_until_routed(system)
    worker.stop()
    lost.remove(min(lost))
    assert cli(*remedy).count(f"deliver it to {system.topic('dept.software')}") == len(lost)
    assert "may be on their way" in cli(*remedy, status=1)
    system.start_worker("--role", "router")
    system.wait_for(lambda: delivered() == sorted(ids))
    system.wait_for(lambda: section(system, "Unrouted tickets").startswith("ok: no ticket"))
