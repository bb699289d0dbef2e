"""Whatever reads several topics takes them as one stream, and tells their records apart."""

import json
import re
import time
from contextlib import closing
from itertools import permutations

import numpy as np
import pytest

from taxoroute.hierarchy.level_choices import LEVEL_CHOICE
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.ledger import DecisionRecord, LabelEntry, LabelRecord
from taxoroute.ledger.join import events_about
from taxoroute.ledger.records import DECISION_ROW
from taxoroute.policy import Policy
from taxoroute.publishing.plan import Risk, plan
from taxoroute.settings import Settings
from taxoroute.traffic import Join
from taxoroute.traffic.evaluation import evaluate
from taxoroute.traffic.playback import Playback
from taxoroute.traffic.topics import newest_traffic, period_traffic
from taxoroute.tuner.store import AuditStore
from tests.doctor.patient import section
from tests.router.samples import POLICY
from tests.scorer import books
from tests.support.messages import output
from tests.support.offsets import ends, has_routed


def install(system, policy=POLICY):
    """`mail` and `desk` are named first, and sort last."""
    for name, partitions in {"mail": 2, "chat": 1, "desk": 1, "crm": 1}.items():
        system.create_topic(name, partitions)
    system.settings["outputs_topic"] = f"{system.topic('mail')},{system.topic('chat')}"
    system.settings["labels_topic"] = f"{system.topic('desk')},{system.topic('crm')}"
    system.install(policy, partitions=1)
    return Settings(**system.settings)


@pytest.mark.parametrize("topics", list(permutations("ab")))
def test_of_records_at_one_position_the_later_topic_counts_whichever_comes_first(topics):
    policy, leaves = books.POLICY, {"a": "Printer", "b": "Web"}
    choices = np.zeros(1, LEVEL_CHOICE).tobytes()
    audits = AuditStore(books.LIFETIMES, interval=10)
    with books.fresh_scoring() as scoring, closing(audits):
        for topic in topics:
            rows = np.array([(5, 0, 0, policy.names.find("Web"), 1)], DECISION_ROW)
            common = policy.id, topic, 1
            decided = DecisionRecord(
                *common, "default", ["t"], rows.tobytes(), None, b"..", choices
            )
            labelled = LabelRecord(*common, [LabelEntry("t", leaves[topic], False, (5, 0, 0))])
            for record in (decided, labelled):
                scoring.ledger.append((scoring.now, record))
            scoring.crash()  # So that the second meets the first as it was stored.
            scoring.tend()
            list(
                audits.add_decisions(
                    decided, lambda *_: "default", scoring.now, scoring.history.node
                )
            )
            [arrival] = events_about("t", labelled, scoring.now)
            list(audits.add_labels([(arrival, True)]))
        [(_, tuners)] = audits.labelled()
        for state in (scoring.aggregator.store.states(["t"])["t"], scoring.replayed("t"), tuners):
            [decision] = state.decisions
            assert (decision.topic, state.label.name) == ("b", "Web")
        assert scoring.outcomes() == {"correct": 1}


def test_the_scorer_explain_and_recorded_traffic_agree_on_records_at_one_position(system):
    cluster, policy = Cluster(install(system)), Policy(POLICY)
    same = {"partition": 0, "timestamp": round(time.time() * 1000)}
    system.produce("mail", [output("t", "Web")], **same)
    system.produce("chat", [output("t", "Web"), output("u", "OS")], **same)
    system.produce("desk", [{"id": "t", "label": "Web"}], **same)
    system.produce("crm", [{"id": "t", "label": "Network"}, {"id": "u", "label": "OS"}], **same)
    worker = system.start_worker(wait=False)

    with Join.of(policy, period_traffic(cluster, since=1)) as join:
        report = evaluate(join)
    assert (join.outputs.read, report["scored"], report["accuracy"]) == (3, 2, 1)

    def played(count):
        [turn] = Playback(policy, newest_traffic(cluster, count)).play(10)
        topics = (json.loads(source)["topic"].rpartition(".")[2] for source in turn.sources)
        return list(zip(topics, turn.outputs.ids, turn.labels, strict=True))

    assert played(3) == [("chat", "t", "Web"), ("mail", "t", "Web"), ("chat", "u", "OS")]
    assert played(2) == [("mail", "t", "Web"), ("chat", "u", "OS")]

    input_ends = ends(system, "mail", "chat", "desk", "crm")
    system.wait_for(lambda: has_routed(system, input_ends), interval=0.25)
    system.wait_for(lambda: worker.metrics().sum("accuracy_numerator", window="all") == 2)
    explained = json.loads(system.cli("explain", "t", "--json").stdout)["decisions"]
    assert {(d["source"]["topic"], d["standing"], d["no_steps"]) for d in explained} == {
        (system.topic("chat"), "replaced", None),
        (system.topic("mail"), "counts", None),
    }
    assert "warning: mail and chat share 1 id of one model" in section(system, "Recent outputs")
    assert "ok: crm: 2 of 2 ids match an output" in section(system, "Recent labels")


def test_the_guard_and_the_doctor_meet_a_shadow_answer_with_a_live_one_on_another_topic(system):
    live = POLICY | {"input": {"model": "/model"}, "models": {"v1": {}, "v2": {}}}
    settings = install(system, live)
    shadowed = Policy(live | {"models": {"v1": {}, "v2": {"shadow": True}}})
    ago = round(time.time() * 1000) - 60_000
    system.produce("mail", [output(id_, model="v1") for id_ in range(9)], timestamp=ago)
    system.produce("chat", [output(id_, model="v2") for id_ in range(9)], timestamp=ago)
    assert plan(ConfigTopic(settings), shadowed).refusals == []

    system.produce("chat", [output("lone", model="v2"), "bad"], timestamp=ago)
    [(risk, _, found)] = plan(ConfigTopic(settings), shadowed).refusals
    assert (risk, found.ids, found.ids_read) == (Risk.UNROUTED, 1, 10)
    report = section(system, "Recent outputs")
    assert re.findall("problem: (.*?): dead letters under this policy: 1 of 11", report) == ["chat"]
    assert "ok: 19 outputs decided" in report

    refused = system.cli("send", "outputs", "-", stdin=json.dumps(output(1)), status=1)
    assert f"--outputs-topic {system.topic('mail')}" in refused.stderr
