"""`taxoroute backtest` on files of simulated traffic."""

import json

import numpy as np
import pytest

from taxoroute.calibration import Dirichlet
from taxoroute.messages.ids import audited
from taxoroute.policy import Policy
from tests.support.command import run_command
from tests.tuner.rehearsal import HELD, traffic
from tests.tuning.simulated import LEAVES

POLICY = HELD | {"audit_rate": 0.5, "budget": {"max_error": 0.05}}
OUTPUTS, LABELS = traffic("overconfident").messages(2000)
FILES = ("outputs.jsonl", "--labels", "labels.jsonl", "--policy", "policy.json")


@pytest.fixture
def backtest(tmp_path):
    def run(*flags, outputs=OUTPUTS, labels=LABELS, policy=POLICY, status=0):
        for name, rows in (("outputs", outputs), ("labels", labels)):
            (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))
        (tmp_path / "policy.json").write_text(json.dumps(policy))
        timing = ("--label-delay", 300, "--interval", 100)
        return run_command("backtest", *FILES, *timing, *flags, status=status, folder=tmp_path)

    return run


def test_the_figures_are_those_of_evaluate_and_of_the_routed_messages(backtest, tmp_path):
    report = json.loads(backtest("--json", "-o", "routed.jsonl").stdout)
    model = report["models"]["default"]
    fixed = json.loads(run_command("evaluate", *FILES, "--json", folder=tmp_path).stdout)
    assert (model["fixed"]["error"], model["fixed"]["coverage"]) == (
        fixed["routed_error"],
        fixed["coverage"],
    )
    routed = list(map(json.loads, (tmp_path / "routed.jsonl").read_text().splitlines()))
    assert [each["id"] for each in routed] == [each["id"] for each in OUTPUTS]
    paths = Policy(POLICY)
    wrong = sum(
        each["node"] not in paths.tree.path(paths.names.find(label["label"]))
        for each, label in zip(routed, LABELS, strict=True)
    )
    assert model["held"]["wrong"] == wrong == sum(p["held"]["wrong"] for p in model["periods"])
    assert model["held"]["error"] < 0.8 * model["fixed"]["error"]
    assert report["audit_labels"] == sum("audit" in each for each in routed[:-300])
    for move in report["policies"]:
        assert routed[move["after"] - 1]["policy"] != move["policy"]
        assert move["after"] == 2000 or routed[move["after"]]["policy"] == move["policy"]
    needed = [number for number, each in enumerate(routed, 1) if "audit" in each][199]
    assert 0 <= report["policies"][0]["after"] - (needed + 300) < 100


def test_labels_outside_the_audit_sample_change_no_policy(backtest):
    sample = audited([each["id"] for each in LABELS], 0.5)
    garbled = [e if kept else e | {"label": "Web"} for e, kept in zip(LABELS, sample, strict=True)]
    one, other = (json.loads(backtest("--json", labels=e).stdout) for e in (LABELS, garbled[::-1]))
    assert one["policies"] == other["policies"] != []


def test_an_overrides_budget_is_compared_apart_and_its_own_decisions_not_at_all(backtest):
    outputs = [each | {"tier": number % 4} for number, each in enumerate(OUTPUTS)]
    overrides = [
        {"name": "fixed", "when": {"/tier": 0}, "to": "Web"},
        {"name": "gold", "when": {"/tier": [1, 2]}, "budget": {"max_error": 0.02}},
    ]
    report = json.loads(
        backtest("--json", outputs=outputs, policy=POLICY | {"overrides": overrides}).stdout
    )
    model, gold = report["models"]["default"], report["models"]["(override) gold"]
    assert (model["outputs"], gold["outputs"]) == (500, 1000)
    assert gold["held"]["error"] < gold["fixed"]["error"]
    assert "Override gold: Raised" in report["policies"][0]["note"]


def test_a_retry_counts_once(backtest):
    once, twice = (
        json.loads(backtest("--json", outputs=each, labels=LABELS[:800]).stdout)["models"][
            "default"
        ]
        for each in (OUTPUTS[:800], OUTPUTS[:800] + OUTPUTS[:100])
    )
    assert once["fixed"] == twice["fixed"]


def test_learning_is_a_third_side_that_gets_the_audit_sample_and_triage_alone(backtest, tmp_path):
    mistaken = {"Printer": "Payroll", "Payroll": "Printer"}
    labels = [each | {"label": mistaken.get(each["label"], each["label"])} for each in LABELS]
    held = json.loads(backtest("--json", labels=labels).stdout)["models"]["default"]
    report = json.loads(backtest("--json", "--learn", "-o", "routed.jsonl", labels=labels).stdout)
    model, routed = report["models"]["default"], (tmp_path / "routed.jsonl").read_text()
    assert ("learning" in held, model["held"]) == (False, held["held"])
    last = model["periods"][-1]
    assert last["learning"]["coverage"] > last["held"]["coverage"] + 0.3
    routed = list(map(json.loads, routed.splitlines()))
    assert report["triage_answers"] == sum(each["depth"] == 0 for each in routed[:-300])

    def as_recorded(label, message):
        """As the topics would hold them: answers in triage, and a wrong label for the rest."""
        if "audit" in message:
            return label
        return label | ({"label": "Web"} if message["depth"] else {"source": "triage"})

    policy = POLICY | {"budget": {"max_error": 0.05, "hold": True, "learn": True}}
    recorded = list(map(as_recorded, labels, routed))
    shown = backtest("--report", "page.html", labels=recorded, policy=policy).stdout
    assert f"and {report['triage_answers']:,} triage answers" in " ".join(shown.split())
    assert all(each["policy"] in shown for each in report["policies"])


def test_a_policy_that_has_learned_goes_on_learning_and_is_said_to_be_flattered(backtest):
    fitted = Dirichlet.fit(np.eye(9), LEAVES, LEAVES).to_data()
    learned = {"labels": 9, "until": 10**12, "since": 10**12, "triage": 0, "triage_alone": 0}
    policy = POLICY | {"calibration": fitted | {"learned": learned}}
    done = backtest("--json", "--learn", policy=policy)
    assert any("Learned" in each["note"] for each in json.loads(done.stdout)["policies"])
    assert "does too well on any labels that it was fitted on" in done.stderr


def test_it_prints_tables_and_an_account_and_draws_a_page(backtest, tmp_path):
    extra = [{"id": "stray", "label": "Web"}, LABELS[0] | {"source": "complaint"}]
    done = backtest("--report", "page.html", labels=LABELS + extra)
    assert "against a budget of 5%" in done.stdout
    assert "Raised the threshold from 0.85" in done.stdout
    assert "labels.jsonl: 2,002 read, 2,000 used, 2 dropped" in done.stderr
    assert (tmp_path / "page.html").read_text().count("data:image/svg+xml") == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"policy": POLICY | {"audit_rate": 0}}, "no `audit_rate`"),
        ({"policy": POLICY | {"budget": None}}, "no budget to hold"),
        ({"labels": [{"id": "x", "label": "Web"}]}, "ids such as 'x', and outputs.jsonl such as"),
        ({"labels": []}, "no label to score by"),
        ({"outputs": []}, "no outputs in outputs.jsonl"),
        ({"outputs": OUTPUTS[:200], "labels": LABELS[:200]}, "0 labels of audited outputs"),
        ({"outputs": [*OUTPUTS[:149], {"id": 1}]}, "outputs.jsonl, line 150: "),
    ],
)
def test_input_that_shows_nothing_is_refused(backtest, change, message):
    assert message in backtest(**{"outputs": OUTPUTS[:200]} | change, status=1).stderr


def test_it_does_not_write_over_its_input(backtest):
    assert "neither an input" in backtest("-o", "labels.jsonl", outputs=[], status=2).stderr


@pytest.mark.parametrize("outputs", [[], OUTPUTS[:20]])
def test_a_run_that_is_refused_leaves_an_earlier_runs_files(backtest, tmp_path, outputs):
    files = tmp_path / "routed.jsonl", tmp_path / "page.html"
    for each in files:
        each.write_text("earlier")
    backtest("-o", files[0], "--report", files[1], outputs=outputs, labels=LABELS[:20], status=1)
    assert [each.read_text() for each in files] == ["earlier", "earlier"]


def test_a_file_that_cannot_be_made_is_refused_before_the_work(backtest):
    assert "cannot write" in backtest("-o", "absent/routed.jsonl", outputs=[], status=2).stderr


def test_the_interval_counts_outputs_when_a_record_holds_many(backtest):
    records = [{"items": OUTPUTS[first : first + 50]} for first in range(0, 1000, 50)]
    policy = POLICY | {"input": {"each": "/items"}}
    done = backtest("--json", outputs=records, labels=LABELS[:1000], policy=policy)
    periods = json.loads(done.stdout)["models"]["default"]["periods"]
    assert [each["to"] for each in periods] == [*range(50, 1000, 100), 1000]


def test_a_label_counts_once_though_two_models_answer_its_id(backtest):
    outputs = [each | {"model": name} for each in OUTPUTS[:300] for name in ("default", "v2")]
    policy = POLICY | {"input": {"model": "/model"}, "models": {"v2": {"shadow": True}}}
    done = backtest("--json", outputs=outputs, labels=LABELS[:300], policy=policy)
    due = audited([each["id"] for each in OUTPUTS[:150]], 0.5).sum()
    assert json.loads(done.stdout)["audit_labels"] == due


def test_labels_that_name_no_class_are_mistakes_on_both_sides(backtest):
    def report(policy):
        labels = [each if n % 20 else each | {"label": "Fax"} for n, each in enumerate(LABELS)]
        return json.loads(backtest("--json", labels=labels, policy=policy).stdout)["models"]

    unknown = report(POLICY)["default"]
    declared = report(POLICY | {"out_of_scope": ["Fax"]})["default"]
    assert (unknown["fixed"], unknown["held"]) == (declared["fixed"], declared["held"])
    assert "'Fax'" in unknown["summary"]


def test_labels_keep_their_ranks(backtest):
    strict = POLICY | {"thresholds": "never"}
    closed = [each | {"source": "agent"} for each in LABELS]
    result = backtest("--json", labels=closed, policy=strict)
    assert json.loads(result.stdout)["policies"] == []
    assert "the real error may be higher" in result.stderr
    trusting = strict | {"labels": {"trust": ["agent"]}}
    assert json.loads(backtest("--json", labels=closed, policy=trusting).stdout)["policies"]

    blind = [each | {"source": "audit"} for each in LABELS[::4]]
    alone, both = (json.loads(backtest("--json", labels=e).stdout) for e in (blind, blind + closed))
    assert both["models"]["default"]["fixed"] == alone["models"]["default"]["fixed"]
