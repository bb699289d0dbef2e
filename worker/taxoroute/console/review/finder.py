"""Finds nodes by what a reviewer types: parts of a name, an alias or a path."""

import heapq
from functools import lru_cache
from typing import NamedTuple

from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.names import fold
from taxoroute.hierarchy.paths import join_path
from taxoroute.policy.vocabulary import Vocabulary

_MOST = 8


class Match(NamedTuple):
    key: str
    name: str
    above: list[str]
    """Its ancestors below the root."""
    alias: str | None
    """The other name by which it was found."""


class _SearchName(NamedTuple):
    place: int
    name: str
    path: str
    alias: str | None


def find_nodes(vocabulary: Vocabulary, text: str) -> list[Match]:
    """Every word must occur. Whole names come first, then beginnings, then short names."""
    tree, words = vocabulary.tree, fold(text[:200]).replace(">", " ").split()
    if not words:
        return []
    whole, last = " ".join(words), words[-1]
    exact = vocabulary.names.find(text.strip())
    names = _search_names(vocabulary)
    for word in words:
        names = [each for each in names if word in each.path]

    def distance(each: _SearchName) -> tuple[bool, ...]:
        name = each.name
        return (
            tree.node[each.place] != exact,
            name != whole,
            not name.startswith(whole),
            f" {last}" not in f" {name}",
            last not in name,
            each.alias is not None,
        )

    found: dict[int, Match] = {}
    for each in heapq.nsmallest(4 * _MOST, names, key=lambda n: (distance(n), len(n.name))):
        *above, name = tree.path(each.place)[1:]
        match = Match(tree.key(each.place), name, above, each.alias)
        found.setdefault(int(tree.node[each.place]), match)
    return list(found.values())[:_MOST]


@lru_cache(2)
def _search_names(vocabulary: Vocabulary) -> list[_SearchName]:
    tree = vocabulary.tree
    others = [(vocabulary.names.exact[alias], alias) for alias in vocabulary.aliases]
    others += [(node, id_) for node in tree.nodes.values() if (id_ := tree.id(node))]
    named = [(place, None) for place in range(tree.size)] + others
    return [
        _SearchName(place, fold(alias or path[-1]), fold(join_path([*path, alias or ""])), alias)
        for place, alias in named
        if place != ROOT
        for path in [tree.path(place)]
    ]
