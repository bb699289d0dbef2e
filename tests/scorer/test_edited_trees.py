"""Random chains of edits: every decision of one version, judged by every label of another."""

from itertools import permutations, product
from random import Random

import pytest

from taxoroute.evaluation.outcomes import WRONG, Outcome
from taxoroute.policy import Policy
from tests.scorer.books import history_of
from tests.scorer.tree_edits import history, may_share_tickets

SEEDS = range(40)


class Chain:
    def __init__(self, seed):
        self.versions = history(Random(seed), edits=4)
        self.policies = [Policy(version.document()) for version in self.versions]
        self._history = history_of(*self.policies)

    def outcome(self, deciding, node, labelling, label):
        policy = self.policies[deciding]
        place = policy.names.find(self.versions[deciding].name[node])
        name = self.versions[labelling].name[label]
        return self._history.verdict(policy.id, place, name, self.policies[labelling].id).outcome

    def pairs(self):
        return permutations(range(len(self.versions)), 2)


@pytest.fixture(scope="module")
def chains():
    return {seed: Chain(seed) for seed in SEEDS}


def test_no_true_label_convicts_a_right_decision_or_a_right_department(chains):
    for seed, chain in chains.items():
        for deciding, labelling in chain.pairs():
            then, now = chain.versions[deciding], chain.versions[labelling]
            for old, new in set(zip(then.truth, now.truth, strict=True)):
                right = then.path(old)
                in_department = [node for node in then.parent if then.path(node)[0] == right[0]]
                for node, label in product(in_department, now.path(new)):
                    outcome = chain.outcome(deciding, node, labelling, label)
                    unfair = WRONG if node in right else [Outcome.WRONG_DEPARTMENT]
                    assert outcome not in unfair, (seed, deciding, node, labelling, label)


def test_a_label_convicts_every_leaf_that_it_tells_apart(chains):
    for seed, chain in chains.items():
        for deciding, labelling in chain.pairs():
            then, now = chain.versions[deciding], chain.versions[labelling]
            first, last = sorted((deciding, labelling))
            if any(each.kind == "dissolve" for each in chain.versions[1 : last + 1]):
                continue  # An alias to an inner node says that the class may be anywhere in it.
            shared = may_share_tickets(chain.versions[first : last + 1])
            for node, label in product(then.leaves(), now.leaves()):
                pair = (node, label) if deciding < labelling else (label, node)
                if pair not in shared:
                    outcome = chain.outcome(deciding, node, labelling, label)
                    assert outcome in WRONG, (seed, deciding, node, labelling, label)
