"""From the totals of several partitions to what `/metrics` and `/status.json` show."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

from prometheus_client import Metric
from prometheus_client.registry import Collector

from taxoroute.evaluation import Outcome, Ratio, Tally, hierarchical_f
from taxoroute.figures import keys
from taxoroute.figures.keys import MILLION, TotalKey
from taxoroute.figures.windows import WINDOWS
from taxoroute.metrics import scoring
from taxoroute.metrics.series import Series
from taxoroute.metrics.zeros import ImpliedSeries, implied_series
from taxoroute.policy import Policy

Totals = Iterable[tuple[TotalKey, list[int]]]
Sample = tuple[Series, tuple[object, ...], float]
Scope = tuple[str, str]
"""A window and a model."""
Cell = tuple[str, int] | tuple[str, int, Outcome] | str
"""What a count of `WindowCounts` is kept by: in `decided`, `scored` or `complaints`."""

_NOTHING_AT_NODE = dict.fromkeys(["decided", *(outcome.value for outcome in Outcome)], 0)


class WindowCounts:
    """One model's counts in one window."""

    def __init__(self) -> None:
        self.tally = Tally()
        self.decided: Counter[tuple[str, int]] = Counter()
        self.scored: Counter[tuple[str, int, Outcome]] = Counter()
        """Both by department and depth."""
        self.complaints: Counter[str] = Counter()
        self.unrouted = 0
        self._expected_wrong = 0
        self._overconfidence: Counter[int] = Counter()

    def add(self, key: TotalKey, amount: int) -> None:
        match key:
            case keys.DecidedKey(_, department, depth, is_leaf):
                self.decided[department, depth] += amount
                self.tally.add_decided(depth, is_leaf, amount)
            case keys.ScoredKey(_, department, depth, verdict):
                self.scored[department, depth, verdict.outcome] += amount
                self.tally.add_scored(depth, verdict, amount)
            case keys.ComplainedKey(_, department):
                self.complaints[department] += amount
            case keys.ShadowOnlyKey(_, is_recent):
                self.unrouted += -amount if is_recent else amount
            case keys.ExpectedWrongKey():
                self._expected_wrong += amount
            case keys.OverconfidenceKey(_, bin_):
                self._overconfidence[bin_] += amount

    def cells(self) -> set[Cell]:
        return {*self.decided, *self.scored, *self.complaints}

    def add_zeros(self, cells: Iterable[Cell]) -> None:
        for cell in cells:
            if isinstance(cell, str):
                self.complaints[cell] += 0
            elif len(cell) == 2:
                self.decided[cell] += 0
            else:
                self.scored[cell] += 0

    def ratios(self) -> dict[str, Ratio]:
        ratios = self.tally.ratios()
        routed, decided = ratios["coverage"]
        gap = sum(map(abs, self._overconfidence.values()))
        return ratios | {
            "labelled_share": Ratio(self.scored.total(), decided),
            "expected_error": Ratio(self._expected_wrong / MILLION, routed),
            "calibration_error": Ratio(gap / MILLION, ratios["routed_error"].denominator),
        }

    def to_data(self) -> dict[str, Any]:
        by_depth: Counter[int] = Counter()
        for (_, depth), count in self.decided.items():
            by_depth[depth] += count
        outcomes = self.tally.outcomes()
        return {
            "count": self.decided.total(),
            "count_by_depth": [by_depth[depth] for depth in range(max(by_depth, default=-1) + 1)],
            "outcomes": {outcome.value: outcomes[outcome] for outcome in Outcome},
            "complaints": self.complaints.total(),
            "unrouted": self.unrouted,
            "figures": {
                name: {"ratio": ratio.value, **ratio._asdict()}
                for name, ratio in self.ratios().items()
            },
        }


class Summary:
    def __init__(self, totals: Totals) -> None:
        self.counts: defaultdict[Scope, WindowCounts] = defaultdict(WindowCounts)
        self._nodes: dict[str, defaultdict[tuple[str, tuple[str, ...]], dict[str, int]]]
        """By window, and then by model and path."""
        self._nodes = {window: defaultdict(_NOTHING_AT_NODE.copy) for window in WINDOWS}
        self._states: Counter[tuple[str, str]] = Counter()
        for key, sums in totals:
            amounts = zip(WINDOWS, sums, strict=True)
            match key:
                case keys.LabelsKey(state):
                    for window, amount in amounts:
                        self._states[window, state] += amount
                case keys.NodeKey(model, path, outcome):
                    for window, amount in amounts:
                        if amount:
                            self._nodes[window][model, path][outcome or "decided"] += amount
                case _:
                    for window, amount in amounts:
                        self.counts[window, key.model].add(key, amount)
        self.labels = self._labels("all", "matched", "unknown", "waiting")
        """Of the window `all`."""
        self.labels["expired"] = self._states["all", "unmatched"] - self.labels["waiting"]

    def to_data(self) -> dict[str, Any]:
        """`labels` and `nodes` are of the window `all`. `recent` has them for the others."""
        windows: dict[str, dict[str, Any]] = {window: {} for window in WINDOWS}
        for (window, model), counts in self.counts.items():
            windows[window][model] = counts.to_data()
        recent = {
            window: {
                "labels": self._labels(window, "matched", "unknown"),
                "nodes": self._node_rows(window),
            }
            for window, length in WINDOWS.items()
            if length
        }
        nodes = self._node_rows("all")
        return {"labels": self.labels, "windows": windows, "nodes": nodes, "recent": recent}

    def _labels(self, window: str, *states: str) -> dict[str, int]:
        return {state: self._states[window, state] for state in states}

    def _node_rows(self, window: str) -> list[dict[str, Any]]:
        return [
            {"model": model, "path": list(path), **counts}
            for (model, path), counts in self._nodes[window].items()
        ]


class ScoringSnapshot(NamedTuple):
    ready: Mapping[int, bool]
    """For each partition owned. The summary covers exactly those that are."""
    summary: Summary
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
                scoring.LABELS,
                *scoring.FIGURE_SERIES,
                scoring.ERROR_BUDGET,
                scoring.PARTITION_READY,
            )
        }
        snapshot = self._snapshot()
        if snapshot.policy:
            self._add_zeros(snapshot.summary, implied_series(snapshot.policy))
        for series, labels, value in _samples(snapshot):
            families[series].add_metric(list(map(str, labels)), value)
        yield from families.values()

    def _add_zeros(self, summary: Summary, implied: ImpliedSeries) -> None:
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
        for model in policy.models:
            if budget := policy.judge.budget(model):
                loosest = max([budget.max_error, *budget.departments.values()])
                yield scoring.ERROR_BUDGET, (model, budget.error), loosest
    for scope, counts in summary.counts.items():
        yield from _counts(scope, counts)


def _counts(scope: Scope, counts: WindowCounts) -> Iterator[Sample]:
    for level, count in sorted(counts.decided.items()):
        yield scoring.DECIDED, (*scope, *level), count
    for outcome, count in sorted(counts.scored.items()):
        yield scoring.SCORED, (*scope, *outcome), count
    for department, count in sorted(counts.complaints.items()):
        yield scoring.COMPLAINTS, (*scope, department), count
    yield scoring.UNROUTED, scope, counts.unrouted
    ratios = counts.ratios()
    for name, figure in scoring.FIGURES.items():
        yield figure.numerator, scope, ratios[name].numerator
        yield figure.denominator, scope, ratios[name].denominator
        if (value := ratios[name].value) is not None:
            yield figure.ratio, scope, value
    f_score = hierarchical_f(ratios["hierarchical_precision"], ratios["hierarchical_recall"])
    if f_score.value is not None:
        yield scoring.HIERARCHICAL_F, scope, f_score.value


@lru_cache(maxsize=1)
def _cells(implied: ImpliedSeries) -> set[Cell]:
    cells: set[Cell] = set()
    for department, depth in implied.levels:
        outcomes = Outcome if depth else [Outcome.CORRECT]
        cells |= {department, (department, depth), *((department, depth, o) for o in outcomes)}
    return cells
