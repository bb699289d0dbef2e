"""What the overview says and draws for given counts, without a broker."""

from datetime import UTC
from threading import Event, Thread
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from taxoroute.console.overview import charts, health
from taxoroute.console.overview.changes import PolicyChange, PolicyChanges
from taxoroute.console.overview.figures import NodeFigures
from taxoroute.console.overview.ledger_index import LedgerTimes
from taxoroute.console.overview.requests import Requests
from taxoroute.console.overview.savings import Saving
from taxoroute.console.overview.times import Times
from taxoroute.console.overview.watch import Backlog, Lag, Survey, Unanswered, Unknown
from taxoroute.dashboard.nodes import NodeView
from taxoroute.figures.budgets import ModelBudget
from taxoroute.figures.counts import CountTree, DecisionCounts
from taxoroute.figures.windows import DAY, HOUR, MINUTE, SECOND, distinct_windows
from taxoroute.policy import Policy
from taxoroute.settings import Settings
from tests.router.samples import POLICY

NOW = 20_000 * DAY + 30 * MINUTE
A_DAY = distinct_windows(30 * DAY)["24h"]
SETTINGS = Settings()
OUTPUTS, LABELS, LEDGER = (f"taxoroute.{name}" for name in ("model-outputs", "labels", "ledger"))


def labelled(wrong, labels):
    return DecisionCounts({2: labels, "correct": labels - wrong, "wrong_within": wrong})


def drawn(points, changes=(), savings=(), step=A_DAY.step):
    counts = CountTree((("Hardware",), *each) for own in points.values() for each in own.items())
    figures = NodeFigures(NOW - DAY, counts, points, points, [], {}, {}, {}, {}, CountTree(), {})
    figures = figures._replace(savings=dict(savings))
    policy = Policy(POLICY | {"budget": {"max_error": 0.05}})
    node = NodeView(policy.tree, ModelBudget(policy, "default"), counts)
    return charts.draw(figures, step, node, changes, Times(UTC), NOW)


def test_a_chart_breaks_off_without_labels_and_two_labels_set_no_scale():
    hour = NOW // HOUR
    found = drawn(
        {hour - 3: labelled(10, 500), hour - 1: labelled(1, 2), hour + 9: labelled(0, 200)}
    )
    assert found.error.top == 0.1
    assert [dot[1:] for dot in found.error.dots] == [
        (80, False, False),
        (0, True, True),
        (100, False, False),
    ]
    assert (found.error.path.count("M"), found.error.budget) == (2, 50)
    assert sum(each.check.error.denominator for each in found.points) == 702


def test_a_trial_of_a_minute_fills_the_chart_hours_later():
    start = (NOW - 3 * HOUR) // SECOND
    found = drawn({start + n: labelled(1, 9) for n in range(60)}, step=SECOND)
    assert (len(found.points), len(found.error.dots), found.ends) == (60, 60, "3 Oct 21:31:00")


def test_triage_without_learning_replaces_only_what_a_calibration_decided():
    hour = NOW // HOUR
    counts = [{0: 30, 2: 70}, {0: 20, 2: 80}, {0: 2}]
    points = {hour - 2 + at: DecisionCounts(each) for at, each in enumerate(counts)}
    found = drawn(points, savings={hour - 1: Saving(50, 5, 4, 15)})
    assert [each.triage_alone for each in found.points[-3:]] == [None, 0.3, None]
    assert found.triage.top == 0.3
    assert [dot[2:] for dot in found.triage.dots] == [(False, False), (False, False), (True, True)]


def test_thousands_of_moves_are_all_counted_and_draw_few_marks():
    moves = [PolicyChange(NOW - 4 * SECOND * n, True, "tuner", "") for n in range(20_000)]
    changes = [PolicyChange(NOW - DAY + 1, False, "", ""), *moves]
    assert not drawn({NOW // HOUR: labelled(0, 1)}, changes).changes  # It came before any ticket.
    found = drawn({(NOW - DAY) // HOUR: labelled(0, 1)}, changes)
    assert sum(each.moves for each in found.points) == 20_000
    assert found.points[0][0::4] == ("3 Oct 00:30 to 01:00", 1)
    assert found.changes == [2]
    assert 300 < len(found.moves) <= 401


def test_only_versions_that_took_effect_within_the_horizon_are_changes():
    def version(at, **own):
        usual = {"by_tuner": False, "author": "", "note": "", "echo": False, "is_accepted": True}
        return SimpleNamespace(timestamp=at, document=dict, **usual | own)

    versions = [version(1), version(NOW - 3, is_accepted=False), version(NOW - 2, echo=True)]
    versions += [version(NOW - 1, by_tuner=True)] * 25
    changes = PolicyChanges(SimpleNamespace(versions=versions, before=lambda _: None), DAY)
    assert [changes.read_on(NOW) for _ in range(3)] == [False, False, True]
    assert changes.since(0) == [PolicyChange(NOW - 1, True, "", "")] * 25
    changes.read_on(NOW + DAY)
    assert changes.since(0) == []


def test_the_periods_are_the_scorers_windows_and_a_week_within_the_horizon():
    def titles(horizon):
        return [(p.title, p.step) for p in distinct_windows(horizon).values()]

    hour, day = ("last hour", MINUTE), ("last 24 hours", HOUR)
    assert titles(30 * DAY) == [hour, day, ("last 7 days", 6 * HOUR), ("last 30 days", DAY)]
    assert titles(36 * HOUR) == [hour, day, ("last 36 hours", HOUR)]
    assert titles(365 * DAY)[-1] == ("last 365 days", 7 * DAY)
    assert titles(90 * SECOND) == [("last 90 seconds", 10 * SECOND)]
    assert (
        Times(ZoneInfo("Asia/Kolkata")).between(NOW - DAY, NOW, DAY) == "3 Oct 06:00 to 4 Oct 06:00"
    )


def test_a_time_that_no_calendar_has_breaks_no_page():
    assert all(map(Times(UTC).moment, (-1, 2**62)))


def test_a_busy_topic_is_not_late_and_one_stuck_partition_is():
    lag, firsts = Lag(), {0: 0, 1: 0}
    for second in range(0, 200, 10):
        busy = lag.observe(second, firsts, {0: second + 5, 1: 0}, {0: second})
    assert busy == Backlog(5)
    assert lag.observe(200, firsts, {0: 900, 1: 1}, {0: 200}) == Backlog(701)
    assert lag.observe(260, firsts, {0: 900, 1: 1}, {0: 300, 1: 1}) == Backlog(600, 60)
    assert lag.observe(270, firsts, {0: 900, 1: 2}, {0: 900, 1: 1}) == Backlog(1)
    assert lag.observe(330, firsts, {0: 950, 1: 2}, {0: 950, 1: 1}) == Backlog(1, 60, True)
    assert lag.observe(340, {0: 0, 1: 2}, {0: 950, 1: 2}, {0: 950, 1: 1}) == Backlog(lost=1)
    gone_on = {0: 0, 1: 2}, {0: 950, 1: 2}, {0: 950, 1: 2}
    assert [lag.observe(now, *gone_on).lost for now in (350, 100_000)] == [1, 0]


def worst(survey):
    return health.worst_first(health.check_workers(survey, SETTINGS, 1000))[0][:2]


@pytest.mark.parametrize(
    ("members", "backlogs", "level", "finding"),
    [
        ({}, {}, "good", "Running: 2 routers and 1 scorer."),
        ({"router": 0}, {}, "bad", "No router is running."),
        ({"tuner": 0}, {}, "warn", "No tuner is running."),
        (
            {"scorer": Unknown("")},
            {},
            "unknown",
            "The console cannot see whether scorers are running.",
        ),
        (
            {},
            {OUTPUTS: Unknown("")},
            "unknown",
            "The console cannot see whether tickets are waiting.",
        ),
        ({}, {OUTPUTS: Backlog(9, 60)}, "warn", "Tickets are delayed."),
        ({}, {OUTPUTS: Backlog(9, 60, True)}, "bad", "Tickets are stuck."),
        ({}, {LABELS: Backlog(9, 60, True)}, "bad", "Labels are stuck."),
        ({}, {OUTPUTS: Backlog(lost=3)}, "bad", "Tickets were lost."),
        ({}, {LEDGER: Backlog(9, 200)}, "warn", "The scorers are at least 3 minutes behind."),
    ],
)
def test_the_worst_finding_about_the_workers_comes_first(members, backlogs, level, finding):
    survey = Survey(1000, {"router": 2, "scorer": 1} | members, {OUTPUTS: Backlog()} | backlogs, [])
    assert worst(survey) == (level, finding)


def test_routing_is_not_called_healthy_on_old_or_missing_answers():
    old = Survey(0, {"router": 1}, {OUTPUTS: Backlog()}, [])
    assert [worst(each)[0] for each in (None, Unknown(""), old)] == ["unknown", "bad", "warn"]

    def ledger_level(last_decision, is_current=True):
        facts = health.LedgerFacts(LedgerTimes(NOW, last_decision), {}, {}, [])
        return next(health.check_ledger(facts, A_DAY, NOW, is_current=is_current)).level

    assert [ledger_level(at) for at in (NOW, NOW - 2 * HOUR, 0)] == ["good", "warn", "unknown"]
    assert ledger_level(NOW, is_current=False) == "unknown"


def test_only_a_lasting_blind_spot_is_called_no_problem():
    def headline(routers):
        survey = Survey(1000, {"router": routers}, {OUTPUTS: Backlog()}, []) if routers else None
        return health.headline(health.worst_first(health.check_workers(survey, SETTINGS, 1000)))

    assert headline(Unknown("it lacks a right")) == "No problem that the console can see"
    for lapse in (Unanswered("timed out"), None):
        assert headline(lapse) == "The console cannot tell how routing is doing"


def test_the_index_waits_for_a_request_but_not_for_ever(monkeypatch):
    requests, answered = Requests(), Event()
    requests.begin()
    requests.give_way()  # It returns, though the request goes on.
    monkeypatch.setattr("taxoroute.console.overview.requests._YIELD_SECONDS", 60)
    requests = Requests()
    requests.begin()
    seen = []
    index = Thread(target=lambda: (requests.give_way(), seen.append(answered.is_set())))
    index.start()
    index.join(0.05)
    answered.set()
    requests.end()
    index.join()
    assert seen == [True]
