"""Clusters that differ from Apache Kafka, played by a proxy in front of a real broker."""

import base64
import random
import signal
from contextlib import ExitStack

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import ConfigResource

from tests.clusters.every_client import HELD, tuner_acts
from tests.doctor.patient import section
from tests.router import secure
from tests.router.samples import POLICY, ids_on, policy_in_force, route, unready_because
from tests.support.coordinators import delete_group
from tests.support.messages import output
from tests.support.offsets import wait_until_routed
from tests.support.proxy import WITHOUT_TOPIC_IDS, Proxy
from tests.support.waiting import wait_until_equal
from tests.support.wire import CREATE_TOPICS, DESCRIBE_CONFIGS, METADATA

WEEK = 7 * 86_400_000
EVERY_RIGHT = b"\x00\x00\x0d\xf8"  # A topic's authorized operations, as bits.


@pytest.fixture
def differ(system):
    """Put a proxy with these differences between the broker and the system's own processes."""
    with ExitStack() as proxies:

        def start(**differences):
            proxy = proxies.enter_context(Proxy(system.bootstrap, **differences))
            system.settings["bootstrap_servers"] = proxy.bootstrap

        yield start


def create(system, **options):
    file = system.policy_file(POLICY)
    result = system.cli("topics", "create", "--policy", file, "--partitions", 1, **options)
    return result.stderr.replace(f"{system.app_id}.", "")


def setting(system, name, key):
    [answer] = system.admin.describe_configs([ConfigResource("topic", system.topic(name))]).values()
    return answer.result()[key].value


@pytest.mark.parametrize(
    ("words", "cap"),
    [("'max.message.bytes' exceeded max limit of 8388608.", 8 << 20), ("Not allowed.", 2 << 20)],
)
def test_a_cap_on_message_size_costs_no_other_setting(system, differ, words, cap):
    def policy(_, replicas, config):
        return words if int(config.get("max.message.bytes", 0)) > cap else None

    differ(topic_policy=policy, versions={CREATE_TOPICS: 3})  # It has no default replication.
    assert f"refused max.message.bytes=16777216 for config, which has {cap}" in create(system)
    assert setting(system, "config", "max.message.bytes") == str(cap)
    assert setting(system, "config", "retention.ms") == "-1"
    assert len(system.topics()) == 10


def test_retention_is_not_given_up_on_a_guess(system, differ):
    differ(topic_policy=lambda _, __, config: config.get("retention.ms") == "-1" and "Not allowed.")
    assert "cannot create topic config: Not allowed." in create(system, status=1)
    assert system.topic("config") not in system.topics()


def test_under_a_retention_cap_doctor_gives_a_remedy_that_works(system, differ):
    def policy(_, replicas, config):
        return not 0 < int(config.get("retention.ms", 1)) <= WEEK and "Retention is limited."

    differ(topic_policy=policy)
    publish = ("policy", "publish", system.policy_file(POLICY), "--partitions", 1)
    assert "refused retention.ms=-1" in system.cli(*publish).stderr
    assert {setting(system, name, "retention.ms") for name in ("config", "ledger")} == {str(WEEK)}
    report = section(system, "Topics")
    assert "caps retention, keep the policy in a file and run `taxoroute policy publish" in report
    assert "caps retention, shorten --label-horizon" in report

    worker = system.start_worker("--role", "router")
    first = policy_in_force(worker)
    [expired] = system.admin.delete_records([TopicPartition(system.topic("config"), 0, 1)]).values()
    expired.result()
    assert "warning: config has lost its first 1 record" in section(system, "Topics")
    # The publisher finds no version, while the worker remembers one.
    system.cli("policy", "publish", system.policy_file(POLICY | {"thresholds": 0.7}))
    system.wait_for(lambda: policy_in_force(worker) != first)


def test_without_describe_configs_it_routes_and_claims_nothing(system, differ):
    differ(versions={DESCRIBE_CONFIGS: None}, edits={METADATA: {EVERY_RIGHT: bytes(4)}})
    system.create_topic("dept.software", config={"max.message.bytes": "20000"})
    assert "the retention of config cannot be read" in create(system)
    system.cli("policy", "publish", system.policy_file(POLICY))
    worker = system.start_worker("--role", "router")
    route(system, [output(1)])
    assert ids_on(system, "dept.hardware") == [1]
    report = section(system, "Topics") + section(system, "Permissions")
    assert "warning: the retention of config cannot be read -> make sure that it keeps" in report
    assert "skipped: the cluster does not tell this user's rights" in report
    assert "are safe" not in report
    assert "may read" not in report

    text = base64.b64encode(random.Random(1).randbytes(30_000)).decode()
    system.produce("model-outputs", [output(2, "OS", text=text), output(3, "OS")])
    system.wait_for(lambda: unready_because(worker, "limit in TAXOROUTE_KAFKA_MESSAGE_MAX_BYTES"))
    worker.stop()
    system.start_worker("--role", "router", kafka_message_max_bytes=20_000)
    wait_until_routed(system)
    assert (ids_on(system, "dept.software"), len(system.read("dead-letters"))) == ([3], 1)


def test_settings_that_are_not_shown_are_neither_safe_nor_wrong(system, differ):
    keys = (b"retention.ms", b"retention.bytes", b"cleanup.policy", b"max.message.bytes")
    renamed = {key: key.upper() for key in (*keys, b"message.timestamp.type")}
    differ(edits={DESCRIBE_CONFIGS: renamed})
    system.install(POLICY)
    report = section(system, "Topics")
    assert "skipped: the cluster shows only some settings of" in report
    assert "the retention of ledger cannot be read" in report
    assert "are safe" not in report
    assert "problem" not in report


def test_a_user_who_may_not_create_topics_is_told_and_can_use_an_admins(
    secure_broker, secure_system, tmp_path
):
    server, system = secure_broker, secure_system
    for operation in ("read", "write"):
        server.allow(operation, "topic", f"{system.app_id}.", prefixed=True)
    secure.grant_groups(server, system)
    user = secure.login(server, tmp_path)
    publish = ("policy", "publish", system.policy_file(POLICY))
    for error in (create(system, status=1, **user), system.cli(*publish, status=1, **user).stderr):
        assert "this user may not, so grant it Create" in error
        assert "--dry-run" in error
    assert not system.topics()

    create(system)
    assert "0 created, 10 there already" in create(system, **user)
    system.delete_topic("audit")  # As after an upgrade. A policy does not wait for that topic.
    assert "Created topic" not in system.cli(*publish, **user).stdout
    assert len(system.read("config")) == 1


def test_without_topic_ids_topics_that_are_made_anew_are_noticed(system, differ):
    differ(versions=WITHOUT_TOPIC_IDS)
    system.install(HELD, partitions=1)
    assert "ok: may use group topic-ids" in section(system, "Permissions")
    worker = system.start_worker()

    def send(ids):
        for id_ in ids:
            system.produce("labels", [{"id": id_, "label": "Network"}])
        system.produce("model-outputs", map(output, ids))

    def make_anew(name):
        system.delete_topic(name)
        system.create_topic(name)

    def replace_ledger():
        make_anew("ledger")
        system.produce("ledger", [b"not a ledger record"] * 50)

    def counts():
        tuned = worker.status()["stages"]["tuner"]["models"].values()
        return worker.metrics().sum("scored", window="all"), sum(m["labels"] for m in tuned)

    send([1, 2])
    system.wait_for(lambda: tuner_acts(worker) and counts() == (2, 2))
    first = policy_in_force(worker)

    # Each topic comes back longer than it was, so that the worker's old offsets are valid in it.
    worker.process.send_signal(signal.SIGSTOP)
    for name in ("model-outputs", "labels", "config"):
        make_anew(name)
    system.produce("config", [HELD | {"thresholds": 0.7}, b"not a policy"])
    send([3, 4, 5])
    worker.process.send_signal(signal.SIGCONT)
    system.wait_for(lambda: policy_in_force(worker) != first)
    send([6])
    system.wait_for(lambda: counts()[0] == 6 and counts()[1])
    assert ids_on(system, "dept.hardware") == [1, 2, 3, 4, 5, 6]
    assert "an input topic was deleted" in worker.log

    worker.process.send_signal(signal.SIGSTOP)
    replace_ledger()
    worker.process.send_signal(signal.SIGCONT)
    system.wait_for(lambda: "earlier decisions cannot be scored" in worker.log)
    send([7, 8])
    wait_until_equal(counts, (2, 2))

    # The stores of a stopped worker are kept for the same ledger, and only for that.
    assert worker.stop() == 0
    worker.start().wait_until_ready()
    system.wait_for(lambda: "resuming a partition" in worker.log)
    assert worker.stop() == 0
    replace_ledger()
    worker.start().wait_until_ready()
    send([9])
    wait_until_equal(counts, (1, 1))
    assert worker.log.count("it was made from another ledger") == 2


def test_without_topic_ids_routing_resumes_though_the_marks_are_forgotten_too(system, differ):
    differ(versions=WITHOUT_TOPIC_IDS)
    system.install(POLICY, partitions=1)
    worker = system.start_worker("--role", "router")
    route(system, [output(1), output(2)])
    assert worker.stop() == 0
    system.produce("model-outputs", [output(3)])
    for group in ("router", "topic-ids"):
        delete_group(system.bootstrap, f"{system.app_id}.{group}")

    worker.start()
    wait_until_routed(system)
    assert ids_on(system, "dept.hardware") == [1, 2, 3]
    assert worker.metrics().sum("input_lost_total") == 0
