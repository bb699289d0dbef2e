"""From the totals, which may be of several partitions, to the figures of each window and model."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from taxoroute.evaluation import Outcome, Ratio, Tally
from taxoroute.figures import keys
from taxoroute.figures.keys import MILLION, TotalKey
from taxoroute.figures.windows import WINDOWS

Totals = Iterable[tuple[TotalKey, list[int]]]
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


class TotalsSummary:
    def __init__(self, totals: Totals, windows: Collection[str] = WINDOWS) -> None:
        """Each total has a sum for each of `windows`."""
        self.counts: defaultdict[Scope, WindowCounts] = defaultdict(WindowCounts)
        self._nodes: dict[str, defaultdict[tuple[str, tuple[str, ...]], dict[str, int]]]
        """By window, and then by model and path."""
        self._nodes = {window: defaultdict(_NOTHING_AT_NODE.copy) for window in windows}
        self._states: Counter[tuple[str, str]] = Counter()
        for key, sums in totals:
            amounts = zip(windows, sums, strict=True)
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
        self.labels = self.labels_in("all", "matched", "unknown", "waiting")
        """Of the window `all`."""
        self.labels["expired"] = self._states["all", "unmatched"] - self.labels["waiting"]

    def to_data(self) -> dict[str, Any]:
        """`labels` and `nodes` are of the window `all`. `recent` has them for the others."""
        windows: dict[str, dict[str, Any]] = {window: {} for window in WINDOWS}
        for (window, model), counts in self.counts.items():
            windows[window][model] = counts.to_data()
        recent = {
            window: {
                "labels": self.labels_in(window, "matched", "unknown"),
                "nodes": self.nodes(window),
            }
            for window, length in WINDOWS.items()
            if length
        }
        nodes = self.nodes("all")
        return {"labels": self.labels, "windows": windows, "nodes": nodes, "recent": recent}

    def labels_in(self, window: str, *states: str) -> dict[str, int]:
        return {state: self._states[window, state] for state in states}

    def nodes(self, window: str) -> list[dict[str, Any]]:
        return [
            {"model": model, "path": list(path), **counts}
            for (model, path), counts in self._nodes[window].items()
        ]
