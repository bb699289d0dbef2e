"""A proxy that speaks Kafka's protocol, and makes a real broker pass for another service."""

import socket
import struct
import time
from contextlib import suppress
from io import BytesIO
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread

from tests.support import wire
from tests.support.wire import (
    API_VERSIONS,
    CREATE_TOPICS,
    FETCH,
    METADATA,
    PRODUCE,
    SASL_AUTHENTICATE,
    SASL_HANDSHAKE,
)

WITHOUT_TOPIC_IDS = {METADATA: 9, FETCH: 12, PRODUCE: 12}
POLICY_VIOLATION, SASL_AUTHENTICATION_FAILED = 44, 58


class Proxy(ThreadingTCPServer):
    """Clients that are given `bootstrap` never reach the broker directly.

    `versions` has the newest version to offer of an API, or None to hide it.
    `edits` has, by API, bytes to replace in its answers.
    `topic_policy(name, replicas, config)` gives the words of a refusal to create a topic, or None.
    `login(token)` gives a session's seconds, or None to refuse. With it, clients must sign in.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, broker, *, versions=None, edits=None, topic_policy=None, login=None):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.broker = wire.address_of(broker)
        self.bootstrap = f"127.0.0.1:{self.server_address[1]}"
        self.versions, self.edits = versions or {}, edits or {}
        self.topic_policy, self.login = topic_policy, login

    def __enter__(self):
        Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Connection(BaseRequestHandler):
    """A broker answers one connection's requests one at a time, and so does this."""

    def handle(self):
        self.signed_in_until = None
        with (
            suppress(OSError, EOFError),
            socket.create_connection(self.server.broker) as self.broker,
        ):
            wire.send_promptly(self.request, self.broker)
            while True:
                wire.send(self.request, self.answer(wire.receive(self.request)))

    def answer(self, request):
        proxy, body = self.server, BytesIO(request)
        api, _, correlation = wire.read(body, "hh4s")
        wire.text(body)  # The client's id.
        if api == API_VERSIONS:
            return self.offer_versions(self.forward(request))
        if proxy.login and api == SASL_HANDSHAKE:
            return correlation + struct.pack(">hi", 0, 1) + wire.packed("OAUTHBEARER")
        if proxy.login and api == SASL_AUTHENTICATE:
            return correlation + self.sign_in(body.read())
        if proxy.login and not (self.signed_in_until and time.time() < self.signed_in_until):
            raise EOFError  # As Kafka does, it hangs up once the session has expired.
        if proxy.topic_policy and api == CREATE_TOPICS:
            return self.create_topics(request[: body.tell()], body)
        ports = {proxy.broker: proxy.server_address[1]}
        answer = wire.readdressed(api, self.forward(request), ports)
        for old, new in proxy.edits.get(api, {}).items():
            answer = answer.replace(old, new)
        return answer

    def forward(self, request):
        wire.send(self.broker, request)
        return wire.receive(self.broker)

    def offer_versions(self, answer):
        """Version 3: after the error come a count, and seven bytes for each API."""
        end, kept = 7 + 7 * (answer[6] - 1), []
        for api, oldest, newest, tags in struct.iter_unpack(">hhhb", answer[7:end]):
            if (most := self.server.versions.get(api, newest)) is not None:
                kept.append(struct.pack(">hhhb", api, oldest, min(newest, most), tags))
        return answer[:6] + bytes([len(kept) + 1]) + b"".join(kept) + answer[end:]

    def sign_in(self, message):
        token = message.partition(b"auth=Bearer ")[2].partition(b"\x01")[0].decode()
        seconds = self.server.login(token)
        if seconds is None:
            refusal = struct.pack(">h", SASL_AUTHENTICATION_FAILED) + wire.packed("Access denied")
            return refusal + struct.pack(">iq", 0, 0)
        self.signed_in_until = time.time() + seconds
        return struct.pack(">hhiq", 0, -1, 0, int(seconds * 1000))

    def create_topics(self, header, body):
        """Versions 2 to 4. The broker gets the topics that pass, and the rest are refused."""
        passed, refused = [], []
        for _ in range(*wire.read(body, "i")):
            start, name = body.tell(), wire.text(body)
            _, replicas, _, settings = wire.read(body, "ihii")
            config = {wire.text(body): wire.text(body) for _ in range(settings)}
            if words := self.server.topic_policy(name, replicas, config):
                refused.append(
                    wire.packed(name) + struct.pack(">h", POLICY_VIOLATION) + wire.packed(words)
                )
            else:
                passed.append(body.getvalue()[start : body.tell()])
        count = struct.pack(">i", len(passed))
        answer = self.forward(header + count + b"".join(passed) + body.read())
        count = struct.pack(">i", len(passed) + len(refused))
        return answer[:8] + count + answer[12:] + b"".join(refused)
