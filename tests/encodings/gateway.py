"""What stands in front of a company's registry: TLS, a login, and now and then a fault.

It also adds what Confluent's registry has and Apicurio lacks: GUIDs, contexts and rules.
"""

import json
import re
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from urllib.error import HTTPError
from urllib.parse import parse_qs, unquote, urlsplit
from urllib.request import Request, urlopen
from uuid import UUID


class Gateway(ThreadingHTTPServer):
    """`fault` is a status and a body to answer with, or "silence". It hits paths with `where`."""

    def __init__(self, registry_url, *, tls=None, authorization=None):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        self.registry_url, self.authorization = registry_url, authorization
        self.fault, self.where, self.asked, self.spoken = None, "", [], Event()
        self.staged = {}
        """The context `.staging`: the registry's own id, by subject and by id in the context."""
        self.rules = None

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.spoken.set()
        self.shutdown()
        self.server_close()


class _Forwarder(BaseHTTPRequestHandler):
    def do_GET(self):
        gateway = self.server
        gateway.asked.append(self.path)
        fault = gateway.fault if gateway.where in self.path else None
        if fault == "silence":
            gateway.spoken.wait()
        if gateway.authorization not in (None, self.headers["Authorization"]):
            status, body = 401, f"{self.headers['Authorization']} may not enter".encode()
        else:
            status, body = fault if isinstance(fault, tuple) else self._forward()
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def do_POST(self):
        self.do_GET()

    def _forward(self):
        path = re.sub(r"guids/([\w-]+)", lambda guid: f"ids/{UUID(guid[1]).int}", self.path)
        subject = "".join(parse_qs(urlsplit(path).query).get("subject", ()))
        if staged := self.server.staged.get(subject):
            path = re.sub(r"ids/(\d+)", lambda id_: f"ids/{staged[int(id_[1])]}", path)
        path = unquote(path).replace(":.staging:", "staging-") if "staging" in path else path
        sent = self.rfile.read(int(self.headers["Content-Length"] or 0)) or None
        headers = {"Content-Type": "application/json"}
        try:
            with urlopen(Request(self.server.registry_url + path, sent, headers)) as response:
                answer = json.load(response)
        except HTTPError as error:
            return error.code, error.read()
        if "id" in answer:
            answer["guid"] = str(UUID(int=answer["id"]))
        if staged:
            answer["subject"] = f":.staging:{subject}"
        if self.server.rules:
            answer["ruleSet"] = self.server.rules
        return 200, json.dumps(answer).encode()

    def log_message(self, *_):
        pass
