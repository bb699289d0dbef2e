"""What a change of overrides or of a share is said to do, without a broker."""

import json

import pytest

from taxoroute.errors import PolicyError
from taxoroute.kafka.topics import planned_topics, refuse_reserved_routes
from taxoroute.policy.differences import differences
from taxoroute.policy.history import History
from taxoroute.policy.sentences import override_sentence
from taxoroute.publishing.description import Description
from taxoroute.publishing.guard import TopicChange
from taxoroute.publishing.override_hazards import probability_hazards
from taxoroute.publishing.recent_fields import OutputFields
from taxoroute.publishing.replay import Moves
from taxoroute.publishing.shares import part_changing_model
from taxoroute.publishing.tuner_hazards import holding_hazards
from tests.changes.help_desk import (
    PLAN,
    RENAMED,
    SETTINGS,
    VPN_IS_DOWN,
    document,
    policy,
    write_lines,
)
from tests.changes.test_hazards import CALIBRATED
from tests.support.messages import output, records

GERMAN = {"name": "german", "when": {"/lang": "de"}, "routes": {"Hardware": "desk.de"}}
RISKY = {
    "name": "risky",
    "when": {"probability": {"Web": 0.2}, "/amount": {"at_least": 1000}},
    "to": "Web",
}
GOLD = {"name": "gold", "when": {"header:tier": ["gold", "platinum"]}, "thresholds": 0.9}
TRAFFIC = [
    *(output(n, VPN_IS_DOWN, lang="de", amount="1200") for n in range(3)),
    output(3, {"OS": 0.9}, lang="de", amount=5),
    output(4, VPN_IS_DOWN, lang="\x1b[2J\u202e", amount="1200"),
    output(5, VPN_IS_DOWN),
]


def with_share(**v2):
    return policy(input={"model": "/model"}, models={"v2": v2})


@pytest.fixture
def diff(run, tmp_path):
    def diff(before, after, *flags):
        files = [
            write_lines(tmp_path / f"{name}.json", [document(overrides=own)])
            for name, own in (("a", before), ("b", after))
        ]
        outputs = write_lines(tmp_path / "outputs.jsonl", TRAFFIC)
        return run("policy", "diff", *files, "--replay", outputs, "--app-id", "it", *flags)

    return diff


@pytest.mark.parametrize(
    ("override", "sentence"),
    [
        (GERMAN, "If /lang is “de”, use the topic desk.de for “Hardware”."),
        (
            RISKY,
            "If /amount is at least 1000 and the probability of “Web” is at least 20%, "
            "send the ticket to “Web”.",
        ),
        (
            GOLD | {"budget": {"max_error": 0.01}, "topic": "vip"},
            "If the header tier is “gold” or “platinum”, use the threshold 90%, keep to an error "
            "budget of 1% and use the topic vip, even for triage.",
        ),
        (
            {"name": "x", "when": {"key": {"not": [7, "7"], "exists": True}}, "to": None},
            "If the key is not 7 or “7” and is present, send the ticket to triage.",
        ),
    ],
)
def test_an_override_reads_as_a_sentence(override, sentence):
    own = policy(overrides=[override])
    assert override_sentence(own.overrides[0].spec, own.names) == sentence


def test_a_change_of_topic_alone_is_a_move(diff):
    [told] = json.loads(diff([], [GERMAN], "--json"))["replay"]["overrides"]
    assert (told["tickets"], told["matches"], told["takes_effect"]) == (6, 4, 3)
    assert told["moves"] == [{"from": "it.dept.hardware", "to": "desk.de", "count": 3}]
    assert "override german matches 4, and takes effect in 3" in diff([], [GERMAN])


def test_one_that_matches_nothing_shows_what_the_fields_had_as_inert_text(diff):
    printed = diff([], [GERMAN | {"when": {"/lang": "DE"}}, RISKY, GOLD])
    assert "warning: overrides 'german', 'risky', 'gold' match none of the last 6" in printed
    assert (
        r"/lang is text in 5, missing in 1. Most often: “de” (4), “\x1b[2J\u202e” (1)." in printed
    )
    assert "/amount is text in 4, a number in 1, missing in 1." in printed
    assert "“Web” is at most 22.0% likely." in printed
    assert "the header tier is missing from all of them." in printed


def test_fields_are_offered_from_each_element_without_the_scores():
    sent = {
        "items": [
            output(1, VPN_IS_DOWN, user={"vip": True}),
            output(2, VPN_IS_DOWN, user={"vip": 1}),
        ]
    }
    found = OutputFields(policy(input={"each": "/items"}), records([sent, "broken"])).common()
    assert {each.field: each.values for each in found} == {
        "/id": [(1, 1), (2, 1)],
        "/user/vip": [(True, 1), (1, 1)],
    }


def test_only_what_an_override_does_is_a_difference():
    def changes(after):
        found = differences(policy(overrides=[GERMAN, GOLD]), after, PLAN)
        return {(each.kind, each.model or each.subject) for each in found if each.kind != "topic"}

    respelt = GERMAN | {"when": {"/lang": ["de"]}, "routes": {"Devices": "desk.de"}}
    assert changes(policy(RENAMED, overrides=[respelt, GOLD])) == {("renamed", "Devices")}
    assert changes(policy(overrides=[GOLD | {"thresholds": 0.8}, GERMAN])) == {
        ("threshold", "(override) gold"),
        ("override_order", "overrides"),
    }
    assert changes(policy(overrides=[GERMAN | {"to": None}])) == {
        ("override", "german"),
        ("override", "gold"),
    }


def test_a_change_deep_in_a_long_list_is_told():
    before, after = (
        policy(overrides=[GOLD | {"when": {"/account": list(range(end))}}]) for end in (50, 51)
    )
    [change] = Description(before, after, differences(before, after, PLAN)).overrides()
    assert change.details == ["The list of /account gains 50."]


def test_the_guard_knows_the_topics_that_overrides_reach():
    def change(before, after, **keys):
        return TopicChange.between(*(policy(overrides=o, **keys) for o in (before, after)), PLAN)

    all_german = {"name": "all", "when": {"/lang": {"exists": True}}, "topic": "all"}
    assert change([GERMAN], [GERMAN, all_german]) == (["all"], [])
    assert change([GERMAN, all_german], [all_german, GERMAN]) == ([], ["desk.de"])
    assert change([], [RISKY, GERMAN], max_depth=0) == (["it.dept.software"], [])


def test_a_topic_that_gets_triage_is_kept_as_long_as_triage():
    overrides = [GERMAN, GOLD | {"topic": "vip"}, RISKY | {"topic": "risk"}]
    configs = {
        each.name: each.config for each in planned_topics(SETTINGS, policy(overrides=overrides))
    }
    assert configs["vip"] == configs["it.triage"] != configs["it.dept.hardware"]
    assert configs["desk.de"] == configs["risk"] == configs["it.dept.hardware"]
    with pytest.raises(PolicyError, match=r"overrides\.gold: 'it\.audit' is one of the worker's"):
        refuse_reserved_routes(SETTINGS, policy(overrides=[GOLD | {"topic": "it.audit"}]))


def test_check_warns_of_a_hidden_override_and_show_draws_each(run, tmp_path):
    narrower = GERMAN | {"name": "berlin", "when": {"/lang": "de", "/city": "Berlin"}}
    file = write_lines(tmp_path / "p.json", [document(overrides=[GERMAN, narrower])])
    assert "'berlin' never takes effect, since 'german' matches" in run("policy", "check", file)
    assert "  berlin  If /lang is “de” and /city is “Berlin”, use" in run("policy", "show", file)


def test_a_new_calibration_is_said_to_change_what_a_probability_matches():
    before, after = policy(overrides=[RISKY, GOLD]), policy(overrides=[RISKY, GOLD], **CALIBRATED)
    [warning] = probability_hazards(before, after, [])
    assert "the tickets that 'risky' match" in str(warning)
    assert not list(probability_hazards(after, after, []))


def test_the_warnings_about_a_tuners_thresholds_know_those_of_an_override():
    def with_thresholds(held, other=0.9):
        budgeted = GERMAN | {"budget": {"max_error": 0.01, "hold": True}, "thresholds": held}
        return policy(overrides=[budgeted, GOLD | {"thresholds": other}], audit_rate=0.1)

    def warnings(after):
        found = holding_hazards(history, after, differences(with_thresholds(0.8), after, PLAN))
        return [each.cause for each in found]

    history = History(PLAN)
    history.append(with_thresholds(0.7).published(), 0, "person")
    history.append(with_thresholds(0.8).published(), 1, "tuner")
    assert warnings(with_thresholds(0.8, other=0.5)) == []
    for replaced in (0.7, None):
        [warning] = warnings(with_thresholds(replaced))
        assert "replaces the thresholds that the tuner set" in warning
    *_, floor = warnings(with_thresholds({"default": 0.8, "Web": 0.95}))
    assert floor == "the tuner will never lower the threshold of Web in override 'german'"


def test_an_id_that_changes_model_moves_once_from_one_answer_to_the_other():
    sent = [output(n, VPN_IS_DOWN) for n in range(400)]
    sent += [output(n, {"OS": 0.9}, model="v2") for n in range(400)]
    before, after = with_share(share=0.1), with_share(share=0.35)
    report = Moves(before, after, SETTINGS).add([records(sent)]).report()
    count = report["change_model"]
    assert 70 < count < 130
    assert report["moves"] == [
        {"from": "it.dept.hardware", "to": "it.dept.software", "count": count}
    ]
    assert part_changing_model(before, after) == pytest.approx(0.25)
    assert part_changing_model(after, with_share(shadow=True)) == pytest.approx(0.35)
