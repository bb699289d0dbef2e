"""Records that Confluent's serialisers wrote, on a real broker and a real registry."""

import gzip
import json
import random
import ssl
import uuid
from base64 import b64encode
from unittest import mock

import pytest
import trustme
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from taxoroute.messages import Decoder, Records, decide_outputs, read_labels
from taxoroute.messages.framing import TopicHeaders
from taxoroute.registry import RegistryEncoding, RegistryError, client
from taxoroute.registry.misses import BURST
from tests.encodings.gateway import Gateway
from tests.encodings.schemas import (
    AVRO,
    JSON_SCHEMA,
    PROTO,
    Serialisers,
    avro,
    framed,
    message_class,
    record,
)
from tests.encodings.test_forms import corruptions
from tests.encodings.test_framings import settings
from tests.messages.batches import policy
from tests.router.samples import POLICY, headers, start_router, unready_because
from tests.support.console import Console, words
from tests.support.messages import output, unsure
from tests.support.offsets import wait_until_routed
from tests.support.registry import Registry


@pytest.fixture(scope="module")
def registry(broker, tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("registry")) as registry:
        yield registry


@pytest.fixture
def gateway(registry):
    with Gateway(registry.url) as gateway:
        yield gateway


@pytest.fixture
def write(gateway):
    return Serialisers(gateway.url, uuid.uuid4().hex)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(client, "_PAUSE_SECONDS", 0)


def decoder(url, **given):
    return Decoder([RegistryEncoding(settings(url=url, **given).registry)])


def decide(decoder, *values, key=None, headers=None, **keys):
    count = len(values)
    records = Records(list(values), [key] * count, [headers] * count, decoder)
    return decide_outputs(policy(**keys), records)


def evolved(name):
    """A schema that no reader has met."""
    return AVRO | {"fields": [*AVRO["fields"], {"name": name, "type": "int", "default": 0}]}


def test_clinc150_in_each_encoding_reaches_the_expected_nodes(system, registry, write, shared_data):
    from confluent_kafka.schema_registry.avro import AvroDeserializer
    from confluent_kafka.schema_registry.json_schema import JSONDeserializer
    from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
    from confluent_kafka.serialization import MessageField, SerializationContext

    clinc = shared_data / "clinc150"
    rules = json.loads((clinc / "policy.json").read_text())
    outputs = list(
        map(json.loads, gzip.decompress((clinc / "logreg.test.jsonl.gz").read_bytes()).splitlines())
    )
    rows = map(json.loads, (clinc / "logreg.test.expected-nodes.jsonl").read_text().splitlines())
    expected = {row["id"]: row["node"] for row in rows}
    kind = message_class(PROTO, "desk.Output")
    writers = {b"avro": write.avro(AVRO), b"protobuf": write.protobuf(kind)}
    writers[b"json"] = write.json(JSON_SCHEMA)
    sent = {name: list(map(serialise, outputs)) for name, serialise in writers.items()}
    system.install(rules, partitions=1)
    worker = start_router(system, schema_registry_url=registry.url)

    def send():
        for name, values in sent.items():
            system.produce("model-outputs", values, key=name, headers=[("trace", b"\xff")])
        wait_until_routed(system)

    send()
    system.produce("config", [rules | {"emit": "original"}], key="policy")
    wanted = policy(**rules, emit="original").id
    system.wait_for(lambda: worker.status()["stages"]["config"]["policy"] == wanted)
    send()

    nodes = {(name, emit): [] for name in sent for emit in ("envelope", "original")}
    originals, count = {}, len(outputs)
    for routed in system.scan(*system.destinations()):
        name, own = routed.key(), dict(routed.headers())
        decision = json.loads(own.get("taxoroute.decision") or routed.value())
        at = decision["source"]["offset"] % count
        assert own["trace"] == b"\xff"
        if "taxoroute.decision" in own:
            assert (routed.value(), "message" in decision) == (sent[name][at], False)
            originals[name, at] = routed
        else:
            assert decision["message"] == outputs[at]
        emit = "envelope" if "message" in decision else "original"
        nodes[name, emit].append((decision["id"], decision["node"]))
    assert len(expected) == 4498
    for found in nodes.values():
        assert sorted(found) == sorted(expected.items())

    by_topic = {"subject.name.strategy.type": "TOPIC"}
    readers = {
        b"avro": AvroDeserializer(write.client, conf=by_topic),
        b"protobuf": ProtobufDeserializer(kind, by_topic, write.client),
        b"json": JSONDeserializer(None, schema_registry_client=write.client, conf=by_topic),
    }
    for name, read in readers.items():
        for at in range(0, count, 450):
            routed = originals[name, at]
            value = read(routed.value(), SerializationContext(routed.topic(), MessageField.VALUE))
            value = vars_of(value) if name == b"protobuf" else value
            assert value["id"] == outputs[at]["id"]
            assert value["probabilities"] == pytest.approx(outputs[at]["probabilities"], rel=1e-6)


def vars_of(message):
    return {"id": message.id, "probabilities": dict(message.probabilities)}


def test_a_registry_that_stops_in_mid_stream_loses_and_doubles_nothing(system, registry, write):
    old, new = write.avro(AVRO), write.avro(evolved("priority"))
    values = [(new if n % 100 == 50 else old)(output(f"t-{n:03}")) for n in range(400)]
    system.settings["schema_registry_url"] = registry.url
    system.install(POLICY)
    worker = start_router(system)
    system.produce("model-outputs", values[:50])
    wait_until_routed(system)

    registry.kill()
    try:
        system.produce("model-outputs", values[50:])
        system.wait_for(lambda: unready_because(worker, "cannot reach the Schema Registry"))
        file = system.policy_file(POLICY | {"audit_rate": 0.1})
        published = system.cli("policy", "publish", file)
        assert "not checked against recent outputs" in published.stdout + published.stderr
        assert "cannot reach the Schema Registry" in system.cli("doctor", status=1).stdout
    finally:
        registry.start()
    wait_until_routed(system)

    messages = sorted(system.routed(), key=lambda message: message["id"])
    assert [message["id"] for message in messages] == [f"t-{n:03}" for n in range(400)]
    assert messages[50]["message"] == output("t-050", priority=0)
    assert system.read("dead-letters") == []
    worker.wait_until_ready()


def test_the_console_searches_original_records_once_the_registry_answers(system, gateway, write):
    texts = [{"name": name, "type": "string"} for name in ("subject", "salary")]
    in_avro = write.avro(AVRO | {"name": "Ticket", "fields": [*AVRO["fields"], *texts]})
    proto = PROTO.replace("= 2; }", "= 2; string subject = 3; string salary = 4; }", 1)
    in_protobuf = Serialisers(gateway.url, uuid.uuid4().hex).protobuf(
        message_class(proto, "desk.Output")
    )
    system.settings["schema_registry_url"] = gateway.url
    system.install(POLICY | {"emit": "original"}, partitions=1)
    start_router(system)
    text = {"subject": "An outage", "salary": "secret"}
    values = in_avro(unsure("a", **text)), in_protobuf(unsure("p", **text)), unsure("j", **text)
    system.produce("model-outputs", values)
    wait_until_routed(system)
    gateway.fault = 503, b""
    visitor = Console(system, console_fields="/subject").visitor()

    def found(text):
        return words(visitor.get("/review/triage/list", q=text))

    system.wait_for(lambda: "1 found" in found("outage"))
    assert "A search misses 2 messages" in found("outage")
    assert found("").count("Its text has not been read yet") == 2
    gateway.fault = None
    system.wait_for(lambda: "3 found" in found("outage"))
    assert "0 found" in found("secret")
    assert "misses" not in found("secret")


def test_every_command_decodes_as_the_router_does(system, gateway, write):
    from confluent_kafka.schema_registry import header_schema_id_serializer

    bare, own = write.avro(AVRO, schema_id_serializer=header_schema_id_serializer), []
    bare(output("any"), own)
    label = write.protobuf(message_class(PROTO, "desk.Review.Label"))
    system.settings["schema_registry_url"] = gateway.url
    system.install(POLICY)
    start_router(system)
    leaves = {f"t-{n}": "Web" if n % 2 else "Network" for n in range(400)}
    values = [bare(output(id_, leaf), []) for id_, leaf in leaves.items()]
    system.produce("model-outputs", values, headers=own)
    system.produce("labels", [label({"id": id_, "label": leaf}) for id_, leaf in leaves.items()])
    # The registry counts upwards, so this is the id that the next schema will get.
    awaited = write.register("counter", record(f"Counter{write.topic}", a="int")) + 1
    late = evolved(f"late{write.topic}")
    system.produce("model-outputs", [framed(awaited, avro(late, output("late")))])
    wait_until_routed(system)

    assert [each.headers() for each in system.read("dept.software")] == [None] * 200
    [letter] = system.read("dead-letters")
    assert headers(letter)["taxoroute.reason"] == "unknown_schema"
    assert "unknown_schema" in system.cli("dead-letters", "list").stdout
    explained = json.loads(system.cli("explain", "t-1", "--json").stdout)
    assert [step["node"] for step in explained["decisions"][0]["steps"]] == ["Software", "Web"]
    assert explained["label"]["label"] == "Web"
    doctor = " ".join(system.cli("doctor", status=None).stdout.split())
    assert "400 outputs decided" in doctor
    assert f"it answers at {gateway.url}" in doctor
    stricter = system.policy_file(POLICY | {"thresholds": 0.95, "emit": "original"})
    preview = system.cli("policy", "publish", stricter, "--dry-run")
    assert "400" in preview.stdout
    assert "the model's own records" in " ".join((preview.stdout + preview.stderr).split())
    tuned = system.cli(
        *("tune", "--from-kafka", "--since", "1h", "--settle", "0s", "--max-error", "0.1"),
        *("-o", system.folder / "tuned.json"),
    )
    assert "400 used" in tuned.stderr

    assert write.register("late", late) == awaited

    def replayed():
        system.cli("dead-letters", "replay")
        wait_until_routed(system)
        return [message for message in system.routed() if message["id"] == "late"]

    assert [message["node"] for message in system.wait_for(replayed, interval=2)] == ["Network"]


def test_references_and_schemas_as_text(registry, write):
    score = record("ml.Score", label="string", score="float")
    write.register("score", score)
    write.register(
        "top", record("ml.Top", all={"type": "array", "items": "ml.Score"}), **{"ml.Score": "score"}
    )
    references = {"ml.Top": "top", "ml.Score": "score"}
    in_avro = write.avro(record("Ranked", id="long", top="ml.Top"), references=references)

    imported = 'syntax = "proto3"; package ml; message Score { string label = 1; float score = 2; }'
    text = """syntax = "proto3"; import "ml/score.proto"; message Other {}
        message Ranked { int64 id = 1; Top top = 2; message Top { repeated ml.Score all = 1; } }"""
    write.register("score.proto", imported, "PROTOBUF")
    as_text = write.register("ranked", text, "PROTOBUF", **{"ml/score.proto": "score.proto"})
    kind = message_class(text, "Ranked", ("ml/score.proto", imported))

    value = {"id": 7, "top": {"all": [{"label": "Web", "score": 0.7}]}}
    by_hand = framed(as_text, b"\2\2" + kind(**value).SerializeToString())
    values = (in_avro(value), write.protobuf(kind)(value), by_hand, json.dumps(value).encode())
    decided = decide(decoder(registry.url), *values, input={"scores": "/top/all"})
    assert decided.rejects == []
    assert list(map(json.loads, decided.bodies)) == [value] * 4


def staged_twin(gateway, write, topic):
    """An id of two schemas, which read the same bytes as `Web` by default and `OS` if staged."""
    from confluent_kafka.schema_registry import Schema

    def scores(*names):
        return record("ml.Scores", **dict.fromkeys(names, "float"))

    write.register("scores", scores("Web", "OS"))
    write.client.register_schema(
        f"staging-{write.topic}-scores", Schema(json.dumps(scores("OS", "Web")), "AVRO")
    )
    usual, staged = (
        write.register(
            name,
            record(f"{name}{write.topic}", id="string", probabilities="ml.Scores"),
            **{"ml.Scores": "scores"},
        )
        for name in ("Usual", "Staged")
    )
    gateway.staged[f"{topic}-value"] = {usual: staged}
    whole = record("Output", id="string", probabilities=scores("Web", "OS"))
    return framed(usual, avro(whole, {"id": "t-1", "probabilities": {"Web": 1, "OS": 0}}))


def test_an_id_and_its_references_are_looked_up_in_the_context_of_the_topic(gateway, write):
    value = staged_twin(gateway, write, "chat")
    topics = [TopicHeaders(None, topic) for topic in ("mail", "chat", "mail")]
    records = Records([value] * 3, [None] * 3, topics, decoder(gateway.url))
    bodies = map(json.loads, decide_outputs(policy(), records).bodies)
    assert [body["probabilities"]["OS"] for body in bodies] == [0, 1, 0]


def test_a_worker_tells_the_registry_which_topic_a_record_is_on(system, gateway, write):
    system.install(POLICY, partitions=1)
    value = staged_twin(gateway, write, system.topic("model-outputs"))
    start_router(system, schema_registry_url=gateway.url)
    system.produce("model-outputs", [value])
    wait_until_routed(system)
    assert [each["node"] for each in system.routed()] == ["OS"]


def test_a_schema_is_found_though_its_subject_is_not_named_after_the_topic(gateway, write):
    value = write.avro(AVRO)(output("t-1"))
    gateway.fault, gateway.where = (404, b'{"error_code":40403}'), "subject="
    assert decide(decoder(gateway.url), value, headers=TopicHeaders(None, "mail")).ids == ["t-1"]


def test_a_schema_that_only_passes_on_another_has_its_types(registry, write):
    write.register("desk.proto", PROTO, "PROTOBUF")
    text = 'syntax = "proto3"; import public "desk.proto";'
    schema = write.register("wrapper", text, "PROTOBUF", **{"desk.proto": "desk.proto"})
    payload = message_class(PROTO, "desk.Output")(**output("t-1")).SerializeToString()
    assert decide(decoder(registry.url), framed(schema, b"\0" + payload)).ids == ["t-1"]


def test_apicurios_type_name_stands_for_the_indexes(registry, write):
    text = PROTO.replace("message Output", "message First {} message Output")
    schema = write.register("named", text, "PROTOBUF")
    payload = message_class(text, "desk.Output")(**output("t-1")).SerializeToString()
    starts = b"\x08\n\x06Output", b"\x08\n\x06Output\2\2", b"\x07\n\x05Other"
    decided = decide(decoder(registry.url), *(framed(schema, each + payload) for each in starts))
    assert decided.ids == ["t-1", "t-1"]
    assert "no message Other" in decided.rejects[0].detail


def test_an_encrypted_payload_is_named_as_the_cause(gateway, write):
    plain = write.avro(AVRO)(output("t-1"))
    sealed = plain[:5] + bytes(byte ^ 0xA5 for byte in plain[5:])
    for disabled, reason in ((False, "unsupported_format"), (True, "invalid_avro")):
        gateway.rules = {"encodingRules": [{"type": "ENCRYPT_PAYLOAD", "disabled": disabled}]}
        decided = decide(decoder(gateway.url), plain, sealed)
        [reject] = decided.rejects
        assert (decided.ids, reject.reason) == (["t-1"], reason)
        assert ("is encrypted" in reject.detail) != disabled


@pytest.mark.parametrize(
    ("schema", "key", "where"),
    [
        ({"type": "string"}, "t-7", None),
        ({"type": "string"}, "t-7", "key"),
        (record("Key", n="long"), {"n": 7}, "key:/n"),
        ({"type": "bytes"}, b"\xb7\xee\xfb", "key"),
    ],
)
def test_an_id_may_be_in_an_encoded_key(registry, write, schema, key, where):
    given = type(key)
    value, key = b'{"probabilities":{"Web":1}}', write.avro(schema, part="key")(key)
    layout = {"id": where} if where else {}
    decided = decide(decoder(registry.url), value, key=key, input=layout)
    assert decided.ids == [{dict: "7", bytes: "t+77", str: "t-7"}[given]]


def test_a_change_stream_in_avro_gives_and_withdraws_labels(registry, write):
    row = record("Value", id="long", label=["null", "string"])
    event = write.avro(
        record("Envelope", before=["null", row], after=["null", "Value"], op="string")
    )
    key = write.avro(record("Key", id="long"), part="key")({"id": 7})
    values = [
        event({"before": None, "after": {"id": 7, "label": "Web"}, "op": "c"}),
        event({"before": None, "after": None, "op": "d"}),
        None,
    ]
    records = Records(values, [key] * 3, [None] * 3, decoder(registry.url))
    labels, rejects = read_labels(policy(labels={"preset": "debezium"}), records)
    assert ([(each.id, each.name) for each in labels], rejects) == ([("7", "Web"), ("7", None)], [])


def test_each_corrupt_record_is_decided_or_rejected_and_the_registry_is_spared(gateway, write):
    good = output("t-1", "Web")
    writers = (write.avro(AVRO), write.protobuf(message_class(PROTO, "desk.Output")))
    whole = [serialise(good) for serialise in (*writers, write.json(JSON_SCHEMA))]
    reading = decoder(gateway.url)
    assert decide(reading, *whole).ids == ["t-1"] * 3
    flood = [framed(schema, b"\0") for schema in range(100_000, 103_000)]
    last = write.avro(evolved("after_the_flood"))(good)
    broken = [each for value in whole for each in corruptions(value, 300)]
    gateway.asked.clear()

    decided = decide(reading, *flood, last)
    assert decided.rows.tolist() == [3000]
    assert {reject.reason for reject in decided.rejects} == {"unknown_schema"}
    assert BURST <= len(gateway.asked) < 100

    decided = decide(reading, *broken)
    rows = [*decided.rows.tolist(), *(reject.row for reject in decided.rejects)]
    assert sorted(rows) == list(range(len(broken)))
    reasons = {reject.reason for reject in decided.rejects}
    assert reasons >= {"invalid_avro", "invalid_protobuf", "invalid_json", "unknown_schema"}


@pytest.mark.parametrize("kind", ["avro", "protobuf"])
def test_a_batch_of_one_schema_gives_what_its_records_do_one_by_one(registry, write, kind):
    first = write.avro(AVRO)
    serialise = first if kind == "avro" else write.protobuf(message_class(PROTO, "desk.Output"))
    usual, other = serialise(output("t-1")), write.avro(evolved("later"))(output("t-2"))
    here, reading, draw = TopicHeaders(None, write.topic), decoder(registry.url), random.Random(0)
    by_header = TopicHeaders([("__value_schema_id", other[:5])], write.topic)
    odd = [(each, here) for each in (None, b"", b"{}", usual[:3], usual[:-1], usual + b"\7", other)]
    odd += [(usual, by_header), (usual, TopicHeaders([("trace", b"1")], "another")), (usual, None)]
    for _ in range(100):
        batch = [draw.choice(odd) if draw.random() < 0.1 else (usual, here) for _ in range(8)]
        expected = [repr(reading._json_value(*each)) for each in batch]
        assert (
            list(map(repr, reading.json_values(*map(list, zip(*batch, strict=True))))) == expected
        )
    with mock.patch.object(RegistryEncoding, "to_json", side_effect=AssertionError):
        assert len(reading.json_values([usual] * 3, [here] * 3)) == 3


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        *(((status, b""), f"cannot reach .*HTTP {status}") for status in (408, 429, 500, 503)),
        ((403, b'{"error_code":40301}'), "refused the login"),
        ((404, b"<html>"), "is no Schema Registry"),
        ((200, b"<html>Sign in"), "is no Schema Registry"),
    ],
)
def test_a_fault_rejects_nothing_and_passes(gateway, write, impatient, fault, cause):
    value, reading = write.avro(AVRO)(output("t-1")), decoder(gateway.url)
    gateway.fault = fault
    with pytest.raises(RegistryError, match=cause):
        decide(reading, value)
    gateway.fault = None
    assert decide(reading, value).ids == ["t-1"]


def test_a_forbidden_id_stalls_until_it_is_declared_unknown(gateway, impatient):
    gateway.fault, gateway.where, garbage = (403, b""), "ids/", framed(77_777, b"")
    with pytest.raises(RegistryError, match=r"ids/77777.*REGISTRY_FORBIDDEN=dead_letter"):
        decide(decoder(gateway.url), garbage)
    [reject] = decide(decoder(gateway.url, forbidden="dead_letter"), garbage).rejects
    assert (reject.reason, "forbids" in reject.detail) == ("unknown_schema", True)
    gateway.where = ""
    with pytest.raises(RegistryError, match="refused the login"):
        decide(decoder(gateway.url, forbidden="dead_letter"), garbage)


def test_a_registry_that_cannot_give_a_descriptor_is_asked_for_the_text(gateway, write):
    value = write.protobuf(message_class(PROTO, "desk.Output"))(output("t-1"))
    field = {"name": "probabilities", "number": 2, "type_name": "map<string, float>"}
    karapaces = FileDescriptorProto(message_type=[{"name": "Output", "field": [field]}])
    text = b64encode(karapaces.SerializeToString()).decode()
    invalid = json.dumps({"schemaType": "PROTOBUF", "schema": text}).encode()
    gateway.where = "format=serialized"
    for gateway.fault in ((200, invalid), (500, b""), (422, b"")):
        assert decide(decoder(gateway.url), value).ids == ["t-1"]


def test_a_silent_or_impossible_host_gives_way_to_the_next(registry, gateway, write, monkeypatch):
    monkeypatch.setattr(client, "_GLANCE_SECONDS", 0.05)
    value, gateway.fault = write.avro(AVRO)(output("t-1")), "silence"
    assert decide(decoder(f"{gateway.url},{registry.url}"), value).ids == ["t-1"]
    with pytest.raises(RegistryError, match="cannot reach"):
        decide(decoder("http://127.0..1"), value)


def test_a_wrong_path_stalls_but_a_guid_that_cannot_be_asked_for_is_unknown(registry, write):
    with pytest.raises(RegistryError, match="/apis/ccompat"):
        decide(decoder(f"http://127.0.0.1:{registry.port}/wrong"), write.avro(AVRO)(output("t-1")))
    second = decoder(f"http://127.0.0.1:1,{registry.url}")
    [reject] = decide(second, b"\1" + bytes(16) + b"\0").rejects
    assert reject.reason == "unknown_schema"


def test_no_transaction_is_open_while_a_silent_registry_is_awaited(system, gateway, write):
    known, new = write.avro(AVRO), write.avro(evolved("unanswered"))
    first, backlog, last = known(output("first")), known(output("t")), new(output("last"))
    system.install(POLICY, partitions=1)
    worker = start_router(system, schema_registry_url=gateway.url)
    system.produce("model-outputs", [first])
    wait_until_routed(system)
    gateway.fault = "silence"
    system.produce("model-outputs", [*[backlog] * 20_000, last])
    system.wait_for(lambda: unready_because(worker, "no answer in 5 s"))
    gateway.spoken.set()
    wait_until_routed(system)

    # An aborted transaction would have left its records in the log.
    written = system.read("dept.hardware", isolation="read_uncommitted")
    assert len(written) == len(system.read("dept.hardware")) == 20_002


def test_logins_by_password_token_and_certificate(system, registry, write, tmp_path, impatient):
    value = write.avro(AVRO)(output("t-1"))
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    files = {"ssl_ca_location": tmp_path / "ca", "ssl_certificate_location": tmp_path / "own"}
    authority.cert_pem.write_to_path(tmp_path / "ca")
    authority.issue_cert("worker").private_key_and_cert_chain_pem.write_to_path(tmp_path / "own")
    basic = "Basic " + b64encode("desk:pässword".encode()).decode()

    with Gateway(registry.url, tls=tls, authorization=basic) as gateway:
        login = {"username": "desk", "password": "pässword"}
        assert decide(decoder(gateway.url, **login, **files), value).ids == ["t-1"]
        with pytest.raises(RegistryError, match="TLS with the Schema Registry"):
            decide(decoder(gateway.url, **login), value)

        gateway.authorization, token = "Bearer renewed-secret", tmp_path / "token"
        token.write_text("expired-secret\n")
        given = {"url": gateway.url, "token_file": token, **files}
        system.settings |= {f"schema_registry_{name}": each for name, each in given.items()}
        system.install(POLICY)
        worker = start_router(system, log_level="debug")
        system.produce("model-outputs", [value])
        system.wait_for(lambda: unready_because(worker, "refused the login"))
        shown = system.cli("doctor", status=1).stdout + worker.get("/status.json")[1]
        token.write_text("renewed-secret\n")
        wait_until_routed(system)

    assert [message["id"] for message in system.routed()] == ["t-1"]
    assert "refused the login" in worker.log
    assert "-secret" not in worker.log + shown


def test_an_export_of_avro_and_protobuf_is_read_without_the_registry(system, registry, write):
    rules = POLICY | {"input": {"id": "key:/ticket"}, "labels": {"label": "/class"}}
    key = write.avro(record("Key", ticket="long"), part="key")
    label = write.avro(record("Label", id="long", **{"class": "string"}))
    writers = write.avro(AVRO), write.protobuf(message_class(PROTO, "desk.Output"))
    system.install(rules, partitions=1)
    start_router(system, schema_registry_url=registry.url)
    for ticket, serialise in enumerate(writers):
        system.produce("model-outputs", [serialise(output("unused"))], key=key({"ticket": ticket}))
    system.produce(
        "labels", [label({"id": 0, "class": "Network"}), label({"id": 1, "class": "OS"})]
    )
    wait_until_routed(system)

    refused = system.cli("export", "-o", "x", status=1).stderr
    assert "Set TAXOROUTE_SCHEMA_REGISTRY_URL" in refused
    system.cli("export", "-o", "x", schema_registry_url=registry.url)
    files = "x/outputs.jsonl", "--labels", "x/labels.jsonl", "--policy", "x/policy.json"
    report = json.loads(system.cli("evaluate", *files, "--json").stdout)
    assert (report["scored"], [each["examples"] for each in report["confusions"]]) == (2, [["1"]])
