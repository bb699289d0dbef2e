import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from taxoroute.evaluation.reports import tables
from tests.support.messages import label, output

OUTPUTS = [
    output(1, {"Network": 0.9, "Web": 0.1}),
    output(2, {"Network": 0.45, "Printer": 0.25, "Web": 0.3}),
    output(3, {"Web": 0.8, "Network": 0.2}),
    output(4, {"Web": 0.5, "Network": 0.5}),
]
LABELS = [label(1, "Printer"), label(2, "Printer"), label(3, "Network"), label(4, "Web")]


@pytest.mark.parametrize("model", ["logreg", "naive_bayes", "forest"])
def test_real_outputs_give_the_reference_reports(evaluate, shared_data, model):
    folder = shared_data / "clinc150"
    expected = json.loads((folder / "expected-reports.json").read_text())[model]
    policy = json.loads((folder / "policy.json").read_text())
    files = folder / f"{model}.test.jsonl.gz", folder / "labels.jsonl"
    report = evaluate(*files, "--curve", **policy).report
    points = {str(point["threshold"]): point for point in report["curve"]}
    for found, wanted in [(report, expected["0.7"]), *((points[t], expected[t]) for t in expected)]:
        for name, value in wanted.items():
            assert found[name] == (value if isinstance(value, dict) else pytest.approx(value))


def test_the_newest_label_and_output_count_once(evaluate):
    outputs = [
        output(1, {"OS": 0.8}),
        output(2, {"OS": 0.9}),
        output("1", {"OS": 0.9, "Web": 0.1}),
        output(3, {"OS": 1}),
    ]
    labels = [
        *(label(1, "Web"), label("1", "OS"), label(1, "Admin", source="complaint")),
        *(label(2, "Web"), label(2, None), label(3, "Fax"), label(9, "Web")),
    ]
    result = evaluate(outputs, labels)
    assert [result.report[name] for name in ("count", "scored", "accuracy")] == [3, 1, 1]
    assert result.report["labels"] == {"matched": 1, "unmatched": 1, "unknown": 1, "complaints": 1}
    assert result.report["rows"]["outputs"] == {"read": 4, "used": 3, "dropped": {"replaced": 1}}
    for said in (
        "outputs.jsonl: 4 read, 3 used, 1 dropped (1 replaced by a newer one with the same id)",
        "labels.jsonl: 7 read, 1 used, 1 of an unknown class, 5 dropped",
        "lacks 'Fax'",
        "1 with an id that no output has",
    ):
        assert said in result.errors


def test_files_are_measured_whatever_the_variables_for_kafka_say(evaluate, monkeypatch):
    monkeypatch.setenv("TAXOROUTE_KAFKA_SASL_PASSWORD_FILE", "/only/in/production")
    monkeypatch.setenv("TAXOROUTE_HTTP_PORT", "none")
    assert evaluate(OUTPUTS, LABELS).report["scored"] == 4


def test_rejected_rows_are_counted_and_fail_the_command(evaluate):
    result = evaluate([*OUTPUTS, output(5, {"Web": 2})], [*LABELS, {"id": 6}], status=1)
    assert (result.report["count"], result.report["rejected"]) == (4, 2)
    assert "outputs.jsonl, line 5: sum_too_large" in result.errors
    assert "labels.jsonl, line 5: invalid_label" in result.errors


def test_each_model_has_the_figures_of_its_own_file(evaluate):
    policy = {"input": {"model": "/model"}, "models": {"v2": {"thresholds": 0.85, "shadow": True}}}
    second = [one | {"model": "v2"} for one in OUTPUTS]
    both = evaluate(OUTPUTS + second, LABELS, **policy).report
    for model, outputs, coverage in (("default", OUTPUTS, 0.75), ("v2", second, 0.25)):
        alone = evaluate(outputs, LABELS, **policy).report
        assert "by_model" not in alone
        assert both["by_model"][model].items() <= alone.items()
        assert alone["coverage"] == coverage
    assert evaluate(OUTPUTS + second, LABELS, "--threshold", 0, **policy).report["coverage"] == 1


def test_expected_error_follows_the_reliability_map(evaluate):
    unlabelled = OUTPUTS, [], "--allow-partial"
    assert evaluate(*unlabelled).report["expected_error"] == pytest.approx((0.1 + 0.3 + 0.2) / 3)
    half = {"confidence": [0, 1], "correct": [0, 0.5]}
    assert evaluate(*unlabelled, reliability=half).report["expected_error"] == pytest.approx(0.6)


def test_departments_and_confusions_say_who_got_what(evaluate):
    report = evaluate(OUTPUTS, LABELS).report
    figures = ("count", "routed_error", "department_error", "recall")
    assert {name: [one[f] for f in figures] for name, one in report["by_department"].items()} == {
        "Hardware": [2, 0.5, 0, 2 / 3],
        "Management": [0, None, None, None],
        "Software": [1, 1, 1, 0],
    }
    assert [(one["label"][-1], one["decision"][-1]) for one in report["confusions"]] == [
        ("Printer", "Network"),
        ("Network", "Web"),
    ]


def test_a_confusion_has_its_newest_ids_each_once(evaluate):
    outputs = [output(id_, {"Web": 1}, model=model) for id_ in range(6) for model in ("v1", "v2")]
    labels = [label(id_, "Web" if id_ == 4 else "OS") for id_ in range(6)]
    report = evaluate(outputs, labels, input={"model": "/model"}).report
    for figures, count in ((report, 10), (report["by_model"]["v2"], 5)):
        [confusion] = figures["confusions"]
        assert (confusion["count"], confusion["examples"]) == (count, ["5", "3", "2"])
        assert figures["by_department"]["Software"]["wrong"] == count


def test_an_id_cannot_command_the_terminal(cli, write, help_desk):
    files = (
        write("o.jsonl", [output("\x1b[2J", {"Web": 1})]),
        write("l.jsonl", [label("\x1b[2J", "OS")]),
    )
    shown = cli("evaluate", files[0], "--labels", files[1], "--policy", write("p.json", help_desk))
    assert ("\x1b" in shown.stdout, "\\x1b[2J" in shown.stdout) == (False, True)


def test_flat_thresholding_routes_only_leaves(evaluate):
    report = evaluate(OUTPUTS, LABELS, "--curve").report
    [tree], [flat] = (
        [p for p in report[c] if p["threshold"] == 0.6] for c in ("curve", "flat_curve")
    )
    assert (tree["coverage"], tree["routed_error"]) == (0.75, 2 / 3)
    assert (flat["coverage"], flat["routed_error"]) == (0.5, 1)


def test_no_rows_give_no_figures(evaluate):
    report = evaluate([], [], "--report", "page.html", status=1).report
    assert report["count"] == 0
    assert {report[name] for name in ("accuracy", "coverage", "ece", "expected_error")} == {None}


def test_names_stay_text_on_the_terminal_and_the_page(cli, write):
    names = ["[/bold] :smile:", "<script>alert(1)</script>"]
    policy = {"taxonomy": {"root": "IT", "edges": {"IT": names}}, "thresholds": 0.6}
    shown = cli(
        *("evaluate", write("<i>.jsonl", [{"id": 1, "probabilities": {names[0]: 0.9}}])),
        *("--labels", write("labels.jsonl", [label(1, names[1])])),
        *("--policy", write("policy.json", policy), "--curve", "--report", "page.html"),
    ).stdout
    assert all(name in shown for name in names)
    assert re.search(r"routed error +100\.0%", shown)
    page = Path("page.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert "<i>" not in page
    own_script = (Path(tables.__file__).parent / "sorting.js").read_text().strip()
    assert [each.strip() for each in re.findall("<script(.*?)</script>", page, re.S)] == [
        f">\n{own_script}"
    ]
    assert page.count("<script") == 1
    assert re.findall(r'(?:src|href)="(.{18})', page) == ["data:image/svg+xml"] * 2


def test_a_report_without_matplotlib_names_the_extra(write):
    program = (
        "import sys; sys.modules['matplotlib'] = None; import taxoroute.cli.main as m; m.main()"
    )
    arguments = ["evaluate", "a", "--labels", "b", "--policy", "c", "--report", "page.html"]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True)
    assert (done.returncode, b"`report` extra" in done.stderr) == (1, True)
