import re
import time
from datetime import timedelta

import pytest

from taxoroute.inquiry.doctor import Level
from taxoroute.inquiry.doctor.audit import Supply, judge_supply
from taxoroute.messages.ids import audited
from taxoroute.policy.budgets import BudgetGroup
from tests.doctor.patient import POLICY, install, output, section

TITLE = "Holding the budget"
HELD = POLICY | {"audit_rate": 0.1, "budget": {"max_error": 0.05, "hold": True}}
MONTH = timedelta(days=30)
ONE = [BudgetGroup("(all)", [1, 2], 0.05)]
TWO = [BudgetGroup("Security", [1], 0.01), BudgetGroup("(rest)", [2], 0.05)]


def judged(supply, groups=ONE, shares=(0.9,)):
    return list(judge_supply(supply, groups, list(shares), "so far"))


@pytest.mark.parametrize(
    ("supply", "level"),
    [
        (Supply(100_000, 0.001, 1, MONTH), Level.PROBLEM),
        (Supply(100_000, 0.01, 1, MONTH), Level.WARNING),
        (Supply(100_000, 0.1, 0.01, MONTH), Level.PROBLEM),
        (Supply(3600, 0.5, 0.5, MONTH), Level.WARNING),
        (Supply(1000, 1, 1, MONTH), Level.WARNING),
    ],
)
def test_following_the_remedy_yields_enough_labels(supply, level):
    [finding] = judged(supply)
    assert finding.level == level
    supply = supply._replace(labelled=1)
    if rate := re.search(r"audit_rate: ([\d.]+)", finding.remedy):
        supply = supply._replace(audit_rate=float(rate[1]))
    if days := re.search(r"to (\d+)d", finding.remedy):
        supply = supply._replace(outputs=supply.outputs * int(days[1]) / 30)
    assert [each.level for each in judged(supply)] == [Level.OK]


def test_a_small_department_is_named_and_a_higher_rate_is_advised_only_where_it_helps():
    _, short = judged(Supply(100_000, 0.02, 1, MONTH), TWO, (0.05, 0.9))
    assert "budget of Security, so it can be over unseen" in short.text
    assert re.search(r"`audit_rate: 0.05[56]`", short.remedy)
    assert len(judged(Supply(100_000, 0.055, 1, MONTH), TWO, (0.05, 0.9))) == 1

    enough, rare = judged(Supply(10**6, 1, 1, MONTH), TWO, (0.001, 0.9))
    assert (enough.level, rare.level) == (Level.OK, Level.WARNING)
    assert rare.text.startswith("at any audit rate")
    assert "audit_rate" not in rare.remedy


def test_the_yield_comes_from_the_real_rates_of_outputs_and_audit_labels(system):
    install(system, HELD)
    assert "skipped: model-outputs has not flowed for long enough" in section(system, TITLE)

    ids = [str(number) for number in range(1000)]
    marked = dict(zip(ids, audited(ids, 0.1), strict=True))
    audits = [id_ for id_ in ids if marked[id_]]
    labels = [{"id": id_, "label": "Network"} for id_ in ids if not marked[id_]]
    labels += [{"id": id_, "label": "Network"} for id_ in audits[:10]]
    labels += [{"id": id_, "label": "Printer", "source": "complaint"} for id_ in audits[10:]]
    then = int((time.time() - 3 * 86_400) * 1000)
    system.produce("model-outputs", map(output, ids), timestamp=then)
    system.produce("labels", labels, timestamp=then)

    report = section(system, TITLE)
    assert "warning: no tuner is running" in report
    assert re.search("problem: about 100 audit labels come in 30 days .* last 3 days", report)
    assert "set `audit_rate: 0.39`" in report
    assert re.search("a doubling of the error would not show -> `audit_rate: 0.2", report)

    raised = system.policy_file(HELD | {"audit_rate": 0.39})
    tried = system.cli("doctor", "--policy", raised, status=None).stdout
    assert re.search("ok +about 3,900 audit labels .* if every audited output is labelled", tried)
    assert re.search(
        r"130 audit labels a day, a doubling .* take (48 h|2 days) .*; `audit_rate: 0", tried
    )

    # A second topic with the same ids doubles the outputs, and leaves the labelled share as it is.
    system.create_topic("copies")
    system.produce("copies", map(output, ids), timestamp=then)
    both = f"{system.topic('model-outputs')},{system.topic('copies')}"
    assert "about 200 audit labels" in section(system, TITLE, outputs_topic=both)


def test_only_a_policy_with_hold_gets_the_check_and_it_needs_an_audit_rate(system):
    install(system, HELD | {"budget": {"max_error": 0.05}})
    assert TITLE not in system.cli("doctor").stdout

    unaudited = system.policy_file(HELD | {"audit_rate": 0})
    report = system.cli("doctor", "--policy", unaudited, status=1).stdout
    assert re.search("problem +`audit_rate` is 0", report)
    assert "tuners cannot be seen until" in report
    assert "no tuner is running" not in report


def test_an_overrides_budget_has_its_own_labels_and_the_model_only_the_rest(system):
    overrides = [
        {"name": "gold", "when": {"/id": {"below": 100}}, "budget": {"max_error": 0.01}},
        {"name": "fixed", "when": {"/id": {"at_least": 600}}, "to": "Software"},
    ]
    install(system, HELD | {"overrides": overrides})
    then = int((time.time() - 3 * 86_400) * 1000)
    system.produce("model-outputs", map(output, range(1000)), timestamp=then)
    report = section(system, TITLE)
    assert "warning: about 500 audit labels" in report
    assert "problem: override gold: about 100 audit labels" in report
