"""The follower on a real broker, when topics lose records or are replaced."""

from contextlib import closing

import pytest
from confluent_kafka import TopicPartition

from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.follower import Batching, Follower, ReplacedError
from taxoroute.kafka.reading import to_the_end
from taxoroute.settings import Settings


@pytest.fixture
def cluster(system):
    system.create_topic("labels")
    system.produce("labels", range(10))
    return Cluster(Settings(**system.settings))


@pytest.fixture
def topic(system, cluster):
    return cluster.topic(system.topic("labels"))


def rest(follower):
    return [int(record.value()) for batch in to_the_end(follower) for record in batch]


def delete_before(system, topic, offset):
    [deleted] = system.admin.delete_records([TopicPartition(topic.name, 0, offset)]).values()
    deleted.result()


@pytest.mark.parametrize(("saved", "fits", "first"), [(7, True, 7), (1, True, 3), (11, False, 3)])
def test_it_resumes_from_saved_offsets_unless_they_are_another_topics(
    system, cluster, topic, saved, fits, first
):
    delete_before(system, topic, 3)
    with closing(Follower(cluster, Batching())) as follower:
        assert follower.resume(topic, {0: saved}) == fits
        assert rest(follower) == list(range(first, 10))
        assert (follower.offsets(topic.name), follower.progress) == ({0: 10}, 1)


@pytest.mark.parametrize("is_told", [True, False])
def test_records_that_are_deleted_unread_are_a_gap(system, cluster, topic, is_told):
    gaps = []
    with closing(
        Follower(cluster, Batching(), on_gap=gaps.append if is_told else None)
    ) as follower:
        follower.resume(topic, {})
        delete_before(system, topic, 8)
        assert (rest(follower), gaps) == (([], [(topic.name, 0)]) if is_told else ([8, 9], []))


def test_an_aborted_transaction_at_the_end_is_read_past(system, cluster, topic):
    with closing(system.producer(**{"transactional.id": system.app_id})) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.produce(topic.name, b"10")
        producer.flush()
        producer.abort_transaction()
    with closing(Follower(cluster, Batching())) as follower:
        follower.resume(topic, {0: 9})
        assert rest(follower) == [9]


def test_a_survey_finds_new_records_and_then_that_the_topic_is_another(system, cluster, topic):
    with closing(Follower(cluster, Batching())) as follower:
        follower.resume(topic, {0: 10})
        system.produce("labels", [10, 11])
        follower.survey()
        assert (follower.lag, rest(follower)) == ({(topic.name, 0): 2}, [10, 11])
        system.delete_topic("labels")
        system.create_topic("labels")
        system.produce("labels", range(20))
        with pytest.raises(ReplacedError):
            system.wait_for(follower.survey, timeout=20)
