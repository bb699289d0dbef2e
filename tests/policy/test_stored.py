"""Stored policies share their sections, and say of each just what a full check says."""

import hashlib
import json
import tracemalloc

import pytest
import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from taxoroute.errors import PolicyError
from taxoroute.policy import Policy, destinations, parse_document, policy_id
from taxoroute.policy.document import canonical_json
from taxoroute.policy.stored import PolicyStore
from tests.changes.help_desk import PLAN, document

SHARES = st.floats(0, 1) | st.sampled_from([0, 1, 0.0, -0.0, 1.0, 1e-4, 1e-5, 1e-7])
NODES = st.sampled_from(["Web", "OS", "Software > OS", "Hardware", "Net", "Fax"])
MAPS = st.dictionaries(NODES, SHARES, max_size=2).map(lambda each: each | {"default": 0.5})
TUNING = {
    "thresholds": MAPS | SHARES | st.sampled_from([7, True, None, "0.5", {"Web": 0.5}, 2**60]),
    "budget": st.sampled_from([{"max_error": 0.1, "tuned": {"Web": 0.7}}, None, {}]),
    "reliability": st.sampled_from([{"confidence": [1], "correct": [1]}, {"confidence": [1]}]),
}
OTHER_KEYS = st.sampled_from(
    [
        *[{}, {"aliases": {"Net": "Network"}}, {"shadow": True}] * 3,
        {"routes": {"Web": "it.ledger"}},
        {"calibration": {"method": "guess"}},
        {"models": []},
        {"models": {"v2": 1}},
        {"models": {"é\U0001f600": {}, "é\uff5e": {"max_depth": 0}}},
        {"unheard_of": 1},
    ]
)
SOUND = json.dumps(document(models={"v2": {"thresholds": {"default": 0.5}}})).encode()
ODD = {
    "a mark": b"\xef\xbb\xbf" + SOUND,
    "a key twice": SOUND.replace(b'"thresholds": 0.6', b'"thresholds": 0.6, "thresholds": 0.7'),
    "a model twice": SOUND.replace(b'"v2":', b'"v2": {}, "v2":'),
    "a node twice": SOUND.replace(b'"default": 0.5', b'"default": 0.5, "default": 0.5'),
    "not UTF-8": SOUND.replace(b"Web", b"W\xe9b"),
    "half a character": SOUND.replace(b"v2", rb"\ud83d"),
    "not a number": SOUND.replace(b"0.5", b"NaN"),
    "too large a number": SOUND.replace(b"0.5", b"1e999"),
    "no thresholds": SOUND.replace(b'"thresholds": 0.6,', b""),
    "too deep": SOUND.replace(b"0.5", b"[" * 100_000 + b"]" * 100_000),
    "more after it": SOUND + b"{}",
    "a list": b"[]",
    "no keys": b"{}",
}


def outcome(step):
    try:
        return step()
    except PolicyError:
        return None


def assert_agrees_with_a_full_check(value):
    stored = PolicyStore().add(value)
    assert stored.id == outcome(lambda: policy_id(parse_document(value)))
    topics = outcome(lambda: destinations(Policy.parse(value), PLAN))
    assert outcome(lambda: destinations(stored.check(PLAN), PLAN)) == topics
    if topics:
        assert stored.load(PLAN).document == stored.document() == parse_document(value)


@settings(max_examples=200)
@given(*[st.fixed_dictionaries({}, optional=TUNING)] * 2, OTHER_KEYS, st.sampled_from([None, 1]))
def test_the_quick_check_and_id_agree_with_the_full_ones(tuning, of_model, other, indent):
    whole = document(**tuning, models={"v2": of_model}) | other
    assert_agrees_with_a_full_check(json.dumps(whole, indent=indent).encode())


OF_OVERRIDES = {
    "thresholds": TUNING["thresholds"],
    "budget": st.sampled_from(
        [None, {}, *({"max_error": 0.1} | each for each in ({}, {"hold": True, "learn": True}))]
        + [{"max_error": 0.1, "departments": {name: 0.2}} for name in ("Hardware", "Web")]
    ),
    "to": st.sampled_from(["Web", None, "Fax"]),
    "topic": st.sampled_from(["desk", "it.ledger"]),
}


@settings(max_examples=200)
@given(st.fixed_dictionaries({}, optional=OF_OVERRIDES), st.sampled_from([[]] * 5 + [[1], [{}]]))
def test_they_agree_on_overrides(effects, others):
    overrides = [{"name": "german", "when": {"/lang": "de"}, **effects}, *others]
    assert_agrees_with_a_full_check(json.dumps(document(overrides=overrides)).encode())


@pytest.mark.parametrize("name", ODD)
def test_they_agree_on_odd_text_too(name):
    assert_agrees_with_a_full_check(ODD[name])


@given(st.dictionaries(st.text(max_size=3), SHARES, max_size=4))
def test_a_map_of_thresholds_is_spelled_as_the_rfc_says(thresholds):
    assert canonical_json(thresholds) == rfc8785.dumps(thresholds)


NAMES = st.text('a"\x7f\u2028\uffff\U0001f600', max_size=2) | st.text(max_size=2)
NAME_LISTS = st.lists(NAMES | st.floats(0, 1), max_size=3)


@given(st.dictionaries(NAMES, NAMES | NAME_LISTS | st.dictionaries(NAMES, NAME_LISTS), max_size=3))
def test_so_is_a_taxonomy(taxonomy):
    whole = {"taxonomy": taxonomy, "thresholds": 1.0}
    assert canonical_json(whole) == rfc8785.dumps(whole)


@pytest.mark.parametrize("section", ["models", "overrides"])
def test_versions_that_differ_in_thresholds_are_held_and_compiled_once(monkeypatch, section):
    classes = [hashlib.sha256(bytes([n])).hexdigest() * 8 for n in range(100)]
    store, compiled, compile_ = PolicyStore(), [], Policy.__init__
    monkeypatch.setattr(Policy, "__init__", lambda *given: compiled.append(compile_(*given)))

    def version(number):
        tuned = {"thresholds": {"default": 0.5, "Web": number / 100}}
        sections = {
            "models": {"v2": {"classes": classes, **tuned}},
            "overrides": [{"name": "large", "when": {"/customer": classes}, **tuned}],
        }
        return json.dumps(document(**tuned, **{section: sections[section]})).encode()

    tracemalloc.start()
    held = [store.add(version(number)) for number in range(100)]
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert size < 10 * len(version(0))
    assert len({each.id for each in held if each.check(PLAN)}) == 100
    assert len(compiled) == 1
