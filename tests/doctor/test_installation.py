import re

import pytest
from confluent_kafka import TopicPartition

from taxoroute.inquiry.doctor.topics import judge_replication
from taxoroute.kafka.brokers import Replication
from taxoroute.kafka.cluster import Cluster
from taxoroute.settings import Settings
from tests.doctor.patient import POLICY, install, output, section
from tests.support.offsets import ends, wait_until_routed
from tests.support.ports import free_port


def test_a_sound_system_has_no_problem_and_is_left_undisturbed(system):
    install(system)
    worker = system.start_worker(instance_id="only")
    system.produce("model-outputs", [output(number) for number in range(20)])
    system.produce("labels", [{"id": str(number), "label": "Network"} for number in range(10)])
    wait_until_routed(system)
    # Labels can come long after their outputs have left the topic.
    [gone] = system.admin.delete_records(
        [TopicPartition(system.topic("model-outputs"), 0, 20)]
    ).values()
    gone.result()
    system.produce("model-outputs", [output("newer")])
    wait_until_routed(system)
    before = ends(system, *system.topics())

    report = system.cli("doctor", instance_id="only").stdout

    assert ends(system, *system.topics()) == before
    for line in ("1 router running", "1 scorer running", "0 offsets behind", "10 of 10 ids match"):
        assert re.search(f"ok .*{line}", report), report
    assert re.findall("warning +(.*), so", report) == ["every topic: one replica"]
    assert report.endswith("0 problems, 1 warning\n")
    system.produce("model-outputs", [output("after")])
    wait_until_routed(system)
    assert worker.metrics().sum("transactions_total", result="aborted") == 0


def test_an_unreachable_broker_is_the_only_finding(system):
    address = f"127.0.0.1:{free_port()}"
    result = system.cli("doctor", status=1, bootstrap_servers=address)
    assert re.search(f"problem +cannot reach Kafka at {address}: check", result.stdout)
    assert result.stdout.endswith("1 problem, 0 warnings\n")
    assert result.stderr == ""


def test_on_an_empty_cluster_it_says_how_to_begin_and_creates_nothing(system):
    report = system.cli("doctor", status=1, labels_topic=system.topic("theirs")).stdout
    assert re.search("problem +there is no valid policy.*\n +fix: .*policy publish", report)
    assert re.search("problem +missing: .*ledger.*\n +fix: .*topics create", report)
    assert re.search("theirs does not exist\n +fix: .*TAXOROUTE_LABELS_TOPIC", report)
    assert system.topics() == {}


def test_unsafe_topic_settings_each_get_their_remedy(system):
    system.create_topic("config", 2)
    system.create_topic("ledger", config={"retention.ms": "1000000"})
    system.create_topic("model-outputs", config={"retention.ms": "3600000", "retention.bytes": "9"})
    system.create_topic("labels", config={"cleanup.policy": "compact"})
    system.create_topic("dead-letters", config={"cleanup.policy": "compact"})
    system.create_topic("triage", config={"max.message.bytes": "1000"})
    install(system)
    system.delete_topic("dept.software")

    report = section(system, "Topics")

    for finding in (
        "problem: missing: dept.software -> .*topics create",
        "problem: config has 2 partitions.* -> create it again with one",
        "problem: config has finite retention.* -> set retention.ms=-1",
        "problem: ledger has a retention that can lose.* -> set retention.ms above",
        "problem: ledger takes its time.* -> .*LogAppendTime",
        "warning: model-outputs keeps records for 1 h.* -> set retention.ms",
        "warning: model-outputs deletes records at 9 bytes.* -> set retention.bytes",
        "warning: labels is compacted.* -> set cleanup.policy=delete",
        "problem: dead-letters is compacted",
        "warning: triage takes 1,000 bytes.* -> kafka-configs.sh .* max.message.bytes=10485760",
    ):
        assert re.search(finding, report), report
    assert "ok:" not in report


def test_a_refused_version_and_a_shadow_policy_are_reported(system):
    install(system, POLICY | {"shadow": True})
    system.produce("config", [POLICY | {"thresholds": 7}])
    report = section(system, "Policy")
    assert re.search("warning: .* shadow policy", report)
    assert re.search("problem: the newest version, at offset 1, was refused: thresholds", report)


def test_a_backlog_asks_for_a_start_and_deleted_input_is_a_problem(system):
    install(system)
    system.produce("model-outputs", [output(number) for number in range(9)])
    report = section(system, "Workers")
    assert "warning: no router is running" in report
    assert re.search("warning: .*backlog of 9.* -> .*--start", report)

    topic, settings = system.topic("model-outputs"), Settings(**system.settings)
    Cluster(settings).commit(settings.router_group, [TopicPartition(topic, 0, 2)])
    [deleted] = system.admin.delete_records([TopicPartition(topic, 0, 5)]).values()
    deleted.result()
    report = section(system, "Workers")
    assert "problem: 3 offsets of model-outputs were deleted" in report
    assert "4 offsets behind" in report


@pytest.mark.parametrize(
    ("replicas", "in_sync", "required", "level", "words"),
    [
        (3, 3, 2, "ok", "all in sync"),
        (3, 3, 0, "ok", "all in sync"),
        (3, 2, 2, "warning", "only 2 of 3"),
        (3, 1, 2, "problem", "too few to write"),
        (1, 0, 0, "problem", "too few to write"),
        (3, 3, 3, "warning", "restart stalls"),
        (3, 3, 1, "warning", "one disk only"),
        (1, 1, 1, "warning", "reassign"),
    ],
)
def test_replication_is_judged_by_what_one_lost_broker_does(
    replicas, in_sync, required, level, words
):
    finding = judge_replication(Replication(replicas, in_sync), required, brokers=3)
    assert finding.level == level
    assert words in finding.text + finding.remedy


def test_the_consoles_open_tickets_must_not_expire(system):
    install(system)
    assert "console-open" not in section(system, "Audit and reassignments")
    system.create_topic("console-open", 1)
    warning = "warning: console-open must be compacted.* --add-config cleanup.policy=compact"
    assert re.search(warning, section(system, "Audit and reassignments"))
