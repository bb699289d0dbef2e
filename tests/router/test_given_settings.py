"""A setting that a person gave is used, refused or warned of."""

import pytest

from taxoroute.errors import TaxorouteError
from taxoroute.kafka.transactions import Transactions
from taxoroute.settings import Settings, SettingsError
from tests.router.samples import POLICY, headers, ids_on, route
from tests.router.test_settings import load
from tests.support.messages import output


def check(properties):
    """What `run` does before it starts. These clients are given no broker to connect to."""
    kafka = load(*properties.split()).kafka
    return Transactions(Settings(bootstrap_servers="", kafka=kafka), "").check_properties()


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ("tcp://host:9092", "host:9092"),
        ("tcp://10.0.0.8:9092", "10.0.0.8:9092"),
        ("TCP://a:1, tcp://[::1]:2", "a:1,[::1]:2"),
        ("PLAINTEXT://kafka_1:9092", "PLAINTEXT://kafka_1:9092"),
        ("kafka-0.events.svc", "kafka-0.events.svc"),
    ],
)
def test_brokers_are_used_however_their_address_is_written(given, used):
    assert load(BOOTSTRAP_SERVERS=given).bootstrap_servers == used


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("BOOTSTRAP_SERVERS", "udp://host:9092"),
        ("BOOTSTRAP_SERVERS", "SASL_SSL://host:9092"),
        ("BOOTSTRAP_SERVERS", "a:9092,https://b:9092"),
        ("BOOTSTRAP_SERVERS", '"host:9092"'),
        ("BOOTSTRAP_SERVERS", "host:90920"),
        ("HTTP_PORT", "tcp://0.0.0.0:9000"),
        ("HTTP_PORT", "tcp://localhost:9000"),
        ("OUTPUTS_TOPIC", "tcp://10.0.0.8:9092"),
        ("KAFKA_LOGGER", "print"),
    ],
)
def test_a_value_that_cannot_be_used_is_refused_by_name(name, text):
    with pytest.raises(SettingsError, match=f"TAXOROUTE_{name}"):
        load(**{name: text})


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("TAXOROUTE_BOOTSTRAP_SERVER", "TAXOROUTE_BOOTSTRAP_SERVERS"),
        ("TAXOROUTE_APPID", "TAXOROUTE_APP_ID"),
        ("TAXOROUTE_OUTPUT_TOPIC", "TAXOROUTE_OUTPUTS_TOPIC"),
        ("TAXOROUTE_ROLES", "TAXOROUTE_ROLE"),
        ("taxoroute_app_id", "TAXOROUTE_APP_ID"),
        ("taxoroute_kafka_client_rack", "TAXOROUTE_KAFKA_CLIENT_RACK"),
    ],
)
def test_a_misspelt_variable_is_refused_with_the_name_that_works(given, meant):
    with pytest.raises(SettingsError, match=f"{given} is not a setting: write {meant}$"):
        Settings.load({}, [], {given: "x"})
    with pytest.raises(SettingsError, match=f"write {meant}$"):
        Settings.load({}, [], {given: "x", meant: ""})
    assert not Settings.load({}, [], {meant: "x"}).warnings


def test_empty_and_unknown_variables_are_warned_of_and_service_links_are_not(system):
    links = {"port": "tcp://10.0.0.7:80", "service_host": "10.0.0.7", "port_80_tcp_proto": "tcp"}
    links |= {"http_port": "tcp://[fd00::7]:9464", "kafka_port": "tcp://10.0.0.8:9092"}
    command = ("topics", "create", "--dry-run", "--policy", system.policy_file(POLICY))
    assert not system.cli(*command, **links).stderr

    warned = system.cli(*command, "--label-wait", "", app_id="", brokers="a:1").stderr
    for warning in ("APP_ID is empty", "BROKERS is not a setting", "--label-wait is empty"):
        assert warning in warned


def test_the_group_protocol_is_known_in_any_case():
    assert load(KAFKA_GROUP_PROTOCOL="CLASSIC").classic_groups
    assert not load("group.protocol=Consumer").classic_groups


def test_two_values_for_one_property_are_refused_unless_one_is_a_flag(tmp_path):
    (secret := tmp_path / "password").write_text("b")
    with pytest.raises(SettingsError, match=r"give sasl.password two values"):
        load(KAFKA_SASL_PASSWORD="a", KAFKA_SASL_PASSWORD_FILE=str(secret))
    with pytest.raises(SettingsError, match=r"give linger.ms two values"):
        load(KAFKA_LINGER_MS="1", KAFKA_QUEUE_BUFFERING_MAX_MS="2")
    assert load("linger.ms=1", KAFKA_QUEUE_BUFFERING_MAX_MS="2").kafka == {"linger.ms": "1"}


@pytest.mark.parametrize(
    ("properties", "caution"),
    [
        ("socket.timeout.ms=60000", "there it is 10000"),
        ("delivery.timeout.ms=120000", "there it is 10000"),
        ("topic.message.timeout.ms=300000 transaction.timeout.ms=30000", "there it is 30000"),
        ("queue.buffering.max.ms=20000", "there it is 9999"),
        ("max.in.flight.requests.per.connection=1000000", "there it is 5"),
        ("fetch.max.bytes=52428800", "past 250 MB"),
        ("security.protocol=plaintext sasl.mechanisms=PLAIN", "does not use sasl.mechanism"),
        ("socket.timeout.ms=60000 transaction.timeout.ms=60000", None),
        ("message.timeout.ms=0 request.timeout.ms=60000", None),
        ("message.timeout.ms=15", None),
        ("session.timeout.ms=600000", None),
        ("max.poll.interval.ms=8000", None),
        ("max.poll.interval.ms=400", None),
        ("session.timeout.ms=300", None),
        ("heartbeat.interval.ms=15000", None),
        ("fetch.max.bytes=32768", None),
        ("message.max.bytes=20000000", None),
        ("receive.message.max.bytes=100000", None),
        ("reconnect.backoff.ms=5000", None),
        ("reconnect.backoff.max.ms=50", None),
    ],
)
def test_shared_properties_work_and_a_caution_says_where_one_is_limited(properties, caution):
    assert [caution in each for each in check(properties)] == ([True] if caution else [])


@pytest.mark.parametrize(
    ("properties", "others"),
    [
        ("session.timeout.ms=45000", "max.poll.interval.ms=30000"),
        ("heartbeat.interval.ms=9000", "session.timeout.ms=6000"),
        ("fetch.max.bytes=2000000", "receive.message.max.bytes=1000000"),
        ("linger.ms=5000", "delivery.timeout.ms=5000"),
        ("reconnect.backoff.ms=900", "reconnect.backoff.max.ms=500"),
    ],
)
def test_properties_at_odds_are_refused_with_the_largest_value_that_works(properties, others):
    with pytest.raises(TaxorouteError, match=f"{properties} is too large") as refusal:
        check(f"{properties} {others}")
    name, largest = properties.partition("=")[0], int(str(refusal.value).split()[-1])
    check(f"{name}={largest} {others}")
    with pytest.raises(TaxorouteError):
        check(f"{name}={largest + 1} {others}")


@pytest.mark.parametrize(
    ("properties", "cause"),
    [
        ("retries=0", "least that works is 1"),
        ("transaction.timeout.ms=10s", "must be a number"),
        ("group.protocol=consumer session.timeout.ms=45000", "session.timeout.ms"),
        ("sasl.username=worker", "also set security.protocol"),
    ],
)
def test_a_property_that_cannot_work_is_refused_before_starting(properties, cause):
    with pytest.raises(TaxorouteError, match=cause):
        check(properties)


def test_a_worker_routes_under_a_shared_client_configuration_and_keeps_to_its_limits(system):
    system.install(POLICY, partitions=1)
    worker = system.start_worker(
        bootstrap_servers=f"tcp://{system.bootstrap}",
        kafka_socket_timeout_ms=60_000,
        kafka_delivery_timeout_ms=120_000,
        kafka_request_timeout_ms=30_000,
        kafka_max_poll_interval_ms=8000,
        kafka_message_max_bytes=5000,
        kafka_queue_buffering_max_messages=7,
    )
    route(system, [*map(output, range(40)), output(40, text="x" * 6000)])

    assert ids_on(system, "dept.hardware") == list(range(40))
    assert [headers(each)["taxoroute.reason"] for each in system.read("dead-letters")] == [
        "too_large"
    ]
    assert "socket.timeout.ms=60000 is more than" in worker.log


@pytest.mark.parametrize(
    ("setting", "limit"),
    [("kafka_transaction_timeout_ms", "900000"), ("kafka_session_timeout_ms", "1800000")],
)
def test_a_timeout_that_the_brokers_refuse_ends_the_worker_with_their_limit(system, setting, limit):
    system.install(POLICY, partitions=1)
    worker = system.start_worker("--role", "router", wait=False, **{setting: 2_000_000})
    system.wait_for(lambda: not worker.running)
    assert worker.process.returncode == 1
    assert limit in worker.log.splitlines()[-1]
