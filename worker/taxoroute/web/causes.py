"""What goes wrong at a node or beneath it: the worst nodes, and the commonest confusions."""

import heapq
import shlex
from collections.abc import Callable, Mapping
from typing import NamedTuple

from taxoroute.dashboard.nodes import NodeView
from taxoroute.dashboard.renames import path_today
from taxoroute.evaluation import Ratio
from taxoroute.figures.confusions import Confusions
from taxoroute.figures.counts import CountTree
from taxoroute.figures.windows import DAY, SECOND, Window
from taxoroute.hierarchy import NameIndex
from taxoroute.hierarchy.paths import NamePath
from taxoroute.policy import Policy

FindConfusions = Callable[[str, str, Mapping[NamePath, int], int], Confusions]
"""`Scorer.confusions`."""

_ROWS_IN_OVERVIEW, _ROWS_AT_A_NODE = 5, 15


class Causes(NamedTuple):
    worst: list[tuple[NamePath, Ratio]]
    """The nodes with the most errors of their own, worst first."""
    confusions: Confusions


def find_causes(
    node: NodeView, stored: CountTree, names: NameIndex, window: Window, find: FindConfusions
) -> Causes:
    """`stored` has the root's counts by the names of their time, as the confusions have them."""
    most, by_node = _ROWS_AT_A_NODE if node.path else _ROWS_IN_OVERVIEW, node.counts.by_node
    wrong = {
        path: counts.wrong
        for path, counts in stored.by_node.items()
        if path_today(names, path) in by_node and counts.wrong
    }
    faulty = sorted({path_today(names, path) for path in wrong})
    errors = ((path, by_node[path].error(node.budget.kind)) for path in faulty)
    worst = heapq.nlargest(most, errors, key=lambda each: each[1].numerator)
    confusions = find(node.budget.model, window.name, wrong, most)
    return Causes([each for each in worst if each[1].numerator], confusions)


def mistakes_command(policy: Policy, top: int, model: str, window: Window) -> str:
    """The command that counts the same over every partition."""
    days, rest = divmod(window.length, DAY)
    longest = f"{window.length / SECOND:.0f}s" if rest else f"{days}d"
    words = ["taxoroute", "mistakes", "--since", longest if window.name == "all" else window.name]
    if top:
        words += ["--node", policy.tree.key(top)]
    if policy.spec.input.model:
        words += ["--model", model]
    return shlex.join(words)
