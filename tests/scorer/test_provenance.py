"""Which decisions and which label count, for an id with several messages and several labellers."""

import json
import time
from itertools import permutations

import pytest

from taxoroute.errors import PolicyError
from taxoroute.ledger import LabelEntry
from taxoroute.ledger.join import EMPTY, MOST_LABELS, LabelArrival
from taxoroute.messages import Rank, read_labels
from taxoroute.policy import Policy
from tests.console.desk import AUDITED, send
from tests.router.samples import POLICY as ROUTED
from tests.router.samples import policy_in_force, start_router
from tests.scorer.books import DOCUMENT, POLICY, fresh_scoring
from tests.support.console import Console
from tests.support.messages import label, output, records, scored, unsure
from tests.support.offsets import wait_until_routed
from tests.support.waiting import wait_until_equal

HOUR = 3_600_000


def test_a_follow_up_never_erases_a_misroute_and_a_retry_counts_once(scoring):
    scoring.send(scored("a", Web=1))
    scoring.send(scored("a", Web=0.5, Printer=0.5), scored("a", Web=0.9))
    scoring.send(label("a", "Printer"))
    assert scoring.outcomes() == {"wrong_department": 1, "correct": 1}
    scoring.send(label("a", "Web"))
    assert (scoring.outcomes(), scoring.confusions()) == ({"correct": 2}, {})


def test_a_node_is_the_same_one_in_a_tree_that_numbers_it_otherwise(scoring):
    edges = DOCUMENT["taxonomy"]["edges"] | {"IT": ["Software", "Hardware"]}
    mirrored = Policy(DOCUMENT | {"taxonomy": {"root": "IT", "edges": edges}})
    assert POLICY.names.find("Web") == mirrored.names.find("Printer")
    scoring.send(scored("retried", Web=1), scored("followed", Web=1))
    scoring.send(scored("retried", Web=1), scored("followed", Printer=1), policy=mirrored)
    assert scoring.counts().decided == {("Software", 2): 2, ("Hardware", 2): 1}


@pytest.mark.parametrize("sources", list(permutations(["audit", None, "agent", "triage"])))
def test_the_best_rank_wins_in_any_order_and_the_next_once_it_is_withdrawn(sources):
    names = {"audit": "Printer", None: "Database", "agent": "Web", "triage": "Network"}
    with fresh_scoring() as scoring:
        scoring.send(scored("a", Web=1))
        for source in sources:
            scoring.send(label("a", names[source], source=source))
        outcomes = []
        for source in ("audit", None, "agent"):
            outcomes.append(scoring.outcomes())
            scoring.send(label("a", None, source=source))
        assert outcomes == [{"wrong_department": 1}, {"wrong_within": 1}, {"correct": 1}]
        assert (scoring.outcomes(), scoring.labels()) == ({}, {})


@pytest.mark.parametrize(
    ("keys", "source", "rank"),
    [
        ({}, " Audit ", Rank.BLIND),
        ({}, "", Rank.TRUSTED),
        ({}, "agent", Rank.SAW_ROUTE),
        ({}, 7, Rank.SAW_ROUTE),
        ({}, {"system": "desk"}, Rank.SAW_ROUTE),
        ({"trust": ["Agent"]}, "agent", Rank.TRUSTED),
        ({"trust": ["agent"]}, "bot", Rank.SAW_ROUTE),
        ({"trust": "all"}, "bot", Rank.TRUSTED),
        ({"trust": "all"}, "triage", Rank.TRIAGE),
        ({"preset": "debezium"}, None, Rank.SAW_ROUTE),
        ({"preset": "debezium"}, "audit", Rank.BLIND),
        ({"preset": "debezium", "trust": ["change-stream"]}, None, Rank.TRUSTED),
    ],
)
def test_a_labels_rank_follows_from_its_source_and_the_policys_trust(keys, source, rank):
    policy = Policy(DOCUMENT | {"labels": keys})
    [found], _ = read_labels(policy, records([label("a", "Web", source=source)]))
    assert found.rank == rank


@pytest.mark.parametrize("source", ["agent", "bot"])
def test_a_delete_that_holds_only_the_key_withdraws_its_rows_label(source):
    policy = Policy(DOCUMENT | {"labels": {"preset": "debezium", "trust": ["agent"]}})
    created = {"op": "c", "after": label("a", "Web", source=source)}
    (made, *withdrawals), _ = read_labels(
        policy, records([created, {"op": "d", "before": {"id": "a"}}])
    )
    assert made.rank in [each.rank for each in withdrawals if each.name is None]


@pytest.mark.parametrize("source", ["triage", "complaint", "all"])
def test_a_source_that_cannot_be_trusted_by_name_is_refused(source):
    with pytest.raises(PolicyError, match=r"never a fair sample|without a list"):
        Policy(DOCUMENT | {"labels": {"trust": [source]}})


def sent(name, timestamp, partition, offset, *, at=HOUR, topic_hash=0, rank=Rank.TRUSTED):
    entry = LabelEntry("a", name, False, (timestamp, partition, offset), None, rank, rank.name)
    return LabelArrival.of(entry, POLICY.id, at, "labels", topic_hash)


@pytest.mark.parametrize(
    "arrivals",
    [
        [sent("Old", 9, 0, 1), sent("New", 5, 0, 2)],
        [sent("Old", 9, 0, 1), sent("Older", 5, 0, 2), sent("New", 7, 1, 0)],
        [sent("Old", 5, 0, 70), sent("New", 9, 0, 0, topic_hash=1)],
        [sent("Old", 900 * HOUR, 0, 0), sent("New", 2 * HOUR, 1, 0, at=2 * HOUR)],
        [sent("Old", 5, 0, 1, topic_hash=None), sent("New", 1, 0, 2, rank=Rank.SAW_ROUTE)],
        [sent("Replayed", 5, 0, 9, topic_hash=None), sent("New", 7, 0, 2, topic_hash=None)],
        [sent("New", 5, 0, 1, rank=Rank.BLIND), sent("Seen", 7, 0, 2, topic_hash=None)],
    ],
    ids=[
        "a slow clock",
        "two partitions",
        "a topic that was created again",
        "a clock far ahead",
        "a correction after an upgrade",
        "a replay before an upgrade",
        "an audit that is read again after an upgrade",
    ],
)
def test_the_right_label_wins_however_they_arrive(arrivals):
    for order in permutations(arrivals):
        state = EMPTY
        for each in order:
            state = state.with_label(each)
        assert state.label.name == "New"


def test_an_id_keeps_its_best_labels_however_many_partitions_send_one():
    state = EMPTY.with_label(sent("Blind", 0, 0, 0, rank=Rank.BLIND))
    for partition in range(100):
        state = state.with_label(sent("Seen", 1, partition, 1, rank=Rank.SAW_ROUTE))
    assert (state.label.name, len(state.labels)) == ("Blind", MOST_LABELS)


def account(system, id_):
    wait_until_routed(system)
    return json.loads(system.cli("explain", id_, "--json").stdout)


def test_an_agents_label_hides_no_misroute_and_a_follow_up_does_not(system):
    system.install(ROUTED)
    system.start_worker()
    system.produce("model-outputs", [output("a", "Web"), unsure("a")], key="a")
    labels = [label("a", "Printer", source="audit"), label("a", "Web", source="agent")]
    system.produce("labels", labels, key="a")
    told = [(each["standing"], each["outcome"]) for each in account(system, "a")["decisions"]]
    assert told == [("counts", "wrong_department"), ("counts", "correct")]
    wrong = {"window": "all", "outcome": "wrong_department"}
    system.wait_for(lambda: system.metrics().sum("scored", **wrong) == 1)
    elsewhere = {"window": "all", "went_to": "other"}
    wait_until_equal(lambda: system.metrics().sum("repeated_outputs", **elsewhere), 1)


def test_an_agents_label_takes_no_ticket_out_of_the_audit_queue(system):
    system.install(AUDITED, partitions=1)
    start_router(system)
    send(system, [output(id_, "Web") for id_ in ("closed", "audited")])
    visitor = Console(system).visitor()
    wait_until_equal(lambda: visitor.open_tickets().get("audit"), 2)
    labels = [label("closed", "Web", source="agent"), label("audited", "Web", source="audit")]
    system.produce("labels", labels)
    system.wait_for(lambda: visitor.open_tickets()["audit"] < 2)
    assert visitor.open_tickets()["audit"] == 1


def test_a_correction_from_a_slow_clock_wins_and_a_replayed_letter_does_not(system):
    system.install(ROUTED, partitions=1)
    worker, now = system.start_worker("--role", "router"), int(time.time() * 1000)
    system.produce("labels", [label("a", "Printer"), {"id": "a", "class": "OS"}], timestamp=now)
    system.produce("labels", [label("a", "Web", **{"class": "Web"})], timestamp=now - HOUR)
    assert account(system, "a")["label"]["label"] == "Web"

    before = policy_in_force(worker)
    system.produce("config", [ROUTED | {"labels": {"label": "/class"}}])
    system.wait_for(lambda: policy_in_force(worker) != before)
    assert "1 replayed" in system.cli("dead-letters", "replay").stdout
    assert account(system, "a")["label"]["label"] == "Web"
    since = "--from-kafka", "--settle", "0", "--allow-partial", "--json"
    system.produce("model-outputs", [output("a", "Web")], timestamp=now - HOUR)
    assert json.loads(system.cli("evaluate", *since).stdout)["accuracy"] == 1


def test_labels_that_are_read_again_take_the_rank_of_the_policy_in_force(scoring):
    trusting = Policy(DOCUMENT | {"labels": {"trust": "all"}})
    scoring.send(scored("a", Web=1))
    scoring.send(label("a", "Web", source="agent"), stamps=[7], policy=trusting)
    scoring.send(*(label("a", name, source="agent") for name in ("Web", "Printer")), stamps=[7, 8])
    assert [each.rank for each in scoring.replayed("a").labels] == [Rank.SAW_ROUTE]
    assert scoring.outcomes() == {"wrong_department": 1}
