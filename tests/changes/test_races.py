"""Publishers at once, on the real broker."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event

import pytest
from prometheus_client import CollectorRegistry

from taxoroute.cli.views.publication import history_entries
from taxoroute.kafka.config_topic import ConfigTopic, publish_policy, read_history
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.publishing import publication
from taxoroute.publishing.plan import Risk, plan
from taxoroute.publishing.publication import Ending, apply
from taxoroute.settings import Settings
from tests.changes.help_desk import RENAMED, document, policy
from tests.router.samples import policy_in_force
from tests.support.messages import output

MINE, THEIRS = policy(thresholds=0.7), policy(thresholds=0.8)


@pytest.fixture
def history(system):
    return lambda: ConfigTopic(Settings(**system.settings))


@pytest.fixture
def intrude(system, monkeypatch):
    """Have a plain producer write between a publisher's last look and its own record."""

    def intrude(*values):
        waiting = list(values)

        def publish_late(*arguments, **keywords):
            if waiting:
                system.produce("config", [waiting.pop(0)])
            return publish_policy(*arguments, **keywords)

        monkeypatch.setattr(publication, "publish_policy", publish_late)

    return intrude


def race(plans, monkeypatch):
    """Nobody writes until everybody has had a last look at the topic."""
    barrier, waited = Barrier(len(plans)), []

    def publish_together(*arguments, **keywords):
        if len(waited) < len(plans):
            waited.append(True)
            barrier.wait(60)
        return publish_policy(*arguments, **keywords)

    monkeypatch.setattr(publication, "publish_policy", publish_together)
    with ThreadPoolExecutor(len(plans)) as pool:
        return list(pool.map(apply, plans))


def test_a_plan_is_data_and_a_refused_one_is_not_applied(history, system, capsys):
    first = plan(history(), policy(), partitions=1)
    assert (first.before, system.topics()) == (None, {})
    created = apply(first).created_topics
    assert sorted(created) == sorted(system.topics())
    system.produce("model-outputs", [output("t", {"Network": 0.7, "Fax": 0.3})])

    renaming = plan(history(), policy(RENAMED))
    [refusal], [warning] = renaming.refusals, renaming.warnings
    assert (refusal.kind, refusal.evidence.added) == (
        Risk.TOPIC_CHANGE,
        [topic.name for topic in renaming.missing_topics],
    )
    assert [change.kind for change in renaming.changes] == ["renamed", "topic"]
    assert (renaming.moves["change_queue"], "Fax" in warning) == (1, True)
    assert apply(renaming).ending == Ending.REFUSED
    assert len(system.read("config")) == 1
    assert capsys.readouterr() == ("", "")


def test_a_stale_plan_writes_nothing(history, publish, system):
    publish(document())
    stale = plan(history(), policy(RENAMED), accepted=[Risk.TOPIC_CHANGE])
    system.produce("config", [THEIRS.document])
    ending, ruling, created = apply(stale)
    assert (ending, ruling.policy_id, created) == (Ending.OVERTAKEN, THEIRS.id, [])
    assert len(system.read("config")) == 2


def test_one_of_several_publishers_wins_and_every_reader_agrees(history, system, monkeypatch):
    system.install(document())
    worker = system.start_worker("--role", "router")
    for round_ in (7, 8):
        rivals = [policy(thresholds=round_ / 10 + n / 100) for n in range(3)]
        results = race([plan(history(), each) for each in rivals], monkeypatch)
        endings = [each.ending for each in results]
        assert sorted(endings) == [Ending.OVERTAKEN, Ending.OVERTAKEN, Ending.PUBLISHED]
        winner = rivals[endings.index(Ending.PUBLISHED)].id
        assert {each.ruling.policy_id for each in results} == {winner}

        *losers, first = history_entries(history().history)[:3]
        assert (first.policy, first.in_force) == (winner, True)
        assert [(each.lost, each.in_force) for each in losers] == [(True, False)] * 2
        # For a reader that knows nothing of races, the newest record rules.
        assert system.read("config")[-1].key().decode() == winner

        system.produce("config", [b"{"])  # Once the worker refuses this, it has read the race.
        system.wait_for(lambda: worker.metrics().sum("policy_rejections_total") == round_ - 6)  # noqa: B023
        assert policy_in_force(worker) == winner
        assert not any(each.policy in worker.log for each in losers)


def test_two_first_publishers_of_one_policy_both_succeed(history, monkeypatch):
    results = race([plan(history(), MINE, partitions=1) for _ in range(2)], monkeypatch)
    assert {each.ending for each in results} == {Ending.PUBLISHED, Ending.ALREADY_IN_FORCE}


def test_the_history_can_be_read_while_its_topic_is_being_created(history, system):
    reader = history()
    assert reader.history.versions == []
    with ThreadPoolExecutor(1) as pool:
        applied = pool.submit(apply, plan(history(), MINE, partitions=1))
        while not applied.done():
            reader.refresh()
    reader.refresh()
    assert reader.in_force().id == MINE.id


def test_a_loser_is_told_and_a_rollback_passes_over_it(cli, publish, intrude):
    publish(document())
    intrude(THEIRS.document)
    assert f"Policy {THEIRS.id} is in force" in publish(MINE.document, status=1)
    rows = cli("policy", "history").splitlines()[1:]
    assert [row[:12] for row in rows] == [MINE.id, THEIRS.id, policy().id]
    assert ("lost a race" in rows[0], "in force" in rows[1]) == (True, True)
    assert json.loads(cli("policy", "show", MINE.id, "--json")) == MINE.document
    assert f"Published policy {policy().id}" in cli("policy", "rollback")


def test_if_none_gives_way_to_a_policy_that_comes_meanwhile(publish, intrude):
    intrude(THEIRS.document)
    assert f"{THEIRS.id} is in force, so nothing" in publish(MINE.document, "--if-none")


def test_a_race_against_records_that_change_nothing_is_run_again(history, publish, intrude):
    publish(document())
    intrude(b"not a policy", document())
    assert f"Published policy {MINE.id}" in publish(MINE.document)
    assert history().in_force().id == MINE.id


def test_a_base_in_another_topic_is_ignored(history, system):
    system.create_topic("config")
    system.produce("config", [THEIRS.document])
    system.produce("config", [MINE.document], headers={"taxoroute.base": "another-topic@-1"})
    assert read_history(history().cluster).ruling.policy_id == MINE.id


def test_the_scorer_can_judge_decisions_that_were_made_under_a_loser(history, system):
    system.install(document())
    cluster = history().cluster
    publish_policy(cluster, MINE, base=-1)
    assert read_history(cluster).ruling.policy_id == policy().id
    live, stop = LiveConfig(cluster, CollectorRegistry()), Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(live.run, stop)
        try:
            system.wait_for(lambda: live.current)
        finally:
            stop.set()
    assert (live.current.id, live.history.document(MINE.id)) == (policy().id, MINE.document)
    assert live.history.document("0" * 12) == {}
