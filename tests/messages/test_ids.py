"""Ids that are equal to a person meet, wherever they stand."""

import pytest

from taxoroute.messages import read_labels, read_outputs
from tests.messages.batches import policy, routed
from tests.messages.commands import evaluate
from tests.support.messages import records

SCORES = {"probabilities": {"Web": 0.9}}
SEVENS = [7, "7", 7.0, "7.0", "7.00"]


@pytest.mark.parametrize("batch", [1, 5], ids=["alone", "with fixed classes"])
@pytest.mark.parametrize("layout", [{}, {"strip_prefix": "x"}], ids=["fast", "general"])
def test_every_spelling_of_a_whole_number_is_one_id(layout, batch):
    rules = policy(input=layout)
    for id_ in SEVENS:
        assert read_outputs(rules, records([SCORES | {"id": id_}] * batch)).ids == ["7"] * batch
        [label], _ = read_labels(rules, records([{"id": id_, "label": "Web"}]))
        assert label.id == "7"


@pytest.mark.parametrize(
    ("place", "key"),
    [
        ("/id", b"7.0"),
        ("key", b"7.0"),
        ("header:ticket", None),
        ("key:", b'"7"'),
        ("key:/id", b'{"id": 7.0}'),
        ("key:/id", b'\0\0\0\0\x01{"id": 7}'),
        ("key:/payload/id", b'{"schema": {}, "payload": {"id": "7"}}'),
    ],
)
def test_keys_and_headers_give_the_same_id(place, key):
    rules = policy(input={"id": place}, labels={"id": place})
    batch = records([SCORES | {"label": "Web"}], key, [("ticket", b"7.0")])
    assert read_outputs(rules, batch).ids == ["7"]
    assert read_labels(rules, batch)[0][0].id == "7"


def test_codes_versions_and_numbers_that_may_be_rounded_stay_as_they_are():
    ids = ["007", "07.0", "1.10", "1.0.0", "v1.0", "7.", "7e0", "+7.0", f"{2**53}.0", "1.05"]
    assert read_outputs(policy(), records([SCORES | {"id": each} for each in ids])).ids == ids


@pytest.mark.parametrize("id_", [7.5, float(2**53)])
def test_a_number_that_is_not_exactly_whole_is_no_id(id_):
    [reject] = read_outputs(policy(), records([SCORES | {"id": id_}])).rejects
    assert reject.reason == "invalid_id"


def test_a_routed_message_keeps_the_text_of_its_id_and_of_its_model():
    values = [SCORES | {"id": id_, "m": "2.0"} for id_ in ("7.0", 7.0)]
    found = routed(policy(input={"model": "/m"}), values)
    assert [(repr(one["id"]), one["model"]) for one in found] == [("'7.0'", "2.0"), ("7", "2.0")]


@pytest.mark.parametrize(
    ("outputs", "labels"),
    [
        ([SCORES | {"id": 7}], "id,label\n7.0,Web\n"),
        ([SCORES | {"id": 7}], [{"id": 7.0, "label": "Web"}]),
        ("id,Web,Network\n7.0,0.9,0.1\n", [{"id": "7", "label": "Web"}]),
    ],
)
def test_ids_that_went_through_pandas_are_scored(outputs, labels):
    assert evaluate(outputs, labels) == (1, 1)


@pytest.mark.parametrize(
    "labels", [[{"key": '{"ticket": 7}', "value": {"label": "Web"}}], "ticket,label\n7,Web\n"]
)
def test_a_label_whose_id_is_inside_its_key_is_scored(labels):
    keys = {"labels": {"id": "key:/ticket"}}
    assert evaluate([SCORES | {"id": 7}], labels, "--records", **keys) == (1, 1)
