"""A label that was read under another taxonomy than the one that decided."""

import json

import pytest

from taxoroute.policy import Policy
from tests.scorer.books import DOCUMENT, POLICY, history_of
from tests.support.command import run_command
from tests.support.messages import label, scored
from tests.support.waiting import wait_until_equal


def changed(aliases=None, **edges):
    """`DOCUMENT` with other children for some nodes. None takes a parent away."""
    edges = {k: v for k, v in (DOCUMENT["taxonomy"]["edges"] | edges).items() if v is not None}
    return Policy(DOCUMENT | {"taxonomy": {"root": "IT", "edges": edges}, "aliases": aliases or {}})


DEVICES = {"IT": ["Devices", "Software"], "Hardware": None}
MERGED = changed(
    {"Network": "Equipment", "Printer": "Equipment", "Hardware": "Devices"},
    **DEVICES,
    Devices=["Equipment"],
)
THEN_RENAMED = changed({"Equipment": "Gear"}, **DEVICES, Devices=["Gear"])
ABSORBED = changed({"Printer": "Network"}, Hardware=["Network"])
ACROSS = changed(
    {"Network": "Online", "Web": "Online"}, Hardware=["Printer"], Software=["Database", "Online"]
)
RENAMED = changed({"Hardware": "Devices"}, **DEVICES, Devices=["Network", "Printer"])
UNDECLARED = changed(**DEVICES, Devices=["Network", "Printer", "Laptop"])
MOVED = changed(Hardware=["Network"], Software=["Database", "Web", "Printer"])
SPLIT = changed(Hardware=["VPN", "WiFi", "Printer"])
SPLIT_TO_PARENT = changed({"Network": "Hardware"}, Hardware=["VPN", "WiFi", "Printer"])
TWO_MERGES = changed(
    {"Network": "Equipment", "Printer": "Equipment", "Database": "Web"},
    Hardware=["Equipment"],
    Software=["Web"],
)
ONE_UNDONE = changed(Software=["Web"])
BOTH = changed(Hardware=["Network", "VPN", "WiFi", "Printer"])
UNRELATED = Policy({"taxonomy": {"root": "Shop", "paths": ["Toys", "Food"]}, "thresholds": 0.5})


def outcome(history, decided, name, *, label_is_older=False):
    deciding, labelling = (history[-1], history[0]) if label_is_older else (history[0], history[-1])
    verdict = history_of(*history).verdict(
        deciding.id, deciding.names.find(decided), name, labelling.id
    )
    return verdict.outcome


@pytest.mark.parametrize(
    ("later", "name", "outcomes"),
    [
        ([MERGED], "Equipment", "Network undecided, Hardware correct, Web wrong_department"),
        ([MERGED], "Devices", "Printer undecided, Hardware correct, Software wrong_department"),
        ([MERGED], "Network", "Network correct, Printer wrong_within"),
        ([MERGED, THEN_RENAMED], "Gear", "Printer undecided, Hardware correct"),
        ([MERGED, THEN_RENAMED], "Equipment", "Printer undecided, Web wrong_department"),
        ([UNRELATED, MERGED], "Equipment", "Printer undecided, Web wrong_department"),
        ([ABSORBED], "Network", "Network correct, Printer undecided, Web wrong_department"),
        ([ABSORBED, POLICY, RENAMED], "Network", "Printer wrong_within"),
        ([ACROSS], "Online", "Web undecided, Hardware undecided, Printer wrong_within"),
        ([RENAMED], "Devices", "Hardware correct, Network undecided, Web wrong_department"),
        ([UNDECLARED], "Laptop", "Hardware correct, Network wrong_within"),
        ([MOVED], "Software", "Software correct, Printer undecided, Hardware undecided"),
        ([MOVED], "Printer", "Printer correct, Hardware correct, Web wrong_department"),
        ([SPLIT], "VPN", "Network undecided, Hardware correct, Printer wrong_within"),
        ([SPLIT_TO_PARENT], "VPN", "Network undecided, Hardware correct, Printer wrong_within"),
        ([SPLIT_TO_PARENT], "Printer", "Network wrong_within"),
        ([TWO_MERGES, ONE_UNDONE], "Web", "Database undecided, Printer wrong_department"),
        ([TWO_MERGES, ONE_UNDONE], "Network", "Network correct, Printer wrong_within"),
        ([TWO_MERGES, POLICY, RENAMED], "Web", "Database wrong_within"),
        ([BOTH, SPLIT], "VPN", "Network undecided, Printer wrong_within"),
    ],
)
def test_a_newer_label_convicts_only_what_it_tells_apart(later, name, outcomes):
    expected = dict(map(str.split, outcomes.split(", ")))
    assert {node: outcome([POLICY, *later], node, name) for node in expected} == expected


@pytest.mark.parametrize(
    ("later", "name", "outcomes"),
    [
        ([MERGED, THEN_RENAMED], "Printer", "Gear correct, Devices correct, Web wrong_department"),
        ([SPLIT], "Network", "VPN undecided, Hardware correct, Printer wrong_within"),
        ([MOVED], "Hardware", "Printer undecided, Software undecided, Web wrong_within"),
    ],
)
def test_so_does_a_label_that_is_older_than_the_decision(later, name, outcomes):
    expected = dict(map(str.split, outcomes.split(", ")))
    found = {node: outcome([POLICY, *later], node, name, label_is_older=True) for node in expected}
    assert found == expected


def test_a_name_that_several_nodes_have_follows_its_renamed_parent():
    def policy(department, **more):
        paths = [f"{each} > {leaf}" for each in (department, "Web") for leaf in ("Other", "Slow")]
        return Policy({"taxonomy": {"root": "IT", "paths": paths}, "thresholds": 0.5, **more})

    history = [policy("Hardware"), policy("Devices", aliases={"Hardware": "Devices"})]
    decided = ("Hardware > Other", "Hardware > Slow", "Web > Other")
    found = [outcome(history, node, "Devices > Other") for node in decided]
    assert found == ["correct", "wrong_within", "wrong_department"]


def test_ids_follow_a_name_that_passes_to_another_node():
    def policy(first, second):
        taxonomy = {"root": "IT", "edges": {"IT": ["a", "b"]}, "names": {"a": first, "b": second}}
        return Policy({"taxonomy": taxonomy, "thresholds": 0.5})

    history = [policy("Printer", "Scanner"), policy("Laser", "Printer")]
    assert outcome(history, "Printer", "Laser") == "correct"
    assert outcome(history, "Scanner", "Printer") == "undecided"  # It may be of either tree.
    assert outcome(history, "Scanner", "Laser") == "wrong_department"


def test_a_verdict_is_taken_out_as_it_went_in_though_the_history_is_lost(scoring):
    scoring.send(scored("a", Printer=1))
    scoring.publish(ABSORBED)
    renamed = changed({"Network": "LAN"}, Hardware=["LAN"])
    scoring.send(label("a", "LAN"), policy=renamed)
    assert scoring.outcomes() == {"undecided": 1}
    scoring.history = history_of(POLICY, renamed)
    scoring.crash()
    scoring.send(label("a", None))
    assert (scoring.counts().scored, scoring.labels()) == ({}, {})


@pytest.mark.parametrize(
    ("policy", "names", "expected"),
    [
        (MERGED, ["Equipment", "Equipment", "Equipment"], {"correct": 2, "wrong_department": 1}),
        (MERGED, ["Printer", "Network", "Hardware"], {"correct": 2, "wrong_department": 1}),
        (SPLIT_TO_PARENT, ["VPN", "Printer", "Network"], {"correct": 2, "wrong_department": 1}),
        (POLICY, ["Equipment", "Printer", "Web"], {"correct": 2}),
    ],
)
def test_files_of_old_outputs_convict_no_right_decision(tmp_path, policy, names, expected):
    outputs = [scored(0, Network=1), scored(1, Printer=1), scored(2, Web=1)]
    for name, rows in {"outputs": outputs, "labels": map(label, range(3), names)}.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "policy.json").write_bytes(policy.published())
    flags = ["--labels", "labels.jsonl", "--policy", "policy.json", "--json"]
    report = json.loads(run_command("evaluate", "outputs.jsonl", *flags, folder=tmp_path).stdout)
    assert {name: count for name, count in report["outcomes"].items() if count} == expected


def test_on_the_broker_a_merge_and_a_rename_convict_only_the_wrong_and_explain_agrees(system):
    system.install(DOCUMENT, partitions=1)
    worker = system.start_worker()
    nodes = ["Network", "Printer", "Web"]
    system.produce("model-outputs", [scored(node, **{node: 1}) for node in nodes])
    wait_until_equal(lambda: worker.metrics().sum("decided", window="all"), 3)
    # Only the first of these says that Printer went into Network.
    last = changed({"Network": "LAN", "Hardware": "Devices"}, **DEVICES, Devices=["LAN"])
    refused = ACROSS.document | {"thresholds": 2}
    system.produce("config", [ABSORBED.document, refused, b"not JSON", last.document])
    wait_until_equal(lambda: worker.metrics().sum("policy_info", policy=last.id), 1)
    system.produce("labels", [label(node, "LAN") for node in nodes])

    def outcomes():
        samples = worker.metrics().named("scored", window="all")
        return {each.labels["outcome"]: each.value for each in samples if each.value}

    wait_until_equal(outcomes, {"undecided": 2, "wrong_department": 1})
    stories = (json.loads(system.cli("explain", node, "--json").stdout) for node in nodes)
    explained = [story["decisions"][0]["outcome"] for story in stories]
    assert explained == ["undecided", "undecided", "wrong_department"]
