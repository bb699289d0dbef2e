"""The worker's HTTP endpoints."""

import errno
import socket
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from threading import Lock
from typing import Any, Protocol
from urllib.parse import parse_qsl, urlsplit

import orjson
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from taxoroute.errors import TaxorouteError
from taxoroute.settings import Settings, spelling

_TEXT = "text/plain; charset=utf-8"
_MOST_CONNECTIONS = 256


class ServedWorker(Protocol):
    """What the server asks of the worker."""

    registry: CollectorRegistry

    def hung(self) -> list[str]: ...
    def unready(self) -> list[str]: ...
    def status(self) -> dict[str, Any]: ...
    def page(self, query: dict[str, str]) -> str: ...


class StatusServer(ThreadingHTTPServer):
    """Takes its port at once, and answers once `serve_forever` is called.

    Each connection has a thread, so a slow client holds up no other.
    """

    # A connection that finds this queue full is dropped, and its client retries only after 1 s.
    request_queue_size = 1024

    def __init__(self, settings: Settings, worker: ServedWorker) -> None:
        self.worker = worker
        # Answers are made in turn, or a crowd would slow every probe. Scrapes queue apart.
        self.scraping, self.rendering = Lock(), Lock()
        self._connections: dict[Any, None] = {}  # Oldest first.
        host, port = settings.http_host, settings.http_port
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            at_fault = (
                "http_port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "http_host"
            )
            raise TaxorouteError(
                f"cannot listen on {host}:{port} ({error.strerror}): "
                f"choose another {spelling(at_fault)}"
            ) from None
        self.port: int = self.server_address[1]
        self.url = f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's would also wait for a reverse DNS look-up.

    def process_request(self, request: Any, client_address: Any) -> None:
        """The oldest connection makes room, so that idle ones cannot use up threads or files."""
        self._connections[request] = None
        for oldest in list(self._connections)[:-_MOST_CONNECTIONS]:
            self._connections.pop(oldest, None)
            with suppress(OSError):  # Its own thread has just closed it.
                oldest.shutdown(socket.SHUT_RDWR)
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        self._connections.pop(request, None)
        super().shutdown_request(request)


class _Handler(BaseHTTPRequestHandler):
    server: StatusServer
    timeout = 30

    def handle(self) -> None:
        with suppress(ConnectionError):  # The client left.
            super().handle()

    def do_GET(self) -> None:
        try:
            code, content_type, body = self._answer()
        except ConnectionError as error:  # Not the client's connection, but that to the scorer.
            code, content_type, body = HTTPStatus.SERVICE_UNAVAILABLE, _TEXT, f"{error}\n".encode()
        self.send_response(code)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self) -> None:
        self.do_GET()

    def _answer(self) -> tuple[HTTPStatus, str, bytes]:
        worker = self.server.worker
        _, _, path, query, _ = urlsplit(self.path)
        if path in ("/healthz", "/readyz"):
            complaints = worker.hung() if path == "/healthz" else worker.unready()
            code = HTTPStatus.SERVICE_UNAVAILABLE if complaints else HTTPStatus.OK
            return code, _TEXT, "".join(f"{line}\n" for line in complaints or ["ok"]).encode()
        with self.server.scraping if path == "/metrics" else self.server.rendering:
            match path:
                case "/metrics":
                    encode, content_type = choose_encoder(self.headers.get("Accept", ""))
                    return HTTPStatus.OK, content_type, encode(worker.registry)
                case "/status.json":
                    options = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY
                    body = orjson.dumps(worker.status(), option=options)
                    return HTTPStatus.OK, "application/json", body
                case "/":
                    page = worker.page(dict(parse_qsl(query)))
                    return HTTPStatus.OK, "text/html; charset=utf-8", page.encode()
        return HTTPStatus.NOT_FOUND, _TEXT, b"try /, /metrics, /healthz, /readyz or /status.json\n"

    def log_message(self, format: str, *args: Any) -> None:
        """Probes and scrapes would drown the log."""
