"""The report's rules, without a broker."""

import csv
import random
from datetime import UTC, date
from zoneinfo import ZoneInfo

import pytest
from scipy.stats import CensoredData, ecdf

from taxoroute.console.index import Index
from taxoroute.console.overview.figures import read_figures
from taxoroute.console.overview.ledger_index import LedgerTimes
from taxoroute.console.overview.times import Times
from taxoroute.console.report import waits
from taxoroute.console.report.coverage import Coverage
from taxoroute.console.report.report import Scope, read_report
from taxoroute.console.report.spreadsheet import as_csv
from taxoroute.console.report.waits import Wait, Waits
from taxoroute.console.review import tables
from taxoroute.figures.windows import DAY, HOUR, MINUTE
from taxoroute.ledger.records import LabelEntry, LabelRecord, Move
from taxoroute.policy import Policy
from tests.figures.readers import Overview
from tests.scorer.books import DOCUMENT, LIFETIMES, POLICY, START, fresh_scoring
from tests.support.messages import label, scored

ALWAYS = date(2000, 1, 1), date(2100, 1, 1)


@pytest.mark.parametrize(
    ("settled", "still_open", "median", "p95"),
    [
        (range(1, 101), [], (50, False), (95, False)),
        ([1] * 10, [500] * 12, (500, True), (500, True)),  # Nobody takes the hard ones.
        ([60] * 10, [1] * 100, (60, False), (60, False)),  # A rush has just come.
        ([60] * 10, [1] * 100 + [900], (60, False), (60, True)),
        ([], [7], (7, True), (7, True)),
    ],
)
def test_tickets_that_still_wait_do_not_flatter_the_wait(settled, still_open, median, p95):
    assert Waits(list(settled), still_open).percentiles == [median, p95]


def test_the_estimate_is_scipys():
    chance = random.Random(1)
    settled, still_open = ([chance.randrange(end) for _ in range(301)] for end in (900, 400))
    curve = ecdf(CensoredData(settled, right=still_open)).cdf
    expected = [(curve.quantiles[curve.probabilities >= q][0], False) for q in (0.5, 0.95)]
    assert Waits(settled, still_open).percentiles == expected


def test_a_wait_is_written_in_two_units():
    written = [str(Wait(each, False)) for each in (0, 59_000, 119 * MINUTE, DAY + MINUTE)]
    assert written == ["0 s", "59 s", "1 h 59 min", "1 d"]


def coverage(first, last, now=START, zone=UTC, waits_since=0, **ledger):
    known = LedgerTimes(now, now, first_record=1)._replace(**ledger)
    return Coverage(first, last, Times(zone), now, 30 * DAY, known, waits_since)


def test_a_day_whose_midnight_the_clocks_skip_begins_when_the_last_one_ends():
    days = coverage(date(2024, 9, 7), date(2024, 9, 9), zone=ZoneInfo("America/Santiago")).days()
    assert [(each.end - each.start) / HOUR for each in days] == [24, 23, 24]


@pytest.mark.parametrize(
    ("facts", "caveat", "note"),
    [
        ({}, "beyond the 30 days that tickets count for", "from 05:00"),
        ({"whole_since": START}, "before 4 Oct 00:00 may be incomplete", "may be incomplete"),
        ({"waits_since": START - DAY}, "tickets that came after 3 Oct 00:00", "waits are inc"),
        ({"waits_since": None}, "The waits are left out", ""),
        ({"last_decision": START - DAY}, "No ticket has been decided since 3 Oct", ""),
        ({"last_damage": START}, "is unreadable", ""),
    ],
)
def test_a_range_says_what_it_lacks(facts, caveat, note):
    covered = coverage(*ALWAYS, START + 5 * HOUR, **facts)
    days = covered.days()
    assert caveat in " ".join(covered.caveats())
    assert note in covered.note(days[0])
    assert (len(days), covered.note(days[-1])) == (31, "so far")


@pytest.fixture
def overview(tmp_path):
    with fresh_scoring() as scoring:
        yield Overview(scoring, LIFETIMES, tmp_path)


def report(overview, policy=POLICY, department=None, is_allowed=lambda _: True):
    overview.catch_up()
    ledger = overview.ledger
    queues = Index(overview.path.with_name("queues"), tables.TABLES + waits.TABLES)
    covered = coverage(*ALWAYS, overview.scoring.now, **ledger.extent()._asdict())
    scope = Scope(policy, "default", str, is_allowed, department)
    found = read_report(ledger.index, queues, covered, scope)
    queues.close()
    return found, covered, scope


def test_volume_is_what_was_delivered_and_ends_at_the_horizon(overview):
    rule = {"name": "rule", "when": {"/id": "ruled"}, "to": "Hardware"}
    scoring, policy = overview.scoring, Policy(DOCUMENT | {"overrides": [rule]})
    scoring.now += HOUR
    scoring.send(scored("trial", Web=1), policy=Policy(DOCUMENT | {"shadow": True}))
    scoring.send(scored("a", Web=1), scored("a", "v2", Printer=1), policy=policy)
    scoring.send(scored("ruled", Web=1), scored("a", Web=1), policy=policy)
    scoring.send(label("ruled", "Web"), policy=policy)
    found, *_ = report(overview, policy)
    tickets = {name: each.tickets for name, each in found.departments.items()}
    assert (tickets, found.total.check.error) == ({"Hardware": 1, "Software": 1}, (0, 0))
    scoring.now += 30 * DAY
    assert report(overview, policy)[0].total.tickets == 0


def test_a_ticket_that_no_model_routed_is_moved_out_of_no_department(overview):
    overview.scoring.now += HOUR
    overview.scoring.send(scored("a", "v2", Web=1))
    for leaf in ("Web", "Printer"):
        move = Move(["IT", "Software", "Web"], POLICY.names.find(leaf), None, None)
        entry = LabelEntry("a", leaf, True, (0, 0, 0), move)
        overview.scoring.ledger.append(
            (overview.scoring.now, LabelRecord(POLICY.id, "", 1, [entry]))
        )
    moved = {name: each[:3] for name, each in report(overview)[0].departments.items()}
    assert moved == {"Hardware": (0, 1, 0), "Software": (0, 1, 1)}


def test_the_error_is_the_verdicts_and_the_days_add_up_to_it(overview):
    own = {"name": "own", "when": {"/id": {"prefix": "1-"}}, "budget": {"max_error": 0.3}}
    budget = {"max_error": 0.1, "departments": {"Hardware": 0.2}}
    policy = Policy(DOCUMENT | {"budget": budget, "overrides": [own]})
    scoring, chance, leaves = overview.scoring, random.Random(1), ["Web", "Web", "Web", "Printer"]
    for day in range(5):
        scoring.now += DAY
        ids = [f"{day}-{n}" for n in range(90)]
        scoring.send(*(scored(e, **{chance.choice(leaves): 1}) for e in ids), policy=policy)
        names, sources = [*leaves, "Toaster"], ["audit", "agent"]
        sent = (label(e, chance.choice(names), source=chance.choice(sources)) for e in ids)
        scoring.send(*sent, policy=policy)
    overview.catch_up()
    figures = read_figures(overview.ledger, "default", overview.ledger.periods["7d"], ())
    for path in ((), ("Hardware",), ("Software",)):
        found, *_ = report(overview, policy, *path)
        assert found.total.check == figures.budget(policy, "default").check(figures.counts.at(path))
        by_day = [each.check.error for each in found.days.values()]
        assert tuple(map(sum, zip(*by_day, strict=True))) == found.total.check.error
    limited, *_ = report(overview, policy, is_allowed="Software".__eq__)
    assert list(limited.departments) == ["Software"]
    assert limited.total.tickets == found.total.tickets
    assert limited.total.check.error == found.total.check.error


def test_the_week_is_left_after_seven_days(overview):
    def decided():
        overview.catch_up()
        figures = (read_figures(ledger, "default", each, ()) for each in ledger.periods.values())
        return [each.counts.whole.decided for each in figures]

    scoring, ledger = overview.scoring, overview.ledger
    scoring.send(scored("a", Web=1))
    scoring.now += 7 * DAY - MINUTE
    assert decided() == [0, 0, 1, 1]
    scoring.now += MINUTE
    assert decided() == [0, 0, 0, 1]


def test_names_stay_text_in_a_spreadsheet(overview):
    cells = {"-1": "'-1", "007": "'007", "1-2": "'1-2", "1e5": "'1e5", "a; +b": "a; '+b"}
    cells |= {"@x": "'@x", "1st line": "1st line", 'Sales, "EU"': 'Sales, "EU"'}
    policy = Policy(DOCUMENT | {"taxonomy": {"root": "IT", "edges": {"IT": list(cells)}}})
    lines = as_csv(*report(overview, policy), "All", []).decode("utf-8-sig").splitlines()
    assert [each["Department"] for each in csv.DictReader(lines)][1:] == list(cells.values())
