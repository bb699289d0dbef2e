"""As much of Kafka's protocol as it takes to stand between a client and a broker."""

import socket
import struct
from io import BytesIO

PRODUCE, FETCH, LIST_OFFSETS, METADATA, OFFSET_FETCH, FIND_COORDINATOR = 0, 1, 2, 3, 9, 10
SASL_HANDSHAKE, API_VERSIONS, CREATE_TOPICS, DESCRIBE_CONFIGS = 17, 18, 19, 32
SASL_AUTHENTICATE, DELETE_GROUPS, DESCRIBE_CLUSTER = 36, 42, 60
INIT_PRODUCER_ID, ADD_PARTITIONS_TO_TXN, ADD_OFFSETS_TO_TXN = 22, 24, 25
END_TXN, TXN_OFFSET_COMMIT = 26, 28
TRANSACTION_CALLS = (
    INIT_PRODUCER_ID,
    ADD_PARTITIONS_TO_TXN,
    ADD_OFFSETS_TO_TXN,
    END_TXN,
    TXN_OFFSET_COMMIT,
)
# The answer to a fetch or a write names brokers only at its end, when a leader has changed.
_NAME_BROKERS = (METADATA, FIND_COORDINATOR, DESCRIBE_CLUSTER, PRODUCE, FETCH)
_END_OF_FETCH = 256


def address_of(server):
    host, port = server.rsplit(":", 1)
    return host, int(port)


def readdressed(api, answer, ports):
    """`ports` has, for each broker's (host, port), the port to advertise in its place."""
    if api not in _NAME_BROKERS:
        return answer
    start = max(0, len(answer) - _END_OF_FETCH) if api == FETCH else 0
    end = original = answer[start:]
    for (name, port), own in ports.items():
        for host in {name.encode(), b"127.0.0.1"}:  # It may advertise either.
            end = end.replace(host + struct.pack(">i", port), host + struct.pack(">i", own))
    return answer if end == original else answer[:start] + end


def ask(address, api, version, body):
    """Send one request on a connection of its own, and give the answer's body as a stream."""
    with socket.create_connection(address, timeout=5) as broker:
        send(broker, struct.pack(">hhi", api, version, 0) + packed("test") + body)
        return BytesIO(receive(broker)[4:])


def read(stream, layout):
    return struct.unpack(f">{layout}", stream.read(struct.calcsize(f">{layout}")))


def text(stream):
    return stream.read(max(0, *read(stream, "h"))).decode()


def packed(words):
    return struct.pack(">h", len(words)) + words.encode()


def send_promptly(*ends):
    for end in ends:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def send(end, frame):
    size = struct.pack(">i", len(frame))
    sent = end.sendmsg([size, frame])  # Joining the two would copy every fetch once more.
    if sent < len(size) + len(frame):
        end.sendall((size + frame)[sent:])


def receive(end):
    return _exactly(end, int.from_bytes(_exactly(end, 4)))


def _exactly(end, size):
    received = b""
    while len(received) < size:
        if not (more := end.recv(size - len(received), socket.MSG_WAITALL)):
            raise EOFError
        received += more
    return received
