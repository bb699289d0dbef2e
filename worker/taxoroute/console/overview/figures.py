"""The counts of one model and period at a node: in all, by its parts, and over time."""

from typing import NamedTuple

from taxoroute.console.overview.ledger_index import LedgerIndex
from taxoroute.console.overview.savings import Saving, read_savings
from taxoroute.console.overview.totals import Totals
from taxoroute.evaluation import Ratio
from taxoroute.figures.budgets import ModelBudget
from taxoroute.figures.confusions import Confusion
from taxoroute.figures.counts import CountTree, DecisionCounts
from taxoroute.figures.series import apart_series
from taxoroute.figures.verdict import BudgetVerdict, UnknownNames, judge_budgets, live_models
from taxoroute.figures.windows import Window
from taxoroute.hierarchy.paths import NamePath
from taxoroute.policy import Policy

CONFUSIONS_SHOWN = 10


class NodeFigures(NamedTuple):
    """All of one moment, so the parts add up to the whole, and so do the points."""

    start: int
    """The period has what came after this time."""
    counts: CountTree
    points: dict[int, DecisionCounts]
    """By their start divided by the period's step. Only the root and departments have them."""
    all_points: dict[int, DecisionCounts]
    """Those of the root."""
    confusions: list[Confusion]
    complaints: dict[str, int]
    departments: dict[str, CountTree]
    """Of every series, for the verdict on the budgets."""
    unknown_names: UnknownNames
    savings: dict[int, Saving]
    """As `points`, at the root."""
    apart: CountTree
    """From the root, what the model decided under overrides that have a budget."""
    apart_points: dict[int, DecisionCounts]

    @property
    def triage(self) -> Ratio:
        return Ratio(self.counts.whole[0], self.counts.whole.decided)

    @property
    def saving(self) -> Saving:
        return Saving.total(self.savings.values())

    @property
    def share(self) -> Ratio:
        """Of all tickets, those that went to a department, or to this one."""
        everywhere = sum(each.decided for each in self.all_points.values())
        return Ratio(self.counts.whole.routed, everywhere)

    def budget(self, policy: Policy, model: str) -> ModelBudget:
        return ModelBudget(policy, model, self.departments.get(model), self.apart)

    def verdict(self, policy: Policy, model: str) -> BudgetVerdict:
        """On every live model, and on the one that is shown."""
        models = [*live_models(policy, self.departments), model]
        return judge_budgets(policy, self.departments, self.unknown_names, models)


def read_figures(ledger: LedgerIndex, model: str, period: Window, path: NamePath) -> NodeFigures:
    totals = Totals(ledger.index, period)
    with ledger.index.transaction():
        all_points = totals.points(model, ()) if len(path) < 2 else {}
        start = ledger.extent().clock - period.length
        savings = {} if path else read_savings(ledger.index, model, period.step, start)
        return NodeFigures(
            start,
            totals.nodes(model, path),
            totals.points(model, path) if len(path) == 1 else all_points,
            all_points,
            totals.confusions(model, path, CONFUSIONS_SHOWN),
            totals.complaints(model),
            totals.departments(),
            totals.unknown_names(),
            {
                step: savings[step].of_at_most(all_points[step].decided)
                for step in savings.keys() & all_points.keys()
            },
            totals.nodes(apart_series(model), ()),
            totals.points(apart_series(model), path) if len(path) < 2 else {},
        )
