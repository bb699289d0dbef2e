"""What a sheet does to a policy that exists: as edits, in words, and whether it can be meant."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from taxoroute.hierarchy import ROOT, Tree
from taxoroute.hierarchy.thresholds import Threshold
from taxoroute.policy import Policy
from taxoroute.policy.counterparts import counterparts
from taxoroute.policy.edits import kinds
from taxoroute.policy.edits.edited_policy import EditedPolicy
from taxoroute.policy.edits.kinds import Edit, NodeRef
from taxoroute.prose import counted, listed, quoted
from taxoroute.sheets.outline import folded
from taxoroute.sheets.policy_import import default_threshold, node_routes, node_thresholds

_MOST_CHOICES = 200


class MissingNode(NamedTuple):
    """A node that the sheet lacks, with the keys of the sheet that may get its tickets."""

    node: NodeRef
    new_names: list[str]
    heirs: list[str]
    """For if it was removed. The first is its nearest ancestor, which gets them unasked."""


class SheetEdits:
    """The edits that make a draft what a sheet says, so that aliases are kept for it too."""

    def __init__(self, sheet: Policy, roles: Collection[str], draft: EditedPolicy) -> None:
        """`roles` are those of the sheet's columns."""
        self._sheet, self._roles, self._draft = sheet, roles, draft
        self._kept = counterparts(
            draft.policy.judge.vocabulary.own_names, sheet.judge.vocabulary.own_names
        )
        self.missing = list(self._missing())

    def edits(
        self, heirs: Mapping[NodeRef, str], prefix: str, origin: Policy, in_force: Policy
    ) -> list[Edit]:
        """`origin` was in force at the download. `prefix` starts the refs of new nodes."""
        tree, editor = self._sheet.tree, self._draft.editor
        refs = {new: self._draft.ref(old) for old, new in self._kept.items()}
        merged = []
        for node, _, (ancestor, *_) in self.missing:
            place = tree.nodes[heirs[node] if heirs.get(node) in tree.nodes else ancestor]
            if refs.setdefault(place, node) != node:
                merged.append((node, refs[place]))
        refs = {node: refs.get(node, f"{prefix}{node}") for node in tree.nodes.values()}
        rows = tuple(
            kinds.ListedNode(
                ref,
                tree.name(node),
                tree.id(node) if "id" in self._roles or tree.id(node) else editor.ids.get(ref),
                tuple(refs[child] for child in tree.node[tree.children(node)].tolist()),
            )
            for node, ref in refs.items()
        )
        is_same = set(rows) == {
            kinds.ListedNode(node, name, editor.ids.get(node), tuple(editor.children[node]))
            for node, name in editor.names.items()
        }
        replacement = [] if is_same else [kinds.ReplaceTree(editor.digest(), rows, tuple(merged))]
        keys = {ref: tree.key(node) for node, ref in refs.items()}
        return [*replacement, *self._settings(keys, origin, in_force)]

    def _missing(self) -> Iterator[MissingNode]:
        old, new = self._draft.policy.tree, self._sheet.tree
        homes, added = dict(self._kept), self._kept.added()
        for node in self._kept.removed():
            home = homes[node] = homes[int(old.node[old.parent[node]])]
            beside = dict.fromkeys(new.node[new.children(home)].tolist())
            names = sorted(added, key=beside.__contains__, reverse=True)[:_MOST_CHOICES]
            heirs = (n for n in dict.fromkeys([home, ROOT, *beside]) if n not in names)
            choices = ([*map(new.key, each)] for each in (names, islice(heirs, _MOST_CHOICES)))
            yield MissingNode(self._draft.ref(node), *choices)

    def _settings(
        self, keys: Mapping[NodeRef, str], origin: Policy, in_force: Policy
    ) -> Iterator[Edit]:
        """A cell that is as it was downloaded does not undo what was published since."""
        at_origin = counterparts(self._draft.base.names, origin.names).by_key()
        for role, (read, edit) in _SETTINGS.items():
            sheet, draft, then, now = map(read, (self._sheet, self._draft.policy, origin, in_force))
            for node, key in keys.items() if role in self._roles else ():
                cell, was = sheet.get(key), then.get(at_origin.get(node, ""))
                is_outdated = cell == was != now.get(node)
                if cell != draft.get(self._draft.keys.get(node, "")) and not is_outdated:
                    yield edit(node, cell)


def _thresholds(policy: Policy) -> dict[str, Threshold]:
    return node_thresholds(policy) | {policy.tree.key(ROOT): default_threshold(policy)}


_SETTINGS: dict[
    str, tuple[Callable[[Policy], Mapping[str, Any]], Callable[[NodeRef, Any], Edit]]
] = {
    "threshold": (_thresholds, kinds.SetThreshold),
    "topic": (node_routes, kinds.SetTopic),
}


def rows_account(read: int, dropped: Counter[str]) -> str:
    reasons = "; ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count)
    counts = f"{read:,} read, {read - dropped.total():,} used, {dropped.total():,} dropped"
    return f"{counts} ({reasons})." if reasons else f"{counts}."


def describe_change(before: Policy, after: Policy) -> list[str]:
    old, new, nodes = before.tree, after.tree, counterparts(before.names, after.names)
    names = ((old.name(node), new.name(now)) for node, now in sorted(nodes.items()))
    changes = {
        "removes": [repr(old.name(node)) for node in nodes.removed()],
        "adds": [repr(new.name(node)) for node in nodes.added()],
        "renames": [f"{was!r} to {name!r}" for was, name in names if was != name],
    }
    return [
        f"{verb} {counted(len(which), 'node')}: {listed(which, 10)}."
        for verb, which in changes.items()
        if which
    ]


def unlikely_change(old: Tree, new: Tree) -> str | None:
    """What marks the wrong file or a misread one, which must not replace a good policy."""
    # By name, and not by counterpart: in the wrong file an id such as 7 may match by chance.
    names = {folded(new.name(node)) for node in new.nodes.values()}
    leaves = [old.name(node) for node in old.nodes.values() if old.is_leaf[node]]
    lost = [name for name in leaves if folded(name) not in names]
    if 2 * len(lost) > len(leaves):
        return f"it lacks {len(lost):,} of the policy's {len(leaves):,} leaves: {quoted(lost, 5)}"
    if new.height == 1 < old.height:
        return "it puts every node directly under the root"
    before, after = _edges(old), _edges(new)
    if len(before & {(child, parent) for parent, child in after}) > len(before & after):
        return "it turns the tree upside down, with parents under their children"
    return _sunk_departments(old, new)


def _sunk_departments(old: Tree, new: Tree) -> str | None:
    """A total or a mistyped root is a second top node, and so makes a department of the root."""
    departments = {folded(old.name(at)) for at in old.children(ROOT)}
    tops = list(new.children(ROOT))
    if any(folded(new.name(top)) in departments for top in tops):
        return None
    for top in tops:
        below = {folded(new.name(at)) for at in new.children(top)}
        others = [other for other in tops if other != top]
        is_root = folded(new.name(top)) == folded(old.name(ROOT)) == folded(new.name(ROOT))
        if others and below & departments and (is_root or all(new.is_leaf[at] for at in others)):
            return (
                f"it makes one department of {new.name(top)!r}, since "
                f"{quoted(map(new.name, others), 5)} stands beside it at the top. "
                "Remove a row that is a remark, or correct its first name"
            )
    return None


def _edges(tree: Tree) -> set[tuple[str, str]]:
    below = (at for at in range(1, tree.size) if tree.parent[at] != ROOT)
    return {(folded(tree.name(tree.parent[at])), folded(tree.name(at))) for at in below}
