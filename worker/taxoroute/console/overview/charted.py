"""The points that a chart shows: the finest that the index has for the time with tickets."""

from collections import Counter
from typing import NamedTuple

from taxoroute.console.overview.figures import NodeFigures
from taxoroute.console.overview.first_days import early_department_points, early_points, early_step
from taxoroute.console.overview.ledger_index import LedgerIndex
from taxoroute.console.overview.renamed import summed_points
from taxoroute.console.overview.savings import read_savings
from taxoroute.console.overview.totals import Totals
from taxoroute.figures.counts import DecisionCounts, NodeCount
from taxoroute.figures.series import apart_series
from taxoroute.figures.windows import Window
from taxoroute.hierarchy.paths import NamePath


class Resolution(NamedTuple):
    step: int
    period: Window | None
    """Whose points have that step. None for those of the first days."""

    def points(
        self, ledger: LedgerIndex, series: str, paths: list[NamePath]
    ) -> dict[int, DecisionCounts]:
        if self.period:
            return summed_points(Totals(ledger.index, self.period).points(series, p) for p in paths)
        return summed_points(early_points(ledger.index, series, p, self.step) for p in paths)

    def department_points(self, ledger: LedgerIndex, series: str) -> dict[int, list[NodeCount]]:
        if self.period:
            return Totals(ledger.index, self.period).department_points(series)
        return early_department_points(ledger.index, self.step, series)


def resolutions(ledger: LedgerIndex) -> list[Resolution]:
    """All that the index has, finest first."""
    found = [Resolution(each.step, each) for each in ledger.periods.values()]
    if step := early_step(ledger.extent().age):
        found.append(Resolution(step, None))
    return sorted(found, key=lambda each: each.step)


def finest(
    ledger: LedgerIndex,
    model: str,
    period: Window,
    paths: list[NamePath],
    figures: NodeFigures,
) -> tuple[NodeFigures, int]:
    """The same figures with finer points, and their step. Ask in the transaction that read them."""
    whole = _summed(figures.all_points)
    for each in resolutions(ledger):
        if each.step >= period.step:
            break
        if _summed(everything := each.points(ledger, model, [()])) != whole:
            continue
        savings = (
            read_savings(ledger.index, model, each.step, figures.start) if figures.savings else {}
        )
        return figures._replace(
            points=each.points(ledger, model, paths),
            all_points=everything,
            apart_points=each.points(ledger, apart_series(model), paths),
            savings={
                at: savings[at].of_at_most(everything[at].decided)
                for at in savings.keys() & everything.keys()
            },
        ), each.step
    return figures, period.step


def _summed(points: dict[int, DecisionCounts]) -> Counter[int | str]:
    return sum(points.values(), Counter[int | str]())
