"""What goes wrong at a node or beneath it: the worst nodes, and the commonest confusions."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from taxoroute.figures.confusions import Confusions
from taxoroute.hierarchy import ROOT, Tree
from taxoroute.hierarchy.paths import NamePath
from taxoroute.policy import Policy
from taxoroute.web.tree import TreeCounts

FindConfusions = Callable[[str, str, Mapping[NamePath, int], int], Confusions]
"""`Scorer.confusions`."""

_ROWS_IN_OVERVIEW, _ROWS_AT_A_NODE = 5, 15


class Causes(NamedTuple):
    worst: list[int]
    """The places with the most errors of their own, worst first."""
    confusions: Confusions
    wrong: int
    """Every wrong decision that the confusions are drawn from."""


def find_causes(
    tree: Tree,
    top: int,
    nodes: Iterable[Mapping[str, Any]],
    traffic: TreeCounts,
    find: Callable[[Mapping[NamePath, int], int], Confusions],
) -> Causes:
    """`nodes` are the scorer's counts for one model and window, and `find` searches the same."""
    most, above = _ROWS_IN_OVERVIEW if top == ROOT else _ROWS_AT_A_NODE, tree.path(top)[1:]
    wrong: Counter[NamePath] = Counter()
    for node in nodes:
        path, count = node["path"][1:], node["wrong_department"] + node["wrong_within"]
        if count and path[: len(above)] == above:
            wrong[tuple(path)] += count
    erring = np.flatnonzero(traffic.wrong_here).tolist()
    beneath = [place for place in erring if top in tree.steps(place)]
    worst = sorted(beneath, key=lambda place: -traffic.wrong_here[place])[:most]
    return Causes(worst, find(wrong, most), wrong.total())


def mistakes_command(policy: Policy, top: int, model: str, window: str, horizon: timedelta) -> str:
    """The command that counts the same over every partition."""
    days, rest = divmod(horizon, timedelta(days=1))
    longest = f"{horizon.total_seconds():.0f}s" if rest else f"{days}d"
    words = ["taxoroute", "mistakes", "--since", longest if window == "all" else window]
    if top != ROOT:
        words += ["--node", policy.tree.key(top)]
    if policy.spec.input.model:
        words += ["--model", model]
    return shlex.join(words)
