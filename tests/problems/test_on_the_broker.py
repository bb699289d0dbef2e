"""The kinds that code branches on, and the browser's words for what Kafka and its topics hold."""

from threading import Event, Thread

import pytest
from prometheus_client import CollectorRegistry

from taxoroute.errors import TaxorouteError
from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.kafka.topics import create_topics
from taxoroute.problems import ProblemKind
from taxoroute.publishing import publication
from taxoroute.publishing.plan import plan
from taxoroute.publishing.publication import apply
from taxoroute.publishing.rollback import plan_rollback
from taxoroute.settings import Settings
from tests.changes.help_desk import policy
from tests.problems.words import browser_words
from tests.router.secure import login

HELD = {"audit_rate": 1, "budget": {"max_error": 0.05, "hold": True}}


def problem_of(action, *arguments):
    with pytest.raises(TaxorouteError) as caught:
        action(*arguments)
    return caught.value.problem


@pytest.fixture
def config(system):
    return ConfigTopic(Settings(**system.settings))


def test_the_lack_of_a_policy_is_a_problem_until_one_is_published(config, system):
    missing = problem_of(config.cluster.topic(system.topic("config")).require, "Read")
    assert browser_words(missing).endswith("does not exist: create it.")
    assert browser_words(problem_of(config.in_force)).endswith("taxoroute to publish one.")

    live, stop = LiveConfig(config.cluster, CollectorRegistry()), Event()
    (thread := Thread(target=live.run, args=[stop])).start()
    try:
        system.wait_for(lambda: live.problem)
        assert live.problem.kind is ProblemKind.NO_POLICY
        apply(plan(config, policy(), partitions=1))
        system.wait_for(lambda: live.health.ready)
        assert live.problem is None
    finally:
        stop.set()
        thread.join()


def test_what_is_said_of_the_tuner_and_the_history_suits_a_browser(config, monkeypatch):
    apply(plan(config, policy(**HELD), partitions=1))
    apply(plan(config, policy(**HELD, thresholds=0.7)), author="tuner")
    assert browser_words(problem_of(plan_rollback, config)).endswith("moves, go back to it.")
    assert browser_words(problem_of(config.by_id, "none")).endswith("History lists them.")

    edited = plan(config, policy(**HELD | {"audit_rate": 0}, thresholds={"default": 0.6, "OS": 1}))
    unaudited, overruled, floor = map(browser_words, edited.hazards)
    assert unaudited.endswith("until the audit rate is above 0.")
    assert overruled.startswith("This changes thresholds")
    assert floor.startswith("The tuner will never lower the threshold of OS, since it takes")

    monkeypatch.setattr(publication, "publish_policy", lambda *_, **__: 99)
    lost = problem_of(apply, edited)
    assert str(lost).endswith("See whether it took effect with `taxoroute policy history`")
    assert "the topic has lost it. History shows" in browser_words(lost)


def test_rights_that_a_login_lacks_have_kinds_of_their_own(secure_broker, secure_system, tmp_path):
    secure_broker.allow("describe", "topic", secure_system.topic("config"))
    given = secure_system.settings | login(secure_broker, tmp_path)
    cluster = Cluster(
        Settings.load({}, [], {f"TAXOROUTE_{name.upper()}": str(given[name]) for name in given})
    )

    uncreated = problem_of(create_topics, cluster, policy())
    assert uncreated.kind is ProblemKind.TOPIC_NOT_CREATED
    assert "`taxoroute topics create --dry-run`" in str(uncreated)
    assert browser_words(uncreated).endswith("so grant it Create.")

    topic = Topic(secure_system.topic("config"), partitions=1)
    forbidden = problem_of(cluster.committed, cluster.settings.router_group, topic)
    assert forbidden.kind is ProblemKind.FORBIDDEN_GROUP
