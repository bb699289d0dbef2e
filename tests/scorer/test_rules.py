"""The scoring rules, one at a time."""

import pytest

from taxoroute.figures.summary import TotalsSummary
from taxoroute.figures.windows import DAY, HOUR, MINUTE, SECOND, WINDOWS
from taxoroute.ledger import LedgerError, unpack
from taxoroute.policy import Policy
from taxoroute.policy.history import UnknownPolicyError
from taxoroute.scorer.database import StoreError
from tests.scorer.books import DOCUMENT, POLICY
from tests.support.messages import label, ledger_values, scored


def with_edges(**edges):
    taxonomy = {"root": "IT", "edges": DOCUMENT["taxonomy"]["edges"] | edges}
    return Policy(DOCUMENT | {"taxonomy": taxonomy})


def test_a_label_is_judged_by_the_tree_that_decided(scoring):
    moved = with_edges(Hardware=["Network"], Software=["Database", "Web", "Printer"])
    scoring.send(scored("before", Network=1))
    scoring.send(scored("after", Network=1), policy=moved)
    scoring.send(label("before", "Printer"), label("after", "Printer"), policy=moved)
    assert scoring.outcomes() == {"wrong_within": 1, "wrong_department": 1}


def test_a_class_that_the_deciding_tree_lacks_is_placed_by_the_labels_policy(scoring):
    scoring.send(scored("a", Network=1), scored("b", Network=1))
    scoring.send(label("a", "VPN"))
    scoring.send(label("b", "VPN"), policy=with_edges(Network=["VPN", "WiFi"]))
    assert scoring.outcomes() == {"correct": 1}
    assert scoring.labels() == {"matched": 1, "unknown": 1}


def test_an_older_label_cannot_undo_a_withdrawal(scoring):
    scoring.send(scored("a", Web=1))
    scoring.send(label("a", None), stamps=[20])
    scoring.send(label("a", "Web"), stamps=[10])
    assert (scoring.outcomes(), scoring.labels()) == ({}, {})


def test_a_complaint_is_counted_apart_and_replaces_no_label(scoring):
    scoring.send(scored("a", Web=1), scored("b", Web=1))
    scoring.send(label("a", "Web"))
    scoring.send(*(label(id_, "Printer", source="complaint") for id_ in "aab"))
    assert scoring.outcomes() == {"correct": 1}
    assert scoring.counts().complaints == {"Software": 2}


@pytest.mark.parametrize(
    ("messages", "departments"),
    [
        ([{"Web": 1}, {"Printer": 1}, {"Web": 0.5, "Printer": 0.5}], ["Software"]),
        ([{"Printer": 1}, {"Web": 0.5, "Printer": 0.5}], ["(triage)"]),
        ([{"Network": 1}, {"Web": 1}], ["Hardware", "Software"]),
        ([{"Printer": 1}], ["Hardware"]),
    ],
)
@pytest.mark.parametrize("turn", [0, 1, 3])
def test_a_complaint_is_about_the_decisions_that_are_furthest_from_its_class(
    scoring, messages, departments, turn
):
    sent = [scored("a", **scores) for scores in messages]
    sent.insert(turn, label("a", "Printer", source="complaint"))
    for each in sent:
        scoring.send(each)
    assert +scoring.counts().complaints == dict.fromkeys(departments, 1)


def test_a_complaint_is_taken_out_as_it_went_in_though_its_decision_has_expired(scoring):
    scoring.send(scored("a", Web=1))
    scoring.wait(20 * DAY)
    scoring.send(scored("a", Printer=1))
    scoring.send(label("a", "Printer", source="complaint"))
    scoring.wait(20 * DAY)
    assert scoring.counts().complaints == {}
    scoring.send(label("a", None, source="complaint"))
    assert scoring.counts().complaints == {}


def test_undeclared_models_keep_their_own_decisions_and_share_one_series(scoring):
    scoring.send(scored("a", "x", Web=1), scored("a", "y", Printer=1))
    scoring.send(label("a", "Web"))
    assert scoring.outcomes(model="(other)") == {"correct": 1, "wrong_department": 1}
    assert scoring.labels() == {"matched": 1}


def test_a_decision_is_windowed_by_its_own_time_and_its_score_by_the_labels(scoring):
    scoring.send(scored("a", Web=1))
    scoring.wait(HOUR - MINUTE)
    assert scoring.counts("1h").decided.total() == 1
    scoring.wait(MINUTE)
    scoring.send(label("a", "Web"))
    assert [scoring.counts(window).decided.total() for window in WINDOWS] == [0, 1, 1]
    assert [scoring.counts(window).scored.total() for window in WINDOWS] == [1, 1, 1]
    scoring.wait(DAY)
    assert [scoring.counts(window).scored.total() for window in WINDOWS] == [0, 0, 1]


def test_a_decision_takes_its_label_with_it_from_every_window(scoring):
    scoring.send(scored("a", Web=1))
    scoring.wait(30 * DAY - MINUTE)
    scoring.send(label("a", "Web"))
    assert scoring.outcomes("1h") == {"correct": 1}
    scoring.wait(MINUTE)
    assert scoring.totals() == []
    scoring.send(scored("a", Web=1))
    assert scoring.outcomes() == {}


def test_a_label_waits_for_its_decision_and_then_counts_as_expired_for_a_day(scoring):
    scoring.send(label("in time", "Web"), label("too late", "Web"))
    scoring.wait(DAY - SECOND)
    scoring.send(scored("in time", Web=1))
    assert scoring.labels() == {"matched": 1, "waiting": 1}
    scoring.wait(SECOND)
    scoring.send(scored("too late", Web=1))
    assert scoring.labels() == {"matched": 1, "expired": 1}
    scoring.wait(DAY)
    assert scoring.labels() == {"matched": 1}


def test_the_delay_is_reported_for_an_ids_first_label_only(scoring):
    scoring.send(label("early", "Web"))
    assert scoring.send(scored("early", Web=1), scored("late", Web=1)) == [0]
    scoring.wait(HOUR)
    assert scoring.send(label("late", "Web"), label("late", "Printer")) == [HOUR]


def test_expected_and_calibration_error_use_the_policys_reliability(scoring):
    reliability = {"confidence": [0.6, 1.0], "correct": [0.5, 0.9]}
    policy = Policy(DOCUMENT | {"reliability": reliability})
    sure = [scored(id_, Web=1) for id_ in "abcd"]
    scoring.send(*sure, scored("e", Web=0.8), scored("triage", Web=0.1), policy=policy)
    scoring.send(label("a", "Web"), label("b", "Printer"), label("e", "Web"), policy=policy)
    scoring.send(label("c", "Software"), label("triage", "Web"), policy=policy)
    ratios = scoring.counts().ratios()
    assert ratios["expected_error"] == pytest.approx((4 * 0.1 + 0.3, 5))
    assert ratios["calibration_error"] == pytest.approx(((2 * 0.9 - 1) + (1 - 0.7), 3))
    assert ratios["labelled_share"] == (5, 6)


def test_counts_per_node_follow_the_path_across_policies(scoring):
    renumbered = with_edges(IT=["Software", "Hardware"])
    scoring.send(scored("a", Web=1))
    scoring.send(scored("b", Web=1), policy=renumbered)
    scoring.send(label("b", "Database"))
    [node] = TotalsSummary(scoring.totals()).to_data()["nodes"]
    assert node == {
        "by_rank": {"wrong_within": 1},
        "model": "default",
        "path": ["IT", "Software", "Web"],
        "decided": 2,
        "correct": 0,
        "wrong_department": 0,
        "wrong_within": 1,
        "undecided": 0,
    }


def test_a_policy_that_was_never_seen_is_named(scoring):
    unseen = Policy(DOCUMENT | {"thresholds": 0.5})
    [(_, value)] = ledger_values([scored("a", Web=1)], [0], unseen)
    with pytest.raises(UnknownPolicyError, match=unseen.id):
        scoring.aggregator.add(unpack(value), scoring.now, 0)


def test_a_place_outside_the_policys_tree_is_refused_before_anything_is_counted(scoring):
    wider = with_edges(Web=["Shop"])
    [(_, value)] = ledger_values([scored("a", Network=1), scored("b", Shop=1)], [0, 1], wider)
    with pytest.raises(LedgerError, match="does not fit"):
        scoring.aggregator.add(unpack(value.replace(wider.id.encode(), POLICY.id.encode())), 0, 0)
    scoring.aggregator.skip_to(1)
    assert scoring.totals() == []


def test_a_clock_that_was_set_back_condemns_the_store(scoring):
    scoring.wait(-MINUTE)
    with pytest.raises(StoreError, match="clock"):
        scoring.wait(-HOUR)


def test_replaying_one_id_gives_the_state_in_the_store(scoring):
    scoring.send(label("a", "Web"), label("b", "Printer"))
    scoring.send(scored("b", Web=1), scored("a", Printer=1), scored("a", "v2", Web=1))
    scoring.send(scored("a", Network=1), stamps=[-1])
    scoring.tend()
    state, stored = scoring.replayed("a"), scoring.aggregator.store.states(["a"])["a"]
    assert state.label == stored.label
    assert [POLICY.tree.name(each.place) for each in state.decisions] == [
        "Printer",
        "Web",
        "Network",
    ]
    assert [each.order for each in state.decisions] == [each.order for each in stored.decisions]


def tuned(number):
    """The policy as `tune` might write it for the `number`th time."""
    share = number / 10_000
    reliability = {"confidence": [0, 1], "correct": [0, 1 - share]}
    budget = {"max_error": 0.05, "tuned": {"Software": 0.6 + share}}
    return Policy(
        DOCUMENT | {"thresholds": 0.6 + share, "reliability": reliability, "budget": budget}
    )


def test_labels_under_many_tuned_policies_read_no_policy_and_are_judged_once(scoring):
    for number in range(300):
        scoring.send(scored(number, Web=1), policy=tuned(number))
    scoring.send(label(0, "Web"))
    judged = scoring.history.judge.cache_info().misses
    scoring.send(*(label(number, "Web") for number in range(300)))
    assert scoring.outcomes() == {"correct": 300}
    assert scoring.history.judge.cache_info().misses == judged
    assert scoring.keys.verdict.cache_info().misses == 1
    expected_wrong = sum(range(300)) / 10_000
    assert scoring.counts().ratios()["expected_error"] == pytest.approx((expected_wrong, 300))
