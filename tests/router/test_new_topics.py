"""The partitions and settings that new topics get."""

import json
import shlex
from collections import Counter

import pytest
from confluent_kafka.admin import ConfigResource

from taxoroute.kafka.topics import planned_topics
from taxoroute.policy import Policy
from taxoroute.settings import Settings
from tests.doctor.patient import section
from tests.faults.test_destinations import set_config
from tests.router.samples import (
    POLICY,
    delete_outputs_before,
    headers,
    policy_in_force,
    start_router,
)
from tests.support.messages import output
from tests.support.offsets import wait_until_routed

DAY = 86_400_000
KEEPERS = ("dead-letters", "triage", "audit", "reassignments")


def departments(count):
    children = [f"d{number}" for number in range(count)]
    return {"taxonomy": {"root": "IT", "edges": {"IT": children}}, "thresholds": 0.5}


@pytest.mark.parametrize(("count", "each"), [(2, 6), (20, 6), (21, 5), (60, 2), (200, 1)])
def test_many_department_topics_get_fewer_partitions_each(count, each):
    planned = planned_topics(Settings(), Policy(departments(count)))
    assert [spec.partitions for spec in planned if ".dept." in spec.name] == [each] * count
    assert Counter(spec.partitions for spec in planned if ".dept." not in spec.name) == {1: 1, 6: 7}


@pytest.mark.parametrize("command", [("topics", "create", "--policy"), ("policy", "publish")])
@pytest.mark.parametrize(("flags", "each"), [((), 5), (("--partitions", 6), 6)])
def test_a_chosen_count_wins_over_the_number_of_departments(system, command, flags, each):
    system.cli(*command, system.policy_file(departments(21)), *flags)
    created = system.topics()
    assert [count for name, count in created.items() if ".dept." in name] == [each] * 21
    assert created[system.topic("triage")] == created[system.topic("ledger")] == 6


def config_of(system, name):
    [answer] = system.admin.describe_configs([ConfigResource("topic", system.topic(name))]).values()
    return {key: each.value for key, each in answer.result().items()}


def warnings_about_keeping(system):
    report = "\n".join(section(system, title) for title in ("Topics", "Audit and reassignments"))
    return [line for line in report.splitlines() if "kafka-configs.sh" in line]


@pytest.mark.parametrize(
    ("given", "retention", "size"),
    [
        (None, 38 * DAY, 10 << 20),
        ({"retention.ms": 90 * DAY, "max.message.bytes": 20 << 20}, 97 * DAY, 22 << 20),
        ({"retention.ms": -1, "max.message.bytes": 1 << 30}, -1, 66 << 20),
        ({"retention.ms": 2**63 - 1}, -1, 10 << 20),
    ],
)
def test_new_topics_outlive_and_outsize_the_input(system, given, retention, size):
    if given:
        system.create_topic("model-outputs", config=given)
    system.cli("policy", "publish", system.policy_file(POLICY), "--partitions", 1)
    for name in KEEPERS:
        found = config_of(system, name)
        assert (found["retention.ms"], found["retention.bytes"]) == (str(retention), "-1")
        assert found["max.message.bytes"] == str(size)
    assert config_of(system, "dept.hardware")["max.message.bytes"] == str(size)
    assert warnings_about_keeping(system) == []


def test_a_dry_run_prints_the_settings_that_topics_are_created_with(system):
    command = ("topics", "create", "--policy", system.policy_file(POLICY), "--partitions", 1)
    lines = system.cli(*command, "--dry-run").stdout.splitlines()
    system.cli(*command)
    printed = {
        words[words.index("--topic") + 1]: dict(word.split("=") for word in words if "=" in word)
        for words in map(shlex.split, lines)
    }
    for name in KEEPERS:
        assert {"retention.ms", "max.message.bytes"} <= printed[system.topic(name)].keys()
    for name, config in printed.items():
        assert config.items() <= config_of(system, name).items()


def test_doctor_prints_the_commands_that_mend_older_topics(system):
    system.create_topic("model-outputs", config={"retention.ms": 60 * DAY})
    system.create_topic("dept.software", config={"max.message.bytes": 1000})
    system.create_topic("console", config={"retention.ms": 38 * DAY})
    for name in KEEPERS:
        system.create_topic(name, config={"retention.bytes": 1 << 30} if name == "audit" else {})
    system.install(POLICY, partitions=1)

    fixes = [line.partition("fix: ")[2] for line in system.cli("doctor").stdout.splitlines()]
    commands = [shlex.split(fix) for fix in fixes if fix.startswith("kafka-configs.sh")]
    mended = []
    for *start, topic, flag, changes in commands:
        assert start[1:] == [
            *("--bootstrap-server", system.bootstrap, "--alter"),
            *("--entity-type", "topics", "--entity-name"),
        ]
        assert flag == "--add-config"
        mended.append(topic)
        for change in changes.split(","):
            set_config(system, topic, *change.split("="))

    assert sorted(mended) == sorted(map(system.topic, (*KEEPERS, "dept.software", "console")))
    assert warnings_about_keeping(system) == []
    assert {config_of(system, name)["retention.ms"] for name in KEEPERS} == {str(67 * DAY)}
    assert config_of(system, "console")["retention.ms"] == str(67 * DAY)
    assert "must keep reviews" not in system.cli("doctor").stdout
    assert config_of(system, "audit")["retention.bytes"] == "-1"


@pytest.mark.parametrize("size", [1_200_000, 8_388_000])
def test_a_compressed_ticket_is_replayed_after_its_source_expired_and_then_moved(system, size):
    audited = POLICY | {"audit_rate": 1}
    system.install(audited, partitions=1)
    worker = start_router(system)
    ticket = output("big", "Tablet", body="x" * size)
    producer = system.producer(**{"compression.type": "gzip"})
    producer.produce(system.topic("model-outputs"), json.dumps(ticket), b"key")
    assert producer.flush(30) == 0
    wait_until_routed(system)
    [letter] = system.read("dead-letters")
    assert "taxoroute.truncated" not in headers(letter)

    delete_outputs_before(system, 1)
    first = policy_in_force(worker)
    system.produce("config", [audited | {"aliases": {"Tablet": "Printer"}, "thresholds": 0.95}])
    system.wait_for(lambda: policy_in_force(worker) != first)
    assert system.cli("dead-letters", "replay").stdout == "no_known_class: 1 replayed\n"
    wait_until_routed(system)
    system.cli("reassign", "big", "Web")
    wait_until_routed(system)

    for name in ("triage", "audit", "dept.software"):
        assert [json.loads(each.value())["message"] == ticket for each in system.read(name)] == [
            True
        ]
