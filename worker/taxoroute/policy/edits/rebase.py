"""Taking edits over to a policy that someone else has published since they were made.

An edit *collides* if they changed what it would overwrite, or if it can no longer be made.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy import ROOT
from taxoroute.policy.counterparts import counterparts
from taxoroute.policy.destinations import TopicPlan, destinations
from taxoroute.policy.document import canonical_json
from taxoroute.policy.edits import kinds
from taxoroute.policy.edits.edited_policy import EditedPolicy
from taxoroute.policy.edits.kinds import Edit, NodeRef, refs_in, with_refs
from taxoroute.policy.edits.override_terms import with_nodes
from taxoroute.policy.edits.policy_editor import PolicyEditor
from taxoroute.policy.edits.tree_editor import EditError, is_path
from taxoroute.policy.model import OTHER_MODEL
from taxoroute.policy.policy import Policy
from taxoroute.policy.thresholds import usual_threshold

_GONE = "\0"
"""No key holds a control character, so with this before it a key names no node."""


@lru_cache(8)
def rebase(
    edits: tuple[Edit, ...], before: Policy, theirs: Policy, plan: TopicPlan
) -> Sequence[Edit | TaxorouteError]:
    """Each edit by the keys of their policy, or else why it collides.

    `before` is what their change replaced: the edits' base, or that with the tuner's changes.
    """
    keys = {key: _GONE + key for key in before.tree.nodes}
    keys |= counterparts(before.names, theirs.names).by_key()
    old = _Facts(before, {key: key for key in keys}, plan)
    new = _Facts(theirs, {now: key for key, now in keys.items()}, plan)
    kept: dict[int, Edit] = {}
    collisions: dict[int, TaxorouteError] = {}
    for at, edit in enumerate(edits):
        moved = with_refs(edit, lambda node: keys.get(node, node))
        if gone := next((node for node in refs_in(moved) if node.startswith(_GONE)), None):
            name = old.editor.names[gone.removeprefix(_GONE)]
            collisions[at] = EditError(f"They removed or merged “{name}”.")
        elif old.at_stake(edit, new) != new.at_stake(moved, old):
            collisions[at] = EditError("They changed the same thing.")
        else:
            kept[at] = moved
    while failure := _first_to_fail(list(kept.values()), theirs, plan):
        at = list(kept)[failure[0]]
        collisions[at] = failure[1]
        del kept[at]
    return [kept.get(at) or collisions[at] for at in range(len(edits))]


def _first_to_fail(
    edits: list[Edit], base: Policy, plan: TopicPlan
) -> tuple[int, TaxorouteError] | None:
    def fault(count: int) -> TaxorouteError | None:
        try:
            destinations(EditedPolicy(PolicyEditor(base, edits[:count]), base, plan).policy, plan)
        except TaxorouteError as error:
            return error
        return None

    good, bad, cause = 0, len(edits), fault(len(edits)) if edits else None
    while cause and bad - good > 1:
        middle = (good + bad) // 2
        if earlier := fault(middle):
            bad, cause = middle, earlier
        else:
            good = middle
    return (bad - 1, cause) if cause else None


class _Facts:
    """What a policy says, with nodes named by their keys in the older policy."""

    def __init__(self, policy: Policy, old_keys: Mapping[str, str], plan: TopicPlan) -> None:
        self.editor, self._policy, self._old_keys = PolicyEditor(policy), policy, old_keys
        self._topics = destinations(policy, plan)
        self._aliases: dict[NodeRef, set[str]] = {}
        for text in (text for text in policy.spec.aliases if not is_path(text)):
            self._aliases.setdefault(self.editor.known_as[text], set()).add(text)

    def at_stake(self, edit: Edit, other: "_Facts") -> object:
        """What the edit would overwrite. `other` is the policy that this is compared with."""
        editor = self.editor
        if (node := getattr(edit, "node", None)) is not None and node not in editor.names:
            return None  # An earlier edit adds it.
        match edit:
            case kinds.RenameNode(node):
                return editor.names[node]
            case kinds.MoveNode(node):
                return self._parents(node)
            case kinds.MergeNode(node) | kinds.RemoveNode(node):
                return {self._old_keys.get(n): self._all_of(n) for n in editor.beneath(node)}
            case kinds.SetThreshold(node, _, model):
                return self._thresholds(node, model)
            case kinds.SetTopic(node):
                return self._topics[self._policy.tree.nodes[node]]
            case kinds.SetBudget("max_error", None, model):
                budget = editor.budgets.get(model, {})
                return budget | {"departments": [*budget.get("departments", {}).values()]}
            case kinds.SetBudget("hold", _, model):  # To stop the tuner stops its learning too.
                return [bool(editor.budgets.get(model, {}).get(key)) for key in ("hold", "learn")]
            case kinds.SetBudget(key, _, model):
                return editor.budgets.get(model, {}).get(key) or None
            case kinds.SetDepartmentBudget(node, _, model):
                return editor.budgets.get(model, {}).get("departments", {}).get(node)
            case kinds.SetAuditRate():
                return editor.audit_rate
            case kinds.SetShare(model):
                own = self._policy.document.get("models", {}).get(model, {})
                return own.get("share"), bool(own.get("shadow"))
            case kinds.SetOverride(str() as name):
                # Later edits go by a new name, so a renaming answers for all of the terms.
                return self._terms(name, None if "name" in edit.changes else list(edit.changes))
            case kinds.RemoveOverride(name):
                return self._terms(name, None)
            case kinds.MoveOverride(name):
                order = [o.name for o in editor.overrides.listed if other._terms(o.name, [])]
                return {*order[: order.index(name)]} if name in order else None
        return None

    def _terms(self, name: str, wanted: list[str] | None) -> bytes | None:
        """Of an override, if there is one of that name. None wants them all."""
        if not (own := self.editor.overrides.find(name)):
            return None
        terms = with_nodes(own.terms, lambda node: self._old_keys.get(node, _GONE + node))
        return canonical_json(terms if wanted is None else list(map(terms.get, wanted)))

    def _parents(self, node: NodeRef) -> set[str | None]:
        return {self._old_keys.get(parent) for parent in self.editor.parents[node]}

    def _thresholds(self, node: NodeRef, model: str | None) -> set[object]:
        policy, place = self._policy, self._policy.tree.nodes[node]
        series = [*policy.models, OTHER_MODEL] if model is None else [model]
        if place != ROOT:
            return {float(policy.model(each).thresholds[place]) for each in series}
        return {usual_threshold(policy, each) for each in series}

    def _all_of(self, node: NodeRef) -> object:
        editor = self.editor
        budgets = {
            m: own[node] for m, b in editor.budgets.items() if node in (own := b["departments"])
        }
        settings = self._thresholds(node, None), editor.topics.get(node), budgets
        return editor.names[node], self._parents(node), self._aliases.get(node), settings
