"""A person changes the policy after the tuner has learned a calibration."""

import json

import pytest
import yaml

from taxoroute.cli.views.publication import applied_lines
from taxoroute.policy import Policy, load_policy
from taxoroute.policy.history import History
from taxoroute.policy.yaml_text import read_yaml, write_yaml
from taxoroute.publishing.hazards import hazards
from taxoroute.publishing.learning_hazards import learning_hazards
from taxoroute.publishing.plan import plan
from taxoroute.publishing.publication import apply
from taxoroute.publishing.tuner_hazards import holding_hazards
from tests.changes.help_desk import DEPARTMENTS, PLAN, RENAMED, document
from tests.changes.learned import LEARNING, LEAVES, as_tuner, calibration, config_of, learned
from tests.problems.words import browser_words
from tests.support.messages import output, records

IN_FORCE = learned(600, 0.45)
DROPS = "this drops the calibration that the tuner learned from 600 labels"


def without(document, *keys):
    return {key: value for key, value in document.items() if key not in keys}


@pytest.fixture
def config(system, publish):
    publish(LEARNING)
    config = config_of(system)
    for each in (learned(300), learned(600), IN_FORCE):
        as_tuner(config, each)
    return config


def in_force(config):
    config.refresh()
    return config.in_force().document


@pytest.mark.parametrize(
    ("candidate", "words"),
    [
        (LEARNING, f"{DROPS}. It will learn another once it has new labels. To keep it, make"),
        (document(), f"{DROPS}. To keep it, make your change in the policy that `taxoroute"),
        (learned(300), f"{DROPS}, for another that it learned."),
        (without(IN_FORCE, "calibration"), f"{DROPS}, but keeps the thresholds that were chosen"),
        (IN_FORCE | {"thresholds": 0.6}, None),
        (
            IN_FORCE | {"thresholds": 0.6, "audit_rate": 0.2},
            "but goes back to thresholds from before it",
        ),
        (without(IN_FORCE, "reliability"), "but not the reliability that goes with it"),
        (IN_FORCE | {"thresholds": 0.5, "audit_rate": 0.2}, None),
    ],
)
def test_a_plan_warns_of_what_parts_a_calibration_from_its_thresholds(candidate, words):
    history = History(PLAN)
    history.append(Policy(LEARNING).published(), 0, "first")
    for each in (IN_FORCE | {"thresholds": 0.6}, IN_FORCE):
        history.append(Policy(each).published(), 1, "tuner")
    found = list(learning_hazards(history, Policy(candidate)))
    assert [words in str(each) for each in found] == ([True] if words else [])
    assert all("tuner learned" in browser_words(each) for each in found)


def test_learn_without_an_audit_sample_is_warned_of():
    [warning] = holding_hazards(History(PLAN), Policy(without(LEARNING, "audit_rate")), [])
    assert "`hold` and `learn` need labels of an audit sample" in str(warning)


@pytest.mark.parametrize(
    ("departments", "scored", "words"),
    [
        (RENAMED, "Network", None),
        (DEPARTMENTS | {"Network": ["VPN", "Wi-Fi"]}, "Network", None),
        (DEPARTMENTS, "Web", "was not fitted on Web. The tuner will learn another"),
        (DEPARTMENTS | {"Software": ["Database", "OS"]}, "OS", "the tree lacks: Web. The tuner"),
        (DEPARTMENTS | {"Hardware": [*LEAVES[:2], "Fax"]}, "OS", "not fitted on Fax. The tuner"),
    ],
)
def test_a_changed_tree_is_checked_against_both_sides_of_the_map(departments, scored, words):
    """The model had no score for Web, and the map leads there all the same."""
    fitted = {"calibration": calibration(300, LEAVES[:-1], LEAVES)}
    edges = {"IT": list(departments)[:2], **departments}
    candidate = Policy(LEARNING | fitted | {"taxonomy": {"root": "IT", "edges": edges}})
    found = hazards(candidate, records([output("t", {scored: 0.9})]))
    assert [words in str(each) for each in found] == ([True] if words else [])


@pytest.mark.parametrize("through", [str, lambda text: yaml.safe_dump(yaml.safe_load(text))])
def test_a_calibration_comes_back_from_yaml_whatever_its_leaves_are_called(through):
    names = ["no", "007", "1e3", "on", "1:30"]
    fitted = calibration(300, names[:-1], names)
    whole = document({"All": names}, calibration=fitted, models={"v2": {"calibration": fitted}})
    assert yaml.safe_load(write_yaml(whole)) == whole
    assert read_yaml(through(write_yaml(whole))) == whole


def test_an_edit_of_the_policy_in_force_keeps_what_was_learned(config, cli, tmp_path):
    file, sheet = tmp_path / "policy.yaml", tmp_path / "tree.csv"
    file.write_text(cli("policy", "show", "--yaml").replace("audit_rate: 0.1", "audit_rate: 0.2"))
    assert "(learned from 600 labels)" in cli("policy", "show", file)
    cli("policy", "export", file, "-o", sheet)
    assert "no change to" in cli("policy", "import", sheet, "-o", file)
    assert "warning" not in cli("policy", "publish", file)
    assert in_force(config) == IN_FORCE | {"audit_rate": 0.2}

    sheet.write_text(sheet.read_text().replace("0.45", "0.6").replace("45%", "60%"))
    assert "If the sheet is older than that" in cli("policy", "import", sheet, "-o", file)
    assert load_policy(file).document["calibration"] == IN_FORCE["calibration"]
    assert "goes back to thresholds from before it" in cli("policy", "publish", file, "--dry-run")


def test_an_old_file_wins_and_a_rollback_brings_the_calibration_back(config, cli, publish):
    assert DROPS in publish(LEARNING | {"audit_rate": 0.2})
    assert in_force(config) == LEARNING | {"audit_rate": 0.2}
    as_tuner(config, learned(900, base=in_force(config)))
    assert "learned from 900 labels → learned from 600 labels" in cli("policy", "rollback")
    assert in_force(config) == IN_FORCE


def test_with_no_earlier_policy_a_rollback_undoes_the_learning(config, cli):
    assert DROPS in cli("policy", "rollback")
    assert in_force(config) == LEARNING
    assert config.history.ruling.note == f"rollback from {Policy(IN_FORCE).id}"


def test_a_new_calibration_is_one_line(config, cli):
    ids = [Policy(each).id for each in (LEARNING, learned(300, 0.6), learned(600))]
    as_tuner(config, learned(300, 0.6))
    assert cli("policy", "diff", *ids[:2]).splitlines()[1:] == [
        "  changed  calibration: (unset) → learned from 300 labels"
    ]
    change = json.loads(cli("policy", "diff", *ids[1:], "--json"))["changes"][-1]
    assert [list(change[side]) for side in ("before", "after")] == [["method", "learned"]] * 2
    assert len(cli("policy", "history").splitlines()) == 4


def test_a_person_wins_over_a_calibration_that_came_meanwhile_and_is_told(system, config):
    mine = IN_FORCE | {"audit_rate": 0.2}
    planned = plan(config_of(system), Policy(mine))
    as_tuner(config, newer := learned(900))
    told = " ".join(applied_lines(planned, apply(planned, author="first")))
    assert f"900 labels, which came meanwhile. `taxoroute policy show {Policy(newer).id}" in told
    assert in_force(config) == mine
