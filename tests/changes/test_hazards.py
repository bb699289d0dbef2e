import pytest

from taxoroute.calibration.temperature import Temperature
from taxoroute.policy.differences import differences
from taxoroute.publishing.hazards import hazards, outdated_budgets
from tests.changes.help_desk import DEPARTMENTS, PLAN, RENAMED, VPN_IS_DOWN, policy
from tests.support.messages import output, records

LEAVES = [leaf for leaves in DEPARTMENTS.values() for leaf in leaves]
SCORES = [[0.6, 0.1, 0.1, 0.1, 0.1]] * 4
CALIBRATED = {"calibration": Temperature.fit(SCORES, ["Network"] * 3 + ["OS"], LEAVES).to_data()}
SPLIT = {"Web": ["Shop", "Blog"]}
TWO_MODELS = [output("t-1", VPN_IS_DOWN, model="v1"), output("t-1", VPN_IS_DOWN, model="v2")]


def with_models(**models):
    return policy(input={"model": "/model"}, models=models)


WARNED = {
    "classes that the policy lacks: Fax.": (policy(), [output("t", {"Fax": 0.5, "OS": 0.5})]),
    "1 recent output would be rejected as no_scores": (
        policy(input={"scores": "/scores"}),
        [output("t", VPN_IS_DOWN)],
    ),
    "does not declare: v2.": (with_models(v1={"shadow": True}), TWO_MODELS),
    "1 recent id would be routed once for each of the models v1, v2": (
        with_models(v1={}, v2={}),
        TWO_MODELS,
    ),
    "none of them would be routed": (with_models(v1={"shadow": True}), TWO_MODELS[:1]),
    "fitted on classes that the tree lacks: Printer.": (
        policy(DEPARTMENTS | {"Hardware": ["Network"]}, **CALIBRATED),
        [],
    ),
    "classes that are merged: Network, Printer.": (
        policy(
            DEPARTMENTS | {"Hardware": ["Equipment"]},
            aliases={"Network": "Equipment", "Printer": "Equipment"},
            **CALIBRATED,
        ),
        [output("t", VPN_IS_DOWN)],
    ),
    "was not fitted on Fax.": (policy(DEPARTMENTS | {"Office": ["Fax"]}, **CALIBRATED), []),
    "was not fitted on Shop.": (policy(deeper=SPLIT, **CALIBRATED), [output("t", {"Shop": 0.9})]),
}


@pytest.mark.parametrize("words", WARNED)
def test_each_hazard_gives_one_warning(words):
    candidate, recent = WARNED[words]
    [warning] = hazards(candidate, records(recent))
    assert words in str(warning)


def test_a_rename_a_split_and_a_shadow_model_give_no_warning():
    assert not list(
        hazards(policy(RENAMED, SPLIT, **CALIBRATED), records([output("t", VPN_IS_DOWN)]))
    )
    assert not list(hazards(with_models(v1={}, v2={"shadow": True}), records(TWO_MODELS)))


def test_a_certified_budget_outlives_a_rename_but_not_a_move():
    certified = {"budget": {"max_error": 0.02, "confidence": 0.9}}
    before = policy(**certified)

    def warnings(departments):
        after = policy(departments, **certified)
        return list(outdated_budgets(before, after, differences(before, after, PLAN)))

    assert warnings(RENAMED) == []
    [warning] = warnings({"Hardware": LEAVES[:3], "Software": LEAVES[3:]})
    assert "certified for another tree" in str(warning)
