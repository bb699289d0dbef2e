"""Two models on the ids that both answered. All of it is pure."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Literal, NamedTuple

from taxoroute.console.overview.pairs import TRIAGED, PairCell
from taxoroute.evaluation import Ratio
from taxoroute.figures.budgets import LEAST_LABELS, BudgetCheck, ModelBudget
from taxoroute.figures.counts import RANKS, DecisionCounts, outcome_key, rank_under
from taxoroute.messages import Rank
from taxoroute.policy import Policy

_Z = 1.96
_YES, _NO, _LEFT_OUT = Ratio(1, 1), Ratio(0, 1), Ratio(0, 0)

Paired = Mapping[tuple[Ratio, Ratio], int]
"""Ids by what each adds to the share of the model on trial, and to that of the other."""


class PairedShares(NamedTuple):
    trial: Ratio
    other: Ratio
    likely: tuple[float, float] | None
    """The range of the first less the second, with 95% confidence."""

    @property
    def finding(self) -> Literal["lower", "higher", "unclear"]:
        low, high = self.likely or (0, 0)
        return "lower" if high < 0 else "higher" if low > 0 else "unclear"


def compare_shares(ids: Paired) -> PairedShares:
    """By the delta method, since each share may count other ids.

    As in Bonett and Price's interval, one id of each kind of discord is added. Otherwise models
    that have never differed would seem certain not to.
    """
    trial, other = _shares(ids)
    if not (trial.denominator and other.denominator):
        return PairedShares(trial, other, None)
    padded = Counter(ids) + Counter([(_YES, _NO), (_NO, _YES)])
    first, second = _shares(padded)
    variance = math.fsum(
        count * (_influence(one, first) - _influence(two, second)) ** 2
        for (one, two), count in padded.items()
    )
    middle = first.numerator / first.denominator - second.numerator / second.denominator
    margin = _Z * math.sqrt(variance)
    return PairedShares(trial, other, (max(middle - margin, -1), min(middle + margin, 1)))


def _shares(ids: Paired) -> list[Ratio]:
    return [
        Ratio(
            sum(count * pair[side].numerator for pair, count in ids.items()),
            sum(count * pair[side].denominator for pair, count in ids.items()),
        )
        for side in (0, 1)
    ]


def _influence(own: Ratio, whole: Ratio) -> float:
    expected = own.denominator * whole.numerator / whole.denominator
    return (own.numerator - expected) / whole.denominator


class ModelComparison:
    """In `cells`, the model on trial comes first."""

    def __init__(
        self, policy: Policy, trial: str, other: str, cells: Mapping[PairCell, int]
    ) -> None:
        self.trial, self.other, self._cells = trial, other, cells
        self.share = policy.spec.models[trial].share
        """Of the ids that it routes now. None for a plain shadow model."""
        self._budget, self._trust = ModelBudget(policy, other), policy.judge.trust
        self.kind = self._budget.kind
        self._answered = {cell: count for cell, count in cells.items() if cell.rank is None}
        self.ids = sum(self._answered.values())

    def agreeing(self, *agreements: str) -> Ratio:
        own = (count for cell, count in self._answered.items() if cell.agreement in agreements)
        return Ratio(sum(own), self.ids)

    @cached_property
    def rank(self) -> Rank:
        """As for a budget: the best that has enough labels or, failing that, all that there are."""
        labels = {rank: sum(self._labelled(rank).values()) for rank in RANKS}
        enough = min(LEAST_LABELS, labels[Rank.SAW_ROUTE])
        return next(rank for rank in RANKS if labels[rank] >= enough)

    @property
    def basis(self) -> str:
        return BudgetCheck(_LEFT_OUT, None, self.rank).basis

    @cached_property
    def labels(self) -> int:
        return sum(self._labelled(self.rank).values())

    @cached_property
    def triage(self) -> PairedShares:
        return _compare(self._answered, _in_triage)

    @cached_property
    def labelled_triage(self) -> PairedShares:
        return _compare(self._labelled(self.rank), _in_triage)

    @cached_property
    def error(self) -> PairedShares:
        """Each model's is among the labelled ids that it routed, and of the budget's kind."""
        return _compare(self._labelled(self.rank), self._error_of)

    @property
    def has_few_labels(self) -> bool:
        return min(self.error.trial.denominator, self.error.other.denominator) < LEAST_LABELS

    def _labelled(self, down_to: Rank) -> dict[PairCell, int]:
        return {
            cell: count
            for cell, count in self._cells.items()
            if cell.rank and rank_under(self._trust, cell.rank, cell.source) <= down_to
        }

    def _error_of(self, outcome: str) -> Ratio:
        if outcome == TRIAGED:
            return _LEFT_OUT
        return self._budget.error(DecisionCounts([outcome_key(outcome, Rank.BLIND)]), Rank.BLIND)


def compare_models(
    policy: Policy, pairs: Mapping[tuple[str, str], Mapping[PairCell, int]]
) -> list[ModelComparison]:
    """Each shadow model and canary, beside each other model that answered the same ids."""
    specs = policy.spec.models
    on_trial = [name for name, own in specs.items() if own.shadow or own.share is not None]
    found: list[ModelComparison] = []
    for trial in on_trial:
        others = [each for first, each in sorted(pairs) if first == trial and each not in on_trial]
        if not others and specs[trial].share is not None:  # That none did is worth saying.
            others = [name for name in policy.models if name not in on_trial][:1]
        found += (ModelComparison(policy, trial, e, pairs.get((trial, e), {})) for e in others)
    return found


def _in_triage(outcome: str) -> Ratio:
    return _YES if outcome == TRIAGED else _NO


def _compare(cells: Mapping[PairCell, int], adds: Callable[[str], Ratio]) -> PairedShares:
    ids: Counter[tuple[Ratio, Ratio]] = Counter()
    for cell, count in cells.items():
        ids[adds(cell.first), adds(cell.second)] += count
    return compare_shares(ids)
