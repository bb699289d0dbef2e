import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taxoroute.messages import decide_outputs
from tests.messages.batches import CLASSES, policy, route, routed
from tests.support.messages import records

GOOD = {"id": "t-1", "probabilities": {"Network": 0.45, "Printer": 0.18, "Web": 0.22}}


def scored(**scores):
    return {"id": "t", "probabilities": GOOD["probabilities"] | scores}


def test_a_routed_message_is_the_contracts():
    text = b'{ "id": "t-1", "n": 1.50, "probabilities": {"Network": 0.45, "Printer": 0.18} }'
    [message], _ = route(policy(), [text])
    assert message.endswith(b'"message":' + text + b"}")
    assert json.loads(message) == {
        "id": "t-1",
        "node": "Hardware",
        "path": ["IT", "Hardware"],
        "depth": 1,
        "is_leaf": False,
        "department": "Hardware",
        "confidence": 0.63,
        "policy": policy().id,
        "model": "default",
        "next": {"node": "Network", "confidence": 0.45, "threshold": 0.6},
        "source": {"line": 0},
        "message": json.loads(text),
    }


def test_a_leaf_has_no_next_and_confidence_stops_at_one():
    [message] = routed(policy(), [{"id": 7, "probabilities": {"Web": 1.04}}])
    assert (message["id"], message["next"], message["confidence"]) == (7, None, 1.0)


def test_only_zeros_go_to_triage_at_any_threshold():
    [message] = routed(policy(thresholds=0), [scored(Network=0, Printer=0, Web=0)])
    assert (message["node"], message["department"], message["confidence"]) == ("IT", None, 1.0)


@pytest.mark.parametrize(
    ("value", "reason", "detail"),
    [
        (None, "empty", "null"),
        (b"", "empty", "empty"),
        (b"null", "empty", "null"),
        (b"{", "invalid_json", "character 1"),
        (json.dumps(GOOD).encode()[:-1] + b', "x": "\xff"}', "invalid_utf8", "UTF-8"),
        (b"[" * 2000 + b"]" * 2000, "invalid_json", "less deeply"),
        (b"\0\0\0\0\x07\x06t-1\x02", "unsupported_format", "Avro or Protobuf"),
        (GOOD | {"x": "y" * 2**23}, "too_large", "over the limit"),
        ({"probabilities": {"Web": 1}}, "no_id", "/id or in the key"),
        (GOOD | {"id": ""}, "no_id", "/id"),
        (GOOD | {"id": 2**64}, "invalid_id", "64-bit"),
        (GOOD | {"id": True}, "invalid_id", "True"),
        (GOOD | {"id": "x" * 1025}, "invalid_id", "1,024"),
        ({"id": "t"}, "no_scores", "/probabilities"),
        ({"id": "t", "probabilities": {}}, "no_scores", "{}"),
        ({"id": "t", "probabilities": [0.5, 0.5]}, "invalid_scores", "input.classes"),
        ({"id": "t", "probabilities": [["Web", 0.1], ["Web", 0.2]]}, "invalid_scores", "twice"),
        (scored(Web=float("nan")), "invalid_json", "no NaN"),
        (scored(Web=None), "invalid_scores", "'Web' is None"),
        (scored(Web=False), "invalid_scores", "'Web' is False"),
        (scored(Web="0.2"), "invalid_scores", "'Web' is '0.2'"),
        (scored(Web=-0.1), "invalid_scores", "negative"),
        (scored(Web=0.43), "sum_too_large", "input.kind"),
        (scored(Web=1e308, Network=1e308), "sum_too_large", "input.kind"),
        ({"id": "t", "probabilities": {"Cat": 1}}, "no_known_class", "'Cat'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_output_is_one_reject_and_the_batch_goes_on(value, reason, detail):
    messages, [reject] = route(policy(), [GOOD, value, GOOD, GOOD, GOOD])
    assert (reject.row, reject.reason) == (1, reason)
    assert detail in reject.detail
    assert [json.loads(message)["source"]["line"] for message in messages] == [0, 2, 3, 4]


def test_the_key_stands_in_for_a_missing_id_and_order_holds():
    keyed = {"probabilities": {"Web": 1}}
    found = routed(policy(), [GOOD, keyed, GOOD, GOOD, keyed], key=b"k")
    assert [message["id"] for message in found] == ["t-1", "k", "t-1", "t-1", "k"]
    assert [message["node"] == "Web" for message in found] == [False, True, False, False, True]


def test_an_unknown_class_adds_to_no_node_and_is_counted():
    values = [scored(Cat=0.1), scored(Dog=0.05), scored(Cat=0.1)]
    decided = decide_outputs(policy(), records(values))
    assert decided.confidence.tolist() == [0.63] * 3
    assert decided.unknown_classes == {("default", "Cat"): 2, ("default", "Dog"): 1}
    assert decided.unplaced_mass == {"default": pytest.approx(0.25)}


def test_a_name_that_two_nodes_share_is_rejected_with_both():
    paths = ["A > Other", {"path": "B > Other", "id": "9"}]
    values = [{"id": 1, "probabilities": {name: 0.9, "A": 0.1}} for name in ("Other", "9")]
    [message], [reject] = route(policy(taxonomy={"root": "R", "paths": paths}), values)
    assert "'R > A > Other' or 'R > B > Other'" in reject.detail
    assert (json.loads(message)["node"], json.loads(message)["node_id"]) == ("Other", "9")


@pytest.mark.parametrize(
    ("kind", "scores", "confidence"),
    [
        ("percent", {"Web": 70}, 0.7),
        ("independent", {"Web": 0.7}, 0.7),
        ("independent", {"Web": 0.9, "Network": 0.3}, 0.75),
        ("logits", {"Web": 1000, "Network": -1000}, 1.0),
    ],
)
def test_kinds_never_scale_a_probability_up(kind, scores, confidence):
    [message] = routed(policy(input={"kind": kind}), [{"id": 1, "probabilities": scores}])
    assert (message["node"], message["confidence"]) == ("Web", confidence)


def test_forward_copies_only_its_fields_and_keeps_their_text():
    text = b'{"id":1,"probabilities":{"Web":1},"a":{"n":123456789012345678901234,"secret":1}}'
    [message], _ = route(policy(forward=["/a/n", "/absent", "/id/x"]), [text])
    assert message.endswith(b'"message":{"a":{"n":123456789012345678901234}}}')


def test_the_audit_sample_is_a_share_chosen_by_id():
    values = [GOOD | {"id": n} for n in range(5000)]
    small, large = (
        {m["id"] for m in routed(policy(audit_rate=rate), values) if m.get("audit")}
        for rate in (0.1, 0.3)
    )
    assert 430 < len(small) < 570
    assert small < large
    assert routed(policy(audit_rate=0.1), [GOOD | {"id": str(min(small))}])[0]["audit"] is True


def test_each_model_has_its_own_thresholds_and_shadow():
    rules = policy(input={"model": "/m"}, models={"v2": {"thresholds": 0.4, "shadow": True}})
    values = [GOOD, GOOD | {"m": "v2"}, GOOD | {"m": "v3"}, GOOD | {"m": None}]
    assert [(m["model"], m["node"]) for m in routed(rules, values)] == [
        ("default", "Hardware"),
        ("v2", "Network"),
        ("v3", "Hardware"),
        ("default", "Hardware"),
    ]
    assert decide_outputs(rules, records(values)).shadow.tolist() == [False, True, False, False]


def test_json_in_registry_framing_is_read():
    [message] = routed(policy(), [b"\0\0\0\0\x07" + json.dumps(GOOD).encode()])
    assert message["message"] == GOOD


def test_each_routes_every_element_with_only_its_own_text():
    rules = policy(input={"each": "/results", "scores": "/p", "classes": CLASSES})
    elements = [{"id": "a", "p": [0.9, 0, 0]}, {"id": "b", "p": {"2": 0.9}}]
    found = routed(rules, [{"results": elements}])
    assert [(m["id"], m["node"]) for m in found] == [("a", "Web"), ("b", "Network")]
    assert [m["message"] for m in found] == elements


def test_a_whole_map_of_classes_named_by_numbers_is_not_taken_for_positions():
    classes = ["1", "2", "3"]
    rules = policy(taxonomy={"root": "R", "edges": {"R": classes}}, input={"classes": classes})
    [found] = routed(rules, [{"id": "a", "probabilities": {"1": 0.9, "2": 0.1, "3": 0}}])
    assert found["node"] == "1"


def test_elements_without_ids_are_numbered_after_the_record():
    rules = policy(input={"each": "/predictions", "scores": "", "classes": CLASSES})
    found = routed(rules, [{"predictions": [[1, 0, 0], [0, 1, 0]]}], key=b"k")
    assert [message["id"] for message in found] == ["k:0", "k:1"]


@pytest.mark.parametrize("bad", [{"id": "b"}, scored(Web=-1)])
def test_one_bad_element_rejects_the_record_whole_so_a_replay_doubles_nothing(bad):
    messages, rejects = route(policy(input={"each": ""}), [[GOOD, bad, bad], [GOOD]])
    assert (len(messages), [reject.row for reject in rejects]) == (1, [0])


@pytest.mark.parametrize(
    ("layout", "value", "reason"),
    [
        ({"scores": "/predictions/0"}, {"predictions": [[1, 0, 0]] * 2}, "several_predictions"),
        ({"scores": "/ndarray/0"}, {"ndarray": [[1, 0, 0], [0.5, 0.5, 0]]}, "several_predictions"),
        ({"scores": "/0"}, [[{"label": "Web", "score": 1}]] * 2, "several_predictions"),
        (
            {"preset": "triton"},
            {"outputs": [{"shape": [2, 1], "data": ["0.5:0:Web", "0.5:1:Printer"]}]},
            "several_predictions",
        ),
        ({"scores": ""}, [0.5, 0.5], "wrong_length"),
        ({"scores": ""}, {"3": 0.5}, "wrong_length"),
        ({"scores": "", "kind": "logits"}, {"Web": 2.0}, "wrong_length"),
    ],
)
def test_nothing_is_routed_on_part_of_a_message(layout, value, reason):
    messages, [reject] = route(policy(input=layout | {"classes": CLASSES}), [value], key=b"k")
    assert (messages, reject.reason) == ([], reason)


PLAIN, GENERAL = policy(), policy(input={"strip_prefix": "never there"})
TEXT = json.dumps(GOOD | {"x": ["ab", {"c": 12}]}).encode()
PIECES = [b"\xff", b"\\ud800", b"\\u00e9", b"e999", b"true", b"\n", b"\0", b"-", b"0", b"9" * 30]
damaged = st.builds(
    lambda at, cut, piece: TEXT[:at] + piece + TEXT[at + cut :],
    st.integers(0, len(TEXT)),
    st.integers(0, 4),
    st.sampled_from(PIECES) | st.binary(max_size=2),
)


@settings(max_examples=300)
@given(st.lists(damaged | st.binary(), min_size=1, max_size=8))
def test_any_bytes_are_routed_or_rejected_alike_in_both_lanes(bad):
    values = [TEXT, *bad, *[TEXT] * (len(bad) + 2)]
    (plain, plain_rejects), (general, rejects) = route(PLAIN, values), route(GENERAL, values)
    assert len(general) + len(rejects) == len(values)
    assert plain_rejects == rejects
    assert [json.loads(m) | {"policy": GENERAL.id} for m in plain] == [*map(json.loads, general)]
