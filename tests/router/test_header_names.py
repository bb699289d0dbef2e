"""A header whose name is not UTF-8. Python's client cannot send one, so this writes the bytes."""

import struct
import time

from tests.router.samples import POLICY, start_router
from tests.support import wire
from tests.support.offsets import wait_until_routed


def short(text):
    """After its length, as a varint of one byte."""
    return b"\x01" if text is None else bytes([2 * len(text)]) + text


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def produce(system, value, headers):
    pairs = b"".join(short(name) + short(text) for name, text in headers)
    record = bytes(3) + short(None) + short(value) + bytes([2 * len(headers)]) + pairs
    now = int(time.time() * 1000)
    checked = struct.pack(">hiqqqhii", 0, 0, now, now, -1, -1, -1, 1) + short(record)
    batch = struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, crc32c(checked)) + checked
    topic = wire.packed(system.topic("model-outputs"))
    request = struct.pack(">hhii", -1, -1, 10_000, 1) + topic
    request += struct.pack(">iii", 1, 0, len(batch)) + batch
    answer = wire.ask(wire.address_of(system.bootstrap), wire.PRODUCE, 3, request)
    assert topic + struct.pack(">iih", 1, 0, 0) in answer.read()


def test_a_header_whose_name_is_not_utf8_loses_only_that_name(system):
    system.install(POLICY | {"input": {"id": "header:id", "scores": ""}}, partitions=1)
    start_router(system)
    sent = [(b"id", b"t-1"), (b"caf\xe9", b"noir"), (b"\xff", None), ("é".encode(), b"7")]
    produce(system, b'{"Network":1}', sent)
    wait_until_routed(system)
    [routed] = system.read("dept.hardware")
    assert routed.headers() == [("id", b"t-1"), ("\ufffd", b"noir"), ("\ufffd", None), ("é", b"7")]
