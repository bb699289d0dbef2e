"""The router's pure step, without a broker."""

import json

import pytest

from taxoroute.kafka.clients import BrokerError
from taxoroute.ledger import unpack
from tests.router.steps import step
from tests.support.messages import output


def test_a_routed_message_keeps_the_inputs_key_and_headers():
    [(value, key, headers)] = step([output(7)], key=b"", headers=[("trace", b"1")])[
        "a.dept.hardware"
    ]
    assert (key, headers) == (b"", {"trace": b"1"})
    assert json.loads(value)["source"] == {"topic": "a.model-outputs", "partition": 2, "offset": 0}


def test_without_a_key_the_id_is_the_key():
    assert [key for _, key, _ in step([output(7), output("é")])["a.dept.hardware"]] == [
        b"7",
        "é".encode(),
    ]


def test_a_shadow_policy_writes_only_the_ledger():
    policy = {"shadow": True, "routes": {"Web": "elsewhere"}}
    written = step([output(1, "Web"), "bad"], [{"id": 1, "label": "Web"}, "bad"], policy)
    assert list(written) == ["a.ledger"]
    assert len(written["a.ledger"]) == 2


def test_a_shadow_model_reaches_the_ledger_and_no_department():
    policy = {"input": {"model": "/model"}, "models": {"v2": {"shadow": True}}}
    written = step([output(1, "Web", model="v2"), output(1)], policy=policy)
    assert set(written) == {"a.dept.hardware", "a.ledger"}
    assert {unpack(value).model for value, _, _ in written["a.ledger"]} == {"default", "v2"}


def test_a_record_of_several_outputs_is_refused_whole():
    several = {"all": [output("a"), output("b", "Web")]}
    written = step(
        [several, {"all": [output("c")]}],
        policy={"input": {"each": "/all"}},
        obstacles={"a.dept.software": "it is gone"},
    )
    assert [key for _, key, _ in written["a.dept.hardware"]] == [b"c"]
    assert unpack(written["a.ledger"][0][0]).ids == ["c"]
    assert [json.loads(value) for value, _, _ in written["a.dead-letters"]] == [several]


def test_headers_count_towards_a_topics_limit():
    written = step([output(1)], limits={"a.dept.hardware": 1000}, headers=[("big", b"x" * 900)])
    assert [h["taxoroute.reason"] for _, _, h in written["a.dead-letters"]] == [b"too_large"]


@pytest.mark.parametrize(("emit", "advised"), [("envelope", True), ("original", False)])
def test_forward_is_advised_only_where_the_policy_could_have_it(emit, advised):
    large = output(1, text="x" * 1000)
    written = step([large], policy={"emit": emit}, limits={"a.dept.hardware": 1000})
    [(_, _, headers)] = written["a.dead-letters"]
    assert b"raise its max.message.bytes" in headers["taxoroute.detail"]
    assert (b"`forward`" in headers["taxoroute.detail"]) == advised


def test_a_replayed_record_is_ordered_by_its_first_timestamp_even_if_it_fails_again():
    earlier = [("taxoroute.reason", b"too_large"), ("taxoroute.timestamp", b"1234")]
    earlier.append(("taxoroute.first-refused", b"2,0,5000"))
    written = step(
        [output(1), "bad"], [{"id": id_, "label": "OS"} for id_ in (1, 2)], headers=earlier
    )
    decisions, labels = (unpack(value) for value, _, _ in written["a.ledger"])
    assert decisions.rows["timestamp"].tolist() == [1234]
    assert {each.id: each.order for each in labels.labels} == {
        "1": (1234, -1, 1234),
        "2": (1234, 2, 0),
    }
    [(_, _, headers)] = written["a.dead-letters"]
    assert (headers["taxoroute.reason"], headers["taxoroute.timestamp"]) == (b"no_id", b"1234")


@pytest.mark.parametrize("topic", ["a.ledger", "a.dead-letters"])
def test_what_has_nowhere_else_to_go_stalls_the_batch(topic):
    with pytest.raises(BrokerError, match=f"too large for topic {topic}.*max.message.bytes"):
        step([output(1), "bad"], limits={topic: 120})
