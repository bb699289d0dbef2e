"""`mistakes`, `export` and `evaluate --from-kafka`, against a real worker's figures."""

import gzip
import json
from collections import Counter
from types import SimpleNamespace

from confluent_kafka import TopicPartition

from taxoroute.cli.views import progress
from taxoroute.figures import windows
from taxoroute.policy import policy_id
from tests.router.samples import POLICY, delete_outputs_before, route, start_router
from tests.support.figures import from_report, wait_until_scored
from tests.support.messages import label, output
from tests.support.offsets import ends, wait_until_routed

FILES = "x/outputs.jsonl", "--labels", "x/labels.jsonl", "--policy", "x/policy.json"
SWAPPED = {"pay_bill": "traffic", "traffic": "pay_bill"}


def data(system, *arguments, **options):
    return json.loads(system.cli(*arguments, "--json", **options).stdout)


def test_two_swapped_classes_of_clinc150_are_named_first(system, shared_data):
    clinc = shared_data / "clinc150"
    policy = json.loads((clinc / "policy.json").read_text())
    outputs = gzip.decompress((clinc / "logreg.test.jsonl.gz").read_bytes())
    for old, new in (('"pay_bill"', "\0"), ('"traffic"', '"pay_bill"'), ("\0", '"traffic"')):
        outputs = outputs.replace(old.encode(), new.encode())
    labels = (clinc / "labels.jsonl").read_bytes().splitlines()
    system.install(policy, partitions=3)
    system.start_worker()
    system.produce("labels", labels[::2])
    system.produce("model-outputs", outputs.splitlines())
    system.produce("labels", labels[1::2])
    wait_until_routed(system)

    # Expected from what the departments received, and from the data set's own labels.
    truths = {each["id"]: each["label"] for each in map(json.loads, labels)}
    edges, ids = policy["taxonomy"]["edges"], {}
    for message in system.routed():
        node, truth = message["node"], truths[message["id"]]
        if node not in ("all", truth) and truth not in edges.get(node, ()):
            ids.setdefault((node, truth), set()).add(message["id"])
    found = data(system, "mistakes")
    listed = {(row["decided"], row["label"]): row for row in found["confusions"]}
    assert set(list(listed)[:2]) == set(SWAPPED.items())
    assert {pair: row["count"] for pair, row in listed.items()} == {
        pair: len(each) for pair, each in ids.items()
    }
    assert all(set(row["examples"]) <= ids[pair] for pair, row in listed.items())

    wait_until_scored(system, data(system, "evaluate", "--from-kafka"))
    metrics = system.metrics()
    assert found["decided"] == metrics.sum("decided", window="24h") == 4498
    for outcome, count in found["outcomes"].items():
        assert count == metrics.sum("scored", window="24h", outcome=outcome)
    travel = data(system, "mistakes", "--node", "travel")
    for outcome, count in travel["outcomes"].items():
        assert count == metrics.sum("scored", window="24h", outcome=outcome, department="travel")


def test_an_export_of_awkward_traffic_gives_the_live_figures(system):
    """Two topics, batches in one record, the model in a header, and labels from a change stream."""
    policy = POLICY | {
        "input": {"each": "/results", "id": "/ticket", "scores": "/p", "model": "header:model"},
        "labels": {"preset": "debezium", "id": "/ticket", "label": "/category", "trust": "all"},
        "audit_rate": 1,
        "budget": {"max_error": 0.3},
    }
    system.create_topic("reassignments")
    system.create_topic("more", partitions=2)
    system.settings["outputs_topic"] = f"{system.topic('model-outputs')},{system.topic('more')}"
    system.create_topic("model-outputs", partitions=2)
    system.install(policy)
    system.start_worker()

    def answer(topic, model, leaf, tickets):
        values = [
            {"results": [{"ticket": each, "p": {leaf: 0.9}} for each in tickets[at : at + 2]]}
            for at in range(0, len(tickets), 2)
        ]
        system.produce(topic, values, headers={"model": model, "trace": b"\xff"})

    def change(ticket, category, op="c"):
        row = {"ticket": ticket, "category": category}
        return {"op": op, "before": row if op == "d" else None, "after": None if op == "d" else row}

    answer("more", "v1", "Web", range(400))
    answer("model-outputs", "v1", "Network", range(1, 60, 2))
    answer("more", "v2", "OS", range(20))
    system.produce("more", [b"not JSON"])
    system.produce("labels", [change(each, "Web") for each in range(390)], partition=0)
    later = [change(1, "Network", "u"), change(2, "Web", "d"), change(4, "Fax", "u")]
    system.produce("labels", [*later, change(999, "OS")], partition=0)
    plain = {"taxoroute.layout": "plain"}
    system.produce("labels", [label(399, "OS"), label(6, "OS", source="complaint")], headers=plain)
    wait_until_routed(system)
    [ticket] = (each for each in system.routed() if each["id"] == 395)
    system.produce("reassignments", [ticket | {"to": "Printer", "by": "desk"}])
    live = data(system, "evaluate", "--from-kafka")
    wait_until_scored(system, live)
    system.wait_for(lambda: system.metrics().sum("complaints", window="all") == 3)

    manifest = data(system, "export", "-o", "x")
    assert [manifest[key] for key in ("outputs", "labels", "complaints")] == [450, 390, 2]
    assert (manifest["expired"], manifest["decided_under"]) == (0, {policy_id(policy): 450})
    assert json.loads((system.folder / "x" / "export.json").read_text()) == manifest
    exported = data(system, "evaluate", *FILES)
    assert from_report(exported) == from_report(live)
    advice = system.cli("export", "-o", "y", "--parquet").stdout.partition("it: taxoroute ")[2]
    assert "y/outputs.parquet" in advice
    assert from_report(data(system, *advice.split())) == from_report(live)
    assert exported["labels"] == {"matched": 389, "unmatched": 0, "unknown": 1, "complaints": 2}
    labels = map(json.loads, (system.folder / FILES[2]).read_text().splitlines())
    assert label(395, "Printer", leaf="Printer", source="complaint") | plain in labels
    found = data(system, "mistakes", "--model", "v1")
    moves = [(row["decided"], row["label"], row["examples"]) for row in found["complaints"]]
    assert moves == [("Web", "OS", ["6"]), ("Web", "Printer", ["395"])]
    first = found["confusions"][0]
    assert (first["decided"], first["label"], first["count"]) == ("Network", "Web", 29)
    assert exported["by_model"]["v1"]["confusions"][0]["count"] == 29

    routed = system.cli("route", FILES[0], *FILES[-2:]).stdout.splitlines()
    assert Counter(json.loads(line)["model"] for line in routed) == {"v1": 430, "v2": 20}
    assert data(system, "backtest", *FILES, "--label-delay", 0)["outputs"] == 450
    tuning = "--model", "v1", "--max-error", 0.3, "--calibration", "none"
    assert "Nothing was written" in system.cli("tune", *FILES, *tuning).stdout


def test_what_is_missing_is_said_and_never_passes_for_a_result(system, monkeypatch):
    def refusal(*arguments):
        return system.cli(*arguments, status=1).stderr

    system.install(POLICY, partitions=1)
    for command in (["mistakes"], ["export", "-o", "x"]):
        assert "ledger is empty. Check --app-id" in refusal(*command)
    assert "there are no outputs" in refusal("evaluate", "--from-kafka")
    worker = start_router(system)
    route(system, [output(f"t-{number}") for number in range(10)])
    decided = system.read("ledger")[-1].timestamp()[1]
    assert "no label met a decision" in refusal("mistakes")
    assert "has no label for this period" in refusal("evaluate", "--from-kafka")
    assert "they are from 'default'" in refusal("mistakes", "--model", "v2")
    assert "nothing was decided or labelled for 'OS'" in refusal("mistakes", "--node", "OS")
    assert "a shorter --settle" in refusal("export", "-o", "x", "--settle", "1h")

    stricter = POLICY | {"thresholds": 0.95}
    system.produce("config", [stricter], key="policy")
    system.wait_for(lambda: worker.metrics().sum("policy_info", policy=policy_id(stricter)))
    [split] = ends(system, "ledger").values()
    system.produce("ledger", [b"a stranger's record"])
    system.produce("labels", [label("t-0", "Web"), label("t-9", "Web")])
    route(system, [output("t-10")])
    # The decisions are older than both periods, and the labels are not.
    system.produce("labels", [label("t-0", "OS")])
    wait_until_routed(system)
    with monkeypatch.context() as patched:
        labelled = system.read("ledger")[-1].timestamp()[1]
        patched.setattr(windows, "time", SimpleNamespace(time=lambda: labelled / 1000))
        late = data(system, "mistakes", "--since", f"{(labelled - decided) / 3000:.3f}s")
    assert "OS" in [row["label"] for row in late["confusions"]]
    assert late["decided"] + late["before"]["decided"] <= 1

    delete_outputs_before(system, 3)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    done = system.cli("export", "-o", "x")
    assert "Left out 3 outputs whose source record had expired." in done.stdout
    for said in (
        "reading the outputs: 100%",
        "passed over 1 damaged ledger record",
        "the policy changed: 7 of the 8 outputs",
        f"`taxoroute policy show {policy_id(POLICY)} --yaml`",
    ):
        assert said in done.stderr
    files = {each.name: each.read_text() for each in (system.folder / "x").iterdir()}
    assert json.loads(files["labels.jsonl"]) == label("t-9", "Web", leaf="Web")
    assert json.loads(files["labels-without-outputs.jsonl"]) == label("t-0", "OS", leaf="OS")

    delete_outputs_before(system, 9)
    assert "9 of the period's 11 outputs have expired" in refusal("export", "-o", "x")
    assert {each.name: each.read_text() for each in (system.folder / "x").iterdir()} == files
    assert data(system, "export", "-o", "x", "--allow-partial")["outputs"] == 2

    worker.kill()
    system.delete_topic("model-outputs")
    system.create_topic("model-outputs")
    system.produce("model-outputs", [output(f"t-{number}") for number in range(11)])
    assert "11 of the period's 11 outputs" in refusal("export", "-o", "y", "--allow-partial")
    assert not (system.folder / "y").exists()

    [deleted] = system.admin.delete_records(
        [TopicPartition(system.topic("ledger"), 0, split)]
    ).values()
    deleted.result()
    assert "Kafka has deleted ledger records from before" in refusal("mistakes")
