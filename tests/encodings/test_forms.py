"""What Avro and Protobuf values become in JSON, and what a corrupt payload becomes."""

import json
import math
import random
import sys
from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taxoroute.messages import json_forms
from taxoroute.messages.avro import AvroReader
from taxoroute.messages.encodings import text_of
from taxoroute.messages.protobuf import ProtobufReader
from taxoroute.messages.rejects import BadMessageError
from tests.encodings.schemas import avro, compiled, message_class, record
from tests.messages.batches import CLASSES, policy, route, routed

LARGEST = sys.float_info.max
FIXED = {"type": "fixed", "name": "Sixteen", "size": 16}
DEBEZIUM_DECIMAL = record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes")
LEAF = {"type": "enum", "name": "Leaf", "symbols": ["Web", "Büro"]}
PROTO = """
syntax = "proto3";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/date.proto";
import "confluent/meta.proto";
import "confluent/type/decimal.proto";
message Output {
  enum Channel { MAIL = 0; PHONE = 1; }
  message Score { int32 class_index = 1; float score = 2; }
  int64 ticket_id = 1 [(confluent.field_meta) = {doc: "From the help desk"}];
  repeated Score top = 2;
  repeated float vector = 3;
  map<int32, double> by_index = 4;
  Channel channel = 5;
  optional string note = 6;
  oneof sender { string mail = 7; uint64 phone = 8; }
  bytes picture = 9;
  google.protobuf.Timestamp at = 10;
  google.protobuf.Struct more = 11;
  google.protobuf.FloatValue weight = 12;
  confluent.type.Decimal price = 13;
  google.type.Date due = 14;
  Output earlier = 15;
  message After { string name = 1; }
}
message Second { bool flag = 1; }
"""
ZEROS = {"ticket_id": 0, "top": [], "vector": [], "by_index": {}, "channel": "MAIL", "picture": ""}


def logical(kind, name, **more):
    return (kind if isinstance(kind, dict) else {"type": kind}) | {"logicalType": name} | more


def protobuf(**fields):
    return b"\0" + message_class(PROTO, "Output")(**fields).SerializeToString()


def from_protobuf(payload):
    return ProtobufReader(compiled(PROTO)).to_json(payload)


AVRO_FORMS = [
    ("float", 0.7, "0.7"),
    ("float", 0.0, "0.0"),
    ({"type": "array", "items": "float"}, [0.7, 0, 1e-30], "[0.7, 0.0, 1e-30]"),
    ({"type": "map", "values": "float"}, {"a": 0.7, "b": 0}, '{"a": 0.7, "b": 0.0}'),
    ({"type": "array", "items": ["null", "float"]}, [None, 0.7], "[null, 0.7]"),
    ("double", math.nan, "null"),
    ("double", math.inf, repr(LARGEST)),
    ({"type": "array", "items": "float"}, [-math.inf, 0.7, math.nan], f"[{-LARGEST}, 0.7, null]"),
    ("long", 2**63 - 1, str(2**63 - 1)),
    ("bytes", b"\xff\0", '"/wA="'),
    (["null", record("Inner", a="int")], {"a": 0}, '{"a": 0}'),
    ({"type": "enum", "name": "Leaf", "symbols": ["Web", "OS"]}, "Web", '"Web"'),
    (DEBEZIUM_DECIMAL, {"scale": 1, "value": b"\x46"}, "7.0"),
    (logical("bytes", "decimal", precision=30, scale=25), Decimal("-0.1e-24"), "-1e-25"),
    (logical(FIXED, "decimal", precision=30), Decimal(10**29 + 1), str(10**29 + 1)),
    (logical(FIXED | {"name": "Id"}, "uuid"), bytes(16), '"00000000-0000-0000-0000-000000000000"'),
    (logical("string", "uuid"), "not one", '"not one"'),
    (logical("long", "timestamp-millis"), -1, '"1969-12-31T23:59:59.999Z"'),
    (logical("long", "timestamp-nanos"), 1, '"1970-01-01T00:00:00.000000001Z"'),
    (logical("long", "local-timestamp-micros"), 0, '"1970-01-01T00:00:00.000000"'),
    (logical("long", "timestamp-millis"), 2**63 - 1, str(2**63 - 1)),
    (logical("int", "date"), 365, '"1971-01-01"'),
    (logical("int", "date"), -(2**31), str(-(2**31))),
    (logical("int", "time-millis"), 61_005, '"00:01:01.005"'),
    (logical("long", "unheard-of"), 7, "7"),
    ({"type": "array", "items": "null"}, [], "[]"),
]
EVERY_FORM = record("All", **{f"f{at}": form[0] for at, form in enumerate(AVRO_FORMS)})
CHAIN = record("Link", next=["null", "Link"])


def test_every_avro_type_has_its_stated_form():
    payload = b"".join(avro(schema, value) for schema, value, _ in AVRO_FORMS)
    found = json.loads(AvroReader(EVERY_FORM).to_json(payload), parse_float=Decimal)
    assert list(found.values()) == [json.loads(f[2], parse_float=Decimal) for f in AVRO_FORMS]


def test_avro_names_resolve_across_namespaces_and_references():
    score = record("Score", value="float") | {"namespace": "ml"}
    top = record("Top", first="Score", second="ml.Score") | {"namespace": "ml"}
    top["fields"][0]["default"] = "a bad default, which older writers let pass"
    text = AvroReader(["null", "ml.Top"], [score, top]).to_json(b"\2" + avro("float", 0.7) * 2)
    assert json.loads(text) == {"first": {"value": 0.7}, "second": {"value": 0.7}}


def test_avro_schemas_that_only_java_writes_are_read():
    schema = record("desk.Label", first=LEAF | {"namespace": ""}, second=["null", "int", "Leaf"])
    schema["fields"] += record("", a=record("In", n="int") | {"namespace": ""}, b="In")["fields"]
    found = json.loads(AvroReader(schema).to_json(b"\0\4\2\2\4"))
    assert found == {"first": "Web", "second": "Büro", "a": {"n": 1}, "b": {"n": 2}}


def test_a_map_is_read_as_java_spells_it_and_an_import_may_have_any_name():
    text = """syntax = "proto3"; import "schema.proto";
        message Output { Id id = 1; repeated .Output.ScoresEntry scores = 2;
          message ScoresEntry { option map_entry = true; string key = 1; float value = 2; } }"""
    files = compiled(text, ("schema.proto", 'syntax = "proto3"; message Id {}'))
    assert ProtobufReader(files).to_json(b"\0\x12\5\x0a\3Web") == b'{"scores":{"Web":0.0}}'


def test_a_small_payload_is_not_read_on_once_its_json_is_too_large(monkeypatch):
    monkeypatch.setattr(json_forms, "MAX_MESSAGE_BYTES", 1000)
    rows = {"type": "array", "items": record("Row", note=["null", "string"])}
    for reader, of_count in (
        (AvroReader(rows), lambda count: avro(rows, [{}] * count)),
        (ProtobufReader(compiled(PROTO)), lambda count: protobuf(top=[{}] * count)),
    ):
        with pytest.raises(BadMessageError, match="over the limit"):
            reader.to_json(of_count(200))
        assert len(reader.to_json(of_count(25))) < 1000


def test_protobuf_keeps_names_numbers_and_zeros():
    payload = protobuf(
        ticket_id=2**63 - 1,
        top=[{"class_index": 0, "score": 0.7}, {"class_index": 1, "score": 0}],
        vector=[0, 0.7],
        by_index={10: math.nan, 0: -math.inf},
        channel=7,
        phone=0,
        picture=b"\xff\0",
        at={"seconds": 1, "nanos": 5},
        more={"tags": ["a", None, 1.5], "empty": {}},
        weight={},
        price={"value": b"\xff\x85", "scale": 2},
        due={"year": 2026},
        earlier={"at": {"seconds": 2**62}},
    )
    assert json.loads(from_protobuf(payload)) == {
        "ticket_id": 2**63 - 1,
        "top": [{"class_index": 0, "score": 0.7}, {"class_index": 1, "score": 0}],
        "vector": [0, 0.7],
        "by_index": {"0": -LARGEST, "10": None},
        "channel": 7,
        "phone": 0,
        "picture": "/wA=",
        "at": "1970-01-01T00:00:01.000000005Z",
        "more": {"empty": {}, "tags": ["a", None, 1.5]},
        "weight": 0,
        "price": -1.23,
        "due": {"year": 2026, "month": 0, "day": 0},
        "earlier": ZEROS | {"at": {"seconds": 2**62, "nanos": 0}},
    }


@pytest.mark.parametrize(
    ("indexes", "expected"),
    [
        (b"\0", ZEROS),
        (b"\2\0", ZEROS),
        (b"\2\2", {"flag": False}),
        (b"\4\0\0", {"class_index": 0, "score": 0}),
        (b"\4\0\4", {"name": ""}),
        (b"\4\0\2", {"name": ""}),  # Counted without the map's entry.
    ],
)
def test_the_indexes_choose_the_message_type(indexes, expected):
    assert json.loads(from_protobuf(indexes)) == expected


def test_class_0_and_a_float_that_equals_its_threshold_are_routed():
    layout = {"id": "/ticket_id", "scores": "/top", "class_field": "class_index"}
    rules = policy(thresholds=0.7, input=layout | {"classes": CLASSES})
    [message] = routed(rules, [from_protobuf(protobuf(top=[{"score": 0.7}]))])
    assert (message["id"], message["node"], message["confidence"]) == (0, CLASSES[0], 0.7)


def test_the_logarithm_of_zero_is_no_probability_and_nan_is_no_score():
    layout = {"id": "/ticket_id", "scores": "/vector", "classes": CLASSES}
    vectors = ([-math.inf, -0.1, -math.inf], [math.nan, -0.1, -9])
    values = [from_protobuf(protobuf(vector=vector)) for vector in vectors]
    for kind in ("logprobs", "logits"):
        [message], [reject] = route(policy(input=layout | {"kind": kind}), values)
        assert json.loads(message)["node"] == "Printer"
        assert (reject.row, reject.reason) == (1, "invalid_scores")


@pytest.mark.parametrize(
    ("schema", "payload", "cause"),
    [
        ("int", b"\2\2", "1 of its 2 bytes are left over"),
        ("string", avro("long", 2**62) + b"a", "ends too early"),
        ({"type": "array", "items": "int"}, avro("long", 2**62) + b"\2", "ends too early"),
        ({"type": "array", "items": "null"}, avro("long", 2**62), "take no bytes"),
        ({"type": "array", "items": record("No", a="null")}, avro("long", 2**62), "take no bytes"),
        (CHAIN, b"\2" * 1_000_000, "recursion"),
        (record("Endless", inner="Endless"), b"", "recursion"),
        (logical("bytes", "decimal", scale=2), avro("bytes", b"\1" * 999), "300 digits"),
        (CHAIN, b"\xff" * 8_000_000, "over 64 bits"),
        (LEAF, b"\1", "no member -1"),
        (["null", "int"], b"\1\2", "a union has no member -1"),
        ("long", b"\xff" * 9 + b"\2", "over 64 bits"),
        ("bytes", b"\1a", "ends too early"),
        ({"type": "map", "values": "float"}, b"\2\2a\0\0", "ends too early"),
    ],
    ids=range(14),
)
def test_avro_that_would_never_end_is_refused(schema, payload, cause):
    with pytest.raises(ValueError, match=cause):
        AvroReader(schema).to_json(payload)


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (record("Output", score="Score"), "'Score' is not defined"),
        (record("Output", inner=record("Output")), "'Output' is defined twice"),
        ({"type": "array"}, "lacks the key 'items'"),
        (record("Output", score=7), "malformed"),
    ],
)
def test_an_invalid_avro_schema_is_refused(schema, cause):
    with pytest.raises(ValueError, match=cause):
        AvroReader(schema)


def test_avro_blocks_may_state_their_size():
    in_two_blocks = b"\1\6\2a\2" + b"\2\2b\4" + b"\0"
    assert AvroReader({"type": "map", "values": "int"}).to_json(in_two_blocks) == b'{"a":1,"b":2}'


@settings(max_examples=50)
@given(
    st.fixed_dictionaries(
        {
            "numbers": st.lists(st.integers(-(2**63), 2**63 - 1)),
            "notes": st.dictionaries(st.text(), st.none() | st.booleans() | st.text(min_size=70)),
            "scores": st.dictionaries(st.text(), st.floats(allow_nan=False, allow_infinity=False)),
        }
    )
)
def test_what_fastavro_writes_is_read_back(value):
    schema = record(
        "Output",
        numbers={"type": "array", "items": "long"},
        notes={"type": "map", "values": ["null", "boolean", "string"]},
        scores={"type": "map", "values": "double"},
    )
    assert json.loads(AvroReader(schema).to_json(avro(schema, value))) == value


def test_a_recursive_schema_is_read():
    assert AvroReader(CHAIN).to_json(b"\2\0") == b'{"next":{"next":null}}'


@pytest.mark.parametrize(
    "payload", [b"", b"\1", b"\2\x7e", b"\xfe" * 200, b"\0" + b"\x7a\x7f" * 999]
)
def test_protobuf_without_a_message_is_refused(payload):
    with pytest.raises(ValueError, match=r"indexes|parsing"):
        from_protobuf(payload)


def corruptions(payload, count):
    """Every truncation, then seeded changes, insertions and runs of one byte."""
    yield from (payload[:end] for end in range(len(payload)))
    chance = random.Random(0)
    for _ in range(count):
        broken = bytearray(payload)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(broken))
            run = chance.choice([chance.randbytes(1), b"\xff" * 9 + b"\0", b"\xfe", b"\2" * 300])
            broken[at : at + chance.randint(0, 2)] = run
        yield bytes(broken)


def test_a_corrupt_payload_is_refused_or_gives_json_in_proportion_to_it():
    every_form = b"".join(avro(schema, value) for schema, value, _ in AVRO_FORMS)
    full = protobuf(top=[{"score": 1}], more={"a": [1]}, price={"scale": 2}, earlier={"at": {}})
    for reader, payload in (
        (AvroReader(EVERY_FORM), every_form),
        (AvroReader(CHAIN), b"\2" * 9 + b"\0"),
        (ProtobufReader(compiled(PROTO)), full),
    ):
        read = tried = 0
        for broken in corruptions(payload, 400):
            tried += 1
            with suppress(ValueError):
                text, read = text_of(reader.to_json(broken)), read + 1
                assert len(text) < 200 + 100 * len(broken)
                assert text.startswith(b"{")
        assert read < tried / 2
