"""The nodes that a sheet's rows describe, and where those rows contradict each other."""

import unicodedata
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from taxoroute.files.cells import is_blank, tidy, without_point_zero
from taxoroute.hierarchy.names import fold
from taxoroute.hierarchy.thresholds import Threshold
from taxoroute.policy.forms import checked_name
from taxoroute.problems import Option, Problem

NodeKey = Hashable
TOP: NodeKey = None
"""The parent of the nodes that have none in the sheet."""


def folded(name: str) -> str:
    """The form in which two spellings of one name are equal."""
    return " ".join(fold(name).split())


def means_top(parent: str) -> bool:
    """Whether a parent's cell says that there is none, unless a node goes by that."""
    return is_blank(parent) or without_point_zero(parent) in ("0", "-1")


@dataclass(frozen=True)
class NodeRow:
    """What one row says of one node. An empty text says nothing."""

    line: int
    path: list[str]
    id: str = ""
    name: str = ""
    parent: str = ""
    threshold: Threshold | None = None
    topic: str = ""
    shared: bool = False


@dataclass
class SheetNode:
    """A node, from all the rows that speak of it."""

    name: str
    id: str | None
    line: int
    threshold: Threshold | None = None
    topic: str | None = None
    shared: bool = False
    parents: dict[NodeKey, int] = field(default_factory=dict)
    """Each parent, with the row that first named it."""
    set_in: dict[str, int] = field(default_factory=dict)
    spellings: dict[str, list[int]] = field(default_factory=dict)
    """Each way in which the name is written, with its rows."""
    key: str = ""
    """What the policy calls the node; known only once the whole sheet is read."""


class Outline:
    """`faults` stop an import, and `notes` are shown beside one. Both name their rows."""

    def __init__(self) -> None:
        self.nodes: dict[NodeKey, SheetNode] = {}
        self.children: dict[NodeKey, list[NodeKey]] = {}
        self.roles: set[str] = set()
        self.faults: list[str | Problem] = []
        self.notes: list[str] = []
        self.rows_read = 0
        self.dropped: Counter[str] = Counter()
        """The rows that add nothing, by what they are."""

    def declare(self, key: NodeKey, name: str, id_: str | None, line: int) -> SheetNode:
        name = tidy(name)
        node = self.nodes.setdefault(key, SheetNode(name, id_, line))
        if name not in node.spellings:
            try:
                checked_name(name), checked_name(id_ or name)
            except ValueError as error:
                self.faults.append(f"row {line}: {error}.")
            if folded(node.name) != folded(name):
                self.faults.append(
                    f"rows {node.line} and {line}: {node.name!r} and {name!r} have the same id, "
                    f"{id_!r}. Give each its own."
                )
        node.spellings.setdefault(name, []).append(line)
        return node

    def choose_spellings(self) -> None:
        """Of a name's spellings take the commonest, and of those the plainest."""
        for node in (node for node in self.nodes.values() if len(node.spellings) > 1):
            lines = node.spellings
            node.name = max(lines, key=lambda name: (len(lines[name]), *_plainness(name)))
            self.notes += [
                f"{_rows([lines[name][0], lines[node.name][0]])}: took {name!r} for {node.name!r}."
                for name in lines
                if name != node.name
            ]

    def link(self, parent: NodeKey, child: NodeKey, line: int) -> None:
        parents = self.nodes[child].parents
        if parent not in parents:
            parents[parent] = line
            self.children.setdefault(parent, []).append(child)

    def assign(self, node: SheetNode, role: str, value: float | str, line: int) -> None:
        first = node.set_in.setdefault(role, line)
        if first == line:
            setattr(node, role, value)
        elif (earlier := getattr(node, role)) != value:
            self.faults.append(
                f"rows {first} and {line}: {node.name!r} has the {role}s {earlier!r} and "
                f"{value!r}. Keep one."
            )

    def check_shape(self, *, dag: bool) -> None:
        for node in self.nodes.values():
            if len(node.parents) > 1 and not (dag or node.shared):
                parents = " and ".join(map(self._describe, node.parents))
                cause = (
                    f"{_rows(list(node.parents.values()))}: {node.name!r} stands under {parents}"
                )
                advice = ". Keep one, give each its own id, or allow it with ", Option("dag"), "."
                self.faults.append(Problem(cause, *advice))
        try:
            TopologicalSorter(self.children).prepare()
        except CycleError as error:
            cycle = error.args[1]
            rows = _rows([self.nodes[key].line for key in cycle])
            names = " under ".join(map(self._describe, cycle))
            self.faults.append(f"{rows}: these form a circle: {names}. Change one parent.")

    def _describe(self, key: NodeKey) -> str:
        return "the top" if key is TOP else repr(self.nodes[key].name)


def _rows(lines: list[int]) -> str:
    *others, last = sorted(set(lines))
    return f"rows {', '.join(map(str, others))} and {last}" if others else f"row {last}"


def _plainness(name: str) -> tuple[bool, bool]:
    """Neither in full-width letters and the like, nor all in one case."""
    return unicodedata.is_normalized("NFKC", name), not (name.islower() or name.isupper())
