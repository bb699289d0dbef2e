"""Whose tickets a reviewer with a list of departments may read, and how a policy widens that."""

from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

from taxoroute.console.review.tickets import department_today, node_at
from taxoroute.hierarchy import ROOT, NameIndex, Tree
from taxoroute.policy import Policy
from taxoroute.policy.counterparts import counterparts


def department_meant(name: str, names: NameIndex) -> str | None:
    """A right follows a rename or a merge, but not a department that became a part of another."""
    node = node_at([names.tree.name(ROOT), name], names)
    return names.tree.name(node) if node and names.tree.depth[node] == 1 else None


def covers(granted: Collection[str], department: str, names: NameIndex) -> bool:
    """`department` is a ticket's, by its name at the time."""
    meant = {department_meant(name, names) for name in granted}
    return department in granted or department_today(department, names) in meant


class Gain(NamedTuple):
    """The tickets that a reviewer may read only under the later of two policies."""

    nodes: list[int]
    """Of the earlier tree, without those that lie beneath another of them."""
    overrides: list[str]
    """Those that begin to decide tickets of any kind for the reviewer's departments."""


def gain(granted: Collection[str], before: Policy, after: Policy) -> Gain:
    @cache
    def reads(policy: Policy, departments: frozenset[str]) -> bool:
        return any(covers(granted, name, policy.names) for name in departments)

    def deciding(policy: Policy, homes: dict[int, frozenset[str]]) -> Iterator[str]:
        return (each.name for each in policy.overrides if each.to and reads(policy, homes[each.to]))

    old, new = _departments(before.tree), _departments(after.tree)
    # Tickets that were sent keep their department's name, and those to come get the new one.
    homes = [*old.items()]
    homes += ((node, new[now]) for node, now in counterparts(before.names, after.names).links)
    gained = {node for node, home in homes if reads(after, home) and not reads(before, old[node])}
    tops = sorted(
        node for node in gained if before.tree.node[before.tree.parent[node]] not in gained
    )
    decided = set(deciding(before, old))
    return Gain(tops, [name for name in deciding(after, new) if name not in decided])


def _departments(tree: Tree) -> dict[int, frozenset[str]]:
    """By node, and by place. In a graph a node may stand in several."""
    found = {ROOT: frozenset[str]()}
    for place, node in enumerate(tree.node[1:].tolist(), 1):
        found[place] = frozenset([tree.department_name(place) or ""])
        found[node] |= found[place]
    return found
