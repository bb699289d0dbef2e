"""States that are slow to bring about in a worker, drawn from the scorer's own summary."""

import re
import shlex
from html import unescape
from urllib.parse import parse_qsl

import pytest

from taxoroute.evaluation import Outcome, Truth, judge
from taxoroute.figures import keys
from taxoroute.figures.confusions import Confusion, Confusions
from taxoroute.policy import Policy
from tests.figures.readers import render

SMALL = {
    "taxonomy": {"root": "IT", "paths": ["Hardware > Network", "Hardware > Printer", "Software"]},
    "thresholds": 0.6,
}


def scored(policy, node, label, count, model="default"):
    """The scorer's totals for `count` decisions at a node, each with this label."""
    tree, place = policy.tree, policy.names.find(node)
    path, depth = tuple(tree.path(place)), int(tree.depth[place])
    verdict = judge(tree, place, Truth(policy.names.find(label)))
    found = [
        keys.DecidedKey(model, "", depth, bool(tree.is_leaf[place])),
        keys.ScoredKey(model, "", depth, verdict),
        keys.NodeKey(model, path, None),
        keys.NodeKey(model, path, Outcome(verdict.outcome)),
    ]
    return [(key, [0, count, count]) for key in found]


def words(html):
    return " ".join(re.sub("<[^>]*>", " ", html.partition("<main>")[2]).split())


def test_it_says_which_share_of_the_ledger_it_speaks_for():
    text = words(render(Policy(SMALL), ready=(True, True, False), of=6))
    assert "From 2 of 6 ledger partitions; 1 more catching up; the rest are not" in text
    assert "Wrong decisions, last 24 hours: 0, in only 2 of 6 ledger partitions" in text


@pytest.mark.parametrize(
    ("right", "wrong", "headline"),
    [
        (190, 10, "✓ The budget holds"),
        (189, 11, "✕ The budget is broken"),
        (5, 5, "? Too few labels to tell"),
    ],
)
def test_the_error_is_held_against_the_budget_once_there_are_enough_labels(right, wrong, headline):
    policy = Policy(SMALL | {"budget": {"max_error": 0.05}})
    totals = scored(policy, "Network", "Network", right)
    totals += scored(policy, "Network", "Printer", wrong)
    share = f"{wrong / (right + wrong):.1%}"
    said = f"{headline} {share} went wrong in all, and the budget allows 5%"
    assert said in words(render(policy, totals))


@pytest.mark.parametrize(("own", "allowed"), [(0.15, "10%"), (0.01, "3%")])
def test_the_total_error_is_shown_against_all_the_departments_budgets(own, allowed):
    policy = Policy(SMALL | {"budget": {"max_error": 0.05, "departments": {"Hardware": own}}})
    totals = scored(policy, "Network", "Network", 88) + scored(policy, "Network", "Printer", 12)
    totals += scored(policy, "Software", "Software", 100)
    said = f"6.0% went wrong in all, and the budget allows {allowed}"
    assert said in words(render(policy, totals))


@pytest.mark.parametrize("query", [{}, {"node": "Software"}, {"model": "v2"}])
def test_nothing_is_green_while_one_departments_budget_is_broken(query):
    budget = {"max_error": 0.05, "departments": {"Hardware": 0.01}}
    policy = Policy(SMALL | {"budget": budget, "models": {"v2": {}}})
    totals = scored(policy, "Network", "Network", 98) + scored(policy, "Network", "Printer", 2)
    for model in policy.models:
        totals += scored(policy, "Software", "Software", 900, model)
    html = render(policy, totals, **query)
    assert "The budget is broken in Hardware of model default" in words(html)
    assert "2.0% went wrong (2 of 100), and the budget allows 1%." in words(html)
    assert "budget broken" in words(html).partition("Policy")[0]
    assert not re.search(r'class="[^"]*good', html.partition('id="scope"')[2])


def test_a_worker_with_some_of_the_partitions_does_not_say_that_the_budget_holds():
    policy = Policy(SMALL | {"budget": {"max_error": 0.05}})
    text = words(render(policy, scored(policy, "Network", "Network", 500), of=2))
    assert "not known to hold This worker has counted 1 of 2 ledger partitions" in text
    text = words(render(policy, scored(policy, "Network", "Printer", 500), of=2))
    assert "The budget is broken" in text


def test_a_department_budget_counts_only_wrong_departments():
    policy = Policy(SMALL | {"budget": {"max_error": 0.05, "error": "department"}})
    totals = scored(policy, "Network", "Printer", 99) + scored(policy, "Network", "Software", 1)
    text = words(render(policy, totals + scored(policy, "IT", "Software", 100)))
    assert "Routed error 100.0%" in text
    assert "The budget holds 1.0% went wrong in all" in text
    assert "1 was in the wrong department" in text
    assert "IT 200 100 1 1.0% of 100 – taxoroute.triage" in text
    assert "Wrong decisions, last 24 hours: 100" in text
    assert "Confusions within a department are listed too" in text


def test_each_model_and_window_has_its_own_figures():
    policy = Policy(SMALL | {"models": {"v2": {"thresholds": 0.9, "shadow": True}}})
    totals = scored(policy, "Network", "Network", 4) + scored(policy, "Network", "Printer", 9, "v2")
    assert "4 of 4 correct" in words(render(policy, totals, model="gone", window="1y", node="?"))
    assert "Accuracy waiting for labels" in words(render(policy, totals, window="1h"))
    shadow = words(render(policy, totals, model="v2"))
    assert "0 of 9 correct" in shadow
    assert "v2 is scored, but never routed" in shadow
    assert "Network 9 9 9 100.0% of 9 0.9 " in shadow


def test_decisions_at_a_node_that_has_moved_are_accounted_for():
    moved = Policy(
        SMALL | {"taxonomy": {"root": "IT", "paths": ["Hardware", "Software > Network"]}}
    )
    text = words(render(moved, scored(Policy(SMALL), "Network", "Network", 12)))
    assert "IT 12 0 0 0.0% of 12 – taxoroute.triage Hardware 12 0 0 0.0% of 12" in text
    assert "12 at nodes since moved or removed" in text
    assert "Network 0 0 – – 0.6 taxoroute.dept.software" in text


def test_confusions_that_may_be_incomplete_say_so():
    policy = Policy(SMALL)
    totals = scored(policy, "Network", "Printer", 9)
    pair = Confusion(("Hardware", "Router"), "other", 2, ["<b>T-1"])
    whole = words(render(policy, totals, found=Confusions([pair], 0, 1)))
    assert "Hardware › Router since moved or removed" in whole
    assert "other (not in the tree) 2 &lt;b&gt;T-1" in whole
    assert "Wrong decisions not listed: 7." in whole
    partial = words(render(policy, totals, found=Confusions([pair], 40, 1)))
    assert "40 nodes with fewer errors are left out" in partial
    assert "left out" not in whole


def test_siblings_of_one_name_are_told_apart_or_said_to_be_summed():
    edges = {"IT": ["Desk"], "Desk": ["t1", "t2"]}
    twins = {"root": "IT", "edges": edges, "names": {"t1": "Twin", "t2": "Twin"}}
    policy = Policy(SMALL | {"taxonomy": twins})
    pair = Confusion(("Desk", "Twin"), ("Desk", "Twin"), 9, ["T-1"], "t1", "t2")
    html = render(policy, scored(policy, "t1", "t2", 9), found=Confusions([pair], 0, 1))
    assert "Desk › Twin ( t1 ) Desk › Twin ( t2 ) 9" in words(html)
    assert re.search(r'class="decided">\s*<a class="plain" href="\?node=t1"', html)
    assert "All other figures have their sum" in words(html)
    assert "their sum" not in words(render(Policy(SMALL)))


def test_every_kind_of_loss_has_a_notice_before_any_figure():
    unrouted = [(keys.ShadowOnlyKey("v2", is_recent=False), [0, 3, 3])]
    losses = {"input_offsets": {"taxoroute.labels": 1200}, "ledger_gaps": 1}
    notices = words(render(Policy(SMALL), unrouted, losses=losses)).partition("Policy")[0]
    assert "records lost" in notices
    assert "Records were deleted before they were read: up to 1,200 on taxoroute.labels" in notices
    assert "Tickets reached no topic: 3 (last 24 hours)" in notices
    assert "The figures lack part of the ledger" in notices
    assert words(render(Policy(SMALL))).startswith("taxoroute app scorer ready Policy")


def test_the_command_for_all_partitions_keeps_a_name_as_one_word():
    name = "a'; rm $x"
    policy = Policy({"taxonomy": {"root": "IT", "paths": [name, "Web"]}, "thresholds": 0.5})
    text = words(render(policy, scored(policy, name, "Web", 1), node=name, window="all"))
    command = unescape(text).partition("For all partitions: ")[2].rpartition(" taxoroute 1 ")[0]
    assert shlex.split(command) == ["taxoroute", "mistakes", "--since", "30d", "--node", name]


def rows(html):
    """The tree's rows, each with what its link asks for."""
    found = re.findall(r'<tr class="row[^>]*data-key="\?([^"]*)".*?<bdi>(.*?)</bdi>', html, re.S)
    return {name: dict(parse_qsl(unescape(query))) for query, name in found}


def test_a_large_tree_is_shown_a_level_at_a_time_and_every_node_can_be_reached():
    paths = [f"D{d} > G{d}.{g} > L{d}.{g}" for d in range(8) for g in range(600 if d else 2)]
    policy = Policy({"taxonomy": {"root": "All", "paths": paths}, "thresholds": 0.5})
    totals = scored(policy, "L7.599", "L0.0", 5) + scored(policy, "L7.598", "L7.598", 9)
    top = rows(render(policy, totals))
    assert list(top) == ["All", "D7", *(f"D{d}" for d in range(7))]

    department = render(policy, totals, **top["D7"])
    assert list(rows(department))[:2] == ["D7", "G7.599"]
    assert len(rows(department)) == 501
    assert "G7.598" in rows(department)
    assert "100 nodes with fewer errors or less traffic are left out" in words(department)
    assert list(rows(render(policy, totals, node="g7.550"))) == ["G7.550", "L7.550"]
    assert "No such node" in render(policy, totals, node="G9")


def test_a_node_with_two_parents_has_a_view_under_each():
    edges = {"IT": ["Hardware", "Software"], "Hardware": ["Driver"], "Software": ["Driver"]}
    policy = Policy({"taxonomy": {"root": "IT", "edges": edges, "dag": True}, "thresholds": 0.5})
    for parent in ("Hardware", "Software"):
        query = rows(render(policy, node=parent))["Driver"]
        assert f"IT {parent} Driver From" in words(render(policy, **query))
