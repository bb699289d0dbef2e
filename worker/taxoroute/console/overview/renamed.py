"""A node's figures under today's names, with those that it had under earlier ones."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from taxoroute.console.overview.figures import CONFUSIONS_SHOWN, NodeFigures, read_figures
from taxoroute.console.overview.ledger_index import LedgerIndex
from taxoroute.console.overview.totals import Totals
from taxoroute.dashboard.renames import counts_today, path_today
from taxoroute.figures.confusions import Confusion
from taxoroute.figures.counts import CountTree, DecisionCounts
from taxoroute.figures.windows import Window
from taxoroute.hierarchy import NameIndex
from taxoroute.hierarchy.paths import NamePath


def stored_paths(totals: Totals, names: NameIndex, model: str, path: NamePath) -> list[NamePath]:
    """Those under which a node of today was counted, starting with its own."""
    if not path:
        return [path]
    counted = totals.departments().get(model, CountTree()).by_node
    found = {each for each in counted if path_today(names, each) == path[:1]}
    if len(path) > 1:
        beneath = {at[: len(path)] for each in found for at in totals.nodes(model, each).by_node}
        found = {each for each in beneath if path_today(names, each) == path}
    return [path, *sorted(found - {path})]


def figures_today(
    ledger: LedgerIndex, names: NameIndex, model: str, period: Window, paths: list[NamePath]
) -> NodeFigures:
    """`paths` are the `stored_paths`. Ask within a transaction of the index."""
    parts = [read_figures(ledger, model, period, each) for each in paths]
    own, complaints = parts[0], Counter[str]()
    for name, count in own.complaints.items():
        complaints[path_today(names, (name,))[0]] += count
    return own._replace(
        counts=counts_today(names, *(each.counts for each in parts)),
        points=summed_points(each.points for each in parts),
        confusions=commonest(each.confusions for each in parts)[:CONFUSIONS_SHOWN],
        complaints=complaints,
        departments={series: counts_today(names, each) for series, each in own.departments.items()},
        apart=counts_today(names, own.apart),
        apart_points=summed_points(each.apart_points for each in parts),
    )


def commonest(parts: Iterable[list[Confusion]]) -> list[Confusion]:
    """A confusion keeps the names of its time, by which its tickets are found."""
    return sorted((each for part in parts for each in part), key=lambda each: -each.decisions)


def summed_points(parts: Iterable[dict[int, DecisionCounts]]) -> dict[int, DecisionCounts]:
    points: defaultdict[int, DecisionCounts] = defaultdict(DecisionCounts)
    for part in parts:
        for step, counts in part.items():
            points[step].update(counts)
    return dict(points)
