"""What the router writes under overrides and a share: moves, the ledger, the audit sample."""

import json
from collections import Counter

import numpy as np
import pytest
from prometheus_client import CollectorRegistry

from taxoroute.errors import PolicyError
from taxoroute.ledger import unpack
from taxoroute.messages.ids import audited, id_hashes
from taxoroute.messages.reassignments import order_for
from taxoroute.policy import Policy
from taxoroute.router.batches import InputBatch
from taxoroute.router.metrics import PendingCounts, RouterMetrics
from tests.router.samples import POLICY, ids_on, route, start_router
from tests.router.steps import SETTINGS, route_batch, step
from tests.router.test_reassignments import fields_of, order
from tests.router.test_reload import put_in_force
from tests.support.messages import output, scored
from tests.support.offsets import wait_until_routed

GERMAN = {"name": "german", "when": {"/lang": "de"}, "routes": {"Software": "de.software"}}
SHALLOW = {"name": "shallow", "when": {"/lang": "de"}, "max_depth": 1}
CANARY = {"input": {"model": "/model"}, "models": {"v2": {"share": 0.25}}}


def move(received, to, policy):
    """Under another key, and with no header but the decision. Gives the topic and the record."""
    value, _, headers = order(received, to)
    kept = [each for each in headers if each[0] != "lang"]
    written = step(orders=[(value, b"other", kept)], policy=policy)
    [entry] = unpack(written.pop("a.ledger")[0][0]).labels
    [(topic, [record])] = written.items()
    return topic, record, entry.move.override


@pytest.mark.parametrize(
    ("when", "keys"),
    [
        ({"/lang": "de"}, {}),
        ({"/lang": "de"}, {"forward": ["/id"]}),
        ({"/lang": "de"}, {"emit": "original"}),
        ({"key": "de"}, {}),
        ({"header:lang": "de"}, {}),
        ({"key": {"not": "fr"}, "/lang": {"not": "fr"}}, {"forward": []}),
        ({"probability": {"Network": 0.8}}, {"forward": []}),
    ],
)
def test_a_move_goes_where_the_overrides_send_that_ticket(when, keys):
    policy = {"overrides": [SHALLOW, GERMAN | {"when": when}], **keys}

    def routed(lang, leaf):
        record = {"key": lang.encode(), "headers": [("lang", lang.encode())]}
        return step([output(1, leaf, lang=lang)], policy=policy, **record)["a.dept.hardware"][0]

    ticket = routed("de", "Network")
    assert fields_of(ticket)["overrides"] == ["shallow"]
    for to, expected in [
        ("Web", ("de.software", ["german"], 2)),
        (None, ("a.triage", None, 0)),
        ("OS", ("de.software", ["german"], 2)),
    ]:
        topic, ticket, position = move(ticket, to, policy)
        assert (topic, fields_of(ticket).get("overrides"), position) == expected
    assert move(routed("fr", "Printer"), "Web", policy)[::2] == ("a.dept.software", 0)


def test_a_move_follows_the_overrides_in_force_by_then():
    [earlier] = step([output(1, lang="de")])["a.dept.hardware"]
    topic, ticket, _ = move(earlier, "Web", {"overrides": [GERMAN]})
    assert topic == "de.software"
    for policy in ({}, {"overrides": [GERMAN | {"when": {"/lang": "at"}}]}):
        topic, moved, _ = move(ticket, "OS", policy)
        assert (topic, "overrides" in fields_of(moved)) == ("a.dept.software", False)


def test_a_hidden_match_names_no_override_and_outlasts_a_rename():
    french = {"name": "french", "when": {"/lang": "fr"}, "topic": "fr"}

    def hiding(*overrides):
        return {"forward": [], "overrides": list(overrides)}

    [ticket] = step([output(1, lang="de")], policy=hiding(GERMAN, french))["a.dept.hardware"]
    assert b"german" not in ticket[0]
    swapped = hiding(french | {"name": "german"}, GERMAN | {"name": "french"})
    topic, at_desk, _ = move(ticket, "Web", hiding(GERMAN, french))
    assert topic == move(ticket, "Web", swapped)[0] == move(at_desk, "OS", swapped)[0]
    assert topic == "de.software"
    widened = hiding(GERMAN | {"when": {"/lang": ["de", "at"]}})
    assert move(at_desk, "OS", widened)[0] == "de.software"


@pytest.mark.parametrize(
    ("to", "topics"),
    [
        ("Software", {"Printer": "a.dept.hardware", None: "a.triage", "OS": "desk"}),
        (None, {"Printer": "a.dept.hardware", None: "desk"}),
    ],
)
def test_a_move_from_under_an_overrides_node_escapes_its_topic(to, topics):
    risky = {"name": "risky", "when": {"probability": {"Web": 0.2}}, "to": to, "topic": "desk"}
    policy = {"overrides": [risky]}
    [ticket] = step([output(1, "Web")], policy=policy)["desk"]
    for node, expected in topics.items():
        topic, ticket, _ = move(ticket, node, policy)
        assert topic == expected


def test_a_missing_topic_of_an_override_makes_a_dead_letter_of_its_tickets_alone():
    outputs = [output(1, "Web", lang="de"), output(2, "Web"), output(3, lang="de")]
    policy = {"overrides": [SHALLOW, GERMAN]}
    written = step(outputs, policy=policy, obstacles={"de.software": "it is gone"})
    assert [len(written[f"a.{name}"]) for name in ("dead-letters", "dept.software")] == [1, 1]
    record = unpack(written["a.ledger"][0][0])
    assert (record.ids, record.overrides.tolist()) == (["2", "3"], [(0, 0, 0), (0, 1, 0)])


def test_an_overrides_held_budget_gets_level_choices_under_the_depth_in_effect():
    held = SHALLOW | {"budget": {"max_error": 0.01, "hold": True}}
    written = step([output(1, lang="de"), output(2)], policy={"overrides": [held], "audit_rate": 1})
    record = unpack(written["a.ledger"][0][0])
    assert sorted(record.rungs[["row", "place"]].tolist()) == [(0, 1), (1, 1), (1, 3)]
    assert record.doubts.tolist() == pytest.approx([0.1, 0.1], abs=1e-3)


@pytest.mark.parametrize("topic", ["a.audit", "a.reassignments"])
def test_no_override_leads_into_the_topics_for_people(topic):
    with pytest.raises(PolicyError, match="one of the worker's own topics"):
        step(policy={"overrides": [GERMAN | {"routes": {"Web": topic}}]})


def both_answers(count):
    return [scored(n, model, Web=0.9) for n in range(count) for model in ("v1", "v2")]


@pytest.mark.parametrize("shadow", [False, True])
def test_under_a_share_one_answer_of_each_id_is_routed_and_audited(shadow):
    written = step(both_answers(400), policy=CANARY | {"audit_rate": 1, "shadow": shadow})
    copies = [json.loads(value) for value, _, _ in written["a.audit"]]
    assert [each["id"] for each in copies] == list(range(400))
    assert written.get("a.dept.software") == (None if shadow else written["a.audit"])
    assert 75 < Counter(each["model"] for each in copies)["v2"] < 125
    judge = Policy(POLICY | CANARY).judge
    assert not any(judge.is_shadowed(each["model"], str(each["id"])) for each in copies)
    assert sum(len(unpack(value).ids) for value, _, _ in written["a.ledger"]) == 800


def test_the_router_counts_only_routed_answers_as_its_recent_outputs():
    metrics, pending = RouterMetrics(CollectorRegistry(), SETTINGS), PendingCounts()
    metrics.adopt(Policy(POLICY | CANARY))
    pending.add(InputBatch([], []), route_batch(both_answers(50), policy=CANARY))
    assert metrics.outputs_in(pending) == (50, 0)


def test_a_share_grows_one_way_and_is_independent_of_the_audit_and_the_ledgers_partitions():
    ids = list(map(str, range(40_000)))
    policies = (POLICY | CANARY | {"models": {"v2": {"share": n}}} for n in (0, 0.1, 0.5, 1))
    none, few, half, everyone = (~Policy(each).judge.shadowed("v2", ids) for each in policies)
    assert (none.any(), half[few].all(), everyone.all()) == (False, True, True)
    groups = [audited(ids, 0.1), *(id_hashes(ids) % 6 == home for home in range(6))]
    assert [np.mean(few[group]) for group in groups] == pytest.approx([0.1] * 7, abs=0.015)


def test_a_running_router_takes_up_an_override_and_moves_a_ticket_by_it(system):
    plain = POLICY | {"forward": ["/id"]}
    system.install(plain)
    system.create_topic("german")
    start_router(system)
    route(system, [output(1, "Web", lang="de")])
    german = GERMAN | {"routes": {"Software": system.topic("german")}}
    put_in_force(system, plain | {"overrides": [german]})
    route(system, [output(2, "Web", lang="de"), output(3, lang="de"), output(4, "Web", lang=7)])
    assert (ids_on(system, "german"), ids_on(system, "dept.software")) == ([2], [1, 4])

    [ticket] = system.read("dept.hardware")
    value, _ = order_for(ticket.value(), None, to="OS", by=None, note=None)
    system.produce("reassignments", [value], key="another")
    wait_until_routed(system)
    found = [json.loads(each.value()) for each in system.read("german")]
    assert sorted((each["id"], each["node"], each["overrides"]) for each in found) == [
        (2, "Web", ["german"]),
        (3, "OS", ["german"]),
    ]
