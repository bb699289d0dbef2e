"""The overview's figures of overrides and of a model on trial, without a broker."""

import random as seeded
from collections import Counter

import numpy as np
import pytest

from taxoroute.console.overview.comparison import compare_models, compare_shares
from taxoroute.console.overview.figures import read_figures
from taxoroute.console.overview.overrides import BY_RULE, override_figures, within
from taxoroute.console.overview.totals import Totals
from taxoroute.evaluation import Ratio
from taxoroute.figures.summary import TotalsSummary
from taxoroute.figures.windows import DAY, HOUR, MINUTE
from taxoroute.messages import Rank
from taxoroute.policy import Policy
from tests.figures.readers import Overview
from tests.figures.test_agreement import OVERRIDES, random_traffic, with_fields
from tests.scorer.books import DOCUMENT, LIFETIMES, fresh_scoring
from tests.support.messages import label, scored

UNSURE = {"Network": 0.5, "Web": 0.5}
RULED = {"lang": "la", "probabilities": {"Network": 1}}


@pytest.fixture
def overview(tmp_path):
    with fresh_scoring() as scoring:
        yield Overview(scoring, LIFETIMES, tmp_path)


def totals(overview, period="all"):
    overview.catch_up()
    return Totals(overview.ledger.index, overview.ledger.periods[period])


def test_each_override_has_the_scorers_figures_and_all_tickets_add_up(overview):
    random, scoring = seeded.Random(3), overview.scoring
    policy = Policy(DOCUMENT | {"overrides": OVERRIDES, "budget": {"max_error": 0.1}})
    outputs, labels = random_traffic(random)
    once = {each["id"]: with_fields(random, each) | {"model": "default"} for each in outputs}
    scoring.send(*once.values(), policy=policy)
    scoring.send(*(label(each["id"], each["label"]) for each in labels), policy=policy)
    counted, summary = totals(overview), TotalsSummary(scoring.totals())
    counts = counted.overrides()
    found = override_figures(policy, counts, counted.departments())
    assert [each.name for each in found] == policy.judge.overrides
    for each in found:
        ratios = summary.overrides("all")[each.name].ratios()
        assert each.coverage == ratios["coverage"]
        known = [part - each.check.unknown_labels for part in each.check.error]
        assert Ratio(*known) == ratios["routed_error"]
    assert [each.name for each in found if each.budget] == ["gold", "silver"]

    figures = read_figures(overview.ledger, "default", overview.ledger.periods["all"], ())
    assert 0 < counts[BY_RULE].whole.decided == len(once) - figures.counts.whole.decided
    assert figures.budget(policy, "default").is_rest
    assert counted.models() == ["default"]
    torn, german = counts["(override) torn"], counts["(override) shallow"]
    assert (within(torn, "Hardware".__eq__).whole, within(torn, "Software".__eq__).whole) == (
        torn.whole,
        {},
    )
    assert 0 < within(german, "Software".__eq__).whole.decided < german.whole.routed


def test_models_are_compared_on_the_ids_that_both_answered(overview):
    rule = {"name": "rule", "when": {"/lang": "la"}, "to": "Web"}
    policy = Policy(DOCUMENT | {"models": {"v2": {"share": 0.5}}, "overrides": [rule]})

    def send(*messages):
        overview.scoring.send(*messages, policy=policy)
        overview.catch_up()

    def compared(period="all"):
        [found] = compare_models(policy, totals(overview, period).pairs())
        assert (found.trial, found.other, found.share) == ("v2", "default", 0.5)
        return found

    assert compared().ids == 0
    send(scored("same", Web=1), scored("near", Web=1), scored("far", Web=1), scored("lone", Web=1))
    send(scored("unsure", **UNSURE), *(scored("ruled", m) | RULED for m in ("default", "v2")))
    send(label("far", "Network"), label("lone", "Web"), label("ruled", "Web"))
    send(scored("same", "v2", Web=1), scored("near", "v2", Database=1), scored("far", "v2", Web=1))
    send(scored("unsure", "v2", Web=1), scored("far", "v2", Network=1))
    send(
        label("near", "Database"), label("unsure", "Toaster"), label("same", "Printer", source="x")
    )
    send(label("near", "Web"))
    found = compared()
    assert (found.ids, found.agreeing("place"), found.agreeing("none")) == (4, (1, 4), (2, 4))
    assert (found.triage[:2], found.error[:2]) == (((0, 4), (1, 4)), ((3, 4), (2, 3)))
    assert (found.rank, found.labels, found.has_few_labels) == (Rank.SAW_ROUTE, 4, True)

    send(label("same", None, source="x"))
    found = compared()
    assert (found.rank, found.labels, found.error[:2]) == (Rank.TRUSTED, 3, ((2, 3), (1, 2)))
    overview.scoring.wait(2 * HOUR)
    send(label("same", "Web"))
    assert (compared("1h").ids, compared("1h").labels, compared().labels) == (0, 1, 4)
    overview.scoring.wait(30 * DAY)
    assert (totals(overview).pairs(), overview.rows()) == ({}, 0)


def test_the_range_of_a_paired_difference_holds_the_truth_19_times_in_20():
    right, wrong, triaged = Ratio(0, 1), Ratio(1, 1), Ratio(0, 0)
    kinds = {
        (right, right): 0.7,
        (wrong, wrong): 0.06,
        (right, wrong): 0.03,
        (wrong, right): 0.02,
        (right, triaged): 0.1,
        (wrong, triaged): 0.04,
        (triaged, wrong): 0.05,
    }
    truth = 0.12 / 0.95 - 0.14 / 0.86
    samples = np.random.default_rng(1).multinomial(400, list(kinds.values()), 600).tolist()
    ranges = [compare_shares(dict(zip(kinds, each, strict=True))).likely for each in samples]
    assert 0.93 < np.mean([low < truth < high for low, high in ranges]) < 0.98
    alike = compare_shares(Counter({(right, right): 95, (wrong, wrong): 5}))
    assert (alike.finding, alike.likely[1] > 0.02) == ("unclear", True)


def test_the_ids_that_got_only_shadow_answers_are_those_that_are_counted(overview):
    scoring, ledger = overview.scoring, overview.ledger
    scoring.send(scored("lost", "v2", Web=1), scored("late", "v2", Web=1))
    scoring.wait(2 * MINUTE)
    scoring.send(scored("late", Web=1), scored("recent", "v2", Web=1))
    overview.catch_up()
    assert [each[:2] for each in ledger.unrouted(ledger.periods["1h"], 10)] == [("lost", "v2")]
    assert totals(overview, "1h").unrouted() == {"v2": 1}
    scoring.wait(HOUR - MINUTE)
    overview.catch_up()
    assert [each.id for each in ledger.unrouted(ledger.periods["1h"], 10)] == ["recent"]
    assert totals(overview).unrouted() == {"v2": 2}
