"""A backtest's figures: the fixed policy beside the tuner's, over time and by department."""

from collections import defaultdict
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np

from taxoroute.evaluation import Outcome, Ratio
from taxoroute.evaluation.outcomes import WRONG
from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.arrays import Bools, Ints
from taxoroute.messages import Decided
from taxoroute.policy import Budget, Policy
from taxoroute.policy.override_spec import override_of

FIXED, HELD, LEARNING = "fixed", "held", "learning"
PERIODS = 20
_MOST_STRETCHES = 2000


class Comparison:
    """Counts are of outputs, routed ones, judged ones and wrong ones."""

    def __init__(self, policy: Policy, sides: list[str]) -> None:
        """`policy` is the held one. Only the models that it holds are compared."""
        self._policy, self._sides = policy, sides
        self._departments = len(policy.tree.children(ROOT)) + 1
        self._by_department: defaultdict[str, Ints] = defaultdict(
            lambda: np.zeros((len(sides), 4, self._departments), np.intp)
        )
        self._stretches: list[tuple[int, dict[str, Ints]]] = []
        """Where each ends, and its counts by model."""
        self._stretch_length = 1
        self._outcome = lru_cache(100_000)(self._judge)

    def add(self, sides: list[tuple[Decided, Bools]], labels: list[str | None], end: int) -> None:
        """Take in the outputs up to number `end`. Each side says which decisions are no repeats."""
        if not self._stretches or self._is_whole(len(self._stretches) - 1):
            self._stretches.append((end, {}))
        totals = self._stretches[-1][1]
        self._stretches[-1] = end, totals
        for series in self._policy.held_series:
            budget = self._policy.judge.budget(series)
            assert budget is not None
            counting = ((side, is_new & self._is_under(series, side)) for side, is_new in sides)
            counts = np.array([self._count(*each, labels, budget) for each in counting])
            if counts.any():
                self._by_department[series] += counts
                totals[series] = totals.get(series, 0) + counts.sum(axis=2)
        if len(self._stretches) > _MOST_STRETCHES:
            self._stretches = _merged(self._stretches, _MOST_STRETCHES // 2)
            self._stretch_length = self._stretches[0][0]

    def report(self) -> dict[str, Any]:
        """By model."""
        periods, tree = _merged(self._stretches, PERIODS), self._policy.tree
        starts = [0, *(end for end, _ in periods)]
        return {
            series: {
                "budget": (self._policy.judge.budget(series) or Budget(max_error=1)).model_dump(
                    exclude_unset=True
                ),
                **self._figures(counts.sum(axis=2)),
                "periods": [
                    {"from": start + 1, "to": end, **self._figures(totals[series])}
                    for start, (end, totals) in zip(starts, periods, strict=False)
                    if series in totals
                ],
                "departments": {
                    tree.name(at): self._errors(counts[:, :, at]) for at in tree.children(ROOT)
                },
            }
            for series, counts in self._by_department.items()
        }

    def _errors(self, counts: Ints) -> dict[str, Any]:
        return {
            side: {
                "routed": routed,
                "judged": judged,
                "wrong": wrong,
                "error": Ratio(wrong, judged).value,
            }
            for side, (_, routed, judged, wrong) in zip(self._sides, counts.tolist(), strict=True)
        }

    def _figures(self, counts: Ints) -> dict[str, Any]:
        sides = zip(self._errors(counts).items(), counts[:, 0].tolist(), strict=True)
        return {"outputs": int(counts[0, 0])} | {
            side: each | {"coverage": Ratio(each["routed"], outputs).value}
            for (side, each), outputs in sides
        }

    def _is_whole(self, at: int) -> bool:
        start = self._stretches[at - 1][0] if at else 0
        return self._stretches[at][0] - start >= self._stretch_length

    def _is_under(self, series: str, decided: Decided) -> Bools:
        """Which decisions are under this series' budget."""
        policy, winners = self._policy, decided.overrides
        is_own = np.array([name == series for name in decided.series_names], np.bool_)
        if winners is None:
            return is_own[decided.series]
        apart = np.array(["", *(e.series if e.spec.budget else "" for e in policy.overrides)])
        budgets = apart[winners["limits"]]
        if override_of(series):
            return np.asarray((budgets == series) & (policy.shadow | ~decided.shadow))
        return np.asarray(is_own[decided.series] & (budgets == "") & (winners["node"] == 0))

    def _count(
        self, decided: Decided, rows: Bools, labels: list[str | None], budget: Budget
    ) -> list[Ints]:
        places = decided.place[rows]
        outcomes = list(map(self._outcome, places.tolist(), compress(labels, rows.tolist())))
        by_node, routed = budget.error == "node", places != ROOT
        silent = (None, Outcome.UNDECIDED) if by_node else (None,)
        mistakes = WRONG if by_node else (Outcome.WRONG_DEPARTMENT,)
        judged = routed & np.array([each not in silent for each in outcomes], np.bool_)
        wrong = routed & np.array([each in mistakes for each in outcomes], np.bool_)
        homes = self._policy.tree.department[places]
        chosen = (homes, homes[routed], homes[judged], homes[wrong])
        return [np.bincount(each, minlength=self._departments) for each in chosen]

    def _judge(self, place: int, label: str | None) -> Outcome | None:
        """A label that names no class counts as a mistake, as it does for the tuner."""
        if label is None:
            return None
        verdict = self._policy.judge.verdict(place, label)
        return verdict.outcome if verdict else Outcome.WRONG_DEPARTMENT


def _merged(
    stretches: list[tuple[int, dict[str, Ints]]], most: int
) -> list[tuple[int, dict[str, Ints]]]:
    merged, size = [], -(-len(stretches) // most) or 1
    for first in range(0, len(stretches), size):
        run = stretches[first : first + size]
        totals: dict[str, Ints] = {}
        for _, counts in run:
            totals |= {series: totals.get(series, 0) + each for series, each in counts.items()}
        merged.append((run[-1][0], totals))
    return merged
