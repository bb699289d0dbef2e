"""The tuner role, with real workers on a real broker, under simulated traffic."""

import itertools
import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition

from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.config_topic import ConfigTopic, read_history
from taxoroute.kafka.election import Election
from taxoroute.policy import Policy
from taxoroute.publishing import publication
from taxoroute.publishing.plan import plan
from taxoroute.publishing.publication import Ending, apply
from taxoroute.settings import Settings
from tests.support.offsets import wait_until_routed
from tests.tuner.rehearsal import HELD, held, traffic

SEEDS = itertools.count()


@pytest.fixture
def cluster(system):
    cluster = Cluster(Settings(**system.settings))
    system.settings |= {"tuner_interval": "0.5s", "kafka_session_timeout_ms": 6000}
    return cluster


def send(system, name, count, *, labelled=True):
    outputs, labels = traffic(name).messages(count, seed=next(SEEDS))
    system.produce("model-outputs", outputs)
    if labelled:
        system.produce("labels", labels)
    wait_until_routed(system)


def tuner_status(worker):
    return worker.status()["stages"]["tuner"]


def error_in_force(cluster, name):
    return traffic(name).true_error(read_history(cluster).versions[-1].policy)


def test_one_of_two_tuners_acts_and_the_other_goes_on_after_a_kill(system, cluster):
    system.install(HELD)
    system.start_worker("--role", "router")
    tuners = [system.start_worker("--role", "tuner", start=None, wait=False) for _ in range(2)]

    def states():
        return sorted(tuner_status(each.wait_until_ready())["state"] for each in tuners)

    system.wait_for(lambda: states() == ["acting", "standby"])
    send(system, "overconfident", 1500)
    system.wait_for(lambda: error_in_force(cluster, "overconfident") < 0.06)
    [acting] = (each for each in tuners if tuner_status(each)["state"] == "acting")
    system.wait_for(lambda: system.metrics().sum("tuner_labels") == 1500)
    assert system.metrics().sum("tuner_active") == 1
    assert "The tuner last acted" in acting.get("/")[1]

    acting.kill()
    shutil.rmtree(acting.environment["TAXOROUTE_STATE_DIR"])
    system.wait_for(lambda: system.metrics().sum("tuner_labels") == 1500)
    send(system, "calm", 2500)
    system.wait_for(lambda: 0.03 < error_in_force(cluster, "calm") < 0.06)

    first, *moves = read_history(cluster).versions
    assert {each.author for each in moves} == {"tuner"}
    assert all(each.document() | {"thresholds": 0.85} == HELD for each in moves)
    gaps = (b.timestamp - a.timestamp for a, b in itertools.pairwise([first, *moves]))
    assert min(gaps) >= 500
    routed = system.routed()
    assert len({each["id"] for each in routed}) == len(routed) == 4000


def test_a_worker_is_idle_without_hold_and_heeds_a_rollback_with_it(system, cluster):
    system.install(HELD | {"budget": {"max_error": 0.05}})
    worker = system.start_worker()
    send(system, "overconfident", 300)
    assert tuner_status(worker)["state"] == "idle"
    assert "What is the tuner doing?" not in worker.get("/")[1]
    assert not list((system.folder / "worker-1-state").glob("*.sqlite"))

    system.cli("policy", "publish", system.policy_file(HELD))
    system.wait_for(lambda: worker.metrics().sum("hold"))
    send(system, "overconfident", 600)
    system.wait_for(lambda: error_in_force(cluster, "overconfident") < 0.08)

    system.cli("policy", "rollback", Policy(HELD).id)
    system.wait_for(lambda: "200 new labels" in json.dumps(tuner_status(worker)))
    system.produce("model-outputs", traffic("calm").messages(60, seed=next(SEEDS))[0])
    system.wait_for(lambda: worker.metrics().sum("tuner_labels_stopped"))
    assert read_history(cluster).versions[-1].document() == HELD

    report = system.cli("backtest", "--from-kafka", "--settle", "0", "--label-delay", 0, "--json")
    assert json.loads(report.stdout)["rows"]["labels"] == {"read": 900, "used": 900, "dropped": {}}


def test_it_rebuilds_a_damaged_state_and_publishes_nothing_over_a_refused_policy(system, cluster):
    system.install(HELD)
    system.produce("config", [HELD | {"key_of_a_later_release": 1}], key="policy")
    state = system.folder / "state"
    state.mkdir()
    with closing(sqlite3.connect(state / f"{system.app_id}.tuner.sqlite")) as database:
        database.execute("CREATE TABLE ids (other)")
    worker = system.start_worker(state_dir=state)
    send(system, "overconfident", 400)
    system.wait_for(lambda: "will not publish over it" in (tuner_status(worker)["reason"] or ""))
    assert "was damaged, and is rebuilt" in worker.log
    assert read_history(cluster).versions[-1].refusal

    system.cli("policy", "rollback")
    system.wait_for(lambda: read_history(cluster).versions[-1].by_tuner)


def test_a_tuner_that_is_evicted_says_so(system, cluster):
    system.install(HELD)
    with closing(Election(cluster.settings, cluster.settings.tuner_group)) as election:
        system.wait_for(lambda: election.poll(0.1))
        election._lost(None, [TopicPartition(cluster.settings.config_topic, 0)])
        assert not election.won
        assert "evicted from group" in election.admission.obstacle


def planned(cluster, document):
    return plan(ConfigTopic(cluster.settings, cluster), Policy(document))


@pytest.mark.parametrize("first", ["tuner", "owner"])
@pytest.mark.parametrize("moment", ["after planning", "while writing"])
def test_a_person_who_publishes_in_the_same_moment_wins(
    system, cluster, monkeypatch, first, moment
):
    system.install(HELD)
    documents = {"tuner": held(0.9), "owner": HELD | {"aliases": {"LAN": "Network"}}}
    plans = {author: planned(cluster, document) for author, document in documents.items()}
    [second] = plans.keys() - {first}
    endings, publish = {}, publication.publish_policy

    def let_the_first_in(*arguments, **options):
        monkeypatch.setattr(publication, "publish_policy", publish)
        endings[first] = apply(plans[first], author=first).ending
        return publish(*arguments, **options)

    if moment == "while writing":
        monkeypatch.setattr(publication, "publish_policy", let_the_first_in)
    else:
        endings[first] = apply(plans[first], author=first).ending
    endings[second] = apply(plans[second], author=second).ending

    assert read_history(cluster).versions[-1].document() == documents["owner"]
    tuners = Ending.PUBLISHED if first == "tuner" else Ending.OVERTAKEN
    assert endings == {"owner": Ending.PUBLISHED, "tuner": tuners}


def test_the_tuner_loses_to_a_refused_policy_and_lends_its_name_to_no_other_change(system, cluster):
    system.install(HELD)
    other = system.policy_file(HELD | {"audit_rate": 0.5})
    done = system.cli("policy", "publish", other, "--author", "tuner", status=1)
    assert "Give another name with --author" in done.stderr

    move = planned(cluster, HELD | {"models": {"default": {"thresholds": 0.9}}})
    system.produce("config", [{"taxonomy": None}], key="policy")
    assert apply(move, author="tuner").ending == Ending.OVERTAKEN


def test_a_person_is_told_of_floors_that_come_and_go(system, cluster):
    floored = held({"default": 0.85, "Web": 0.9})
    system.install(floored)
    assert planned(cluster, floored | {"audit_rate": 0.5}).warnings == []
    apply(planned(cluster, held(0.95)), author="tuner")
    [lost] = planned(cluster, held(0.95) | {"audit_rate": 0.5}).warnings
    assert "Web is no longer a floor" in lost
    _, gained = planned(cluster, held({"default": 0.8, "Web": 0.9, "OS": 0.95})).warnings
    assert "never lower the threshold of OS," in gained


def test_history_folds_the_tuners_versions_and_rollback_undoes_a_persons(system, cluster):
    def tuner_publishes(document, *thresholds):
        for each in thresholds:
            apply(planned(cluster, document | {"thresholds": each}), author="tuner", note="why")

    system.install(HELD)
    tuner_publishes(HELD, 0.8)
    first = Policy(HELD).id
    assert f"{first} is the first" in system.cli("policy", "rollback", status=1).stderr

    changed = HELD | {"aliases": {"LAN": "Network"}}
    done = system.cli("policy", "publish", system.policy_file(changed))
    assert "replaces the thresholds that the tuner set" in done.stderr
    tuner_publishes(changed, 0.91, 0.92, "never")
    history = system.cli("policy", "history").stdout
    assert (history.count("why"), "and 2 more by the tuner" in history) == (2, True)
    assert system.cli("policy", "history", "--all").stdout.count("why") == 4

    system.cli("policy", "rollback")
    newest = read_history(cluster).versions[-1]
    assert (newest.document(), newest.note) == (held(0.8), f"rollback from {Policy(changed).id}")
