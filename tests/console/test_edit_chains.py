"""Random chains of drafts, on every form of taxonomy: nothing is lost, and nobody is misjudged."""

from contextlib import suppress
from io import BytesIO
from itertools import count, pairwise, permutations
from random import Random

import pytest

from taxoroute.console.editing import uploads
from taxoroute.evaluation.outcomes import WRONG
from taxoroute.files import TableChoices
from taxoroute.hierarchy.paths import join_path
from taxoroute.policy import Policy, destinations
from taxoroute.policy.edits import kinds
from taxoroute.policy.edits.tree_editor import EditError
from taxoroute.policy.thresholds import floors_by_place
from taxoroute.sheets.changes import SheetEdits
from tests.console.drafting import PLAN, applied
from tests.scorer.books import history_of

EDGES = {
    "IT": ["Hardware", "Software", "People"],
    "Hardware": ["Network", "Printer"],
    "Network": ["VPN", "WiFi"],
    "Software": ["OS", "Web"],
    "People": ["Pay", "Leave"],
}
IDS = {name: str(n) for n, name in enumerate(dict.fromkeys(sum(EDGES.values(), ["IT"])), 100)}
FORMS = {
    "edges": {"root": "IT", "edges": EDGES},
    "ids": {
        "root": IDS["IT"],
        "edges": {IDS[parent]: [IDS[each] for each in EDGES[parent]] for parent in EDGES},
        "names": {id_: name for name, id_ in IDS.items()},
    },
    "paths": {
        "root": "IT",
        "paths": [
            *("Hardware > Network > VPN", "Hardware > Printer", "Hardware > Other"),
            *({"path": "Software > Web", "id": "151"}, "Software > OS", "Software > Other"),
            *("People > Pay", "People > Other"),
        ],
    },
    "graph": {"root": "IT", "dag": True, "edges": EDGES | {"Software": ["OS", "Web", "Network"]}},
}
SETTINGS = {
    "thresholds": {"default": 0.6, "Printer": 0.9},
    "routes": {"Web": "web.tickets"},
    "aliases": {"Drucker": "Printer"},
    "input": {"classes": ["vpn", "Printer", "Software > Web", "OS", "Pay"]},
    "budget": {"max_error": 0.05, "departments": {"People": 0.01}},
}
HELD = {
    "thresholds": {"default": 0.6, "Printer": 0.9, "People": 0.7, "Pay": 0.7},
    "budget": SETTINGS["budget"] | {"hold": True},
}
SEEDS, DRAFTS = range(12), 3


class Chain:
    """`truths` has each ticket's true node in every version, or None once its class is removed."""

    def __init__(self, form, seed, settings):
        self._random, self._numbers = Random(seed), count()
        self.policies = [Policy({"taxonomy": FORMS[form], **settings})]
        tree = self.policies[0].tree
        self.truths = [[tree.key(leaf) for leaf in tree.leaves for _ in range(2)]]
        self.edited = []
        for _ in range(DRAFTS):
            self._publish_a_draft()

    def _publish_a_draft(self):
        document, made, truths = self.policies[-1].document, [], self.truths[-1]
        found, wanted = applied(document), self._random.randint(1, 4)
        for _ in range(wanted):
            new = self._some_edits(found.editor)
            with suppress(EditError):
                found = applied(document, *made, *new)
                made += new
                truths = [self._followed(each, new, found.editor) for each in truths]
        self.edited.append(found)
        self.policies.append(found.policy)
        self.truths.append([each and found.keys[each] for each in truths])

    def _followed(self, truth, new, editor):
        if parts := [
            e.node for e in new if isinstance(e, kinds.AddNode) and e.like == e.parent == truth
        ]:
            return self._random.choice(parts)
        return None if truth is None or editor.heir(truth) == editor.root else editor.heir(truth)

    def _some_edits(self, editor):
        choose, nodes = self._random.choice, editor.beneath(editor.root)
        node, other = choose(nodes[1:]), choose(nodes)
        source, (one, two) = choose(editor.parents[node]), (f"+{next(self._numbers)}" for _ in "12")
        name = choose([f"Class {one}", f"Class {one}", "Other", editor.names[other]])
        if children := editor.children[node]:
            split = [
                kinds.AddNode(one, source, name, node),
                kinds.MoveNode(choose(children), node, one),
            ]
        else:
            split = [kinds.AddNode(each, node, f"Part {each}", node) for each in (one, two)]
        return choose(
            [
                [kinds.AddNode(one, other, name)],
                [kinds.RenameNode(choose(nodes), name)],
                [kinds.MoveNode(node, source, other)],
                [kinds.MoveNode(node, None if editor.dag else source, other)],
                [kinds.MergeNode(node, choose(nodes[1:]))],
                [kinds.MergeNode(node, source)],
                [kinds.RemoveNode(node, choose([source, editor.root]))],
                split,
            ]
        )


@pytest.fixture(scope="module", params=FORMS)
def chains(request):
    return [Chain(request.param, seed, SETTINGS) for seed in SEEDS]


def spellings(policy):
    tree = policy.tree
    paths = [tree.path(place) for place in range(1, tree.size)]
    texts = [*policy.names.exact, *policy.spec.input.classes]
    texts += [join_path(path[start:]) for path in paths for start in (0, 1)]
    return {text: tree.key(node) for text in texts if (node := policy.names.find(text)) is not None}


def test_whatever_named_a_node_still_reaches_it_or_its_heir(chains):
    for seed, chain in enumerate(chains):
        for before, found in zip(chain.policies, chain.edited, strict=False):
            after, tree = found.policy, found.policy.tree
            real = {join_path(tree.path(p)[start:]) for p in range(tree.size) for start in (0, 1)}
            assert after.spec.input.classes == SETTINGS["input"]["classes"]
            for text, node in spellings(before).items():
                reached = tree.key(after.names.require(text))
                is_former = node not in found.keys or text in before.spec.aliases
                if not (is_former and ">" in text and text in real):  # It has been brought back.
                    assert reached == found.keys[found.editor.heir(node)], (seed, text)


def test_a_node_keeps_its_threshold_and_route_and_a_department_its_topic_and_budget(chains):
    def budgets(policy):
        own = policy.spec.budget.departments
        return {policy.names.require(name): share for name, share in own.items()}

    for chain in chains:
        for before, found in zip(chain.policies, chain.edited, strict=False):
            after = found.policy
            for key in found.keys.keys() & before.tree.nodes.keys():
                old, new = before.tree.nodes[key], after.tree.nodes[found.keys[key]]
                assert after.thresholds[new] == before.thresholds[old] or not old
                if before.tree.depth[old] == after.tree.depth[new] == 1:
                    assert budgets(after).get(new) == budgets(before).get(old)
                if before.tree.depth[old] == after.tree.depth[new] == 1 or old in before.routes:
                    assert destinations(after, PLAN)[new] == destinations(before, PLAN)[old]


def test_no_true_label_convicts_a_right_decision_of_another_version(chains):
    for seed, chain in enumerate(chains):
        history = history_of(*chain.policies)
        for then, now in permutations(range(DRAFTS + 1), 2):
            deciding, labelling = chain.policies[then], chain.policies[now]
            for truth, label in set(zip(chain.truths[then], chain.truths[now], strict=True)):
                leaf = deciding.tree.nodes.get(truth)
                is_known = label and leaf and deciding.tree.is_leaf[leaf]
                for node in deciding.tree.lineage(leaf) if is_known else ():
                    verdict = history.verdict(deciding.id, node, label, labelling.id)
                    assert verdict.outcome not in WRONG, (seed, then, now, truth, label, node)


def test_a_label_still_convicts_a_leaf_that_no_edit_came_near(chains):
    convicted = 0
    for seed, chain in enumerate(chains):
        history = history_of(*chain.policies)
        for (before, after), found in zip(pairwise(chain.policies), chain.edited, strict=True):
            heirs = set(found.editor.heirs.values())
            apart = [
                key
                for key, node in before.tree.nodes.items()
                if before.tree.is_leaf[node] and key in found.keys and key not in heirs
                if found.keys[key] == key and not found.editor.children[key]
            ]
            for decided, label in permutations(apart, 2):
                verdict = history.verdict(before.id, before.tree.nodes[decided], label, after.id)
                assert verdict.outcome in WRONG, (seed, decided, label)
                convicted += 1
    assert convicted > 100


def test_the_last_version_comes_back_from_a_spreadsheet_unchanged(chains):
    for chain in chains:
        found = applied(chain.policies[-1].document)
        policy, data = found.policy, BytesIO(uploads.downloaded(found.policy, ".csv"))
        sheet, roles, _ = uploads.read_upload(data, "a.csv", TableChoices(), policy, dag=False)
        assert SheetEdits(sheet, roles, found).edits({}, "+", policy, policy) == []


@pytest.mark.parametrize("form", FORMS)
def test_under_hold_no_edit_of_the_tree_makes_a_floor(form):
    def floored(policy):
        groups = policy.judge.budget_groups(policy.spec.budget)
        return {policy.tree.key(n) for n in floors_by_place(policy, "default", groups).nonzero()[0]}

    for seed in SEEDS:
        chain = Chain(form, seed, SETTINGS | HELD)
        for before, found in zip(chain.policies, chain.edited, strict=False):
            like, were = found.editor.like, floored(before)
            allowed = {key for node, key in found.keys.items() if like.get(node, node) in were}
            assert floored(found.policy) <= allowed, seed


def test_the_path_of_a_merged_node_cannot_pass_to_another_in_the_same_draft():
    document = {"taxonomy": FORMS["paths"], "thresholds": 0.6}
    rename = kinds.RenameNode("Printer", "Other")
    with pytest.raises(EditError, match="may know “Software” as Hardware > Other"):
        applied(document, kinds.MergeNode("Hardware > Other", "Software"), rename)
    # The label of a parent covers both, so that merge misleads nobody.
    found = applied(document, kinds.MergeNode("Hardware > Other", "Hardware"), rename)
    assert found.keys["Printer"] == "Hardware > Other"
