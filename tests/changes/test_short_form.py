"""The tuner's records refer to a calibration that is on the config topic, on the real broker."""

import json

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from taxoroute.kafka.config_topic import publish_policy
from taxoroute.policy import Policy
from taxoroute.policy.history import History
from taxoroute.policy.references import digests_of, with_references
from taxoroute.publishing import publication
from taxoroute.publishing.publication import Ending
from tests.changes.help_desk import PLAN
from tests.changes.learned import LEARNING, as_tuner, config_of, learned
from tests.changes.test_hazards import CALIBRATED
from tests.router.samples import policy_in_force, route
from tests.support.messages import output


@pytest.fixture
def config(system, publish):
    """A person's policy, and then the tuner's first calibration."""
    publish(LEARNING)
    config = config_of(system)
    assert as_tuner(config, learned(300)) == Ending.PUBLISHED
    return config


def forms(system):
    return ["short" if b"same_as" in each.value() else "whole" for each in system.read("config")]


def history_of(records):
    """As a reader of another topic with these records has it."""
    history = History(PLAN)
    for record in records:
        history.append(record.value(), 0)
    return history


def test_moves_are_short_and_every_reader_sees_the_whole_policy(system, config, cli, publish):
    later = [learned(300, 0.45), learned(600), learned(600, 0.5)]
    for each in later:
        assert as_tuner(config, each) == Ending.PUBLISHED
    assert forms(system) == ["whole", "whole", "short", "whole", "short"]
    assert [each.document() for each in config_of(system).history.versions[2:]] == later

    worker = system.start_worker("--role", "router")
    assert policy_in_force(worker) == Policy(later[-1]).id
    as_tuner(config, last := learned(600, 0.55))
    system.wait_for(lambda: policy_in_force(worker) == Policy(last).id)
    route(system, [output("swapped", {"Network": 0.85, "Printer": 0.03, "Web": 0.04})])
    assert [(each["node"], each["policy"]) for each in system.routed()] == [
        ("Printer", Policy(last).id)
    ]
    assert json.loads(cli("policy", "show", "--json")) == last

    cli("policy", "rollback", Policy(later[0]).id)
    assert system.read("config")[-1].value() == Policy(later[0]).published()


def test_each_model_has_its_own_reference_and_other_calibrations_have_none(system, publish):
    models = {"v2": {}, "v3": {}, "v4": CALIBRATED}
    publish(base := LEARNING | {"input": {"model": "/model"}, "models": models})
    config, first = config_of(system), learned(300, base=base, series="v2")
    as_tuner(config, base | {"thresholds": 0.7})
    assert system.read("config")[-1].value() == Policy(base | {"thresholds": 0.7}).published()
    as_tuner(config, first)
    as_tuner(config, second := learned(600, base=first, series="v3"))
    stored = json.loads(system.read("config")[-1].value())["models"]
    assert ["same_as" in own["calibration"] for own in stored.values()] == [True, False, False]
    assert config_of(system).in_force().document == second


def test_compaction_can_neither_take_a_calibration_nor_hide_it(system, config, cli):
    """It keeps the last record of each key, and a policy's id comes again."""
    for threshold in (0.45, 0.4, 0.45):
        as_tuner(config, learned(300, threshold))
    for _ in range(2):
        last = {record.key(): record for record in system.read("config")}
        kept = history_of(sorted(last.values(), key=lambda record: record.offset()))
        assert len(kept.versions) == 4
        assert [each.refusal for each in kept.versions] == [None] * 4
        cli("policy", "rollback", Policy(learned(300)).id)  # It moves after those that name it.


@pytest.mark.parametrize(
    ("key", "value"), [("retention.ms", "999999999"), ("cleanup.policy", "compact")]
)
def test_a_topic_that_may_lose_records_gets_whole_ones(system, config, key, value):
    entry = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource("topic", system.topic("config"), incremental_configs=[entry])
    system.admin.incremental_alter_configs([topic])[topic].result()
    system.wait_for(lambda: config.cluster.configs([topic.name])[topic.name][key] == value)
    as_tuner(config, learned(300, 0.45))
    assert forms(system) == ["whole"] * 3


def test_a_lost_calibration_is_named_and_the_tuner_that_has_it_writes_it_again(system, config, cli):
    as_tuner(config, learned(300, 0.45))
    [deleted] = system.admin.delete_records([TopicPartition(system.topic("config"), 0, 2)]).values()
    deleted.result()
    assert "that record is not here. Publish a whole policy" in cli("policy", "history")

    as_tuner(config, learned(300, 0.5))
    assert forms(system) == ["short", "whole"]
    assert config_of(system).in_force().document == learned(300, 0.5)


def test_a_copied_record_works_only_beside_its_calibration(system, config, publish):
    as_tuner(config, learned(300, 0.45))
    records = system.read("config")
    respelt = [json.dumps(json.loads(each.value()), sort_keys=True).encode() for each in records]
    assert "calibration: it only refers to" in publish(json.loads(respelt[-1]), status=1)

    for copied, has_policy in [(respelt[-1:], False), (respelt, True)]:
        system.delete_topic("config")
        system.create_topic("config")
        system.produce("config", copied)
        config.refresh()  # It has read the calibration, but a worker that starts now could not.
        for history in (config.history, config_of(system).history):
            assert bool(history.ruling) == has_policy
    assert config.in_force().id == Policy(learned(300, 0.45)).id


def test_a_move_that_loses_to_a_person_is_followed_by_a_whole_echo(system, config, monkeypatch):
    theirs = learned(300, 0.9)

    def publish_late(*arguments, **keywords):
        monkeypatch.setattr(publication, "publish_policy", publish_policy)
        system.produce("config", [theirs])
        return publish_policy(*arguments, **keywords)

    monkeypatch.setattr(publication, "publish_policy", publish_late)
    assert as_tuner(config, learned(300, 0.45)) == Ending.OVERTAKEN
    assert forms(system)[2:] == ["whole", "short", "whole"]
    assert history_of(system.read("config")[-1:]).ruling.document() == theirs
    assert config.history.document(Policy(learned(300, 0.45)).id) == learned(300, 0.45)


def test_a_record_that_lost_can_hold_the_calibration(system, config):
    publish_policy(config.cluster, Policy(learned(600)), author="tuner", base=0)
    short = Policy(learned(600, 0.45))
    reference = with_references(short.document, digests_of(short.document))
    system.produce("config", [reference])
    history = config_of(system).history
    assert (history.versions[-2].lost, history.ruling.policy_id) == (True, short.id)
