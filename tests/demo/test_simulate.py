import json

import pytest

from taxoroute.demo.help_desk import CAUTIOUS, HELD
from taxoroute.demo.simulator import Simulator
from taxoroute.errors import TaxorouteError
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.config_topic import publish_policy
from taxoroute.policy import Policy
from taxoroute.policy.version import TUNER
from taxoroute.settings import Settings

REAL = {"taxonomy": {"root": "IT", "paths": ["Hardware", "Software"]}, "thresholds": 0.5}


def values(system, topic):
    return [json.loads(record.value()) for record in system.read(topic)]


def simulator_on(system):
    return Simulator(Cluster(Settings(**system.settings)), rate=10, seed=1)


def test_it_installs_itself_sends_marked_tickets_and_changes_its_policy_once(system):
    log = system.cli("simulate", "--seconds", 1, "--rate", 100).stderr

    outputs, labels = values(system, "model-outputs"), values(system, "labels")
    assert len({each["id"] for each in outputs}) == 100
    assert set() < {each["id"] for each in labels} < {each["id"] for each in outputs}
    assert all(each["simulated"] for each in outputs + labels)
    assert len({each["subject"] for each in outputs}) > 30
    assert len({each["body"] for each in outputs}) > 90

    assert "the tickets drift" in log

    restarted = simulator_on(system)
    restarted.install()
    assert not restarted.change_policy()
    assert values(system, "config") == [CAUTIOUS.document, HELD.document]


def test_on_a_restart_it_replaces_its_own_first_policy_and_nobody_elses(system):
    simulator, cluster = simulator_on(system), Cluster(Settings(**system.settings))
    simulator.install()
    tuned = Policy(HELD.document | {"thresholds": 0.9})
    for policy, author in ((tuned, TUNER), (CAUTIOUS, "a person")):
        publish_policy(cluster, policy, author=author)
        simulator.install()
        assert not simulator.change_policy()

    publish_policy(cluster, CAUTIOUS, author="the help-desk simulator")
    simulator.install()
    assert simulator.change_policy()
    published = [CAUTIOUS, tuned, CAUTIOUS, CAUTIOUS, HELD]
    assert values(system, "config") == [each.document for each in published]


def test_it_refuses_an_app_id_with_another_policy(system):
    system.create_topic("config")
    system.produce("config", [REAL])

    refusal = system.cli("simulate", status=1).stderr

    assert "not the simulator's" in refusal
    assert "TAXOROUTE_APP_ID" in refusal
    assert values(system, "config") == [REAL]
    assert list(system.topics()) == [system.topic("config")]


@pytest.mark.parametrize("topic", ["config", "model-outputs"])
def test_it_refuses_topics_in_use_even_with_no_policy_in_force(system, topic):
    system.create_topic(topic)
    system.produce(topic, [{"id": "real"}])

    with pytest.raises(TaxorouteError, match=f"{system.topic(topic)} .* not the simulator's"):
        simulator_on(system).install()
    assert list(system.topics()) == [system.topic(topic)]


def test_it_leaves_in_force_an_edit_of_its_policy(system):
    simulator, edited = simulator_on(system), CAUTIOUS.document | {"thresholds": 0.5}
    simulator.install()
    system.produce("config", [edited])

    simulator.install()
    assert not simulator.change_policy()
    assert values(system, "config") == [CAUTIOUS.document, edited]
