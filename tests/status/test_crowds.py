"""The status port under many connections. Its speed is in the benchmark."""

import socket
from contextlib import ExitStack, contextmanager
from threading import Event, Thread
from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry

from taxoroute.settings import Settings
from taxoroute.web import server as module
from taxoroute.web.server import StatusServer


@pytest.fixture
def server():
    with StatusServer(Settings(http_port=0), SimpleNamespace(hung=list)) as server:
        yield server


@pytest.fixture
def connect(server):
    with ExitStack() as stack:

        def connect(sent=b""):
            client = stack.enter_context(socket.create_connection(server.server_address, 10))
            client.sendall(sent)
            return client

        yield connect


@contextmanager
def serving(server):
    Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()


def request(path):
    return f"GET {path} HTTP/1.0\r\n\r\n".encode()


def is_ok(client):
    return client.recv(100).startswith(b"HTTP/1.0 200")


def test_fifty_connections_can_wait_to_be_accepted_and_are_all_answered(server, connect):
    clients = [connect(request("/healthz")) for _ in range(50)]
    with serving(server):
        assert all(map(is_ok, clients))


def test_silent_and_slow_clients_make_room_for_a_probe(server, connect, monkeypatch):
    monkeypatch.setattr(module, "_MOST_CONNECTIONS", 5, raising=False)
    with serving(server):
        clients = [connect(b"GET /hea" if number > 6 else b"") for number in range(10)]
        assert is_ok(connect(request("/healthz")))
        assert [client.recv(1) for client in clients[:6]] == [b""] * 6
        clients[-1].sendall(b"lthz HTTP/1.0\r\n\r\n")
        assert is_ok(clients[-1])


def test_a_probe_does_not_wait_for_a_page(server, connect):
    begun, finish = Event(), Event()
    server.worker.page = lambda _: str((begun.set(), finish.wait(30)))
    with serving(server):
        page = connect(request("/"))
        assert begun.wait(30)
        assert is_ok(connect(request("/healthz")))
        finish.set()
        assert is_ok(page)


@pytest.mark.parametrize("path", ["/status.json", "/"])
def test_the_status_does_not_wait_for_a_scrape(server, connect, path):
    begun, finish = Event(), Event()

    class Slow:
        def collect(self):
            begun.set()
            finish.wait(30)
            return []

    server.worker = SimpleNamespace(registry=CollectorRegistry(), status=dict, page=str)
    server.worker.registry.register(Slow())
    with serving(server):
        scrape = connect(request("/metrics"))
        assert begun.wait(30)
        assert is_ok(connect(request(path)))
        finish.set()
        assert is_ok(scrape)
