"""The figures and budgets of overrides, and the ids that a change of share catches."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from taxoroute.cli.views.report import print_report
from taxoroute.figures.keys import CONFUSIONS, FIGURES, NODES
from taxoroute.figures.scorer_status import ScorerWindow
from taxoroute.figures.summary import TotalsSummary
from taxoroute.figures.windows import DAY, MINUTE
from taxoroute.inquiry.mistakes.report import report
from taxoroute.ledger import LedgerError
from taxoroute.policy import Policy
from taxoroute.publishing.override_hazards import naming_hazards
from tests.figures.readers import WHOLE, count, render, scorer_status
from tests.figures.test_agreement import OVERRIDES, evaluated
from tests.scorer.books import DOCUMENT, fresh_scoring
from tests.scorer.test_properties import IDS, LIFETIMES, PAUSES, labels, outputs
from tests.support.messages import label, scored

FRAUD = {"name": "fraud", "when": {"probability": {"Network": 0.2}}, "to": "Network"}
GOLD = {"name": "gold", "when": {"/tier": "gold"}, "budget": {"max_error": 0.3}}
SHALLOW = {"name": "shallow", "when": {"/tier": "gold"}, "max_depth": 1}


def overriding(*overrides, **more):
    return Policy(DOCUMENT | {"overrides": list(overrides)} | more)


def sharing(share, **more):
    return Policy(DOCUMENT | {"models": {"v2": {"share": share}}} | more)


def gold(id_, **scores):
    return scored(id_, **scores) | {"tier": "gold"}


def window_of(scoring):
    return ScorerWindow(scorer_status(scoring.totals()), "24h")


def mistakes(scoring, policy):
    return report(count(scoring, policy=policy), WHOLE, policy, 100)


def test_what_to_decides_is_charged_to_the_override_and_never_to_the_model(scoring):
    policy = overriding(FRAUD)
    scoring.send(scored("a", Network=0.3, Web=0.7), scored("b", Web=1), policy=policy)
    scoring.send(label("a", "Web"), label("b", "Web"), policy=policy)
    scoring.send(label("a", "Web", source="complaint"), policy=policy)
    window, listed = window_of(scoring), mistakes(scoring, policy)
    own, model = window.by_override["fraud"], window.by_model["default"]
    assert (own["count"], own["outcomes"]["wrong_department"], own["complaints"]) == (1, 1, 1)
    assert (model["count"], scoring.outcomes(), model["complaints"]) == (1, {"correct": 1}, 0)
    assert window.ratio("default", "expected_error") == (0, 1)
    assert (scoring.confusions(), scoring.labels()) == ({}, {"matched": 2})
    assert (listed["wrong"], listed["confusions"], listed["complaints"]) == (0, [], [])
    assert listed["by_override"]["fraud"]["wrong"] == 1


def test_figures_follow_an_overrides_name_and_a_removed_one_is_not_judged(scoring):
    budget = {"budget": {"max_error": 0.3}}
    before, after = overriding(FRAUD, GOLD, **budget), overriding(GOLD, FRAUD, **budget)
    scoring.send(*(gold(n, Web=1) for n in range(60)), policy=before)
    scoring.send(*(gold(n, Web=1) for n in range(60, 100)), policy=after)
    scoring.send(*(scored(n, Web=1) for n in range(100, 300)), policy=after)
    scoring.send(*(label(n, "Printer" if n < 50 else "Web") for n in range(300)), policy=after)
    window = window_of(scoring)
    assert {name: each["count"] for name, each in window.by_override.items()} == {"gold": 100}
    assert window.ratio("default", "routed_error") == (50, 300)
    verdict = window.verdict(after)
    assert [each.check.error for each in verdict.findings] == [(0, 200), (50, 100)]
    assert verdict.reasons[0].startswith("In override gold, 50.0% went wrong (50 of 100)")
    assert "30%, broken" in render(after, scoring.totals())
    [finding] = window.verdict(overriding(FRAUD, **budget)).findings
    assert (finding.check.error, finding.check.state) == ((50, 300), "holds")


@pytest.mark.parametrize("now", [[], [SHALLOW | {"name": "gold"}], [GOLD | {"name": "renamed"}]])
def test_no_verdict_holds_while_tickets_are_under_a_budget_that_is_gone(scoring, now):
    budget, other = {"budget": {"max_error": 0.3}}, GOLD | {"name": "other", "when": {"/a": 1}}
    before, after = overriding(GOLD, other, **budget), overriding(*now, other, **budget)
    scoring.send(*(gold(n, Printer=1) for n in range(100)), policy=before)
    scoring.send(*(scored(n, Web=1) for n in range(100, 200)), policy=before)
    scoring.send(*(label(n, "Web") for n in range(200)), policy=before)
    scoring.publish(after)
    assert window_of(scoring).verdict(before).state == "broken"
    for verdict in (
        window_of(scoring).verdict(after).to_data(),
        mistakes(scoring, after)["verdict"],
    ):
        assert verdict["state"] == "unsure"
        assert "that of override gold was removed or renamed" in verdict["reasons"][0]
    [warning] = naming_hazards(before, after)
    assert "figures go by its name" in str(warning)
    assert not list(naming_hazards(before, before))


def test_an_override_that_never_had_a_budget_leaves_the_verdict_alone(scoring):
    policy = overriding(SHALLOW, GOLD | {"when": {"/a": 1}}, budget={"max_error": 0.3})
    scoring.send(*(gold(n, Web=1) for n in range(100)), policy=policy)
    scoring.send(*(label(n, "Web") for n in range(100)), policy=policy)
    assert window_of(scoring).verdict(policy).state == "holds"


def test_an_overrides_totals_do_not_grow_with_the_taxonomy(scoring):
    leaves, kinds = [f"c{n}" for n in range(50)], range(20)
    overrides = [GOLD | {"name": f"o{n}", "when": {"/kind": n}} for n in kinds]
    policy = overriding(*overrides, taxonomy={"root": "All", "edges": {"All": leaves}})
    sent = [scored(f"{n} {leaf}", **{leaf: 1}) | {"kind": n} for n in kinds for leaf in leaves]
    scoring.send(*sent, policy=policy)
    scoring.send(*(label(each["id"], "c0") for each in sent), policy=policy)
    keys = [key for key, _ in scoring.totals() if key.kind in (FIGURES, NODES, CONFUSIONS)]
    by_series = Counter(key.model for key in keys if "(override)" in getattr(key, "model", ""))
    assert len(by_series) == 2 * len(kinds)
    assert max(by_series.values()) < 10


def test_a_record_that_names_an_override_which_its_policy_lacks_is_damaged(scoring):
    scoring.publish(shorter := overriding(FRAUD))
    scoring.send(gold("a", Web=1), policy=overriding(FRAUD, GOLD))
    at, record = scoring.ledger[0]
    with pytest.raises(LedgerError, match="does not fit policy"):
        scoring.aggregator.add(structs.replace(record, policy=shorter.id), at, 1)


POLICIES = [
    overriding(*OVERRIDES),
    overriding(*OVERRIDES[::-1], models={"v2": {"share": 0.5}}),
    overriding(*OVERRIDES[2:4], models={"v2": {"share": 1}}),
    Policy(DOCUMENT),
]
FIELDS = [{"lang": lang, "tier": tier} for lang in ("en", "fr", "la") for tier in ("gold", None)]
fielded = st.builds(dict.__or__, outputs, st.sampled_from(FIELDS))
batches = st.lists(fielded, min_size=1, max_size=4) | st.lists(labels, min_size=1, max_size=4)


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(batches, st.sampled_from(POLICIES), st.sampled_from(PAUSES)),
        min_size=4,
        max_size=14,
    ),
    st.sampled_from(LIFETIMES),
    st.randoms(use_true_random=False),
)
def test_an_id_leaves_every_series_as_it_entered(steps, lifetimes, random):
    with fresh_scoring(lifetimes) as scoring:
        for batch, policy, pause in steps:
            scoring.send(*batch, stamps=[random.randrange(5) for _ in batch], policy=policy)
            scoring.now += pause
            random.choice([scoring.tend, scoring.crash, list])()
        summary = TotalsSummary(scoring.totals())
        decided, scored_ = Counter(), Counter()
        for id_ in IDS:
            state = scoring.replayed(id_, lifetimes).alive_at(scoring.now, lifetimes)
            is_labelled = bool(state.label and state.label.name not in (None, "Toaster"))
            for each in state.decisions:
                judge = scoring.history.judge(each.policy)
                if not judge.is_shadowed(each.model, id_):
                    for position in set(each.overrides or ()) - {0}:
                        decided[judge.overrides[position - 1]] += 1
                        scored_[judge.overrides[position - 1]] += is_labelled
        found = summary.overrides("all").items()
        assert Counter({name: each.decided.total() for name, each in found}) == decided
        assert Counter({name: each.scored.total() for name, each in found}) == scored_
        assert all(min(sums) >= 0 for key, sums in scoring.totals() if key.kind == NODES)
        scoring.wait(3 * DAY)
        assert scoring.totals() == []


@pytest.mark.parametrize(("first", "second"), [("v2", "default"), ("default", "v2")])
@pytest.mark.parametrize("is_live", [True, False])
def test_an_id_between_its_answers_when_the_share_rises_is_counted(scoring, first, second, is_live):
    low, high = (sharing(share, shadow=not is_live) for share in (0.2, 0.6))
    ids = list(map(str, range(100)))
    moved = low.judge.shadowed_if_live("v2", ids) & ~high.judge.shadowed_if_live("v2", ids)
    caught = {id_ for id_, is_moved in zip(ids, moved, strict=True) if is_moved and is_live}
    assert 20 < moved.sum() < 60
    scoring.send(*(scored(id_, first, Web=1) for id_ in ids), policy=low)
    scoring.send(*(scored(id_, second, Web=1) for id_ in ids), policy=high)
    scoring.wait(2 * MINUTE)
    lost, twice = (caught, set()) if first == "v2" else (set(), caught)
    assert [scoring.counts(model=each).decided.total() for each in (first, second)] == [100, 100]
    assert scoring.counts(model=first).unrouted == len(lost)
    assert scoring.counts(model=second).routed_twice == len(twice)
    assert set(mistakes(scoring, high)["unrouted"]["ids"]) == lost
    page = render(high, scoring.totals())
    assert ("reached no topic" in page, "delivered twice" in page) == (bool(lost), bool(twice))

    if lost:
        scoring.send(*(scored(id_, "v2", Web=1) for id_ in lost), policy=high)
        assert scoring.counts(model="v2").unrouted == 0
        assert mistakes(scoring, high)["unrouted"] == {"count": 0, "ids": []}


def test_a_routed_id_is_not_listed_as_unrouted_once_a_shadow_answer_displaces_its_own(scoring):
    scoring.send(scored("a", "v2", Web=1), policy=sharing(1))
    scoring.send(scored("a", "v2", Web=1), policy=sharing(0))
    scoring.wait(2 * MINUTE)
    assert scoring.counts(model="v2").unrouted == 0
    assert mistakes(scoring, sharing(0))["unrouted"]["count"] == 0


@pytest.mark.parametrize(("share", "state"), [(0, "holds"), (0.1, "broken"), (1, "broken")])
def test_evaluate_counts_each_id_once_and_each_model_on_all_its_answers(tmp_path, share, state):
    policy = sharing(share, budget={"max_error": 0.1})
    answers = [scored(n, Web=1) for n in range(200)] + [
        scored(n, "v2", Printer=1) for n in range(200)
    ]
    found = evaluated(tmp_path, policy, answers, [label(n, "Web") for n in range(200)])
    by_v2 = 200 - policy.judge.shadowed("v2", list(map(str, range(200)))).sum()
    assert (found["count"], found["routed_error"]) == (200, by_v2 / 200)
    assert [each["count"] for each in found["by_model"].values()] == [200, 200]
    assert found["verdict"]["state"] == state


def test_a_curve_moves_only_the_thresholds_of_its_own_model_or_override(tmp_path):
    policy = overriding(FRAUD, GOLD | {"thresholds": 0.9})
    answers = [scored(1, Web=0.7, Printer=0.3), gold(2, Web=0.8, Printer=0.2)]
    answers.append(scored(3, Network=0.25, Web=0.75))
    found = evaluated(tmp_path, policy, answers, [label(n, "Web") for n in (1, 2, 3)], "--curve")

    def coverage(figures):
        by_threshold = {point["threshold"]: point["coverage"] for point in figures["curve"]}
        return figures["coverage"], by_threshold[0.6], by_threshold[0.95]

    own = found["by_override"]
    assert coverage(found) == (0.5, 0.5, 0)
    assert (coverage(own["gold"]), coverage(own["fraud"])) == ((0, 1, 0), (1, 1, 1))
    assert (found["expected_error"], own["fraud"]["expected_error"]) == pytest.approx((0.3, 0.75))
    assert sum(each["rows"] for each in found["reliability"]) == 2


def test_the_departments_table_says_how_much_to_decided(tmp_path, capsys):
    answers = [scored(1, Web=1), scored(2, Network=1), scored(3, Network=1)]
    labelled = [label(1, "Web"), label(2, "Network"), label(3, "Network")]
    found = evaluated(tmp_path, overriding(FRAUD), answers, labelled)
    print_report(found, curve=False)
    assert "leave out 2 decisions that an override's `to` made" in capsys.readouterr().out
