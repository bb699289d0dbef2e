"""When two decided nodes, or two labels, are the same: for the scorer and for `mistakes` alike.

Names do not say, since two trees may give one name to different nodes. So paths do, and a class
that has moved is counted once for each.
"""

from collections.abc import Iterable
from typing import NamedTuple

from taxoroute.evaluation import OUT_OF_SCOPE
from taxoroute.hierarchy import NameIndex, Tree
from taxoroute.hierarchy.names import fold
from taxoroute.hierarchy.paths import NamePath, join_path, split_path
from taxoroute.policy.vocabulary import Vocabulary


class Identity(NamedTuple):
    path: NamePath | str
    """Without the root. A label that is no node has its folded text instead."""
    id: str | None = None
    """Only where another node has that path too."""


def identify(tree: Tree, place: int) -> Identity:
    path = tuple(tree.path(place)[1:])
    return Identity(path, tree.key(place) if place in tree.namesakes else None)


def find_class(label: str, vocabularies: Iterable[Vocabulary]) -> tuple[NameIndex, int] | str:
    """A label's node, in the first of these that knows it. Else one text for all its spellings."""
    for vocabulary in vocabularies:
        if (truth := vocabulary.truth(label)) == OUT_OF_SCOPE:
            return fold(label)
        if truth is not None:
            return vocabulary.names, truth.node
    return folded_label(label)


def folded_label(label: str) -> str:
    return join_path(split_path(fold(label)))
