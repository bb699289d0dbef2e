"""A cluster elects its group coordinators only when it is first asked about a group."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import NewTopic

from taxoroute.kafka import coordinator
from taxoroute.kafka.brokers import Brokers, GroupState
from taxoroute.kafka.cluster import Cluster
from taxoroute.settings import Settings
from tests.doctor.patient import install
from tests.support.system import System
from tests.support.waiting import wait_for

# Kafka's default. With the usual test broker's one, the election is mostly over before anyone asks.
ELECTION = {"offsets.topic.num.partitions": 50}


@pytest.mark.parametrize("offsets", [{}, {0: 0}], ids=["read", "set"])
def test_a_groups_offsets_wait_for_the_election(start_broker, tmp_path, offsets):
    with System(start_broker(ELECTION).bootstrap, tmp_path) as system:
        install(system)
        cluster = Cluster(Settings(**system.settings))
        topic = cluster.topic(system.topic("labels"))
        for place in offsets.items():
            cluster.commit("new", [TopicPartition(topic.name, *place)])
        assert cluster.committed("new", topic) == offsets


def test_the_doctor_says_why_no_election_happens_and_waits_for_one_that_does(
    start_broker, tmp_path
):
    setting = "offsets.topic.replication.factor"
    broker = start_broker(ELECTION | {setting: 3})
    with System(broker.bootstrap, tmp_path) as system:
        install(system)
        assert f"lower their {setting}" in system.cli("doctor", status=1).stdout

        broker.kill()
        broker.properties[setting] = 1
        broker.start()
        assert "\n0 problems" in system.cli("doctor", status=None).stdout


def test_the_doctor_outlasts_the_admin_clients_search_for_a_coordinator(
    start_broker, tmp_path, monkeypatch
):
    monkeypatch.setattr("taxoroute.kafka.cluster.TIMEOUT_SECONDS", 60)  # For a busy machine.
    broker = start_broker({"offsets.topic.replication.factor": 3})
    with System(broker.bootstrap, tmp_path) as system, ThreadPoolExecutor() as threads:
        group = threads.submit(Brokers(Cluster(Settings(**system.settings))).group, "new")
        log = broker.folder / "kafka.log"
        # The broker logs this for each try, and the admin client makes four at most.
        wait_for(lambda: log.read_text().count("Sent auto-creation request") > 4)
        [created] = system.admin.create_topics([NewTopic("__consumer_offsets", 1, 1)]).values()
        created.result()
        assert group.result() == GroupState(joinable=True, members=0)


@pytest.mark.parametrize(
    ("code", "patience", "tries"),
    [
        (KafkaError.NOT_COORDINATOR, 60, 3),
        (KafkaError.NOT_COORDINATOR, -1, 1),
        (KafkaError.GROUP_AUTHORIZATION_FAILED, 60, 1),
    ],
)
def test_only_an_election_is_waited_for_and_not_for_ever(monkeypatch, code, patience, tries):
    monkeypatch.setattr(coordinator, "_PATIENCE_SECONDS", patience)
    codes = [code, code, KafkaError.INVALID_GROUP_ID]

    def ask():
        raise KafkaException(KafkaError(codes.pop(0)))

    with pytest.raises(KafkaException):
        coordinator.once_elected(ask)
    assert len(codes) == 3 - tries
