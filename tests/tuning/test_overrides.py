"""`tune` under overrides, on simulated traffic in which every other ticket is of the gold tier."""

import json

import pytest

from taxoroute.policy import Policy
from tests.support.command import run_command
from tests.tuning.simulated import DOCUMENT, Traffic

TRAFFIC, NOISY = Traffic(clarity=6), Traffic(clarity=6, noise=(0.5, 0.5, 0.5))
GOLD = {"name": "gold", "when": {"/tier": "gold"}}


@pytest.fixture
def tune(tmp_path):
    def run(overrides, *flags, gold=TRAFFIC, counts=(3000, 3000), status=0, **keys):
        parts = TRAFFIC.messages(counts[0], 1), gold.messages(counts[1], 2, tier="gold")
        for name, (plain, golden) in zip(
            ("outputs", "labels"), zip(*parts, strict=True), strict=True
        ):
            rows = sorted(plain + golden, key=lambda row: row["id"][::-1])
            (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))
        (tmp_path / "in.json").write_text(json.dumps(DOCUMENT | {"overrides": overrides} | keys))
        files = "outputs.jsonl", "--labels", "labels.jsonl", "--policy", "in.json", "-o", "out.json"
        done = run_command(
            "tune", *files, "--max-error", 0.05, *flags, folder=tmp_path, status=status
        )
        said = " ".join((done.stdout + done.stderr).split())
        return said, None if status else json.loads((tmp_path / "out.json").read_text())

    return run


def true_error(document, thresholds):
    return TRAFFIC.true_error(Policy(document | {"thresholds": thresholds, "overrides": []}))


def test_an_overrides_budget_is_certified_apart_under_the_models_calibration(tune):
    own = GOLD | {"budget": {"max_error": 0.01}}
    said, tuned = tune([own], "--confidence", 0.99, counts=(3000, 9000))
    [gold] = tuned["overrides"]
    assert "Certified for the override 'gold': routed error at most 1%, with 99%" in said
    assert gold["budget"] == {"max_error": 0.01, "confidence": 0.99}
    assert 0.002 < true_error(tuned, gold["thresholds"]) < 0.01
    assert 0.03 < true_error(tuned, tuned["thresholds"]) < 0.05


@pytest.mark.parametrize("effect", [{"to": "Web"}, {"thresholds": 0.2}])
def test_tickets_that_the_models_thresholds_do_not_decide_are_left_out(tune, effect):
    said, tuned = tune([GOLD | effect], "--calibration", "none", gold=NOISY)
    assert 0.03 < true_error(tuned, tuned["thresholds"]) < 0.05
    assert tuned["overrides"] == [GOLD | effect]
    assert ("they count in this budget, and break it" in said) == ("thresholds" in effect)


def test_tickets_whose_depth_alone_is_limited_count_as_they_are_decided(tune):
    said, _ = tune([GOLD | {"max_depth": 1}], "--calibration", "none", gold=NOISY)
    assert "Certified" in said  # Their noise is all beneath the departments.
    said, _ = tune([GOLD | {"topic": "gold"}], "--calibration", "none", gold=NOISY, status=1)
    assert "cannot certify" in said


@pytest.mark.parametrize("labels", [0, 40])
def test_an_override_with_few_labels_leans_and_is_never_loosened(tune, labels):
    own = GOLD | {"budget": {"max_error": 0.02, "confidence": 0.9}, "thresholds": 0.999}
    said, tuned = tune([own], counts=(3000, labels))
    assert "Not certified: the override 'gold', as it needs" in said
    assert tuned["overrides"] == [own | {"budget": {"max_error": 0.02}}]


def test_an_override_that_cannot_keep_its_budget_is_refused_by_name(tune):
    own = GOLD | {"budget": {"max_error": 0.01, "min_coverage": 0.99}}
    said, _ = tune([own], gold=NOISY, status=1)
    assert "the override 'gold'" in said


def test_a_shadow_models_scores_leave_the_overrides_alone(tune):
    own = GOLD | {"budget": {"max_error": 0.01}}
    _, tuned = tune([own], models={"default": {"shadow": True}, "v2": {}}, input={"model": "/m"})
    assert tuned["overrides"] == [own]
