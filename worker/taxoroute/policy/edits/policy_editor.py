"""Makes each edit, and says in a sentence what it did."""

from collections.abc import Iterable
from typing import Any

from taxoroute.hierarchy.thresholds import Threshold, by_node
from taxoroute.policy.edits import kinds
from taxoroute.policy.edits.kinds import Edit, NodeRef, TreeEdit
from taxoroute.policy.edits.override_editor import OverrideEditor
from taxoroute.policy.edits.phrases import (
    budget_sentence,
    for_model,
    share_sentence,
    threshold_percent,
)
from taxoroute.policy.edits.tree_editor import EditError, TreeEditor
from taxoroute.policy.policy import Policy
from taxoroute.prose import stated_percent


class PolicyEditor(TreeEditor):
    """The tree with the settings. Of thresholds it has only those that the edits set.

    Raises `EditError` for the first edit that cannot be made.
    """

    def __init__(self, base: Policy, edits: Iterable[Edit] = ()) -> None:
        super().__init__(base)
        key = base.tree.key
        self.thresholds: list[kinds.SetThreshold] = []
        self.like: dict[NodeRef, NodeRef] = {}
        """For a node that was split off, the node of the base whose threshold it shares."""
        self._split_from: dict[NodeRef, NodeRef] = {}
        self.topics: dict[NodeRef, str | None] = {key(n): each for n, each in base.routes.items()}
        """None is a choice of the usual topic. A renamed department without one keeps its own."""
        self.budgets: dict[str | None, dict[str, Any]] = {}
        """By model, as in the document, but with the departments' by ref."""
        for model, section in [(None, base.document), *base.document.get("models", {}).items()]:
            if budget := section.get("budget"):
                own = by_node(budget.get("departments", {}), base.names)
                self.budgets[model] = budget | {"departments": {key(n): own[n] for n in own}}
        self.audit_rate = base.spec.audit_rate
        self.out_of_scope = list(base.spec.out_of_scope)
        self.shares: dict[str, float] = {}
        """Those that the edits set."""
        self.overrides = OverrideEditor(self)
        self.sentences = [self._make(edit) for edit in edits]

    def _make(self, edit: Edit) -> str:
        if isinstance(edit, TreeEdit):
            sentence = self._change_tree(edit)
            self.overrides.follow_tree()
            return sentence
        if isinstance(edit, kinds.OverrideEdit):
            return self._change_overrides(edit)
        if (model := getattr(edit, "model", None)) is not None and model not in self.base.models:
            raise EditError(f"The policy has no model “{model}”.")
        match edit:
            case kinds.SetThreshold(node, value):
                self.thresholds.append(edit)
                return self._threshold_sentence(node, value) + f"{for_model(model)}."
            case kinds.SetTopic(node, topic):
                self.topics[node] = topic
                queue = f"the queue {topic}" if topic else "the usual queue"
                return f"Send the tickets of “{self.name(node)}” to {queue}."
            case kinds.SetBudget(key, value):
                self._set_budget(model, key, value)
                return budget_sentence(key, value) + f"{for_model(model)}."
            case kinds.SetDepartmentBudget(node, share):
                return self._set_department_budget(model, node, share) + f"{for_model(model)}."
            case kinds.SetAuditRate(rate):
                self.audit_rate = rate
                return f"Audit {stated_percent(rate)} of the tickets."
            case kinds.SetOutOfScope(name, keep):
                return self._set_out_of_scope(name, keep=keep)
            case kinds.SetShare(model, share):
                self._set_share(model, share)
                return share_sentence(model, share)

    def _change_overrides(self, edit: kinds.OverrideEdit) -> str:
        match edit:
            case kinds.SetOverride(name):
                if name is None:
                    return self.overrides.add(edit.changes)
                return self.overrides.change(name, edit.changes)
            case kinds.MoveOverride(name, before):
                return self.overrides.move(name, before)
            case kinds.RemoveOverride(name):
                return self.overrides.remove(name)

    def _change_tree(self, edit: TreeEdit) -> str:
        if isinstance(edit, kinds.ReplaceTree):
            self.replace(edit)
            return "Arrange the tree as in the spreadsheet."
        if isinstance(edit, kinds.AddNode):
            self._refuse_out_of_scope(edit.name)
            self.add(edit.node, edit.parent, edit.name)
            if edit.like is not None:
                self._take_after(edit.node, edit.like)
            return f"Add “{edit.name}” {self._within(edit.parent)}."
        name = self.name(edit.node)
        self._refuse_to_hide_a_split(edit)
        match edit:
            case kinds.RenameNode(node, new):
                self._refuse_out_of_scope(new)
                self.rename(node, new)
                return f"Rename “{name}” to “{new}”."
            case kinds.MoveNode(node, source, parent):
                return self._move(node, source, parent)
            case kinds.MergeNode(node, into):
                dissolved = into in self.parents[node]
                self.merge(node, into)
                if dissolved:
                    return f"Remove “{name}”, and keep what is in it {self._within(into)}."
                return f"Merge “{name}” into “{self.name(into)}”."
            case kinds.RemoveNode(node, into):
                self.remove(node, into)
                heir = self.heirs[node]
                to = "triage" if heir == self.root else f"“{self.name(heir)}”"
                return f"Remove “{name}”. Its tickets go to {to}."
            case kinds.SetAlias(node, other, True):
                self._refuse_out_of_scope(other)
                self.give_name(other, node)
                return f"Let “{other}” stand for “{name}”."
            case kinds.SetAlias(node, other):
                self.drop_name(other, node)
                return f"Let “{other}” no longer stand for “{name}”."

    def _refuse_to_hide_a_split(self, edit: TreeEdit) -> None:
        """Only its place says what a part was split from, and old decisions are judged by that."""
        if not isinstance(edit, kinds.MoveNode | kinds.MergeNode | kinds.RemoveNode):
            return
        touched = {edit.into} if isinstance(edit, kinds.RemoveNode) else set(kinds.refs_in(edit))
        for part, whole in self._split_from.items():
            is_merged = isinstance(edit, kinds.MergeNode) and edit.node == whole
            if part in self.names and (is_merged or not touched.isdisjoint(self.beneath(part))):
                raise EditError(
                    f"Publish the split of “{self.name(whole)}” first, and do this afterwards. "
                    "Otherwise tickets that were rightly sent there would count as wrong."
                )

    def _within(self, parent: NodeRef) -> str:
        return "among the departments" if parent == self.root else f"in “{self.name(parent)}”"

    def _move(self, node: NodeRef, source: NodeRef | None, parent: NodeRef | None) -> str:
        name = self.name(node)
        if parent is not None:
            self.link(node, parent)
        if source is not None:
            self.unlink(node, source)
        if not self.parents[node] or (self.parents[node][1:] and not self.dag):
            raise EditError(f"“{name}” must stand in {'a' if self.dag else 'exactly one'} place.")
        if parent is None:
            return f"No longer list “{name}” {self._within(source or self.root)}."
        if source is None:
            return f"Also list “{name}” {self._within(parent)}."
        if parent == self.root:
            return f"Make “{name}” a department."
        return f"Move “{name}” to “{self.name(parent)}”."

    def _take_after(self, node: NodeRef, other: NodeRef) -> None:
        self.name(other)
        self.overrides.split(other, node)
        self.like[node] = self.like.get(other, other)
        chosen = [each for each in self.thresholds if each.node == other]
        self.thresholds += (kinds.SetThreshold(node, each.value, each.model) for each in chosen)
        if other in self.parents[node]:
            self._split_from[node] = other
            return
        if self.parents[node] != [self.root]:
            self.topics[node] = self.topics.get(other)
        for budget in self.budgets.values():
            if other in budget["departments"]:
                budget["departments"][node] = budget["departments"][other]

    def _threshold_sentence(self, node: NodeRef, value: Threshold | None) -> str:
        if value is None:
            return f"Give “{self.name(node)}” the usual threshold"
        whose = "usual threshold" if node == self.root else f"threshold of “{self.name(node)}”"
        return f"Set the {whose} to {threshold_percent(value)}"

    def _budget(self, model: str | None) -> dict[str, Any]:
        if model not in self.budgets:
            raise EditError("There is no budget yet. Say first how many tickets may be wrong.")
        return self.budgets[model]

    def _set_budget(self, model: str | None, key: str, value: object) -> None:
        if key == "max_error" and value is None:
            self.budgets.pop(model, None)
        elif key == "max_error":
            self.budgets.setdefault(model, {"departments": {}})[key] = value
        elif value is None or value is False or value == "node":  # the defaults
            self._budget(model).pop(key, None)
            if key == "hold":
                self._budget(model).pop("learn", None)
        elif key == "learn" and not self._budget(model).get("hold"):
            raise EditError("The tuner can learn only if it may move the thresholds. Allow both.")
        else:
            self._budget(model)[key] = value

    def _set_department_budget(self, model: str | None, node: NodeRef, share: float | None) -> str:
        name, own = self.name(node), self._budget(model)["departments"]
        if self.root not in self.parents[node]:
            raise EditError(f"“{name}” is not a department, so it can have no budget.")
        if share is None:
            own.pop(node, None)
            return f"Let “{name}” share the common budget"
        own[node] = share
        return f"Give “{name}” a budget of {stated_percent(share)}"

    def _set_share(self, model: str, share: float) -> None:
        given = (name for name, own in self.base.spec.models.items() if own.share is not None)
        if others := {*given, *self.shares} - {model}:
            raise EditError(f"Only one model can have a share, and “{others.pop()}” has one.")
        self.shares[model] = share

    def _set_out_of_scope(self, name: str, *, keep: bool) -> str:
        others = [each for each in self.out_of_scope if each != name]
        if not keep:
            self.out_of_scope = others
            return f"Let the label “{name}” no longer mean out of scope."
        if (
            name in self.names.values()
            or self.heir(self.known_as.get(name, self.root)) != self.root
        ):
            raise EditError(f"“{name}” stands for a category, so it cannot mean out of scope.")
        self.out_of_scope = [*others, name]
        return f"Let the label “{name}” mean out of scope."

    def _refuse_out_of_scope(self, name: str) -> None:
        if name in self.out_of_scope:
            raise EditError(f"The label “{name}” means out of scope. Choose another name.")
