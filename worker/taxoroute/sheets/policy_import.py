"""Make a policy from an outline, or bring an existing one up to date with it."""

from collections import Counter
from typing import Any

from taxoroute.errors import PolicyError
from taxoroute.files.cells import tidy
from taxoroute.hierarchy import ROOT, NameIndex, Taxonomy, Tree
from taxoroute.hierarchy.paths import join_path
from taxoroute.hierarchy.thresholds import DEFAULT, Threshold, by_node
from taxoroute.policy import DEFAULT_MODEL, Document, Policy
from taxoroute.policy.calibrations import labels_learned_from
from taxoroute.policy.counterparts import counterparts, same_tree
from taxoroute.policy.edits.override_terms import (
    nodes_in,
    override_from,
    terms_of,
    with_nodes,
    without_empty,
)
from taxoroute.policy.judge import Judge
from taxoroute.prose import quoted
from taxoroute.sheets.outline import TOP, NodeKey, Outline, SheetNode, folded

ADDED_ROOT = "All"
STARTING_THRESHOLD = 0.7


def imported_policy(
    outline: Outline,
    base: Policy | None = None,
    *,
    root: str | None = None,
    threshold: float | None = None,
    dag: bool = False,
) -> Policy:
    """What the sheet does not speak of stays as in `base`, and so does what it only repeats."""
    if base:
        dag = dag or base.spec.taxonomy.dag
        spellings = {tidy(name): name for name in map(base.tree.name, range(base.tree.size))}
        for node in outline.nodes.values():
            node.name = spellings.get(node.name, node.name)
    top = _find_root(outline, base, root)
    nodes = _nodes_by_key(outline, top)
    taxonomy = _taxonomy(outline, top, nodes, dag=dag)
    tree = taxonomy.tree()
    document = dict(base.document) if base else {}
    if base is None or not same_tree(tree, base.tree):
        document["taxonomy"] = _plainest_form(taxonomy)

    own = {key: node.threshold for key, node in nodes.items() if node.threshold is not None}
    if base and "threshold" not in outline.roles:
        own = node_thresholds(base)
    if base is None and threshold is None and tree.key(ROOT) not in own:
        outline.notes.append(f"the default threshold is {STARTING_THRESHOLD}; --threshold sets it.")
    # The root is never tested, so its row holds the threshold of all nodes without their own.
    default = own.pop(tree.key(ROOT), default_threshold(base) if base else STARTING_THRESHOLD)
    default = default if threshold is None else threshold
    if base is None or (default, own) != (default_threshold(base), node_thresholds(base)):
        if DEFAULT in own:  # a node of that name must go by its path
            own[join_path(tree.path(tree.nodes[DEFAULT]))] = own.pop(DEFAULT)
        document["thresholds"] = {DEFAULT: default, **own} if own else default
        models = base.spec.models if base else {}
        if apart := [name for name, model in models.items() if model.thresholds is not None]:
            outline.notes.append(
                f"the new thresholds do not reach {quoted(apart)}: see `models` in the policy."
            )
        if base and DEFAULT_MODEL not in apart and labels_learned_from(base.spec.calibration):
            outline.notes.append(
                "the new thresholds replace those that were chosen for the calibration that the "
                "tuner learned. If the sheet is older than that, export it again."
            )

    routes = {key: node.topic for key, node in nodes.items() if node.topic}
    if "topic" in outline.roles and routes != (node_routes(base) if base else {}):
        document["routes"] = routes
        if not routes:
            del document["routes"]
    try:
        if base and document.get("overrides") and not same_tree(tree, base.tree):
            document["overrides"] = _overrides_on(Judge(document).names, base)
        return Policy(document)
    except PolicyError as error:
        raise PolicyError(f"with this sheet the policy would be refused: {error}") from error


def _overrides_on(names: NameIndex, base: Policy) -> list[Document]:
    """Each names the nodes that it did. A name that is left as it was might now mean another."""
    keys, found = counterparts(base.names, names).by_key(), []
    for override in base.document["overrides"]:
        terms = terms_of(override, base.names)
        terms["tuned"] = {key: v for key, v in terms.get("tuned", {}).items() if key in keys}
        if lost := [key for key in nodes_in(terms) if key not in keys]:
            raise PolicyError(
                f"the override {override['name']!r} names {quoted(dict.fromkeys(lost))}, which "
                "the sheet lacks. Change the override first, or keep the row"
            )
        terms = with_nodes(terms, keys.__getitem__)
        try:
            is_right = terms_of(override, names) == without_empty(terms)
        except ValueError:
            is_right = False
        found.append(override if is_right else override_from(terms, names.tree))
    return found


def default_threshold(policy: Policy) -> Threshold:
    written = policy.spec.thresholds
    return written[DEFAULT] if isinstance(written, dict) else written


def node_thresholds(policy: Policy) -> dict[str, Threshold]:
    """The thresholds that nodes below the root have of their own, by key."""
    written = policy.spec.thresholds
    own = dict(written) if isinstance(written, dict) else {}
    own.pop(DEFAULT, None)
    found = by_node(own, policy.names)
    return {policy.tree.key(node): value for node, value in found.items() if node != ROOT}


def node_routes(policy: Policy) -> dict[str, str]:
    return {policy.tree.key(node): topic for node, topic in policy.routes.items()}


def _find_root(outline: Outline, base: Policy | None, wanted: str | None) -> NodeKey:
    """The sheet's one top node, or else a root added above its top nodes."""
    first, *others = outline.children[TOP]
    if not others:
        name = folded(outline.nodes[first].name)
        departments = map(base.tree.name, base.tree.children(ROOT)) if base else ()
        if name == folded(wanted) if wanted else name not in map(folded, departments):
            return first
    root = wanted or (base.tree.name(ROOT) if base else ADDED_ROOT)
    outline.nodes[TOP] = SheetNode(root, None, line=0)
    return TOP


def _nodes_by_key(outline: Outline, root: NodeKey) -> dict[str, SheetNode]:
    """Give each node its key in the policy: its id, else its name if unique, else its path."""
    taken = Counter(node.id or node.name for node in outline.nodes.values())
    paths = {root: [outline.nodes[root].name]}
    queue = [root]
    for parent in queue:
        for child in outline.children.get(parent, ()):
            if child not in paths:
                paths[child] = [*paths[parent], outline.nodes[child].name]
                queue.append(child)
    for key, path in paths.items():
        node = outline.nodes[key]
        plain = node.name if taken[node.name] == 1 or key == root else None
        node.key = node.id or plain or join_path(path[1:] if len(path) > 2 else path)
    return {outline.nodes[key].key: outline.nodes[key] for key in paths}


def _taxonomy(
    outline: Outline, root: NodeKey, nodes: dict[str, SheetNode], *, dag: bool
) -> Taxonomy:
    edges = {
        outline.nodes[parent].key: [outline.nodes[child].key for child in children]
        for parent, children in outline.children.items()
        if parent in outline.nodes
    }
    names = {key: node.name for key, node in nodes.items() if key != node.name}
    dag = dag or any(len(node.parents) > 1 for node in nodes.values())
    try:
        taxonomy = Taxonomy.from_dict(outline.nodes[root].key, edges, names=names, dag=dag)
        taxonomy.tree()
    except ValueError as error:
        raise PolicyError(f"the sheet does not make a taxonomy: {error}") from error
    return taxonomy


def _plainest_form(taxonomy: Taxonomy) -> dict[str, Any]:
    """Edges, unless names repeat without ids: those read better as paths."""
    tree, document = taxonomy.tree(), taxonomy.to_document()
    keys = document.get("names", {})
    if keys and all(">" in key for key in keys) and not taxonomy.dag:
        paths = [join_path(tree.path(place)[1:]) for place in depth_first(tree)[1:]]
        as_paths = {"root": taxonomy.root, "paths": paths}
        plain_names = not any(">" in tree.name(place) for place in range(tree.size))
        if plain_names and same_tree(Taxonomy.from_document(as_paths).tree(), tree):
            return as_paths
    return document


def depth_first(tree: Tree) -> list[int]:
    return sorted(range(tree.size), key=tree.steps)
