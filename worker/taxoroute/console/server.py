"""The console as a server: its workspace, its pages, and the port that they are on."""

import errno
import hmac
import logging
import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Thread
from typing import Any, NamedTuple

from waitress import wasyncore
from waitress.server import create_server

from taxoroute.console.pages import create_app
from taxoroute.console.settings import ConsoleSettings, variable
from taxoroute.console.workspace import Workspace
from taxoroute.errors import TaxorouteError
from taxoroute.kafka.cluster import Cluster
from taxoroute.logs import log

MOST_UPLOAD_BYTES = 32 << 20
_THREADS = 24  # Most of them wait, for Kafka or for the index.


class RunningConsole(NamedTuple):
    workspace: Workspace
    url: str
    link: str
    """It holds the token if the console made that up, so it lets in whoever opens it."""


@contextmanager
def running_console(cluster: Cluster, options: ConsoleSettings) -> Iterator[RunningConsole]:
    with _listening(options) as listener:
        port = listener.getsockname()[1]
        url = options.url or _own_url(options.host, port)
        workspace = Workspace(cluster, options)
        token = options.token or secrets.token_urlsafe(24)
        app = create_app(workspace, token, _signing_key(workspace))
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        channels: dict[int, Any] = {}
        server: Any = create_server(
            app,
            map=channels,
            sockets=[listener],
            threads=_THREADS,
            url_prefix=options.prefix,  # Whether or not the proxy strips it.
            ident=None,
            connection_limit=500,
            max_request_body_size=MOST_UPLOAD_BYTES,
        )
        with ExitStack() as ending, workspace:
            (http := Thread(target=server.run, name="http", daemon=True)).start()
            # The server's own thread closes its sockets, or it would complain that they are gone.
            ending.callback(http.join, 1)
            ending.callback(server.trigger.pull_trigger, lambda: wasyncore.close_all(channels))
            log.info("listening", url=url, port=port)
            keeps_token = options.token or options.provider
            yield RunningConsole(
                workspace, url, url if keeps_token else f"{url}/sign-in?token={token}"
            )


def _listening(options: ConsoleSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        return socket.create_server((options.host, options.port), family=family)
    except OSError as error:
        at_fault = "port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "host"
        raise TaxorouteError(
            f"cannot listen on {options.host}:{options.port} ({error.strerror}): "
            f"choose another --{at_fault} ({variable(at_fault)})"
        ) from None


def _own_url(host: str, port: int) -> str:
    host = "localhost" if host in ("0.0.0.0", "::") else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _signing_key(workspace: Workspace) -> bytes:
    """It outlasts a restart, but not a change of the way to sign in."""
    options, file = workspace.options, workspace.folder / "secret"
    if not options.secret and (not file.exists() or file.stat().st_size == 0):
        file.write_text(secrets.token_hex(32))
    secret = options.secret.encode() or file.read_bytes()
    provider = options.provider and (options.provider.issuer, options.provider.client_id)
    return hmac.digest(
        secret, repr((workspace.settings.app_id, options.token, provider)).encode(), "sha256"
    )
