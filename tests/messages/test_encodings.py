"""A second encoding plugs in without a change to any layout."""

import json

import msgspec
import pytest

from taxoroute.messages import (
    Decoder,
    Label,
    Reason,
    Records,
    RoutedEncoder,
    decide_outputs,
    read_labels,
)
from taxoroute.messages.encodings import Encoding
from taxoroute.messages.rejects import BadMessageError
from tests.messages.batches import CLASSES, policy

MAGIC = b"\xc1"
OUTPUT = {"id": "t-1", "probabilities": {"Network": 0.45, "Printer": 0.18}, "subject": "VPN"}


class MessagePack(Encoding):
    """Known by a first byte or by a header, as a registry's encodings are."""

    def to_json(self, data, part, headers):
        if not (data.startswith(MAGIC) or (f"{part}-type", b"msgpack") in (headers or ())):
            return None
        try:
            return msgspec.json.encode(msgspec.msgpack.decode(data.removeprefix(MAGIC)))
        except msgspec.DecodeError as error:
            raise BadMessageError(Reason.UNSUPPORTED_FORMAT, str(error)) from None


DECODER = Decoder([MessagePack()])


def packed(value):
    return MAGIC + msgspec.msgpack.encode(value)


def batch(*values, key=None, headers=None, decoder=DECODER):
    return Records(list(values), [key] * len(values), [headers] * len(values), decoder)


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ({}, OUTPUT),
        ({"forward": ["/subject"]}, OUTPUT),
        ({"input": {"each": "/all"}}, {"all": [OUTPUT]}),
        ({"input": {"scores": "/p", "classes": CLASSES}}, {"id": 7, "p": [0.2, 0.18, 0.45]}),
    ],
)
def test_one_value_gives_one_routed_message_in_either_encoding(keys, value):
    rules, text = policy(**keys), msgspec.json.encode(value)
    decided = decide_outputs(rules, batch(text, packed(value), text, text, text))
    messages = RoutedEncoder(rules).encode(decided, [b"null"] * 5)
    assert decided.rows.tolist() == [0, 1, 2, 3, 4]
    [message] = set(messages)
    assert json.loads(message)["node"] == "Hardware"


def test_labels_are_read_in_an_encoding_that_a_header_names():
    value = msgspec.msgpack.encode({"id": 7, "label": "Web"})
    records = batch(value, headers=[("value-type", b"msgpack")])
    assert read_labels(policy(), records) == ([Label(0, "7", "Web", False)], [])


def test_the_fast_path_leaves_alone_what_another_encoding_claims():
    records = batch(json.dumps(OUTPUT).encode(), headers=[("value-type", b"msgpack")])
    [reject] = decide_outputs(policy(), records).rejects
    assert reject.reason == "unsupported_format"


def test_an_encodings_outage_fails_the_batch_and_rejects_nothing():
    class Down(MessagePack):
        def to_json(self, data, part, headers):
            raise ConnectionError

    with pytest.raises(ConnectionError):
        decide_outputs(policy(), batch(packed(OUTPUT), decoder=Decoder([Down()])))


def test_a_pointer_reaches_into_a_key_in_another_encoding():
    records = batch(json.dumps(OUTPUT).encode(), key=packed({"ticket": 7}))
    assert decide_outputs(policy(input={"id": "key:/ticket"}), records).ids == ["7"]
