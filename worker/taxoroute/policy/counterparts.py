"""Which node of one taxonomy became which of another. Whoever needs to know asks here."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache

from taxoroute.hierarchy import ROOT, NameIndex, Tree
from taxoroute.hierarchy.paths import SEPARATOR, join_path


class Counterparts(dict[int, int]):
    """Each old node that is kept, with the new node that it is, even if renamed or moved.

    Any other node is part of a merge or a split, or else was removed or added.
    """

    def __init__(self, before: NameIndex, after: NameIndex) -> None:
        self._old, self._new = before.tree, after.tree
        self.merges = _merges(before, after)
        """Each new node that aliases make the heir of several old ones, with those."""
        self.splits = _merges(after, before)
        """Each old node that was the heir of several new ones, with those."""
        merged = {old: new for new, olds in self.merges.items() for old in olds}
        parts = {new: old for old, news in self.splits.items() for new in news}
        super().__init__(
            (old, new)
            for old, new in _pairs(before, after, merged).items()
            if not (old in merged or new in parts) or self._old.name(old) == self._new.name(new)
        )
        self.heirs = merged | self
        """Each old node whose tickets all go to one new node, with that."""
        self.links = {*self.items(), *merged.items(), *((old, new) for new, old in parts.items())}
        """Every old and new node that have tickets in common."""

    def by_key(self) -> dict[str, str]:
        return {self._old.key(old): self._new.key(new) for old, new in self.items()}

    def origins(self) -> dict[int, list[int]]:
        """Each new node with the old one that it is, or else with those that it is made from."""
        kept, found = set(self.values()), defaultdict(list)
        for old, new in sorted(self.links):
            if new not in kept or self.get(old) == new:
                found[new].append(old)
        return dict(found)

    def removed(self) -> list[int]:
        linked = {old for old, _ in self.links}
        return [node for node in self._old.nodes.values() if node not in linked]

    def added(self) -> list[int]:
        linked = {new for _, new in self.links}
        return [node for node in self._new.nodes.values() if node not in linked]


counterparts = lru_cache(2)(Counterparts)
"""A plan asks about the same two trees several times. The answer must not be changed."""


def same_tree(one: Tree, other: Tree) -> bool:
    """Whether every node has kept its key, its name and its place."""

    def shape(tree: Tree) -> list[tuple[str, str, int]]:
        return [(tree.key(at), tree.name(at), tree.parent[at]) for at in range(tree.size)]

    return shape(one) == shape(other)


def _pairs(before: NameIndex, after: NameIndex, heirs: dict[int, int]) -> dict[int, int]:
    """One to one, by id, path, name or alias.

    A node that has lost them all is still known by its children, if most of them hang together
    beneath a node that is new.
    """
    pairs, taken = {ROOT: ROOT}, {ROOT}

    def pair(old: int, new: int) -> None:
        if old not in pairs and new not in taken:
            pairs[old] = new
            taken.add(new)

    for key, old in before.tree.nodes.items():
        if key in after.tree.nodes:
            pair(old, after.tree.nodes[key])
    for old, new in _moved_namesakes(before, after):
        pair(old, new)
    for new, old in _moved_namesakes(after, before):
        pair(old, new)
    for old, new in _answering_to(before, set(pairs), after):
        pair(old, new)
    for new, old in _answering_to(after, set(taken), before):  # a rollback takes aliases away
        pair(old, new)
    for old, new in _by_shared_name(before, set(pairs), after):
        pair(old, new)
    for new, old in _by_shared_name(after, set(taken), before):
        pair(old, new)
    for old in reversed(before.tree.nodes.values()):  # children first
        children = before.tree.node[before.tree.children(old)].tolist() if old not in pairs else []
        followed = (pairs.get(each, heirs.get(each)) for each in children)
        homes = Counter(int(after.tree.parent[each]) for each in followed if each is not None)
        for home, count in homes.most_common(1):
            if 2 * count > len(children):
                pair(old, int(after.tree.node[home]))
    return pairs


def _merges(before: NameIndex, after: NameIndex) -> dict[int, list[int]]:
    old_tree, new_tree = before.tree, after.tree
    aliases = {
        text: node
        for text, node in after.exact.items()
        if text not in new_tree.nodes and text != new_tree.name(node)
    }
    groups = defaultdict(list)
    for key, old in old_tree.nodes.items() if aliases else ():
        if (new := new_tree.nodes.get(key)) is None:
            path = old_tree.path(old)
            texts = (key, join_path(path[1:]), join_path(path), old_tree.name(old))
            new = next((aliases[text] for text in texts if text in aliases), None)
        if new is not None and new != ROOT:
            groups[new].append(old)
    return {new: olds for new, olds in groups.items() if len(olds) > 1}


def shares_its_name(names: NameIndex, node: int) -> bool:
    """Whether the node's bare name is ambiguous, or means another node."""
    return names.exact.get(names.tree.name(node)) != node


def _by_shared_name(
    own: NameIndex, paired: set[int], other: NameIndex
) -> Iterator[tuple[int, int]]:
    """Such a name is a weak clue, which must not take a node from a path or an alias."""
    for node in own.tree.nodes.values():
        is_open = node not in paired and shares_its_name(own, node)
        if is_open and (found := other.find(own.tree.name(node))) is not None:
            yield node, found


def _moved_namesakes(own: NameIndex, other: NameIndex) -> Iterator[tuple[int, int]]:
    """Nodes that go by their path, as several `Other` do, and that an alias of it follows."""
    for key, node in own.tree.nodes.items():
        found = other.exact.get(key) if SEPARATOR in key else None
        if found is not None and other.tree.name(found) == own.tree.name(node):
            yield node, found


def _answering_to(own: NameIndex, paired: set[int], other: NameIndex) -> Iterator[tuple[int, int]]:
    """Each unpaired node, with the nodes of the other tree that its path, id and name mean."""
    unpaired = [node for node in own.tree.nodes.values() if node not in paired]
    # `find` would search a path level by level, which is slow for thousands of them.
    nodes = enumerate(other.tree.node.tolist() if unpaired else ())
    at_path = {tuple(other.tree.path(place)[1:]): node for place, node in nodes}
    for node in unpaired:
        path = own.tree.path(node)[1:]
        by_alias = other.exact.get(join_path(path)) if path[1:] else None
        name = None if shares_its_name(own, node) else own.tree.name(node)
        texts = filter(None, (own.tree.id(node), name))
        for found in (at_path.get(tuple(path)), by_alias, *map(other.find, texts)):
            if found is not None:
                yield node, found
