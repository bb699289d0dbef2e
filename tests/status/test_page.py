"""States that are slow to bring about in a worker, drawn from the scorer's own summary."""

import re
import shlex
from html import unescape
from urllib.parse import parse_qsl

import pytest

from taxoroute.evaluation import Outcome, Truth, judge
from taxoroute.figures import keys
from taxoroute.figures.confusions import Confusion, Confusions
from taxoroute.figures.summary import Summary
from taxoroute.policy import Policy
from taxoroute.settings import Settings
from taxoroute.web.figures import percent
from taxoroute.web.page import render_page

SMALL = {
    "taxonomy": {"root": "IT", "paths": ["Hardware > Network", "Hardware > Printer", "Software"]},
    "thresholds": 0.6,
}
READY = {"ready": True, "alive": True, "reason": None}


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


def render(policy, totals=(), ready=(True,), of=1, found=None, losses=(), **query):
    partitions = [{"partition": n, "ready": each, "lag": 0} for n, each in enumerate(ready)]
    scorer = {"ledger_partitions": of, "partitions": partitions, **Summary(totals).to_data()}
    config = {"policy": policy.id, "published_at": 0, "author": "", "note": "", "refusal": None}
    stages = {"config": READY | config, "scorer": READY | scorer}
    losses = {"input_offsets": {}, "ledger_gaps": 0, "unknown_classes": 0} | dict(losses)
    status = {"version": "1", "app_id": "app", "losses": losses, "stages": stages}
    found = found or Confusions([], 0, sum(ready))
    return render_page(status, policy, Settings(), query, lambda *_: found)


def words(html):
    return " ".join(re.sub("<[^>]*>", " ", html.partition("<main>")[2]).split())


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0.0%"), (1e-4, "<0.1%"), (0.05, "5.0%"), (0.9999, ">99.9%"), (1, "100.0%")],
)
def test_a_share_is_never_rounded_to_none_or_all(share, text):
    assert percent(share) == text


def test_it_says_which_share_of_the_ledger_it_speaks_for():
    text = words(render(Policy(SMALL), ready=(True, True, False), of=6))
    assert "From 2 of 6 ledger partitions; 1 more catching up; the rest are not" in text
    assert "Wrong decisions, last 24 hours: 0, in only 2 of 6 ledger partitions" in text


@pytest.mark.parametrize(
    ("right", "wrong", "verdict"),
    [(190, 10, "within the"), (189, 11, "over the"), (5, 5, "too few labels for the")],
)
def test_the_error_is_held_against_the_budget_once_there_are_enough_labels(right, wrong, verdict):
    policy = Policy(SMALL | {"budget": {"max_error": 0.05}})
    totals = scored(policy, "Network", "Network", right) + scored(
        policy, "Network", "Printer", wrong
    )
    assert f"{verdict} 5% budget" in words(render(policy, totals))


@pytest.mark.parametrize(("own", "verdict"), [(0.15, "within the 10%"), (0.01, "over the 3%")])
def test_the_total_error_is_held_against_all_the_departments_budgets(own, verdict):
    policy = Policy(SMALL | {"budget": {"max_error": 0.05, "departments": {"Hardware": own}}})
    totals = scored(policy, "Network", "Network", 88) + scored(policy, "Network", "Printer", 12)
    totals += scored(policy, "Software", "Software", 100)
    assert f"12 of 200 wrong {verdict} combined budget" in words(render(policy, totals))


def test_a_department_budget_counts_only_wrong_departments():
    policy = Policy(SMALL | {"budget": {"max_error": 0.05, "error": "department"}})
    totals = scored(policy, "Network", "Printer", 99) + scored(policy, "Network", "Software", 1)
    text = words(render(policy, totals + scored(policy, "IT", "Software", 100)))
    assert "Routed error 100.0%" in text
    assert "Department error 1.0% 1 of 100 in the wrong one within the 5% budget" in text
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
    assert "Router since moved or removed was in Hardware" in whole
    assert "other not in the tree 2 &lt;b&gt;T-1" in whole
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
    assert "Twin in Desk id t1 Twin in Desk id t2 9" in words(html)
    assert re.search(r'class="decided">\s*<a href="\?node=t1"', html)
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
