"""Each kind of edit. Drafts keep them, so this is a stored format (docs/formats.md)."""

import json
from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from taxoroute.hierarchy import thresholds
from taxoroute.policy.edits.override_terms import Terms, as_text, nodes_in, with_nodes

NodeRef = str
"""A node's key in the base policy, or for a node that an edit adds, a text that starts with `+`.

No later edit changes it.
"""
BudgetKey = Literal["max_error", "error", "per_department", "hold", "learn", "min_coverage"]

_REF_FIELDS = ("node", "parent", "source", "into", "like")


class _Edit(Struct, frozen=True, omit_defaults=True, tag_field="edit"):
    pass


class AddNode(_Edit, frozen=True, tag="add"):
    node: NodeRef
    parent: NodeRef
    name: str
    like: NodeRef | None = None
    """The node that it is split off, whose threshold, budget and topic it takes."""


class RenameNode(_Edit, frozen=True, tag="rename"):
    node: NodeRef
    name: str


class MoveNode(_Edit, frozen=True, tag="move"):
    """In a graph, no `source` gives the node a further parent, and no `parent` takes one away."""

    node: NodeRef
    source: NodeRef | None
    parent: NodeRef | None


class MergeNode(_Edit, frozen=True, tag="merge"):
    node: NodeRef
    into: NodeRef


class RemoveNode(_Edit, frozen=True, tag="remove"):
    """With all that is only beneath it."""

    node: NodeRef
    into: NodeRef


class ListedNode(Struct, frozen=True, array_like=True):
    node: NodeRef
    name: str
    id: str | None
    children: tuple[NodeRef, ...]


class ReplaceTree(_Edit, frozen=True, tag="reshape"):
    """A whole tree, from a spreadsheet."""

    replaces: str
    """The digest of the only tree that it may take the place of."""
    rows: tuple[ListedNode, ...]
    heirs: tuple[tuple[NodeRef, NodeRef], ...]
    """Each node that it lacks, with the one that gets its tickets."""


class SetAlias(_Edit, frozen=True, tag="alias"):
    node: NodeRef
    name: str
    keep: bool


class SetThreshold(_Edit, frozen=True, tag="threshold"):
    """The root's is the default. No value means the default, and no model means all of them."""

    node: NodeRef
    value: thresholds.Threshold | None
    model: str | None = None


class SetTopic(_Edit, frozen=True, tag="topic"):
    node: NodeRef
    topic: str | None


class SetBudget(_Edit, frozen=True, tag="budget"):
    """Without `max_error` there is no budget. No model means the top-level one."""

    key: BudgetKey
    value: float | bool | str | None
    model: str | None = None


class SetDepartmentBudget(_Edit, frozen=True, tag="departmentbudget"):
    node: NodeRef
    value: float | None
    model: str | None = None


class SetAuditRate(_Edit, frozen=True, tag="auditrate"):
    value: float


class SetOutOfScope(_Edit, frozen=True, tag="outofscope"):
    name: str
    keep: bool


class SetShare(_Edit, frozen=True, tag="share"):
    """A model that has a share is a shadow one no longer."""

    model: str
    value: float


class SetOverride(_Edit, frozen=True, tag="override"):
    """Without a name it adds an override at the end. Edits know one by its name at the time."""

    name: str | None
    terms: str
    """Those that change, as a JSON object in which null takes one away."""

    @property
    def changes(self) -> Terms:
        found: Terms = json.loads(self.terms)
        return found


class MoveOverride(_Edit, frozen=True, tag="moveoverride"):
    name: str
    before: str | None
    """None puts it last."""


class RemoveOverride(_Edit, frozen=True, tag="removeoverride"):
    name: str


OverrideEdit = SetOverride | MoveOverride | RemoveOverride
TreeEdit = AddNode | RenameNode | MoveNode | MergeNode | RemoveNode | ReplaceTree | SetAlias
Edit = (
    TreeEdit
    | SetThreshold
    | SetTopic
    | SetBudget
    | SetDepartmentBudget
    | SetAuditRate
    | SetOutOfScope
    | SetShare
    | OverrideEdit
)


def refs_in(edit: Edit) -> list[NodeRef]:
    """Those of a `ReplaceTree` are left out, since it stands or falls with the whole tree."""
    if isinstance(edit, SetOverride):
        return nodes_in(edit.changes)
    return [node for name in _REF_FIELDS if (node := getattr(edit, name, None)) is not None]


def with_refs(edit: Edit, new: Callable[[NodeRef], NodeRef]) -> Edit:
    """The same edit for a base policy in which the nodes have other keys."""
    if isinstance(edit, ReplaceTree):
        rows = (
            ListedNode(new(r.node), r.name, r.id, tuple(map(new, r.children))) for r in edit.rows
        )
        heirs = ((new(gone), new(heir)) for gone, heir in edit.heirs)
        return ReplaceTree(edit.replaces, tuple(rows), tuple(heirs))
    if isinstance(edit, SetOverride):
        return SetOverride(edit.name, as_text(with_nodes(edit.changes, new)))
    named = {name: getattr(edit, name, None) for name in _REF_FIELDS}
    return replace(edit, **{name: new(old) for name, old in named.items() if old is not None})
