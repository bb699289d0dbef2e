"""The taxonomy as the page shows it, with each node's counts. However large, the page is small."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from taxoroute.dashboard.nodes import NODE_COLUMNS, NodeView
from taxoroute.dashboard.sorting import SortedTable, Sorting
from taxoroute.hierarchy import ROOT
from taxoroute.policy import Policy, destinations
from taxoroute.settings import Settings

_MOST_CHILDREN = 500
_MOST_ROWS = 60  # A further level is shown only if all of it fits.
_MOST_LEVELS = 8

_destinations = lru_cache(maxsize=1)(destinations)


@dataclass
class TreeRow:
    node: NodeView
    place: int
    name: str
    threshold: float | None
    """None where no threshold applies: at the root, and below `max_depth`."""
    topic: str
    inherits_topic: bool
    left_out: int
    """How many of its children have no row."""
    children: list["TreeRow"] = field(default_factory=list)
    """Most errors first, unless the reader chose an order."""

    def flattened(self, level: int = 0) -> Iterator[tuple["TreeRow", int]]:
        """This row and those beneath it, each with its level."""
        yield self, level
        for child in self.children:
            yield from child.flattened(level + 1)


def tree_order(sorting: Sorting) -> SortedTable:
    """It sorts siblings, so the tree keeps its shape."""
    return sorting.table("tree", **NODE_COLUMNS, stopped="counts.here.decided")


def outline(policy: Policy, settings: Settings, top: NodeView, order: SortedTable) -> TreeRow:
    """The rows from `top` down, level by level. Of too many children, the worst have one."""
    tree, topics = policy.tree, _destinations(policy, settings.topic_plan)
    model = policy.model(top.budget.model)
    deepest = tree.height if model.max_depth is None else model.max_depth

    def row(node: NodeView) -> TreeRow:
        place = node.place or ROOT
        return TreeRow(
            node=node,
            place=place,
            name=tree.name(place),
            threshold=float(model.thresholds[place]) if 0 < tree.depth[place] <= deepest else None,
            topic=topics[place],
            inherits_topic=node is not top and topics[place] == topics[tree.parent[place]],
            left_out=len(tree.children(place)),
        )

    first = row(top)
    level, rows = [first], 0
    for depth in range(_MOST_LEVELS):
        rows += sum(parent.left_out for parent in level)
        if depth and rows > _MOST_ROWS:
            break
        for parent in level:
            present = (part for part in parent.node.parts() if part.place is not None)
            shown = order.sorted(sorted(present, key=NodeView.urgency))[:_MOST_CHILDREN]
            shown.sort(key=lambda part: (-part.check.error.numerator, part.place))
            parent.children = list(map(row, order.sorted(shown)))
            parent.left_out -= len(parent.children)
        level = [child for parent in level for child in parent.children]
    return first
