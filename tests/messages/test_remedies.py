"""Each remedy is followed, and then the message is read."""

import json
import math
import re
from copy import deepcopy

import pytest

from taxoroute.inference.advice import layout_advice
from taxoroute.messages import read_labels
from taxoroute.policy.yaml_text import read_yaml
from tests.messages.batches import CLASSES, policy, route, routed
from tests.support.messages import records

WEB = {"Web": 0.9}
PAIR = {"label": "Web", "score": 0.9}
TWINS = {"root": "IT", "paths": ["Software > Web", "Legal > Web"]}


def changed(keys, settings):
    """A policy's keys with settings such as `input.kind: logits`."""
    keys = deepcopy(keys)
    for setting in settings:
        [(path, value)] = read_yaml(setting).items()
        *sections, last = path.split(".")
        section = keys
        for name in sections:
            section = section.setdefault(name, {})
        section[last] = value
    return keys


def scores(given, **more):
    return {"probabilities": given, **more}


def refusal(keys, value, key=b"k"):
    messages, [reject] = route(policy(**keys), [value], key=key)
    assert messages == []
    return reject.detail


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ({}, {"result": {"scores": WEB}}),
        ({}, {"output": PAIR}),
        ({}, [PAIR]),
        ({}, [[PAIR]]),
        ({}, {"Web": 0.9, "at": 12}),
        ({"input": {"scores": "/out/score"}}, {"out": PAIR}),
        ({"input": {"scores": ""}}, {"out": PAIR, "at": 12}),
        ({}, scores({"label": "Web", "took": 1.5, "confidence": 0.9})),
        ({}, scores({"category": "Web", "confidence": 0.9})),
        ({}, scores([{"Name": "Web", "Confidence": 0.9}])),
        ({"input": {"scores": ""}}, {"category": "Web", "p": 0.9}),
        ({}, scores({"Web": -0.1})),
        ({}, scores({"Web": -0.1, "Network": -3})),
        ({}, scores({"Web": 4, "Network": -3})),
        ({}, scores({"Web": 90, "Network": 10})),
        ({}, scores({"Web": 0.9, "Network": 0.3})),
        ({"input": {"kind": "logits"}}, scores({"Web": -0.1})),
        ({"input": {"kind": "logits", "classes": CLASSES}}, scores({"Web": -0.1, "Network": -3})),
        ({"input": {"kind": "logprobs"}}, scores(WEB)),
        (
            {"input": {"model": "/m"}, "models": {"v2": {"kind": "percent"}}},
            scores({"Web": math.log(0.9)}, m="v2"),
        ),
        ({}, scores({"__label__Web": 0.9})),
        ({}, scores({"class:Web": 0.9})),
        ({"input": {"scores": "/probabilities"}}, scores(["0.9:0:Web"])),
        ({"input": {"classes": CLASSES}}, scores([[0.9, 0, 0.1]] * 2)),
        ({}, scores([{"id": 1, "scores": WEB}])),
        ({"input": {"scores": "/predictions/0"}}, {"predictions": [WEB, WEB]}),
        (
            {"input": {"scores": "/results/0/p", "classes": "/results/0/names"}},
            {"results": [{"p": [0.9], "names": ["Web"]}] * 2},
        ),
    ],
)
def test_a_reject_points_to_init_and_the_tried_settings_route_its_message(keys, value):
    detail = refusal(keys, value)
    assert "`taxoroute init`" in detail
    assert not re.search(r"`input\.(scores|each|kind|\w+_field|strip_prefix): ", detail)
    advice = str(layout_advice(policy(**keys), records([value], b"k")))
    wanted, _, unwanted = advice.lower().partition("remove ")
    settings = re.findall(r"`((?:input|models)\.[^`]+: [^`]+)`", advice[: len(wanted)])
    mended = changed(keys, settings)
    for key in re.findall(r"`input\.(\w+)`", unwanted):
        del mended["input"][key]
    assert {one["node"] for one in routed(policy(**mended), [value], key=b"k")} == {"Web"}


@pytest.mark.parametrize(
    ("keys", "value", "said", "settings"),
    [
        ({}, scores([0.9, 0, 0]), "`input.classes`", [f"input.classes: {CLASSES}"]),
        ({}, scores({"0": 0.9}), "`input.classes`", [f"input.classes: {CLASSES}"]),
        (
            {},
            scores({"LABEL_0": 0.9}),
            "`taxoroute init`",
            ["input.strip_prefix: LABEL_", f"input.classes: {CLASSES}"],
        ),
        (
            {"input": {"model": "/m"}, "models": {"v2": {"classes": ["Web"]}}},
            scores([0.9, 0, 0], m="v2"),
            "`models.v2.classes`",
            [f"models.v2.classes: {CLASSES}"],
        ),
        (
            {"input": {"classes": ["Web"]}},
            scores({"2": 0.9}),
            "`input.classes`",
            [f"input.classes: {CLASSES}"],
        ),
        (
            {"input": {"classes": "/c"}},
            scores([0.9], names=["Web"]),
            "`input.classes`",
            ["input.classes: /names"],
        ),
        (
            {"input": {"scores": "", "kind": "logits"}},
            {"Web": 3, "Network": 0, "Printer": 0, "took": 12},
            "`input.classes`",
            [f"input.classes: {CLASSES}"],
        ),
        (
            {"input": {"combiner": "multiply"}},
            scores({"Software": -0.1, "Web": -0.1}),
            "`input.kind`",
            ["input.kind: logprobs"],
        ),
        ({}, scores({"Fax": 0.9}), "`aliases`", ["aliases.Fax: Printer"]),
        ({}, scores({"Fax": 0.9}), "no_known_class: triage", ["input.no_known_class: triage"]),
        ({"taxonomy": TWINS}, scores(WEB), "`aliases`", ["aliases.Web: Legal > Web"]),
        ({}, scores(WEB, id={"n": 1}), "`input.id`", ["input.id: /id/n"]),
        ({"input": {"id": "header:x"}}, scores(WEB, ticket=1), "`input.id`", ["input.id: /ticket"]),
        ({"input": {"id": "key:/id"}}, scores(WEB), "write `key`", ["input.id: key"]),
        ({"input": {"each": "/a"}}, {"b": [scores(WEB)]}, "`input.each`", ["input.each: /b"]),
    ],
)
def test_the_key_that_a_reject_names_routes_its_message(keys, value, said, settings):
    assert said in refusal(keys, value)
    assert len(routed(policy(**changed(keys, settings)), [value], key=b"k")) == 1


@pytest.mark.parametrize(
    ("value", "said", "mended"),
    [
        (scores({"Web": "0.9"}), "plain number", scores(WEB)),
        (scores(WEB | {"Printer": None}), "leave out", scores(WEB)),
        (scores(WEB | {"count": 300}), "outside the scores", scores(WEB, count=300)),
        (scores(["Web"]), "a number for each class", scores(WEB)),
        (scores(json.dumps(WEB)), "parse it", scores(WEB)),
        (scores("0.9,0.04, 6e-2"), "comma-separated numbers inside a text", scores(WEB)),
        (scores({"Web": -0.1, "Printer": math.inf}), "finite", scores(WEB)),
        (scores({"Web": 900}), "from 0 to 1", scores(WEB)),
        (scores([PAIR, PAIR]), "each class once", scores([PAIR])),
        (scores(WEB, id=2.0**60), "lost digits", scores(WEB, id=2**60)),
        (b"\xef\xbb\xbf" + json.dumps(scores(WEB)).encode(), "byte order mark", scores(WEB)),
    ],
)
def test_what_only_the_sender_can_mend_blames_no_setting_first(value, said, mended):
    detail = refusal({}, value)
    assert said in detail.partition("`input.")[0]
    assert routed(policy(), [mended], key=b"k")[0]["node"] == "Web"


@pytest.mark.parametrize(
    ("keys", "value", "said", "setting"),
    [
        ({}, {"ticket": 7, "label": "Web"}, "`labels.id`", "labels.id: /ticket"),
        ({}, {"id": 7, "class": "Web"}, "`labels.label`", "labels.label: /class"),
        ({}, {"op": "c", "after": {"id": 7, "label": "Web"}}, "preset", "labels.preset: debezium"),
        ({"taxonomy": TWINS}, {"id": 7, "label": "Web"}, "`aliases`", "aliases.Web: Legal > Web"),
        (
            {"input": {"classes": ["Network"]}},
            {"id": 7, "label": 1},
            "`labels.classes`",
            "labels.classes: [Network, Web]",
        ),
    ],
)
def test_the_key_that_a_labels_reject_names_reads_it(keys, value, said, setting):
    _, [reject] = read_labels(policy(**keys), records([value]))
    assert said in reject.detail
    [label], _ = read_labels(policy(**changed(keys, [setting])), records([value]))
    assert (label.id, label.name) == ("7", "Web")


def test_a_tombstones_reject_names_the_key_that_skips_it():
    _, [reject] = read_labels(policy(), records([None]))
    assert "`skip_empty: true`" in reject.detail
    assert read_labels(policy(labels={"skip_empty": True}), records([None])) == ([], [])
