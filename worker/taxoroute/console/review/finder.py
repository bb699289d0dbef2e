"""Finds nodes by what a reviewer types: parts of a name, an alias or a path."""

import heapq
import re
from functools import lru_cache
from typing import NamedTuple

from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.names import fold
from taxoroute.hierarchy.paths import split_path
from taxoroute.policy.vocabulary import Vocabulary

_MOST = 8
_EXACT, _WHOLE_NAME, _BEGINNING, _INSIDE = range(4)
# Chinese and Japanese have no spaces, so a word may begin at any of their characters.
_BEFORE_A_WORD = re.compile(r"[\W_\u2e80-\U0010ffff]")


class Match(NamedTuple):
    key: str
    name: str
    above: list[str]
    """Its ancestors below the root."""
    alias: str | None
    """The other name by which it was found."""
    is_meant: bool
    """Whether the text leaves no doubt, so that Enter may take this match unseen."""


class _SearchName(NamedTuple):
    place: int
    name: str
    path: str
    alias: str | None


def find_nodes(vocabulary: Vocabulary, text: str) -> list[Match]:
    """Every word must occur. Whole names come first, then beginnings, then short names."""
    tree, steps = vocabulary.tree, split_path(fold(text[:200]))
    if steps[1:] and steps[0] == fold(tree.name(ROOT)):
        steps = steps[1:]
    if not (words := " ".join(steps).replace(">", " ").split()):
        return []
    whole, exact = " ".join(words), vocabulary.names.find(text.strip())
    names = _search_names(vocabulary)
    for word in words:
        names = [each for each in names if word in each.path]

    def fit(each: _SearchName) -> int:
        if tree.node[each.place] == exact:
            return _EXACT
        if each.name == whole:
            return _WHOLE_NAME
        is_own = any(_begins_a_word(word, each.name) for word in words)
        all_begin = is_own and all(_begins_a_word(word, each.path) for word in words)
        return _BEGINNING if all_begin else _INSIDE

    def distance(each: _SearchName) -> tuple[int, ...]:
        name, is_alias = each.name, each.alias is not None
        return fit(each), not name.startswith(whole), words[-1] not in name, is_alias, len(name)

    found: dict[int, _SearchName] = {}
    for each in heapq.nsmallest(4 * _MOST, names, key=distance):
        found.setdefault(int(tree.node[each.place]), each)
    best = list(found.values())[:_MOST]
    doubt = fit(best[1]) if best[1:] else _INSIDE
    return [
        Match(tree.key(each.place), name, above, each.alias, fit(each) < doubt)
        for each in best
        for *above, name in [tree.path(each.place)[1:]]
    ]


def _begins_a_word(word: str, text: str) -> bool:
    """A bare "log" begins "Login", and not "Catalog"."""
    before = f" {text}".split(word)[:-1]
    return any(_BEFORE_A_WORD.match(each[-1:] or word[-1]) for each in before)


@lru_cache(2)
def _search_names(vocabulary: Vocabulary) -> list[_SearchName]:
    tree = vocabulary.tree
    others = [(vocabulary.names.exact[alias], alias) for alias in vocabulary.aliases]
    others += [(node, id_) for node in tree.nodes.values() if (id_ := tree.id(node))]
    named = [(place, None) for place in range(tree.size)] + others
    return [
        _SearchName(place, fold(alias or path[-1]), fold(" ".join([*path, alias or ""])), alias)
        for place, alias in named
        if place != ROOT
        for path in [tree.path(place)[1:]]  # The root's name would match every place.
    ]
