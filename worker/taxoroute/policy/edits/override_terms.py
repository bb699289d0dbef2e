"""An override's terms: its keys in one flat map, with each node named in one way.

| term | holds |
|---|---|
| `name`, `max_depth`, `topic` | What the override's key of that name holds. |
| `fields`, `probability` | The two parts of `when`. |
| `budget`, `departments`, `tuned` | The budget, and apart from it the two maps that name nodes. |
| `to`, `thresholds`, `routes` | As in the override. The root stands for triage, or for `default`. |
"""

import json
from collections.abc import Callable
from typing import Any

from taxoroute.hierarchy import ROOT, NameIndex, Tree
from taxoroute.hierarchy.paths import join_path
from taxoroute.hierarchy.thresholds import DEFAULT, by_node
from taxoroute.policy.document import Document, canonical_json

Terms = dict[str, Any]

BY_NODE = ("probability", "thresholds", "departments", "tuned", "routes")


def is_same(one: Any, other: Any) -> bool:
    """Python takes 1 and true for equal, and a condition does not."""
    return canonical_json(one) == canonical_json(other)


def as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def terms_of(override: Document, names: NameIndex) -> Terms:
    """Of a valid override. Nodes go by their keys."""
    tree, root = names.tree, names.tree.key(ROOT)
    fields, budget = dict(override["when"]), dict(override.get("budget") or {})
    given = override.get("thresholds")
    thresholds = dict(given) if isinstance(given, dict) else {DEFAULT: given}
    default = thresholds.pop(DEFAULT, None)
    maps = {
        "probability": fields.pop("probability", None),
        "thresholds": thresholds,
        "departments": budget.pop("departments", None),
        "tuned": {key: v for key, v in budget.pop("tuned", {}).items() if key in tree.nodes},
        "routes": override.get("routes"),
    }
    terms: Terms = {
        term: {tree.key(node): value for node, value in by_node(own or {}, names).items()}
        for term, own in maps.items()
    }
    terms["thresholds"].pop(root, None)  # The root is never tested.
    if default is not None:
        terms["thresholds"] = {root: default} | terms["thresholds"]
    if "to" in override:
        terms["to"] = root if override["to"] is None else tree.key(names.require(override["to"]))
    plain = {key: override.get(key) for key in ("name", "max_depth", "topic")}
    return without_empty(terms | plain | {"fields": fields, "budget": budget})


def override_from(terms: Terms, tree: Tree) -> Document:
    """The reverse of `terms_of`."""
    root = tree.key(ROOT)

    def among(*wanted: str) -> Terms:
        return {term: terms[term] for term in wanted if terms.get(term) not in (None, {})}

    override = among("name") | {"when": terms.get("fields", {}) | among("probability")}
    if "to" in terms:
        override["to"] = None if terms["to"] == root else terms["to"]
    if own := terms.get("thresholds"):
        spelt = {DEFAULT: join_path(tree.path(tree.nodes.get(DEFAULT, ROOT))), root: DEFAULT}
        named = {spelt.get(key, key): value for key, value in own.items()}
        override["thresholds"] = own[root] if list(own) == [root] else named
    if "budget" in terms:
        override["budget"] = terms["budget"] | among("departments", "tuned")
    return override | among("max_depth", "routes", "topic")


def without_empty(terms: Terms) -> Terms:
    return {term: value for term, value in terms.items() if value not in (None, {})}


def nodes_in(terms: Terms) -> list[str]:
    found = [node for term in BY_NODE for node in terms.get(term) or ()]
    return found if terms.get("to") is None else [*found, terms["to"]]


def with_nodes(terms: Terms, new: Callable[[str], str]) -> Terms:
    """The same terms, for a tree in which the nodes go by other texts."""
    changed: Terms = {
        term: {new(node): value for node, value in terms[term].items()}
        for term in BY_NODE
        if terms.get(term)
    }
    return terms | changed | ({} if terms.get("to") is None else {"to": new(terms["to"])})
