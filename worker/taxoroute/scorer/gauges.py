"""The scorer's gauges on `/metrics`."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from prometheus_client import Metric
from prometheus_client.registry import Collector

from taxoroute.evaluation import Outcome, Ratio, hierarchical_f
from taxoroute.figures.budgets import ModelBudget, budgeted_overrides
from taxoroute.figures.counts import RANKS
from taxoroute.figures.summary import Cell, Scope, TotalsSummary, WindowCounts
from taxoroute.figures.verdict import VERDICT_WINDOW, gone_budgets, live_models
from taxoroute.figures.windows import WINDOWS
from taxoroute.metrics import scoring
from taxoroute.metrics.series import Series
from taxoroute.metrics.zeros import ImpliedSeries, implied_series
from taxoroute.policy import Policy
from taxoroute.policy.budgets import ALL

Sample = tuple[Series, tuple[object, ...], float]


class ScoringSnapshot(NamedTuple):
    ready: Mapping[int, bool]
    """For each partition owned. The summary covers exactly those that are."""
    summary: TotalsSummary
    policy: Policy | None


class ScoringCollector(Collector):
    """The gauges, worked out at each scrape from the few totals behind the figures."""

    def __init__(self, snapshot: Callable[[], ScoringSnapshot]) -> None:
        self._snapshot = snapshot
        self._counted: dict[Scope, set[Cell]] = {}
        """What scrapes have shown a count for. The store forgets a total that is back at zero."""

    def collect(self) -> Iterator[Metric]:
        families = {
            series: series.family()
            for series in (
                scoring.DECIDED,
                scoring.SCORED,
                scoring.COMPLAINTS,
                scoring.UNROUTED,
                scoring.ROUTED_TWICE,
                scoring.REPEATED,
                scoring.OVERRIDE_DECIDED,
                scoring.LABELS,
                *scoring.FIGURE_SERIES,
                scoring.ERROR_BUDGET,
                scoring.BUDGET_LABELS,
                scoring.BUDGET_MISTAKES,
                scoring.BUDGET_FOLLOW_UPS,
                scoring.BUDGET_LIMIT,
                scoring.PARTITION_READY,
            )
        }
        snapshot = self._snapshot()
        if snapshot.policy:
            self._add_zeros(snapshot.summary, implied_series(snapshot.policy))
        for series, labels, value in _samples(snapshot):
            families[series].add_metric(list(map(str, labels)), value)
        yield from families.values()

    def _add_zeros(self, summary: TotalsSummary, implied: ImpliedSeries) -> None:
        """For every series that the policy implies or, if they are too many, those once counted."""
        scopes, every = list(product(WINDOWS, implied.models)), _cells(implied)
        self._counted = {
            scope: (summary.counts[scope].cells() | self._counted.get(scope, set())) & every
            for scope in scopes
            if scope in summary.counts or scope in self._counted
        }
        zeros = dict.fromkeys(scopes, every) if implied.starts_at_zero else self._counted
        for scope, cells in zeros.items():
            summary.counts[scope].add_zeros(cells)


def _samples(snapshot: ScoringSnapshot) -> Iterator[Sample]:
    ready, summary, policy = snapshot
    for partition, is_ready in ready.items():
        yield scoring.PARTITION_READY, (partition,), is_ready
    for state, count in summary.labels.items():
        yield scoring.LABELS, (state,), count
    if policy:
        for model in (*policy.models, *budgeted_overrides(policy)):
            if budget := policy.judge.budget(model):
                loosest = max([budget.max_error, *budget.departments.values()])
                yield scoring.ERROR_BUDGET, (model, budget.error), loosest
        yield from _budgets(policy, summary)
    for scope, counts in summary.counts.items():
        yield from _counts(scope, counts)
    at_zero = dict.fromkeys(policy.judge.overrides if policy else (), WindowCounts())
    for window in WINDOWS:
        for name, counts in (at_zero | summary.overrides(window)).items():
            yield scoring.OVERRIDE_DECIDED, (window, name), counts.decided.total()
            yield from _figures(scoring.OVERRIDE_FIGURES, (window, name), counts.ratios())


def _budgets(policy: Policy, summary: TotalsSummary) -> Iterator[Sample]:
    """What the verdict rests on, in parts that can be summed over workers."""
    by_series = summary.departments(VERDICT_WINDOW)
    models = filter(policy.judge.budget, live_models(policy, by_series))
    for model in (*models, *budgeted_overrides(policy)):
        budget = ModelBudget.among(policy, model, by_series)
        for group, counts in budget.groups.items():
            yield scoring.BUDGET_LIMIT, (model, group), budget.limit(group) or 0
            for rank in RANKS:
                check, scope = budget.by_rank(group, counts, rank), (model, group, rank.value)
                yield scoring.BUDGET_LABELS, scope, check.error.denominator
                yield scoring.BUDGET_MISTAKES, scope, check.error.numerator
                yield scoring.BUDGET_FOLLOW_UPS, scope, check.follow_ups
    for series in gone_budgets(policy, by_series):  # With no labels, the rules too are unsure.
        yield scoring.BUDGET_LIMIT, (series, ALL), 0
        for rank in RANKS:
            for part in (scoring.BUDGET_LABELS, scoring.BUDGET_MISTAKES, scoring.BUDGET_FOLLOW_UPS):
                yield part, (series, ALL, rank.value), 0


def _counts(scope: Scope, counts: WindowCounts) -> Iterator[Sample]:
    for level, count in sorted(counts.decided.items()):
        yield scoring.DECIDED, (*scope, *level), count
    for outcome, count in sorted(counts.scored.items()):
        yield scoring.SCORED, (*scope, *outcome), count
    for department, count in sorted(counts.complaints.items()):
        yield scoring.COMPLAINTS, (*scope, department), count
    yield scoring.UNROUTED, scope, counts.unrouted
    yield scoring.ROUTED_TWICE, scope, counts.routed_twice
    for went_to, count in counts.repeated.items():
        yield scoring.REPEATED, (*scope, went_to), count
    ratios = counts.ratios()
    yield from _figures(scoring.FIGURES, scope, ratios)
    f_score = hierarchical_f(ratios["hierarchical_precision"], ratios["hierarchical_recall"])
    if f_score.value is not None:
        yield scoring.HIERARCHICAL_F, scope, f_score.value


def _figures(
    figures: Mapping[str, scoring.Figure], scope: Scope, ratios: Mapping[str, Ratio]
) -> Iterator[Sample]:
    for name, figure in figures.items():
        yield figure.numerator, scope, ratios[name].numerator
        yield figure.denominator, scope, ratios[name].denominator
        if (value := ratios[name].value) is not None:
            yield figure.ratio, scope, value


@lru_cache(maxsize=1)
def _cells(implied: ImpliedSeries) -> set[Cell]:
    cells: set[Cell] = set()
    for department, depth in implied.levels:
        outcomes = Outcome if depth else [Outcome.CORRECT]
        cells |= {department, (department, depth), *((department, depth, o) for o in outcomes)}
    return cells
