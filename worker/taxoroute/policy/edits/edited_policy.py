"""The policy that edits make. Whatever named a node still reaches it, or else its heir."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from taxoroute.hierarchy import ROOT, Taxonomy, Tree
from taxoroute.hierarchy.paths import join_path
from taxoroute.policy.counterparts import same_tree
from taxoroute.policy.destinations import TopicPlan, department_slug
from taxoroute.policy.document import Document
from taxoroute.policy.edits.kinds import Edit, NodeRef
from taxoroute.policy.edits.override_editor import EditedOverride
from taxoroute.policy.edits.override_terms import is_same, override_from, terms_of, with_nodes
from taxoroute.policy.edits.policy_editor import PolicyEditor
from taxoroute.policy.edits.thresholds import held_thresholds, with_thresholds
from taxoroute.policy.edits.tree_editor import EditError
from taxoroute.policy.edits.tuned_overrides import as_policy, held_alone
from taxoroute.policy.forms import MAX_NAME_LENGTH, Budget
from taxoroute.policy.policy import Policy

_Keys = dict[NodeRef, str]
_CERTIFIED_TERMS = {"max_error", "error", "per_department"}

_editor = lru_cache(16)(PolicyEditor)  # It outlasts the tuner's moves.


class EditedPolicy:
    """`in_force` is the editor's base, or that with the tuner's later changes, which are kept.

    Raises `TaxorouteError` unless the result is a valid policy.
    """

    def __init__(self, editor: PolicyEditor, in_force: Policy, plan: TopicPlan) -> None:
        self.editor, self.base, self.policy = editor, editor.base, in_force
        self.keys = {node: node for node in editor.names}
        """Each node's key in `policy`."""
        if editor.sentences:
            self.policy, self.keys = _written(editor, in_force, plan)
        self._refs = {key: node for node, key in self.keys.items()}

    def place(self, node: NodeRef) -> int:
        return self.policy.tree.nodes[self.keys[node]]

    def ref(self, place: int) -> NodeRef:
        return self._refs[self.policy.tree.key(place)]


@lru_cache(16)
def apply_edits(
    base: Policy, edits: tuple[Edit, ...], in_force: Policy, plan: TopicPlan
) -> EditedPolicy:
    """Callers share the result, so it must not be changed."""
    return EditedPolicy(_editor(base, edits), in_force, plan)


def _written(editor: PolicyEditor, in_force: Policy, plan: TopicPlan) -> tuple[Policy, _Keys]:
    if not editor.children[editor.root]:
        raise EditError("That would leave no department. Add another one first.")
    base, document = editor.base, dict(in_force.document)
    keys = {node: node for node in editor.names}
    tree = _tree(editor, keys)
    if not same_tree(tree, base.tree) or editor.ids.keys() != _identified(base.tree):
        keys = _keys(editor)
        tree = _tree(editor, keys)
        document["taxonomy"] = _taxonomy(editor, keys, tree)
    _put(document, "aliases", _aliases(editor, keys, tree), base.spec.aliases)
    _put(document, "routes", _routes(editor, keys, plan), base.spec.routes)
    _put(document, "audit_rate", editor.audit_rate, base.spec.audit_rate)
    _put(document, "out_of_scope", editor.out_of_scope, base.spec.out_of_scope)
    _put(document, "budget", _budget(editor, keys, None), document.get("budget"))
    if "models" in document:
        document["models"] = {name: dict(own) for name, own in document["models"].items()}
        for name, own in document["models"].items():
            _put(own, "budget", _budget(editor, keys, name), own.get("budget"))
    for name, share in editor.shares.items():
        own = document.setdefault("models", {}).setdefault(name, {})
        own.pop("shadow", None)
        own["share"] = share
    if overrides := editor.overrides.listed:
        document["overrides"] = [
            _override(each, editor, keys, tree, document, in_force) for each in overrides
        ]
    elif document.get("overrides"):
        del document["overrides"]
    return Policy(with_thresholds(document, editor, keys, in_force)), keys


def _put(section: Document, key: str, value: Any, before: Any) -> None:
    if value != before:
        section[key] = value
        if not value:
            del section[key]


def _identified(tree: Tree) -> set[str]:
    return {key for key, node in tree.nodes.items() if tree.id(node)}


def _keys(editor: PolicyEditor) -> _Keys:
    """As an import gives them: the id, else the name if it means only this node, else the path."""
    names, ids = editor.names, editor.ids
    uses = Counter(ids.get(node, name) for node, name in names.items())
    paths, keys = {editor.root: [names[editor.root]]}, dict[str, NodeRef]()
    for node in editor.beneath(editor.root):
        name, path = names[node], paths[node]
        for child in editor.children[node]:
            paths.setdefault(child, [*path, names[child]])
        is_own = uses[name] == 1 and editor.heir(editor.known_as.get(name, node)) == node
        plain = name if is_own or node == editor.root else join_path(path[1:] if path[2:] else path)
        if keys.setdefault(ids.get(node, plain), node) != node:
            raise EditError(f"Two categories would both be “{plain}”. Rename one of them.")
    return {node: key for key, node in keys.items()}


def _tree(editor: PolicyEditor, keys: _Keys) -> Tree:
    children = {keys[node]: [keys[each] for each in own] for node, own in editor.children.items()}
    try:
        return Tree(keys[editor.root], children, {keys[n]: editor.names[n] for n in keys})
    except ValueError as error:
        raise EditError(f"That cannot be done: {error}.") from None


def _taxonomy(editor: PolicyEditor, keys: _Keys, tree: Tree) -> Document:
    """In the form that the policy had, if that can hold the tree."""
    root, graph = tree.key(ROOT), {"dag": True} if editor.dag else {}
    if editor.base.spec.taxonomy.paths is not None:
        paths = [
            {"path": path, "id": id_} if id_ else path
            for place in sorted(range(1, tree.size), key=tree.steps)
            if (id_ := tree.id(place)) or tree.is_leaf[place]
            for path in [join_path(tree.path(place)[1:])]
        ]
        as_paths = {"root": root, "paths": paths, **graph}
        try:
            if same_tree(Taxonomy.from_document(as_paths).tree(), tree):
                return as_paths
        except ValueError:
            pass  # A name holds the separator, or two siblings share one.
    edges = {keys[n]: [keys[c] for c in own] for n in keys if (own := editor.children[n])}
    names = {key: editor.names[node] for node, key in keys.items() if key != editor.names[node]}
    return {"root": root, "edges": edges, **({"names": names} if names else {}), **graph}


def _aliases(editor: PolicyEditor, keys: _Keys, tree: Tree) -> dict[str, str]:
    """Nothing says whether a model or a labeller writes names or paths, so both are kept."""
    base = editor.base
    uses = Counter(editor.names.values())
    meant = {name: keys[node] for node, name in editor.names.items() if uses[name] == 1}
    paths, former = _paths(tree), dict(editor.known_as)
    for path, node in _paths_of(base).items():
        name = base.tree.name(base.tree.nodes[node])
        if (name, node) not in editor.dropped and path not in base.spec.aliases:
            former[path] = node
            _refuse_usurped(editor, keys, path, node, paths.get(path))
    aliases, is_same_tree = {}, same_tree(tree, base.tree)
    for text, node in former.items():
        key = keys[editor.heir(node)]
        is_needed = meant.get(text) != key and text not in tree.nodes and text not in paths
        is_untouched = is_same_tree and text in base.spec.aliases
        if (is_needed or is_untouched) and len(text) <= MAX_NAME_LENGTH:
            aliases[text] = key
    return {text: aliases[text] for text in (*base.spec.aliases, *aliases) if text in aliases}


def _refuse_usurped(
    editor: PolicyEditor, keys: _Keys, path: str, node: NodeRef, now: str | None
) -> None:
    """No alias can keep a path that is another node's own, and old decisions would be misjudged."""
    heir = editor.heir(node)
    if now is None or now == keys[heir]:
        return
    # The label of an heir that holds the newcomer still covers that path.
    if node in keys or now not in map(keys.get, editor.beneath(heir)):
        raise EditError(
            f"The model may know “{editor.names[heir]}” as {path}, and another category would "
            "take that place. Choose another name for it."
        )


def _paths(tree: Tree) -> dict[str, str]:
    """The key at each path that means one node, written with the root and without."""
    found: dict[str, str | None] = {}
    for text, place in _spelt_paths(tree):
        if found.setdefault(text, tree.key(place)) != tree.key(place):
            found[text] = None
    return {text: key for text, key in found.items() if key is not None}


def _spelt_paths(tree: Tree) -> Iterator[tuple[str, int]]:
    root, below_root = tree.name(ROOT), [""]
    for place, parent in enumerate(tree.parent[1:].tolist(), 1):
        name = tree.name(place)
        below_root.append(join_path([below_root[parent], name]) if parent else name)
        if parent:
            yield below_root[place], place
        yield join_path([root, below_root[place]]), place


@lru_cache(4)
def _paths_of(policy: Policy) -> dict[str, NodeRef]:
    return _paths(policy.tree)


def _routes(editor: PolicyEditor, keys: _Keys, plan: TopicPlan) -> dict[str, str]:
    """A department's topic is made from its name, so one that is renamed is given its old one."""
    tree, topics = editor.base.tree, dict(editor.topics)
    were = {tree.key(place): tree.name(place) for place in tree.children(ROOT)}
    for node in editor.children[editor.root]:
        if node in were and department_slug(were[node]) != department_slug(editor.names[node]):
            topics.setdefault(node, plan.department_prefix + department_slug(were[node]))
    return {keys[node]: topic for node, topic in topics.items() if topic and node in keys}


def _override(
    own: EditedOverride,
    editor: PolicyEditor,
    keys: _Keys,
    tree: Tree,
    document: Document,
    in_force: Policy,
) -> Document:
    """While every name means what it did, a key that no edit changed stays as it was written."""
    fresh = override_from(with_nodes(own.terms, keys.__getitem__), tree)
    if own.origin is None:
        return fresh
    [written] = (each for each in in_force.document["overrides"] if each["name"] == own.origin)
    as_it_was = override_from(terms_of(written, in_force.names), in_force.tree)
    is_alike = all(document.get(k) == in_force.document.get(k) for k in ("taxonomy", "aliases"))
    if not own.has_new_thresholds and (alone := held_alone(in_force, own.origin)):
        fresh["thresholds"] = (
            as_it_was["thresholds"]
            if is_alike and fresh.get("budget") == as_it_was["budget"]
            else held_thresholds(as_policy(document, fresh), editor, keys, alone)
        )
    same = (key for key in fresh if key in as_it_was and is_same(fresh[key], as_it_was[key]))
    return fresh | {key: written[key] for key in same if is_alike}


def _budget(editor: PolicyEditor, keys: _Keys, model: str | None) -> Document | None:
    """Only a department can have a budget. One whose terms were changed is certified no longer."""
    if model not in editor.budgets:
        return None
    base, budget = editor.base, dict(editor.budgets[model])
    departments = editor.children[editor.root]
    before = (base.spec if model is None else base.spec.models[model]).budget
    own = {keys[n]: share for n, share in budget.pop("departments").items() if n in departments}
    tuned = {keys[n]: share for n, share in budget.pop("tuned", {}).items() if n in departments}
    terms = Budget.model_construct(**budget).model_dump(include=_CERTIFIED_TERMS)
    if before and (
        terms != before.model_dump(include=_CERTIFIED_TERMS)
        or editor.budgets[model]["departments"]
        != {base.tree.key(base.names.require(text)): v for text, v in before.departments.items()}
    ):
        budget.pop("confidence", None)
    return budget | {key: each for key, each in (("departments", own), ("tuned", tuned)) if each}
