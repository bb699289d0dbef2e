"""Labels that name no class are mistakes for the verdict, and for no released figure."""

from taxoroute.figures.scorer_status import ScorerWindow
from taxoroute.policy import Policy
from tests.figures.readers import render, scorer_status
from tests.scorer.books import DOCUMENT, fresh_scoring
from tests.support.messages import label, scored

BEFORE = DOCUMENT | {"budget": {"max_error": 0.05}}
EDGES = DOCUMENT["taxonomy"]["edges"] | {"Hardware": ["Network", "Printer", "Scanner", "Fax"]}
AFTER = BEFORE | {"taxonomy": {"root": "IT", "edges": EDGES}}
TRUTHS = ["Web"] * 180 + ["Fax"] * 5 + ["Scanner"] * 15


def window(scoring):
    return ScorerWindow(scorer_status(scoring.totals()), "24h")


def send_labelled(scoring, truths, policy):
    scoring.send(*(scored(n, Web=1) for n in range(len(truths))), policy=policy)
    scoring.send(*(label(n, name) for n, name in enumerate(truths)), policy=policy)


def test_they_break_the_budget_also_once_the_classes_are_added_and_a_shadow_answers():
    before, after = Policy(BEFORE), Policy(AFTER)
    with fresh_scoring() as scoring:
        send_labelled(scoring, TRUTHS, before)
        verdict = window(scoring).verdict(before).to_data()
        assert verdict == {
            "state": "broken",
            "reasons": [
                "In all, 10.0% went wrong (20 of 200), and the budget allows 5%. "
                "That is by blind and trusted labels, and 20 of them named no class.",
                "Labels that name no class, such as 'Scanner', 'Fax', count as mistakes. "
                "Give each a new node or an alias, or list it in `out_of_scope`.",
            ],
        }
        assert window(scoring).ratio("default", "routed_error") == (0, 180)
        assert '<span class="value">10.0%</span> went wrong' in render(before, scoring.totals())

        answers = (scored(n, "v2", **{name: 1}) for n, name in enumerate(TRUTHS))
        scoring.send(*answers, policy=after)
        assert window(scoring).verdict(after).to_data() == verdict
        assert window(scoring).verdict(after, ["v2"]).state == "holds"

        scoring.send(*(label(n, name) for n, name in enumerate(TRUTHS)), policy=after)
        assert "(20 of 200)" in window(scoring).verdict(after).reasons[0]


def test_the_commonest_is_named_among_any_amount_of_free_text():
    policy, notes = Policy(BEFORE), [f"A note on ticket {n} " * 9 for n in range(2100)]
    with fresh_scoring() as scoring:
        send_labelled(scoring, [*notes, "Scanner", "Scanner"], policy)
        assert len(scoring.totals()) < 2100
        assert window(scoring).verdict(policy).unknown_names[0] == "Scanner"
