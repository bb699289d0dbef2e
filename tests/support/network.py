"""A network on loopback between some clients and real brokers, which a test can slow and cut.

It runs in a process of its own, so that a busy test or benchmark adds nothing to its delay.
That process answers one JSON line on its output to each on its input.
"""

import json
import socket
import struct
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Lock, Thread

from tests.support import wire


class Network:
    """A context manager. Clients that are given its `bootstrap` never reach a broker directly.

    `brokers` must list every broker of the cluster. `round_trip` is in seconds, and may be set at
    any time. Requests stay pipelined, and there is no limit on bandwidth.
    """

    def __init__(self, brokers, round_trip=0.0):
        self._brokers, self._round_trip = brokers, round_trip
        self._asking = Lock()

    def __enter__(self):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "tests.support.network"],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.bootstrap = self._ask("listen", self._brokers)
        self.round_trip = self._round_trip
        return self

    def __exit__(self, *_):
        self.process.communicate()

    @property
    def round_trip(self):
        return self._round_trip

    @round_trip.setter
    def round_trip(self, seconds):
        self._ask("delay", seconds)
        self._round_trip = seconds

    def cut(self, broker, *, silently=True):
        """Cut the link to a `Broker`: swallow all that is sent either way, or else hang up."""
        self._ask("cut", broker.bootstrap, silently)

    def cut_calls(self, apis=wire.TRANSACTION_CALLS, *, silently=True):
        """Keep these requests from every broker: never answer them, or else hang up on them."""
        self._ask("cut_calls", list(apis), silently)

    def mend(self):
        """Undo every cut. The delay stays."""
        self._ask("mend")

    def _ask(self, *request):
        with self._asking:
            print(json.dumps(request), file=self.process.stdin, flush=True)
            answer = self.process.stdout.readline()
        assert answer, "the network has ended: see its standard error"
        return json.loads(answer)


class _Relay:
    """The state of the network. In `cut_links` and `cut_apis`, True stands for a silent cut."""

    def __init__(self):
        self.round_trip = 0.0
        self.ports, self.cut_links, self.cut_apis = {}, {}, {}
        self.connections = set()

    def listen(self, brokers):
        for broker in map(wire.address_of, brokers.split(",")):
            server = socket.create_server(("127.0.0.1", 0), backlog=128)
            self.ports[broker] = server.getsockname()[1]
            _start(self._accept, server, broker)
        return ",".join(f"127.0.0.1:{port}" for port in self.ports.values())

    def delay(self, seconds):
        self.round_trip = seconds

    def cut(self, broker, silently):
        broker = wire.address_of(broker)
        assert broker in self.ports, f"{broker} is not on this network"
        self.cut_links[broker] = silently
        for connection in list(self.connections):
            if connection.address == broker and not silently:
                connection.hang_up()

    def cut_calls(self, apis, silently):
        self.cut_apis = self.cut_apis | dict.fromkeys(apis, silently)

    def mend(self):
        self.cut_links, self.cut_apis = {}, {}
        for connection in list(self.connections):
            if connection.broken:
                connection.hang_up()

    def _accept(self, server, broker):
        while True:
            _start(_Connection(self, server.accept()[0], broker).run)


class _Connection:
    """Each direction has a thread that reads, and one that writes what has become due."""

    def __init__(self, relay, client, address):
        self.relay, self.client, self.address = relay, client, address
        self.broker = socket.socket()
        self.apis = {}  # of the requests that await an answer, by correlation id
        self.broken = False  # TCP never goes on after a gap, so neither does this.

    def run(self):
        self.relay.connections.add(self)
        with self.client, self.broker, suppress(OSError, EOFError):
            if self._swallows():
                while True:
                    wire.receive(self.client)
            elif self.address not in self.relay.cut_links:
                self._relay_both_ways()
        self.relay.connections.discard(self)

    def hang_up(self):
        for end in (self.client, self.broker):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _relay_both_ways(self):
        self.broker.connect(self.address)
        wire.send_promptly(self.client, self.broker)
        time.sleep(self.relay.round_trip)  # TCP's handshake
        requests, answers = SimpleQueue(), SimpleQueue()
        threads = [
            _start(self._read, self.broker, answers, self._answer),
            _start(self._write, self.client, answers),
            _start(self._write, self.broker, requests),
        ]
        self._read(self.client, requests, self._request)
        for thread in threads:
            thread.join()

    def _read(self, end, line, passed):
        with suppress(OSError, EOFError):
            while end.recv(1, socket.MSG_PEEK):
                # Timed from its first byte, so that reading a large frame adds no delay.
                due = time.monotonic() + self.relay.round_trip / 2
                frame = wire.receive(end)
                if not self._swallows() and (frame := passed(frame)):
                    line.put((due, frame))
        line.put((time.monotonic() + self.relay.round_trip / 2, None))

    def _write(self, end, line):
        with suppress(OSError):
            while True:
                due, frame = line.get()
                if (early := due - time.monotonic()) > 0:
                    time.sleep(early)
                if frame is None:
                    break
                wire.send(end, frame)
        # Across a silent cut, a client does not hear that the broker has hung up.
        if end is self.broker or not self._swallows():
            self.hang_up()

    def _swallows(self):
        self.broken = self.broken or self.relay.cut_links.get(self.address, False)
        return self.broken

    def _request(self, frame):
        api, _, correlation = struct.unpack_from(">hh4s", frame)
        silently = self.relay.cut_apis.get(api)
        if silently is None:
            self.apis[correlation] = api
            return frame
        if not silently:
            self.hang_up()
        return None

    def _answer(self, frame):
        return wire.readdressed(self.apis.pop(frame[:4]), frame, self.relay.ports)


def _start(work, *arguments):
    thread = Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


if __name__ == "__main__":
    bytes(30 << 20)  # glibc keeps blocks up to the largest it has freed. Else each pages in anew.
    relay = _Relay()
    with suppress(KeyboardInterrupt):
        for name, *arguments in map(json.loads, sys.stdin):
            print(json.dumps(getattr(relay, name)(*arguments)), flush=True)
