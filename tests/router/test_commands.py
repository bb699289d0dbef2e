"""`topics create` and `send`."""

import json
import shlex

from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.reading import read_topic
from taxoroute.kafka.topics import topic_hazards
from taxoroute.settings import Settings
from tests.router.samples import POLICY
from tests.support.messages import output

DEPARTMENTS = ("dept.hardware", "dept.software", "triage")


def test_topics_are_created_as_the_dry_run_says_but_never_a_renamed_input(system):
    command = ("topics", "create", "--policy", system.policy_file(POLICY))
    renamed = {"labels_topic": system.topic("theirs")}
    lines = map(shlex.split, system.cli(*command, "--dry-run", **renamed).stdout.splitlines())
    planned = {w[w.index("--topic") + 1]: int(w[w.index("--partitions") + 1]) for w in lines}
    assert not system.topics()

    system.cli(*command, **renamed)
    own = ("model-outputs", "ledger", "dead-letters", "audit", "reassignments")
    six = map(system.topic, (*own, *DEPARTMENTS))
    assert system.topics() == planned == dict.fromkeys(six, 6) | {system.topic("config"): 1}
    assert not topic_hazards(Cluster(Settings(**system.settings)))
    [hazard] = topic_hazards(
        Cluster(Settings.load(system.settings | {"label_horizon": "90d"}, [], {}))
    )
    assert "ledger has a retention that can lose entries" in hazard.cause


def test_send_keys_each_line_by_the_policys_id_and_names_one_that_does_not_fit(system):
    system.create_topic("config")
    system.create_topic("model-outputs", config={"max.message.bytes": "1000"})
    system.produce("config", [POLICY | {"input": {"id": "/ticket"}}])
    lines = [json.dumps(output(0, ticket=n, body="x" * n)) for n in (*range(20), 2000)] + ["bad"]

    result = system.cli("send", "outputs", "-", stdin="\n".join(lines), status=1)
    assert result.stdout == "outputs sent: 21\n"
    assert "line 21: too_large" in result.stderr
    sent = system.read("model-outputs")
    assert [record.key() for record in sent] == [*(b"%d" % n for n in range(20)), None]
    assert [record.value().decode() for record in sent] == lines[:20] + lines[21:]


def test_reading_ends_at_an_aborted_transaction_and_can_begin_near_the_end(system):
    system.create_topic("labels")
    system.produce("labels", [1, 2, 3])
    producer = system.producer(**{"transactional.id": system.app_id})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(system.topic("labels"), b"aborted")
    producer.flush()
    producer.abort_transaction()
    cluster = Cluster(Settings(**system.settings))

    def values(**bounds):
        batches = read_topic(cluster, system.topic("labels"), **bounds)
        return [record.value() for batch in batches for record in batch]

    assert values() == [b"1", b"2", b"3"]
    assert values(last=3) == [b"3"]
    assert values(offsets={0: 1}) == [b"2", b"3"]
