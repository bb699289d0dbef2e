"""A node as the pages show it: its counts, laid over the policy in force and its budgets."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Self

from taxoroute.figures.budgets import BudgetCheck, BudgetState, ModelBudget
from taxoroute.figures.counts import CountTree, DecisionCounts
from taxoroute.hierarchy import ROOT, Tree

NODE_COLUMNS = {
    "name": "name",
    "tickets": "counts.whole.decided",
    "errors": "check.error.numerator",
    "error": "check.error.value",
}
"""What a table of `NodeView`s can be sorted by."""


class NodeView:
    def __init__(
        self, tree: Tree, budget: ModelBudget, counts: CountTree, place: int | None = None
    ) -> None:
        """`place` tells siblings of one name apart."""
        self._tree, self.budget, self.counts, self.path = tree, budget, counts, counts.path
        self.place = locate(tree, self.path) if place is None else place
        """None if it has since been moved or removed, or renamed without an alias."""

    @property
    def name(self) -> str:
        return self.path[-1] if self.path else self._tree.name(ROOT)

    @property
    def is_binding(self) -> bool:
        return self.budget.is_binding(self.path)

    @cached_property
    def check(self) -> BudgetCheck:
        return self.budget.check(self.counts)

    @property
    def check_here(self) -> BudgetCheck:
        """Of the decisions that went no deeper."""
        return self.check_part(self.budget.judged(self.counts).here)

    def check_part(self, counts: DecisionCounts) -> BudgetCheck:
        """Of some of its decisions, by the same labels as the whole."""
        rank = self.check.rank
        return BudgetCheck(
            self.budget.error(counts, rank),
            self.check.max_error,
            rank,
            is_pooled=self.check.is_pooled,
        )

    def parts(self) -> list[Self]:
        """Each child in the tree's order, and then those of earlier trees that have counts.

        Siblings of one name have their sum at the last of them.
        """
        tree, view, unplaced = self._tree, type(self), dict(self.counts.parts)
        children = []
        for child in reversed(() if self.place is None else tree.children(self.place)):
            name = tree.name(child)
            counts = unplaced.pop(name, None) or CountTree((), (*self.path, name))
            children.append(view(tree, self.budget, counts, child))
        gone = (view(tree, self.budget, unplaced[name]) for name in sorted(unplaced))
        return [*reversed(children), *gone]

    def urgency(self) -> tuple[bool, float, int]:
        """Sorts the worst first."""
        check = self.check
        return check.state != BudgetState.BROKEN, -check.error.numerator, -self.counts.whole.decided


def locate(tree: Tree, path: Sequence[str]) -> int | None:
    """The place of a path without its root, if the tree has it."""
    place, children = ROOT, _children_by_name(tree)
    for name in path:
        if (place, name) not in children:
            return None
        place = children[place, name]
    return place


@lru_cache(maxsize=1)
def _children_by_name(tree: Tree) -> dict[tuple[int, str], int]:
    parents = tree.parent.tolist()
    return {(parents[place], tree.name(place)): place for place in range(1, tree.size)}
