"""What is a score, what is a class, and what a language model's answer comes to."""

import json
import math

import pytest

from taxoroute.messages import decide_outputs
from tests.messages.batches import CLASSES, policy, routed
from tests.messages.commands import evaluate, route
from tests.support.command import run_command
from tests.support.messages import output, records

NUMBERED = {"root": "All", "edges": {"All": ["Odd", "Even"], "Odd": ["1", "3"], "Even": ["2"]}}


@pytest.mark.parametrize(
    ("layout", "scores"),
    [
        ({}, {"2": 0.8}),
        ({}, {"1": 0.1, "2": 0.8}),
        ({}, {"2": 0.8, "9": 0.1}),
        ({}, [{"label": 2, "score": 0.8}]),
        ({}, [["2", 0.8]]),
        ({}, {"label": 2.0, "score": 0.8}),
        ({}, {"0": 0.1, "1": 0.8, "2": 0.1}),
        ({"strip_prefix": "__label__"}, {"__label__2": 0.8}),
        ({"strip_prefix": "LABEL_"}, {"LABEL_1": 0.8}),
        ({"preset": "triton", "scores": "/probabilities"}, ["0.8:1"]),
    ],
)
def test_a_listed_class_is_that_class_and_a_position_is_a_position(layout, scores):
    layout = layout | {"classes": ["1", "2", "3"]}
    assert route([output(1, scores)], taxonomy=NUMBERED, input=layout).decisions == [("2", 0.8)]


def test_numbered_columns_with_gaps_are_classes():
    result = route("id,1,2,3\na,,0.8,\n", taxonomy=NUMBERED, input={"classes": ["1", "2", "3"]})
    assert result.decisions == [("2", 0.8)]


def test_keys_that_may_be_names_or_positions_are_refused():
    keys = {"taxonomy": NUMBERED, "input": {"classes": ["1", "2", "3"]}}
    result = route([output(1, {"0": 0.1, "2": 0.8})], status=1, **keys)
    assert "may be names or positions" in result.stderr
    assert "each of `classes` as its path" in result.stderr
    keys["input"] = {"classes": ["Odd > 1", "Even > 2", "Odd > 3"]}
    assert route([output(1, {"0": 0.1, "2": 0.8})], **keys).decisions == [("3", 0.8)]


def test_positions_may_be_padded_where_no_class_is_a_code():
    outputs, labels = [output(1, {"00": 0.1, "01": 0.9})], [{"id": 1, "label": "01"}]
    assert evaluate(outputs, labels, input={"classes": ["Network", "Web"]}) == (1, 1)


def test_a_code_with_a_leading_zero_is_no_position():
    rules = policy(input={"classes": CLASSES}, aliases={"01": "Network"})
    assert routed(rules, [output(1, {"01": 0.9})])[0]["node"] == "Network"


@pytest.mark.parametrize(
    ("layout", "scores"),
    [
        ({}, {"Network": 0.8, "Web": 0.2}),
        ({"kind": "percent"}, {"Network": 80, "Web": 20}),
        ({"kind": "logprobs"}, {"Network": math.log(0.8), "Web": math.log(0.2)}),
        ({"kind": "independent", "classes": CLASSES}, {"Network": 0.8, "Web": 0.2}),
        (
            {"kind": "logits", "classes": CLASSES},
            {"Network": math.log(4), "Web": 0, "Printer": -99},
        ),
    ],
)
def test_numbers_beside_flat_scores_are_no_scores(layout, scores):
    others = {"at": 1_760_000_000, "took": 0.75, "tries": 1, "skew": -2, "label": "Web", "n": None}
    message = {"id": 1, "model": 1} | others | scores
    result = route([message], input=layout | {"scores": "", "model": "/model"})
    assert result.decisions == [("Network", 0.8)]
    assert "lacks" not in result.stderr


@pytest.mark.parametrize(
    ("kind", "scores", "stray"),
    [
        ("logits", {"Web": math.log(3), "Fax": 0.0}, {"tries": 1}),
        ("logits", {"Web": math.log(3), "Fax": 0.0}, {"at": 1.76e9}),
        ("independent", {"Web": 0.9, "Fax": 0.3}, {"took": 0.2, "subject": "Down"}),
    ],
)
def test_a_message_of_nothing_but_scores_may_hold_a_class_that_is_lacking(kind, scores, stray):
    layout = {"id": "key", "scores": "", "kind": kind}
    records = [{"key": "a", "value": scores}, {"key": "b", "value": scores | stray}]
    result = route(records, "--records", status=1, input=layout)
    assert result.decisions == [("Web", 0.75)]
    assert "line 2: invalid_scores: beside the scores are numbers" in result.stderr


def test_an_id_among_nested_scores_is_no_score():
    result = route([{"out": {"id": 7, "Web": 0.9}}], input={"id": "/out/id", "scores": "/out"})
    assert result.decisions == [("Web", 0.9)]


def test_a_flat_class_that_the_taxonomy_lacks_is_still_reported():
    result = route([{"id": 7, "at": 99, "Web": 0.7, "Fax": 0.3}], input={"scores": ""})
    assert result.decisions == [("Web", 0.7)]
    assert "lacks 'Fax';" in result.stderr


def test_a_table_is_read_under_a_flat_layout():
    assert route("id,Web,Network\n7,0.9,0.1\n", input={"scores": ""}).decisions == [("Web", 0.9)]


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"scores": "/out"}, {"id": 1, "out": {"label": "Web", "score": 0.7}}),
        ({"scores": "", "score_field": "p"}, {"id": 1, "label": "web", "p": 0.7, "tokens": 41}),
        ({"scores": "", "kind": "logprobs"}, {"id": 1, "label": "Web", "score": math.log(0.7)}),
        ({"classes": CLASSES}, output(1, {"label": 0, "score": 0.7})),
    ],
)
def test_one_object_is_one_class_and_its_score(layout, message):
    assert route([message], input=layout).decisions == [("Web", 0.7)]


@pytest.mark.parametrize("count", [1, 5])
def test_the_fast_path_reads_an_object_of_numbers_as_the_general_one_does(count):
    rules = policy(aliases={"4": "Web"})
    found = routed(rules, [output(1, {"label": 4, "score": 0.7})] * count)
    assert [one["node"] for one in found] == ["Web"] * count


def test_a_lone_log_probability_is_refused_as_a_logit_and_never_scaled_up():
    lone = [output(1, {"Network": math.log(0.25)})]
    assert "lone score" in route(lone, status=1, input={"kind": "logits"}).stderr
    [message] = route(lone, input={"kind": "logprobs"}).routed
    assert (message["node"], message["next"]["confidence"]) == ("IT", 0.25)


def test_a_lone_positive_logit_is_not_called_a_percentage():
    result = route([output(1, {"Network": 2.0})], status=1, input={"kind": "logits"})
    assert "Send a logit for each class" in result.stderr


def test_tokens_of_one_class_add_up_and_others_reach_no_node():
    tokens = [("Web", 0.5), (" web", 0.2), ("?", 0.1), ("?", 0.1)]
    scores = [[token, math.log(chance)] for token, chance in tokens] + [["Printer", -9999.0]]
    assert route([output(1, scores)], input={"kind": "logprobs"}).decisions == [("Web", 0.7)]


@pytest.mark.parametrize("method", ["temperature", "isotonic"])
def test_tuning_gives_unlisted_mass_to_no_node(tmp_path, method):
    """The model is always right, so a calibration would gladly raise its 0.5 to 1."""
    names = ["Web", "Network"] * 150
    scores = [{name: math.log(0.5), "Printer": math.log(0.1)} for name in names]
    files = {
        "policy.json": [policy(input={"kind": "logprobs"}).document],
        "outputs.jsonl": [{"id": n, "probabilities": each} for n, each in enumerate(scores)],
        "labels.jsonl": [{"id": n, "label": name} for n, name in enumerate(names)],
    }
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(map(json.dumps, lines)))
    tune = "tune outputs.jsonl --labels labels.jsonl --policy policy.json --max-error 0.1"
    run_command(*tune.split(), "--calibration", method, "-o", "tuned.json", folder=tmp_path)
    tuned = json.loads((tmp_path / "tuned.json").read_text())
    assert tuned["calibration"]["method"] == method
    [(node, confidence)] = route(
        files["outputs.jsonl"][:1], **tuned | {"thresholds": 0.3}
    ).decisions
    assert node == "Web"
    assert 0.5 < confidence <= 0.6


@pytest.mark.parametrize("rule", ["descend", "climb", "deepest"])
@pytest.mark.parametrize("layout", [{}, {"combiner": "multiply"}])
def test_an_invented_class_can_go_to_triage_at_any_threshold(rule, layout):
    rules = policy(input=layout | {"no_known_class": "triage"}, rule=rule, thresholds=0)
    for names in (["Fax"], ["Fax", "Pager"]):
        decided = decide_outputs(rules, records([output(1, {name: 0.9}) for name in names]))
        assert (decided.rejects, decided.place.tolist()) == ([], [0] * len(names))
        assert decided.unknown_classes == {("default", name): 1 for name in names}


def test_triage_for_invented_classes_hides_no_wrong_layout():
    layout = {"scores": "", "no_known_class": "triage"}
    result = route([{"id": 1, "category": "Web", "confidence": 0.9}], status=1, input=layout)
    assert "class_field: category" in result.stderr


@pytest.mark.parametrize("name", ["Other", "other"])
def test_an_ambiguous_class_is_not_also_called_missing(name):
    taxonomy = {"root": "All", "paths": ["Post > Other", "Phone > Other"]}
    result = route([output(1, {name: 0.9})], status=1, taxonomy=taxonomy)
    assert "is ambiguous" in result.stderr
    assert "lacks" not in result.stderr


def test_a_class_that_is_ambiguous_only_by_case_does_not_spoil_its_neighbours():
    taxonomy = {"root": "All", "paths": ["Post > Other", "Post > Lost", "Phone > Other"]}
    result = route([output(1, {"Lost": 0.9, "other": 0.1})], taxonomy=taxonomy)
    assert result.decisions == [("Lost", 0.9)]
    assert "'other'" in result.stderr


def test_skip_empty_skips_and_counts_only_tombstones():
    values = [None, b"", b"null", b"{", output(1, {"Web": 1})]
    decided = decide_outputs(policy(input={"skip_empty": True}), records(values))
    assert (decided.skipped, [each.row for each in decided.rejects]) == (3, [3])
    assert decided.rows.tolist() == [4]
