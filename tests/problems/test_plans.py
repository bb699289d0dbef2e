"""What planning warns of and refuses, as a browser shows it."""

import pytest

from taxoroute.calibration.temperature import Temperature
from taxoroute.console.details import explanation
from taxoroute.console.problems import for_browser
from taxoroute.errors import PolicyError
from taxoroute.kafka.topics import planned_topics
from taxoroute.messages import Records
from taxoroute.publishing.hazards import hazards
from tests.changes.help_desk import SETTINGS, VPN_IS_DOWN, policy
from tests.problems.words import browser_words
from tests.support.messages import output, records

TWO_MODELS = records([output("t", VPN_IS_DOWN, model="v1"), output("t", VPN_IS_DOWN, model="v2")])
FITTED = Temperature.fit([[0.6, 0.4]] * 4, ["OS"] * 3 + ["Web"], ["OS", "Web"]).to_data()
BY_MODEL = {"input": {"model": "/model"}}


@pytest.mark.parametrize(
    ("keys", "recent", "remedy"),
    [
        (
            {},
            records([output("t", {"Fax": 0.5, "OS": 0.5})]),
            "to triage. Add each as a category",
        ),
        ({}, records([output("t", {"Fax": 1})]), "is known. Add each as a category"),
        ({}, Records([b"Obj\1"], [None], [None]), "(unsupported format). Tell whoever runs"),
        (BY_MODEL | {"models": {"v1": {"shadow": True}}}, TWO_MODELS, "taxoroute to declare them"),
        (BY_MODEL | {"models": {"v1": {}, "v2": {}}}, TWO_MODELS, "make all but one shadow"),
        ({"calibration": FITTED}, records([]), "taxoroute to tune the policy again"),
    ],
)
def test_a_hazard_has_a_remedy_for_a_browser(keys, recent, remedy):
    assert remedy in " ".join(map(browser_words, hazards(policy(**keys), recent)))


def test_a_warning_about_broken_messages_is_addressed_to_whoever_can_mend_them():
    [hazard] = hazards(policy(), records([output("t", {"OS": 0.9, "Web": 0.9})] * 2))
    assert explanation(for_browser(hazard)).details == (
        "2 recent tickets could not be routed (sum too large). "
        f"Whoever runs taxoroute will want this example: {str(hazard).partition('such as: ')[2]}."
    )


def test_a_setting_is_named_by_its_variable_alone_in_a_browser():
    with pytest.raises(PolicyError, match=r"set --audit-topic \(TAXOROUTE_AUDIT_TOPIC\)") as caught:
        planned_topics(SETTINGS, policy(routes={"Web": SETTINGS.audit_topic}))
    assert browser_words(caught.value).endswith("or have someone set TAXOROUTE_AUDIT_TOPIC.")
