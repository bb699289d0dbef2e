"""A policy's tree in a form that is cheap to change, with every name that its nodes have had."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache

import msgspec

from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy import ROOT, names
from taxoroute.hierarchy.paths import SEPARATOR
from taxoroute.policy import Policy
from taxoroute.policy.calibrations import names_in
from taxoroute.policy.edits.kinds import NodeRef, ReplaceTree

_fold = lru_cache(1 << 14)(names.fold)


class EditError(TaxorouteError):
    """An edit that cannot be made. It spoils the editor that tried it."""


class TreeEditor:
    """Its dictionaries are keyed by `NodeRef`."""

    def __init__(self, base: Policy) -> None:
        tree = base.tree
        self.base, self.root, self.dag = base, tree.key(ROOT), base.spec.taxonomy.dag
        self.names = {key: tree.name(node) for key, node in tree.nodes.items()}
        self.ids = {key: id_ for key, node in tree.nodes.items() if (id_ := tree.id(node))}
        self.children = {key: [*map(tree.key, tree.children(n))] for key, n in tree.nodes.items()}
        self.parents = self._parents()
        self.heirs: dict[NodeRef, NodeRef] = {}
        """Where the tickets of each node that is gone went. That node may be gone too."""
        self.known_as = {text: tree.key(node) for text, node in _texts_in_use(base)}
        """The node of each text that outputs and labels may hold, apart from plain paths."""
        self.dropped: set[tuple[str, NodeRef]] = set()
        """Names that were taken from a node on purpose, so that its paths by them go too."""

    def name(self, node: NodeRef) -> str:
        if node not in self.names:
            was = self.base.tree.nodes.get(node)
            what = "One of its categories" if was is None else f"“{self.base.tree.name(was)}”"
            raise EditError(f"{what} is no longer in the tree.")
        return self.names[node]

    def heir(self, node: NodeRef) -> NodeRef:
        while node not in self.names:
            node = self.heirs[node]
        return node

    def beneath(self, node: NodeRef) -> list[NodeRef]:
        """The node and all below it, level by level."""
        found, seen = [node], {node}
        for each in found:
            found += (new := [child for child in self.children[each] if child not in seen])
            seen.update(new)
        return found

    def digest(self) -> str:
        """Of the names, ids and shape, whatever the refs are."""
        numbers = {node: number for number, node in enumerate(self.beneath(self.root))}
        rows = [
            (self.names[node], self.ids.get(node), [numbers[each] for each in self.children[node]])
            for node in numbers
        ]
        return hashlib.sha256(msgspec.json.encode(rows)).hexdigest()[:12]

    def add(self, node: NodeRef, parent: NodeRef, name: str) -> None:
        self._refuse_taken(name, node)
        self.names[node], self.children[node], self.parents[node] = name, [], []
        self.link(node, parent)

    def rename(self, node: NodeRef, name: str) -> None:
        self._refuse_taken(name, node)
        for parent in self.parents[node]:
            self._refuse_twin(name, node, parent)
        self.names[node] = name

    def link(self, node: NodeRef, parent: NodeRef) -> None:
        name, home = self.name(node), self.name(parent)
        if node in self.children[parent]:
            raise EditError(f"“{name}” is in “{home}” already.")
        if parent in self.beneath(node):
            raise EditError(f"“{home}” is a part of “{name}”, so it cannot hold it.")
        self._refuse_twin(name, node, parent)
        self.children[parent].append(node)
        self.parents[node].append(parent)

    def unlink(self, node: NodeRef, parent: NodeRef) -> None:
        name, home = self.name(node), self.name(parent)
        if node not in self.children[parent]:
            raise EditError(f"“{name}” is no longer in “{home}”.")
        self.children[parent].remove(node)
        self.parents[node].remove(parent)

    def merge(self, node: NodeRef, into: NodeRef) -> None:
        """Its children move over, and one that meets a namesake there is merged with it."""
        self._refuse_heir(node, into)
        # A model that scores every node has counted a node's tickets in its ancestors already.
        counted_twice = self.base.spec.input.combiner and node in self.beneath(into)
        self._cut_off(node)
        for child in list(self.children[node]):
            self.unlink(child, node)
            if (twin := self._twin(self.names[child], child, into)) is not None:
                self.merge(child, twin)
            elif child not in self.children[into]:
                self.link(child, into)
        self._bequeath(node, self.root if counted_twice else into)

    def remove(self, node: NodeRef, into: NodeRef) -> None:
        self._refuse_heir(node, into)
        self._cut_off(node)
        orphans = [node]
        for orphan in orphans:
            for child in self.children[orphan]:
                self.parents[child].remove(orphan)
                orphans += [] if self.parents[child] else [child]
            self._bequeath(orphan, self.root if self.base.spec.input.combiner else into)

    def replace(self, edit: ReplaceTree) -> None:
        if edit.replaces != self.digest():
            raise EditError("The spreadsheet was compared with a tree that has changed since.")
        self.names = {row.node: row.name for row in edit.rows}
        self.ids = {row.node: row.id for row in edit.rows if row.id}
        self.children = {row.node: list(row.children) for row in edit.rows}
        self.parents = self._parents()
        self.dag |= any(parents[1:] for parents in self.parents.values())
        self.heirs |= edit.heirs
        for row in edit.rows:  # A row that goes by another node's former name takes it over.
            if (holder := self._holder(row.name, row.node)) is not None:
                self.drop_name(row.name, holder)

    def give_name(self, name: str, node: NodeRef) -> None:
        self._refuse_taken(name, node)
        if is_path(name) and name not in self.known_as and self.base.names.knows(name):
            raise EditError(f"“{name}” is the path of a category already.")
        if self.heir(self.known_as.setdefault(name, node)) != node or (
            name != self.name(node) and name in self.names.values()
        ):
            raise EditError(f"“{name}” is the name of another category.")

    def drop_name(self, name: str, node: NodeRef) -> None:
        if name not in self.known_as or self.heir(self.known_as[name]) != node:
            raise EditError(f"“{name}” no longer stands for “{self.name(node)}”.")
        self.dropped.add((name, self.known_as.pop(name)))

    def _parents(self) -> dict[NodeRef, list[NodeRef]]:
        parents: dict[NodeRef, list[NodeRef]] = {node: [] for node in self.children}
        for parent, children in self.children.items():
            for child in children:
                parents[child].append(parent)
        return parents

    def _cut_off(self, node: NodeRef) -> None:
        for parent in list(self.parents[node]):
            self.unlink(node, parent)

    def _bequeath(self, node: NodeRef, heir: NodeRef) -> None:
        del self.names[node], self.children[node], self.parents[node]
        self.ids.pop(node, None)
        self.heirs[node] = heir

    def _twin(self, name: str, node: NodeRef, parent: NodeRef) -> NodeRef | None:
        others = (child for child in self.children[parent] if child != node)
        return next((each for each in others if _fold(self.names[each]) == _fold(name)), None)

    def _holder(self, text: str, node: NodeRef) -> NodeRef | None:
        """Another node that answers to this text, though that is not its name."""
        holder = self.heir(self.known_as[text]) if text in self.known_as else node
        return None if holder == node or self.names[holder] == text else holder

    def _refuse_heir(self, node: NodeRef, into: NodeRef) -> None:
        name, other = self.name(node), self.name(into)
        if into in self.beneath(node):
            raise EditError(f"“{other}” is a part of “{name}”. Choose one that lies outside it.")

    def _refuse_twin(self, name: str, node: NodeRef, parent: NodeRef) -> None:
        if self._twin(name, node, parent) is not None:
            raise EditError(
                f"“{self.names[parent]}” has a category named “{name}” already. "
                "Merge the two, or choose another name."
            )

    def _refuse_taken(self, name: str, node: NodeRef) -> None:
        """Two nodes may share a name, but none may catch outputs that are meant for another."""
        folded = _fold(name)
        for other, own in self.names.items():
            if _fold(own) == folded and other != node:
                if self.root in (node, other):
                    raise EditError(f"Only the whole tree or a category can be named “{own}”.")
                if own != name:
                    raise EditError(f"There is a “{own}” already. Spell it alike, or rename one.")
        for text in self.known_as:
            if _fold(text) == folded and (holder := self._holder(text, node)) is not None:
                raise EditError(
                    f"“{text}” still stands for “{self.names[holder]}”, since the model may use "
                    f"it. Choose another name, or first take it off the other names of "
                    f"“{self.names[holder]}”."
                )


def is_path(text: str) -> bool:
    return SEPARATOR in text


def _texts_in_use(policy: Policy) -> Iterator[tuple[str, int]]:
    """A list of classes may spell a name in a way that is only found by a search."""
    yield from policy.names.exact.items()
    lists: list[list[str] | str | None] = [policy.spec.labels.classes]
    for model in policy.models.values():
        lists += [model.classes, names_in(model.calibrator) if model.calibrator else None]
    for classes in (each for each in lists if isinstance(each, list)):
        found = zip(classes, map(policy.names.find, classes), strict=True)
        yield from ((text, node) for text, node in found if node is not None)
