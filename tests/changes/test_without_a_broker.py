"""`policy show` and `policy diff` on files."""

import json

import pytest

from taxoroute.policy import load_policy
from tests.changes.help_desk import RENAMED, VPN_IS_DOWN, document, policy, write_lines
from tests.support.messages import output


@pytest.fixture
def saved(tmp_path):
    return lambda name, content: write_lines(tmp_path / f"{name}.json", [content])


def test_show_draws_the_tree_with_thresholds_and_topics(run, saved):
    shown = document(
        thresholds={"default": 0.6, "Database": 0.85},
        routes={"Database": "dba.tickets"},
        models={"v2": {"thresholds": 0.8, "shadow": True}},
    )
    assert run("policy", "show", saved("p", shown), "--app-id", "it").splitlines()[1:] == [
        "Model v2: shadow",
        "",
        "node            threshold  for v2  topic",
        "IT                                 it.triage",
        "├─ Hardware     0.6        0.8     it.dept.hardware",
        "│  ├─ Network   0.6        0.8",
        "│  └─ Printer   0.6        0.8",
        "└─ Software     0.6        0.8     it.dept.software",
        "   ├─ Database  0.85       0.8     dba.tickets",
        "   ├─ OS        0.6        0.8",
        "   └─ Web       0.6        0.8",
    ]


def test_show_cuts_the_tree_at_a_depth_and_keeps_names_as_text(run, saved):
    shown = run("policy", "show", saved("p", document({"[red]A": ["x"]})), "--depth", 1)
    assert shown.splitlines()[-1].startswith("└─ [red]A (+1)")


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_a_shown_document_is_the_same_policy(run, saved, tmp_path, form):
    departments = {"Büro": ["007", "no", "1.10"]}
    copy = tmp_path / f"copy.{form}"
    copy.write_text(run("policy", "show", saved("p", document(departments)), f"--{form}"))
    assert load_policy(copy).id == policy(departments).id


def test_diff_replays_a_file_with_its_labels(run, saved, tmp_path):
    outputs = write_lines(
        tmp_path / "o.jsonl", [output("a", VPN_IS_DOWN), output("b", {"Printer": 0.9})]
    )
    labels = [{"id": "a", "label": "Web"}, {"id": "b", "label": "Printer"}]
    command = (
        *("policy", "diff", saved("a", document()), saved("b", document(RENAMED, thresholds=0.7))),
        *("--app-id", "it", "--replay", outputs, "--labels", tmp_path / "l.jsonl"),
    )
    write_lines(tmp_path / "l.jsonl", labels)
    lines = [" ".join(line.split()) for line in run(*command).splitlines()]
    assert {
        "renamed Hardware → Devices",
        "abandons it.dept.hardware",
        "Of 2 replayed outputs, 2 (100.0%) would change queue.",
        "1 it.dept.hardware → it.triage",
        "coverage 100.0% 50.0%",
        "routed error 50.0% 0.0%",
    } <= set(lines)
    assert json.loads(run(*command, "--json"))["replay"]["change_queue"] == 2

    write_lines(tmp_path / "l.jsonl", [*labels, {"id": "c"}])
    assert "l.jsonl, line 3: invalid_label" in run(*command, status=1)
    write_lines(tmp_path / "l.jsonl", labels)
    write_lines(outputs, [output("a", VPN_IS_DOWN), {"id": "b"}])
    assert "1 would be dead letters under either policy" in run(*command, status=1)


@pytest.mark.parametrize(
    "flags",
    [("--labels", "l"), ("--replay", "o", "--replay-last", 5), ("--replay", "-", "--labels", "-")],
)
def test_diff_refuses_flags_that_do_not_go_together(run, flags):
    assert flags[0] in run("policy", "diff", "a.yaml", "b.yaml", *flags, status=2)


@pytest.mark.parametrize(
    ("command", "name"), [("show", "POLICY"), ("diff", "B"), ("rollback", "ID")]
)
def test_usage_brackets_an_optional_argument_once(run, command, name):
    assert f" [{name}]" in run("policy", command, "--help").strip().splitlines()[0]


def test_a_missing_file_is_named(run):
    assert "nowhere.yaml: cannot read" in run("policy", "show", "nowhere.yaml", status=1)
