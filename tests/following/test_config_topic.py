"""Reading on in the config topic, without reading again what is known."""

from dataclasses import replace

import pytest

from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.settings import Settings
from tests.router.samples import POLICY

OTHER = POLICY | {"thresholds": 0.9}


@pytest.fixture
def config(system):
    system.create_topic("config")
    system.produce("config", [POLICY])
    return ConfigTopic(Settings(**system.settings))


def test_a_copy_fetches_only_the_new_versions_and_leaves_the_original_as_it_was(system, config):
    [first] = config.history.versions
    system.produce("config", [OTHER])
    ahead = config.copy()
    ahead.refresh()
    assert ahead.history.versions[0] is first
    assert (config.in_force().document, ahead.in_force().document) == (POLICY, OTHER)


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_topic_that_was_created_again_rules_and_the_old_policy_can_still_judge(
    system, config, monkeypatch, has_ids
):
    if not has_ids:
        describe, none = Cluster.topic, dict.fromkeys(["id", "broker_id"], "A" * 22)
        monkeypatch.setattr(Cluster, "topic", lambda *given: replace(describe(*given), **none))
    old = config.in_force()
    system.delete_topic("config")
    system.create_topic("config")
    system.produce("config", [OTHER])
    config.refresh()
    assert [each.document() for each in config.history.versions] == [OTHER]
    assert config.history.knows(old.id)
