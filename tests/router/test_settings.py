import re
from datetime import timedelta
from pathlib import Path

import pytest
import typer

from taxoroute.cli.start_flag import parse_start
from taxoroute.errors import PolicyError
from taxoroute.policy import Policy, destinations
from taxoroute.settings import SETTINGS, Settings, SettingsError, flag, variable
from tests.router.samples import POLICY

ROOT = Path(__file__).parents[2]


def load(*properties, flags=None, **variables):
    environ = {f"TAXOROUTE_{name}": value for name, value in variables.items()}
    return Settings.load(flags or {}, properties, environ)


def test_topics_and_groups_follow_the_app_id():
    settings = load(APP_ID="desk", LABELS_TOPIC="crm.closed")
    assert settings.outputs_topic == "desk.model-outputs"
    assert settings.dead_letters_topic == "desk.dead-letters"
    assert settings.department_prefix == "desk.dept."
    assert (settings.router_group, settings.scorer_group) == ("desk.router", "desk.scorer")
    assert settings.own_input_topics == ["desk.model-outputs"]


def test_each_of_several_inputs_is_barred_as_a_route_and_none_is_guessed_for_sending():
    settings = load(OUTPUTS_TOPIC=" mail , chat", LABELS_TOPIC="crm,taxoroute.labels")
    assert settings.input_topics == ("mail", "chat", "crm", "taxoroute.labels")
    assert settings.own_input_topics == ["taxoroute.labels"]
    for topic in settings.input_topics:
        with pytest.raises(PolicyError, match=f"'{topic}'.* one of the worker's own topics"):
            destinations(Policy(POLICY | {"routes": {"Web": topic}}), settings.topic_plan)
    with pytest.raises(SettingsError, match=r"names 2 topics.* --labels-topic crm"):
        settings.topic_to_send("labels")


def test_a_flag_wins_over_its_variable_and_an_empty_variable_is_unset():
    settings = load(flags={"http_port": "0"}, HTTP_PORT="80", APP_ID="")
    assert (settings.http_port, settings.app_id) == (0, "taxoroute")


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("1.5h", 5400), ("30d", 2_592_000), ("2w\r", 1_209_600)]
)
def test_durations_carry_a_unit(text, seconds):
    assert load(LABEL_WAIT=text).label_wait == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("LABEL_HORIZON", "30"),
        ("LABEL_HORIZON", "0d"),
        ("LABEL_HORIZON", "1M"),
        ("HTTP_PORT", "70000"),
        ("APP_ID", "help desk"),
        ("LOG_LEVEL", "loud"),
        ("LEDGER_TOPIC", "taxoroute.labels"),
        ("LEDGER_TOPIC", "a,b"),
        ("OUTPUTS_TOPIC", "a,"),
        ("OUTPUTS_TOPIC", "a b"),
        ("OUTPUTS_TOPIC", "a,b, a"),
        ("OUTPUTS_TOPIC", "a,taxoroute.labels"),
        ("LABELS_TOPIC", "a,taxoroute.triage"),
        ("KAFKA_ISOLATION_LEVEL", "read_uncommitted"),
        ("KAFKA_ENABLE_AUTO_COMMIT", "true"),
        ("KAFKA_TOPIC_AUTO_OFFSET_RESET", "latest"),
        ("KAFKA_PARTITION_ASSIGNMENT_STRATEGY", "range"),
        ("KAFKA_TRANSACTIONAL_ID", "mine"),
        ("KAFKA_SASL_PASSWORD_FILE", "no-such-file"),
    ],
)
def test_a_bad_setting_is_refused_by_name(name, text):
    with pytest.raises(SettingsError, match=f"TAXOROUTE_{name}"):
        load(**{name: text})


@pytest.mark.parametrize("saved", [b"s3cret ", b"s3cret \n", b"\xef\xbb\xbfs3cret \r\n"])
def test_a_secret_comes_from_a_file_and_is_never_shown(tmp_path, saved):
    (tmp_path / "password").write_bytes(saved)
    settings = load("linger.ms=5", KAFKA_SASL_PASSWORD_FILE=str(tmp_path / "password"))
    assert settings.kafka == {"sasl.password": "s3cret ", "linger.ms": "5"}
    assert "s3cret" not in repr(settings)


def test_the_variables_of_kubernetes_services_are_not_settings():
    settings = load(
        HTTP_PORT="tcp://10.0.0.7:9464",
        KAFKA_PORT="tcp://10.0.0.8:9092",
        KAFKA_PORT_9092_TCP_ADDR="10.0.0.8",
        KAFKA_BOOTSTRAP_SERVICE_HOST="10.0.0.8",
        KAFKA_BOOTSTRAP_SERVICE_PORT_TCP_CLIENTS="9092",
        KAFKA_SASL_KERBEROS_SERVICE_NAME="kafka",
    )
    assert settings.http_port == 9464
    assert settings.kafka == {"sasl.kerberos.service.name": "kafka"}


@pytest.mark.parametrize(
    "text", ["2025-03-01T09:00Z", "2025-03-01 09:00", "2025-03-01T10:00+01:00"]
)
def test_a_start_time_is_utc_unless_it_has_a_zone(text):
    assert parse_start(text) == 1_740_819_600_000


@pytest.mark.parametrize("text", ["beginning", "", "2999-01-01", "999999w"])
def test_a_start_that_is_no_past_time_is_wrong_usage(text):
    with pytest.raises(typer.BadParameter):
        parse_start(text)


def test_the_docs_and_the_example_name_every_setting():
    docs = (ROOT / "docs" / "settings.md").read_text()
    example = (ROOT / "config" / "settings.env").read_text()
    for setting in SETTINGS:
        assert f"`{flag(setting.name)}`" in docs
        assert f"{variable(setting.name)}=" in example


def test_the_example_shows_the_defaults():
    example = (ROOT / "config" / "settings.env").read_text()
    environ = dict(re.findall(r"^(TAXOROUTE_\w+)=(.*)$", example, re.MULTILINE))
    assert environ
    assert Settings.load({}, [], environ) == Settings()
