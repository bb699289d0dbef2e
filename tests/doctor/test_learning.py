"""Where `doctor` points to `learn`, and what it says once that is on."""

import time

import pytest

from taxoroute.evaluation import Ratio
from taxoroute.inquiry.prospects import may_gain_by_learning
from taxoroute.messages.ids import audited
from taxoroute.policy import Policy
from tests.doctor.patient import POLICY, install, output, section
from tests.support.messages import label

BUDGET = {"max_error": 0.05, "hold": True}
HELD = POLICY | {"audit_rate": 0.5, "budget": BUDGET}
LEARNING = HELD | {"budget": BUDGET | {"learn": True}}
IDS = [str(number) for number in range(400)]
SAMPLED = dict(zip(IDS, audited(IDS, 0.5), strict=True))


def wide(leaves):
    return {"taxonomy": {"root": "IT", "paths": [f"All > leaf {n}" for n in range(leaves)]}}


def unsure(id_):
    return output(id_, Network=0.5, Software=0.5)


@pytest.mark.parametrize(
    ("document", "triage", "labels", "may_gain"),
    [
        (HELD, (200, 1000), 1000, True),
        (HELD, (20, 1000), 1000, False),
        (HELD, (20, 100), 1000, False),
        (HELD, (200, 1000), 500, False),
        (HELD | wide(500), (200, 1000), 1000, False),
        (HELD | wide(1001), (200, 1000), 10**6, False),
        (HELD | {"budget": {"max_error": 0.05}}, (200, 1000), 1000, False),
        (HELD | {"max_depth": 0}, (1000, 1000), 1000, False),
        (LEARNING, (200, 1000), 1000, False),
    ],
)
def test_learning_is_suggested_only_where_it_could_help(document, triage, labels, may_gain):
    assert may_gain_by_learning(Policy(document), "default", Ratio(*triage), labels) == may_gain


def test_it_points_to_learn_once_audit_labels_are_seen_to_arrive(system):
    install(system, HELD)
    then = int((time.time() - 3 * 86_400) * 1000)
    outputs = [*map(unsure, IDS[:100]), *map(output, IDS[100:])]
    system.produce("model-outputs", outputs, timestamp=then)
    assert "learn" not in section(system, "Holding the budget")
    system.produce("labels", [label(id_, "Network") for id_ in IDS], timestamp=then)
    report = section(system, "Holding the budget")
    assert "ok: 25.0% of the outputs go to triage, which `learn` may shrink" in report
    assert "taxoroute backtest --from-kafka" in report


def test_under_learn_it_names_what_is_missing_until_nothing_is(system):
    named = LEARNING | {"input": {"model": "/model"}}
    install(system, named)
    system.produce("model-outputs", [unsure(id_) | {"model": "v7"} for id_ in IDS])
    assert "problem: nothing is learned for v7, which the policy does not" in section(
        system, "Learning"
    )

    system.produce("config", [named | {"models": {"v7": {}}}])
    report = section(system, "Learning")
    assert "warning: there is no audit label at all" in report
    assert "warning: there is no triage answer at all" in report

    system.produce("labels", [label(id_, "Network", source="audit") for id_ in IDS if SAMPLED[id_]])
    report = section(system, "Learning")
    assert ("no audit label" in report, "no triage answer" in report) == (False, True)

    # A help desk's own label is an answer only for a ticket that was in triage.
    routed, triaged, *_ = (id_ for id_ in IDS if not SAMPLED[id_])
    system.produce("model-outputs", [output(routed) | {"model": "v7"}])
    system.produce("labels", [label(routed, "Network", source="agent")])
    assert "warning: there is no triage answer" in section(system, "Learning")
    system.produce("labels", [label(triaged, "Network", source="agent")])
    assert section(system, "Learning").startswith("ok: ")
    assert "warning" not in section(system, "Learning")
