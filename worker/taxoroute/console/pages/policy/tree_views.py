"""What the tree's page says of the rows and of the chosen node."""

from collections.abc import Iterator
from typing import NamedTuple

from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.names import fold
from taxoroute.hierarchy.thresholds import as_number
from taxoroute.policy import DEFAULT_MODEL, TopicPlan, destinations
from taxoroute.policy.edits.edited_policy import EditedPolicy
from taxoroute.policy.edits.kinds import NodeRef
from taxoroute.policy.edits.phrases import threshold_percent
from taxoroute.policy.edits.tree_editor import is_path
from taxoroute.policy.thresholds import usual_threshold
from taxoroute.tuning.document import owners_thresholds

_SHOWN_WHOLE = 60
_MOST_ROWS = 1500
_MOST_MATCHES = 100


class CategoryRow(NamedTuple):
    node: NodeRef
    path: list[str]
    """Without the root, and only the name where the row stands in the tree."""
    depth: int
    hidden: int
    """How many children are not shown."""
    threshold: str
    topic: str | None
    """Where it differs from the parent's."""
    change: str | None


class ChosenNode(NamedTuple):
    ref: NodeRef
    path: list[str]
    id: str | None
    parents: dict[NodeRef, list[str]]
    children: dict[NodeRef, str]
    thresholds: dict[str | None, float]
    """By model, if they differ, and else under None. The root's are the usual ones."""
    has_own_threshold: bool
    is_held: bool
    topic: str
    route: str | None
    aliases: list[str]
    old_paths: int

    @property
    def name(self) -> str:
        return self.path[-1]


class TreeView:
    def __init__(self, edited: EditedPolicy, plan: TopicPlan) -> None:
        self._edited, self._editor, self._policy = edited, edited.editor, edited.policy
        self._tree, self._topics = edited.policy.tree, destinations(edited.policy, plan)
        self.root, self.is_graph = edited.editor.root, edited.editor.dag
        self.scores_every_node = edited.policy.spec.input.combiner is not None
        self.is_cut = False
        """Whether `rows` or `matches` had more to give."""
        named = edited.policy.spec.input.model is not None
        self.models = list(edited.policy.models) if named else []
        self._series = self.models or [DEFAULT_MODEL]

    def find(self, text: str | None) -> NodeRef | None:
        if text is None or text in self._edited.keys:
            return text
        node = self._policy.names.find(text)
        return None if node is None else self._edited.ref(node)

    def rows(self, chosen: NodeRef) -> list[CategoryRow]:
        """A large tree is open only along the way to the chosen node."""
        tree, rows, stack = self._tree, list[CategoryRow](), [ROOT]
        opened = set(tree.steps(self._edited.place(chosen)))
        while stack and len(rows) < _MOST_ROWS:
            place = stack.pop()
            is_open = tree.size <= _SHOWN_WHOLE or place in opened
            children = tree.children(place)
            rows.append(self._row(place, [tree.name(place)], 0 if is_open else len(children)))
            stack += reversed(children) if is_open else ()
        self.is_cut = bool(stack)
        return rows

    def matches(self, text: str) -> list[CategoryRow]:
        wanted, tree = fold(text[:200]), self._tree
        found = [node for node in tree.nodes.values() if wanted in fold(tree.name(node))]
        exact = self._policy.names.exact.items()
        found += (node for each, node in exact if not is_path(each) and wanted in fold(each))
        nodes = list(dict.fromkeys(found))[:_MOST_MATCHES]
        self.is_cut = len(set(found)) > len(nodes)
        return [self._row(n, tree.path(n)[1:] or tree.path(n), 0)._replace(depth=0) for n in nodes]

    def node(self, node: NodeRef) -> ChosenNode:
        policy, place, editor = self._policy, self._edited.place(node), self._editor
        aliases = [text for text in policy.spec.aliases if policy.names.exact[text] == place]
        names = [text for text in aliases if not is_path(text)]
        thresholds: dict[str | None, float] = {s: self._threshold(s, place) for s in self._series}
        if len(set(thresholds.values())) == 1:
            thresholds = {None: thresholds[self._series[0]]}
        return ChosenNode(
            node,
            self._tree.path(place),
            self._tree.id(place),
            {each: self._tree.path(self._edited.place(each)) for each in editor.parents[node]},
            {each: editor.names[each] for each in editor.children[node]},
            thresholds,
            any(place in owners_thresholds(policy, each) for each in self._series),
            any(policy.model(each).held for each in self._series),
            self._topics[place],
            policy.routes.get(place),
            names,
            len(aliases) - len(names),
        )

    def places(self, outside: NodeRef | None = None) -> Iterator[tuple[NodeRef, str]]:
        """Each node below the root but not beneath this one, in the tree's order, with a title."""
        editor = self._editor
        seen, stack = {*(editor.beneath(outside) if outside else ())}, [(self.root, "")]
        while stack:
            node, above = stack.pop()
            if node not in seen:
                seen.add(node)
                name = "" if node == self.root else editor.names[node]
                if name:
                    yield node, f"{name} (in {above})" if above else name
                path = f"{above} › {name}" if above else name
                stack += ((child, path) for child in reversed(editor.children[node]))

    def _row(self, place: int, path: list[str], hidden: int) -> CategoryRow:
        tree, node = self._tree, self._edited.ref(place)
        topic = self._topics[place]
        own_topic = place == ROOT or topic != self._topics[tree.parent[place]]
        values = sorted({self._threshold(each, place) for each in self._series})
        threshold = " to ".join(
            dict.fromkeys(threshold_percent(v) for v in (values[0], values[-1]))
        )
        return CategoryRow(
            node,
            path,
            int(tree.depth[place]),
            hidden,
            "" if place == ROOT else threshold,
            topic if own_topic else None,
            self._change(node),
        )

    def _change(self, node: NodeRef) -> str | None:
        editor, base = self._editor, self._editor.base.tree
        if (was := base.nodes.get(node)) is None:
            return "new"
        if base.name(was) != editor.names[node]:
            return "renamed"
        if was != ROOT and base.key(base.parent[was]) not in editor.parents[node]:
            return "moved"
        return None

    def _threshold(self, series: str, place: int) -> float:
        if place != ROOT:
            return float(self._policy.model(series).thresholds[place])
        return as_number(usual_threshold(self._policy, series))
