"""A taxonomy frozen into arrays, for deciding whole batches at once."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from taxoroute.hierarchy.arrays import Bools, Ints
from taxoroute.hierarchy.paths import SEPARATOR

ROOT = 0
UNKNOWN = -1
"""Stands for the node of a class that the taxonomy lacks."""

MAX_PLACES = 250_000
MAX_TOTAL_DEPTH = 5_000_000


class Tree:
    """The places of a taxonomy. A *place* is one path from the root.

    Places are numbered breadth-first in declared order, so siblings, and whole levels, are runs of
    numbers. The ledger stores these numbers: the order can never change.

    In a graph a node has a place for each path to it, and is known by the first. In a tree, places
    and nodes are the same thing.
    """

    def __init__(
        self, root: str, children: Mapping[str, Sequence[str]], names: Mapping[str, str]
    ) -> None:
        keys, parents, depths, departments = [root], [ROOT], [0], [ROOT]
        total_depth = 0
        for place, key in enumerate(keys):  # `keys` grows as we go: it is the queue
            for child in children[key]:
                departments.append(departments[place] or len(keys))
                keys.append(child)
                parents.append(place)
                depths.append(depths[place] + 1)
                total_depth += depths[-1]
            if len(keys) > MAX_PLACES or total_depth > MAX_TOTAL_DEPTH:
                raise ValueError(
                    f"the taxonomy is too large: the limits are {MAX_PLACES:,} paths from the root "
                    f"and {MAX_TOTAL_DEPTH:,} steps over all of them. Remove or merge nodes"
                )
        self._keys = keys
        self._names = names
        self.size = len(keys)
        self.nodes: dict[str, int] = {}
        """Each node by its key."""
        self.node: Ints = np.array([self.nodes.setdefault(k, p) for p, k in enumerate(keys)])
        self.parent: Ints = np.array(parents)
        self.depth: Ints = np.array(depths)
        self.department: Ints = np.array(departments)
        self.child_count: Ints = np.array([len(children[key]) for key in keys])
        self.first_child: Ints = np.cumsum(self.child_count) - self.child_count + 1
        self.is_leaf: Bools = self.child_count == 0
        self.leaves: Ints = np.flatnonzero(self.is_leaf)
        self.is_graph = len(self.nodes) < self.size
        self.height = depths[-1]

    def key(self, place: int) -> str:
        """The text that means this node and no other: its id, else its name, else its path."""
        return self._keys[place]

    def name(self, place: int) -> str:
        key = self._keys[place]
        return self._names.get(key, key)

    def id(self, place: int) -> str | None:
        """The node's id, if it has one apart from its name."""
        key = self._keys[place]
        return key if key != self.name(place) and SEPARATOR not in key else None

    def department_name(self, place: int) -> str | None:
        return None if place == ROOT else self.name(self.department[place])

    def children(self, place: int) -> range:
        first = int(self.first_child[place])
        return range(first, first + int(self.child_count[place]))

    def level(self, depth: int) -> range:
        return range(*np.searchsorted(self.depth, [depth, depth + 1]).tolist())

    def steps(self, place: int) -> list[int]:
        """The places from the root down to this one."""
        steps = [int(place)]
        while steps[-1] != ROOT:
            steps.append(int(self.parent[steps[-1]]))
        return steps[::-1]

    def path(self, place: int) -> list[str]:
        return [self.name(step) for step in self.steps(place)]

    def lineage(self, place: int) -> dict[int, int]:
        """The node and all its ancestors, nearest first, each with the fewest steps up to it."""
        queue = [int(self.node[place])]
        steps = {queue[0]: 0}
        for node in queue:
            for parent in self._parent_nodes.get(node, ()):
                if parent not in steps:
                    steps[parent] = steps[node] + 1
                    queue.append(parent)
        return steps

    @cached_property
    def namesakes(self) -> frozenset[int]:
        """The places whose path is also another node's: siblings with ids may share a name."""
        numbers: dict[tuple[int, str], int] = {}
        path_at = [ROOT]
        for place, parent in enumerate(self.parent[1:].tolist() if self._names else (), 1):
            path_at.append(numbers.setdefault((path_at[parent], self.name(place)), place))
        firsts = np.array(path_at)
        shared = firsts[self.node[firsts] != self.node[: len(firsts)]]
        return frozenset(np.flatnonzero(np.isin(firsts, shared)).tolist())

    def spread(self, nodes: Ints) -> tuple[Ints, Ints]:
        """Pair each of `nodes`, by position, with each place below the root that it adds to."""
        starts, places = self._reach
        counts = starts[nodes + 2] - starts[nodes + 1]
        positions = np.repeat(np.arange(len(nodes)), counts)
        shift = starts[nodes + 2] - np.cumsum(counts)
        return positions, places[np.arange(len(positions)) + shift[positions]]

    @cached_property
    def _parent_nodes(self) -> dict[int, list[int]]:
        parents: dict[int, list[int]] = {}
        edges = zip(self.node[1:].tolist(), self.node[self.parent[1:]].tolist(), strict=True)
        for child, parent in dict.fromkeys(edges):
            parents.setdefault(child, []).append(parent)
        return parents

    @cached_property
    def _reach(self) -> tuple[Ints, Ints]:
        """The places at or above each node, as one run per node, from UNKNOWN's empty run on."""
        places = np.arange(1, self.size)
        nodes = self.node[places]
        pairs = [places[:0]]
        while len(places):
            pairs.append(nodes * self.size + places)
            below_root = self.parent[places] != ROOT
            nodes, places = nodes[below_root], self.parent[places[below_root]]
        # Distinct pairs, so that a node with two paths to an ancestor counts there once.
        ordered = np.sort(np.concatenate(pairs))  # `np.unique` hashes, and takes far longer.
        nodes, places = np.divmod(ordered[np.diff(ordered, prepend=-1) > 0], self.size)
        return np.searchsorted(nodes, np.arange(UNKNOWN, self.size + 1)), places
