"""The ways in which a workload's scores are written into a record, as model servers write them."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import orjson

from tests.encodings.schemas import AVRO, PROTO, avro, message_class, record

_PACKED_AVRO = record("Packed", id="string", probabilities={"type": "array", "items": "float"})
_PACKED_PROTO = """
syntax = "proto3";
package desk;
message Output { string id = 1; repeated float probabilities = 2; }
"""


@dataclass(frozen=True, eq=False)
class Layout:
    name: str
    """What the rivals know it by."""
    document: Callable
    """From an id and a map of scores to the output, as JSON's values."""
    ordered: bool = False
    """The scores have no names, so the policy lists the classes."""
    input: dict = field(default_factory=dict)
    """What else the policy's `input` must say."""
    encode: Callable = orjson.dumps
    schema: tuple[str, str] | None = None
    """The text and the type that a registry is given."""


def _map(id_, scores):
    return {"id": id_, "probabilities": scores}


def _objects(id_, scores):
    return _map(id_, [{"label": label, "score": score} for label, score in scores.items()])


def _vector(id_, scores):
    return _map(id_, list(scores.values()))


def _tensor(id_, scores):
    """A response in KServe's version 2 protocol."""
    tensor = {"name": "output-0", "shape": [1, len(scores)], "datatype": "FP32"}
    outputs = [tensor | {"data": list(scores.values())}]
    return {"model_name": "tickets", "model_version": "1", "id": id_, "outputs": outputs}


def _in_avro(schema):
    return {"encode": partial(avro, schema), "schema": (json.dumps(schema), "AVRO")}


def _in_protobuf(text):
    def encode(document):
        first_type = b"\0"
        return first_type + message_class(text, "desk.Output")(**document).SerializeToString()

    return {"encode": encode, "schema": (text, "PROTOBUF")}


MAP = Layout("map", _map)
OBJECTS = Layout("objects", _objects)
VECTOR = Layout("vector", _vector, ordered=True)
TENSOR = Layout("tensor", _tensor, ordered=True, input={"scores": "/outputs/0/data"})
AVRO_MAP = Layout("avro-map", _map, **_in_avro(AVRO))
PROTOBUF_MAP = Layout("protobuf-map", _map, **_in_protobuf(PROTO))
AVRO_VECTOR = Layout("avro", _vector, ordered=True, **_in_avro(_PACKED_AVRO))
PROTOBUF_VECTOR = Layout("protobuf", _vector, ordered=True, **_in_protobuf(_PACKED_PROTO))
