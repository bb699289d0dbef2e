"""Which overrides and shares are refused, and which overrides are always hidden."""

import re

import pytest

from taxoroute.errors import PolicyError
from taxoroute.policy import Policy, destinations, parse_document
from taxoroute.policy.override_order import hidden_overrides
from taxoroute.policy.override_spec import MAX_OVERRIDES, override_series
from taxoroute.policy.yaml_text import read_yaml
from tests.changes.help_desk import PLAN, document

GERMAN = {"name": "german", "when": {"/lang": "de"}}
DESK = GERMAN | {"topic": "desk"}
NAMED = {"input": {"model": "/model"}}


def refused(message, **keys):
    with pytest.raises(PolicyError, match=re.escape(message)):
        destinations(Policy(document(**keys)), PLAN)


@pytest.mark.parametrize(
    ("effects", "message"),
    [
        ({}, ": it has no effect"),
        ({"routes": {}}, ": it has no effect"),
        ({"to": "Wbe"}, ".to: unknown node 'Wbe'"),
        ({"to": False}, ".to: found False, but expected text"),
        ({"too": "Web"}, ".too: unknown key. Did you mean 'to'?"),
        ({"thresholds": {"default": 0.5, "Fax": 1}}, ".thresholds: unknown node 'Fax'"),
        ({"thresholds": 90}, ".thresholds: 90 is outside 0–1"),
        ({"routes": {"Fax": "desk"}}, ".routes: unknown node 'Fax'"),
        ({"topic": "a b"}, ".topic: 'a b' is an illegal topic name"),
        ({"topic": ""}, ".topic: '' is an illegal topic name"),
        ({"topic": "it.ledger"}, ": 'it.ledger' is one of the worker's own topics"),
        ({"routes": {"Web": "it_ledger"}}, ": Kafka cannot hold both"),
        ({"topic": "a", "routes": {"Web": "b"}}, ": `topic` is for all of its tickets"),
        ({"to": None, "budget": {"max_error": 0.1}}, ": `to` decides without thresholds"),
        ({"budget": {"max_error": 0.1, "learn": True}}, ": an override shares the model's calib"),
        ({"budget": {"max_error": 0, "departments": {"Web": 0}}}, ".budget.departments: 'Web' is"),
    ],
)
def test_a_bad_effect_is_refused_with_the_overrides_name(effects, message):
    refused(f"overrides.german{message}", overrides=[GERMAN | effects])


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ({}, ": it is empty"),
        ({"lang": "de"}, ": 'lang' is no field"),
        ({"probability": {}}, ": `probability` names no node"),
        ({"probability": {"Fax": 0.2}}, ".probability: unknown node 'Fax'"),
        ({"probability": {"Web": 20}}, ".probability.Web: 20 is outside 0–1"),
        ({"/a": None}, "./a: a value is empty or null"),
        ({"/a": []}, "./a: the list is empty"),
        ({"/a": [["de"]]}, "./a: a value must be text, a number, true or false"),
        ({"/a": ["se", False]}, "./a: true or false stands among texts"),
        ({"/a": {"tier": "gold"}}, "./a: 'tier' is no operator"),
        ({"/a": {"at_least": "5"}}, "./a: `at_least` is '5', but expected a number"),
        ({"/a": {"below": True}}, "./a: `below` is True"),
        ({"/a": {"prefix": 49}}, "./a: `prefix` is 49, but expected some text"),
        ({"/a": {"exists": "no"}}, "./a: `exists` is 'no', but expected true or false"),
        ({"/a": {"at_least": 5, "below": 5}}, "./a: no number is at least 5 and below 5"),
        ({"/a": {"exists": False, "below": 5}}, "./a: a missing field meets no other operator"),
        ({"/a": {"not": 2**53}}, "./a: a number must lie within"),
    ],
)
def test_so_is_a_bad_condition(when, message):
    refused(f"overrides.german.when{message}", overrides=[DESK | {"when": when}])


def test_so_are_bad_names_and_too_much():
    refused("the name 'german' is used twice", overrides=[DESK, DESK])
    refused("overrides.(number 2).name: this key is required", overrides=[DESK, {"to": None}])
    refused("has an override's name", overrides=[DESK], models={override_series("german"): {}})
    many = [DESK | {"name": str(number)} for number in range(MAX_OVERRIDES + 1)]
    refused("there are 501, over the limit of 500", overrides=many)
    assert len(Policy(document(overrides=many[1:])).overrides) == MAX_OVERRIDES
    listed = DESK | {"when": {"/a": {"not": [None] * 20_001}}}
    refused("with 'german', they pass the limit of 20,000 values", overrides=[listed])
    wide = DESK | {"when": {f"/{number}": 1 for number in range(251)}}
    refused("the limit of 250 fields", overrides=[wide])


def test_a_bad_share_is_refused():
    refused("models.v2.share: 10 is outside 0–1", models={"v2": {"share": 10}}, **NAMED)
    refused("`models.v2.share` needs `input.model`", models={"v2": {"share": 0.1}})
    refused("`shadow` routes nothing", models={"v2": {"share": 0, "shadow": True}}, **NAMED)
    refused("are both set", models={"v2": {"share": 0.1}, "v3": {"share": 0.1}}, **NAMED)


def test_norway_stays_a_country_in_yaml():
    text = b"overrides: [{name: nordic, when: {/country: [se, no]}, to: null}]"
    [override] = Policy(document(**parse_document(text, read_yaml))).overrides
    assert [override.conditions["/country"].holds(each) for each in ("no", False)] == [True, False]
    assert override.to == 0


def test_names_and_codes_stay_text_in_yaml():
    when = "{/zip: [01067, 1067], /phone: {prefix: 49, not: +4930}}"
    [written] = read_yaml(f"overrides: [{{name: 1, when: {when}, to: 007}}]")["overrides"]
    assert written == {
        "name": "1",
        "when": {"/zip": ["01067", 1067], "/phone": {"prefix": "49", "not": "+4930"}},
        "to": "007",
    }


@pytest.mark.parametrize(
    ("top", "own", "held"),
    [
        (True, {}, True),
        (False, {}, False),
        (True, {"hold": False}, False),
        (False, {"hold": True}, True),
    ],
)
def test_a_budget_is_held_as_the_top_level_one_unless_it_says_otherwise(top, own, held):
    overrides = [GERMAN | {"budget": {"max_error": 0.01, **own}}, DESK | {"name": "plain"}]
    policy = Policy(document(overrides=overrides, budget={"max_error": 0.1, "hold": top}))
    assert policy.judge.budget(override_series("german")).hold is held
    assert policy.judge.budget(override_series("plain")) is None
    assert policy.limited(policy.model("default"), policy.overrides[0]).held is held


def hidden(first, second):
    overrides = [DESK | {"name": "first"} | first, DESK | second]
    return hidden_overrides(Policy(document(overrides=overrides)))


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        ({"/a": ["de", "fr"]}, {"/a": "de", "/b": 1}),
        ({"/a": {"at_least": 10}}, {"/a": {"at_least": 20, "below": 30}}),
        ({"/a": {"prefix": "de"}}, {"/a": {"prefix": "de-"}}),
        ({"/a": {"not": "de"}}, {"/a": {"exists": False}}),
        ({"key": {"exists": True}}, {"key": {"prefix": "de"}}),
        ({"probability": {"Web": 0.2}}, {"probability": {"Web": 0.5}}),
    ],
)
def test_a_wider_override_hides_a_later_one_and_not_the_other_way_round(wide, narrow):
    assert hidden({"when": wide}, {"when": narrow}) == [("german", {"topic": "first"}, True)]
    assert hidden({"when": narrow}, {"when": wide}) == []


def test_hiding_goes_by_effect():
    hardware, network = ({"topic": None, "routes": {n: "desk"}} for n in ("Hardware", "Network"))
    assert hidden(hardware, network) == [("german", {"topic": "first"}, True)]
    assert hidden(network, hardware) == hidden(hardware, {}) == []
    assert hidden({}, {"max_depth": 1}) == [("german", {"topic": "first"}, False)]
    limits, sender = {"topic": None, "max_depth": 1}, {"to": "Web"}
    assert hidden(limits, sender) == [("first", {"limits": "german"}, True)]
