"""The tuner beside overrides. Every other simulated ticket is of the gold tier."""

from taxoroute.hierarchy import ROOT, Scores
from taxoroute.policy.override_spec import override_series
from tests.tuner.rehearsal import Rehearsal, held, traffic
from tests.tuner.test_learning import LEARNING, Desk
from tests.tuning.simulated import NODES

GOLD, SERIES = {"name": "gold", "when": {"/tier": "gold"}}, override_series("gold")


def errors(desk, name):
    """The true ones, of the other tickets and of the gold ones."""
    policy, population, order = desk.policy, traffic(name), desk.order
    model, found = policy.model("default"), []
    for limited in (model, policy.limited(model, policy.overrides[0])):
        places = limited.decide(Scores(population.scores[:, order], NODES)).place[:, None]
        right = population.true * ((places == NODES) | (places == policy.tree.parent[NODES]))
        found.append(1 - right.sum(axis=1)[places[:, 0] != ROOT].mean())
    return found


def test_an_overrides_budget_is_held_apart_from_the_models():
    desk = Rehearsal(held() | {"overrides": [GOLD | {"budget": {"max_error": 0.02}}]})
    desk.play("overconfident", 8000)
    others, gold = errors(desk, "overconfident")
    assert (0.03 < others < 0.06, gold < 0.025) == (True, True)
    assert desk.history.persons_version is desk.history.versions[0]
    assert desk.reviews[SERIES].summary().startswith("Override gold: ")


def test_the_models_labels_do_not_loosen_an_override_that_had_its_thresholds():
    desk = Rehearsal(held(0.99) | {"overrides": [GOLD | {"budget": {"max_error": 0.001}}]})
    desk.play("calm", 1500)
    assert desk.thresholds() < 0.9
    assert desk.thresholds(SERIES) >= 0.99


def test_an_override_is_held_though_the_model_is_not():
    own = GOLD | {"budget": {"max_error": 0.03, "hold": True}}
    desk = Rehearsal(held() | {"budget": None, "overrides": [own]})
    for _ in range(20):
        ids, _, truths = desk.decide("overconfident", 100)
        desk.label(zip(ids, truths, strict=True))
        desk.review(SERIES)
    assert (desk.thresholds(), desk.thresholds(SERIES) > 0.95) == (0.85, True)
    assert len(desk.moves) == len(desk.history.versions) - 1


def test_what_an_override_sends_wrongly_is_not_held_against_the_model():
    desk = Rehearsal(held() | {"overrides": [GOLD | {"to": "Web"}]})
    desk.play("calm", 3000)
    assert desk.thresholds() <= 0.85
    assert (desk.review().labels, desk.review().caution) == (1500, None)


def test_no_other_ticket_pays_for_an_override_with_loose_thresholds_and_no_budget():
    desk = Rehearsal(held() | {"overrides": [GOLD | {"thresholds": 0.3}]})
    desk.play("calm", 4000)
    others, gold = errors(desk, "calm")
    assert (0.03 < others < 0.06, gold > 0.1) == (True, True)
    assert desk.policy.document["overrides"][0]["thresholds"] == 0.3
    assert "does not hold the tickets of 'gold'" in desk.review().summary()


def test_a_new_calibration_brings_new_thresholds_for_an_overrides_budget():
    desk = Desk(LEARNING | {"overrides": [GOLD | {"budget": {"max_error": 0.02}}]}).work(6000)
    others, gold = errors(desk, "clear")
    assert (others < 0.06, gold < 0.025) == (True, True)
    assert desk.thresholds() < desk.thresholds(SERIES) != "never"
    assert "It chose the thresholds of 'gold' anew" in desk.lessons[0]
    before = desk.reviews[SERIES].labels
    desk.restart()
    assert desk.review(SERIES).labels == before > 600
