"""A reader that knows a map's keys gives what a new reader gives, which knows none."""

import json
import random
import struct
from functools import partial

import pytest

from taxoroute.messages import avro as avro_reading
from taxoroute.messages import protobuf as protobuf_reading
from taxoroute.messages.encodings import text_of
from taxoroute.messages.stencils import ListStencil, MapStencil
from tests.encodings.schemas import avro, compiled, message_class, record

PROTO = """syntax = "proto3"; package desk;
message Output {
  bytes before = 1; Output inner = 2; map<string, %s> p = 300; map<string, float> q = 301;
  string after = 302;
}"""
KEYS = ["", "100%b", 'a "quote"', "tab\t,", "Écran", "long " * 40, *map(str, range(70))]


def in_avro(width):
    maps = {name: {"type": "map", "values": kind} for name, kind in (("p", width), ("q", "float"))}
    schema = record("Output", before="bytes", inner=["null", "Output"], **maps, after="string")
    return partial(avro_reading.AvroReader, schema), partial(avro, schema)


def in_protobuf(width):
    output = message_class(PROTO % width, "desk.Output")
    new_reader = partial(protobuf_reading.ProtobufReader, compiled(PROTO % width))
    return new_reader, lambda value: b"\0" + output(**value).SerializeToString()


def output(draw, keys, **fields):
    numbers = [0.0, 0.7, 1e-9, float("inf"), float("nan"), draw.random()]
    scores = {key: draw.choice(numbers) for key in keys}
    after = "x" * draw.randrange(200)
    return {"before": b"", "inner": None, "p": scores, "q": {}, "after": after} | fields


def untidy(draw, keys, write):
    usual = write(output(draw, keys))
    at = draw.randrange(len(usual))
    return draw.choice(
        [
            usual,
            usual[:at],
            usual[:at] + bytes([usual[at] ^ 1 << draw.randrange(8)]) + usual[at + 1 :],
            usual + write(output(draw, [keys[0], "later"]))[1:],
            write(output(draw, keys[::-1])),
            write(output(draw, keys[1:])),
            write(output(draw, [*keys, "another"])),
            # The known map's very bytes, in a field where they mean something else.
            write(output(draw, draw.choice([[], keys]), before=usual)),
            write(output(draw, draw.choice([[], keys]), inner=output(draw, keys))),
            write(output(draw, [], q=dict.fromkeys(keys, 0.5))),
        ]
    )


def read(reader, payload):
    try:
        return text_of(reader.to_json(payload))
    except ValueError as error:
        return str(error)


@pytest.fixture
def fits(monkeypatch):
    """Whether each stencil that was tried fitted."""
    found = []
    for kind in (ListStencil, MapStencil):

        def noted(*arguments, floats=kind.floats):
            found.append(floats(*arguments))
            return found[-1]

        monkeypatch.setattr(kind, "floats", noted)
    return found


@pytest.mark.parametrize("keys", [KEYS, KEYS[1:5]], ids=["many", "few"])
@pytest.mark.parametrize("width", ["float", "double"])
@pytest.mark.parametrize("encoding", [in_avro, in_protobuf])
def test_a_stencil_changes_no_result(encoding, width, keys, fits):
    (new_reader, write), draw = encoding(width), random.Random(0)
    for _ in range(150):
        taught, payload = new_reader(), untidy(draw, keys, write)
        taught.to_json(write(output(draw, keys)))
        assert read(taught, payload) == read(new_reader(), payload)
    assert any(fits)
    assert not all(fits)


@pytest.mark.parametrize("encoding", [in_avro, in_protobuf])
def test_a_models_maps_fit_from_the_second_on_and_so_do_those_of_the_next_model(encoding, fits):
    (new_reader, write), draw = encoding("float"), random.Random(0)
    reader = new_reader()
    for keys in (KEYS, KEYS[:-1]):
        fits.clear()
        for _ in range(20):
            scores = {key: draw.random() for key in keys}
            found = json.loads(read(reader, write(output(draw, [], p=scores))))
            assert found["p"] == pytest.approx(scores)
        assert sum(map(bool, fits)) == 19


@pytest.mark.parametrize("width", ["float", "double"])
def test_a_stencil_changes_no_list_in_protobuf(width, fits):
    text = (PROTO % width).replace(f"map<string, {width}> p", f"repeated {width} p")
    kind, files, draw = message_class(text, "desk.Output"), compiled(text), random.Random(0)

    def as_lists(value):
        return value and value | {"p": list(value["p"].values()), "inner": as_lists(value["inner"])}

    def write(value):
        return b"\0" + kind(**as_lists(value)).SerializeToString()

    for _ in range(150):
        taught, new = (protobuf_reading.ProtobufReader(files) for _ in range(2))
        taught.to_json(write(output(draw, KEYS)))
        payload = untidy(draw, KEYS, write)
        assert read(taught, payload) == read(new, payload)
    assert any(fits)
    assert not all(fits)


def test_the_later_of_two_avro_entries_wins_each_time():
    entries = b"".join(b"\2a" + struct.pack("<f", number) for number in (0.5, 0.25))
    reader = avro_reading.AvroReader({"type": "map", "values": "float"})
    assert [reader.to_json(b"\4" + entries + b"\0") for _ in range(3)] == [b'{"a":0.25}'] * 3
