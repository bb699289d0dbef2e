"""The lower bounds in pyproject.toml can be installed, and a worker and a console run with them."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.encodings.schemas import AVRO, PROTO, avro, framed, message_class
from tests.router.samples import POLICY, headers, ids_on, route
from tests.support.console import Console, words
from tests.support.lowest import EXTRAS, lowest_python, requirements, uv
from tests.support.messages import output, unsure

SCHEMAS = {
    "/schemas/ids/1": {"schema": json.dumps(AVRO)},
    "/schemas/ids/2": {"schema": PROTO, "schemaType": "PROTOBUF"},  # As text, for the compiler.
}


class Schemas(BaseHTTPRequestHandler):
    """The decoders are on trial here. `tests/encodings/` has the real registry."""

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(SCHEMAS[self.path.partition("?")[0]]).encode())


@pytest.fixture
def registry_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Schemas) as server:
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_worker_and_a_console_work_with_exactly_the_lower_bounds(system, registry_url):
    python = lowest_python()
    listed = json.loads(uv("pip", "list", "-q", "--python", python, "--format", "json"))
    installed = {each["name"]: Version(each["version"]) for each in listed}
    bounds = {
        canonicalize_name(wanted.name): Version(bound.version)
        for wanted in requirements(*EXTRAS)
        for bound in wanted.specifier
        if bound.operator == ">="
    }
    names = (canonicalize_name(wanted.name) for wanted in requirements(*EXTRAS))
    assert {name: installed[name] for name in names} == bounds

    system.install(POLICY, partitions=1)
    program = (python, "-m", "taxoroute")
    worker = system.start_worker(program=program, schema_registry_url=registry_url)
    in_protobuf = message_class(PROTO, "desk.Output")(**output("protobuf")).SerializeToString()
    encoded = [framed(1, avro(AVRO, output("avro"))), framed(2, b"\0" + in_protobuf)]
    system.produce("labels", [{"id": "json", "label": "Network"}])
    # A bad record too, since libraries change what they raise.
    route(system, [output("json"), *encoded, b'{"id":'])

    assert ids_on(system, "dept.hardware") == ["avro", "json", "protobuf"]
    [letter] = system.read("dead-letters")
    assert headers(letter)["taxoroute.reason"] == "invalid_json"
    system.wait_for(lambda: worker.metrics().sum("scored", window="all") == 1)
    assert "Hardware" in worker.get("/")[1]

    route(system, [unsure("unsure")])
    console = Console(system, program=program)
    assert "Sent." in words(console.visitor().act("triage", "settle", "unsure", node="Web"))
    assert (console.stop(), worker.stop()) == (0, 0)
