import json

from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from tests.changes.help_desk import VPN_IS_DOWN, document
from tests.support.messages import output
from tests.support.offsets import wait_until_routed

MODELS = {"input": {"model": "/model"}, "models": {"v2": {"shadow": True}}}


def explain(cli, id_, *flags):
    return json.loads(cli("explain", id_, "--json", *flags))


def test_explain_tells_every_decision_of_an_id_and_what_became_of_its_labels(cli, publish, system):
    publish(document(**MODELS))
    outputs = [
        output(7, {"OS": 0.9}),
        output(7, {"OS": 0.8}),
        output("7", VPN_IS_DOWN),
        output("7", {"Web": 0.3}, model="v2"),
    ]
    system.produce(
        "model-outputs",
        [*outputs, output("70", VPN_IS_DOWN), output("71", VPN_IS_DOWN)],
        partition=0,
    )
    labels = [
        {"id": 7, "label": "Network"},
        {"id": 7, "label": "Web"},
        {"id": 7, "label": "OS", "source": "complaint"},
        {"id": "70", "label": "Fax"},
        {"id": "71", "label": None},
        {"id": "early", "label": "OS"},
    ]
    system.produce("labels", labels, partition=0)
    system.start_worker("--role", "router")
    wait_until_routed(system)

    found = explain(cli, "7")
    assert [
        (d["model"], d["path"][-1], d["standing"], d["outcome"]) for d in found["decisions"]
    ] == [
        ("default", "OS", "replaced", None),
        ("default", "OS", "counts", "wrong_within"),
        ("default", "Hardware", "counts", "wrong_department"),
        ("v2", "IT", "counts", "correct"),
    ]
    assert (found["label"]["label"], found["complaint"]["label"]) == ("Web", "OS")
    told = [" ".join(line.split()) for line in cli("explain", "7").splitlines()]
    assert {
        f"7 went to {system.topic('dept.hardware')}",
        "Hardware 0.6300 0.6 clears",
        "Network 0.4500 0.6 too low",
        f"7 was decided in shadow, and not sent to {system.topic('triage')}",
    } <= set(told)
    assert explain(cli, "70")["decisions"][0]["outcome"] == "unknown"
    assert "Label: (withdrawn)" in cli("explain", "71")
    assert "early has no decision" in cli("explain", "early")
    assert "holds nothing about the id 'absent'" in cli("explain", "absent", status=1)
    assert "holds nothing about the id '7" in cli("explain", "7\udcff", status=1)  # not UTF-8
    assert explain(cli, "70", "--label-horizon", "0.001s")["decisions"][0]["standing"] == "expired"

    ledger = system.topic("ledger")
    system.admin.create_partitions([NewPartitions(ledger, 7)])[ledger].result()
    system.wait_for(lambda: system.topics()[ledger] == 7)
    assert explain(cli, "7") == found


def test_explain_shows_what_the_ledger_holds_once_the_source_is_gone(cli, publish, system):
    publish(document())
    system.produce(
        "model-outputs", [output("t-1", VPN_IS_DOWN), output("t-2", VPN_IS_DOWN)], partition=0
    )
    worker = system.start_worker("--role", "router")
    wait_until_routed(system)
    worker.kill()
    [whole] = explain(cli, "t-1")["decisions"]

    def assert_all_but_the_steps(cause):
        [left] = explain(cli, "t-1")["decisions"]
        assert cause in left["no_steps"]
        assert "create it" not in left["no_steps"]
        assert left == whole | {"steps": None, "no_steps": left["no_steps"]}

    first = TopicPartition(system.topic("model-outputs"), 0, 1)
    [deleted] = system.admin.delete_records([first]).values()
    deleted.result()
    assert_all_but_the_steps("has expired")
    assert "Hardware, confidence 0.6300 against 0.6" in cli("explain", "t-1")

    system.delete_topic("model-outputs")
    assert_all_but_the_steps("does not exist")
    system.create_topic("model-outputs")
    system.produce("model-outputs", [output("t-1", {"Printer": 0.5, "Network": 0.4})])
    assert_all_but_the_steps("another record")

    system.delete_topic("config")
    assert "its policy is no longer on the config topic" in cli("explain", "t-1")
