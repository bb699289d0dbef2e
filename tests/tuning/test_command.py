"""`taxoroute tune` on files."""

import json
import re
from contextlib import chdir
from pathlib import Path

import orjson
import pytest

from taxoroute.calibration import METHODS
from taxoroute.cli.tune_flags import Method
from taxoroute.policy import load_policy, save_policy
from taxoroute.tuning import NotCertifiedError
from tests.support.command import invoke
from tests.tuning.held_out import middle, over_seeds
from tests.tuning.simulated import DOCUMENT, EDGES, Traffic

TRAFFIC = Traffic()
OUTPUTS, LABELS = TRAFFIC.messages(1500)
FILES = ("outputs.jsonl", "--labels", "labels.jsonl", "--policy", "policy.yaml")


def write(name, messages):
    Path(name).write_bytes(b"".join(orjson.dumps(message) + b"\n" for message in messages))


def run(*arguments):
    return invoke(*arguments, columns=200)


@pytest.fixture(autouse=True)
def folder(tmp_path):
    with chdir(tmp_path):
        write("outputs.jsonl", OUTPUTS)
        write("labels.jsonl", LABELS)
        save_policy(DOCUMENT, "policy.yaml")
        yield


def test_it_prints_before_and_after_and_writes_a_policy_that_keeps_the_owners_comments():
    Path("policy.yaml").write_text("# Ask the help desk first.\n" + Path("policy.yaml").read_text())
    result = run("tune", *FILES, "--max-error", 0.05, "-o", "tuned.yaml")
    policy = load_policy("tuned.yaml")
    assert result.exit_code == 0
    for text in ("at most 5%, with 90% confidence", "Before", "Worst department", policy.id):
        assert text in result.stdout
    assert Path("tuned.yaml").read_text().startswith("# Ask the help desk first.")
    assert TRAFFIC.true_error(policy) < 0.05 < TRAFFIC.true_error(load_policy("policy.yaml"))


def test_every_flag_reaches_the_policy():
    save_policy(DOCUMENT | {"input": {"id": "key", "model": "header:model"}}, "policy.yaml")
    write(
        "outputs.jsonl", ({"key": o["id"], "headers": {"model": "v2"}, "value": o} for o in OUTPUTS)
    )
    write("labels.jsonl", ({"value": label} for label in LABELS))
    flags = "--records --model v2 --confidence 0.8 --error department --per-department"
    flags += " --calibration venn-abers --max-error 0.06"
    for seed in (1, 2):
        assert (
            run("tune", *FILES, *flags.split(), "--seed", seed, "-o", f"{seed}.json").exit_code == 0
        )
    one, two = (load_policy(f"{seed}.json").spec.models["v2"] for seed in (1, 2))
    assert one.calibration["method"] == "venn-abers"
    assert one.calibration != two.calibration
    assert one.budget.model_dump(exclude={"tuned"}, exclude_unset=True) == {
        "max_error": 0.06,
        "confidence": 0.8,
        "error": "department",
        "per_department": True,
    }


def test_when_nothing_is_certified_nothing_is_written():
    before = Path("policy.yaml").read_bytes()
    result = run("tune", *FILES, "--max-error", 0.001, "-o", "policy.yaml")
    assert isinstance(result.exception, NotCertifiedError)
    assert "labels in all" in str(result.exception)
    assert Path("policy.yaml").read_bytes() == before


def test_bad_lines_and_unknown_labels_are_reported_and_the_rest_is_used():
    write("outputs.jsonl", [*OUTPUTS, {"id": "bad", "probabilities": {"Web": -1}}])
    write("labels.jsonl", [*LABELS, {"id": "0-0", "label": "spam"}, {"label": "Web"}])
    result = run("tune", *FILES, "--max-error", 0.05, "-o", "tuned.yaml")
    assert result.exit_code == 1
    assert "outputs.jsonl, line 1501: invalid_scores" in result.stderr
    assert "labels.jsonl, line 1502: no_id" in result.stderr
    assert "The commonest are 'spam'" in result.stderr
    assert load_policy("tuned.yaml").spec.budget.max_error == 0.05


@pytest.mark.parametrize(
    ("model", "count", "labels", "message"),
    [
        ("default", 0, [{"id": "0-0", "label": "Web"}], "no outputs in outputs.jsonl"),
        ("default", 3, [], "no label to score by"),
        ("default", 3, [{"id": "0-0", "label": "Web", "source": "complaint"}], "do not count"),
        ("default", 3, [{"id": "x", "label": "Web"}], "as 'x', and outputs.jsonl such as '0-0'"),
        ("default", 3, [{"id": "0-0", "label": "Typo"}], "met an output: 'Typo'"),
        ("v2", 3, [{"id": "0-0", "label": "Web"}], "input.model"),
    ],
)
def test_an_empty_join_says_why(model, count, labels, message):
    write("outputs.jsonl", OUTPUTS[:count])
    write("labels.jsonl", labels)
    result = run("tune", *FILES, "--max-error", 0.05, "--model", model, "--allow-partial")
    assert result.exit_code == 1
    assert message in str(result.exception)


def misspelt(rows, name):
    return [label | {"label": name} for label in LABELS[rows]]


@pytest.mark.parametrize("unknown", [60, 1200])
@pytest.mark.parametrize("flags", [(), ("--allow-partial",)])
def test_labels_that_the_tree_lacks_and_that_could_break_the_budget_are_refused(unknown, flags):
    odd = [*misspelt(slice(5), "Fax"), *misspelt(slice(5, unknown), "Spam")]
    write("labels.jsonl", [*odd, *LABELS[unknown:]])
    result = run("tune", *FILES, "--max-error", 0.08, "-o", "tuned.yaml", *flags)
    assert result.exit_code == 1
    assert "'Spam', 'Fax'" in str(result.exception)
    assert "Certified" not in result.stdout
    assert not Path("tuned.yaml").exists()


def test_the_remedy_for_unknown_labels_works():
    renamed = json.loads(json.dumps(LABELS).replace('"Web"', '"Website"'))
    write("labels.jsonl", renamed)
    assert "`aliases`" in str(run("tune", *FILES, "--max-error", 0.05).exception)
    save_policy(DOCUMENT | {"aliases": {"Website": "Web"}}, "policy.yaml")
    assert run("tune", *FILES, "--max-error", 0.05).exit_code == 0


def test_a_few_unknown_labels_are_certified_as_mistakes():
    def threshold(labels):
        write("labels.jsonl", labels)
        result = run("tune", *FILES, "--max-error", 0.05, "--calibration", "none", "-o", "t.json")
        assert result.exit_code == 0
        return load_policy("t.json").spec.thresholds, result.stderr

    without, _ = threshold(LABELS[8:])
    counted, said = threshold([*misspelt(slice(8), "Spam"), *LABELS[8:]])
    assert counted > without
    assert "8 outputs with a label that the taxonomy lacks" in said


def test_a_file_whose_later_lines_differ_is_told_where():
    outputs, labels = Traffic(power=4, clarity=2).messages(600, seed=1)
    write("outputs.jsonl", [*OUTPUTS, *outputs])
    write("labels.jsonl", [*LABELS, *labels])
    said = run("tune", *FILES, "--max-error", 0.1).stderr
    line = int(re.search(r"change by line ([\d,]+)", said)[1].replace(",", ""))
    assert 1500 < line < 1650
    write("outputs.jsonl", [*OUTPUTS, *outputs][line - 1 :])
    assert "change by line" not in run("tune", *FILES, "--max-error", 0.2).stderr


def test_names_are_printed_as_text_and_one_called_default_keeps_its_threshold():
    odd = json.dumps([DOCUMENT, OUTPUTS, LABELS]).replace("Hardware", "[/bold]")
    document, outputs, labels = json.loads(odd.replace('"Web"', '"default"'))
    thresholds = {"default": 0.5, "Software > default": 0.99, "[/bold]": 0.98}
    save_policy(document | {"thresholds": thresholds}, "policy.yaml")
    write("outputs.jsonl", outputs)
    write("labels.jsonl", labels)
    result = run("tune", *FILES, "--max-error", 0.05, "-o", "tuned.yaml")
    assert "[/bold] 0.98" in result.stdout
    assert load_policy("tuned.yaml").spec.thresholds["Software > default"] == 0.99


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*FILES, "--max-error", 5), "such as 0.05 for 5%"),
        ((*FILES, "--max-error", "nan"), "between 0 and 1"),
        ((*FILES, "--confidence", 1), "between 0 and 1"),
        ((*FILES, "--calibration", "magic"), "temperature"),
        (FILES[:3], "give FILE, --labels and --policy"),
        ((*FILES, "--from-kafka"), "takes no FILE"),
        ((*FILES, "--publish"), "needs --from-kafka"),
        (("-", "--labels", "-", *FILES[3:]), "both be standard input"),
        (("--from-kafka", "--since", "12h"), "longer ago than --settle"),
        (("--from-kafka", "--since", "soon"), "such as 90s"),
    ],
)
def test_wrong_usage_exits_2_with_the_remedy(arguments, message):
    result = run("tune", "--max-error", 0.05, *arguments)
    assert result.exit_code == 2
    assert message in result.stderr


def test_the_flag_offers_every_method():
    assert list(Method) == ["auto", "none", *METHODS]


@pytest.mark.parametrize("model", ["logreg", "naive_bayes", "forest"])
def test_a_real_model_tuned_on_one_file_makes_the_expected_error_on_another(shared_data, model):
    data = shared_data / "clinc150"
    labels = "--labels", data / "labels.jsonl"
    tuning = "--policy", data / "policy.json", "--max-error", 0.05, "-o", "tuned.json"
    assert run("tune", data / f"{model}.cal.jsonl.gz", *labels, *tuning).exit_code == 0
    judging = "--policy", "tuned.json", "--json"
    report = json.loads(run("evaluate", data / f"{model}.test.jsonl.gz", *labels, *judging).stdout)
    assert report["routed_error"] <= 0.055
    assert report["expected_error"] == pytest.approx(report["routed_error"], abs=0.01)


@pytest.mark.parametrize(
    ("model", "coverage", "recall", "ece"),
    [
        ("logreg", 0.94, 0.89, 0.025),
        ("naive_bayes", 0.85, 0.78, 0.025),
        ("forest", 0.89, 0.81, 0.035),
    ],
)
def test_real_models_reach_their_targets_in_the_median_over_seeds(
    shared_data, model, coverage, recall, ece
):
    data = shared_data / "clinc150"
    runs = over_seeds(data, model, load_policy(data / "policy.json"), seeds=5)
    assert middle(runs, "routed_error") <= 0.055
    assert middle(runs, "coverage") >= coverage
    assert middle(runs, "hR") >= recall
    assert middle(runs, "ece") <= ece


def test_departments_are_named_as_elsewhere_and_the_summary_says_which_are_certified():
    save_policy(DOCUMENT | {"aliases": {"a=b": "People"}}, "policy.yaml")
    rare = [sum(output["probabilities"][n] for n in EDGES["People"]) > 0.3 for output in OUTPUTS]
    write("labels.jsonl", [each for n, each in enumerate(LABELS) if n % 15 == 0 or not rare[n]])
    own = "--department", "hardware=0.04", "--department", "a=b=0.03"
    result = run("tune", *FILES, "--max-error", 0.08, *own, "-o", "tuned.yaml")
    assert "Certified: routed error at most 4% in Hardware; 8% in Software, with" in result.stdout
    assert re.search(r"Not certified: People, as it needs about [\d,]+ labels", result.stdout)
    assert re.search(r"People +3% .* leans", result.stdout)
    assert load_policy("tuned.yaml").spec.budget.departments == {"Hardware": 0.04, "People": 0.03}


@pytest.mark.parametrize(
    ("budgets", "message"),
    [
        *(([text], "is not NAME=ERROR") for text in ("People", "=0.1", "People=1%", "People=5")),
        (["People=nan"], "between 0 and 1"),
        (["Peple=0.1"], "Did you mean 'People'?"),
        (["Web=0.1"], "'Web' is not a department. Choose from 'Hardware'"),
        (["IT=0.1"], "'IT' is not a department"),
        (["People=0.1", "people=0.2"], "'People' is given two budgets"),
    ],
)
def test_a_bad_budget_for_a_department_exits_2_with_the_remedy(budgets, message):
    result = run("tune", *FILES, "--max-error", 0.05, *(f"--department={b}" for b in budgets))
    assert result.exit_code == 2
    assert message in result.stderr


def test_too_few_known_labels_are_not_blamed_on_their_number_alone():
    write("labels.jsonl", [*misspelt(slice(1470), "Spam"), *LABELS[1470:]])
    result = run("tune", *FILES, "--max-error", 0.05, "--allow-partial")
    assert isinstance(result.exception, NotCertifiedError)
    assert "cannot help to certify. The commonest are 'Spam'" in result.stderr


def test_a_class_that_is_new_at_the_end_is_a_change_though_the_tree_lacks_it():
    write("labels.jsonl", [*LABELS[:1470], *misspelt(slice(1470, None), "Spam")])
    said = run("tune", *FILES, "--max-error", 0.2).stderr
    assert "change by line 1,47" in said


def test_no_policy_is_written_under_min_coverage_and_both_remedies_work():
    def tuned(max_error, least):
        save_policy(
            DOCUMENT | {"budget": {"max_error": 0.02, "min_coverage": least}}, "policy.yaml"
        )
        return run(
            "tune", *FILES, "--max-error", max_error, "--calibration", "none", "-o", "t.json"
        )

    said = str(tuned(0.02, 0.9).exception)
    assert not Path("t.json").exists()
    assert re.search(r"route [\d.]+% of the outputs, and the policy's `min_coverage` is 90%", said)
    floor, budget = re.search(r"to ([\d.]+), or repeat with --max-error ([\d.]+)", said).groups()
    assert tuned(0.02, float(floor)).exit_code == 0
    assert float(re.search(r"Coverage +\S+ +([\d.]+)%", tuned(budget, 0.9).stdout)[1]) >= 90


@pytest.mark.parametrize("count", [210, 420])
def test_a_few_unlucky_labels_are_told_how_many_it_takes(count):
    sure = [{"id": n, "probabilities": {"Web": 0.99}} for n in range(count)]
    write("outputs.jsonl", sure)
    write("labels.jsonl", ({"id": n, "label": "Web" if n % 70 else "Leave"} for n in range(count)))
    said = str(run("tune", *FILES, "--max-error", 0.01).exception)
    assert re.search(r"1.4% at best .* may be chance. If so, it needs about [\d,]+ labels", said)


@pytest.mark.parametrize("present", [0.999, "never"])
def test_the_pooled_labels_do_not_loosen_a_department_that_leans(present):
    budget = {"max_error": 0.08, "departments": {"People": 0.03}, "hold": True}
    thresholds = {"default": 0.5} | dict.fromkeys(["People", *EDGES["People"]], present)
    save_policy(DOCUMENT | {"thresholds": thresholds, "budget": budget}, "policy.yaml")
    rare = [sum(output["probabilities"][n] for n in EDGES["People"]) > 0.3 for output in OUTPUTS]
    write("labels.jsonl", [each for n, each in enumerate(LABELS) if n % 15 == 0 or not rare[n]])
    assert run("tune", *FILES, "--max-error", 0.08, "-o", "tuned.yaml").exit_code == 0
    before, after = (load_policy(name) for name in ("policy.yaml", "tuned.yaml"))
    people = before.tree.department == before.names.find("People")
    was, now = (each.model("default").thresholds[people] for each in (before, after))
    assert (now >= was).all()


def test_labels_that_saw_the_route_certify_only_once_they_are_trusted():
    write("labels.jsonl", (each | {"source": "Agent"} for each in LABELS))
    refused = run("tune", *FILES, "--max-error", 0.05, "-o", "tuned.yaml")
    assert (refused.exit_code, Path("tuned.yaml").exists()) == (1, False)
    [remedy] = re.findall("`(labels: .*?)`", str(refused.exception))
    Path("policy.yaml").write_text(f"{Path('policy.yaml').read_text()}{remedy}\n")
    assert run("tune", *FILES, "--max-error", 0.05).exit_code == 0


def test_a_source_column_that_holds_the_channel_is_asked_about_and_can_be_ignored():
    rows = (f"{each['id']},{each['label']},Email\n" for each in LABELS)
    Path("labels.csv").write_text("id,label,Source\n" + "".join(rows))
    command = ("tune", "outputs.jsonl", "--labels", "labels.csv", *FILES[3:], "--max-error", 0.05)
    refused = run(*command)
    assert refused.exit_code == 1
    assert re.search("'Source' may say who made .* --ignore-column Source", str(refused.exception))
    assert run(*command, "--ignore-column", "Source").exit_code == 0
