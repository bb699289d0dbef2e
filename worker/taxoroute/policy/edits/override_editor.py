"""A policy's overrides while it is edited. They follow the tree, or else stop its change."""

from dataclasses import dataclass

from taxoroute.policy.edits.kinds import NodeRef
from taxoroute.policy.edits.override_terms import BY_NODE, Terms, is_same, terms_of, without_empty
from taxoroute.policy.edits.tree_editor import EditError, TreeEditor
from taxoroute.policy.edits.tuned_overrides import tuners_nodes
from taxoroute.prose import listed

_TITLES = {
    "name": "name",
    "fields": "conditions",
    "probability": "conditions",
    "to": "category",
    "thresholds": "thresholds",
    "max_depth": "depth",
    "budget": "budget",
    "departments": "budget",
    "routes": "queues",
    "topic": "queues",
}
_USES = {
    "probability": "asks how likely “{}” is",
    "to": "decides for “{}”",
    "thresholds": "has a threshold for “{}”",
    "departments": "has a budget for the department “{}”",
    "routes": "has a queue for “{}”",
}


@dataclass(eq=False)
class EditedOverride:
    terms: Terms
    origin: str | None = None
    """Its name in the base policy."""
    has_new_thresholds: bool = False
    """Otherwise those in force are kept, which a tuner may have moved."""

    @property
    def name(self) -> str:
        name: str = self.terms["name"]
        return name


class OverrideEditor:
    """Each edit gives a sentence that says what it did."""

    def __init__(self, tree: TreeEditor) -> None:
        self._tree, base = tree, tree.base
        self.listed = [
            EditedOverride(terms_of(each, base.names), each["name"])
            for each in base.document.get("overrides") or ()
        ]
        self._names = dict(tree.names)
        """What the nodes were called before the last edit of the tree."""

    def find(self, name: str | None) -> EditedOverride | None:
        return next((each for each in self.listed if each.name == name), None)

    def add(self, terms: Terms) -> str:
        self._refuse_taken(terms["name"])
        self.listed.append(added := EditedOverride(without_empty(terms), has_new_thresholds=True))
        self._check_nodes(added)
        return f"Add the override “{added.name}”."

    def change(self, name: str, changes: Terms) -> str:
        own = self._require(name)
        if changes.get("name", name) != name:
            self._refuse_taken(changes["name"])
        before, own.terms = own.terms, without_empty(own.terms | changes)
        own.has_new_thresholds |= "thresholds" in changes
        if "budget" not in own.terms:
            own.terms = without_empty(own.terms | {"departments": None, "tuned": None})
        else:
            is_certified = is_same(_certified_terms(before), _certified_terms(own.terms))
            confidence = before["budget"].get("confidence") if is_certified else None
            own.terms["budget"] = without_empty(own.terms["budget"] | {"confidence": confidence})
        self._check_nodes(own)
        if list(changes) == ["name"]:
            return f"Rename the override “{name}” to “{own.name}”."
        parts = dict.fromkeys(title for term, title in _TITLES.items() if term in changes)
        return f"Change the override “{name}”: its {listed(parts, len(parts))}."

    def move(self, name: str, before: str | None) -> str:
        self.listed.remove(own := self._require(name))
        if before is None:
            self.listed.append(own)
            return f"Try the override “{name}” last."
        self.listed.insert(self.listed.index(self._require(before)), own)
        return f"Try the override “{name}” before “{before}”."

    def remove(self, name: str) -> str:
        self.listed.remove(self._require(name))
        return f"Remove the override “{name}”."

    def split(self, whole: NodeRef, part: NodeRef) -> None:
        """A part that stands beside the whole gets what the overrides give that."""
        is_inside = whole in self._tree.parents[part]
        for own in self.listed:
            if not is_inside and whole in own.terms.get("probability", ()):
                raise self._in_the_way(own, "probability", whole)
            for term in ["thresholds"] if is_inside else ["thresholds", "departments", "routes"]:
                if whole in own.terms.get(term, ()):
                    own.terms[term][part] = own.terms[term][whole]
            if part in own.terms.get("departments", ()):
                own.terms["budget"].pop("confidence", None)

    def follow_tree(self) -> None:
        """After each edit of the tree. A node's entry goes with it only if nothing is lost."""
        tree = self._tree
        for own in self.listed:
            if (to := own.terms.get("to")) is not None and to not in tree.names:
                if tree.heir(to) == tree.root:
                    raise self._in_the_way(own, "to", to)
                own.terms["to"] = tree.heir(to)
            for term in BY_NODE:
                for node in [each for each in own.terms.get(term, ()) if self._left(term, each)]:
                    if not self._can_do_without(own, term, node):
                        raise self._in_the_way(own, term, node)
                    del own.terms[term][node]
        self._names = dict(tree.names)

    def _left(self, term: str, node: NodeRef) -> bool:
        tree = self._tree
        if term in ("departments", "tuned"):
            return tree.root not in tree.parents.get(node, ())
        return node not in tree.names

    def _can_do_without(self, own: EditedOverride, term: str, node: NodeRef) -> bool:
        tree, values = self._tree, own.terms[term]
        heir = tree.heir(node)
        if term == "thresholds":
            is_tuners = not own.has_new_thresholds and node in tuners_nodes(tree.base, own.origin)
            return is_tuners or values[node] == values.get(heir, values.get(tree.root))
        is_inherited = heir not in (node, tree.root) and values[node] == values.get(heir)
        return term == "tuned" or (is_inherited and term != "probability")

    def _in_the_way(self, own: EditedOverride, term: str, node: NodeRef) -> EditError:
        use = _USES[term].format(self._names[node])
        return EditError(f"The override “{own.name}” {use}. Change or remove that override first.")

    def _check_nodes(self, own: EditedOverride) -> None:
        for term in _USES:
            named = own.terms.get(term, ())
            for node in [named] if isinstance(named, str) else named:
                name = self._tree.name(node)
                if self._left(term, node):
                    raise EditError(f"“{name}” is not a department, so it can have no budget.")

    def _require(self, name: str) -> EditedOverride:
        if not (found := self.find(name)):
            raise EditError(f"There is no longer an override “{name}”.")
        return found

    def _refuse_taken(self, name: str) -> None:
        if self.find(name):
            raise EditError(f"There is an override “{name}” already. Choose another name.")


def _certified_terms(terms: Terms) -> list[object]:
    """A certificate is for one budget, and for the tickets that met the conditions."""
    budget = terms.get("budget", {})
    goal = budget.get("max_error"), budget.get("error", "node"), budget.get("per_department", False)
    return [*goal, *map(terms.get, ("departments", "fields", "probability"))]
