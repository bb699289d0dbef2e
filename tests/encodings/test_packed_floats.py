"""Floats that stay packed are routed as their JSON would be."""

import json
import math
import random
import struct
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import orjson
import pytest

from taxoroute.messages import Decoder, Records, decide_outputs, encodings
from taxoroute.messages.avro import AvroReader
from taxoroute.messages.encodings import text_of
from taxoroute.messages.packed import Packed, as_written, to_list
from taxoroute.messages.protobuf import ProtobufReader
from taxoroute.messages.rejects import BadMessageError, Reason
from taxoroute.policy import Policy
from tests.encodings.schemas import avro, compiled, message_class, record
from tests.messages.test_fast_path import (
    all_that_comes_of,
    only_the_fast_path,
    only_the_general_path,
)

LEAVES = [f"leaf {number}" for number in range(40)]
EDGES = {"all": ["a", "b"], "a": LEAVES[:25], "b": LEAVES[25:]}
PROTO = """syntax = "proto3"; package desk;
message Output { repeated float embedding = 1; string id = 2; %s p = 3; }"""
ODD_NUMBERS = [math.nan, math.inf, -math.inf, -0.5, -0.0, 1e-40, 3e38, -3e38, 2.0]


def floats(kind):
    return {"type": "array", "items": kind}


class Encoding(NamedTuple):
    reader: object
    write: Callable
    is_map: bool = False


def in_avro(kind):
    schema = record("Output", embedding=floats("float"), id="string", p=["null", floats(kind)])
    return Encoding(AvroReader(schema), partial(avro, schema))


def avro_map(kind):
    scores = {"type": "map", "values": kind}
    schema = record("Output", embedding=floats("float"), p=["null", scores], id="string")
    return Encoding(AvroReader(schema), partial(avro, schema), is_map=True)


def in_protobuf(kind, field="repeated %s"):
    text = PROTO % (field % kind)
    output = message_class(text, "desk.Output")
    return Encoding(
        ProtobufReader(compiled(text)), lambda v: b"\0" + output(**v).SerializeToString()
    )


def protobuf_map(kind):
    return in_protobuf(kind, "map<string, %s>")._replace(is_map=True)


ENCODINGS = [in_avro, in_protobuf, avro_map, protobuf_map]


class EveryRecord(encodings.Encoding):
    def __init__(self, reader):
        self._reader = reader

    def to_json(self, data, part, headers):
        try:
            return self._reader.to_json(data)
        except ValueError as error:
            raise BadMessageError(Reason.INVALID_AVRO, str(error)) from None


def rules(kind="probabilities", **keys):
    layout = {"scores": "/p", "classes": LEAVES, "kind": kind}
    taxonomy = {"root": "all", "edges": EDGES}
    return Policy({"taxonomy": taxonomy, "thresholds": 0.6, "input": layout} | keys)


def batch_of(encoding, draw, damage):
    def value(number):
        weights = [draw.random() ** 30 for _ in LEAVES]
        scores = [each / sum(weights) for each in weights]
        fault = draw.randrange(4 + is_map) if draw.random() < damage else None
        if fault == 0:
            scores[draw.randrange(40)] = draw.choice(ODD_NUMBERS)
        elif fault == 1:
            scores = (2 * scores)[: draw.choice([0, 5, 39, 41])]
        if is_map:
            names = LEAVES[::-1] if fault == 4 else [*LEAVES, "another"]
            scores = dict(zip(names, scores, strict=False))
        embedding = [0.01] * draw.choice([0, 40, 64])
        data = write(
            {"embedding": embedding, "id": "" if fault == 2 else f"t{number}", "p": scores}
        )
        return data[: draw.randrange(len(data))] if fault == 3 else data

    reader, write, is_map = encoding
    values, nothing = list(map(value, range(100))), [None] * 100
    return Records(values, nothing, nothing, Decoder([EveryRecord(reader)]))


@pytest.mark.parametrize("width", ["float", "double"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_packed_scores_are_routed_as_their_text_is(encoding, width):
    draw = random.Random(0)
    for kind in ("probabilities", "logits"):
        batch = batch_of(encoding(width), draw, 0.4)
        with only_the_general_path():
            expected = all_that_comes_of(rules(kind), batch)
        assert all_that_comes_of(rules(kind), batch) == expected
        assert len(expected[0]) > 50
        assert len(expected[2]) > 10


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_no_score_becomes_text_where_the_original_is_routed(encoding, monkeypatch):
    batch, policy = batch_of(encoding("float"), random.Random(0), 0), rules(emit="original")
    decide_outputs(policy, batch)  # The first batch is sampled.
    monkeypatch.delattr(Packed, "text")
    with only_the_fast_path():
        assert len(decide_outputs(policy, batch, with_bodies=False).ids) == 100


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("field", ["/embedding", "/embedding/50", "/p/3", "/p/leaf 3"])
def test_overrides_see_packed_lists_as_their_text_has_them(encoding, field):
    batch = batch_of(encoding("float"), random.Random(0), 0)
    is_there = not field.startswith("/p") or encoding("float").is_map == ("leaf" in field)
    conditions = {"a": {"at_least": 0}, "b": 0.01, "c": {"below": 1e-9}, "d": {"exists": True}}
    overrides = [{"name": n, "when": {field: each}, "topic": n} for n, each in conditions.items()]
    policy = rules(overrides=overrides)
    with only_the_general_path():
        expected = decide_outputs(policy, batch).matches
    with only_the_fast_path():
        assert decide_outputs(policy, batch).matches.tolist() == expected.tolist()
    assert expected.any() == is_there


def test_overrides_see_a_packed_map_beside_the_scores():
    schema = record(
        "Output", id="string", p=floats("float"), tags={"type": "map", "values": "float"}
    )
    values = [
        avro(schema, {"id": "t", "p": [0.025] * 40, "tags": dict.fromkeys(LEAVES, number / 10)})
        for number in range(10)
    ]
    batch = Records(values, [None] * 10, [None] * 10, Decoder([EveryRecord(AvroReader(schema))]))
    conditions = {"/tags/leaf 7": {"at_least": 0.7}}, {"/tags": 1}
    policy = rules(
        overrides=[
            {"name": f"o{n}", "when": each, "topic": "t"} for n, each in enumerate(conditions)
        ]
    )
    with only_the_fast_path():
        assert decide_outputs(policy, batch).matches.sum(axis=0).tolist() == [3, 0]


def test_a_32_bit_float_becomes_the_double_that_its_text_is():
    bits = np.random.default_rng(0).integers(2**32, size=200_000, dtype=np.uint32)
    powers_of_two = np.arange(512, dtype=np.uint32) << 23
    short = np.arange(20_000, dtype=np.float32) / np.float32(10_000)
    singles = np.concatenate([bits, powers_of_two, powers_of_two - 1]).view(np.float32)
    singles = np.concatenate([singles[np.isfinite(singles)], short])
    expected, found = np.array(orjson.loads(to_list(singles))), as_written(singles)
    tiny = np.abs(expected) < 2e-14
    assert (found[~tiny] == expected[~tiny]).all()
    assert np.abs(found - expected)[tiny].max() < 1e-20


def test_an_avro_array_may_come_in_blocks_that_state_their_size():
    first, second = struct.pack("<2f", 0.5, 0.25), struct.pack("<40f", *[0.7] * 40)
    payload = avro("long", -2) + avro("long", 8) + first + avro("long", 40) + second + b"\0"
    text = text_of(AvroReader(floats("float")).to_json(payload))
    assert json.loads(text) == [0.5, 0.25, *[0.7] * 40]
