"""Judging a decision by a label that was read under another taxonomy.

After a merge, a split or a move, a label may cover several nodes of the tree that decided. The
decision is wrong only if it fits none of them.
"""

from collections.abc import Iterable, Sequence, Set
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from taxoroute.evaluation import OUT_OF_SCOPE, Truth, Verdict, judge
from taxoroute.evaluation.outcomes import WRONG, judge_among
from taxoroute.hierarchy import NameIndex, Tree
from taxoroute.policy.node_links import NodeLinks, shared_beneath
from taxoroute.policy.vocabulary import Vocabulary

_LABELS_KEPT = 4096
_links = lru_cache(64)(NodeLinks)


class _Meaning(NamedTuple):
    """All that a label may mean in the deciding tree."""

    truths: Set[Truth] = frozenset()
    shared: Set[Truth] = frozenset()
    """Nodes beneath those that the change gave another way in. They only ever soften a verdict."""


class _Stage(NamedTuple):
    """Policies in a row that have one tree, with the aliases of them all."""

    first: Vocabulary
    aliases: dict[str, str]

    def names(self) -> NameIndex:
        is_complete = self.aliases == self.first.aliases
        return self.first.names if is_complete else NameIndex(self.first.tree, self.aliases)


class Translation:
    """`history` has the vocabularies from the one to the other, in their order of publication."""

    def __init__(
        self, deciding: Vocabulary, labelling: Vocabulary, history: Sequence[Vocabulary]
    ) -> None:
        self._deciding, self._labelling = deciding, labelling
        stages = _stages(history)
        self._stages = stages[::-1] if history[0].key == deciding.key else stages
        """From the label's tree to the decision's, each with its names and with its aliases too."""
        self._meaning = lru_cache(_LABELS_KEPT)(self._translate)

    def verdict(self, place: int, label: str) -> Verdict | None:
        """None where no policy on the way knows the label's class."""
        tree, named = self._deciding.tree, self._deciding.truth(label)
        if named is not None:  # Whoever labels may still go by the deciding tree.
            verdict = judge(tree, place, named)
            if verdict.outcome not in WRONG or named == OUT_OF_SCOPE:
                return verdict
        truths, shared = self._meaning(label)
        if named is not None:
            truths = {named, *truths} - {OUT_OF_SCOPE}
        if not truths:
            return None
        verdict = judge_among(tree, place, truths)
        if shared and verdict.outcome in WRONG:
            return judge_among(tree, place, truths | shared)
        return verdict

    def _translate(self, label: str) -> _Meaning:
        if self._labelling.truth(label) == OUT_OF_SCOPE:
            return _Meaning({OUT_OF_SCOPE})
        own, aliased = zip(*self._stages, strict=True)
        # A node's own name says more than an alias, which may lead into a merge.
        for indexes in (own, aliased):
            for start, index in enumerate(indexes):
                if (node := index.find(label)) is not None:
                    truths = _follow(Truth(node), aliased[start:])
                    shared = _newly_shared(self._deciding.tree, truths, index.tree, node)
                    return _Meaning(truths, shared)
        return _Meaning()


def _newly_shared(tree: Tree, truths: set[Truth], labelling: Tree, label: int) -> set[Truth]:
    """In a graph, a part of what the label covers may also stand beneath the decision.

    A part that the label's own tree has in the same places is left out: the change hid nothing.
    """

    def is_as_labelled(part: int) -> bool:
        same = labelling.nodes.get(tree.key(part))
        above = {} if same is None else labelling.lineage(same)
        return label in above and {*map(tree.key, tree.lineage(part))} <= {
            *map(labelling.key, above)
        }

    parts = {part for node, below in truths if not below for part in shared_beneath(tree, node)}
    return {Truth(part) for part in parts if not is_as_labelled(part)}


def _follow(truth: Truth, trees: Sequence[NameIndex]) -> set[Truth]:
    truths = {truth}
    # A leaf that is merged into an inner node stays with it, even when its children move away.
    groups: set[int] = set()
    for source, target in pairwise(trees):
        links = _links(source, target)
        reached = links.follow_groups(truths, groups)
        groups = {node for node in reached if not target.tree.is_leaf[node]}
        truths = set(map(Truth, reached - groups)).union(*map(links.follow, truths))
    if len(trees) > 2:
        # One change may take two policies: the new classes first, or the aliases last.
        is_leaf = trees[-1].tree.is_leaf
        seems_new = all(below and not is_leaf[node] for node, below in truths)
        truths |= _links(trees[0], trees[-1]).follow(truth, loosely=seems_new)
    return truths


def _stages(history: Iterable[Vocabulary]) -> list[tuple[NameIndex, NameIndex]]:
    """The trees that the last one descends from, each with all the aliases that it was given."""
    stages: list[_Stage] = []
    for vocabulary in history:
        kept = _origin(vocabulary, [each.first for each in stages]) + 1
        stages, undone = stages[:kept], stages[kept:]
        merges = _not_undone(undone, stages[-1].first, vocabulary) if undone else {}
        if not (stages and stages[-1].first.tree is vocabulary.tree):
            stages.append(_Stage(vocabulary, {}))
        stages[-1].aliases.update(merges | vocabulary.aliases)
    return [(each.first.own_names, each.names()) for each in stages]


def _not_undone(undone: list[_Stage], origin: Vocabulary, now: Vocabulary) -> dict[str, str]:
    """A rollback of part of a change leaves the other classes merged, even without the aliases."""
    return {
        alias: target
        for stage in undone
        for alias, target in stage.aliases.items()
        if origin.own_names.knows(alias) and not now.names.knows(alias)
        if now.own_names.find(target) is not None
    }


def _origin(vocabulary: Vocabulary, earlier: list[Vocabulary]) -> int:
    """The tree that this one was made from: the last, unless a rollback brings nodes back."""
    nodes = [each.tree.nodes.keys() for each in earlier]
    own = vocabulary.tree.nodes.keys()
    added = own - nodes[-1] if nodes else set()
    if all(each.isdisjoint(added) for each in nodes):
        return len(nodes) - 1
    # One that keeps the aliases of later changes descends from those, whatever it brings back.
    kept = [len(vocabulary.aliases.keys() & each.aliases.keys()) for each in earlier]
    return max(range(len(nodes)), key=lambda at: (len(own & nodes[at]) + kept[at], at))
