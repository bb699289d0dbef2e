"""The nodes of decisions and labels: what each is called, and whether it was asked about."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from taxoroute.errors import TaxorouteError
from taxoroute.figures.identities import Identity, find_class, folded_label, identify
from taxoroute.figures.key_cache import PolicyFamily
from taxoroute.hierarchy import NameIndex
from taxoroute.hierarchy.paths import join_path
from taxoroute.policy import Policy
from taxoroute.policy.history import History

ANSWERS_KEPT = 65_536


class NamedNode(NamedTuple):
    identity: Identity
    name: str
    """Its path where several nodes of its tree have its name, and its id where they have that."""
    path: tuple[str, ...] | None
    """None for a label that is no node."""
    is_chosen: bool
    """Whether it is at or beneath the node that was asked about."""


class NodeNames:
    """Policies of one family name nodes alike, so the same few answers serve every decision."""

    def __init__(self, history: History, chosen: set[str] | None) -> None:
        """`chosen` has the `spellings` of the node that was asked about."""
        self._history, self._chosen = history, chosen
        self.place = lru_cache(ANSWERS_KEPT)(self._place)
        self.label = lru_cache(ANSWERS_KEPT)(self._label)

    def count_taxonomies(self, families: Iterable[PolicyFamily]) -> int:
        return len({self._history.judge(each.member).vocabulary.key[0] for each in families})

    def unknown(self, label: str) -> NamedNode:
        """One alias would serve all its spellings, so they are one. It is shown as it was sent."""
        return NamedNode(Identity(folded_label(label)), label, None, True)

    def _place(self, family: PolicyFamily, place: int) -> NamedNode | None:
        """None if the policy's tree has no such place, so that the record must be damaged."""
        names = self._history.judge(family.member).names
        tree = names.tree
        if place >= tree.size:
            return None
        return self._node(names, place, tree.node[tree.steps(place)].tolist())

    def _label(self, family: PolicyFamily, name: str, labelling: PolicyFamily) -> NamedNode:
        """As the deciding tree has it, or else as that of the label's own time does."""
        judges = (self._history.judge(each.member) for each in (family, labelling))
        found = find_class(name, (each.vocabulary for each in judges))
        if isinstance(found, str):
            return NamedNode(Identity(found), found, None, self._chosen is None)
        names, node = found
        return self._node(names, node, names.tree.lineage(node))

    def _node(self, names: NameIndex, place: int, ancestors: Iterable[int]) -> NamedNode:
        identity, path = identify(names.tree, place), tuple(names.tree.path(place))
        is_unique = names.find(path[-1]) == names.tree.node[place]
        is_chosen = self._chosen is None or not {*map(names.find, self._chosen)}.isdisjoint(
            ancestors
        )
        name = path[-1] if is_unique else identity.id or join_path(path)
        return NamedNode(identity, name, path, is_chosen)


def spellings(text: str, in_force: Policy, earlier: Iterable[NameIndex]) -> set[str]:
    """The texts by which any tree may know this node: it may have been renamed or retired."""
    names = in_force.names
    try:
        node = names.require(text)
    except ValueError as error:
        if names.knows(text) or all(each.find(text) is None for each in earlier):
            raise TaxorouteError(str(error)) from None
        return {text}
    aliases = (alias for alias in in_force.judge.vocabulary.aliases if names.find(alias) == node)
    return {text, names.tree.key(node), join_path(names.tree.path(node)), *aliases}
