"""Counts go by the names of their time. Pages show them under today's, so that none is split."""

from functools import lru_cache

from taxoroute.figures.counts import CountTree
from taxoroute.hierarchy import ROOT, NameIndex
from taxoroute.hierarchy.paths import NamePath, join_path


def path_today(names: NameIndex, path: NamePath) -> NamePath:
    """Each name leads to the child that now answers to it. Where none does, the rest is kept."""
    tree, children = names.tree, _children(names)
    place, today = ROOT, list[str]()
    for depth, name in enumerate(path, 1):
        if (child := children.get((place, name))) is None:
            texts = join_path(path[:depth]), join_path([*today, name]), name
            heirs = (children.get((place, names.find(text))) for text in texts)
            child = next(filter(None, heirs), None)
        if child is None:
            break
        place = child
        today.append(tree.name(child))
    return (*today, *path[len(today) :])


def counts_today(names: NameIndex, *parts: CountTree) -> CountTree:
    """The sum of counts at nodes that are one today."""
    renamed = (
        (path_today(names, path), own) for each in parts for path, own in each.by_node.items()
    )
    counts = ((path, key, amount) for path, own in renamed for key, amount in own.items())
    return CountTree(counts, path_today(names, parts[0].path))


@lru_cache(maxsize=1)
def _children(names: NameIndex) -> dict[tuple[int, str | int | None], int]:
    """Each place, by its parent and its name, and by its parent and its node."""
    tree = names.tree
    parents, nodes = tree.parent.tolist(), tree.node.tolist()
    return {
        (parents[place], key): place
        for place in range(1, tree.size)
        for key in (tree.name(place), nodes[place])
    }
