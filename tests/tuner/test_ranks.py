"""The tuner goes by the best rank that has enough labels, and loosens only on fair ones."""

import random

import pytest

from taxoroute.hierarchy import ROOT
from taxoroute.messages import Rank
from taxoroute.tuner.cautions import Caution
from tests.tuner.rehearsal import INTERVAL, Rehearsal, held
from tests.tuning.simulated import LEAVES

BUDGET = 0.03


def agents(desk):
    """They correct 40% of the wrong categories, and close the rest as they were filled in."""
    chance, tree, find = random.Random(0), desk.policy.tree, desk.policy.names.find

    def close(place, truth):
        beneath = [leaf for leaf in LEAVES if place in tree.lineage(find(leaf))]
        return truth if place == ROOT or truth in beneath or chance.random() < 0.4 else beneath[0]

    return close


def play_audited(desk, count, audited, source="agent"):
    """Agents close every ticket, and then those that `audited` picks get a blind label."""
    close = agents(desk)
    for _ in range(count // INTERVAL):
        rows = list(zip(*desk.decide("calm", INTERVAL), strict=True))
        desk.label([(id_, close(place, truth)) for id_, place, truth in rows], source=source)
        desk.review()
        chosen = [row for at, row in enumerate(rows) if audited(at, row[1])]
        desk.label([(id_, truth) for id_, _, truth in chosen], source="audit")


def test_agents_who_let_most_mistakes_stand_cannot_loosen_past_the_budget():
    trusting, desk = (Rehearsal(held(0.95, max_error=BUDGET)) for _ in range(2))
    trusting.play("calm", 3000, label=agents(trusting))
    desk.play("calm", 3000, label=agents(desk), source="agent")
    assert desk.error("calm") < BUDGET < trusting.error("calm")
    review = desk.review()
    assert (review.caution, desk.moves) == (Caution.SAW_ROUTE, [])
    for words in ("saw the route", "loosens nothing", 'labels: {trust: ["agent"]}', "audit sample"):
        assert words in review.summary()


def test_labels_that_saw_the_route_can_tighten():
    desk = Rehearsal(held(max_error=BUDGET))
    desk.play("overconfident", 1000, label=agents(desk), source="agent")
    assert desk.thresholds() > 0.85


@pytest.mark.parametrize("source", ["agent", None])
def test_blind_labels_replace_the_others_and_are_gone_by_alone(source):
    desk = Rehearsal(held(0.5, max_error=BUDGET))
    play_audited(desk, 3000, lambda at, _: at % 2, source)
    review = desk.review()
    assert (review.rank, review.labels) == (Rank.BLIND, 1500)
    assert desk.error("calm") < 1.2 * BUDGET


def test_a_flood_of_poor_labels_pushes_out_no_blind_one_even_after_a_publish():
    desk = Rehearsal(held(max_error=0.1))
    play_audited(desk, 3000, lambda at, _: at < 10)
    assert desk.review().labels == 300
    desk.publish(desk.policy.document | {"out_of_scope": ["spam"]})
    assert desk.review().labels == 300


def test_triage_needs_fair_labels_too():
    desk = Rehearsal(held(0.99))
    play_audited(desk, 2000, lambda _, place: place != ROOT)
    assert (desk.review().caution, desk.moves) == (Caution.TRIAGE_UNLABELLED, [])


def test_blind_labels_that_have_stopped_do_not_hide_a_drift():
    desk = Rehearsal()
    desk.play("calm", 300, source="audit")
    before = desk.thresholds()
    desk.play("overconfident", 2000, source="agent")
    assert desk.thresholds() > before
    assert desk.review().caution == Caution.LABELS_STOPPED
    assert "Fair labels are overdue" in desk.review().summary()


def test_labels_of_a_source_that_is_no_longer_trusted_fall_back():
    document = held(max_error=0.1)
    desk = Rehearsal(document | {"labels": {"trust": ["agent"]}})
    desk.play("calm", 500, source="agent")
    assert desk.review().rank == Rank.TRUSTED
    desk.publish(document)
    assert desk.review().rank == Rank.SAW_ROUTE
