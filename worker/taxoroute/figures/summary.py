"""From the totals, which may be of several partitions, to the figures of each window and model."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from operator import add
from typing import Any

from taxoroute.evaluation import Outcome, Ratio, Tally
from taxoroute.figures import keys
from taxoroute.figures.counts import UNKNOWN, CountTree, NodeCount, outcome_key
from taxoroute.figures.keys import MILLION, TotalKey
from taxoroute.figures.series import is_for_budgets, is_model
from taxoroute.figures.sources import SourceComparison, source_rows
from taxoroute.figures.windows import WINDOWS
from taxoroute.policy.override_spec import override_of

Totals = Iterable[tuple[TotalKey, list[int]]]
Scope = tuple[str, str]
"""A window and a model."""
Cell = tuple[str, int] | tuple[str, int, Outcome] | str
"""What a count of `WindowCounts` is kept by: in `decided`, `scored` or `complaints`."""

_NOTHING_AT_NODE = dict.fromkeys(["decided", *(outcome.value for outcome in Outcome)], 0)
_NAMES_SHOWN = 20


def _summed(totals: Totals) -> Totals:
    """Each key once. Partitions share most of theirs, and a summary's cost is by the key."""
    by_key: dict[TotalKey, list[int]] = {}
    for key, sums in totals:
        earlier = by_key.get(key)
        by_key[key] = list(map(add, earlier, sums)) if earlier else sums
    return by_key.items()


def _nothing_at_node() -> dict[str, Any]:
    return {**_NOTHING_AT_NODE, "by_rank": {}}


class WindowCounts:
    """The counts of one series in one window."""

    def __init__(self) -> None:
        self.tally = Tally()
        self.decided: Counter[tuple[str, int]] = Counter()
        self.scored: Counter[tuple[str, int, Outcome]] = Counter()
        """Both by department and depth."""
        self.complaints: Counter[str] = Counter()
        self.unrouted = self.routed_twice = 0
        self.repeated = {"same": 0, "other": 0}
        """By whether the id had been in that department."""
        self._judged: Counter[tuple[str, str]] = Counter()
        """Routed decisions, by department and `outcome_key`."""
        self._expected_wrong = 0
        self._overconfidence: Counter[int] = Counter()

    def add(self, key: TotalKey, amount: int) -> None:
        match key:
            case keys.DecidedKey(_, department, depth, is_leaf):
                self.decided[department, depth] += amount
                self.tally.add_decided(depth, is_leaf, amount)
            case keys.ScoredKey(_, department, depth, verdict, rank, source):
                self.scored[department, depth, verdict.outcome] += amount
                self.tally.add_scored(depth, verdict, amount)
                if depth:
                    self._judged[department, outcome_key(verdict.outcome, rank, source)] += amount
            case keys.UnknownKey(_, department, rank, source):
                self._judged[department, outcome_key(UNKNOWN, rank, source)] += amount
            case keys.FollowedKey(_, department, mark, rank, source):
                self._judged[department, outcome_key(mark, rank, source)] += amount
            case keys.RepeatedKey(_, is_elsewhere):
                self.repeated["other" if is_elsewhere else "same"] += amount
            case keys.ComplainedKey(_, department):
                self.complaints[department] += amount
            case keys.ShadowOnlyKey(_, is_recent):
                self.unrouted += -amount if is_recent else amount
            case keys.RoutedTwiceKey():
                self.routed_twice += amount
            case keys.ExpectedWrongKey():
                self._expected_wrong += amount
            case keys.OverconfidenceKey(_, bin_):
                self._overconfidence[bin_] += amount

    def departments(self) -> CountTree:
        """Enough for the verdict."""
        counts: list[NodeCount] = [((name,), key, n) for (name, key), n in self._judged.items()]
        counts += [((name,), depth, n) for (name, depth), n in self.decided.items() if depth]
        return CountTree(counts)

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
            "routed_twice": self.routed_twice,
            "repeated": self.repeated,
            "figures": {
                name: {"ratio": ratio.value, **ratio._asdict()}
                for name, ratio in self.ratios().items()
            },
        }


def _add_at_node(
    node: dict[str, Any],
    key: keys.NodeKey | keys.UnknownAtNodeKey | keys.FollowedAtNodeKey,
    amount: int,
) -> None:
    outcome: str | None = UNKNOWN
    if isinstance(key, keys.NodeKey):
        outcome = key.outcome
        node[outcome or "decided"] += amount
    elif isinstance(key, keys.FollowedAtNodeKey):
        outcome = key.mark
    if outcome:
        ranked = outcome_key(outcome, key.rank, key.source)
        node["by_rank"][ranked] = node["by_rank"].get(ranked, 0) + amount


class TotalsSummary:
    def __init__(self, totals: Totals, windows: Collection[str] = WINDOWS) -> None:
        """Each total has a sum for each of `windows`."""
        self.counts: defaultdict[Scope, WindowCounts] = defaultdict(WindowCounts)
        """Of the models alone, so that their sum has no decision twice."""
        self._other_series: defaultdict[Scope, WindowCounts] = defaultdict(WindowCounts)
        self._nodes: dict[str, defaultdict[tuple[str, tuple[str, ...]], dict[str, Any]]]
        """By window, and then by model and path."""
        self._nodes = {window: defaultdict(_nothing_at_node) for window in windows}
        self._states: Counter[tuple[str, str]] = Counter()
        self._names = {window: Counter[tuple[str, str]]() for window in windows}
        self._sources = {window: Counter[SourceComparison]() for window in windows}
        for key, sums in _summed(totals):
            amounts = zip(windows, sums, strict=True)
            match key:
                case keys.LabelsKey(state):
                    for window, amount in amounts:
                        self._states[window, state] += amount
                case keys.NodeKey() | keys.UnknownAtNodeKey() | keys.FollowedAtNodeKey():
                    for window, amount in amounts:
                        if amount:
                            _add_at_node(self._nodes[window][key.model, key.path], key, amount)
                case keys.SourceKey(source, is_misrouted, agrees):
                    compared = SourceComparison(source, is_misrouted, agrees)
                    for window, amount in amounts:
                        self._sources[window][compared] += amount
                case keys.UnknownNameKey(name, model):
                    for window, amount in amounts:
                        self._names[window][model, name] += amount
                case _:
                    counts = self.counts if is_model(key.model) else self._other_series
                    for window, amount in amounts:
                        counts[window, key.model].add(key, amount)
        self.labels = self.labels_in("all", "matched", "unknown", "waiting")
        """Of the window `all`."""
        self.labels["expired"] = self._states["all", "unmatched"] - self.labels["waiting"]

    def to_data(self) -> dict[str, Any]:
        """`labels` and the nodes are of the window `all`. `recent` has them for the others."""
        windows: dict[str, dict[str, Any]] = {window: {} for window in WINDOWS}
        for (window, model), counts in self.counts.items():
            windows[window][model] = counts.to_data()
        recent = {
            window: {
                "labels": self.labels_in(window, "matched", "unknown"),
                "nodes": self.nodes(window),
                "budget_nodes": self.nodes(window, is_for_budgets),
                "unknown_names": self.unknown_names(window),
            }
            for window, length in WINDOWS.items()
            if length
        }
        return {
            "labels": self.labels,
            "windows": windows,
            "overrides": {
                window: {name: each.to_data() for name, each in self.overrides(window).items()}
                for window in WINDOWS
            },
            "nodes": self.nodes("all"),
            "budget_nodes": self.nodes("all", is_for_budgets),
            "unknown_names": self.unknown_names("all"),
            "recent": recent,
        }

    def departments(self, window: str) -> dict[str, CountTree]:
        """By series."""
        scopes = (self.counts | self._other_series).items()
        return {series: each.departments() for (name, series), each in scopes if name == window}

    def overrides(self, window: str) -> dict[str, WindowCounts]:
        """By name."""
        return {
            override: counts
            for (name, series), counts in sorted(self._other_series.items())
            if name == window and (override := override_of(series)) is not None
        }

    def unknown_names(self, window: str) -> dict[str, dict[str, int]]:
        """By model, the commonest labels of routed decisions that name no class."""
        by_model: defaultdict[str, dict[str, int]] = defaultdict(dict)
        found = (+self._names[window]).items()
        for (model, name), count in sorted(found, key=lambda each: (-each[1], each[0])):
            if len(by_model[model]) < _NAMES_SHOWN:
                by_model[model][name] = count
        return dict(by_model)

    def sources(self, window: str) -> list[dict[str, int | str]]:
        return source_rows(self._sources[window].items())

    def labels_in(self, window: str, *states: str) -> dict[str, int]:
        return {state: self._states[window, state] for state in states}

    def nodes(self, window: str, wanted: Callable[[str], bool] = is_model) -> list[dict[str, Any]]:
        return [
            {"model": model, "path": list(path), **counts}
            for (model, path), counts in self._nodes[window].items()
            if wanted(model)
        ]
