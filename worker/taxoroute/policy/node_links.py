"""Where the tickets of one taxonomy's nodes stand in another, one change earlier or later."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from taxoroute.evaluation import Truth
from taxoroute.hierarchy import ROOT, NameIndex, Tree
from taxoroute.hierarchy.paths import join_path
from taxoroute.policy.counterparts import Counterparts, shares_its_name


class NodeLinks:
    """Links each node to its counterpart, and to those that either side's aliases merge it with.

    A leaf without a link is *loose*: it was added or removed, or is part of a split or a merge that
    no alias declares. Nothing says which, so it may stand for the other tree's loose leaves.
    """

    def __init__(self, source: NameIndex, target: NameIndex) -> None:
        self._source, self._target = source.tree, target.tree
        self._pairs = Counterparts(source, target)
        self._paired = set(self._pairs.values())
        self._links: defaultdict[int, set[int]] = defaultdict(set)
        self._back: defaultdict[int, set[int]] = defaultdict(set)
        self._guesses: defaultdict[int, set[Truth]] = defaultdict(set)
        """Nodes that may have only a text in common. A guess leaves both as loose as they were."""
        back = {other: node for node, other in self._pairs.items()}
        for node, other, is_guess in [
            *((node, other, False) for node, other in self._pairs.items()),
            *_aliased(source, self._pairs, target),
            *((node, other, is_guess) for other, node, is_guess in _aliased(target, back, source)),
        ]:
            if is_guess:
                self._guesses[node].add(Truth(other))
            else:
                self._link(node, other)
        self._link_namesakes()
        leaves = (node for node in target.tree.nodes.values() if target.tree.is_leaf[node])
        self._loose_beneath: defaultdict[int, set[int]] = defaultdict(set)
        """The target's loose leaves, by each of their ancestors."""
        for leaf in leaves:
            for ancestor in () if leaf in self._back else target.tree.lineage(leaf):
                self._loose_beneath[ancestor].add(leaf)

    def follow(self, truth: Truth, *, loosely: bool = True) -> set[Truth]:
        """All that a ticket with this truth may be in the target. Strictly, only links count."""
        node, below = truth
        if below and not self._source.is_leaf[node]:
            return self._beneath_nearest_link(node, below)
        found: dict[int, set[Truth]] = {}
        for each in reversed(_subtree(self._source, node)):  # children first
            if not self._source.is_leaf[each]:
                parts = (found[child] for child in _children(self._source, each))
                found[each] = self._follow_inner(each, set().union(*parts), loosely=loosely)
            elif loosely:
                found[each] = self._follow_leaf(each)
            else:
                found[each] = set(map(Truth, self._links.get(each, ())))
            found[each].update(self._guesses.get(each, ()))
        leaf = self._target.is_leaf
        return {Truth(at, steps + below if steps or leaf[at] else 0) for at, steps in found[node]}

    def follow_groups(self, truths: Iterable[Truth], groups: set[int]) -> set[int]:
        """What these inner nodes, and those that the truths cover, are themselves linked to."""
        tree = self._source
        covered = (each for node, below in truths if not below for each in _subtree(tree, node))
        inner = groups | {node for node in covered if not tree.is_leaf[node]}
        return {other for node in inner for other in self._links.get(node, ())}

    def _follow_leaf(self, leaf: int) -> set[Truth]:
        if leaf not in self._links:
            return self._beneath_nearest_link(leaf, 0) | set(map(Truth, self._origins(leaf)))
        nodes = set(self._links[leaf])
        for other in self._links[leaf]:
            if self._is_renamed(leaf):
                nodes |= self._loose_siblings(other)
            elif leaf not in self._pairs and (parts := self._loose_beneath.get(other)):
                nodes = nodes - {other} | parts  # A split, with an alias to the parts' parent.
        return set(map(Truth, nodes))

    def _follow_inner(self, node: int, parts: set[Truth], *, loosely: bool) -> set[Truth]:
        if loosely and node not in self._links:
            # Beneath what is a leaf over there, it is a part of that, whatever was moved into it.
            anchors = self._beneath_nearest_link(node, 0)
            parts |= {each for each in anchors if self._target.is_leaf[each.node]}
        for other in self._links.get(node, ()):
            if loosely:
                parts |= set(map(Truth, self._loose_beneath.get(other, ())))
            children = set(map(Truth, _children(self._target, other)))
            if children <= parts:
                parts = {each for each in parts - children if each.node != other} | {Truth(other)}
        return parts

    def _origins(self, leaf: int) -> set[int]:
        """The target's leaves that a loose leaf may be a part of, or made of. Near ones win."""
        source, target = self._source, self._target
        anchors = {truth.node for truth in self._beneath_nearest_link(leaf, 0)}
        near = {other for other in anchors if target.is_leaf[other]}
        near.update(*(self._loose_beneath.get(other, ()) for other in anchors))
        for ancestor in source.lineage(leaf):
            dissolved = self._links.get(ancestor, set()) - self._paired
            near.update(other for other in dissolved if target.is_leaf[other])
        siblings = _children(source, int(source.parent[leaf]))
        near.update(self._pairs[each] for each in siblings if self._is_renamed(each))
        return (near or self._loose_beneath.get(ROOT, set())) - anchors

    def _beneath_nearest_link(self, node: int, below: int) -> set[Truth]:
        lineage = self._source.lineage(node)
        linked = next(ancestor for ancestor in lineage if ancestor in self._links)
        return {Truth(other, below + lineage[linked]) for other in self._links[linked]}

    def _is_renamed(self, node: int) -> bool:
        """One leaf for one under another key. An alias can name only one part of a split."""
        other = self._pairs.get(node)
        return (
            other is not None
            and len(self._links[node]) == len(self._back[other]) == 1
            and bool(self._source.is_leaf[node] and self._target.is_leaf[other])
            and self._source.key(node) != self._target.key(other)
            and self._source.name(node) != self._target.name(other)
        )

    def _loose_siblings(self, other: int) -> set[int]:
        parent = int(self._target.node[self._target.parent[other]])
        return self._loose_beneath.get(parent, set()) & set(_children(self._target, parent))

    def _link(self, node: int, other: int) -> None:
        self._links[node].add(other)
        self._back[other].add(node)

    def _link_namesakes(self) -> None:
        """A name that several nodes have, such as `Other`, is followed by way of its parent."""
        source, target = self._source, self._target
        for parent in source.nodes.values():  # parents first
            children = _children(source, parent)
            unlinked = {source.name(each): each for each in children if each not in self._links}
            for home in self._links.get(parent, ()) if unlinked else ():
                for other in _children(target, home):
                    if target.name(other) in unlinked:
                        self._link(unlinked[target.name(other)], other)


def _aliased(
    own: NameIndex, pairs: Mapping[int, int], other: NameIndex
) -> Iterator[tuple[int, int, bool]]:
    """Each node without a counterpart, with what its key, name or path means in the other tree.

    The last item tells a guess, which is a clue that a pair contradicts: a name that several nodes
    have, or a key that is an alias of another node, as when a former path is used again.
    """
    tree, taken = own.tree, set(pairs.values())
    for node in tree.nodes.values():
        if node not in pairs:
            path = tree.path(node)
            shared = tree.name(node) if shares_its_name(own, node) else None
            for text in (tree.key(node), tree.name(node), join_path(path[1:]), join_path(path)):
                if (found := other.exact.get(text)) is not None:
                    yield node, found, text == shared and found in taken
        elif (found := other.exact.get(tree.key(node), pairs[node])) != pairs[node]:
            yield node, found, True


def shared_beneath(tree: Tree, node: int) -> set[int]:
    """The nodes below this one that a path reaches without passing through it."""
    inside = set(_subtree(tree, node)) if tree.is_graph else set()
    if len(inside) < 2:
        return set()
    below, above = (np.isin(each, list(inside)) for each in (tree.node, tree.node[tree.parent]))
    return set(tree.node[below & ~above].tolist()) - {node}


def _children(tree: Tree, node: int) -> list[int]:
    children: list[int] = tree.node[tree.children(node)].tolist() if not tree.is_leaf[node] else []
    return children


def _subtree(tree: Tree, node: int) -> list[int]:
    """Each node before its children. In a graph a node stands once for each path to it."""
    nodes = [node]
    for each in nodes:
        nodes += _children(tree, each)
    return nodes
